//! How many attempts run at once, and how many start each second.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};
use weir_engine::spec::FlowSpec;

use crate::pacer::Pacer;

/// Timers fire late. Letting starts catch up by this much keeps a high rate from falling short.
const CATCH_UP: Duration = Duration::from_millis(10);

pub struct Pace {
    concurrency: u32,
    slots: Semaphore,
    /// Locked while waiting for a turn, so that an attempt that gives up waiting uses none.
    rate: Option<tokio::sync::Mutex<Pacer>>,
    busy_micros: AtomicU64,
    counted_from: Mutex<Instant>,
}

pub struct Slot {
    pace: Arc<Pace>,
    taken: Instant,
    permits: usize,
}

impl Pace {
    pub fn new(flow: &FlowSpec, workers: u32) -> Self {
        let interval = flow.rate_limit.as_ref().map(|limit| f64::from(workers) / limit.per_second);
        Self {
            concurrency: flow.concurrency,
            slots: Semaphore::new(flow.concurrency as usize),
            rate: interval.map(|seconds| Pacer::new(Duration::from_secs_f64(seconds), CATCH_UP).into()),
            busy_micros: AtomicU64::new(0),
            counted_from: Instant::now().into(),
        }
    }

    /// `alone` waits for all other attempts to end, and keeps new ones from starting.
    pub async fn slot(self: &Arc<Self>, alone: bool) -> Slot {
        let permits = if alone { self.concurrency } else { 1 };
        let permit = self.slots.acquire_many(permits).await.expect("the slots are never closed");
        if let Some(pacer) = &self.rate {
            let mut pacer = pacer.lock().await;
            if let Some(turn) = pacer.next_turn(Instant::now()) {
                tokio::time::sleep_until(turn).await;
            }
            pacer.take_turn(Instant::now());
        }
        self.hold(permit)
    }

    /// For an attempt that has started, and so has had its turn under the rate limit.
    pub async fn slot_again(self: &Arc<Self>) -> Slot {
        self.hold(self.slots.acquire().await.expect("the slots are never closed"))
    }

    fn hold(self: &Arc<Self>, permit: SemaphorePermit<'_>) -> Slot {
        let permits = permit.num_permits();
        permit.forget();
        Slot { pace: self.clone(), taken: Instant::now(), permits }
    }

    pub fn in_progress(&self) -> usize {
        self.concurrency as usize - self.slots.available_permits()
    }

    pub fn busy(&self) -> f64 {
        let period = std::mem::replace(&mut *self.counted_from.lock(), Instant::now()).elapsed();
        let finished = self.busy_micros.swap(0, Relaxed) as f64 / period.as_micros().max(1) as f64;
        // Attempts that outlast the period show only in the second figure.
        (finished.max(self.in_progress() as f64) / f64::from(self.concurrency)).min(1.0)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.pace.slots.add_permits(self.permits);
        self.pace.busy_micros.fetch_add(self.taken.elapsed().as_micros() as u64, Relaxed);
    }
}
