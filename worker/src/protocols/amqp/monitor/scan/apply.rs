//! Moves, deletes or renews a batch of messages. A copy is confirmed before its original is accepted.

use super::{Change, Cursor, Pending, Scan, Subject};
use crate::{
    admin::Work,
    protocols::amqp::{
        client::{AmqpFault, QueueKind, Settlement},
        monitor::moving::send_all,
    },
};

impl Scan<'_> {
    /// Changes the messages of the batch. Those whose copies are not confirmed stay.
    pub async fn apply(
        &self,
        cursor: &mut Cursor,
        batch: &mut Vec<Pending>,
        work: &mut Work<'_>,
        subject: &mut impl Subject,
    ) -> anyhow::Result<()> {
        let (mut changes, mut refusal) = (Vec::new(), None);
        for pending in batch.iter_mut() {
            let change = if pending.selected { subject.change(&pending.message, work) } else { Ok(Change::None) };
            pending.selected &= change.is_ok();
            changes.push(change.map_err(|error| refusal = Some(error)).unwrap_or(Change::None));
        }
        let copies: Vec<_> = changes.iter().filter_map(Change::copy).collect();
        let mut sent = match changes.iter().find_map(Change::destination) {
            Some(destination) => send_all(self.connection, destination, &copies, work).await.into_iter(),
            None => Vec::new().into_iter(),
        };
        let (mut result, mut unchanged) = (Ok(()), Vec::new());
        for (change, mut pending) in changes.iter().zip(batch.drain(..)) {
            let sent = change.copy().and_then(|_| sent.next()).unwrap_or(Ok(()));
            work.tally.changed += u64::from(pending.selected && sent.is_ok());
            match change {
                Change::Move(..) if sent.is_ok() => pending.unsettled.settle(Settlement::Accept),
                Change::Delete => {
                    self.flow.observer.discarded(&subject.original(&pending.message));
                    pending.unsettled.settle(Settlement::Accept);
                }
                Change::Move(..) | Change::None => unchanged.push(pending),
            }
            result = result.and(sent);
        }
        let renewed = self.renew(cursor, unchanged, work).await;
        result.and(renewed)?;
        refusal.map_or(Ok(()), Err)
    }

    /// Where nothing is renewed, and where that fails, the messages are kept to be handed back.
    async fn renew(&self, cursor: &mut Cursor, unchanged: Vec<Pending>, work: &Work<'_>) -> Result<(), AmqpFault> {
        let Some(look) = cursor.look.as_ref().filter(|_| !unchanged.is_empty()) else {
            unchanged.into_iter().for_each(|pending| cursor.keep(pending.unsettled));
            return Ok(());
        };
        let renewed: Vec<_> = unchanged.iter().map(|pending| pending.message.renewed(look)).collect();
        let sent = send_all(self.connection, (self.queue, QueueKind::Given), &Vec::from_iter(&renewed), work).await;
        let mut result = Ok(());
        for (sent, mut pending) in sent.into_iter().zip(unchanged) {
            match sent {
                Ok(()) => pending.unsettled.settle(Settlement::Accept),
                Err(_) => cursor.keep(pending.unsettled),
            }
            result = result.and(sent);
        }
        result
    }
}
