//! Step one: keeps a small, current picture of the cluster, and listens to the workers.

mod nodes;
mod owned;
mod pods;
mod resources;
mod table;
pub mod workers;

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::DynamicObject,
    runtime::watcher::{self, Event},
};
pub use nodes::{Health, Node};
pub use owned::{Budget, Deployment, PlanMap, Service};
pub use pods::{MountFailure, Pod};
pub use resources::{Declared, Kept};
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
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

#[derive(Default)]
pub struct World {
    pub flows: Table<Declared<FlowSpec>>,
    pub brokers: Table<Declared<BrokerSpec>>,
    pub policies: Table<Declared<PolicySpec>>,
    pub nodes: Table<Node>,
    pub deployments: Table<Deployment>,
    pub pods: Table<Pod>,
    pub plans: Table<PlanMap>,
    pub services: Table<Service>,
    pub budgets: Table<Budget>,
    pub mount_failures: Table<MountFailure>,
    /// By flow, how far its timer had come when its last worker ended.
    pub handovers: BTreeMap<Id, Handover>,
    /// For each watch that has yet to list, its namespace; empty for all.
    unlisted: Vec<String>,
}

impl World {
    /// Until then, what is missing here may only be late.
    pub fn knows(&self, namespace: &str) -> bool {
        !self.unlisted.iter().any(|scope| scope.is_empty() || scope == namespace)
    }

    pub fn limit(&self, broker: &Id) -> Option<u32> {
        self.brokers.get(broker)?.spec.as_ref().ok()?.connection_limit()
    }

    pub fn limits(&self, namespace: &str) -> Connections {
        self.brokers.in_namespace(namespace).filter_map(|(id, _)| Some((id.name.clone(), self.limit(id)?))).collect()
    }
}

pub type Update = Box<dyn FnOnce(&mut World) + Send>;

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
    ) -> (Self, World, mpsc::Receiver<Update>) {
        let (updates, received) = mpsc::channel(256);
        let mut watches = Self { client, metrics, updates, tasks: JoinSet::new() };
        let mut world = World::default();
        watches.add::<Node>("", &mut world);
        for scope in namespaces.iter().map(String::as_str).chain(namespaces.is_empty().then_some("")) {
            watches.add::<Declared<FlowSpec>>(scope, &mut world);
            watches.add::<Declared<BrokerSpec>>(scope, &mut world);
            watches.add::<Declared<PolicySpec>>(scope, &mut world);
            watches.add::<Deployment>(scope, &mut world);
            watches.add::<Pod>(scope, &mut world);
            watches.add::<PlanMap>(scope, &mut world);
            watches.add::<Service>(scope, &mut world);
            watches.add::<Budget>(scope, &mut world);
            watches.add::<MountFailure>(scope, &mut world);
        }
        (watches, world, received)
    }

    fn add<R: Row>(&mut self, scope: &str, world: &mut World) {
        // Objects arrive untyped, so one that cannot be read fails alone and never stops the watch.
        let api = match scope {
            "" => Api::all_with(self.client.clone(), &R::resource()),
            namespace => Api::namespaced_with(self.client.clone(), namespace, &R::resource()),
        };
        world.unlisted.push(scope.to_owned());
        self.tasks.spawn(watch::<R>(api, scope.to_owned(), self.updates.clone(), self.metrics.clone()));
    }
}

async fn watch<R: Row>(api: Api<DynamicObject>, scope: String, updates: mpsc::Sender<Update>, metrics: Arc<Metrics>) {
    let config = watcher::Config::default().labels(R::LABELS).fields(R::FIELDS).page_size(PAGE_SIZE);
    let mut events = pin!(watcher::watcher(api, config));
    let mut listed = BTreeMap::new();
    let mut has_listed = false;
    let mut pause = FIRST_PAUSE;
    while let Some(event) = events.next().await {
        let update: Update = match event {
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
                Box::new(move |world| {
                    R::table(world).replace(&scope, listed);
                    if let Some(index) = world.unlisted.iter().position(|waiting| first && *waiting == scope) {
                        world.unlisted.swap_remove(index);
                    }
                })
            }
            Ok(Event::Apply(object)) => match read::<R>(&object) {
                Some((key, row)) => Box::new(move |world| {
                    row.leave_trace(&key.0, world);
                    R::table(world).put(key, row);
                }),
                None => continue,
            },
            Ok(Event::Delete(object)) => match read::<R>(&object) {
                Some((key, row)) => Box::new(move |world| {
                    row.leave_trace(&key.0, world);
                    R::table(world).remove(&key);
                }),
                None => continue,
            },
            Err(error) => {
                metrics.watch_errors.inc();
                tracing::warn!(kind = R::resource().kind, namespace = scope, "the watch broke: {error}");
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
                continue;
            }
        };
        pause = FIRST_PAUSE;
        if updates.send(update).await.is_err() {
            return;
        }
    }
}

fn read<R: Row>(object: &DynamicObject) -> Option<(table::Key, R)> {
    let (filed_under, row) = R::read(object)?;
    let id = Id { namespace: object.namespace().unwrap_or_default(), name: filed_under };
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
