//! The partitions that the group gives this worker: where each starts, its commits, and its handover to the next.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures::future::join_all;
use parking_lot::Mutex;
use rdkafka::{
    ClientContext, Offset, TopicPartitionList,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance},
    error::{KafkaError, RDKafkaErrorCode as Code},
};
use tokio::{runtime::Handle, sync::watch};
use tokio_util::sync::CancellationToken;
use weir_engine::failure::Failure;

use super::{
    Available, Report, Role, Shared,
    bookmarks::{Bookmark, Bookmarks, Landmark},
    ledger::Ledger,
    marks::Position,
    probe::{Commit, Probe, commits},
};
use crate::protocols::kafka::client::DEADLINE;

/// How long a partition that is taken away waits for its messages in progress.
const HANDOVER: Duration = Duration::from_secs(35);

pub struct Partition {
    pub role: Role,
    pub number: i32,
    pub ledger: Mutex<Ledger>,
    pub lost: CancellationToken,
    /// By offset, the copies that the flow has, each with what takes it back.
    pub copies: Mutex<HashMap<i64, (Position, CancellationToken)>>,
    /// The last record that this worker has read.
    pub last: Mutex<Option<Landmark>>,
    /// False if it starts at the oldest record, and that one's offset could not be found out.
    pub knows_start: bool,
    /// The commit that the cluster had when it was last asked.
    pub confirmed: watch::Sender<Commit>,
    /// The last that were sent.
    committed: Mutex<Option<Commit>>,
    bookmarked: Mutex<Option<Bookmark>>,
    /// The cluster has had a commit for it, so if it has none now, the topic was deleted.
    had_commit: AtomicBool,
}

pub struct Group {
    pub source: Arc<Shared>,
    pub report: Arc<Report>,
    pub available: Available,
    pub partitions: Mutex<HashMap<(Role, i32), Arc<Partition>>>,
    pub changed: AtomicBool,
}

impl Group {
    pub fn all(&self) -> Vec<Arc<Partition>> {
        self.partitions.lock().values().cloned().collect()
    }

    /// Sets the offset at which each partition starts.
    fn take_over(&self, consumer: &BaseConsumer<Self>, assigned: &TopicPartitionList) -> Result<(), Failure> {
        let (source, elements) = (&*self.source, assigned.elements());
        let failed = |error| source.cluster.failure(&error, &source.topics.source);
        let commits = commits(consumer, elements.iter().map(|it| (it.topic(), it.partition()))).map_err(failed)?;
        let wanted = self.available.bookmarks.filter(|_| commits.contains(&None));
        let mut probe = Probe::new(&source.cluster, &source.topics.group);
        let mut bookmarks =
            wanted.map(|partitions| Bookmarks::read(&mut probe, &source.topics.bookmarks, partitions)).transpose()?;
        let was_out_of_range = source.out_of_range.load(Relaxed);
        for (mut element, commit) in elements.into_iter().zip(commits) {
            let (role, number) = (source.topics.role(element.topic()), element.partition());
            let topic = source.topics.name(role);
            let held = source.cluster.offsets(topic, number);
            let start = match (&commit, &mut bookmarks) {
                // The log was cut back, so old offsets are on new records.
                (Some((offset, _)), _) if was_out_of_range && held.as_ref().is_some_and(|it| *offset > it.end) => None,
                (None, Some(bookmarks)) => {
                    bookmarks.find(topic, number, held.clone())?.map(|it| (it.offset, it.metadata))
                }
                _ => commit.clone(),
            };
            let start = start.or_else(|| Some((held.as_ref()?.start, String::new())));
            let mut ledger =
                start.as_ref().map(|(offset, metadata)| Ledger::resume(*offset, metadata)).unwrap_or_default();
            if let Some(removed @ 1..) = held.map(|held| ledger.skip_to(held.start)) {
                source.report_removed(topic, removed);
            }
            let offset = if start.is_some() { Offset::Offset(ledger.next()) } else { Offset::Beginning };
            element.set_offset(offset).map_err(failed)?;
            let partition = Partition {
                role,
                number,
                ledger: ledger.into(),
                lost: CancellationToken::new(),
                copies: Mutex::default(),
                last: Mutex::default(),
                knows_start: start.is_some(),
                had_commit: commit.is_some().into(),
                confirmed: watch::Sender::default(),
                committed: commit.into(),
                bookmarked: Mutex::default(),
            };
            self.partitions.lock().insert((role, number), partition.into());
        }
        Ok(())
    }

    /// Commits those of the partitions whose topic is still the one that they were read from, and returns them.
    /// An asynchronous commit that fails is made up for by the next.
    pub fn commit(
        &self,
        consumer: &BaseConsumer<Self>,
        partitions: Vec<Arc<Partition>>,
        mode: CommitMode,
    ) -> Vec<Arc<Partition>> {
        let partitions = self.without_deleted(consumer, partitions);
        let (mut offsets, mut firsts) = (TopicPartitionList::new(), Vec::new());
        for partition in &partitions {
            // With a commit from the start, records that retention removes before the first is read can be counted.
            let is_worth_it = partition.last.lock().is_some()
                || partition.had_commit.load(Relaxed)
                || partition.knows_start && partition.role == Role::Source;
            let now = partition.ledger.lock().commit();
            let is_first = !partition.had_commit.load(Relaxed);
            if is_worth_it
                && (partition.committed.lock().replace(now.clone()).as_ref() != Some(&now)
                    || is_first
                    || matches!(mode, CommitMode::Sync))
            {
                firsts.extend(is_first.then_some(partition));
                let mut element = offsets.add_partition(self.source.topics.name(partition.role), partition.number);
                element.set_metadata(now.1);
                element.set_offset(Offset::Offset(now.0)).unwrap_or_else(|error| self.complain(&error));
            }
        }
        if offsets.count() > 0 {
            // A deleted topic shows only as a commit that has gone, so the first one must be known to have arrived.
            match consumer.commit(&offsets, if firsts.is_empty() { mode } else { CommitMode::Sync }) {
                Ok(()) => firsts.iter().for_each(|partition| partition.had_commit.store(true, Relaxed)),
                Err(error) => self.complain(&error),
            }
        }
        partitions
    }

    /// Kafka drops a topic's commits with it, which is the only sign of that. The client would go on at its old
    /// offset in a new topic of the same name, so it is replaced.
    fn without_deleted(&self, consumer: &BaseConsumer<Self>, partitions: Vec<Arc<Partition>>) -> Vec<Arc<Partition>> {
        let places = partitions.iter().map(|it| (self.source.topics.name(it.role), it.number));
        let commits = commits(consumer, places).map_err(|error| self.complain(&error)).unwrap_or_default();
        let is_there = |(partition, commit): &(Arc<Partition>, Option<Commit>)| {
            partition.confirmed.send_replace(commit.clone().unwrap_or_default());
            // The client reports nothing of an asynchronous commit, so one that has not arrived is sent again.
            partition.committed.lock().take_if(|sent| Some(&*sent) != commit.as_ref());
            let deleted = partition.had_commit.fetch_or(commit.is_some(), Relaxed) && commit.is_none();
            if deleted {
                self.report.records_are_gone.store(true, Relaxed);
                self.report.quit.cancel();
            }
            !deleted
        };
        partitions.into_iter().zip(commits).filter(is_there).map(|(partition, _)| partition).collect()
    }

    /// Sends the bookmarks that have changed. One that fails is made up for by the next.
    pub fn bookmark(&self, partitions: &[Arc<Partition>]) -> impl Future<Output = ()> + use<> {
        let changed = |partition: &Arc<Partition>| {
            let (offset, metadata) = partition.ledger.lock().commit();
            let now = Bookmark { offset, metadata, last: (*partition.last.lock())? };
            let record = now.record(self.source.topics.name(partition.role), partition.number);
            (partition.bookmarked.lock().replace(now.clone()) != Some(now)).then(|| (Arc::downgrade(partition), record))
        };
        let records: Vec<_> =
            partitions.iter().filter(|_| self.available.bookmarks.is_some()).filter_map(changed).collect();
        let source = self.source.clone();
        async move {
            let (source, topic) = (&source, &source.topics.bookmarks);
            let sends = records.into_iter().map(|(partition, record)| async move {
                let failure = source.cluster.send(topic, topic, &record).await.err();
                if let Some(partition) = partition.upgrade().filter(|_| failure.is_some()) {
                    partition.bookmarked.lock().take();
                }
                source.report_bookmarks(failure);
            });
            join_all(sends).await;
        }
    }

    /// Hands everything over before the client closes, after which it could no longer ask for commits.
    pub fn leave(&self, consumer: &BaseConsumer<Self>) {
        let leaving: Vec<_> = self.partitions.lock().drain().map(|(_, partition)| partition).collect();
        if self.report.records_are_gone.load(Relaxed) {
            // The worker may hold the last copies, so those that have not started get their turn too.
            wait_for_messages(leaving.iter().filter(|partition| partition.role == Role::Source));
        }
        self.hand_over(consumer, leaving);
    }

    fn hand_over(&self, consumer: &BaseConsumer<Self>, leaving: Vec<Arc<Partition>>) {
        leaving.iter().for_each(|partition| partition.lost.cancel());
        // The next owner must not start on a message that is still running here.
        wait_for_messages(leaving.iter());
        if !consumer.assignment_lost() {
            let committed = self.commit(consumer, leaving, CommitMode::Sync);
            let _ = Handle::current().block_on(tokio::time::timeout(DEADLINE, self.bookmark(&committed)));
        }
    }

    /// The client mends broken connections by itself, and whether any broker answers is checked elsewhere.
    pub fn complain(&self, error: &KafkaError) {
        match error.rdkafka_error_code() {
            // A new client finds out what is missing, and where to go on.
            Some(Code::AutoOffsetReset | Code::LogTruncation) => {
                self.source.out_of_range.store(true, Relaxed);
                self.report.records_are_gone.store(true, Relaxed);
                self.report.quit.cancel();
            }
            Some(
                Code::BrokerTransportFailure
                | Code::AllBrokersDown
                | Code::RebalanceInProgress
                | Code::UnknownTopicOrPartition,
            ) => {}
            _ => {
                let cause = self.source.cluster.failure(error, &self.source.topics.source).message;
                *self.report.last_error.lock() = Some((Instant::now(), cause));
            }
        }
    }
}

/// Each message holds its partition.
fn wait_for_messages<'a>(partitions: impl Iterator<Item = &'a Arc<Partition>> + Clone) {
    let began = Instant::now();
    while partitions.clone().any(|partition| Arc::strong_count(partition) > 1) && began.elapsed() < HANDOVER {
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl ClientContext for Group {
    fn error(&self, error: KafkaError, _reason: &str) {
        self.complain(&error);
    }

    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}
}

impl ConsumerContext for Group {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        match rebalance {
            Rebalance::Assign(assigned) if !self.report.quit.is_cancelled() => {
                if let Err(failure) = self.take_over(consumer, assigned) {
                    self.report.fail(failure);
                }
            }
            Rebalance::Revoke(revoked) => {
                let revoked = revoked.elements();
                let keys =
                    revoked.iter().map(|element| (self.source.topics.role(element.topic()), element.partition()));
                self.hand_over(consumer, keys.filter_map(|key| self.partitions.lock().remove(&key)).collect());
            }
            _ => {}
        }
    }

    fn post_rebalance(&self, _: &BaseConsumer<Self>, _: &Rebalance<'_>) {
        self.changed.store(true, Relaxed);
        self.source.is_member.store(true, Relaxed);
        self.report.joined.cancel();
        self.report.changed.notify_one();
    }
}
