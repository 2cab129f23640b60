//! `idempotent`.

use std::time::Duration;

use crate::{
    failure::Failure,
    message::Message,
    program::{
        Compiler, Ending, Exchange, StepContext,
        calls::{Request, StepRef, StoreRequest, Targets, store::TARGET},
        key::Key,
    },
    spec::IdempotentStep,
    text::is_computed,
};

const DEFAULT_TTL: Duration = Duration::from_secs(90 * 86_400);

pub struct Idempotent {
    key: Key,
    ttl: Duration,
}

/// A key that the store has reserved for a message, until that is done or has failed.
#[derive(Clone)]
pub struct Claim<'a> {
    pub step: &'a StepRef,
    key: String,
    ttl: Duration,
}

impl Idempotent {
    pub fn compile(spec: &IdempotentStep, compiler: &mut Compiler<'_>) -> Self {
        if !is_computed(&spec.key) {
            let cause = format!("would be the same for every message; write \"${{ {} }}\"", spec.key);
            compiler.problem("idempotent.key", cause);
        }
        let key = Key::compile("idempotent.key", &spec.key, compiler);
        let ttl = spec.ttl.map_or(DEFAULT_TTL, |ttl| ttl.0);
        if ttl.is_zero() {
            compiler.problem("idempotent.ttl", "must be above 0");
        }
        Self { key, ttl }
    }

    pub async fn run<'a>(
        &self,
        exchange: &mut Exchange,
        context: &StepContext<'a, impl Targets>,
        claims: &mut Vec<Claim<'a>>,
    ) -> Result<Ending, Failure> {
        let key = self.key.render(exchange)?.into_owned();
        if key.is_empty() {
            return Err(Failure::permanent("the idempotency key is empty"));
        }
        // A corrected message is a duplicate only of itself. Its parts that were done before stay done.
        let correction = exchange.message.correction().filter(|_| exchange.part.is_none());
        let own = correction.as_ref().map_or_else(|| key.clone(), |correction| format!("{key}\n{correction}"));
        if let Some(first) = self.claim(own, context, claims).await? {
            exchange.reply = Some(first.into());
            return Ok(Ending::Duplicate);
        }
        if correction.is_some() {
            self.claim(key, context, claims).await?;
        }
        Ok(Ending::Completed)
    }

    /// Gives the first answer instead, if the key is recorded.
    async fn claim<'a>(
        &self,
        key: String,
        context: &StepContext<'a, impl Targets>,
        claims: &mut Vec<Claim<'a>>,
    ) -> Result<Option<Message>, Failure> {
        // A message that passes here twice must not wait for its own reservation.
        if !claims.iter().any(|held| held.step.index == context.step.index && held.key == key) {
            let answer = context.call(&TARGET, Request::Store(StoreRequest::Seen { key: &key })).await?;
            if let Some(first) = answer.filter(|answer| answer.status == 200) {
                return Ok(Some(first.message));
            }
            claims.push(Claim { step: context.step, key, ttl: self.ttl });
        }
        Ok(None)
    }
}

impl Claim<'_> {
    /// Records the key if the steps are done. Otherwise, or if that fails, it is given back.
    pub async fn settle(
        &self,
        done: bool,
        exchange: &Exchange,
        context: &StepContext<'_, impl Targets>,
    ) -> Result<(), Failure> {
        let Self { step, key, ttl } = self;
        let mut recorded = Ok(());
        if done {
            let remember = StoreRequest::Remember { key, ttl: *ttl, answer: exchange.reply.as_deref() };
            recorded = context.call(&TARGET, Request::Store(remember)).await.map(drop);
        }
        if !done || recorded.is_err() {
            // A reservation also runs out by itself.
            drop(context.call(&TARGET, Request::Store(StoreRequest::Release { key })).await);
        }
        recorded.map_err(|failure| failure.in_step(&step.name))
    }
}
