//! Keeps a flow's [`WorkerStatus`] true, and logs each change of it.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};
use weir_engine::{
    failure::{Failure, FailureKind},
    status::{Degraded, Poll, PollStatus, StepError, WorkerStatus},
};

/// An error stays this long after a success, so that a step that fails now and then does not flicker.
const QUIET_AFTER_SUCCESS: Duration = Duration::from_secs(3);
/// And this long with no word either way: more than the longest wait of the default policy.
const QUIET_WITHOUT_SUCCESS: Duration = Duration::from_secs(2 * 3600);
/// Fewer permanent failures than this, with no success between them, are put down to the messages and not the step.
const STREAK: u32 = 3;
/// Those messages are settled, so a streak ends when none has failed for this long.
const STREAK_ENDS_AFTER: Duration = Duration::from_secs(5 * 60);

#[derive(Clone)]
pub struct Health(Arc<Shared>);

struct Shared {
    flow: String,
    facts: Mutex<Facts>,
    status: watch::Sender<WorkerStatus>,
    /// Spares successful messages the lock.
    has_errors: AtomicBool,
    started: AtomicBool,
}

#[derive(Default)]
struct Facts {
    source: SourceState,
    pause: Option<String>,
    troubles: BTreeMap<(Effect, u64), Degraded>,
    next_trouble: u64,
    errors: BTreeMap<String, Failing>,
    notes: BTreeMap<&'static str, String>,
    handover: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum SourceState {
    #[default]
    Starting,
    Consuming,
    /// Another consumer has the source to itself.
    Standby,
    Failed(String),
    /// Started only to serve the admin port.
    Idle,
}

/// What a trouble means for the flow. The graver kind is shown first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    NotReady,
    Degraded,
}

struct Failing {
    error: StepError,
    last: Instant,
    /// Only a success of the same call shows that it is mended.
    was_call: bool,
    mended: bool,
    /// The permanent failures in a row. `None` after any other kind, whose message may wait for a retry.
    streak: Option<u32>,
}

impl Failing {
    fn current_streak(&self) -> Option<u32> {
        self.streak.map(|count| if self.last.elapsed() < STREAK_ENDS_AFTER { count } else { 0 })
    }
}

/// Shows in the status until it is dropped.
#[must_use]
pub struct Trouble(Health, (Effect, u64));

impl Drop for Trouble {
    fn drop(&mut self) {
        self.0.change(|facts| drop(facts.troubles.remove(&self.1)));
    }
}

impl Health {
    pub fn new(flow: &str, plan_hash: String) -> Self {
        let now = Timestamp::now();
        // Starting from the clock keeps a restarted worker from repeating a version that the operator has seen.
        let version = now.as_millisecond().unsigned_abs();
        let status = WorkerStatus {
            version,
            plan: plan_hash,
            poll: Poll { since: now, ..Poll::default() },
            ..WorkerStatus::default()
        };
        Self(Arc::new(Shared {
            flow: flow.to_owned(),
            facts: Mutex::default(),
            status: watch::Sender::new(status),
            has_errors: AtomicBool::new(false),
            started: AtomicBool::new(false),
        }))
    }

    pub fn status(&self) -> WorkerStatus {
        self.0.status.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<WorkerStatus> {
        self.0.status.subscribe()
    }

    /// It has been ready at some time, which shows that its plan can run.
    pub fn has_started(&self) -> bool {
        self.0.started.load(Relaxed)
    }

    pub fn source(&self, state: SourceState) {
        self.change(|facts| facts.source = state);
    }

    pub fn pause(&self, cause: Option<String>) {
        self.change(|facts| facts.pause = cause);
    }

    /// `reason` is one word in CamelCase.
    pub fn trouble(&self, effect: Effect, reason: &str, message: String) -> Trouble {
        self.change(|facts| {
            facts.next_trouble += 1;
            let key = (effect, facts.next_trouble);
            facts.troubles.insert(key, Degraded { reason: reason.to_owned(), message });
            Trouble(self.clone(), key)
        })
    }

    /// Sets or clears the note on a topic.
    pub fn note(&self, topic: &'static str, note: Option<String>) {
        self.change(|facts| match note {
            Some(note) => drop(facts.notes.insert(topic, note)),
            None => drop(facts.notes.remove(topic)),
        });
    }

    pub fn handover(&self, summary: String) {
        self.change(|facts| facts.handover = Some(summary));
    }

    pub fn step_failed(&self, failure: &Failure) {
        self.change(|facts| {
            let since = facts.errors.get(&failure.step).map_or_else(Timestamp::now, |known| known.error.since);
            let error = StepError { step: failure.step.clone(), message: failure.message.clone(), since };
            let unmended = facts.errors.get(&failure.step).filter(|known| !known.mended);
            let before = unmended.map_or(Some(0), Failing::current_streak);
            let streak = before.filter(|_| failure.kind == FailureKind::Permanent).map(|count| count.saturating_add(1));
            let failing =
                Failing { error, last: Instant::now(), was_call: failure.target.is_some(), mended: false, streak };
            facts.errors.insert(failure.step.clone(), failing);
        });
    }

    /// A step's call succeeded, or with `None`, a whole attempt did.
    pub fn succeeded(&self, call: Option<&str>) {
        if self.0.has_errors.load(Relaxed) {
            for (step, failing) in &mut self.0.facts.lock().errors {
                failing.mended |= call.map_or(!failing.was_call, |called| called == step);
            }
        }
    }

    /// Removes errors that are over. Never returns.
    pub async fn sweep(&self) {
        let mut status = self.watch();
        while status.wait_for(|status| !status.errors.is_empty()).await.is_ok() {
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.change(|facts| {
                facts.errors.retain(|_, failing| {
                    failing.last.elapsed() < if failing.mended { QUIET_AFTER_SUCCESS } else { QUIET_WITHOUT_SUCCESS }
                });
            });
        }
    }

    fn change<T>(&self, edit: impl FnOnce(&mut Facts) -> T) -> T {
        let mut facts = self.0.facts.lock();
        let result = edit(&mut facts);
        self.0.has_errors.store(!facts.errors.is_empty(), Relaxed);
        self.0.status.send_if_modified(|old| {
            let new = facts.status(old);
            let changed = new != *old;
            if changed {
                self.log(old, &new);
                self.0.started.fetch_or(new.ready || facts.source == SourceState::Idle, Relaxed);
                *old = WorkerStatus { version: old.version + 1, ..new };
            }
            changed
        });
        result
    }

    fn log(&self, old: &WorkerStatus, new: &WorkerStatus) {
        let flow = &self.0.flow;
        if (&old.poll, old.standby) != (&new.poll, new.standby) {
            match &new.poll.error {
                Some(error) => tracing::warn!(flow, poll = ?new.poll.status, "{error}"),
                None if new.standby => tracing::info!(flow, "standing by: another consumer has the source"),
                None if new.poll.status == PollStatus::Successful => tracing::info!(flow, "consuming"),
                None => {}
            }
        }
        if let Some(degraded) = new.degraded.as_ref().filter(|_| old.degraded != new.degraded) {
            tracing::warn!(flow, reason = degraded.reason, "{}", degraded.message);
        }
        for note in new.notes.iter().filter(|note| !old.notes.contains(note)) {
            tracing::warn!(flow, "{note}");
        }
        for error in new.errors.iter().filter(|error| !old.errors.contains(error)) {
            tracing::warn!(flow, step = error.step, "{}", error.message);
        }
    }
}

impl Facts {
    fn status(&self, old: &WorkerStatus) -> WorkerStatus {
        let (status, error) = match (&self.source, &self.pause) {
            (SourceState::Failed(cause), _) => (PollStatus::Failed, Some(cause.clone())),
            (SourceState::Idle, _) => (PollStatus::Suspended, None),
            (SourceState::Starting, _) => (PollStatus::Starting, None),
            (_, Some(cause)) => (PollStatus::Paused, Some(cause.clone())),
            (SourceState::Consuming | SourceState::Standby, None) => (PollStatus::Successful, None),
        };
        let since = if status == old.poll.status { old.poll.since } else { Timestamp::now() };
        let isolated = self.errors.iter().filter(|(_, it)| it.current_streak().is_some_and(|count| count < STREAK));
        let gravest = self.troubles.first_key_value();
        WorkerStatus {
            version: old.version,
            plan: old.plan.clone(),
            ready: status == PollStatus::Successful
                && gravest.is_none_or(|((effect, _), _)| *effect != Effect::NotReady),
            standby: self.source == SourceState::Standby,
            poll: Poll { status, since, error },
            degraded: gravest.map(|(_, degraded)| degraded.clone()),
            errors: self.errors.values().map(|failing| failing.error.clone()).collect(),
            isolated: isolated.map(|(step, _)| step.clone()).collect(),
            notes: self.notes.values().cloned().collect(),
            handover: self.handover.clone(),
        }
    }
}
