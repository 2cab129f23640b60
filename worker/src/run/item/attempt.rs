//! One attempt at a message: getting a slot, running the steps, and taking over the verdict.

use std::{mem::take, pin::pin, sync::Arc};

use jiff::Timestamp;
use weir_engine::{
    answer,
    attempt::Outcome,
    message::{Message, Progress},
    outage::Target,
    program::Exchange,
    spec::Fate,
    verdict::Verdict,
};

use super::{Item, Next, Over};
use crate::run::{Receipt, bulkhead::Seat, crashes::KILLS, supervised::Job};

impl<R: Receipt> Item<R> {
    pub(super) async fn attempt(&mut self) -> Result<(), Over> {
        let flow = self.flow.clone();
        self.message.count_retries(self.progress.attempts);
        // A message that may have crashed the worker runs alone, so it is never parked.
        let seat = Seat::new(self.suspect.is_none().then(|| self.message.size()), self.allowance.is_some());
        let job = Job::new(flow.clone(), self.message.clone(), self.progress.clone(), seat, self.receipt.is_batch());
        let entry = job.attempt();
        let mut turned_away = self.reason_not_to_run().is_none().then(|| entry.turn_away()).flatten();
        if turned_away.is_none() {
            job.seat.take(self.interruptible(flow.runner.pace.slot(self.suspect.is_some())).await?);
            if let Some(error) = self.reason_not_to_run() {
                self.leave_outage();
                self.progress.step.clear();
                self.progress.error = error;
                self.next = Next::GiveUp(Fate::DeadLetter);
                return Ok(());
            }
            // A pause may have begun meanwhile.
            turned_away = entry.turn_away();
        }
        if let Some(progress) = turned_away {
            if self.progress.waits_for.is_empty() {
                flow.observer.turned_away(&flow.program, &self.message, &progress);
            }
            // No call was made, so the last answer is still the one to show.
            let answer =
                if progress.step == self.progress.step { take(&mut self.progress.answer) } else { String::new() };
            (self.progress, self.is_turned_away) = (Progress { answer, ..*progress }, true);
            return Ok(());
        }
        let outcome = match self.receipt.interrupts().then(|| self.receipt.lost().clone()) {
            None => self.run_steps(&job, entry.probes()).await,
            Some(lost) => Box::pin(lost.run_until_cancelled(self.run_steps(&job, entry.probes()))).await.ok_or(Over)?,
        };
        if outcome.verdict != Verdict::Pause {
            self.leave_outage();
        }
        (self.progress, self.is_turned_away) = (outcome.progress.map(|it| *it).unwrap_or_default(), false);
        if let Some(failure) = outcome.failure.as_ref().filter(|_| outcome.verdict != Verdict::Done) {
            self.progress.answer = answer::kept(failure, || flow.settings.secrets.logins());
        }
        match outcome.verdict {
            Verdict::Done => self.next = Next::Finish,
            Verdict::Exhausted => self.next = Next::GiveUp(flow.plan.fate()),
            Verdict::Retry { .. } | Verdict::Pause => {}
        }
        Ok(())
    }

    fn reason_not_to_run(&self) -> Option<String> {
        let minds_expiry = self.flow.plan.flow.from.minds_expiry();
        if self.suspect.is_some_and(|suspect| suspect.kills >= KILLS) {
            Some(format!("the message killed its worker {KILLS} times"))
        } else if minds_expiry && self.message.is_expired(Timestamp::now()) {
            Some("the message has expired; set consumeExpired to run such messages".to_owned())
        } else {
            None
        }
    }

    async fn run_steps(&mut self, job: &Arc<Job>, probes: Vec<Target>) -> Outcome {
        let Self { flow, message, receipt, suspect, ungrouped, allowance, .. } = self;
        let _noted = suspect.take().zip(flow.runner.crashes.as_ref()).map(|(it, crashes)| crashes.running(it));
        let steps = async |traced: &Message, parsed| {
            if let Some(failure) = ungrouped {
                let attempt = job.attempt();
                let exchange = Exchange::new(message.clone(), attempt.number());
                return Box::pin(attempt.fail(exchange, *failure.clone())).await;
            }
            let mut running = pin!(job.run(traced, parsed, probes));
            let outcome = tokio::select! {
                biased;
                outcome = &mut running => outcome,
                permit = job.seat.parked() => {
                    *allowance = permit;
                    receipt.make_room();
                    running.await
                }
            };
            if outcome.verdict == Verdict::Done
                && let Err(failure) = receipt.reply(message, &outcome.exchange.message).await
            {
                return Box::pin(job.attempt().fail(outcome.exchange, failure.in_step("reply"))).await;
            }
            outcome
        };
        job.observed(steps).await
    }
}
