//! `catch`: a process that takes over from a step that has failed.

use futures::future::BoxFuture;

use super::{
    Exchange,
    exchange::{Answer, Error},
    run::{Ended, Run},
    steps::{Claim, Step},
    transaction::Transaction,
};
use crate::{failure::Failure, program::calls::Targets, work};

/// In a trail, it tells a step's `catch` from a call of the same process by the step itself.
const CAUGHT: u64 = u64::MAX;

impl<'a, T: Targets> Run<'a, T> {
    pub(super) fn catching<'b>(
        &'b self,
        step: &'a Step,
        process: usize,
        exchange: &'b mut Exchange,
        claims: &'b mut Vec<Claim<'a>>,
    ) -> BoxFuture<'b, Ended> {
        Box::pin(async move {
            let (before, earlier) = (exchange.clone(), claims.len());
            let transaction = self.transaction.map(Transaction::savepoint);
            let run = Run { is_caught: true, transaction, ..*self };
            let failure = match run.checked(step, exchange, claims).await {
                // A call that was not made, because of a pause or a shutdown, has not failed: its message waits.
                Err(failure) if failure.was_tried => failure,
                ended => return ended,
            };
            // Work that was abandoned goes no further.
            work::check().map_err(|failure| failure.in_step(&step.id.name))?;
            run.roll_back().await;
            // What the step's keys guard has not been done.
            self.settle(Err(failure.clone()), exchange, claims.split_off(earlier)).await.ok();
            let outer_error = exchange.recover(before, failure);
            exchange.trail.push(CAUGHT);
            let ended = self.call(step, process, exchange, claims).await;
            exchange.trail.pop();
            exchange.error = outer_error;
            ended
        })
    }
}

impl Exchange {
    /// Goes back to the message as it was `before` the step, and sets `error`. Gives the `error` that this hides.
    fn recover(&mut self, before: Self, failure: Failure) -> Option<Box<Error>> {
        let failed = std::mem::replace(self, before);
        // A part's properties are its own.
        if failed.depth == self.depth {
            let index = self.loop_index();
            self.properties = failed.properties;
            self.restore_loop_index(index);
        }
        // An earlier call's answer must not pass for that of the one that failed.
        if failure.target.is_some() {
            self.answer = failure.response.clone().map(Answer::new);
        }
        self.follows_answer |= failed.follows_answer || failure.response.is_some();
        self.has_reset = failed.has_reset;
        self.error.replace(Error { is_caught: true, ..Error::new(failure, failed.part) }.into())
    }

    /// The failure that the running `catch` process took over.
    pub(super) fn caught(&self) -> Option<&Failure> {
        self.error.as_ref().filter(|error| error.is_caught).map(|error| &error.failure)
    }
}
