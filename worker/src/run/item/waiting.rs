//! A message that waits: for its turn, for its retry, for a target that is down, or for a person.

use std::{pin::pin, time::Duration};

use jiff::Timestamp;
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{sleep, timeout},
};
use weir_engine::{
    failure::Failure,
    outage::Target,
    spec::{Fate, Ordering},
};

use super::{Item, Next, Over};
use crate::{
    health::Effect,
    run::{
        Command, Reason, Receipt,
        held::{ALLOWANCE, Reply},
        lanes::Turn,
    },
};

/// How often a held message is offered again to a source that could not defer it.
const ASK_AGAIN: Duration = Duration::from_secs(60);
/// The status shows a refusal until the source is asked again, so that must be soon.
const ASK_AFTER_REFUSAL: Duration = Duration::from_secs(5);
/// How many messages are deferred while a target that all need is down. The rest stay at the source.
const MOST_MOVED: usize = 1000;

impl<R: Receipt> Item<R> {
    pub(super) async fn wait_in_line(&mut self) -> Result<(), Over> {
        let Some(turn) = &self.turn else { return Ok(()) };
        let (come, stalled) = turn.signals();
        self.interruptible(futures::future::select(pin!(come.cancelled()), pin!(stalled.cancelled()))).await?;
        if !come.is_cancelled() {
            self.hold(Reason::Behind, come.cancelled()).await?;
        }
        Ok(())
    }

    pub(super) async fn wait_until(&mut self, due: Timestamp) -> Result<(), Over> {
        let (flow, awaited) = (self.flow.clone(), self.awaited());
        let outages = &flow.runner.gate.outages;
        self.presence = flow.runner.passing.enter(&self.message, &self.progress);
        // It outlives each round, so that the status does not flicker while the source is asked again.
        let mut trouble = None;
        while self.progress.due == Some(due) && due > Timestamp::now() {
            if awaited.is_some_and(|target| outages.is_back(target)) {
                self.progress.due = None;
                break;
            }
            // If no message can do without the target, there is nothing to gain from moving a whole backlog.
            let holds_up_source = self.is_turned_away
                && !flow.program.is_avoidable(&self.progress.step)
                && awaited.and_then(|target| outages.waiting(target)).is_some_and(|waiting| waiting > MOST_MOVED);
            let refusal = if holds_up_source { None } else { self.leave_with_source().await? };
            trouble = refusal.map(|failure| {
                let message = format!("a message waits in the worker for its retry: {failure}");
                flow.health.trouble(Effect::Degraded, "RetryQueueUnavailable", message)
            });
            let wait = Duration::try_from(due.duration_since(Timestamp::now())).unwrap_or_default();
            let wait = wait.min(if trouble.is_some() { ASK_AFTER_REFUSAL } else { ASK_AGAIN });
            match awaited {
                None => self.hold(Reason::Retry, sleep(wait)).await?,
                Some(target) => {
                    let over = async { _ = timeout(wait, flow.runner.gate.until(|it| it.is_back(target))).await };
                    self.hold_with(Reason::Outage, !holds_up_source, over).await?;
                }
            }
        }
        drop(trouble);
        Ok(())
    }

    /// `Over` if the source keeps the message until it is due. Otherwise it gives the source's refusal, if any.
    async fn leave_with_source(&mut self) -> Result<Option<Failure>, Over> {
        if self.next != Next::Attempt || self.receipt.lost().is_cancelled() {
            return Ok(None);
        }
        let deferred = match self.flow.plan.flow.is_ordered() && !self.receipt.is_batch() {
            true => self.receipt.note(&self.progress).await.map(|()| false),
            false => self.receipt.defer(&self.message, &self.progress).await,
        };
        if matches!(deferred, Ok(true)) { Err(Over) } else { Ok(deferred.err()) }
    }

    fn awaited(&self) -> Option<Target> {
        (!self.progress.waits_for.is_empty()).then(|| Target::new(&self.progress.step, &self.progress.waits_for))
    }

    /// Holds the message, listed for `weir retries`, until `event` or until a command changes it.
    pub(super) async fn hold(&mut self, reason: Reason, event: impl Future<Output = ()>) -> Result<(), Over> {
        self.hold_with(reason, true, event).await
    }

    async fn hold_with(
        &mut self,
        reason: Reason,
        makes_room: bool,
        event: impl Future<Output = ()>,
    ) -> Result<(), Over> {
        let flow = self.flow.clone();
        let (mut event, mut listing) = (pin!(event), flow.runner.held.list(&self.message, &self.progress, reason));
        // With `ordering: Queue` no later message may run, so the source need not fetch another.
        let makes_room = makes_room && flow.plan.flow.ordering != Ordering::Queue;
        if makes_room {
            self.turn.iter().for_each(Turn::stall);
            self.try_allowance();
        }
        loop {
            let wants_allowance = makes_room && self.allowance.is_none();
            let _full = wants_allowance.then(|| {
                let (count, mebibytes) = (ALLOWANCE.messages, ALLOWANCE.bytes >> 20);
                let why = reason.describe();
                let message = format!("the allowance of {count} held messages or {mebibytes} MiB is full: {why}");
                flow.health.trouble(Effect::NotReady, "AllowanceFull", message)
            });
            tokio::select! {
                ended = self.interruptible(&mut event) => return ended,
                command = listing.command() => {
                    self.apply_command(command).await;
                    return Ok(());
                }
                permit = flow.runner.held.allow(self.message.size()), if wants_allowance => self.take_allowance(permit),
            }
        }
    }

    async fn apply_command(&mut self, (command, reply): (Command, Reply)) {
        (self.reply, self.leaves_line) = (reply, matches!(command, Command::Skip | Command::Delete));
        match command {
            Command::Correct(corrected) => return Box::pin(self.correct(*corrected)).await,
            Command::RetryNow => {
                self.reply.send(&Ok(()));
                self.next = if self.next == Next::Finish { Next::Finish } else { Next::Attempt };
            }
            Command::Skip => {
                if self.progress.error.is_empty() {
                    self.progress.error = "skipped while in line behind a failed message".to_owned();
                }
                self.leave_outage();
                self.next = Next::GiveUp(Fate::DeadLetter);
            }
            Command::Delete => {
                self.leave_outage();
                self.flow.observer.discarded(&self.message);
                self.next = Next::Finish;
            }
        }
        self.progress.due = None;
    }

    fn try_allowance(&mut self) {
        if self.allowance.is_none()
            && let Some(permit) = self.flow.runner.held.try_allow(self.message.size())
        {
            self.take_allowance(permit);
        }
    }

    fn take_allowance(&mut self, permit: OwnedSemaphorePermit) {
        self.allowance = Some(permit);
        self.receipt.make_room();
    }
}
