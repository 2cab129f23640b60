//! Hands records to the flow, and settles them.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use rdkafka::{Message as _, message::BorrowedMessage};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use weir_engine::{
    failure::{Failure, FailureKind},
    message::{FailureRecord, Message, Progress},
    spec::{Fate, Ordering},
};

use super::{
    Available, Role, Shared,
    copy::{Bookkeeping, UNREADABLE_HEADER, bare_copy, message_of},
    group::Partition,
    ledger::Ledger,
    marks::Position,
    reader::{WindowKind, Windows},
};
use crate::{
    Backoff, Flow,
    health::Effect,
    protocols::kafka::client::{DEADLINE, Keeping, Record},
    run::{Delivery, History, Receipt, dispatch},
};

/// A copy of this age that is not due goes to the end of the topic, so that the offset can move on.
const LONGEST_STAY: Duration = Duration::from_secs(30);

pub struct Origin {
    pub partition: Arc<Partition>,
    pub windows: Arc<Windows>,
    pub available: Available,
}

pub struct KafkaReceipt {
    source: Arc<Shared>,
    origin: Origin,
    offset: i64,
    record: Record,
    size: usize,
    window: Option<WindowKind>,
    /// If it is a retry copy: the due time in it, and when it was written.
    copy: Option<(Option<Timestamp>, Timestamp)>,
    /// Only a copy can be taken back by itself, without its partition.
    withdrawn: Option<CancellationToken>,
    ordering: Ordering,
}

/// Hands the record to the flow, unless it is another flow's retry.
pub fn deliver(flow: &Arc<Flow>, source: &Arc<Shared>, origin: Origin, received: &BorrowedMessage<'_>) {
    let (record, window) = (Record::read(received), WindowKind::of(origin.partition.role));
    // The key and the headers are held twice: in the record, and in its message.
    let size = received.payload_len() + 2 * (received.key_len() + record.headers_size());
    origin.windows.take(window, size);
    let own = (origin.partition.role != Role::Source).then(|| Bookkeeping::read(&record));
    let (offset, window, ordering) = (received.offset(), Some(window), flow.plan.flow.ordering);
    let withdrawn = own.is_some().then(|| origin.partition.lost.child_token());
    if let Some(withdrawn) = &withdrawn {
        origin.partition.copies.lock().insert(offset, (Position::of(received), withdrawn.clone()));
    }
    let mut receipt =
        KafkaReceipt { source: source.clone(), origin, offset, record, size, window, copy: None, withdrawn, ordering };
    if let Some(owner) = own.as_ref().and_then(Bookkeeping::owner)
        && owner != source.topics.owner
        && receipt.origin.partition.role == Role::Retry
    {
        tokio::spawn(receipt.lost().clone().run_until_cancelled_owned(receipt.pass_to(owner)));
        return;
    }

    let (record, mut progress) = (&mut receipt.record, own.as_ref().map(Bookkeeping::progress).unwrap_or_default());
    if let Some(own) = &own {
        let written = record.timestamp.and_then(|millis| Timestamp::from_millisecond(millis).ok());
        receipt.copy = Some((progress.due, written.unwrap_or(Timestamp::MAX).min(Timestamp::now())));
        own.restore(record);
    }
    let fate = record.unreadable_headers.is_some().then(|| {
        progress.error = UNREADABLE_HEADER.to_owned();
        Fate::DeadLetter
    });
    let message = message_of(record, own.and_then(|own| own.id()), (received.topic(), received.partition(), offset));
    dispatch(flow, Delivery { message, progress, fate, history: History::Unknown, receipt });
}

impl KafkaReceipt {
    async fn move_copy_to(&mut self, topic: &str, message: &Message, bookkeeping: Bookkeeping) -> Result<(), Failure> {
        let Shared { cluster, topics, .. } = &*self.source;
        bookkeeping.send_copy((cluster, topic), &self.record, &message.id(), &topics.owner).await?;
        self.finish().await
    }

    async fn move_to(&mut self, topic: &str, copy: Record) -> Result<(), Failure> {
        self.source.cluster.send(topic, topic, &copy).await?;
        self.finish().await
    }

    /// The group gives each partition of its retry topic to one member, so the other flow would never see this copy.
    async fn pass_to(mut self, owner: String) {
        let (source, mut backoff, mut _trouble) = (self.source.clone(), Backoff::default(), None);
        let topic = source.topics.retry_of(&owner);
        loop {
            let passed = async {
                source.cluster.provide(&topic, 1, source.retry_keeping).await?;
                self.move_to(&topic, bare_copy(&self.record)).await
            };
            let Err(failure) = passed.await else { return source.passed_on.notify_one() };
            let message = format!("a retry of flow {owner}, which shares this consumer group, is held: {failure}");
            _trouble = Some(source.health.trouble(Effect::Degraded, "SharedRetryQueue", message));
            backoff.wait().await;
        }
    }
}

impl Receipt for KafkaReceipt {
    fn lost(&self) -> &CancellationToken {
        self.withdrawn.as_ref().unwrap_or(&self.origin.partition.lost)
    }

    fn source(&self) -> &str {
        &self.source.topics.source
    }

    fn lane(&self) -> Option<String> {
        match self.ordering {
            Ordering::Group => Some(self.record.key.as_ref()?.escape_ascii().to_string()),
            _ => Some(self.origin.partition.number.to_string()),
        }
    }

    fn make_room(&mut self) {
        let next = match self.window {
            Some(WindowKind::Source) => None,
            Some(WindowKind::Retry) if self.origin.windows.take(WindowKind::Waiting, self.size) => {
                Some(WindowKind::Waiting)
            }
            _ => return,
        };
        if let Some(window) = std::mem::replace(&mut self.window, next) {
            self.origin.windows.free(window, self.size);
        }
    }

    async fn finish(&mut self) -> Result<(), Failure> {
        self.origin.partition.ledger.lock().finish(self.offset);
        Ok(())
    }

    async fn confirm(&self) -> Result<(), Failure> {
        let mut confirmed = self.origin.partition.confirmed.subscribe();
        let committed = async { confirmed.wait_for(|commit| Ledger::is_committed(commit, self.offset)).await.is_ok() };
        match timeout(DEADLINE * 2, self.origin.partition.lost.run_until_cancelled(committed)).await {
            Ok(Some(true)) => Ok(()),
            _ => Err(Failure::outage("Kafka has not confirmed the commit, so the record may be delivered again")),
        }
    }

    async fn defer(&mut self, message: &Message, progress: &Progress) -> Result<bool, Failure> {
        let just_came =
            self.copy.is_some_and(|(due, written)| due == progress.due && Timestamp::now() < written + LONGEST_STAY);
        let Some(role) = self.origin.available.retries_go_to().filter(|_| !just_came) else { return Ok(false) };
        let source = self.source.clone();
        self.move_copy_to(source.topics.name(role), message, Bookkeeping::of_retry(progress)).await.map(|()| true)
    }

    async fn correct(&mut self, corrected: &Message) -> Result<bool, Failure> {
        self.record = self.record.corrected(corrected);
        Ok(false)
    }

    async fn give_up(&mut self, message: &Message, failure_record: &FailureRecord, _: Fate) -> Result<(), Failure> {
        let topic = self.source.topics.dead_letter.clone();
        // An ordered flow has no such topic until a person skips a message.
        if self.ordering != Ordering::None {
            self.source.cluster.provide(&topic, 1, Keeping::ForEver).await?;
        }
        match self.move_copy_to(&topic, message, Bookkeeping::of_dead_letter(failure_record)).await {
            // A record just under the topic's size limit fits only as it came.
            Err(failure) if failure.kind == FailureKind::Permanent => {
                self.move_to(&topic, bare_copy(&self.record)).await?;
                let FailureRecord { flow, step, error, .. } = failure_record;
                tracing::warn!(flow, step, "dead letter {} has no room for Weir's headers: {error}", message.id());
                Ok(())
            }
            // It may have been deleted.
            Err(failure) => self.source.cluster.provide(&topic, 1, Keeping::ForEver).await.and(Err(failure)),
            Ok(()) => Ok(()),
        }
    }
}

impl Drop for KafkaReceipt {
    fn drop(&mut self) {
        if self.withdrawn.is_some() {
            self.origin.partition.copies.lock().remove(&self.offset);
        }
        self.window.into_iter().for_each(|window| self.origin.windows.free(window, self.size));
    }
}
