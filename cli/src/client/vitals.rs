//! What a flow's workers and its source say about it now.

use std::time::{Duration, Instant};

use futures::future::join_all;
use serde::Serialize;
use tokio::time::{sleep, timeout};
use weir_worker::admin::{Answer, Ask, Pulse, Queue, Role};

use super::{AdminClient, Flow, PATIENCE, Worker, cluster::Forbidden};

/// Failing messages move between queues and workers, which are asked one after another. They are counted again
/// until two readings this far apart agree, for at most `SETTLE_WITHIN`.
const BETWEEN_READINGS: Duration = Duration::from_millis(100);
const SETTLE_WITHIN: Duration = Duration::from_secs(2);

/// `backlog`, `in_progress` and `waiting` add up to the messages that are undelivered. `None` is unknown.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Vitals {
    pub workers: Vec<Pulse>,
    pub queues: Vec<Queue>,
    /// Next to run: at the source, or prefetched by a worker.
    pub backlog: Option<u64>,
    pub in_progress: Option<u64>,
    /// For a retry, a target or a person: at the source and in the workers.
    pub waiting: Option<u64>,
    pub dead_letters: Option<u64>,
    /// What could not be found out.
    pub problems: Vec<String>,
    /// The workers that run and do not answer.
    pub silent: Vec<String>,
    #[serde(skip)]
    pub(super) is_source_silent: bool,
    /// The user cannot find the workers, or may not ask them.
    #[serde(skip)]
    pub(super) is_barred: bool,
    /// The worker that counted the queues.
    #[serde(skip)]
    counter: Option<Worker>,
}

impl AdminClient {
    pub(super) async fn vitals(&self, flow: &Flow) -> Vitals {
        let workers = match self.workers_and_stopping(flow).await {
            Ok(workers) => workers,
            Err(error) => return Vitals { problems: vec![format!("{error:#}")], is_barred: true, ..Vitals::default() },
        };
        let (mut vitals, began) = (self.read(flow, &workers).await, Instant::now());
        while vitals.may_be_moving() && began.elapsed() < SETTLE_WITHIN {
            sleep(BETWEEN_READINGS).await;
            let again = self.read(flow, &workers).await;
            let before = std::mem::replace(&mut vitals, again);
            // A flow that delivers never stands still.
            if vitals.places() == before.places() || vitals.finished() != before.finished() {
                break;
            }
        }
        if let (Some(worker), Some(_)) = (&vitals.counter, flow.spec.from.broker_queue()) {
            vitals.dead_letters = self.own_dead_letters(flow, worker).await;
            let others = self.others_retries(flow, worker, &vitals.queues).await;
            vitals.waiting = vitals.waiting.zip(others).map(|(all, others)| all.saturating_sub(others));
        }
        vitals
    }

    async fn read(&self, flow: &Flow, workers: &[Worker]) -> Vitals {
        let mut vitals = Vitals { silent: flow.silent.clone(), ..Vitals::default() };
        let pulses = workers.iter().map(|worker| timeout(PATIENCE, self.all(worker, Ask::Pulse)));
        for (worker, answers) in workers.iter().zip(join_all(pulses).await) {
            match answers {
                Ok(Ok(answers)) => {
                    let pulse = |answer| if let Answer::Pulse(pulse) = answer { Some(*pulse) } else { None };
                    vitals.workers.extend(answers.into_iter().filter_map(pulse).filter(|_| !worker.is_this_process()));
                    vitals.counter = vitals.counter.take().or_else(|| (!worker.stopping).then(|| worker.clone()));
                }
                Ok(Err(error)) if error.is::<Forbidden>() => {
                    vitals.is_barred = true;
                    vitals.add_problem(error.to_string());
                }
                // It has ended, and its messages are back at the source.
                _ if worker.stopping => {}
                failed => {
                    vitals.silent.push(worker.name.clone());
                    vitals.problems.extend(failed.ok().and_then(Result::err).map(|error| format!("{error:#}")));
                }
            }
        }
        for name in vitals.silent.clone() {
            vitals.add_problem(format!("worker {name} does not answer"));
        }
        let Some(counter) = vitals.counter.clone() else { return vitals };
        match timeout(PATIENCE, self.all(&counter, Ask::Queues)).await {
            Ok(Ok(answers)) => {
                let queue = |answer| if let Answer::Queue(queue) = answer { Some(queue) } else { None };
                vitals.queues.extend(answers.into_iter().filter_map(queue));
            }
            failed => {
                (vitals.is_source_silent, vitals.counter) = (failed.is_err(), None);
                let silence = format!("a broker or the source of flow {} does not answer", flow.name());
                vitals.add_problem(failed.ok().and_then(Result::err).map_or(silence, |error| format!("{error:#}")));
            }
        }
        vitals.add_up(flow);
        vitals
    }

    async fn own_dead_letters(&self, flow: &Flow, worker: &Worker) -> Option<u64> {
        let count = async {
            let shared = self.shares(flow, |queue| &queue.name).await;
            let is_named = flow.spec.from.broker_queue().is_some_and(|queue| queue.names_dead_letter_queue);
            // One at a time: two looks at one queue would each miss what the other has taken.
            let _turn = if shared || is_named { Some(self.counting.lock().await) } else { None };
            self.all(worker, Ask::CountDeadLetters { shared }).await
        };
        counted(count).await
    }

    /// Other flows' messages in this one's retry and delay queues.
    async fn others_retries(&self, flow: &Flow, worker: &Worker, queues: &[Queue]) -> Option<u64> {
        let waits = |queue: &&Queue| queue.broker.is_some() && matches!(queue.role, Role::Retry | Role::Delay);
        let total = queues.iter().filter(waits).filter_map(|queue| queue.depth).sum();
        if total == 0 || !self.shares(flow, |queue| &queue.retry).await {
            return Some(0);
        }
        counted(async {
            let _turn = self.counting.lock().await;
            self.all(worker, Ask::CountOthersRetries { total }).await
        })
        .await
    }
}

async fn counted(answers: impl Future<Output = anyhow::Result<Vec<Answer>>>) -> Option<u64> {
    let answers = timeout(PATIENCE, answers).await.ok()?.ok()?;
    answers.into_iter().find_map(|it| if let Answer::Count(count) = it { count } else { None })
}

impl Vitals {
    fn add_problem(&mut self, problem: String) {
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    fn add_up(&mut self, flow: &Flow) {
        let at_source = |roles: &[Role]| {
            // A caller keeps its own message, and its own failure.
            if !flow.spec.retries() {
                return Some(0);
            }
            self.queues.iter().find(|queue| queue.role != Role::Target)?;
            // Weir makes its own queues when it first needs them.
            let depth = |it: &Queue| it.depth.or((it.missing && it.role != Role::Source).then_some(0));
            self.queues.iter().filter(|queue| roles.contains(&queue.role)).map(depth).sum::<Option<u64>>()
        };
        let knows_all = self.silent.is_empty() && !self.is_barred;
        let in_workers = |count: fn(&Pulse) -> u64| knows_all.then(|| self.workers.iter().map(count).sum::<u64>());
        let both = |roles: &[Role], count: fn(&Pulse) -> u64| Some(at_source(roles)? + in_workers(count)?);
        (self.backlog, self.in_progress, self.waiting, self.dead_letters) = (
            both(&[Role::Source], |pulse| pulse.prefetched),
            in_workers(|pulse| pulse.in_progress),
            both(&[Role::Retry, Role::Delay], |pulse| pulse.held),
            at_source(&[Role::DeadLetter]),
        );
    }

    fn may_be_moving(&self) -> bool {
        let fails = |pulse: &Pulse| !pulse.status.errors.is_empty() || pulse.status.poll.error.is_some();
        let Some(waiting) = self.waiting.filter(|_| !self.workers.is_empty()) else { return false };
        waiting > 0 || self.workers.iter().any(fails)
    }

    /// How many messages are in each worker and each of the flow's own queues.
    fn places(&self) -> Vec<u64> {
        let in_workers = self.workers.iter().flat_map(|pulse| [pulse.prefetched, pulse.in_progress, pulse.held]);
        in_workers.chain(self.queues.iter().filter(|it| it.role != Role::Target).filter_map(|it| it.depth)).collect()
    }

    fn finished(&self) -> u64 {
        self.workers.iter().map(|it| it.counters.completed + it.counters.discarded + it.counters.dead_letters).sum()
    }
}
