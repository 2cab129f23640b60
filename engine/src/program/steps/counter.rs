//! `counter`.

use crate::{
    failure::Failure,
    message::hash_piece,
    program::{
        Compiler, Exchange, StepContext,
        calls::{Request, StoreRequest, Targets, store::TARGET},
        data,
        key::Key,
    },
    spec::CounterStep,
};

pub struct Counter {
    name: Key,
    into: String,
}

impl Counter {
    pub fn compile(spec: &CounterStep, compiler: &mut Compiler<'_>) -> Self {
        Self { name: Key::compile("counter.name", &spec.name, compiler), into: spec.into.clone() }
    }

    pub async fn run(&self, exchange: &mut Exchange, context: &StepContext<'_, impl Targets>) -> Result<(), Failure> {
        // What gets the number may still be in the last answer.
        let earlier = || exchange.response().map(|answer| answer.message.body()).unwrap_or_default();
        let key = &context.key_of_request(exchange, |hash| hash_piece(hash, earlier()));
        let counter = &*self.name.render(exchange)?;
        let answer = context.call(&TARGET, Request::Store(StoreRequest::Next { counter, key })).await?;
        let number = answer.and_then(|answer| data::lossy_text(&answer.message).parse::<i64>().ok());
        let number = number.ok_or_else(|| Failure::permanent("the counter's answer is no whole number"))?;
        exchange.properties.insert(self.into.clone(), number.into());
        Ok(())
    }
}
