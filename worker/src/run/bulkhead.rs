//! Keeps a target that hangs from taking up the flow's whole concurrency before its first timeout.
//!
//! An attempt that waits for a silent target is parked: it gives up its slot and counts as held. Each target still gets
//! at most `concurrency` calls at once, times the `parallel` of the steps around the call. Only calls that some messages
//! do without are parked.

use std::{
    num::NonZeroUsize,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use lru::LruCache;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep_until},
};
use weir_engine::{
    failure::{Failure, FailureKind},
    outage::Target,
    program::calls::StepRef,
};

use super::pace::Slot;
use crate::Flow;

/// A target is silent once a call has waited this long, and four times as long as its slowest recent call.
const SILENT_AFTER: Duration = Duration::from_secs(2);
const MOST_TARGETS: NonZeroUsize = NonZeroUsize::new(1000).unwrap();

pub struct Bulkheads(Mutex<LruCache<Target, Arc<Line>>>);

struct Line {
    calls: Semaphore,
    most_calls: usize,
    answers: Mutex<Answers>,
}

#[derive(Default)]
struct Answers {
    owed_since: Option<Instant>,
    slowest: Duration,
}

/// An attempt's share of the concurrency.
#[derive(Default)]
pub struct Seat {
    slot: Mutex<Option<Slot>>,
    /// The size of the message. `None` if it must keep its slot.
    size: Option<usize>,
    /// The message already counts against the allowance of held messages.
    is_held: AtomicBool,
    allowance: Mutex<Option<OwnedSemaphorePermit>>,
    parked: Notify,
    /// Several, if the message has parallel parts.
    parked_calls: AtomicUsize,
}

impl Default for Bulkheads {
    fn default() -> Self {
        Self(LruCache::sparse(MOST_TARGETS).into())
    }
}

impl Seat {
    pub fn new(size: Option<usize>, is_held: bool) -> Self {
        Self { size, is_held: is_held.into(), ..Self::default() }
    }

    pub fn take(&self, slot: Slot) {
        *self.slot.lock() = Some(slot);
    }

    pub fn leave(&self) {
        self.slot.lock().take();
    }

    /// Waits until the attempt is parked, and gives its share of the allowance.
    pub async fn parked(&self) -> Option<OwnedSemaphorePermit> {
        self.parked.notified().await;
        self.allowance.lock().take()
    }

    pub async fn call<T>(
        &self,
        flow: &Flow,
        step: &StepRef,
        target: Target,
        call: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let most_calls = flow.plan.flow.concurrency as usize * flow.program.width(step.index);
        let new = || Line { calls: Semaphore::new(most_calls), most_calls, answers: Mutex::default() };
        let line = flow.runner.bulkheads.0.lock().get_or_insert(target, || new().into()).clone();
        let mut call = pin!(line.call(flow, target, call));
        tokio::select! {
            biased;
            result = &mut call => return result,
            () = self.park(flow, &line), if flow.program.is_avoidable(&step.name) => {}
        }
        self.parked_calls.fetch_add(1, Relaxed);
        let result = call.await;
        // Only the last one takes a slot again: a second would wait for the one that its own message has.
        let lacks_slot = self.parked_calls.load(Relaxed) == 1 && self.slot.lock().is_none();
        if lacks_slot && (result.is_ok() || flow.program.has_catch()) {
            self.take(flow.runner.pace.slot_again().await);
        }
        self.parked_calls.fetch_sub(1, Relaxed);
        result
    }

    async fn park(&self, flow: &Flow, line: &Line) {
        let Some(size) = self.size else { return std::future::pending().await };
        while let Some(silent_at) = Some(line.silent_at()).filter(|time| *time > Instant::now()) {
            sleep_until(silent_at).await;
        }
        if !self.is_held.load(Relaxed) {
            let permit = flow.runner.held.allow(size).await;
            if !self.is_held.swap(true, Relaxed) {
                *self.allowance.lock() = Some(permit);
                self.parked.notify_one();
            }
        }
        self.leave();
    }
}

impl Line {
    async fn call<T>(
        &self,
        flow: &Flow,
        target: Target,
        call: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let _permit = tokio::select! {
            biased;
            permit = self.calls.acquire() => permit,
            () = flow.runner.gate.until(|outages| outages.waiting(target).is_some()) => return Err(crowded()),
            () = flow.stop.cancelled() => return Err(crowded()),
        };
        let began = Instant::now();
        self.answers.lock().owed_since.get_or_insert(began);
        let result = call.await;
        if !result.as_ref().is_err_and(|failure| failure.kind == FailureKind::Outage) {
            let others_wait = self.calls.available_permits() + 1 < self.most_calls;
            let mut answers = self.answers.lock();
            answers.owed_since = others_wait.then(Instant::now);
            answers.slowest = began.elapsed().max(answers.slowest.mul_f64(0.99));
        }
        result
    }

    fn silent_at(&self) -> Instant {
        let answers = self.answers.lock();
        answers.owed_since.unwrap_or_else(Instant::now) + SILENT_AFTER.max(answers.slowest * 4)
    }
}

fn crowded() -> Failure {
    Failure::untried("the target has not answered the calls before this one")
}
