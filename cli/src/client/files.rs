//! Flows in files. A `weir run` of the same flow answers if there is one; otherwise this process does the work.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, ensure};
use futures::{StreamExt, future::join_all};
use serde_json::json;
use tokio::net::UnixStream;
use weir_crds::status::Share;
use weir_engine::{documents, plan::Plan};
use weir_worker::{
    admin::{self, Answer, Ask, Pulse, Request, Responder},
    observe,
};

use super::{Answers, Broker, Flow, Location, Summary, Worker, link};

const THIS_PROCESS: &str = "this machine";

pub struct Files {
    state: PathBuf,
    flows: Vec<Arc<weir_worker::Flow>>,
    /// One for each broker, so that a broker which no flow uses yet can be tested too.
    probes: Vec<Arc<weir_worker::Flow>>,
    responder: Responder,
}

impl Files {
    pub fn open(at: &Location) -> anyhow::Result<Self> {
        let mut documents = documents::load(&at.files)?;
        let wanted = |namespace: &String| at.namespace.as_ref().is_none_or(|wanted| wanted == namespace);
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
        observe::init_logging();
        let mut flows = crate::run::flows(documents, &at.files, &at.state, true)?;
        Ok(Self { state: at.state.clone(), probes: flows.split_off(real), flows, responder: Responder::default() })
    }

    pub async fn close(&self) {
        self.responder.close().await;
        let closing = self.flows.iter().chain(&self.probes).map(async |flow| {
            flow.observer.flush().await;
            flow.adapters.close().await;
        });
        join_all(closing).await;
    }

    pub async fn flows(&self, only: Option<&str>) -> Vec<Flow> {
        let (mut flows, sockets) = (Vec::new(), admin::sockets(&self.state));
        for flow in self.flows.iter().filter(|flow| only.is_none_or(|name| name == flow.plan.name)) {
            let (plan, mut local, mut summary) = (&flow.plan, Vec::new(), None);
            for socket in &sockets {
                // A flow of the same name from other files may be on another broker altogether.
                let Some(pulse) = pulse(socket, plan).await.filter(|pulse| pulse.status.plan == plan.hash()) else {
                    continue;
                };
                local.push(Worker { name: pulse.name.clone(), socket: Some(socket.clone()), ..in_process(plan) });
                summary.get_or_insert_with(|| Summary::of_worker(&plan.name, pulse.status));
            }
            let unseen = local.is_empty();
            local.extend(unseen.then(|| in_process(plan)));
            let summary = summary.unwrap_or_else(|| Summary::unobserved(&plan.name));
            flows.push(Flow { spec: plan.flow.clone(), summary, unseen, local });
        }
        flows
    }

    pub fn brokers(&self) -> Vec<Broker> {
        let brokers = self.probes.iter().flat_map(|probe| &probe.plan.brokers).map(|(name, spec)| {
            let share = |plan: &Plan| {
                let connections = plan.connections().get(name.as_str())?.count();
                (!plan.flow.suspend).then(|| Share { name: plan.name.clone(), connections, wanted: None })
            };
            let flows: Vec<_> = self.flows.iter().filter_map(|flow| share(&flow.plan)).collect();
            let required = flows.iter().map(|share| share.connections).sum();
            Broker { name: name.clone(), kind: spec.kind, required, limit: spec.connection_limit(), flows }
        });
        brokers.collect()
    }

    pub fn worker_at(&self, broker: &str) -> anyhow::Result<Worker> {
        let probe = self.probes.iter().find(|probe| probe.plan.name == probe_name(broker));
        Ok(in_process(&probe.with_context(|| format!("the files have no MessageBroker {broker}"))?.plan))
    }

    pub async fn ask(&self, worker: &Worker, request: Request) -> anyhow::Result<Answers> {
        if let Some(socket) = &worker.socket {
            return ask_at(socket, &request).await.with_context(|| format!("cannot ask {}", worker.name));
        }
        let flow = self.flows.iter().chain(&self.probes).find(|flow| flow.plan.name == request.flow);
        Ok(self.responder.answer(flow.context("the flow is not in the files")?.clone(), request).map(Ok).boxed())
    }
}

/// No flow can have this name.
fn probe_name(broker: &str) -> String {
    format!("broker {broker}")
}

fn in_process(plan: &Plan) -> Worker {
    let (namespace, flow) = (plan.namespace.clone(), plan.name.clone());
    Worker { name: THIS_PROCESS.to_owned(), namespace, flow, idle: true, socket: None }
}

async fn ask_at(socket: &Path, request: &Request) -> anyhow::Result<Answers> {
    link::ask(&mut link::open(UnixStream::connect(socket).await?).await?, request).await
}

async fn pulse(socket: &Path, plan: &Plan) -> Option<Box<Pulse>> {
    let request =
        Request { namespace: plan.namespace.clone(), flow: plan.name.clone(), who: String::new(), ask: Ask::Pulse };
    match ask_at(socket, &request).await.ok()?.next().await? {
        Ok(Answer::Pulse(pulse)) => Some(pulse),
        _ => None,
    }
}
