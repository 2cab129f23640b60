//! Folds what is known of a flow and its workers into its status.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use weir_crds::status::{FlowConnections, FlowStatus, Poll, Summary, WorkerCounts, WorkerError};
use weir_engine::status::{PollStatus, WorkerStatus};

use super::{
    Conditions,
    diagnosis::{Diagnosis, State, step_error},
    seconds, truncate_message,
};
use crate::{
    allocate::Grant,
    apply::WriteError,
    fetch::{Pod, workers::Report},
    linking::Callers,
    validate::{ValidFlow, ValidationError},
};

const MAX_ERRORS: usize = 10;

pub struct StatusBuilder<'a> {
    pub generation: i64,
    pub previous: &'a FlowStatus,
    pub validated: &'a Result<ValidFlow, ValidationError>,
    pub suspended: bool,
    /// `Some` for a flow that runs within them.
    pub callers: Option<Callers>,
    pub nodes: u32,
    pub wanted: u32,
    /// By `workers.count` or `workers.autoscale`.
    pub asks_for_several: bool,
    pub grant: &'a Grant,
    /// The connection limit of the broker in `grant.limited_by`.
    pub limit: u32,
    /// The revision that the workers should have. Empty if the flow is invalid.
    pub revision: &'a str,
    pub workers: Vec<Worker<'a>>,
    /// What the flow names and lacks has had time to arrive.
    pub overdue: bool,
    pub write_error: Option<&'a WriteError>,
    /// Why the Deployment cannot create pods.
    pub deployment_error: Option<&'a str>,
}

/// Any pod of the flow.
pub struct Worker<'a> {
    pub pod: &'a Pod,
    pub report: Option<&'a Report>,
    pub start_error: Option<&'a str>,
}

impl<'a> Worker<'a> {
    pub fn answer(&self) -> Option<&'a WorkerStatus> {
        match self.report {
            Some(Report::Answered(status)) => Some(status),
            _ => None,
        }
    }

    pub fn consumes(&self) -> bool {
        self.answer().is_some_and(|status| status.ready)
    }
}

impl<'a> StatusBuilder<'a> {
    /// `None` until every running worker has answered or timed out, which takes a few seconds at most.
    pub fn status(&self, now: Timestamp) -> Option<FlowStatus> {
        if self.workers.iter().any(|worker| worker.report == Some(&Report::Awaited)) {
            return None;
        }
        let mut diagnosis = self.readiness();
        let poll = self.poll(&diagnosis, now);
        if diagnosis.is_a_problem() && self.earlier().any(Worker::consumes) && !self.current().any(Worker::consumes) {
            diagnosis.message += "; the last good workers keep running";
        }
        if diagnosis.is_a_problem() && self.callers.as_ref().is_some_and(|callers| !callers.behind.is_empty()) {
            diagnosis.message += "; its callers keep the last good version";
        }
        let errors = self.errors();
        let last_error = errors.first().map(step_error).unwrap_or_default();
        let degraded = self.degradation(&diagnosis, &errors);
        let message = match (diagnosis.state, &degraded) {
            (State::Ready, Some(degraded)) => &degraded.message,
            (State::Ready, None) if self.callers.is_some() => &diagnosis.message,
            (State::Ready, None) => &last_error,
            (State::Suspended, _) => "",
            _ => &diagnosis.message,
        };

        let desired = self.grant.workers;
        let ready = self.answers().count() as u32;
        let conditions = Conditions { previous: &self.previous.conditions, generation: self.generation, now };
        let is_ready = (diagnosis.state != State::Unknown).then_some(diagnosis.state == State::Ready);
        let reconciling = !matches!(diagnosis.state, State::Ready | State::Suspended | State::Stalled);
        Some(FlowStatus {
            observed_generation: self.generation,
            conditions: vec![
                conditions.make("Ready", is_ready, &diagnosis.reason, &diagnosis.message),
                conditions.flag("Reconciling", reconciling.then_some(diagnosis.reason_and_message())),
                conditions
                    .flag("Stalled", (diagnosis.state == State::Stalled).then_some(diagnosis.reason_and_message())),
                conditions.flag("Degraded", degraded.as_ref().map(Diagnosis::reason_and_message)),
            ],
            workers: WorkerCounts {
                nodes: self.nodes,
                desired,
                ready,
                wanted: (self.wanted > desired).then_some(self.wanted),
            },
            connections: self.connections(),
            poll,
            notes: self.notes(),
            queues: self.validated.as_ref().map_or_else(|_| self.previous.queues.clone(), |it| it.queues.clone()),
            calls: self.calls(),
            timer: self.timer(),
            summary: Summary { workers: format!("{ready}/{desired}"), message: truncate_message(message) },
            errors,
        })
    }

    /// They change only once no worker of an earlier plan is left, since called flows are Ready by them.
    fn calls(&self) -> BTreeMap<String, String> {
        match self.validated {
            Ok(valid) if self.earlier().next().is_none() => valid.calls.clone(),
            _ => self.previous.calls.clone(),
        }
    }

    /// The timer's last reported handover. It is kept while no worker answers, for the pod that follows a dead node.
    fn timer(&self) -> Option<String> {
        let reported = self.workers.iter().find_map(|worker| worker.answer()?.handover.clone());
        let hands_over = self.validated.as_ref().map_or(true, |it| it.hands_over);
        reported.or_else(|| self.previous.timer.clone()).filter(|ticks| hands_over && !ticks.is_empty())
    }

    pub(super) fn live(&self) -> impl Iterator<Item = &Worker<'a>> {
        self.workers.iter().filter(|worker| worker.pod.is_live())
    }

    pub(super) fn current(&self) -> impl Iterator<Item = &Worker<'a>> {
        self.live().filter(|worker| worker.pod.revision == self.revision)
    }

    pub(super) fn earlier(&self) -> impl Iterator<Item = &Worker<'a>> {
        self.live().filter(|worker| worker.pod.revision != self.revision)
    }

    /// The answers that tell what happens to messages. While earlier workers do the work, a new one that has not
    /// started is left out.
    pub(super) fn answers(&self) -> impl Iterator<Item = (&'a Pod, &'a WorkerStatus)> {
        let earlier_consume = self.earlier().any(Worker::consumes);
        let counts = move |it: &&Worker| !earlier_consume || it.pod.revision != self.revision || it.pod.started;
        self.live().filter(counts).filter_map(|worker| Some((worker.pod, worker.answer()?)))
    }

    fn poll(&self, diagnosis: &Diagnosis, now: Timestamp) -> Option<Poll> {
        let reported = [PollStatus::Failed, PollStatus::Paused, PollStatus::Successful]
            .into_iter()
            .find_map(|worst| self.answers().map(|(_, status)| &status.poll).find(|poll| poll.status == worst));
        let (status, error) = match reported {
            Some(poll) => (poll.status, poll.error.as_deref()),
            None if self.callers.is_some() => return None,
            None if self.suspended => (PollStatus::Suspended, None),
            None if diagnosis.state == State::Unknown => return None,
            None if diagnosis.is_a_problem() => (PollStatus::Failed, Some(diagnosis.message.as_str())),
            None => (PollStatus::Starting, None),
        };
        let since = match &self.previous.poll {
            Some(previous) if previous.status == status => previous.since.clone(),
            _ => seconds(reported.map_or(now, |poll| poll.since)),
        };
        Some(Poll { status, since, error: error.map(truncate_message) })
    }

    /// One for each step that fails, from the worker that has had it longest.
    fn errors(&self) -> Vec<WorkerError> {
        let reported = self.answers().flat_map(|(pod, status)| status.errors.iter().map(move |error| (pod, error)));
        let mut reported = Vec::from_iter(reported);
        reported.sort_by_key(|(_, error)| std::cmp::Reverse(error.since));
        let oldest: BTreeMap<_, _> = reported.into_iter().map(|(pod, error)| (&error.step, (pod, error))).collect();
        let errors = oldest.into_values().take(MAX_ERRORS).map(|(pod, error)| WorkerError {
            worker: pod.name.clone(),
            step: error.step.clone(),
            message: truncate_message(&error.message),
            since: seconds(error.since),
        });
        errors.collect()
    }

    fn notes(&self) -> Vec<String> {
        let overruled = self.asks_for_several && self.validated.as_ref().is_ok_and(|valid| valid.exclusive);
        let own = overruled
            .then_some("one worker runs, whatever spec.workers says: the order or the source allows no second");
        let reported = self.answers().flat_map(|(_, status)| &status.notes).map(String::as_str);
        reported.chain(own).collect::<BTreeSet<_>>().into_iter().map(truncate_message).collect()
    }

    fn connections(&self) -> FlowConnections {
        let valid = match self.validated {
            Ok(valid) if self.grant.plan_fits => valid,
            // The last good workers hold what they held.
            _ => {
                let FlowConnections { workers, parallel_producers, .. } = self.previous.connections;
                let each = |count: u32| count.checked_div(self.previous.workers.desired).unwrap_or_default();
                return self.times_workers(each(workers), each(parallel_producers));
            }
        };
        let uses = || valid.uses.values();
        self.times_workers(
            uses().map(|it| u32::from(it.consuming)).sum(),
            uses().map(|it| u32::from(it.producing)).sum(),
        )
    }

    fn times_workers(&self, consuming: u32, producing: u32) -> FlowConnections {
        let (workers, parallel_producers) = (consuming * self.grant.workers, producing * self.grant.workers);
        FlowConnections { workers, parallel_producers, required: workers + parallel_producers }
    }
}
