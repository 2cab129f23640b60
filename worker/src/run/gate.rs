//! A worker's side of the circuit breaker: shows its pauses in the status, and wakes those who wait for one to end.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use weir_engine::{
    outage::{Outages, Pause},
    plan::Plan,
    program::Program,
};

use crate::health::{Effect, Health, Trouble};

const SWEEP_EVERY: Duration = Duration::from_secs(1);

pub struct Gate {
    pub outages: Outages,
    /// The version of `outages` that the status shows.
    shown: AtomicU64,
    trouble: Mutex<Option<Trouble>>,
    changed: Notify,
    health: Health,
}

impl Gate {
    pub fn new(plan: &Plan, health: Health) -> Self {
        let outages = Outages::new(&plan.policy, plan.flow.is_ordered());
        Self { outages, shown: 0.into(), trouble: Mutex::default(), changed: Notify::new(), health }
    }

    pub fn is_paused(&self) -> bool {
        !self.outages.pauses().is_empty()
    }

    /// Waits until the pauses are such that `holds` is true.
    pub async fn until(&self, holds: impl Fn(&Outages) -> bool) {
        loop {
            let changed = self.changed.notified();
            if holds(&self.outages) {
                return;
            }
            changed.await;
        }
    }

    /// The flow is Paused if no message gets past a paused target, and Degraded if others go on.
    pub fn show(&self, program: &Program) {
        let version = self.outages.version();
        if self.shown.load(Relaxed) == version {
            return;
        }
        self.shown.store(version, Relaxed);
        // Messages go on joining batches whatever those wait for, even if none has come yet to show it.
        let goes_on = |pause: &Pause| (pause.is_bypassed || program.has_batches()) && program.is_avoidable(&pause.step);
        let (bypassed, stopping): (Vec<Pause>, _) = self.outages.pauses().into_iter().partition(goes_on);
        self.health.pause(stopping.first().map(|pause| pause.cause.clone()));
        *self.trouble.lock() = bypassed.split_first().map(|(Pause { step, host, cause, .. }, others)| {
            let others = if others.is_empty() { String::new() } else { format!(" and {} more targets", others.len()) };
            let message = format!("messages wait for {host} in step {step}{others}, and the rest go on: {cause}");
            self.health.trouble(Effect::Degraded, "TargetDown", message)
        });
        self.changed.notify_waiters();
    }

    /// Ends pauses that have no messages left. Never returns.
    pub async fn sweep(&self, program: &Program) {
        loop {
            self.until(|outages| !outages.pauses().is_empty()).await;
            tokio::time::sleep(SWEEP_EVERY).await;
            self.outages.sweep(Timestamp::now());
            self.show(program);
        }
    }
}
