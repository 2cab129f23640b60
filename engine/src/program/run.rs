//! The interpreter.

use std::sync::{Arc, OnceLock};

use futures::future::BoxFuture;
use sha2::{Digest, Sha256};

use super::{
    Ending, Exchange, Program, Resume,
    steps::{Action, Claim, Step},
    transaction::{Intercepted, Transaction},
};
use crate::{
    failure::{Failure, FailureKind},
    message::{Fingerprint, Response, hash_piece},
    program::calls::{Call, Request, StepRef, Targets},
    work,
};

pub(super) type Ended = Result<Ending, Failure>;

/// What running steps ask of the attempt that they are part of.
pub trait Supervisor: Sync {
    /// Of the message as it arrived.
    fn fingerprint(&self) -> &Fingerprint;

    /// From 1.
    fn attempt(&self) -> u32;

    /// Fails if the target is paused.
    fn admit(&self, step: &str, host: &str) -> Result<(), Failure>;

    /// The target is up, even if it refused this message.
    fn answered(&self, step: &str, host: &str);

    /// Whether it is finding out if a paused target is back.
    fn is_probing(&self) -> bool;

    fn resume(&self, change: &mut dyn FnMut(&mut Resume));

    /// Runs the handlers. True if one reached `stop`, which ends only this part.
    fn part_failed<'a>(&'a self, part: &'a mut Exchange, failure: &'a Failure) -> BoxFuture<'a, bool>;
}

/// A step that is running, and its way to the outside world.
pub struct StepContext<'a, T> {
    pub step: &'a StepRef,
    run: Run<'a, T>,
    /// Whether a paused target turns its calls away.
    is_guarded: bool,
    called: OnceLock<Arc<str>>,
}

impl<T: Targets> StepContext<'_, T> {
    /// A failure names `target`, unless it names another.
    pub async fn call(&self, target: &Arc<str>, request: Request<'_>) -> Result<Option<Response>, Failure> {
        work::check()?;
        if self.is_guarded {
            self.run.supervisor.admit(&self.step.name, target)?;
        }
        if let Some(transaction) = self.run.transaction
            && let Intercepted::Answered(answer) = transaction.intercept(self.step, target, &request)?
        {
            return Ok(answer);
        }
        if self.is_guarded {
            self.called.get_or_init(|| target.clone());
        }
        self.run.targets.call(Call { step: self.step, target: target.clone(), request }).await.map_err(|mut failure| {
            failure.target.get_or_insert_with(|| target.clone());
            failure
        })
    }

    /// The same on every retry of a message, and different for each message, flow, step, call of a process and part.
    pub fn idempotency_key(&self, exchange: &Exchange) -> String {
        self.key_of_request(exchange, |_| {})
    }

    /// Like [`Self::idempotency_key`]. `request` hashes what the step sends besides the body, if that is needed.
    pub fn key_of_request(&self, exchange: &Exchange, request: impl FnOnce(&mut Sha256)) -> String {
        let Run { program, supervisor, is_handler, .. } = self.run;
        // A handler reports each failed attempt anew.
        let own = [program.identities[self.step.index], if is_handler { exchange.attempt.into() } else { 0 }];
        let mut hash =
            Sha256::new().chain_update(supervisor.fingerprint()).chain_update(&program.flow).chain_update([0]);
        exchange.trail.iter().chain(&own).for_each(|number| hash.update(number.to_be_bytes()));
        // A retry may select other entries, which a receiver must not take for a repetition.
        for entry in exchange.selections.iter().flat_map(|selection| &selection.entries) {
            hash.update([entry.number.to_be_bytes(), entry.written.to_be_bytes()].as_flattened());
        }
        // On a retry the first round may get what the second got before, so its number does not say what it sends.
        if exchange.is_in_round && exchange.follows_answer {
            hash_piece(&mut hash, exchange.message.body());
            request(&mut hash);
        }
        let digest = hash.finalize();
        uuid::Builder::from_custom_bytes(std::array::from_fn(|index| digest[index])).into_uuid().to_string()
    }
}

pub(super) struct Run<'a, T> {
    pub program: &'a Program,
    pub targets: &'a T,
    pub supervisor: &'a dyn Supervisor,
    pub is_handler: bool,
    /// A failure goes to a `catch`, and not to the handlers.
    pub is_caught: bool,
    pub transaction: Option<Transaction<'a>>,
}

impl<'a, T: Targets> Run<'a, T> {
    fn context(&self, step: &'a StepRef) -> StepContext<'a, T> {
        StepContext { step, run: Run { ..*self }, is_guarded: false, called: OnceLock::new() }
    }

    /// Runs all of a message's, or a split part's, steps, and then settles the keys that they claimed.
    pub async fn whole(&self, steps: &'a [Step], exchange: &mut Exchange, claims: &mut Vec<Claim<'a>>) -> Ended {
        let earlier = claims.len();
        let ended = self.steps(steps, exchange, claims).await;
        if claims.len() == earlier {
            return ended;
        }
        if ended.is_ok() {
            self.program.respond.fix_answer(exchange);
        }
        Box::pin(self.settle(ended, exchange, claims.split_off(earlier))).await
    }

    /// Remembers the keys of steps that ended well, and gives back those of steps that failed.
    pub async fn settle(&self, mut ended: Ended, exchange: &Exchange, claims: Vec<Claim<'a>>) -> Ended {
        for claim in claims {
            ended = claim.settle(ended.is_ok(), exchange, &self.context(claim.step)).await.and(ended);
        }
        ended
    }

    async fn steps(&self, steps: &'a [Step], exchange: &mut Exchange, claims: &mut Vec<Claim<'a>>) -> Ended {
        for step in steps {
            let ending = match step.catch {
                None => self.checked(step, exchange, claims).await?,
                Some(process) => self.catching(step, process, exchange, claims).await?,
            };
            if ending != Ending::Completed {
                return Ok(ending);
            }
        }
        Ok(Ending::Completed)
    }

    /// Runs one step, and tells the trace and the circuit breaker how it ended.
    pub async fn checked(&self, step: &'a Step, exchange: &mut Exchange, claims: &mut Vec<Claim<'a>>) -> Ended {
        let context = StepContext { is_guarded: !self.is_handler, ..self.context(&step.id) };
        work::enter(step.id.index);
        let ended = self.step(step, &context, exchange, claims).await;
        let ended = work::check().and(ended);
        exchange.trace_step(&step.id.name, ended.as_ref().err());
        // Only the step knows what its answer means, since `statusCodes` may say otherwise.
        if let Some(host) = context.called.get()
            && !ended.as_ref().is_err_and(|failure| failure.kind == FailureKind::Outage)
        {
            self.supervisor.answered(&step.id.name, host);
        }
        ended.map_err(|failure| exchange.guard_effect(failure).in_step(&step.id.name))
    }

    /// The rarer actions are boxed, so that their state does not make every message's future larger.
    async fn step(
        &self,
        step: &'a Step,
        context: &StepContext<'a, T>,
        exchange: &mut Exchange,
        claims: &mut Vec<Claim<'a>>,
    ) -> Ended {
        if let Some(when) = &step.when
            && !when.holds(exchange)?
        {
            exchange.trace_skip();
            return Ok(Ending::Completed);
        }
        match &step.action {
            Action::Stop => return Ok(Ending::Stopped),
            Action::Pure(action) => action.apply(exchange)?,
            Action::Call(call) => call.run(exchange, context).await?,
            Action::Counter(counter) => Box::pin(counter.run(exchange, context)).await?,
            Action::Aggregate(aggregate) => Box::pin(aggregate.run(exchange, context)).await?,
            Action::Script(script) => Box::pin(script.run(exchange)).await?,
            Action::Idempotent(guard) => return Box::pin(guard.run(exchange, context, claims)).await,
            Action::Split(split) => self.split(step, split, exchange, claims).await?,
            Action::Loop(repeat) => return self.rounds(step, repeat, exchange, claims).await,
            Action::Direct(direct) => {
                // Its `stop` ends only the called flow, which cannot know what its caller has yet to do.
                if self.call(step, direct.process(exchange)?, exchange, claims).await? == Ending::Duplicate {
                    return Ok(Ending::Duplicate);
                }
            }
            Action::Route(routes) => {
                for (when, process) in routes {
                    if when.as_ref().map_or(Ok(true), |when| when.holds(exchange))? {
                        return self.call(step, *process, exchange, claims).await;
                    }
                }
            }
        }
        Ok(Ending::Completed)
    }

    pub fn call<'b>(
        &'b self,
        step: &'a Step,
        process: usize,
        exchange: &'b mut Exchange,
        claims: &'b mut Vec<Claim<'a>>,
    ) -> BoxFuture<'b, Ended> {
        Box::pin(async move {
            exchange.trail.push(self.program.identities[step.id.index]);
            let ended = self.steps(&self.program.processes[process], exchange, claims).await;
            exchange.trail.pop();
            ended
        })
    }
}
