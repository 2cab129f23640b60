//! Where the flows are, a cluster's namespace or some files, and how to ask their workers.
//! Commands and the console are written against this, and so work on both.

mod cluster;
mod files;
mod job;
mod link;
mod log;
mod moving;
mod operator;
mod report;
mod runs;
mod send;
mod summary;
mod trace;
mod vitals;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use futures::{StreamExt, TryStreamExt, future::ready, stream::BoxStream};
pub use log::Found;
pub use report::Report;
pub use send::Sent;
pub use summary::{Broker, Doubt, Summary};
pub use vitals::Vitals;
use weir_engine::spec::{FlowSpec, SourceQueue};
use weir_worker::admin::{Answer, Ask, Request};

use crate::run::DEFAULT_STATE;

/// Flows that are asked at the same time.
pub const AT_ONCE: usize = 8;

/// How long a worker or a source may take to say how it is, before it counts as silent.
const PATIENCE: Duration = Duration::from_secs(5);

pub const UNSEEN: &str = "no `weir run` of these files answers in the --state folder, so what a running worker \
                          holds, counts or remembers is left out";

/// Ends after the last answer, or with an error if the work failed or was cut short.
pub type Answers = BoxStream<'static, anyhow::Result<Answer>>;

#[derive(clap::Args)]
#[command(next_help_heading = "Where")]
pub struct Location {
    /// The namespace; by default, that of the context
    #[arg(short, long, global = true)]
    namespace: Option<String>,
    /// The kubeconfig's context
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig, instead of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    impersonate: Option<String>,
    /// Work without a cluster, on the flows in these files or folders
    #[arg(short, long = "filename", global = true, value_name = "FILE")]
    #[arg(conflicts_with_all = ["context", "kubeconfig", "impersonate"])]
    files: Vec<PathBuf>,
    /// With -f: the state folder that `weir run` uses
    #[arg(long, global = true, value_name = "DIR", default_value = DEFAULT_STATE)]
    state: PathBuf,
}

pub struct AdminClient {
    /// For people: `namespace shop`, or the files.
    pub name: String,
    backend: Backend,
    /// Held while a shared dead-letter queue is counted.
    counting: tokio::sync::Mutex<()>,
}

enum Backend {
    Cluster(Box<cluster::Cluster>),
    Files(files::Files),
}

#[derive(Clone)]
pub struct Flow {
    pub spec: FlowSpec,
    pub summary: Summary,
    /// It is from files, and no `weir run` of it answers. See [`UNSEEN`].
    pub unseen: bool,
    /// Its workers, if it is from files.
    local: Vec<Worker>,
    /// Processes that may run it, and do not answer.
    silent: Vec<String>,
}

impl Flow {
    pub fn name(&self) -> &str {
        &self.summary.name
    }

    pub fn uses(&self, broker: &str) -> bool {
        weir_engine::plan::broker_references(&self.spec).any(|(_, name)| name == broker)
    }
}

#[derive(Clone)]
pub struct Worker {
    pub name: String,
    namespace: String,
    flow: String,
    idle: bool,
    /// It finishes what it has, and takes no job.
    stopping: bool,
    /// Of a `weir run`.
    socket: Option<PathBuf>,
}

impl AdminClient {
    pub async fn open(at: &Location) -> anyhow::Result<Arc<Self>> {
        let counting = tokio::sync::Mutex::default();
        Ok(Arc::new(if at.files.is_empty() {
            let cluster = cluster::Cluster::open(at).await?;
            Self {
                name: format!("namespace {}", cluster.namespace),
                backend: Backend::Cluster(Box::new(cluster)),
                counting,
            }
        } else {
            let names: Vec<_> =
                at.files.iter().map(|file| file.file_name().unwrap_or(file.as_os_str()).to_string_lossy()).collect();
            Self { name: names.join(", "), backend: Backend::Files(files::Files::open(at)?), counting }
        }))
    }

    /// Lets work in this process come to an orderly end.
    pub async fn close(&self) {
        if let Backend::Files(files) = &self.backend {
            files.close().await;
        }
    }

    /// In the order of their names: all, or the one that is named.
    pub async fn flows(&self, only: Option<&str>) -> anyhow::Result<Vec<Flow>> {
        let mut flows = self.find(only).await?;
        flows.sort_by(|a, b| a.name().cmp(b.name()));
        if let Some(name) = only.filter(|_| flows.is_empty()) {
            let others = self.find(None).await.unwrap_or_default();
            let others: Vec<_> = others.iter().take(10).map(Flow::name).collect();
            let hint =
                if others.is_empty() { "it has none".to_owned() } else { format!("it has {}", others.join(", ")) };
            bail!("there is no flow {name} in {}; {hint}", self.name);
        }
        Ok(flows)
    }

    pub async fn flow(&self, name: &str) -> anyhow::Result<Flow> {
        Ok(self.flows(Some(name)).await?.remove(0))
    }

    async fn find(&self, only: Option<&str>) -> anyhow::Result<Vec<Flow>> {
        match &self.backend {
            Backend::Cluster(cluster) => cluster.flows(only).await,
            Backend::Files(files) => Ok(files.flows(only).await),
        }
    }

    pub async fn brokers(&self) -> anyhow::Result<Vec<Broker>> {
        match &self.backend {
            Backend::Cluster(cluster) => cluster.brokers().await,
            Backend::Files(files) => Ok(files.brokers()),
        }
    }

    /// The workers that run now, the one to ask first.
    pub async fn workers(&self, flow: &Flow) -> anyhow::Result<Vec<Worker>> {
        Ok(self.workers_and_stopping(flow).await?.into_iter().filter(|worker| !worker.stopping).collect())
    }

    async fn workers_and_stopping(&self, flow: &Flow) -> anyhow::Result<Vec<Worker>> {
        match &self.backend {
            Backend::Cluster(cluster) => cluster.workers(flow).await,
            Backend::Files(_) => Ok(flow.local.clone()),
        }
    }

    /// Whether another flow has the same one of these queues.
    async fn shares(&self, flow: &Flow, queue: fn(&SourceQueue) -> &String) -> bool {
        let all = match &self.backend {
            Backend::Cluster(cluster) => cluster.source_queues().await,
            Backend::Files(files) => files.source_queues(),
        };
        let Some(own) = flow.spec.from.broker_queue() else { return false };
        all.iter().filter(|other| other.broker == own.broker && queue(other) == queue(&own)).count() > 1
    }

    /// A worker to do something. For a suspended flow, an idle one is started.
    pub async fn worker(&self, flow: &Flow) -> anyhow::Result<Worker> {
        if let Backend::Cluster(cluster) = &self.backend
            && flow.spec.suspend
        {
            return cluster.wake(flow).await;
        }
        self.workers(flow).await?.into_iter().next().with_context(|| {
            let why = Some(flow.summary.message.as_str()).filter(|message| !message.is_empty());
            format!("flow {} has no running worker to ask: {}", flow.name(), why.unwrap_or("it has not started yet"))
        })
    }

    /// A worker that has the broker's settings and Secrets.
    pub async fn worker_at(&self, broker: &str, flows: &[Flow]) -> anyhow::Result<Worker> {
        let mut users: Vec<_> = flows.iter().filter(|flow| flow.uses(broker) && !flow.spec.from.is_called()).collect();
        users.sort_by_key(|flow| flow.spec.suspend);
        let mut result = match &self.backend {
            Backend::Files(files) => return files.worker_at(broker),
            Backend::Cluster(_) => Err(anyhow::anyhow!(
                "no flow in {} uses a broker {broker}, so no worker can reach it; a suspended flow is enough",
                self.name
            )),
        };
        for flow in users {
            result = self.worker(flow).await;
            if result.is_ok() {
                break;
            }
        }
        result
    }

    /// Whether a connection of its own would keep a test of the broker within the broker's limit.
    pub async fn has_connection_to_spare(&self, broker: &str) -> anyhow::Result<bool> {
        let limited = |known: &Broker| known.name == broker && known.limit.is_some();
        Ok(matches!(self.backend, Backend::Files(_)) || !self.brokers().await?.iter().any(limited))
    }

    pub async fn ask(&self, worker: &Worker, ask: Ask) -> anyhow::Result<Answers> {
        let mut request =
            Request { namespace: worker.namespace.clone(), flow: worker.flow.clone(), who: String::new(), ask };
        let answers = match &self.backend {
            Backend::Cluster(cluster) => {
                request.who = cluster.user().await;
                cluster.ask(worker, &request).await?
            }
            Backend::Files(files) => {
                request.who = std::env::var("USER").unwrap_or_else(|_| "a local user".to_owned());
                files.ask(worker, request).await?
            }
        };
        Ok(until_end(answers, &worker.name))
    }

    pub async fn all(&self, worker: &Worker, ask: Ask) -> anyhow::Result<Vec<Answer>> {
        self.ask(worker, ask).await?.try_collect().await
    }
}

fn until_end(answers: Answers, worker: &str) -> Answers {
    let cut_short = Answer::Failed(format!("the connection to {worker} ended before the work did"));
    let answers = answers.chain(futures::stream::iter([Ok(cut_short)]));
    let checked = answers.and_then(|answer| match answer {
        Answer::Failed(cause) => ready(Err(anyhow::Error::msg(cause))),
        answer => ready(Ok(answer)),
    });
    checked.try_take_while(|answer| ready(Ok(!matches!(answer, Answer::End)))).boxed()
}
