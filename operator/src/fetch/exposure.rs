//! The objects by which callers reach a flow. Each has the flow's name.

use k8s_openapi::api::{core, networking};
use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde_json::{Value, json};

use super::{Cache, Row, Table};

/// Each of these holds the part of its object that the operator writes.
#[derive(Debug, PartialEq)]
pub struct Service(pub Value);

#[derive(Debug, PartialEq)]
pub struct Ingress(pub Value);

#[derive(Debug, PartialEq)]
pub struct HttpRoute(pub Value);

impl Row for Service {
    fn resource() -> ApiResource {
        ApiResource::erase::<core::v1::Service>(&())
    }

    fn table(cache: &mut Cache) -> &mut Table<Self> {
        &mut cache.services
    }

    fn read(service: &DynamicObject) -> Option<(String, Self)> {
        Some((service.name_any(), Self(written_part(service))))
    }
}

impl Row for Ingress {
    fn resource() -> ApiResource {
        ApiResource::erase::<networking::v1::Ingress>(&())
    }

    fn table(cache: &mut Cache) -> &mut Table<Self> {
        &mut cache.ingresses
    }

    fn read(ingress: &DynamicObject) -> Option<(String, Self)> {
        Some((ingress.name_any(), Self(written_part(ingress))))
    }
}

impl Row for HttpRoute {
    const OPTIONAL: bool = true;

    fn resource() -> ApiResource {
        let kind = GroupVersionKind::gvk("gateway.networking.k8s.io", "v1", "HTTPRoute");
        ApiResource::from_gvk_with_plural(&kind, "httproutes")
    }

    fn table(cache: &mut Cache) -> &mut Table<Self> {
        &mut cache.http_routes
    }

    fn read(route: &DynamicObject) -> Option<(String, Self)> {
        Some((route.name_any(), Self(written_part(route))))
    }
}

fn written_part(object: &DynamicObject) -> Value {
    let metadata = json!({"annotations": object.annotations(), "ownerReferences": object.owner_references()});
    json!({"metadata": metadata, "spec": object.data["spec"]})
}
