//! Looks at topics and at a group's commits without joining the group. Everything here blocks.

use std::{ops::Range, sync::Arc, time::Instant};

use rdkafka::{
    ClientContext, Offset, TopicPartitionList,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, Consumer, ConsumerContext},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
    message::BorrowedMessage,
};
use weir_engine::failure::Failure;

use crate::protocols::kafka::client::{Cluster, DEADLINE, unusable};

/// An offset and its metadata.
pub type Commit = (i64, String);

/// The library's own lines can quote a login.
struct Quiet;

impl ClientContext for Quiet {
    fn error(&self, _: KafkaError, _: &str) {}

    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}
}

impl ConsumerContext for Quiet {}

/// Connects on first use, and again after a failure, with the Secrets as they are then.
pub struct Probe {
    cluster: Arc<Cluster>,
    group: String,
    consumer: Option<BaseConsumer<Quiet>>,
}

impl Probe {
    pub fn new(cluster: &Arc<Cluster>, group: &str) -> Self {
        Self { cluster: cluster.clone(), group: group.to_owned(), consumer: None }
    }

    fn ask<T>(
        &mut self,
        topic: &str,
        question: impl FnOnce(&BaseConsumer<Quiet>) -> KafkaResult<T>,
    ) -> Result<T, Failure> {
        let consumer = self.consumer.take().map_or_else(|| self.connect(), Ok)?;
        let answer = question(&consumer).map_err(|error| self.cluster.failure(&error, topic))?;
        self.consumer = Some(consumer);
        Ok(answer)
    }

    fn connect(&self) -> Result<BaseConsumer<Quiet>, Failure> {
        (self.cluster.config()?)
            .set("group.id", &self.group)
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true")
            .set("auto.offset.reset", "earliest")
            .set("queued.max.messages.kbytes", "1024")
            .set("fetch.queue.backoff.ms", "10")
            .set("fetch.wait.max.ms", "10")
            .create_with_context(Quiet)
            .map_err(unusable)
    }

    /// The offsets that each partition holds. `None` if this login sees no such topic.
    pub fn bounds(&mut self, topic: &str) -> Result<Option<Vec<Range<i64>>>, Failure> {
        let Some(partitions) = self.cluster.find(topic)? else { return Ok(None) };
        self.ask(topic, |consumer| {
            let edges = |edge| -> KafkaResult<Vec<i64>> {
                let mut asked = TopicPartitionList::new();
                (0..).take(partitions).try_for_each(|number| asked.add_partition_offset(topic, number, edge))?;
                let answer = consumer.offsets_for_times(asked, DEADLINE)?;
                let offsets = answer.elements().into_iter().map(|it| it.error().map(|()| it.offset().to_raw()));
                offsets.map(|offset| Ok(offset?.unwrap_or(0).max(0))).collect()
            };
            let (starts, ends) = (edges(Offset::Beginning)?, edges(Offset::End)?);
            Ok(Some(starts.into_iter().zip(ends).map(|(start, end)| start..end).collect()))
        })
    }

    /// The group's commit for each of the topic's partitions.
    pub fn commits(&mut self, topic: &str, partitions: usize) -> Result<Vec<Option<Commit>>, Failure> {
        self.ask(topic, |consumer| commits(consumer, (0..).take(partitions).map(|partition| (topic, partition))))
    }

    /// Whether a member of the group subscribes to the topic. During a rebalance, any member counts.
    pub fn has_member(&mut self, topic: &str) -> Result<bool, Failure> {
        let group = self.group.clone();
        let groups = self.ask(topic, |consumer| consumer.fetch_group_list(Some(&group), DEADLINE))?;
        // A subscription lists its topics, each after its length.
        let listed = [&(topic.len() as u16).to_be_bytes(), topic.as_bytes()].concat();
        let lists = |subscription: &[u8]| {
            subscription.is_empty() || subscription.windows(listed.len()).any(|part| part == listed)
        };
        Ok(groups.groups().iter().flat_map(|it| it.members()).any(|member| member.metadata().is_none_or(lists)))
    }

    /// Whether the group is not in a rebalance, which waits for a member that has died until its session ends.
    pub fn is_stable(&mut self, topic: &str) -> Result<bool, Failure> {
        let group = self.group.clone();
        let groups = self.ask(topic, |consumer| consumer.fetch_group_list(Some(&group), DEADLINE))?;
        Ok(groups.groups().iter().all(|it| it.state() == "Stable"))
    }

    /// Reads to the end, or until `more` says no.
    pub fn scan(
        &mut self,
        topic: &str,
        partition: i32,
        from: Offset,
        mut more: impl FnMut(&BorrowedMessage<'_>) -> bool,
    ) -> Result<(), Failure> {
        self.ask(topic, |consumer| {
            let mut origin = TopicPartitionList::new();
            origin.add_partition_offset(topic, partition, from)?;
            consumer.assign(&origin)?;
            let (mut heard, mut failure) = (Instant::now(), KafkaError::Global(Code::OperationTimedOut));
            while heard.elapsed() < DEADLINE * 3 {
                match consumer.poll(DEADLINE) {
                    Some(Ok(record)) if more(&record) => heard = Instant::now(),
                    // Otherwise the client would go on fetching.
                    Some(Ok(_) | Err(KafkaError::PartitionEOF(_))) => return consumer.unassign(),
                    Some(Err(error)) => failure = error,
                    None => {}
                }
            }
            Err(failure)
        })
    }
}

/// The group's commit for each topic and partition, in their order.
pub fn commits<'a, C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    places: impl Iterator<Item = (&'a str, i32)>,
) -> KafkaResult<Vec<Option<Commit>>> {
    let (places, mut asked) = (places.collect::<Vec<_>>(), TopicPartitionList::new());
    if places.is_empty() {
        return Ok(Vec::new());
    }
    for (topic, partition) in &places {
        asked.add_partition(topic, *partition);
    }
    let answer = consumer.committed_offsets(asked, DEADLINE)?;
    let commit = |(topic, partition)| {
        let Some(element) = answer.find_partition(topic, partition) else { return Ok(None) };
        element.error()?;
        Ok(if let Offset::Offset(offset) = element.offset() { Some((offset, element.metadata().into())) } else { None })
    };
    places.into_iter().map(commit).collect()
}
