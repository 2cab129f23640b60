//! `aggregate`: adds the message to a batch. The batch runs later, as a message of its own.

use std::time::Duration;

use super::Gather;
use crate::{
    failure::Failure,
    program::{
        Compiler, Exchange, Expression, StepContext,
        batch::{self, FULL_BYTES, Member},
        calls::{Request, StoreRequest, Targets, store::TARGET},
        key::Key,
    },
    spec::AggregateStep,
};

const DEFAULT_SIZE: u32 = 1000;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);
const LONGEST_KEY: usize = 1024;

pub struct Aggregate {
    key: Option<Key>,
    size: u32,
    timeout: Duration,
    is_last: Option<Expression>,
    gather: Gather,
    process: String,
}

impl Aggregate {
    pub fn compile(spec: &AggregateStep, compiler: &mut Compiler<'_>) -> Self {
        compiler.process("aggregate.call", &spec.call);
        let timeout = spec.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0);
        if timeout.is_zero() || timeout > LONGEST_TIMEOUT {
            compiler.problem("aggregate.timeout", "must be above 0, and at most 365d");
        }
        Self {
            key: spec.key.as_ref().map(|key| Key::compile("aggregate.key", key, compiler)),
            size: spec.size.unwrap_or(DEFAULT_SIZE),
            timeout,
            is_last: spec.when.as_ref().map(|when| compiler.expression("aggregate.when", when)),
            gather: Gather::or_json_list("aggregate.gather", spec.gather.as_ref(), compiler),
            process: spec.call.clone(),
        }
    }

    pub async fn run(&self, exchange: &Exchange, context: &StepContext<'_, impl Targets>) -> Result<(), Failure> {
        exchange.attachments.refuse("a batch")?;
        let key = self.key.as_ref().map(|key| key.render(exchange)).transpose()?.unwrap_or_default();
        if key.len() > LONGEST_KEY {
            return Err(Failure::permanent(format!("the batch's key is longer than {LONGEST_KEY} bytes")));
        }
        // Checked now, so that a bad body fails its own message and not the batch.
        let body = self.gather.piece(exchange.content())?.into_text();
        if body.len() > FULL_BYTES {
            return Err(Failure::permanent(format!("a body in a batch may have at most {} MiB", FULL_BYTES >> 20)));
        }
        let (group, message) = batch::member(&exchange.message, body, &self.process, &key, self.gather.framing());
        let member = Member {
            identity: context.idempotency_key(exchange),
            group,
            size: self.size,
            timeout: self.timeout,
            is_last: self.is_last.as_ref().map_or(Ok(false), |when| when.holds(exchange))?,
            message,
        };
        context.call(&TARGET, Request::Store(StoreRequest::Collect(&member))).await.map(drop)
    }
}
