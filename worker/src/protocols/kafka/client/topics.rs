//! Creates the topics that Weir needs, and looks at those that exist.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use rdkafka::{
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    error::{KafkaError, RDKafkaErrorCode as Code},
    producer::Producer,
};
use weir_engine::failure::Failure;

use super::{Client, Cluster, DEADLINE, LARGEST_RECORD, LastError, describe, unusable};

/// Hosted services refuse a `max.message.bytes` above their own limit, and do not say what that is.
const RECORD_LIMITS: [Option<usize>; 5] = [Some(LARGEST_RECORD), Some(20 << 20), Some(8 << 20), Some(2 << 20), None];

const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// How long a topic keeps its records.
#[derive(Clone, Copy)]
pub enum Keeping {
    For(Duration),
    ForEver,
    LatestOfEachKey,
}

impl Cluster {
    /// Creates a topic of Weir's own unless it exists, and says whether it can be used.
    pub async fn provide(&self, topic: &str, partitions: usize, keeping: Keeping) -> Result<(), Failure> {
        if self.partitions(topic).await.is_ok() {
            return Ok(());
        }
        let admin: AdminClient<LastError> =
            self.config()?.create_with_context(LastError::default()).map_err(unusable)?;
        let options = AdminOptions::new().request_timeout(Some(DEADLINE * 3)).operation_timeout(Some(DEADLINE * 2));
        let (policy, retention, limits) = match keeping {
            Keeping::For(time) => ("delete", time.as_millis().to_string(), &RECORD_LIMITS[..]),
            Keeping::ForEver => ("delete", "-1".to_owned(), &RECORD_LIMITS[..]),
            Keeping::LatestOfEachKey => ("compact", "-1".to_owned(), &[None][..]),
        };
        let mut refusal = Code::Unknown;
        for limit in limits.iter().map(|limit| limit.map(|bytes| bytes.to_string())) {
            let mut new = NewTopic::new(topic, partitions.try_into().unwrap_or(1), TopicReplication::Fixed(-1))
                .set("cleanup.policy", policy)
                .set("retention.ms", &retention)
                .set("retention.bytes", "-1");
            if let Some(limit) = &limit {
                new = new.set("max.message.bytes", limit);
            }
            refusal = match admin.create_topics([&new], &options).await.as_deref() {
                Ok([Ok(_) | Err((_, Code::TopicAlreadyExists))]) => {
                    self.wait_for(topic).await;
                    return Ok(());
                }
                Ok([Err((_, code))]) => *code,
                _ => Code::OperationTimedOut,
            };
            if !matches!(refusal, Code::PolicyViolation | Code::InvalidConfig | Code::InvalidRequest) {
                break;
            }
        }
        let cause = match refusal {
            Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed => "this login may not".to_owned(),
            Code::PolicyViolation => "the cluster's policy for new topics refuses it".to_owned(),
            Code::OperationTimedOut => "the cluster does not answer".to_owned(),
            other => other.to_string(),
        };
        Err(Failure::outage(format!("topic {topic} does not exist, and Weir cannot create it: {cause}")))
    }

    /// A topic that was just made may not show yet.
    async fn wait_for(&self, topic: &str) {
        let began = Instant::now();
        while self.partitions(topic).await.is_err() && began.elapsed() < DEADLINE {
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }

    /// The offsets that a partition holds. It blocks, and asks on connections where no fetch is in the way.
    pub fn offsets(&self, topic: &str, partition: i32) -> Option<Range<i64>> {
        let watermarks = self.client().ok()?.producer.client().fetch_watermarks(topic, partition, DEADLINE);
        watermarks.ok().map(|(low, high)| low..high)
    }

    /// Every topic that this login may see. It blocks.
    pub fn topics(&self) -> Option<Vec<String>> {
        let metadata = self.client().ok()?.producer.client().fetch_metadata(None, DEADLINE).ok()?;
        Some(metadata.topics().iter().map(|topic| topic.name().to_owned()).collect())
    }

    /// The number of a topic's partitions, or `None` if this login sees no such topic. It blocks.
    pub fn find(&self, topic: &str) -> Result<Option<usize>, Failure> {
        let client = self.client()?;
        match client.partitions(topic) {
            Ok(partitions) => Ok(Some(partitions)),
            Err(Some(
                Code::UnknownTopic
                | Code::UnknownTopicOrPartition
                | Code::TopicAuthorizationFailed
                | Code::InvalidTopic,
            )) => Ok(None),
            Err(code) => Err(Failure::outage(self.explain(&client, code, topic).cause)),
        }
    }

    /// For an error of another client of this cluster.
    pub fn failure(&self, error: &KafkaError, topic: &str) -> Failure {
        Failure::outage(describe(error.rdkafka_error_code(), self.spec.servers(), topic).cause)
    }
}

impl Client {
    /// It blocks.
    pub(super) fn partitions(&self, topic: &str) -> Result<usize, Option<Code>> {
        let metadata = self.producer.client().fetch_metadata(Some(topic), DEADLINE);
        let metadata = metadata.map_err(|error| error.rdkafka_error_code())?;
        let topic = metadata.topics().first().ok_or(Some(Code::UnknownTopicOrPartition))?;
        topic.error().map_or(Ok(topic.partitions().len()), |error| Err(Some(error.into())))
    }
}
