//! Flows in files. A `weir run` of the same flow answers if there is one; otherwise this process does the work.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::SystemTime,
};

use anyhow::{Context, ensure};
use futures::{StreamExt, future::join_all};
use serde_json::json;
use tokio::net::UnixStream;
use weir_crds::status::Share;
use weir_engine::{documents, plan::Plan};
use weir_worker::{
    admin::{self, Request, Responder},
    observe,
};

use super::{Answers, Broker, Flow, Location, SourceQueue, Worker, link, runs::Runs};

pub struct Files {
    files: Vec<PathBuf>,
    namespace: Option<String>,
    state: PathBuf,
    loaded: Mutex<Loaded>,
    responder: Responder,
}

#[derive(Clone, Default)]
struct Loaded {
    /// The files' last change, and the sockets. A new `weir run` may have noted former queues, which are in the plan.
    version: (Option<SystemTime>, Vec<PathBuf>),
    flows: Vec<Arc<weir_worker::Flow>>,
    /// One for each broker, so that a broker which no flow uses yet can be tested too.
    probes: Vec<Arc<weir_worker::Flow>>,
    /// Why the flows are not those of the files as they are now.
    mistake: Option<String>,
}

impl Files {
    pub fn open(at: &Location) -> anyhow::Result<Self> {
        let (files, namespace, state) = (at.files.clone(), at.namespace.clone(), at.state.clone());
        let files = Self { files, namespace, state, loaded: Mutex::default(), responder: Responder::default() };
        observe::init_logging();
        *files.loaded() = files.load()?;
        Ok(files)
    }

    fn loaded(&self) -> MutexGuard<'_, Loaded> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn version(&self) -> (Option<SystemTime>, Vec<PathBuf>) {
        (crate::run::last_change(&self.files), admin::sockets(&self.state))
    }

    fn load(&self) -> anyhow::Result<Loaded> {
        let (version, mut documents) = (self.version(), documents::load(&self.files)?);
        let wanted = |namespace: &String| self.namespace.as_ref().is_none_or(|wanted| wanted == namespace);
        documents.plans.retain(|plan| wanted(&plan.namespace));
        let real = documents.plans.len();
        for ((namespace, name), broker) in documents.brokers.iter().filter(|((namespace, _), _)| wanted(namespace)) {
            documents.plans.push(Plan {
                namespace: namespace.clone(),
                name: probe_name(name),
                flow: serde_json::from_value(json!({"from": {"amqp": {"broker": name, "queue": "-"}}, "steps": []}))?,
                policy: Default::default(),
                brokers: [(name.clone(), broker.clone())].into(),
                former_queues: Vec::new(),
                config_maps: Default::default(),
            });
        }
        for (index, plan) in documents.plans.iter().enumerate() {
            let twice = documents.plans[..index].iter().any(|other| other.name == plan.name);
            ensure!(!twice, "the files have {} in several namespaces; choose one with -n", plan.name);
        }
        let mut flows = crate::run::flows(documents, &self.files, &self.state, true)?;
        Ok(Loaded { version, probes: flows.split_off(real), flows, mistake: None })
    }

    /// The console outlives edits of the files.
    fn reload(&self) -> Loaded {
        let (mut loaded, version) = (self.loaded(), self.version());
        // A pipe, such as /dev/stdin, can be read only once.
        if loaded.version != version && self.files.iter().all(|file| file.is_file() || file.is_dir()) {
            *loaded = self.load().unwrap_or_else(|error| {
                let mistake = Some(format!("this is the flow as it was, since the files have a mistake: {error:#}"));
                Loaded { version, mistake, ..loaded.clone() }
            });
        }
        loaded.clone()
    }

    pub async fn close(&self) {
        self.responder.close().await;
        let loaded = self.loaded().clone();
        let closing = loaded.flows.iter().chain(&loaded.probes).map(async |flow| {
            flow.observer.flush().await;
            flow.adapters.close().await;
        });
        join_all(closing).await;
    }

    pub async fn flows(&self, only: Option<&str>) -> Vec<Flow> {
        let loaded = self.reload();
        let mut plans: Vec<_> = loaded.flows.iter().map(|flow| &flow.plan).collect();
        plans.retain(|plan| only.is_none_or(|name| name == plan.name));
        let runs = Runs::ask(&self.state, &plans).await;
        let flow = |plan: &Plan| match plan.flow.from.is_called() {
            true => Flow::called(plan, plan.describe_callers(loaded.flows.iter().map(|flow| &flow.plan))),
            false => runs.flow(plan),
        };
        let mut flows: Vec<_> = plans.into_iter().map(flow).collect();
        flows.iter_mut().for_each(|flow| flow.summary.notes.extend(loaded.mistake.clone()));
        flows
    }

    pub(super) fn source_queues(&self) -> Vec<SourceQueue> {
        self.loaded().flows.iter().filter_map(|flow| flow.plan.flow.from.broker_queue()).collect()
    }

    pub fn brokers(&self) -> Vec<Broker> {
        let loaded = self.reload();
        let brokers = loaded.probes.iter().flat_map(|probe| &probe.plan.brokers).map(|(name, spec)| {
            let share = |plan: &Plan| {
                let connections = plan.connections().get(name.as_str())?.count();
                (!plan.flow.suspend && !plan.flow.from.is_called()).then(|| Share {
                    name: plan.name.clone(),
                    connections,
                    wanted: None,
                })
            };
            let flows: Vec<_> = loaded.flows.iter().filter_map(|flow| share(&flow.plan)).collect();
            let required = flows.iter().map(|share| share.connections).sum();
            Broker { name: name.clone(), kind: spec.kind, required, limit: spec.connection_limit(), flows }
        });
        brokers.collect()
    }

    pub fn worker_at(&self, broker: &str) -> anyhow::Result<Worker> {
        let probe = self.named(&probe_name(broker));
        Ok(Worker::this_process(&probe.with_context(|| format!("the files have no MessageBroker {broker}"))?.plan))
    }

    fn named(&self, name: &str) -> Option<Arc<weir_worker::Flow>> {
        let loaded = self.loaded();
        loaded.flows.iter().chain(&loaded.probes).find(|flow| flow.plan.name == name).cloned()
    }

    pub async fn ask(&self, worker: &Worker, request: Request) -> anyhow::Result<Answers> {
        if let Some(socket) = &worker.socket {
            return ask_at(socket, &request).await.with_context(|| format!("cannot ask {}", worker.name));
        }
        let flow = self.named(&request.flow).context("the flow is not in the files")?;
        Ok(self.responder.answer(flow, request).map(Ok).boxed())
    }
}

/// No flow can have this name.
fn probe_name(broker: &str) -> String {
    format!("broker {broker}")
}

pub(super) async fn ask_at(socket: &Path, request: &Request) -> anyhow::Result<Answers> {
    link::ask(&mut link::open(UnixStream::connect(socket).await?).await?, request).await
}
