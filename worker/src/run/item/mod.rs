//! The life of one message in a worker: wait, attempt, and act on the verdict, until it is settled or let go.

mod attempt;
mod correcting;
mod settling;
mod waiting;

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::OwnedSemaphorePermit;
use weir_engine::{
    failure::Failure,
    message::{Message, Progress},
    spec::Fate,
};

use super::{Delivery, Receipt, crashes::Suspect, held::Reply, lanes::Turn, passing::Presence};
use crate::Flow;

pub struct Item<R> {
    flow: Arc<Flow>,
    message: Message,
    progress: Progress,
    next: Next,
    receipt: R,
    suspect: Option<Suspect>,
    /// Why its ordering key could not be computed.
    ungrouped: Option<Box<Failure>>,
    allowance: Option<OwnedSemaphorePermit>,
    /// The circuit breaker made it wait for a paused target before any step ran.
    is_turned_away: bool,
    /// A person has corrected it, and its source has only the original.
    is_only_copy: bool,
    /// Reports the result of a skip or a delete to the command that asked for it.
    reply: Reply,
    /// A person has skipped or deleted it, which need not wait for those before it.
    leaves_line: bool,
    presence: Option<Presence>,
    /// Dropped last, so that the next message of its group starts only once this one's receipt is dropped.
    turn: Option<Turn>,
}

#[derive(Clone, Copy, PartialEq)]
enum Next {
    Attempt,
    Finish,
    GiveUp(Fate),
}

/// The worker has nothing more to do with the message: it is settled, or left to be delivered again.
struct Over;

impl<R: Receipt> Item<R> {
    pub fn new(
        flow: Arc<Flow>,
        Delivery { message, progress, fate, receipt, .. }: Delivery<R>,
        suspect: Option<Suspect>,
        turn: Result<Option<Turn>, Failure>,
    ) -> Self {
        let (turn, ungrouped) = turn.map_or_else(|failure| (None, Some(failure.into())), |turn| (turn, None));
        let next = fate.map_or(Next::Attempt, Next::GiveUp);
        let presence = fate.is_none().then(|| flow.runner.passing.enter(&message, &progress)).flatten();
        Self {
            flow,
            message,
            progress,
            next,
            receipt,
            suspect,
            ungrouped,
            allowance: None,
            is_turned_away: false,
            is_only_copy: false,
            reply: Reply::default(),
            leaves_line: false,
            presence,
            turn,
        }
    }

    #[expect(clippy::manual_async_fn, reason = "the future of an async fn has room for `self` twice")]
    pub fn run(mut self) -> impl Future<Output = ()> {
        async move { while self.advance().await.is_ok() {} }
    }

    // What only failing messages need is boxed, to keep the future of every other message small.
    async fn advance(&mut self) -> Result<(), Over> {
        if !self.leaves_line && self.turn.as_ref().is_some_and(|turn| !turn.has_come()) {
            return Box::pin(self.wait_in_line()).await;
        }
        if let Some(due) = self.progress.due.filter(|due| *due > Timestamp::now()) {
            return Box::pin(self.wait_until(due)).await;
        }
        match self.next {
            Next::Attempt => self.attempt().await,
            Next::Finish if !self.reply.is_awaited() && self.receipt.finish().await.is_ok() => Err(Over),
            Next::GiveUp(Fate::Block) => Box::pin(self.block()).await,
            Next::Finish | Next::GiveUp(_) => Box::pin(self.settle()).await,
        }
    }

    fn leave_outage(&mut self) {
        self.flow.runner.gate.outages.left(&self.message, &self.progress);
        self.progress.waits_for.clear();
    }

    /// Gives up waiting when the flow stops or the source takes the message back.
    async fn interruptible<T>(&self, event: impl Future<Output = T>) -> Result<T, Over> {
        let (stop, lost) = (&self.flow.stop, self.receipt.lost());
        let result = tokio::select! {
            biased;
            result = event => result,
            () = stop.cancelled() => return Err(self.let_go()),
            () = lost.cancelled() => return Err(self.let_go()),
        };
        if stop.is_cancelled() || lost.is_cancelled() { Err(self.let_go()) } else { Ok(result) }
    }
}
