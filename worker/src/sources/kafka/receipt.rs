//! The ways in which a record is done with. A copy is the record as it came, with Weir's headers after its own.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use rdkafka::{Message as _, message::BorrowedMessage};
use tokio_util::sync::CancellationToken;
use weir_engine::{
    failure::Failure,
    message::{Message, Obituary, Progress},
    spec::{BrokerType, Fate, Ordering},
};

use super::{
    Source,
    reader::{Partition, Windows},
};
use crate::{
    Flow,
    kafka::Record,
    run::{Delivery, History, Receipt},
};

/// The first of Weir's headers in a copy: the message's ID.
const ID: &str = "weir_id";
/// A retry that has waited this long in the worker goes to the end of the topic, so that the offset can move on.
const LONGEST_STAY: Duration = Duration::from_secs(30);

pub struct Place {
    pub partition: Arc<Partition>,
    pub windows: Arc<Windows>,
    pub has_retry_topic: bool,
}

pub struct KafkaReceipt {
    source: Arc<Source>,
    place: Place,
    offset: i64,
    record: Record,
    /// The record's size, while it counts in the window.
    size: Option<usize>,
    /// If it came from the retry topic: the attempts that it had then, and when.
    waited: Option<(u32, Instant)>,
    ordering: Ordering,
}

pub fn delivery(
    flow: &Flow,
    source: &Arc<Source>,
    place: Place,
    received: &BorrowedMessage<'_>,
) -> Delivery<KafkaReceipt> {
    let mut record = Record::read(received);
    let own = record.headers.iter().rposition(|(name, _)| name == ID).filter(|_| place.partition.is_retry);
    let own = own.map(|at| Record { headers: record.headers.split_off(at), ..Record::default() }.to_message());
    let mut progress = own.as_ref().map(Message::progress).unwrap_or_default();
    let fate = record.unreadable_headers.is_some().then(|| {
        progress.error = "the name of one of the record's headers is not UTF-8".to_owned();
        Fate::DeadLetter
    });

    let mut message = record.to_message();
    if message.header("JMSMessageID").is_none() {
        let position = || format!("{}:{}:{}", received.topic(), received.partition(), received.offset());
        let id = own.as_ref().and_then(|own| own.header_text(ID)).unwrap_or_else(position);
        message.set_header("JMSMessageID", id).expect("any text is an ID");
    }
    let receipt = KafkaReceipt {
        source: source.clone(),
        place,
        offset: received.offset(),
        record,
        size: Some(received.payload_len()),
        waited: own.map(|_| (progress.attempts, Instant::now())),
        ordering: flow.plan.flow.ordering,
    };
    Delivery { message, progress, fate, history: History::Unknown, receipt }
}

impl KafkaReceipt {
    /// `bookkeeping` is a copy of an empty message, which gives the same headers as an AMQP copy has.
    async fn copy_to(&mut self, topic: &str, message: &Message, bookkeeping: Message) -> Result<(), Failure> {
        let mut copy = self.record.clone();
        copy.push(ID, message.id().into());
        bookkeeping.application_headers().for_each(|(name, value)| copy.push(&name, value));
        self.source.cluster.send(topic, topic, &copy).await?;
        self.finish().await
    }
}

impl Receipt for KafkaReceipt {
    fn lost(&self) -> &CancellationToken {
        &self.place.partition.lost
    }

    fn source(&self) -> &str {
        &self.source.topics.source
    }

    fn lane(&self) -> Option<String> {
        match self.ordering {
            Ordering::Group => Some(self.record.key.as_ref()?.escape_ascii().to_string()),
            _ => Some(self.place.partition.number.to_string()),
        }
    }

    fn make_room(&mut self) {
        if let Some(size) = self.size.take() {
            self.place.windows.free(self.place.partition.is_retry, size);
        }
    }

    async fn finish(&mut self) -> Result<(), Failure> {
        self.place.partition.ledger.lock().finish(self.offset);
        Ok(())
    }

    async fn defer(&mut self, message: &Message, progress: &Progress) -> Result<bool, Failure> {
        let just_came =
            self.waited.is_some_and(|(attempts, at)| attempts == progress.attempts && at.elapsed() < LONGEST_STAY);
        if just_came || !self.place.has_retry_topic {
            return Ok(false);
        }
        let bookkeeping = Message::default().retry_copy(BrokerType::Generic.profile(), progress);
        self.copy_to(&self.source.topics.retry.clone(), message, bookkeeping).await.map(|()| true)
    }

    async fn give_up(&mut self, message: &Message, obituary: &Obituary, _: Fate) -> Result<(), Failure> {
        let topic = self.source.topics.dead_letter.clone();
        let bookkeeping = Message::default().dead_letter_copy(BrokerType::Generic.profile(), obituary);
        let sent = self.copy_to(&topic, message, bookkeeping).await;
        if sent.is_err() {
            // An ordered flow has none until a person skips a message.
            self.source.cluster.provide(&topic, 1, None).await?;
        }
        sent
    }
}

impl Drop for KafkaReceipt {
    fn drop(&mut self) {
        self.make_room();
    }
}
