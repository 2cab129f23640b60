//! Flows in a cluster. Workers are reached by port-forward, so Kubernetes decides who may.

mod parameters;

use std::{
    collections::HashMap,
    fmt,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, bail};
use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::{authentication::v1::SelfSubjectReview, core::v1::Pod};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{ListParams, Patch, PatchParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
    core::DeserializeGuard,
};
use serde_json::json;
use tokio::{
    sync::{Mutex, OnceCell},
    task::JoinSet,
    time::{sleep, timeout},
};
use weir_crds::{FLOW_LABEL, IDLE_WORKER_ANNOTATION, IntegrationFlow, Kind, MessageBroker, Object};
use weir_engine::spec::Directory;
use weir_worker::admin::{Ask, Request};

use super::{
    Answers, Broker, Flow, Location, SourceQueue, Summary, Worker,
    link::{self, Link},
    operator::Leadership,
};

const ADMIN_PORT: u16 = 9091;
const PATIENCE: Duration = Duration::from_secs(30);
/// How long an idle worker stays after it was last needed, and how long it may take to come.
const IDLE_LEASE: Duration = Duration::from_secs(120);
/// Spares the API server while the console watches many flows.
const WORKERS_KEPT: Duration = Duration::from_secs(5);
const SOURCES_KEPT: Duration = Duration::from_secs(30);

/// The user may not ask workers, which says nothing about them.
#[derive(Debug)]
pub struct Forbidden(String);

impl fmt::Display for Forbidden {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// When they were found, the flow's count of workers at that time, and the workers.
type KnownWorkers = (Instant, String, Vec<Worker>);

pub struct Cluster {
    pub namespace: String,
    client: Client,
    user: OnceCell<String>,
    leadership: Leadership,
    /// By flow.
    workers: Mutex<HashMap<String, KnownWorkers>>,
    sources: Mutex<Option<(Instant, Vec<SourceQueue>)>>,
    /// With the name of the pod that each leads to.
    links: Mutex<Vec<(String, Link)>>,
}

impl Cluster {
    pub async fn open(at: &Location) -> anyhow::Result<Self> {
        let options = KubeConfigOptions { context: at.context.clone(), ..KubeConfigOptions::default() };
        let mut config = match (&at.kubeconfig, &at.context) {
            (Some(file), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await.map_err(|_| {
                anyhow!("found no usable kubeconfig; to work without a cluster, name the flow's files with -f")
            })?,
        };
        if let Some(user) = &at.impersonate {
            config.auth_info.impersonate = Some(user.clone());
        }
        Ok(Self {
            namespace: at.namespace.clone().unwrap_or_else(|| config.default_namespace.clone()),
            client: Client::try_from(config)?,
            user: OnceCell::new(),
            leadership: Leadership::default(),
            workers: Mutex::default(),
            sources: Mutex::default(),
            links: Mutex::default(),
        })
    }

    pub async fn user(&self) -> String {
        let review = async || {
            let reviews = Api::<SelfSubjectReview>::all(self.client.clone());
            let review = call(reviews.create(&PostParams::default(), &SelfSubjectReview::default())).await.ok();
            review.and_then(|review| review.status?.user_info?.username).unwrap_or_else(|| "an unknown user".to_owned())
        };
        self.user.get_or_init(review).await.clone()
    }

    pub async fn flows(&self, only: Option<&str>) -> anyhow::Result<Vec<Flow>> {
        let flows = self.filled_flows(only).await?;
        // One who may read only this flow sees it without those that it calls.
        let needs_others = only.is_some() && flows.iter().any(|flow| flow.spec.needs_linking());
        let others = if needs_others { self.filled_flows(None).await.ok() } else { None };
        let known = others.as_ref().unwrap_or(&flows).iter();
        let directory = Directory::of(known.filter_map(|flow| Some((flow.metadata.name.as_deref()?, &flow.spec))));
        let flow = |flow: &IntegrationFlow| Flow {
            unseen: false,
            silent: Vec::new(),
            local: Vec::new(),
            summary: Summary::of_resource(flow),
            // The status says why a flow cannot be linked.
            spec: directory.link(&flow.name_any(), &flow.spec).unwrap_or_else(|_| flow.spec.clone()),
        };
        Ok(flows.iter().map(flow).collect())
    }

    async fn filled_flows(&self, only: Option<&str>) -> anyhow::Result<Vec<IntegrationFlow>> {
        let mut flows: Vec<IntegrationFlow> = self.list(only).await?;
        parameters::fill(&mut flows, Api::namespaced(self.client.clone(), &self.namespace)).await;
        Ok(flows)
    }

    pub async fn operator_absence(&self) -> Option<String> {
        self.leadership.absence(&self.client).await
    }

    pub(super) async fn source_queues(&self) -> Vec<SourceQueue> {
        let mut known = self.sources.lock().await;
        if known.as_ref().is_none_or(|(when, _)| when.elapsed() > SOURCES_KEPT) {
            let flows = self.flows(None).await.unwrap_or_default();
            *known = Some((Instant::now(), flows.iter().filter_map(|flow| flow.spec.from.broker_queue()).collect()));
        }
        known.iter().flat_map(|(_, sources)| sources.clone()).collect()
    }

    pub async fn brokers(&self) -> anyhow::Result<Vec<Broker>> {
        let brokers: Vec<MessageBroker> = self.list(None).await?;
        Ok(brokers.into_iter().map(Broker::of_resource).collect())
    }

    async fn list<S: Kind>(&self, only: Option<&str>) -> anyhow::Result<Vec<Object<S>>> {
        let api = Api::<DeserializeGuard<Object<S>>>::namespaced(self.client.clone(), &self.namespace);
        let Some(name) = only else {
            // One that cannot be read must not hide the others; asking for it by name says what is wrong.
            let all = call(api.list(&ListParams::default())).await?;
            return Ok(all.into_iter().filter_map(|object| object.0.ok()).collect());
        };
        let unreadable = |error| anyhow!("{} {name} cannot be read by this release: {error}", S::KIND);
        call(api.get_opt(name)).await?.into_iter().map(|object| object.0.map_err(unreadable)).collect()
    }

    /// With those that are stopping.
    pub async fn workers(&self, flow: &Flow) -> anyhow::Result<Vec<Worker>> {
        let known = self.workers.lock().await.get(flow.name()).cloned();
        match known {
            Some((when, count, workers))
                if when.elapsed() < WORKERS_KEPT
                    && count == flow.summary.workers
                    && workers.iter().any(|worker| !worker.stopping) =>
            {
                Ok(workers)
            }
            _ => self.find_workers(flow).await,
        }
    }

    /// Newest first, since it has the newest plan. Every caller picks the same one, so their jobs take turns.
    async fn find_workers(&self, flow: &Flow) -> anyhow::Result<Vec<Worker>> {
        let of_flow = ListParams::default().labels(&format!("{FLOW_LABEL}={}", flow.name()));
        let mut pods = call(self.pods().list(&of_flow)).await?.items;
        pods.sort_by_key(|pod| std::cmp::Reverse((pod.creation_timestamp().map(|time| time.0), pod.name_any())));
        let worker = |pod: &Pod| {
            let container = pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|it| it.name == "worker")?;
            let mut arguments = pod.spec.as_ref()?.containers.iter().flat_map(|it| it.args.iter().flatten());
            let idle = arguments.any(|argument| argument == "--idle");
            // One that cannot consume is not ready, and is the very one that people ask about.
            let answers = if idle { container.ready } else { container.state.as_ref()?.running.is_some() };
            let worker = Worker {
                name: pod.name_any(),
                namespace: self.namespace.clone(),
                flow: flow.name().to_owned(),
                idle,
                stopping: pod.metadata.deletion_timestamp.is_some(),
                socket: None,
            };
            answers.then_some(worker)
        };
        let workers: Vec<_> = pods.iter().filter_map(worker).collect();
        let known = (Instant::now(), flow.summary.workers.clone(), workers.clone());
        self.workers.lock().await.insert(flow.name().to_owned(), known);
        Ok(workers)
    }

    pub async fn wake(&self, flow: &Flow) -> anyhow::Result<Worker> {
        let name = flow.name();
        let refused = || format!("flow {name} is suspended, and an idle worker cannot be asked for");
        extend_lease(&self.flow_api(), name).await.with_context(refused)?;
        let (began, mut told) = (Instant::now(), false);
        while began.elapsed() < IDLE_LEASE {
            if let Some(worker) = self.find_workers(flow).await?.into_iter().find(|it| it.idle && !it.stopping) {
                return Ok(worker);
            }
            if !std::mem::replace(&mut told, true) {
                eprintln!("flow {name} is suspended: starting a worker that consumes nothing");
            }
            sleep(Duration::from_millis(500)).await;
        }
        bail!("no idle worker has come; `kubectl describe iflow {name}` may say why")
    }

    pub async fn ask(&self, worker: &Worker, request: &Request) -> anyhow::Result<Answers> {
        let answers = self.forward(worker, request).await;
        if answers.is_err() {
            self.workers.lock().await.remove(&worker.flow);
        }
        let mut lease = JoinSet::new();
        if worker.idle && matches!(request.ask, Ask::Job(..)) {
            let (flows, flow) = (self.flow_api(), worker.flow.clone());
            lease.spawn(async move {
                loop {
                    sleep(IDLE_LEASE / 4).await;
                    let _ = extend_lease(&flows, &flow).await;
                }
            });
        }
        // The lease is extended for as long as somebody reads the answers.
        Ok(answers?.inspect(move |_| _ = &lease).boxed())
    }

    async fn forward(&self, worker: &Worker, request: &Request) -> anyhow::Result<Answers> {
        let mut links = self.links.lock().await;
        links.retain(|(_, link)| !link.is_closed());
        let free = links.iter().position(|(pod, link)| *pod == worker.name && link.is_ready());
        let free = free.map(|index| links.swap_remove(index).1);
        drop(links);
        let mut link = match free {
            Some(link) => link,
            None => self.connect(&worker.name).await?,
        };
        let answers = link::ask(&mut link, request).await.with_context(|| format!("cannot ask {}", worker.name))?;
        self.links.lock().await.push((worker.name.clone(), link));
        Ok(answers)
    }

    async fn connect(&self, pod: &str) -> anyhow::Result<Link> {
        let forwarded = timeout(PATIENCE, self.pods().portforward(pod, &[ADMIN_PORT])).await;
        let mut forwarded = match forwarded.with_context(|| format!("the port-forward to {pod} timed out"))? {
            Err(kube::Error::Api(status)) if status.code == 403 => bail!(Forbidden(format!(
                "forbidden: {} may not port-forward to pods in namespace {}, which seeing or changing messages needs; \
                 ask for get and create on pods/portforward",
                self.user().await,
                self.namespace
            ))),
            forwarded => forwarded.map_err(explain).with_context(|| format!("cannot port-forward to {pod}"))?,
        };
        link::open(forwarded.take_stream(ADMIN_PORT).context("the port-forward has no stream")?).await
    }

    fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    fn flow_api(&self) -> Api<IntegrationFlow> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }
}

async fn extend_lease(flows: &Api<IntegrationFlow>, flow: &str) -> anyhow::Result<()> {
    let until = format!("{:.0}", Timestamp::now() + IDLE_LEASE);
    let patch = Patch::Merge(json!({"metadata": {"annotations": {IDLE_WORKER_ANNOTATION: until}}}));
    call(flows.patch(flow, &PatchParams::default(), &patch)).await.map(drop)
}

async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
    timeout(PATIENCE, request).await.context("the cluster does not answer")?.map_err(explain)
}

fn explain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status)
            if status.code == 404 && status.details.as_ref().is_none_or(|it| it.name.is_empty()) =>
        {
            anyhow!("the cluster does not know Weir's resources; is Weir installed?")
        }
        kube::Error::Api(status) => anyhow!("{}", status.message),
        error => anyhow!("cannot reach the cluster: {}", anyhow::Error::new(error).root_cause()),
    }
}
