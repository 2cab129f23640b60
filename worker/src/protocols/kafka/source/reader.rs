//! The consumer's thread: it reads within the window, and commits what is done.

use std::{
    cell::RefCell,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, CommitMode, Consumer},
    error::KafkaResult,
    message::BorrowedMessage,
};
use weir_engine::{failure::Failure, message::MAX_SIZE};

use super::{
    Available, Report, Role, Shared, bookmarks::Landmark, group::Group, marks::Position, receipt,
    withdrawal::Withdrawals,
};
use crate::{
    Flow,
    protocols::kafka::client::{DEADLINE, unusable},
    run::{Usage, Window},
};

/// After a crash, the records that finished since the last commit run again.
pub const COMMIT_EVERY: Duration = Duration::from_millis(500);
const BOOKMARK_EVERY: Duration = Duration::from_secs(5);
/// Pausing a topic throws away what was fetched ahead, so a full window is first waited on.
const PATIENCE: Duration = Duration::from_millis(200);
/// The retries, and their bytes, that may wait in the worker beyond their window. The rest wait in their topic, so
/// that thousands of them do not fill the flow's allowance.
const MOST_WAITING: Window = Window { messages: 500, bytes: 16 << 20 };

/// What a record counts against.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WindowKind {
    Source,
    Retry,
    Waiting,
}

impl WindowKind {
    pub fn of(role: Role) -> Self {
        // A replay is due, and must not wait behind retries that are not.
        if matches!(role, Role::Source | Role::Replay) { Self::Source } else { Self::Retry }
    }
}

/// The messages and bytes that are with the flow, by [`WindowKind`].
pub struct Windows {
    used: Mutex<[Usage; 3]>,
    /// The reader sleeps until a full window is down to this many messages. A wake-up for each costs more than reading it.
    refill_at: usize,
    freed: Condvar,
}

impl Windows {
    /// False, and not counted, if no more may wait.
    pub fn take(&self, window: WindowKind, size: usize) -> bool {
        let used = &mut self.used.lock()[window as usize];
        let fits = window != WindowKind::Waiting || !MOST_WAITING.is_full(*used);
        if fits {
            used.add(size);
        }
        fits
    }

    pub fn free(&self, window: WindowKind, size: usize) {
        let used = &mut self.used.lock()[window as usize];
        used.remove(size);
        if used.messages <= self.refill_at {
            self.freed.notify_one();
        }
    }
}

pub struct Reader {
    flow: Arc<Flow>,
    consumer: BaseConsumer<Group>,
    windows: Arc<Windows>,
    paused: [bool; 2],
    withdrawals: RefCell<Withdrawals>,
}

impl Reader {
    pub fn new(
        flow: &Arc<Flow>,
        source: &Arc<Shared>,
        config: &ClientConfig,
        available: Available,
        report: &Arc<Report>,
    ) -> Result<Self, Failure> {
        let (partitions, changed) = Default::default();
        let group = Group { source: source.clone(), report: report.clone(), available, partitions, changed };
        let consumer: BaseConsumer<_> = (config.clone())
            .set("group.id", &source.topics.group)
            .set("enable.auto.commit", "false")
            // Any other setting would pass over the records that retention has removed, with no word.
            .set("auto.offset.reset", "error")
            .set("partition.assignment.strategy", "cooperative-sticky")
            .set("session.timeout.ms", "10000")
            .set("heartbeat.interval.ms", "1000")
            .set("queued.max.messages.kbytes", "4096")
            // The client repeats a commit for a topic that is gone. Any later, it could land on a new one of that name.
            .set("retry.backoff.ms", "1")
            .set("fetch.queue.backoff.ms", "10")
            .create_with_context(group)
            .map_err(unusable)?;
        subscribe(&consumer, available).map_err(unusable)?;
        let refill_at = flow.plan.window().midpoint(flow.plan.flow.concurrency) as usize;
        let windows = Windows { used: Mutex::default(), refill_at, freed: Condvar::new() }.into();
        Ok(Self {
            flow: flow.clone(),
            consumer,
            windows,
            paused: [false; 2],
            withdrawals: Withdrawals::new(source).into(),
        })
    }

    pub fn read(mut self) {
        let group = self.consumer.context().clone();
        let (mut next_commit, mut next_bookmark) = (Instant::now(), Instant::now());
        while !group.report.quit.is_cancelled() {
            self.mind_windows();
            match self.consumer.poll(PATIENCE / 2) {
                Some(Ok(received)) => self.take(&received),
                Some(Err(error)) => group.complain(&error),
                None => {}
            }
            if Instant::now() >= next_commit && !group.report.quit.is_cancelled() {
                if group.report.replay_topic_is_new.swap(false, Relaxed)
                    && let Err(error) = subscribe(&self.consumer, Available { replay: true, ..group.available })
                {
                    group.report.fail(unusable(error));
                }
                self.withdrawals.borrow_mut().withdraw(&group);
                self.pass_markers();
                let committed = group.commit(&self.consumer, group.all(), CommitMode::Async);
                if Instant::now() >= next_bookmark {
                    tokio::spawn(group.bookmark(&committed));
                    next_bookmark = Instant::now() + BOOKMARK_EVERY;
                }
                next_commit = Instant::now() + COMMIT_EVERY;
            }
        }
        if self.flow.stop.is_cancelled() {
            tokio::runtime::Handle::current().block_on(self.flow.runner.drain());
        }
        group.leave(&self.consumer);
    }

    /// A transaction's end takes up an offset. Left uncommitted, it would one day count as a record that was lost.
    fn pass_markers(&self) {
        let group = self.consumer.context();
        for element in self.consumer.position().unwrap_or_default().elements() {
            let key = (group.source.topics.role(element.topic()), element.partition());
            if let (Some(partition), Offset::Offset(position)) = (group.partitions.lock().get(&key), element.offset())
                && partition.last.lock().is_some()
            {
                partition.ledger.lock().skip_to(position);
            }
        }
    }

    fn mind_windows(&mut self) {
        let limit = Window { messages: self.flow.plan.window() as usize, bytes: MAX_SIZE };
        let group = self.consumer.context();
        let full = |used: &[Usage; 3]| [used[0], used[1]].map(|used| limit.is_full(used));
        let mut used = self.windows.used.lock();
        let newly_full = |used: &mut _| full(used).into_iter().zip(self.paused).any(|(full, paused)| full && !paused);
        self.windows.freed.wait_while_for(&mut used, newly_full, PATIENCE);
        let full = full(&used);
        drop(used);
        let rebalanced = group.changed.swap(false, Relaxed);
        if !rebalanced && full == self.paused {
            return;
        }
        for partition in group.all() {
            let (topic, window) = (group.source.topics.name(partition.role), WindowKind::of(partition.role) as usize);
            if !rebalanced && full[window] == self.paused[window] {
                continue;
            }
            let mut one = TopicPartitionList::new();
            one.add_partition(topic, partition.number);
            let result = if full[window] { self.consumer.pause(&one) } else { self.consumer.resume(&one) };
            result.unwrap_or_else(|error| group.complain(&error));
            // A pause, which each rebalance also makes, drops what was fetched ahead. The client fetches that again
            // only for a partition that has delivered a record. The seek fails only if nothing was fetched yet.
            if !full[window] && partition.last.lock().is_none() {
                let next = Offset::Offset(partition.ledger.lock().next());
                let start = if partition.knows_start { next } else { Offset::Beginning };
                let _ = self.consumer.seek(topic, partition.number, start, DEADLINE);
            }
        }
        self.paused = full;
    }

    fn take(&self, received: &BorrowedMessage<'_>) {
        let group = self.consumer.context();
        let key = (group.source.topics.role(received.topic()), received.partition());
        let partition = group.partitions.lock().get(&key).cloned();
        let Some(partition) = partition.filter(|_| !group.report.quit.is_cancelled()) else { return };
        let is_withdrawn = match partition.role {
            Role::Source => Ok(false),
            _ => self.withdrawals.borrow_mut().covers(received.topic(), partition.number, Position::of(received)),
        };
        let Ok(is_withdrawn) = is_withdrawn.map_err(|failure| group.report.fail(failure)) else { return };
        *partition.last.lock() = Some(Landmark::of(received));
        let is_unfinished = partition.ledger.lock().admit(received.offset());
        if is_withdrawn {
            partition.ledger.lock().finish(received.offset());
        } else if is_unfinished {
            let origin = receipt::Origin { partition, windows: self.windows.clone(), available: group.available };
            receipt::deliver(&self.flow, &group.source, origin, received);
        }
    }
}

fn subscribe(consumer: &BaseConsumer<Group>, Available { retry, own_retry, replay, .. }: Available) -> KafkaResult<()> {
    let roles = [(Role::Source, true), (Role::Retry, retry), (Role::OwnRetry, own_retry), (Role::Replay, replay)];
    let read = roles.iter().filter(|(_, read)| *read).map(|(role, _)| consumer.context().source.topics.name(*role));
    consumer.subscribe(&Vec::from_iter(read))
}
