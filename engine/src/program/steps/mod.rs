//! The actions. A new one is a row of [`spec::Action`], a module here, and a line in [`Action::compile`].

mod aggregate;
mod attach;
mod body;
mod convert;
mod counter;
mod decode;
mod direct;
mod encode;
mod files;
mod gather;
mod headers;
mod idempotent;
mod parts;
mod report;
mod script;
mod split;
mod split_over;
mod validate;

pub use encode::within_limit;
pub use gather::{Gather, Gathering, Piece};
pub use idempotent::Claim;
pub use parts::{Parts, of_body};
pub use split::{Split, id_mark};
pub use split_over::Body;

use super::{Compiler, Exchange, Expression, calls::CallStep, looping::Loop};
use crate::{
    failure::Failure,
    program::calls::StepRef,
    spec::{self, BodyUse},
};

pub struct Step {
    pub id: StepRef,
    pub when: Option<Expression>,
    pub action: Action,
    /// The position of a process.
    pub catch: Option<usize>,
    /// Counting what its expressions read.
    pub body_use: BodyUse,
}

pub enum Action {
    Pure(Box<dyn Pure>),
    Call(CallStep),
    Idempotent(idempotent::Idempotent),
    Script(script::Script),
    Counter(counter::Counter),
    Aggregate(aggregate::Aggregate),
    /// Conditions with the positions of their processes. A `call` is a route with no condition.
    Route(Vec<(Option<Expression>, usize)>),
    /// Also a multicast.
    Split(Split),
    Loop(Loop),
    Direct(direct::Direct),
    Stop,
}

/// An action that needs nothing from outside.
pub trait Pure: Send + Sync {
    fn apply(&self, exchange: &mut Exchange) -> Result<(), Failure>;
}

impl Step {
    /// A step that has no name is known by its `path`.
    pub fn compile(step: &spec::Step, index: usize, path: String, compiler: &mut Compiler<'_>) -> Self {
        compiler.reads_body = false;
        let when = step.when.as_ref().map(|when| compiler.expression("when", when));
        let action = Action::compile(&step.action, compiler);
        let catch = step.catch.as_ref().map(|name| compiler.process("catch", name));
        compiler.reads_body |= catch.is_some();
        let body_use = match step.action.body_use() {
            BodyUse::Ignores if compiler.reads_body => BodyUse::Reads,
            BodyUse::Replaces if compiler.reads_body => BodyUse::Rewrites,
            declared => declared,
        };
        Self { id: StepRef { index, name: step.name.clone().unwrap_or(path) }, when, action, catch, body_use }
    }
}

impl Action {
    fn compile(action: &spec::Action, compiler: &mut Compiler<'_>) -> Self {
        fn pure(action: impl Pure + 'static) -> Action {
            Action::Pure(Box::new(action))
        }
        use spec::Action as Is;
        match action {
            Is::Target(it) => Self::Call(CallStep::compile(it, compiler)),
            Is::Idempotent(it) => Self::Idempotent(idempotent::Idempotent::compile(it, compiler)),
            Is::Counter(it) => Self::Counter(counter::Counter::compile(it, compiler)),
            Is::Aggregate(it) => Self::Aggregate(aggregate::Aggregate::compile(it, compiler)),
            Is::Script(it) => Self::Script(script::Script::compile(it, compiler)),
            Is::Split(it) => Self::Split(Split::compile(it, action, compiler)),
            Is::Multicast(it) => Self::Split(Split::multicast(it, action, compiler)),
            Is::Loop(it) => Self::Loop(Loop::compile(it, action, compiler)),
            Is::Direct(it) => Self::Direct(direct::Direct::compile(it, compiler)),
            Is::Call(name) => Self::Route(vec![(None, compiler.process("call", name))]),
            Is::Route(routes) => Self::route(routes, compiler),
            Is::Stop(_) => Self::Stop,
            Is::SetBody(it) => pure(body::SetBody::compile(it, compiler)),
            Is::SetHeaders(it) => pure(headers::Set::headers(it, compiler)),
            Is::SetProperties(it) => pure(headers::Set::properties(it, compiler)),
            Is::RemoveHeaders(it) => pure(headers::Remove::compile(it)),
            Is::SetAttachments(it) => pure(attach::Set::compile(it, compiler)),
            Is::RemoveAttachments(it) => pure(attach::Remove(it.clone())),
            Is::Encode(it) => encode::compile(it, compiler),
            Is::Decode(it) => decode::compile(it, compiler),
            Is::Convert(it) => pure(convert::Convert::compile(it, compiler)),
            Is::Validate(it) => pure(validate::Validate::compile(it, compiler)),
            Is::Log(it) => pure(report::Log::compile(it, compiler)),
            Is::Fail(it) => pure(report::Fail::compile(it, compiler)),
        }
    }

    fn route(routes: &[spec::Route], compiler: &mut Compiler<'_>) -> Self {
        let compile = |(index, route): (usize, &spec::Route)| {
            if route.when.is_none() && index + 1 < routes.len() {
                compiler.problem(&format!("route[{index}]"), "has no when, so the routes after it would never run");
            }
            let when = route.when.as_ref().map(|when| compiler.expression(&format!("route[{index}].when"), when));
            (when, compiler.process(&format!("route[{index}].call"), &route.call))
        };
        Self::Route(routes.iter().enumerate().map(compile).collect())
    }
}
