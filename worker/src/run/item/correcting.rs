//! A held message that a person replaces with a corrected one, in its place in line.

use weir_engine::{
    failure::Failure,
    message::{Message, Progress},
};

use super::{Item, Next};
use crate::run::Receipt;

impl<R: Receipt> Item<R> {
    pub(super) fn correct(&mut self, mut corrected: Message) -> Result<(), Failure> {
        if self.next == Next::Finish {
            return Err(Failure::permanent("the flow is done with it, so there is nothing to correct"));
        }
        corrected.ensure_id();
        self.is_only_copy = !self.receipt.correct(&corrected)?;
        self.leave_outage();
        (self.message, self.progress, self.next) = (corrected, Progress::default(), Next::Attempt);
        (self.suspect, self.is_turned_away) = (None, false);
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
