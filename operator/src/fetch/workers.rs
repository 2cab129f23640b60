//! Long-polls each worker for its status and, in a flow that autoscales, asks for its load.

use std::{net::SocketAddr, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use serde::de::DeserializeOwned;
use tokio::{
    sync::mpsc,
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};
use weir_engine::status::{Load, WorkerStatus};

use super::{Id, Pod};
use crate::names::STATUS_PORT;

/// A worker that has failed to answer for this long is silent.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(4);
/// A worker answers a long poll after 5 s at the latest.
const LONG_POLL: Duration = Duration::from_secs(7);
const MIN_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(2);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const LOAD_INTERVAL: Duration = Duration::from_secs(5);
/// TCP's own probes close idle connections to a dead node.
const KEEPALIVE: Duration = Duration::from_secs(3);
const MAX_RESPONSE_BYTES: usize = 256 * 1024;

#[derive(Clone, Debug, PartialEq)]
pub enum Report {
    Awaited,
    Answered(Box<WorkerStatus>),
    Silent,
}

pub struct WorkerUpdate {
    pub flow: Id,
    process: Process,
    change: Change,
}

enum Change {
    Report(Report),
    Load(Option<Load>),
}

/// A pod's UID, and how often its container has restarted.
type Process = (String, u32);

fn process(pod: &Pod) -> Process {
    (pod.uid.clone(), pod.restarts)
}

/// The polls of one flow's workers, each with its latest result.
#[derive(Default)]
pub struct WorkerWatches(Vec<WorkerWatch>);

struct WorkerWatch {
    process: Process,
    report: Report,
    load: Option<Load>,
    _status_task: Task,
    load_task: Option<Task>,
}

struct Task(JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl WorkerWatches {
    /// Polls each of these pods that runs, and stops polling any other.
    pub fn follow(&mut self, poller: &Poller, flow: &Id, pods: &[&Pod], with_load: bool) {
        let mut before = std::mem::take(&mut self.0);
        for pod in pods.iter().filter(|pod| pod.is_live()) {
            let Some(address) = pod.address else { continue };
            let endpoint = || Endpoint {
                poller: poller.clone(),
                flow: flow.clone(),
                process: process(pod),
                address: SocketAddr::new(address, STATUS_PORT),
            };
            let mut watch = match before.iter().position(|watch| watch.process == process(pod)) {
                Some(index) => before.swap_remove(index),
                None => WorkerWatch {
                    process: process(pod),
                    report: Report::Awaited,
                    load: None,
                    _status_task: Task(tokio::spawn(endpoint().poll_status())),
                    load_task: None,
                },
            };
            if with_load != watch.load_task.is_some() {
                watch.load = None;
                watch.load_task = with_load.then(|| Task(tokio::spawn(endpoint().poll_load())));
            }
            self.0.push(watch);
        }
    }

    pub fn record(&mut self, update: WorkerUpdate) {
        match (self.0.iter_mut().find(|watch| watch.process == update.process), update.change) {
            (Some(watch), Change::Report(report)) => watch.report = report,
            (Some(watch), Change::Load(load)) => watch.load = load,
            (None, _) => {}
        }
    }

    pub fn report(&self, pod: &Pod) -> Option<&Report> {
        self.0.iter().find(|watch| watch.process.0 == pod.uid).map(|watch| &watch.report)
    }

    /// The loads of the workers that consume. More workers would not help one that is paused or cut off.
    pub fn loads(&self) -> Vec<&Load> {
        let consuming = self.0.iter().filter(|it| matches!(&it.report, Report::Answered(status) if status.ready));
        consuming.filter_map(|watch| watch.load.as_ref()).collect()
    }
}

#[derive(Clone)]
pub struct Poller {
    http: Client<HttpConnector, Empty<Bytes>>,
    worker_updates: mpsc::Sender<WorkerUpdate>,
}

impl Poller {
    pub fn new() -> (Self, mpsc::Receiver<WorkerUpdate>) {
        let mut connector = HttpConnector::new();
        connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
        connector.set_keepalive(Some(KEEPALIVE));
        connector.set_keepalive_interval(Some(KEEPALIVE));
        connector.set_keepalive_retries(Some(2));
        let (worker_updates, received) = mpsc::channel(256);
        (Self { http: Client::builder(TokioExecutor::new()).build(connector), worker_updates }, received)
    }
}

struct Endpoint {
    poller: Poller,
    flow: Id,
    process: Process,
    address: SocketAddr,
}

impl Endpoint {
    async fn poll_status(self) {
        let mut version = None;
        let mut failing_since = None;
        let mut silent = false;
        let mut pause = MIN_BACKOFF;
        loop {
            let answer: Option<WorkerStatus> = match version {
                Some(version) => self.get(&format!("/status?after={version}"), LONG_POLL).await,
                None => self.get("/status", SILENCE_TIMEOUT).await,
            };
            if let Some(status) = answer {
                (failing_since, silent, pause) = (None, false, MIN_BACKOFF);
                if version.replace(status.version) != Some(status.version) {
                    self.send(Change::Report(Report::Answered(Box::new(status)))).await;
                }
            } else {
                (version, pause) = (None, MAX_BACKOFF.min(pause * 2));
                if !silent && failing_since.get_or_insert_with(Instant::now).elapsed() >= SILENCE_TIMEOUT {
                    silent = true;
                    self.send(Change::Report(Report::Silent)).await;
                }
            }
            sleep(pause).await;
        }
    }

    async fn poll_load(self) {
        loop {
            sleep(LOAD_INTERVAL).await;
            self.send(Change::Load(self.get("/load", LOAD_INTERVAL).await)).await;
        }
    }

    async fn get<T: DeserializeOwned>(&self, path: &str, deadline: Duration) -> Option<T> {
        let exchange = async {
            let response = self.poller.http.get(format!("http://{}{path}", self.address).parse().ok()?).await.ok()?;
            let body =
                response.status().is_success().then(|| Limited::new(response.into_body(), MAX_RESPONSE_BYTES))?;
            serde_json::from_slice(&body.collect().await.ok()?.to_bytes()).ok()
        };
        timeout(deadline, exchange).await.ok()?
    }

    async fn send(&self, change: Change) {
        let _ = self
            .poller
            .worker_updates
            .send(WorkerUpdate { flow: self.flow.clone(), process: self.process.clone(), change })
            .await;
    }
}
