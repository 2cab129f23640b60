//! The consumer's thread: it reads within the window, commits what is done, and hands partitions over cleanly.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use rdkafka::{
    ClientConfig, ClientContext, Message, Offset, TopicPartitionList,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance},
    error::{KafkaError, RDKafkaErrorCode as Code},
    message::BorrowedMessage,
};
use tokio_util::sync::CancellationToken;
use weir_engine::{failure::Failure, message::MAX_SIZE};

use super::{Report, Source, ledger::Ledger, receipt};
use crate::{
    Flow,
    kafka::{DEADLINE, describe, unusable},
    run::dispatch,
};

/// After a crash, what finished in this long runs again.
const COMMIT_EVERY: Duration = Duration::from_millis(500);
/// Pausing a topic throws away what was fetched ahead, so a full window is first waited on.
const PATIENCE: Duration = Duration::from_millis(200);
/// How long a partition that is taken away waits for its messages in progress.
const HANDOVER: Duration = Duration::from_secs(35);

pub struct Partition {
    pub is_retry: bool,
    pub number: i32,
    pub ledger: Mutex<Ledger>,
    pub lost: CancellationToken,
    /// The last commit that was sent.
    committed: Mutex<(i64, String)>,
}

/// The messages and bytes that are with the flow: of the topic, and of the retry topic.
pub struct Windows {
    used: Mutex<[(u32, usize); 2]>,
    /// The reader sleeps until a full window is down to this many messages. A wake-up for each costs more than reading it.
    refill_at: u32,
    freed: Condvar,
}

impl Windows {
    pub fn free(&self, is_retry: bool, size: usize) {
        let (messages, bytes) = &mut self.used.lock()[usize::from(is_retry)];
        (*messages, *bytes) = (*messages - 1, *bytes - size);
        if *messages <= self.refill_at {
            self.freed.notify_one();
        }
    }
}

struct Assignment {
    source: Arc<Source>,
    report: Arc<Report>,
    partitions: Mutex<HashMap<(bool, i32), Arc<Partition>>>,
    changed: AtomicBool,
}

pub struct Reader {
    flow: Arc<Flow>,
    consumer: BaseConsumer<Assignment>,
    retries: bool,
    windows: Arc<Windows>,
    paused: [bool; 2],
}

impl Reader {
    pub fn new(
        flow: &Arc<Flow>,
        source: &Arc<Source>,
        config: &ClientConfig,
        retries: bool,
        report: &Arc<Report>,
    ) -> Result<Self, Failure> {
        let assignment = Assignment {
            source: source.clone(),
            report: report.clone(),
            partitions: Mutex::default(),
            changed: false.into(),
        };
        let consumer: BaseConsumer<_> = (config.clone())
            .set("group.id", &source.topics.group)
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", "earliest")
            .set("partition.assignment.strategy", "cooperative-sticky")
            .set("session.timeout.ms", "10000")
            .set("heartbeat.interval.ms", "1000")
            .set("queued.max.messages.kbytes", "4096")
            .set("fetch.queue.backoff.ms", "10")
            .create_with_context(assignment)
            .map_err(unusable)?;
        let topics = [source.topics.source.as_str(), &source.topics.retry];
        consumer.subscribe(&topics[..=usize::from(retries)]).map_err(unusable)?;
        let refill_at = flow.plan.window().midpoint(flow.plan.flow.concurrency);
        let windows = Windows { used: Mutex::default(), refill_at, freed: Condvar::new() }.into();
        Ok(Self { flow: flow.clone(), consumer, retries, windows, paused: [false; 2] })
    }

    /// Leaving the group, when the consumer is dropped, goes through the rebalance callback and commits.
    pub fn read(mut self, quit: &CancellationToken) {
        let mut last_commit = Instant::now();
        while !quit.is_cancelled() {
            self.mind_windows();
            match self.consumer.poll(PATIENCE / 2) {
                Some(Ok(received)) => self.take(&received, quit),
                Some(Err(error)) => self.consumer.context().complain(&error),
                None => {}
            }
            if last_commit.elapsed() >= COMMIT_EVERY {
                let partitions: Vec<_> = self.consumer.context().partitions.lock().values().cloned().collect();
                commit(&self.consumer, &partitions, CommitMode::Async);
                last_commit = Instant::now();
            }
        }
        if self.flow.stop.is_cancelled() {
            tokio::runtime::Handle::current().block_on(self.flow.runner.drain());
        }
    }

    fn mind_windows(&mut self) {
        let (limit, assignment) = (self.flow.plan.window(), self.consumer.context());
        let full = |used: &[(u32, usize); 2]| used.map(|(messages, bytes)| messages >= limit || bytes >= MAX_SIZE);
        let mut used = self.windows.used.lock();
        let newly_full = |used: &mut _| full(used).into_iter().zip(self.paused).any(|(full, paused)| full && !paused);
        self.windows.freed.wait_while_for(&mut used, newly_full, PATIENCE);
        let full = full(&used);
        drop(used);
        if assignment.changed.swap(false, Relaxed) || full != self.paused {
            for element in self.consumer.assignment().unwrap_or_default().elements() {
                let mut one = TopicPartitionList::new();
                one.add_partition(element.topic(), element.partition());
                let is_retry = element.topic() != assignment.source.topics.source;
                let result =
                    if full[usize::from(is_retry)] { self.consumer.pause(&one) } else { self.consumer.resume(&one) };
                result.unwrap_or_else(|error| assignment.complain(&error));
            }
            self.paused = full;
        }
    }

    fn take(&self, received: &BorrowedMessage<'_>, quit: &CancellationToken) {
        let assignment = self.consumer.context();
        let key = (received.topic() != assignment.source.topics.source, received.partition());
        let mut partitions = assignment.partitions.lock();
        let partition = partitions.entry(key).or_insert_with(|| self.resume(received, key.0)).clone();
        drop(partitions);
        if quit.is_cancelled() || !partition.ledger.lock().admit(received.offset()) {
            return;
        }
        let (messages, bytes) = &mut self.windows.used.lock()[usize::from(key.0)];
        (*messages, *bytes) = (*messages + 1, *bytes + received.payload_len());
        let place = receipt::Place { partition, windows: self.windows.clone(), has_retry_topic: self.retries };
        dispatch(&self.flow, receipt::delivery(&self.flow, &assignment.source, place, received));
    }

    /// Without the last commit's metadata, some records merely run twice.
    fn resume(&self, first: &BorrowedMessage<'_>, is_retry: bool) -> Arc<Partition> {
        let mut asked = TopicPartitionList::new();
        asked.add_partition(first.topic(), first.partition());
        let answer = self.consumer.committed_offsets(asked, DEADLINE).unwrap_or_default();
        let committed = answer.elements().first().and_then(|element| match element.offset() {
            Offset::Offset(offset) => Some((offset, element.metadata().to_owned())),
            _ => None,
        });
        let committed = committed.unwrap_or((first.offset(), String::new()));
        let ledger = Ledger::resume(committed.0, &committed.1).into();
        let (number, lost) = (first.partition(), CancellationToken::new());
        Arc::new(Partition { is_retry, number, ledger, lost, committed: committed.into() })
    }
}

/// An asynchronous commit that fails is made up for by the next.
fn commit(consumer: &BaseConsumer<Assignment>, partitions: &[Arc<Partition>], mode: CommitMode) {
    let (assignment, mut offsets) = (consumer.context(), TopicPartitionList::new());
    for partition in partitions {
        let now = partition.ledger.lock().commit();
        if std::mem::replace(&mut *partition.committed.lock(), now.clone()) != now || matches!(mode, CommitMode::Sync) {
            let topic =
                if partition.is_retry { &assignment.source.topics.retry } else { &assignment.source.topics.source };
            let mut element = offsets.add_partition(topic, partition.number);
            element.set_metadata(now.1);
            element.set_offset(Offset::Offset(now.0)).unwrap_or_else(|error| assignment.complain(&error));
        }
    }
    if offsets.count() > 0 {
        consumer.commit(&offsets, mode).unwrap_or_else(|error| assignment.complain(&error));
    }
}

impl Assignment {
    /// The client mends broken connections by itself, and whether any broker answers is checked elsewhere.
    fn complain(&self, error: &KafkaError) {
        let code = error.rdkafka_error_code();
        let passing = [
            Code::BrokerTransportFailure,
            Code::AllBrokersDown,
            Code::RebalanceInProgress,
            Code::UnknownTopicOrPartition,
        ];
        if !code.is_some_and(|code| passing.contains(&code)) {
            let cause = describe(code, &self.source.servers, &self.source.topics.source).cause;
            *self.report.last_error.lock() = Some((Instant::now(), cause));
        }
    }
}

impl ClientContext for Assignment {
    fn error(&self, error: KafkaError, _reason: &str) {
        self.complain(&error);
    }

    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}
}

impl ConsumerContext for Assignment {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let Rebalance::Revoke(revoked) = rebalance else { return };
        let revoked = revoked.elements();
        let keys = revoked.iter().map(|element| (element.topic() != self.source.topics.source, element.partition()));
        let leaving: Vec<_> = keys.filter_map(|key| self.partitions.lock().remove(&key)).collect();
        leaving.iter().for_each(|partition| partition.lost.cancel());
        // Each message holds its partition. The next owner must not start on one that is still running here.
        let began = Instant::now();
        while leaving.iter().any(|partition| Arc::strong_count(partition) > 1) && began.elapsed() < HANDOVER {
            std::thread::sleep(Duration::from_millis(5));
        }
        if !consumer.assignment_lost() {
            commit(consumer, &leaving, CommitMode::Sync);
        }
    }

    fn post_rebalance(&self, _: &BaseConsumer<Self>, _: &Rebalance<'_>) {
        self.changed.store(true, Relaxed);
        self.report.joined.cancel();
        self.report.changed.notify_one();
    }

    fn commit_callback(&self, result: rdkafka::error::KafkaResult<()>, _: &TopicPartitionList) {
        if result.is_err() {
            self.partitions.lock().values().for_each(|partition| partition.committed.lock().0 = -1);
        }
    }
}
