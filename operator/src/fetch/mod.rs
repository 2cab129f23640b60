//! Step one: caches the fields that the operator needs of each watched object, and polls the workers.

mod config_maps;
mod exposure;
mod nodes;
mod owned;
mod pods;
mod resources;
mod table;
pub mod workers;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use config_maps::ConfigMapVersion;
pub use exposure::{HttpRoute, Ingress, Service};
use futures::StreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::DynamicObject,
    runtime::watcher::{self, Event},
};
pub use nodes::{Health, Node};
pub use owned::{Deployment, DisruptionBudget, PlanConfigMap};
pub use pods::{MountFailure, Pod};
pub use resources::{CachedKind, CachedResource};
use serde_json::Value;
pub use table::{Id, Row, Table};
use tokio::{sync::mpsc, task::JoinSet};
use weir_engine::{
    handover::Handover,
    spec::{BrokerSpec, FlowSpec, PolicySpec},
};

use crate::{metrics::Metrics, names::Connections};

/// Small pages keep the peak of memory low while a listing is read.
const PAGE_SIZE: u32 = 50;
const MIN_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(8);
/// How often to look whether a kind that the cluster lacks has been installed.
const ABSENT_KIND_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Cache {
    pub flows: Table<CachedResource<FlowSpec>>,
    pub brokers: Table<CachedResource<BrokerSpec>>,
    pub policies: Table<CachedResource<PolicySpec>>,
    pub config_maps: Table<ConfigMapVersion>,
    pub nodes: Table<Node>,
    pub deployments: Table<Deployment>,
    pub pods: Table<Pod>,
    pub plans: Table<PlanConfigMap>,
    pub services: Table<Service>,
    pub ingresses: Table<Ingress>,
    pub http_routes: Table<HttpRoute>,
    pub budgets: Table<DisruptionBudget>,
    pub mount_failures: Table<MountFailure>,
    /// By flow, the state of its timer when its last worker ended.
    pub handovers: BTreeMap<Id, Handover>,
    /// Goes up whenever a flow or a broker is edited, which can close or open a cycle of flows.
    pub edits: u64,
    /// For each watch that has yet to list, its namespace; empty for all.
    unsynced: Vec<String>,
}

impl Cache {
    /// Whether every watch of this namespace has listed. Until then, an object that is not in the cache may still exist.
    pub fn is_synced(&self, namespace: &str) -> bool {
        !self.unsynced.iter().any(|scope| scope.is_empty() || scope == namespace)
    }

    pub fn limit(&self, broker: &Id) -> Option<u32> {
        self.brokers.get(broker)?.spec.as_ref().ok()?.connection_limit()
    }

    pub fn limits(&self, namespace: &str) -> Connections {
        self.brokers.in_namespace(namespace).filter_map(|(id, _)| Some((id.name.clone(), self.limit(id)?))).collect()
    }
}

pub type Update = Box<dyn FnOnce(&mut Cache) + Send>;

/// The watches run until this is dropped.
pub struct Watches {
    client: Client,
    metrics: Arc<Metrics>,
    updates: mpsc::Sender<Update>,
    tasks: JoinSet<()>,
}

impl Watches {
    pub fn start(
        client: Client,
        namespaces: &[String],
        metrics: Arc<Metrics>,
    ) -> (Self, Cache, mpsc::Receiver<Update>) {
        let (updates, received) = mpsc::channel(256);
        let mut watches = Self { client, metrics, updates, tasks: JoinSet::new() };
        let mut cache = Cache::default();
        watches.add::<Node>("", &mut cache);
        for scope in namespaces.iter().map(String::as_str).chain(namespaces.is_empty().then_some("")) {
            watches.add::<CachedResource<FlowSpec>>(scope, &mut cache);
            watches.add::<CachedResource<BrokerSpec>>(scope, &mut cache);
            watches.add::<CachedResource<PolicySpec>>(scope, &mut cache);
            watches.add::<ConfigMapVersion>(scope, &mut cache);
            watches.add::<Deployment>(scope, &mut cache);
            watches.add::<Pod>(scope, &mut cache);
            watches.add::<PlanConfigMap>(scope, &mut cache);
            watches.add::<Service>(scope, &mut cache);
            watches.add::<Ingress>(scope, &mut cache);
            watches.add::<HttpRoute>(scope, &mut cache);
            watches.add::<DisruptionBudget>(scope, &mut cache);
            watches.add::<MountFailure>(scope, &mut cache);
        }
        (watches, cache, received)
    }

    fn add<R: Row>(&mut self, scope: &str, cache: &mut Cache) {
        // Objects arrive untyped, so one that cannot be read fails alone and never stops the watch.
        let api = match scope {
            "" => Api::all_with(self.client.clone(), &R::resource()),
            namespace => Api::namespaced_with(self.client.clone(), namespace, &R::resource()),
        };
        cache.unsynced.push(scope.to_owned());
        self.tasks.spawn(watch::<R>(api, scope.to_owned(), self.updates.clone(), self.metrics.clone()));
    }
}

async fn watch<R: Row>(api: Api<DynamicObject>, scope: String, updates: mpsc::Sender<Update>, metrics: Arc<Metrics>) {
    let config = watcher::Config::default().labels(R::LABELS).fields(R::FIELDS).page_size(PAGE_SIZE);
    let mut events = match R::METADATA_ONLY {
        true => config_maps::watch_metadata::<R>(api.into_client(), &scope, config).boxed(),
        false => watcher::watcher(api, config).boxed(),
    };
    let mut listed = BTreeMap::new();
    let mut has_listed = false;
    let mut pause = MIN_BACKOFF;
    while let Some(event) = events.next().await {
        let is_absent = R::OPTIONAL && event.as_ref().is_err_and(is_not_found);
        let update: Update = match if is_absent { Ok(Event::InitDone) } else { event } {
            Ok(Event::Init) => {
                listed.clear();
                continue;
            }
            Ok(Event::InitApply(object)) => {
                listed.extend(read::<R>(&object));
                continue;
            }
            Ok(Event::InitDone) => {
                let (scope, listed) = (scope.clone(), std::mem::take(&mut listed));
                let first = !std::mem::replace(&mut has_listed, true);
                Box::new(move |cache| {
                    R::table(cache).replace(&scope, listed);
                    if let Some(index) = cache.unsynced.iter().position(|waiting| first && *waiting == scope) {
                        cache.unsynced.swap_remove(index);
                    }
                })
            }
            Ok(Event::Apply(object)) => match read::<R>(&object) {
                Some((key, row)) => Box::new(move |cache| {
                    row.on_event(&key.0, cache);
                    R::table(cache).put(key, row);
                }),
                None => continue,
            },
            Ok(Event::Delete(object)) => match read::<R>(&object) {
                Some((key, row)) => Box::new(move |cache| {
                    row.on_event(&key.0, cache);
                    R::table(cache).remove(&key);
                }),
                None => continue,
            },
            Err(error) => {
                metrics.watch_errors.inc();
                tracing::warn!(kind = R::resource().kind, namespace = scope, "the watch broke: {error}");
                tokio::time::sleep(pause).await;
                pause = MAX_BACKOFF.min(pause * 2);
                continue;
            }
        };
        pause = MIN_BACKOFF;
        if updates.send(update).await.is_err() {
            return;
        }
        if is_absent {
            tokio::time::sleep(ABSENT_KIND_INTERVAL).await;
        }
    }
}

fn is_not_found(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchStartFailed};
    matches!(error, InitialListFailed(kube::Error::Api(status)) | WatchStartFailed(kube::Error::Api(status)) if status.is_not_found())
}

fn read<R: Row>(object: &DynamicObject) -> Option<(table::Key, R)> {
    let (index_name, row) = R::read(object)?;
    let id = Id { namespace: object.namespace().unwrap_or_default(), name: index_name };
    Some(((id, object.name_any()), row))
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn number(value: &Value) -> u32 {
    value.as_u64().and_then(|number| number.try_into().ok()).unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn condition<'a>(object: &'a DynamicObject, name: &str) -> &'a Value {
    items(&object.data["status"]["conditions"]).find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}
