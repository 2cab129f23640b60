//! The `weir run` processes of a state folder, and which of them runs a flow of the files.

use std::path::{Path, PathBuf};

use futures::{StreamExt, future::join_all};
use tokio::time::timeout;
use weir_engine::{plan::Plan, status::PollStatus};
use weir_worker::admin::{self, Answer, Ask, Pulse, Request};

use super::{Doubt, Flow, PATIENCE, Summary, Worker, files::ask_at};

const THIS_PROCESS: &str = "this machine";

#[derive(Default)]
pub struct Runs {
    /// For each process and each flow that it runs.
    answers: Vec<(Worker, Box<Pulse>)>,
    /// Processes that take the connection and say nothing. Which flows they run is unknown.
    silent: Vec<String>,
}

impl Runs {
    pub async fn ask(state: &Path, plans: &[&Plan]) -> Self {
        let asked: Vec<_> = admin::sockets(state).into_iter().map(|socket| Self::ask_one(socket, plans)).collect();
        let each = join_all(asked).await;
        let silent = each.iter().flat_map(|run| run.silent.clone()).collect();
        Self { answers: each.into_iter().flat_map(|run| run.answers).collect(), silent }
    }

    async fn ask_one(socket: PathBuf, plans: &[&Plan]) -> Self {
        let mut run = Self::default();
        for plan in plans {
            let Ok(pulse) = timeout(PATIENCE, pulse(&socket, plan)).await else {
                run.silent.push(format!("weir-{}", socket.file_name().unwrap_or_default().to_string_lossy()));
                break;
            };
            let Some(pulse) = pulse else { continue };
            let worker =
                Worker { name: pulse.name.clone(), socket: Some(socket.clone()), ..Worker::this_process(plan) };
            run.answers.push((worker, pulse));
        }
        run
    }

    pub fn flow(&self, plan: &Plan) -> Flow {
        let (hash, source) = (plan.hash(), Pulse::source_digest(plan));
        let namesakes: Vec<_> = self.answers.iter().filter(|(worker, _)| worker.flow == plan.name).collect();
        // A flow of the same name from other files may be on another broker altogether.
        let mut own: Vec<_> = namesakes.iter().filter(|(_, pulse)| pulse.source == source).collect();
        own.sort_by_key(|(_, pulse)| pulse.status.plan != hash);
        let is_current = own.first().is_some_and(|(_, pulse)| pulse.status.plan == hash);
        // Commands go by the files, so a worker of another version is only asked what it holds.
        let stand_in = (!is_current).then(|| Worker::this_process(plan));
        let local = stand_in.into_iter().chain(own.iter().map(|(worker, _)| worker.clone())).collect();

        let statuses: Vec<_> = own.iter().map(|(_, pulse)| &pulse.status).collect();
        let mut summary =
            if own.is_empty() { Summary::unobserved(&plan.name) } else { Summary::of_workers(&plan.name, &statuses) };
        let silent = if is_current || plan.flow.suspend { Vec::new() } else { self.silent.clone() };
        match namesakes.first() {
            _ if is_current => {}
            Some((worker, _)) => summary.doubt(
                Doubt::Outdated,
                format!("{} runs another version of this flow; restart it to run the files as they are", worker.name),
            ),
            None if plan.flow.suspend => summary.poll = Some(PollStatus::Suspended),
            None if silent.is_empty() => {
                summary.doubt(Doubt::NoWorker, "no worker answers: no `weir run` has this flow".to_owned());
            }
            None => summary.doubt_workers(&silent),
        }
        Flow { spec: plan.flow.clone(), summary, unseen: own.is_empty(), local, silent }
    }
}

impl Flow {
    /// No process runs it by itself, and its callers have statuses of their own.
    pub(super) fn called(plan: &Plan, message: String) -> Self {
        let summary = Summary { ready: Some(true), message, ..Summary::unobserved(&plan.name) };
        let local = vec![Worker::this_process(plan)];
        Self { spec: plan.flow.clone(), summary, unseen: false, local, silent: Vec::new() }
    }
}

impl Worker {
    pub(super) fn this_process(plan: &Plan) -> Self {
        let (namespace, flow) = (plan.namespace.clone(), plan.name.clone());
        Self { name: THIS_PROCESS.to_owned(), namespace, flow, idle: true, stopping: false, socket: None }
    }

    pub(super) fn is_this_process(&self) -> bool {
        self.name == THIS_PROCESS
    }
}

async fn pulse(socket: &Path, plan: &Plan) -> Option<Box<Pulse>> {
    let request =
        Request { namespace: plan.namespace.clone(), flow: plan.name.clone(), who: String::new(), ask: Ask::Pulse };
    match ask_at(socket, &request).await.ok()?.next().await? {
        Ok(Answer::Pulse(pulse)) => Some(pulse),
        _ => None,
    }
}
