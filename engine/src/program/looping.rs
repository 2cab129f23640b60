//! `loop`. Its rounds work on the message itself, so each finds what the last one left.

use futures::future::BoxFuture;
use minijinja::Value;

use super::{
    Compiler, Ending, Exchange, Expression,
    flight::share_thread,
    run::{Ended, Run},
    steps::{Claim, Step, id_mark},
};
use crate::{
    failure::Failure,
    program::calls::Targets,
    spec::{self, LoopStep},
};

const INDEX: &str = "loopIndex";
const ID: &str = "JMSMessageID";
const CORRELATION: &str = "JMSCorrelationID";

pub struct Loop {
    condition: Expression,
    process: usize,
    max: usize,
    mark: String,
}

impl Loop {
    pub fn compile(spec: &LoopStep, action: &spec::Action, compiler: &mut Compiler<'_>) -> Self {
        Self {
            condition: compiler.expression("loop.while", &spec.condition),
            process: compiler.process("loop.call", &spec.call),
            max: action.rounds() as usize,
            mark: id_mark(action, compiler),
        }
    }
}

impl<'a, T: Targets> Run<'a, T> {
    pub(super) fn rounds<'b>(
        &'b self,
        step: &'a Step,
        repeat: &'a Loop,
        exchange: &'b mut Exchange,
        claims: &'b mut Vec<Claim<'a>>,
    ) -> BoxFuture<'b, Ended> {
        Box::pin(async move {
            let outer_index = exchange.loop_index();
            let mut index = 0_usize;
            let ending = loop {
                exchange.properties.insert(INDEX.to_owned(), index.into());
                match self.round(step, repeat, index, exchange, claims).await {
                    Ok(None) => index += 1,
                    Ok(Some(ending)) => break ending,
                    Err(failure) => return Err(failure.within(&format!("round {}", index + 1))),
                }
                share_thread(index).await;
            };
            exchange.restore_loop_index(outer_index);
            Ok(ending)
        })
    }

    /// `None` if the loop goes on.
    async fn round(
        &self,
        step: &'a Step,
        repeat: &'a Loop,
        index: usize,
        exchange: &mut Exchange,
        claims: &mut Vec<Claim<'a>>,
    ) -> Result<Option<Ending>, Failure> {
        if !repeat.condition.holds(exchange)? {
            return Ok(Some(Ending::Completed));
        }
        if index == repeat.max {
            return Err(Failure::permanent(format!("loop.max is {index}, and loop.while still holds")));
        }
        // A broker or a store would take what two rounds send under one ID for the same message.
        let whole_id = exchange.message.id();
        let (own_id, id) = (exchange.message.header(ID), format!("{whole_id}{}round{}", repeat.mark, index + 1));
        exchange.headers_mut().set_header(ID, id.clone()).expect("any text makes an ID");
        // As with a split's parts, all rounds are then found under one ID.
        let lends_id = exchange.message.header(CORRELATION).is_none() && !whole_id.is_empty();
        if lends_id {
            exchange.headers_mut().set_header(CORRELATION, whole_id.clone()).expect("any text makes an ID");
        }
        let was_in_round = std::mem::replace(&mut exchange.is_in_round, true);
        exchange.trail.push(index as u64);
        let ending = self.call(step, repeat.process, exchange, claims).await?;
        exchange.trail.pop();
        exchange.is_in_round = was_in_round;
        if lends_id && exchange.message.header_text(CORRELATION).is_some_and(|it| it == whole_id) {
            exchange.headers_mut().remove_header(CORRELATION);
        }
        match own_id {
            _ if exchange.message.id() != id => {}
            Some(own_id) => exchange.headers_mut().set_header(ID, own_id).expect("it was the ID before"),
            None => exchange.headers_mut().remove_header(ID),
        }
        Ok(Some(ending).filter(|ending| *ending != Ending::Completed))
    }
}

impl Exchange {
    pub(super) fn loop_index(&self) -> Option<Value> {
        self.properties.get(INDEX).cloned()
    }

    /// Gives `loopIndex` back to the loop around the one that has ended, if there is any.
    pub(super) fn restore_loop_index(&mut self, outer: Option<Value>) {
        self.properties.remove(INDEX);
        self.properties.extend(outer.map(|index| (INDEX.to_owned(), index)));
    }
}
