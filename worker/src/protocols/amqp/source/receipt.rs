//! The ways in which a delivered message leaves its queue. Each copy is confirmed before the original is accepted.

use std::sync::Arc;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;
use weir_engine::{
    failure::Failure,
    message::{FailureRecord, Message, Progress, Sending},
    profile::Management,
    spec::Fate,
};

use super::{intake::Intake, locks::Lock, waiting};
use crate::{
    protocols::amqp::{
        client::{AmqpFault, AmqpFaultKind, QueueKind, Settlement, Unsettled},
        monitor::note_handle,
    },
    run::Receipt,
};

pub struct AmqpReceipt {
    pub intake: Arc<Intake>,
    pub unsettled: Unsettled,
    /// If it came from the retry queue: the attempts and the due time that it had then.
    pub waited_with: Option<(u32, Option<Timestamp>)>,
    /// How often it was refused before.
    pub refusals: u32,
    pub _lock: Option<Lock>,
}

impl Receipt for AmqpReceipt {
    fn lost(&self) -> &CancellationToken {
        &self.intake.lost
    }

    fn source(&self) -> &str {
        &self.intake.queues.source
    }

    fn make_room(&mut self) {
        self.unsettled.make_room();
    }

    async fn reply(&self, arrived: &Message, result: &Message) -> Result<(), Failure> {
        match self.intake.replies.then(|| arrived.header_text("JMSReplyTo")).flatten() {
            Some(address) => Box::pin(self.send_reply(&address, arrived, result)).await,
            None => Ok(()),
        }
    }

    async fn finish(&mut self) -> Result<(), Failure> {
        self.unsettled.settle(Settlement::Accept);
        Ok(())
    }

    async fn confirm(&self) -> Result<(), Failure> {
        let Intake { connection, lost, .. } = &*self.intake;
        if lost.run_until_cancelled(connection.has_read_settlements()).await == Some(true) {
            return Ok(());
        }
        Err(Failure::outage(format!("broker {} has not confirmed it, and may deliver it again", connection.broker)))
    }

    async fn defer(&mut self, message: &Message, progress: &Progress) -> Result<bool, Failure> {
        let Intake { connection, owner, has_retry_queue: true, .. } = &*self.intake else { return Ok(false) };
        let already_waiting = self.waited_with == Some((progress.attempts, progress.due));
        let mut copy = message.retry_copy(connection.profile, progress).owned_by(owner);
        note_handle(&mut copy, message, connection.profile);
        let sent = waiting::send_to_wait(&self.intake, &copy, progress.due, already_waiting).await?;
        if sent {
            self.unsettled.settle(Settlement::Accept);
        }
        Ok(sent)
    }

    async fn give_up(&mut self, message: &Message, failure_record: &FailureRecord, fate: Fate) -> Result<(), Failure> {
        let Intake { connection, queues, refusals, owner, keepers, .. } = &*self.intake;
        let profile = connection.profile;
        let copy = || message.dead_letter_copy(profile, failure_record).owned_by(owner);
        // With dead letters left to the broker and no queue of Weir's, refusing is the only way to set one aside.
        let leaves_to_broker = matches!(self.intake.fate, Fate::Reject | Fate::Undeliverable);
        let fate = if leaves_to_broker && profile.management == Management::None { self.intake.fate } else { fate };
        let settlement = match fate {
            Fate::DeadLetter | Fate::Block => {
                connection.send_copy(&queues.dead_letter, QueueKind::Own, &copy()).await?;
                keepers.keep(connection, &queues.dead_letter).await;
                Settlement::Accept
            }
            // Only the source queue has the broker's dead-lettering; refused on the retry queue, it would be lost.
            Fate::Reject | Fate::Undeliverable if self.waited_with.is_some() => {
                connection.send_copy(&queues.source, QueueKind::Named, &copy()).await?;
                Settlement::Accept
            }
            Fate::Reject | Fate::Undeliverable => {
                refusals.note(message, failure_record, self.refusals);
                if fate == Fate::Reject {
                    Settlement::Reject(failure_record.error.clone())
                } else {
                    Settlement::Undeliverable
                }
            }
        };
        self.unsettled.settle(settlement);
        Ok(())
    }
}

impl AmqpReceipt {
    async fn send_reply(&self, address: &str, arrived: &Message, result: &Message) -> Result<(), Failure> {
        let connection = &self.intake.connection;
        let mut reply = result.clone();
        reply.answer(arrived);
        let reply = reply.for_broker(connection.profile, Sending::default(), Timestamp::now())?;
        let destination = connection.profile.reply_destination(address);
        connection.send_to(destination, QueueKind::Given, &reply).await.map_err(|AmqpFault { kind, cause, .. }| {
            let cause = cause.replacen(&destination.to_string(), "the reply queue", 1);
            AmqpFault::new(if kind == AmqpFaultKind::TooLarge { kind } else { AmqpFaultKind::Declined }, cause).into()
        })
    }
}
