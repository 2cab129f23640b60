//! A message that has failed for good, or that its source will not settle.

use weir_engine::{
    message::FailureRecord,
    spec::{Fate, Ordering},
};

use super::{Item, Next, Over};
use crate::{
    Backoff,
    health::{Effect, Trouble},
    run::{Reason, Receipt},
};

impl<R: Receipt> Item<R> {
    pub(super) async fn block(&mut self) -> Result<(), Over> {
        let flow = self.flow.clone();
        flow.observer.given_up(&flow.program, &self.message, &self.failure_record(), Fate::Block);
        let effect = if flow.plan.flow.ordering == Ordering::Queue { Effect::NotReady } else { Effect::Degraded };
        let message = format!(
            "a message is blocked: {}; retry or skip it with weir retries {}",
            self.progress.error, flow.plan.name
        );
        let _trouble = flow.health.trouble(effect, "Blocked", message);
        self.hold(Reason::Blocked, std::future::pending()).await
    }

    /// Returns `Ok` only if a person asked for something else meanwhile.
    pub(super) async fn settle(&mut self) -> Result<(), Over> {
        let (wanted, failure_record) = (self.next, self.failure_record());
        let (mut backoff, mut _trouble) = (Backoff::default(), None::<Trouble>);
        while self.next == wanted {
            // The source will redeliver the message, so a dead-letter copy would be a duplicate.
            if self.receipt.lost().is_cancelled() {
                return Err(self.let_go());
            }
            let (reason, result) = match wanted {
                Next::GiveUp(fate) => {
                    let result = self.receipt.give_up(&self.message, &failure_record, fate).await;
                    if result.is_ok() {
                        self.flow.observer.given_up(&self.flow.program, &self.message, &failure_record, fate);
                    }
                    ("DeadLetterUnavailable", result)
                }
                _ => ("CannotSettle", self.receipt.finish().await),
            };
            let Err(failure) = result else {
                self.presence = None;
                if self.reply.is_awaited() {
                    let confirmed = self.receipt.confirm().await;
                    self.reply.send(&confirmed);
                }
                return Err(Over);
            };
            self.reply.send(&Err(failure.clone()));
            let message = format!("a message is held, because it cannot be put away: {failure}");
            _trouble = Some(self.flow.health.trouble(Effect::Degraded, reason, message));
            self.hold(Reason::Unsettled, backoff.wait()).await?;
        }
        Ok(())
    }

    fn failure_record(&self) -> FailureRecord {
        FailureRecord::now(&self.progress, &self.flow.plan.name, self.receipt.source())
    }
}
