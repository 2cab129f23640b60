//! A flow's steps, compiled.

mod attachments;
pub mod batch;
pub mod calls;
mod catching;
mod compiler;
mod cursor;
pub mod data;
mod escape;
mod exchange;
mod expression;
mod flight;
mod identity;
mod key;
pub mod listener;
mod looping;
mod outcome;
mod reach;
mod resume;
mod run;
mod sap_condition;
mod splitting;
mod steps;
mod streamed_split;
mod template;
#[cfg(test)]
mod tests;
pub mod trace;
mod transaction;

use std::collections::{HashMap, HashSet};

pub use compiler::Compiler;
pub use escape::Escape;
pub use exchange::Exchange;
pub use expression::Expression;
pub use outcome::Outcome;
pub use resume::Resume;
pub use run::{StepContext, Supervisor};
use steps::Step;
pub use template::Template;

use crate::{
    failure::Failure,
    message::Message,
    plan::Plan,
    problem::{Problem, unknown},
    program::calls::Targets,
    spec::Transaction,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Steps,
    OnError,
    OnExhausted,
    OnPause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The last step ran.
    Completed,
    /// A `stop` was reached.
    Stopped,
    /// An `idempotent` step had seen the key.
    Duplicate,
}

pub struct Program {
    /// `namespace/name`.
    flow: String,
    /// In the order of [`Part`].
    parts: [Vec<Step>; 4],
    processes: Vec<Vec<Step>>,
    /// By name. Empty if the flow has no `aggregate` step.
    batch_processes: HashMap<String, usize>,
    transaction: Option<Transaction>,
    /// By a step's index.
    identities: Vec<u64>,
    /// By a step's index: how many parts of one message may be in it at once.
    widths: Vec<u32>,
    has_catch: bool,
    /// The names of the steps that every message comes to, and that have one target.
    unavoidable: HashSet<String>,
    streams_body: bool,
    ordering_key: Option<Expression>,
    business_keys: Vec<(String, Expression)>,
    /// How a synchronous source answers.
    pub respond: listener::Respond,
}

impl Program {
    pub fn compile(plan: &Plan) -> Result<Self, Vec<Problem>> {
        Self::build(Compiler::new(plan, true))
    }

    /// What [`Self::compile`] would refuse, but for ConfigMaps that the plan has not taken in.
    pub fn problems(plan: &Plan) -> Vec<Problem> {
        Self::build(Compiler::new(plan, false)).err().unwrap_or_default()
    }

    fn build(mut compiler: Compiler<'_>) -> Result<Self, Vec<Problem>> {
        let Plan { namespace, name, flow, .. } = compiler.plan;
        let ordering_key = flow.ordering_key.as_ref().map(|key| compiler.expression("orderingKey", key));
        let keys = flow.message_log.iter().flat_map(|log| &log.keys);
        let business_keys = keys
            .map(|(name, key)| (name.clone(), compiler.expression(&format!("messageLog.keys.{name}"), key)))
            .collect();
        let keys_read_body = compiler.reads_body;
        let respond = listener::Respond::compile(&flow.from, &mut compiler);
        let mut all = flow.all_steps().enumerate().map(|(index, (path, step))| {
            compiler.enter(&path);
            Step::compile(step, index, path, &mut compiler)
        });
        let mut take = |list: &[_]| all.by_ref().take(list.len()).collect();
        let mut parts = flow.entry_lists().map(&mut take);
        let processes = flow.all_processes().map(|(_, steps)| take(steps)).collect();
        drop(all);
        if !compiler.problems.is_empty() {
            return Err(compiler.problems);
        }
        let (identities, unavoidable) = (identity::identities(flow), reach::unavoidable(flow));
        let widths = flow.multiples(crate::spec::Action::parallel);
        let has_catch = flow.all_steps().any(|(_, step)| step.catch.is_some());
        let (transaction, has_batches) = (flow.transaction, flow.has_batches());
        let names = flow.all_processes().filter(|_| has_batches).map(|(name, _)| name.to_owned());
        let batch_processes = names.zip(0..).collect();
        // A streamed split notes each row as done, which a rollback would make untrue.
        let may_stream = flow.from.can_stream() && !keys_read_body && transaction.is_none();
        let streamed = streamed_split::find(&mut parts).filter(|_| may_stream);
        let streams_body = streamed.is_some();
        if let Some(split) = streamed {
            split.streams = true;
        }
        let flow = format!("{namespace}/{name}");
        Ok(Self {
            flow,
            parts,
            processes,
            batch_processes,
            transaction,
            identities,
            widths,
            has_catch,
            unavoidable,
            streams_body,
            ordering_key,
            business_keys,
            respond,
        })
    }

    /// A failure names its step, and its target if a call failed.
    pub async fn run(
        &self,
        part: Part,
        exchange: &mut Exchange,
        targets: &impl Targets,
        supervisor: &dyn Supervisor,
    ) -> Result<Ending, Failure> {
        let is_handler = part != Part::Steps;
        if !is_handler {
            exchange.attachments.check()?;
        }
        let run = run::Run { program: self, targets, supervisor, is_handler, is_caught: false, transaction: None };
        let steps = if !is_handler && targets.is_batch() {
            self.steps_of_batch(&exchange.message)?
        } else {
            &self.parts[part as usize]
        };
        match self.transaction.filter(|_| !is_handler) {
            Some(kind) => Box::pin(run.transacted(kind, steps, exchange)).await,
            None => run.whole(steps, exchange, &mut Vec::new()).await,
        }
    }

    fn steps_of_batch(&self, batch: &Message) -> Result<&[Step], Failure> {
        let name = batch.header_text(batch::PROCESS_HEADER).unwrap_or_default();
        let gone = || Failure::permanent(unknown("process", &name, self.batch_processes.keys().map(String::as_str)));
        Ok(&self.processes[*self.batch_processes.get(&name).ok_or_else(gone)?])
    }

    pub fn has_batches(&self) -> bool {
        !self.batch_processes.is_empty()
    }

    /// Whether some messages may do without the target that this step calls for others.
    pub fn is_avoidable(&self, step: &str) -> bool {
        !self.unavoidable.contains(step)
    }

    /// How many calls one message may make at once in the step with this index.
    pub fn width(&self, step: usize) -> usize {
        self.widths[step] as usize
    }

    /// Whether the steps may go on after a call has failed.
    pub fn has_catch(&self) -> bool {
        self.has_catch
    }

    /// Whether the steps can read a body piece by piece, so that the source need not load it.
    pub fn streams_body(&self) -> bool {
        self.streams_body
    }

    /// The message's group: `orderingKey`, or else its group-id.
    pub fn group(&self, message: &Message) -> Result<Option<String>, Failure> {
        let Some(key) = &self.ordering_key else { return Ok(message.header_text("JMSXGroupID")) };
        let group = key.value(&Exchange::new(message.clone(), 1));
        let group = crate::work::check().and(group).map_err(|failure| failure.in_step("orderingKey"))?;
        Ok(Some(data::text(&group).into_owned()))
    }

    /// The values of `messageLog.keys`, leaving out those that this message lacks. `parsed` learns of the body.
    pub fn business_keys(&self, message: &Message, parsed: &data::Parsed) -> Vec<(String, String)> {
        if self.business_keys.is_empty() {
            return Vec::new();
        }
        let exchange = Exchange::knowing(message.clone(), 1, parsed.share());
        let value = |key: &Expression| key.value(&exchange).ok().filter(|value| !value.is_none());
        let keys = self.business_keys.iter();
        keys.filter_map(|(name, key)| Some((name.clone(), data::text(&value(key)?).into_owned()))).collect()
    }
}
