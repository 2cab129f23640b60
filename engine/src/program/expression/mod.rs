//! Expressions, in MiniJinja's syntax and with its filters.
//!
//! The tree is evaluated here rather than by MiniJinja, so that arithmetic is decimal, a lookup goes straight to the
//! message, and an error names the expression without quoting a value.

mod evaluate;
mod filters;
mod for_each;
mod format;
mod frame;
mod lists;
mod mapping;
mod names;
mod nulls;
mod operators;
mod parse;
mod patterns;
mod predicates;
mod scope;
mod value_maps;

use std::{ops::BitOrAssign, sync::Arc};

pub(super) use for_each::ForEach;
pub(super) use frame::Frame;
use minijinja::Value;
pub(super) use names::check_variable_name;
use operators::Operator;
pub(super) use scope::Scope;
pub(super) use value_maps::ValueMaps;

use super::{
    Exchange,
    data::{self, XPath, xml::Nodes},
};
use crate::{failure::Failure, message::Message};

const XPATH_HINT: &str = "An element in a namespace, even a default one, needs a prefix from the flow's namespaces";
const PATH_HINT: &str = "The path starts at the root element, and its names have no namespace prefix";

#[derive(Default)]
pub struct Expression {
    source: Box<str>,
    root: Node,
    reads: Reads,
}

/// What an expression looks at on any of its branches.
#[derive(Clone, Copy, Default)]
pub(super) struct Reads {
    pub body: bool,
    pub response: bool,
    /// Anything that may differ from message to message.
    message: bool,
    /// `param` or `flow`.
    parameters: bool,
}

impl Reads {
    /// Whether the parameters alone decide the value.
    pub fn only_parameters(self) -> bool {
        self.parameters && !self.message
    }
}

impl BitOrAssign for Reads {
    fn bitor_assign(&mut self, other: Self) {
        self.body |= other.body;
        self.response |= other.response;
        self.message |= other.message;
        self.parameters |= other.parameters;
    }
}

enum Node {
    Constant(Value),
    Attempt,
    /// A variable of a template, by its position.
    Local(usize),
    Properties,
    Property(Box<Node>),
    View(Subject, View),
    Header(Subject, Box<Node>),
    Member(Box<Node>, Box<Node>),
    Slice(Box<[Node; 3]>),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
    Not(Box<Node>),
    And(Box<[Node; 2]>),
    Or(Box<[Node; 2]>),
    Binary(Operator, Box<[Node; 2]>),
    Choice(Box<[Node; 3]>),
    Filter(&'static str, Arguments),
    Test(&'static str, Arguments),
    XPath(Arc<XPath>, Subject, Box<Node>),
    /// The path, and the node that it starts at.
    XPathFrom(Arc<XPath>, Box<[Node; 2]>),
    /// The map's name and the key, and the default.
    Lookup(Arc<ValueMaps>, Box<[Node; 2]>, Option<Box<Node>>),
    Now,
    Uuid,
    /// What may be undefined, with its text for the error.
    Named(Box<str>, Box<Node>),
}

impl Default for Node {
    fn default() -> Self {
        Self::Constant(().into())
    }
}

/// The value before the `|` or `is` comes first.
type Arguments = Vec<(Option<String>, Node)>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    Message,
    Response,
    Error,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum View {
    Whole,
    Body,
    Json,
    Xml,
    Form,
    Attachments,
    Headers,
    Status,
}

enum EvalError {
    Undefined(Box<str>),
    /// A body does not parse.
    Body(Subject, String),
    Other(String),
}

impl Expression {
    pub(super) fn compile(source: &str, scope: &Scope) -> Result<Self, String> {
        let source = source.trim();
        let (root, reads) = parse::parse(source, scope)?;
        let mut compiled = Self { source: source.into(), root, reads };
        // A table of callers lacks the called flow's own name. Each caller's plan checks it for the caller's.
        if scope.lacks_caller && reads.only_parameters() && source.contains("flow") {
            compiled.reads.message = compiled.value(&Exchange::new(Message::default(), 1)).is_err();
        }
        Ok(compiled)
    }

    /// Never undefined. A lone element with `xsi:nil` is null.
    pub fn value(&self, exchange: &Exchange) -> Result<Value, Failure> {
        self.value_in(&Frame::new(exchange))
    }

    pub(super) fn value_in(&self, frame: &Frame<'_>) -> Result<Value, Failure> {
        self.root.value(frame).map(nil_as_null).map_err(|error| self.failure(error))
    }

    /// For a variable, which fails only where it is used without `default` or `is defined`.
    pub(super) fn value_or_undefined(&self, frame: &Frame<'_>) -> Result<Value, Failure> {
        match self.root.value(frame) {
            Err(EvalError::Undefined(_)) => Ok(Value::UNDEFINED),
            other => other.map(nil_as_null).map_err(|error| self.failure(error)),
        }
    }

    pub fn holds(&self, exchange: &Exchange) -> Result<bool, Failure> {
        self.holds_in(&Frame::new(exchange))
    }

    pub(super) fn holds_in(&self, frame: &Frame<'_>) -> Result<bool, Failure> {
        self.value_in(frame).map(|value| operators::holds(&value))
    }

    /// The items of a list, or each XML node.
    pub(super) fn items(&self, exchange: &Exchange) -> Result<Box<dyn Iterator<Item = Value> + Send>, Failure> {
        self.items_in(&Frame::new(exchange), "a split")
    }

    /// `user` is what the error says needs a list.
    pub(super) fn items_in(
        &self,
        frame: &Frame<'_>,
        user: &str,
    ) -> Result<Box<dyn Iterator<Item = Value> + Send>, Failure> {
        let list = self.root.value(frame).map_err(|error| match error {
            EvalError::Undefined(name)
                if name.starts_with("xpath(") || name.split(['.', '[']).any(|it| it == "xml") =>
            {
                let hint = if name.starts_with("xpath(") { XPATH_HINT } else { PATH_HINT };
                let cause = format!("{name} matches nothing. {hint}. Add | default([]) if there may be none");
                self.failed_with(cause)
            }
            error => self.failure(error),
        })?;
        data::items(&list).ok_or_else(|| self.failed(&format!("{user} needs a list, not {}", data::kind(&list))))
    }

    /// Drops a last `| safe`, for a place where an XML node's markup makes no sense.
    pub(super) fn drop_safe(&mut self) {
        if let Node::Named(_, node) = &mut self.root
            && let Node::Filter("safe", arguments) = &mut **node
        {
            self.root = arguments.swap_remove(0).1;
        }
    }

    /// The filter that is applied last, if the expression ends in one.
    pub(super) fn last_filter(&self) -> Option<&'static str> {
        if let Node::Filter(name, _) = self.root.unnamed() { Some(name) } else { None }
    }

    pub(super) fn reads(&self) -> Reads {
        self.reads
    }

    pub(super) fn reads_body(&self) -> bool {
        self.reads.body
    }

    pub(super) fn source(&self) -> &str {
        &self.source
    }

    pub(super) fn failed(&self, cause: &str) -> Failure {
        self.failed_with(format!("{cause}, in ${{ {} }}", self.source))
    }

    /// Permanent, since a retry would fail alike, unless the expression reads a back end's answer, which may change.
    fn failed_with(&self, cause: String) -> Failure {
        if self.reads.response { Failure::ordinary(cause).of_bad_answer() } else { Failure::permanent(cause) }
    }

    fn failure(&self, error: EvalError) -> Failure {
        match error {
            EvalError::Undefined(name) => {
                let hint = if name.starts_with("xpath(") { format!(". {XPATH_HINT}") } else { String::new() };
                let cause = format!("{name} is undefined; add | default(...) if it may be missing{hint}");
                self.failed_with(cause)
            }
            EvalError::Body(Subject::Message, cause) => Failure::permanent(format!("the body {cause}")),
            EvalError::Body(_, cause) => Failure::ordinary(format!("the answer {cause}")).of_bad_answer(),
            EvalError::Other(cause) => self.failed(&cause),
        }
    }
}

fn nil_as_null(value: Value) -> Value {
    if Nodes::of(&value).is_some_and(|nodes| nodes.count() == 1 && nodes.is_nil()) { ().into() } else { value }
}

impl Node {
    fn unnamed(&self) -> &Self {
        if let Self::Named(_, node) = self { node } else { self }
    }
}
