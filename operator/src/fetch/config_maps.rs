//! The ConfigMaps that flows may read. Only their versions are kept; a validation reads the content that it needs.

use futures::{Stream, TryStreamExt};
use k8s_openapi::api::core::v1;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, PartialObjectMeta},
    runtime::watcher::{self, Event},
};
use serde_json::Value;

use super::{Cache, Row, Table};

#[derive(Debug, Hash, PartialEq)]
pub struct ConfigMapVersion(pub String);

impl Row for ConfigMapVersion {
    const LABELS: &str = "";
    const METADATA_ONLY: bool = true;

    fn resource() -> ApiResource {
        ApiResource::erase::<v1::ConfigMap>(&())
    }

    fn table(cache: &mut Cache) -> &mut Table<Self> {
        &mut cache.config_maps
    }

    fn read(config_map: &DynamicObject) -> Option<(String, Self)> {
        Some((config_map.name_any(), Self(config_map.resource_version()?)))
    }
}

/// A watch for which the API server sends no object's content. An empty `scope` is all namespaces.
pub fn watch_metadata<R: Row>(
    client: Client,
    scope: &str,
    config: watcher::Config,
) -> impl Stream<Item = watcher::Result<Event<DynamicObject>>> + Send + use<R> {
    let api: Api<PartialObjectMeta<DynamicObject>> = match scope {
        "" => Api::all_with(client, &R::resource()),
        namespace => Api::namespaced_with(client, namespace, &R::resource()),
    };
    let object = |partial: PartialObjectMeta<DynamicObject>| DynamicObject {
        types: None,
        metadata: partial.metadata,
        data: Value::Null,
    };
    watcher::watcher(api, config).map_ok(move |event| match event {
        Event::Init => Event::Init,
        Event::InitApply(partial) => Event::InitApply(object(partial)),
        Event::InitDone => Event::InitDone,
        Event::Apply(partial) => Event::Apply(object(partial)),
        Event::Delete(partial) => Event::Delete(object(partial)),
    })
}
