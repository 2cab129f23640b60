//! A held message that a person replaces with a corrected one, in its place in line.

use weir_engine::{
    failure::Failure,
    message::{Message, Progress},
};

use super::{Item, Next, Over};
use crate::run::Receipt;

const IN_MEMORY: &str = "a held message is corrected in its worker's memory; if that worker stops before the message \
                         is done, the source may deliver the original again";

impl<R: Receipt> Item<R> {
    pub(super) async fn correct(&mut self, corrected: Message) {
        let result = self.replace_message(corrected).await;
        self.reply.send_noted(&result, self.is_only_copy.then_some(IN_MEMORY));
    }

    /// Leaves the message to be delivered again.
    pub(super) fn let_go(&self) -> Over {
        if self.is_only_copy {
            let (flow, id) = (&self.flow.plan.name, self.message.id());
            tracing::warn!(flow, id, "a person's correction is lost, and the source delivers the original again");
        }
        Over
    }

    async fn replace_message(&mut self, mut corrected: Message) -> Result<(), Failure> {
        if self.next == Next::Finish {
            return Err(Failure::permanent("the flow is done with it, so there is nothing to correct"));
        }
        corrected.ensure_id();
        self.is_only_copy = !self.receipt.correct(&corrected).await?;
        self.leave_outage();
        (self.message, self.progress, self.next) = (corrected, Progress::default(), Next::Attempt);
        (self.suspect, self.presence, self.is_turned_away) = (None, None, false);
        // One that had no ordering key may have one now. Any other keeps its turn.
        if self.ungrouped.take().is_some() {
            match self.flow.program.group(&self.message) {
                Ok(group) => self.turn = group.map(|group| self.flow.runner.lanes.join(&group)),
                Err(failure) => self.ungrouped = Some(failure.into()),
            }
        }
        Ok(())
    }
}
