//! Picks the one thing that a person most needs to know about a flow.

use weir_crds::status::WorkerError;
use weir_engine::status::{PollStatus, WorkerStatus};

use super::{StatusBuilder, Worker, find};
use crate::{apply::WriteError, fetch::workers::Report, validate::ValidationError};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Ready,
    Suspended,
    /// Starting or rolling out.
    Progressing,
    /// Something that the flow names does not exist yet.
    Waiting,
    /// Clears by itself once the cause is gone.
    Failing,
    Unknown,
    /// Needs an edit.
    Stalled,
}

#[derive(Clone, Debug)]
pub struct Diagnosis {
    pub state: State,
    pub reason: String,
    pub message: String,
}

impl Diagnosis {
    pub(super) fn new(state: State, reason: &str, message: impl Into<String>) -> Self {
        Self { state, reason: reason.to_owned(), message: message.into() }
    }

    pub fn reason_and_message(&self) -> (&str, &str) {
        (&self.reason, &self.message)
    }

    pub fn is_a_problem(&self) -> bool {
        matches!(self.state, State::Waiting | State::Failing | State::Stalled)
    }
}

impl StatusBuilder<'_> {
    /// Ready means that the current plan, and no other, is consuming.
    pub(super) fn readiness(&self) -> Diagnosis {
        let consuming = self.current().any(Worker::consumes);
        let rolling = self.earlier().next().is_some();
        self.config_error()
            .or_else(|| self.linkage())
            .or_else(|| self.suspension())
            .or_else(|| self.connection_shortage().filter(|_| !self.grant.plan_fits))
            .or_else(|| self.login_failure())
            .or_else(|| self.current().filter_map(Worker::answer).find_map(failure))
            .or_else(|| self.start_failure().filter(|_| rolling || !consuming))
            .or_else(|| self.silent_worker())
            .or_else(|| self.progress(rolling, consuming))
            .unwrap_or_else(|| Diagnosis::new(State::Ready, "Consuming", "the current plan is consuming"))
    }

    pub(super) fn degradation(&self, readiness: &Diagnosis, errors: &[WorkerError]) -> Option<Diagnosis> {
        if matches!(readiness.state, State::Failing | State::Unknown) {
            return Some(readiness.clone());
        }
        let reported = self.answers().find_map(|(_, status)| status.degraded.as_ref());
        let is_lasting = |error: &&WorkerError| self.answers().any(|(_, status)| status.keeps_failing(&error.step));
        let failing = errors.iter().find(is_lasting);
        reported
            .map(|degraded| Diagnosis::new(State::Failing, &degraded.reason, &degraded.message))
            .or_else(|| failing.map(|error| Diagnosis::new(State::Failing, "StepFailing", step_error(error))))
            .or_else(|| self.start_failure())
            .or_else(|| self.connection_shortage())
    }

    fn config_error(&self) -> Option<Diagnosis> {
        // A new leader does not know since when it is missing, but sees that the last one had waited long enough.
        let was_overdue = find(&self.previous.conditions, "Degraded")
            .is_some_and(|it| it.reason == "MissingReference" && it.observed_generation == Some(self.generation));
        let waiting = if self.overdue || was_overdue { State::Failing } else { State::Waiting };
        let (state, reason, message) = match (self.validated, self.write_error) {
            (Err(ValidationError::Invalid(message)), _) | (_, Some(WriteError::Invalid(message))) => {
                (State::Stalled, "Invalid", message)
            }
            (Err(ValidationError::Missing(message)), _) => (waiting, "MissingReference", message),
            (Err(ValidationError::Unreadable(message)), _) => (waiting, "ApiError", message),
            (_, Some(WriteError::NameTaken(message))) => (State::Stalled, "NameTaken", message),
            (_, Some(WriteError::Forbidden(message))) => (State::Failing, "Forbidden", message),
            (_, Some(WriteError::MissingApi(message))) => (State::Failing, "MissingApi", message),
            (_, Some(WriteError::Transient(message))) => (State::Failing, "ApiError", message),
            (Ok(_), None) => return None,
        };
        Some(Diagnosis::new(state, reason, message))
    }

    fn suspension(&self) -> Option<Diagnosis> {
        self.suspended.then(|| Diagnosis::new(State::Suspended, "Suspended", "the flow is suspended"))
    }

    fn connection_shortage(&self) -> Option<Diagnosis> {
        let limit = format!("broker {} is at its limit of {} connections", self.grant.limited_by.as_ref()?, self.limit);
        let message = match (self.grant.workers, self.grant.plan_fits) {
            (0, _) => format!("no worker can run: {limit}"),
            (_, false) => format!("the change needs more connections: {limit}"),
            (granted, true) => format!("{granted} of {} workers: {limit}", self.wanted),
        };
        Some(Diagnosis::new(State::Failing, "ConnectionLimit", message))
    }

    fn login_failure(&self) -> Option<Diagnosis> {
        let ended = |it: &&Worker| it.pod.info.login.is_some() && it.pod.revision == self.revision && it.pod.finished;
        let last = self.workers.iter().filter(ended).max_by_key(|it| it.pod.created).filter(|it| !it.pod.succeeded)?;
        let cause = last.start_error.unwrap_or("its login did not end in time");
        Some(Diagnosis::new(State::Failing, "CannotConnect", format!("the change cannot connect: {cause}")))
    }

    fn start_failure(&self) -> Option<Diagnosis> {
        let coming = |it: &&Worker| it.pod.revision == self.revision && !it.pod.terminating && !it.pod.finished;
        let cause =
            self.workers.iter().filter(coming).find_map(|worker| worker.start_error).or(self.deployment_error)?;
        Some(Diagnosis::new(State::Failing, "CannotStart", format!("a worker cannot start: {cause}")))
    }

    fn silent_worker(&self) -> Option<Diagnosis> {
        let pod = self.live().find(|worker| worker.report == Some(&Report::Silent))?.pod;
        let message = format!("worker {} on node {} does not answer", pod.name, pod.node);
        Some(Diagnosis::new(State::Unknown, "WorkerSilent", message))
    }

    fn progress(&self, rolling: bool, consuming: bool) -> Option<Diagnosis> {
        if rolling {
            return Some(Diagnosis::new(State::Progressing, "RollingOut", "the workers are being replaced"));
        }
        // Callers reach a worker only once its pod is in the Service.
        let listens = self.validated.as_ref().is_ok_and(|valid| valid.port.is_some());
        let serving = self.current().filter(|worker| worker.consumes() && (worker.pod.started || !listens)).count();
        // A flow that is ready stays so while a worker is added or replaced.
        let was_ready = find(&self.previous.conditions, "Ready")
            .is_some_and(|ready| ready.status == "True" && ready.observed_generation == Some(self.generation));
        let enough = if was_ready || self.start_failure().is_some() { 1 } else { self.grant.workers as usize };
        if consuming && serving >= enough {
            return None;
        }
        let stopping =
            self.workers.iter().map(|worker| worker.pod).find(|pod| pod.terminating && pod.holds_connections());
        let message = match (self.current().any(|worker| worker.pod.gated), stopping) {
            (true, Some(pod)) => format!("waiting until worker {} on node {} is gone", pod.name, pod.node),
            (true, None) => "waiting for its turn to connect".to_owned(),
            (false, _) => "the workers are starting".to_owned(),
        };
        Some(Diagnosis::new(State::Progressing, "Starting", message))
    }
}

pub(super) fn step_error(error: &WorkerError) -> String {
    format!("step {}: {}", error.step, error.message)
}

fn failure(status: &WorkerStatus) -> Option<Diagnosis> {
    let cause = status.poll.error.as_deref().unwrap_or_default();
    match (status.poll.status, &status.degraded) {
        (PollStatus::Failed, _) => Some(Diagnosis::new(State::Failing, "PollFailed", cause)),
        (PollStatus::Paused, _) => Some(Diagnosis::new(State::Failing, "Paused", cause)),
        (_, Some(degraded)) if !status.ready => {
            Some(Diagnosis::new(State::Failing, &degraded.reason, &degraded.message))
        }
        _ => None,
    }
}
