//! A data store, consumed as a queue.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use weir_engine::{
    failure::{Failure, FailureKind},
    message::{FailureRecord, Message, Progress},
    queue_history::UsedQueues,
    spec::Fate,
};

use crate::{
    Backoff, Flow,
    admin::{self, Output, Queue, Role, Work},
    health::{Effect, SourceState, Trouble},
    protocols::{Source, former::Left},
    run::{self, Delivery, History, Receipt, Usage, Window},
    store::{
        EntryFilter, EntryState, MISSING, RENEW_EVERY, SWEEP_EVERY, Store,
        queue::{CHANGED, Lease, Leased},
    },
};

/// An empty store is asked at growing intervals, between these two. A write from this process is noticed at once.
const POLL: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(500));
/// No more is taken while the entries in progress hold this many bytes.
const BYTES: usize = 64 << 20;
/// How long an entry waits when its key is missing.
const LOCKED_FOR: Duration = Duration::from_secs(10);

/// What the source and its receipts share.
struct Shared {
    store: Store,
    name: String,
    holds_batches: bool,
    entries: Mutex<HashMap<u64, LeasedEntry>>,
    room: Notify,
}

struct LeasedEntry {
    number: i64,
    lost: CancellationToken,
    /// `None` once the entry is held on the flow's allowance instead.
    size: Option<usize>,
}

struct Consumer<'a> {
    flow: &'a Arc<Flow>,
    shared: Arc<Shared>,
    tickets: u64,
    renewed: Instant,
    locked: Option<(Instant, Trouble)>,
}

pub struct EntrySource {
    name: String,
    /// It runs beside the flow's own source.
    holds_batches: bool,
}

impl EntrySource {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), holds_batches: false }
    }

    pub(super) fn of_batches(name: &str) -> Self {
        Self { holds_batches: true, ..Self::new(name) }
    }
}

#[async_trait]
impl Source for EntrySource {
    async fn run(&self, flow: &Arc<Flow>) {
        let Some(store) = &flow.store else {
            flow.health.source(SourceState::Failed(MISSING.to_owned()));
            return flow.stop.cancelled().await;
        };
        consume(flow, store, self).await;
    }

    async fn backlog(&self, flow: &Flow) -> Option<u64> {
        flow.store.as_ref()?.backlog(&self.name).await.ok()
    }

    async fn retries(&self, flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()> {
        admin::store::entries(flow, &self.name, Some(EntryState::Retry), work).await
    }

    async fn dead_letters(&self, flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()> {
        admin::store::entries(flow, &self.name, Some(EntryState::SetAside), work).await
    }

    async fn put(&self, flow: &Arc<Flow>, message: Message, _: &Output) -> anyhow::Result<()> {
        Ok(admin::store::of(flow)?.add(&self.name, &message.id(), false, &message).await?)
    }

    async fn queues(&self, flow: &Flow) -> anyhow::Result<Vec<Queue>> {
        let counts = admin::store::of(flow)?.own_counts(&self.name).await?;
        let depths = [(Role::Source, counts.stored), (Role::Retry, counts.retry), (Role::DeadLetter, counts.set_aside)];
        Ok(depths.map(|(role, depth)| Queue::at_source(&self.name, role, Some(depth))).into())
    }

    async fn left_in(&self, flow: &Flow, former: &UsedQueues) -> Option<Left> {
        let store = flow.store.as_ref()?;
        let own =
            |state| EntryFilter { store: former.source.clone(), state: Some(state), own: true, ..Default::default() };
        let retries = store.count(&own(EntryState::Retry)).await.ok()?;
        Some(Left { retries, dead_letters: store.count(&own(EntryState::SetAside)).await.ok()? })
    }
}

async fn consume(flow: &Arc<Flow>, store: &Store, EntrySource { name, holds_batches }: &EntrySource) {
    let shared = Shared {
        store: store.clone(),
        name: name.to_owned(),
        holds_batches: *holds_batches,
        entries: Mutex::default(),
        room: Notify::new(),
    };
    let mut source = Consumer { flow, shared: Arc::new(shared), tickets: 0, renewed: Instant::now(), locked: None };
    tokio::join!(source.consume(), flow.stop.run_until_cancelled(report_abandoned(flow, store, name)));
    while timeout(RENEW_EVERY, flow.runner.drain()).await.is_err() {
        let _ = source.tend().await;
    }
    // Gives back what was not settled. Failing that, its leases run out.
    let _ = timeout(RENEW_EVERY, source.tend()).await;
}

/// Keeps the flow Degraded while the store holds retries that their own flow does not come for. Never returns.
async fn report_abandoned(flow: &Flow, store: &Store, name: &str) {
    let mut _trouble = None;
    loop {
        let Ok(abandoned) = store.abandoned(name).await else {
            sleep(RENEW_EVERY).await;
            continue;
        };
        _trouble = abandoned.first().map(|(owner, count)| {
            let message = format!(
                "data store {name} holds overdue retries of flow {owner}: {count}; start that flow, \
                 or give them to any flow with weir store retry {name} --all"
            );
            flow.health.trouble(Effect::Degraded, "RetriesStranded", message)
        });
        sleep(if abandoned.is_empty() { SWEEP_EVERY } else { RENEW_EVERY }).await;
    }
}

impl Consumer<'_> {
    async fn consume(&mut self) {
        let (flow, shared) = (self.flow, self.shared.clone());
        let (mut pause, mut backoff, mut consuming) = (POLL.0, Backoff::default(), false);
        let mut _trouble = None;
        let mut report = |failure: Option<String>| match (shared.holds_batches, failure) {
            (true, failure) => {
                let trouble = |cause| {
                    flow.health.trouble(Effect::Degraded, "StoreUnavailable", format!("batches cannot run: {cause}"))
                };
                _trouble = failure.map(trouble);
            }
            (false, failure) => flow.health.source(failure.map_or(SourceState::Consuming, SourceState::Failed)),
        };
        while !flow.stop.is_cancelled() {
            let written = CHANGED.notified();
            match self.take().await {
                Ok(taken) => {
                    if !std::mem::replace(&mut consuming, true) {
                        report(None);
                        backoff.reset();
                    }
                    pause = if taken > 0 { POLL.0 } else { (pause * 2).min(POLL.1) };
                }
                Err(failure) => {
                    consuming = false;
                    report(Some(failure.message));
                    flow.stop.run_until_cancelled(backoff.wait()).await;
                    // So that the next round begins by finding out what is still ours.
                    self.renewed = self.renewed.checked_sub(RENEW_EVERY).unwrap_or(self.renewed);
                    continue;
                }
            }
            tokio::select! {
                () = flow.stop.cancelled() => {}
                () = shared.room.notified() => {}
                () = written => {}
                () = sleep(pause) => {}
            }
        }
    }

    /// Takes as many entries as there is room for.
    async fn take(&mut self) -> Result<usize, Failure> {
        if self.renewed.elapsed() >= RENEW_EVERY {
            self.tend().await?;
        }
        let used = Usage::of(self.shared.entries.lock().values().filter_map(|entry| entry.size));
        let window = Window { messages: self.flow.plan.flow.concurrency as usize, bytes: BYTES };
        let Some(room) = window.room(used) else { return Ok(0) };
        let entries = self.shared.store.lease(&self.shared.name, room.messages, room.bytes).await?;
        let taken = entries.len();
        for entry in entries {
            self.hand_over(entry).await?;
        }
        Ok(taken)
    }

    async fn hand_over(&mut self, Leased { lease, size, lapsed, progress, message }: Leased) -> Result<(), Failure> {
        let message = match message {
            Ok(message) => message,
            Err(failure) if failure.kind == FailureKind::Permanent => {
                tracing::warn!(flow = self.flow.plan.name, "{failure}, and is set aside");
                self.flow.observer.set_aside_unread();
                let progress = Progress { attempts: progress.attempts, error: failure.message, ..Progress::default() };
                return self.shared.store.set_aside(lease, &progress).await;
            }
            Err(failure) => {
                let trouble = self.flow.health.trouble(Effect::Degraded, "KeyMissing", failure.message);
                self.locked = Some((Instant::now(), trouble));
                return self.shared.store.give_back(lease.number, Some(LOCKED_FOR)).await;
            }
        };
        self.tickets += 1;
        let (ticket, lost) = (self.tickets, CancellationToken::new());
        self.shared
            .entries
            .lock()
            .insert(ticket, LeasedEntry { number: lease.number, lost: lost.clone(), size: Some(size) });
        let receipt = StoreReceipt { shared: self.shared.clone(), ticket, lease, lost };
        let history = if lapsed { History::Redelivered } else { History::New };
        run::dispatch(self.flow, Delivery { message, progress, fate: None, history, receipt });
        Ok(())
    }

    /// Renews the leases, cancels the entries whose lease was lost, and releases leases with no entry here.
    async fn tend(&mut self) -> Result<(), Failure> {
        self.locked.take_if(|(since, _)| since.elapsed() > LOCKED_FOR + RENEW_EVERY);
        // Read before renewing, so that an entry settled meanwhile is not mistaken for a stray lease.
        let in_worker: HashSet<i64> = self.shared.entries.lock().values().map(|entry| entry.number).collect();
        let leased: HashSet<i64> = self.shared.store.renew_leases(&self.shared.name).await?.into_iter().collect();
        self.renewed = Instant::now();
        for entry in self.shared.entries.lock().values().filter(|entry| !leased.contains(&entry.number)) {
            entry.lost.cancel();
        }
        for &stray in leased.difference(&in_worker) {
            self.shared.store.give_back(stray, None).await?;
        }
        Ok(())
    }
}

struct StoreReceipt {
    shared: Arc<Shared>,
    ticket: u64,
    lease: Lease,
    lost: CancellationToken,
}

impl Receipt for StoreReceipt {
    fn lost(&self) -> &CancellationToken {
        &self.lost
    }

    fn is_batch(&self) -> bool {
        self.shared.holds_batches
    }

    fn make_room(&mut self) {
        self.shared.entries.lock().entry(self.ticket).and_modify(|entry| entry.size = None);
        self.shared.room.notify_one();
    }

    async fn finish(&mut self) -> Result<(), Failure> {
        self.shared.store.finish(self.lease).await
    }

    async fn defer(&mut self, _: &Message, progress: &Progress) -> Result<bool, Failure> {
        // As a length of time, because the database's clock may differ from this one.
        let wait = progress.due.and_then(|due| due.duration_since(Timestamp::now()).try_into().ok());
        // SQLite's clock cuts off at milliseconds, which must not make a retry early.
        let wait = wait.unwrap_or(Duration::ZERO) + Duration::from_millis(1);
        self.shared.store.defer(self.lease, progress, wait).await.map(|()| true)
    }

    async fn correct(&mut self, corrected: &Message) -> Result<bool, Failure> {
        self.shared.store.correct_leased(self.lease.number, corrected).await.map(|()| true)
    }

    async fn give_up(&mut self, _: &Message, failure_record: &FailureRecord, _: Fate) -> Result<(), Failure> {
        self.shared.store.set_aside(self.lease, &failure_record.progress()).await
    }

    fn source(&self) -> &str {
        &self.shared.name
    }
}

impl Drop for StoreReceipt {
    fn drop(&mut self) {
        self.shared.entries.lock().remove(&self.ticket);
        self.shared.room.notify_one();
    }
}
