//! A copy in a retry, replay or dead-letter topic: the record as it came, with Weir's headers after its own.

use weir_engine::{
    failure::{Failure, FailureKind},
    message::{FailureRecord, Message, Progress},
    spec::BrokerType,
};

use crate::protocols::kafka::client::{Cluster, Record};

/// The first of Weir's headers in a copy: the message's ID.
const ID: &str = "weir_id";
/// The original's. A copy has a new one, so that retention counts from when the copy was made.
const TIMESTAMP: &str = "weir_timestamp";
/// The flow that wrote the copy, as `namespace.name`. The first release wrote none.
const OWNER: &str = "weir_owner";

pub const UNREADABLE_HEADER: &str = "the name of one of the record's headers is not UTF-8";

/// Weir's headers, held by an empty message so that they are the same as those of an AMQP copy.
#[derive(Default)]
pub struct Bookkeeping(Message);

impl Bookkeeping {
    pub fn of_retry(progress: &Progress) -> Self {
        Self(Message::default().retry_copy(BrokerType::Generic.profile(), progress))
    }

    pub fn of_dead_letter(failure_record: &FailureRecord) -> Self {
        Self(Message::default().dead_letter_copy(BrokerType::Generic.profile(), failure_record))
    }

    /// Empty for a record that is no copy.
    pub fn read(copy: &Record) -> Self {
        let headers = own_start(copy).map(|at| copy.headers[at..].to_vec());
        headers.map_or_else(Self::default, |headers| Self(Record { headers, ..Record::default() }.to_message()))
    }

    pub fn id(&self) -> Option<String> {
        self.0.header_text(ID)
    }

    pub fn owner(&self) -> Option<String> {
        self.0.header_text(OWNER)
    }

    pub fn progress(&self) -> Progress {
        self.0.progress()
    }

    pub fn failure_record(&self) -> Option<FailureRecord> {
        self.0.failure_record()
    }

    pub fn copy(&self, original: &Record, id: &str, owner: &str) -> Record {
        let mut copy = bare_copy(original);
        copy.push(ID, id.into());
        copy.push(OWNER, owner.into());
        original.timestamp.into_iter().for_each(|millis| copy.push(TIMESTAMP, millis.into()));
        self.0.application_headers().for_each(|(name, value)| copy.push(&name, value));
        copy
    }

    /// Sends [`Self::copy`], without the back end's answer if the topic's size limit leaves no room for that.
    pub async fn send_copy(
        mut self,
        (cluster, topic): (&Cluster, &str),
        original: &Record,
        id: &str,
        owner: &str,
    ) -> Result<(), Failure> {
        let sent = cluster.send(topic, topic, &self.copy(original, id, owner)).await;
        if sent.as_ref().is_err_and(|failure| failure.kind == FailureKind::Permanent) && self.0.forget_answer() {
            return cluster.send(topic, topic, &self.copy(original, id, owner)).await;
        }
        sent
    }

    /// Turns the copy that this was read from back into its original.
    pub fn restore(&self, copy: &mut Record) {
        if let Some(start) = own_start(copy) {
            copy.headers.truncate(start);
            copy.timestamp = self.0.header(TIMESTAMP).and_then(|time| time.as_int());
        }
    }
}

fn own_start(copy: &Record) -> Option<usize> {
    copy.headers.iter().rposition(|(name, _)| name == ID)
}

pub fn bare_copy(record: &Record) -> Record {
    Record { timestamp: None, ..record.clone() }
}

/// An original as its flow sees it. `id` is that of its copy, if it had one.
pub fn message_of(original: &Record, id: Option<String>, (topic, partition, offset): (&str, i32, i64)) -> Message {
    let mut message = original.to_message();
    if message.header("JMSMessageID").is_none() {
        let id = id.unwrap_or_else(|| format!("{topic}:{partition}:{offset}"));
        message.set_header("JMSMessageID", id).expect("any text is an ID");
    }
    message
}
