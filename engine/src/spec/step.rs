//! A flow's steps.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, MapAccess, Visitor},
};

use super::{
    AggregateStep, Chosen, ConvertStep, CounterStep, DecodeStep, DirectStep, EncodeStep, FailStep, IdempotentStep,
    LogStep, LoopStep, MulticastStep, Route, ScriptStep, SetAttachment, SetBody, SplitStep, Target, ValidateStep,
    Values,
    one_of::{OneOf, one_of, schema_of_choice},
};

/// Idempotency keys rest on a step's JSON, so the order of these fields must stay.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    #[serde(flatten)]
    pub action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catch: Option<String>,
}

schema_of_choice!(Step, &["name", "when", "catch"], {
    /// What errors and the message log call this step.
    name: Option<String>,
    /// An expression; the step runs only if it is true.
    when: Option<String>,
    /// A process to run, with error, if the step fails. The flow then goes on.
    catch: Option<String>,
    #[serde(flatten)]
    action: <Action as OneOf>::Fields,
});

one_of! {
    /// What a step does: one of these, or a call to a [`Target`].
    pub enum Action {
        /// Finish here if a message with this key was done before.
        idempotent: Idempotent(IdempotentStep),
        /// Replace the body, and its content type.
        setBody: SetBody(SetBody),
        /// Set headers, which travel with the message. Values may hold ${ }.
        setHeaders: SetHeaders(Values),
        /// Remove headers by name. * matches any text, but no JMS header or content type.
        removeHeaders: RemoveHeaders(Vec<String>),
        /// Set properties, which stay inside the flow. Values may hold ${ }.
        setProperties: SetProperties(Values),
        /// Add named parts beside the body.
        setAttachments: SetAttachments(Vec<SetAttachment>),
        /// Remove attachments by name. * matches any text.
        removeAttachments: RemoveAttachments(Vec<String>),
        /// Compress, pack, encrypt or sign the body.
        encode: Encode(EncodeStep),
        /// Unpack, decrypt or verify the body.
        decode: Decode(DecodeStep),
        /// Turn the body into another format.
        convert: Convert(ConvertStep),
        /// Fail for good unless the body fits a JSON Schema or an XML Schema.
        validate: Validate(ValidateStep),
        /// Run JavaScript on the message.
        script: Script(ScriptStep),
        /// Run the process of this name.
        call: Call(String),
        /// Run the process of the first route that matches.
        #[schemars(length(min = 1, max = 100))]
        route: Route(Vec<Route>),
        /// Run a process for each part of the message.
        split: Split(SplitStep),
        /// Run several processes, each on a copy of the message.
        multicast: Multicast(MulticastStep),
        /// Run a process again and again, while a condition holds.
        r#loop: Loop(LoopStep),
        /// Run another flow's steps on the message.
        direct: Direct(DirectStep),
        /// Add the message to a batch, for which a process runs later.
        aggregate: Aggregate(AggregateStep),
        /// Draw the next number of a counter. A retry gets the same.
        counter: Counter(CounterStep),
        /// Write a line to the worker's log.
        log: Log(LogStep),
        /// Finish here: the message is done.
        stop: Stop(Chosen),
        /// Fail this attempt.
        fail: Fail(FailStep),
        ..Target
    }
}

impl Step {
    /// Every process that its action or its `catch` may run.
    pub fn processes(&self) -> impl Iterator<Item = &str> {
        self.action.processes().into_iter().chain(self.catch.as_deref())
    }

    /// Whether a message may get to the next step although the action has not had its effect.
    pub fn is_optional(&self) -> bool {
        self.when.is_some() || self.catch.is_some()
    }

    pub fn target(&self) -> Option<&Target> {
        if let Action::Target(target) = &self.action { Some(target) } else { None }
    }
}

/// What an action does with the body, apart from what its templates read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyUse {
    Ignores,
    Reads,
    /// Makes a new body from the old one.
    Rewrites,
    /// Makes a new body without looking at the old one.
    Replaces,
}

/// The processes that an action runs on the message itself, of which a message runs at most one.
pub struct Branches<'a> {
    pub processes: Vec<&'a str>,
    /// A message may run none of them.
    pub may_skip: bool,
}

impl Action {
    pub fn body_use(&self) -> BodyUse {
        match self {
            Self::SetHeaders(_) | Self::RemoveHeaders(_) | Self::SetProperties(_) => BodyUse::Ignores,
            Self::Counter(_) | Self::Idempotent(_) | Self::Log(_) | Self::Stop(_) | Self::Fail(_) => BodyUse::Ignores,
            _ if self.gather().is_some() => BodyUse::Rewrites,
            Self::Aggregate(_) | Self::Multicast(_) | Self::Loop(_) | Self::Direct(_) => BodyUse::Reads,
            Self::Target(target) if !target.sends_body() => BodyUse::Ignores,
            Self::Target(_) | Self::Validate(_) | Self::Call(_) | Self::Route(_) | Self::Split(_) => BodyUse::Reads,
            Self::RemoveAttachments(_) => BodyUse::Ignores,
            Self::SetAttachments(_) => BodyUse::Reads,
            Self::Convert(_) | Self::Script(_) | Self::Encode(_) | Self::Decode(_) => BodyUse::Rewrites,
            Self::SetBody(_) => BodyUse::Replaces,
        }
    }

    /// Whether no message gets to the next step.
    pub fn always_ends(&self) -> bool {
        matches!(self, Self::Stop(_) | Self::Fail(_))
    }

    /// Whether it is meant to keep some messages from the next step. The processes that it runs are not looked at.
    pub fn may_end(&self) -> bool {
        match self {
            Self::Stop(_) | Self::Fail(_) | Self::Idempotent(_) => true,
            Self::SetBody(_) | Self::SetHeaders(_) | Self::RemoveHeaders(_) | Self::SetProperties(_) => false,
            Self::Convert(_) | Self::Validate(_) | Self::Script(_) | Self::Log(_) => false,
            Self::Aggregate(_) | Self::Counter(_) => false,
            Self::Call(_) | Self::Route(_) | Self::Split(_) | Self::Target(_) => false,
            Self::Multicast(_) | Self::Loop(_) => false,
            Self::Encode(_) | Self::Decode(_) | Self::SetAttachments(_) | Self::RemoveAttachments(_) => false,
            // Until it is linked, nothing is known of it.
            Self::Direct(direct) => direct.linked.is_empty(),
        }
    }

    pub fn needs_store(&self) -> bool {
        match self {
            Self::Target(target) => target.needs_store(),
            other => matches!(other, Self::Idempotent(_) | Self::Aggregate(_) | Self::Counter(_)),
        }
    }

    /// `None` for an action that goes straight on to the next step.
    pub fn branches(&self) -> Option<Branches<'_>> {
        match self {
            Self::Call(process) => Some(Branches { processes: vec![process], may_skip: false }),
            Self::Loop(repeat) => Some(Branches { processes: vec![&repeat.call], may_skip: true }),
            Self::Direct(direct) if !direct.linked.is_empty() => {
                Some(Branches { processes: direct.linked.values().map(String::as_str).collect(), may_skip: false })
            }
            Self::Route(routes) => Some(Branches {
                processes: routes.iter().map(|route| route.call.as_str()).collect(),
                may_skip: routes.iter().all(|route| route.when.is_some()),
            }),
            _ => None,
        }
    }

    /// Every process that it may run, on the message, its parts or its batch.
    pub fn processes(&self) -> Vec<&str> {
        match self {
            Self::Split(split) => vec![&split.call],
            Self::Aggregate(aggregate) => vec![&aggregate.call],
            Self::Multicast(multicast) => multicast.calls.iter().map(String::as_str).collect(),
            other => other.branches().map_or_else(Vec::new, |branches| branches.processes),
        }
    }
}

// Written out because serde's `flatten` loses the path to a mistake inside the action.
impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(StepVisitor)
    }
}

struct StepVisitor;

impl<'de> Visitor<'de> for StepVisitor {
    type Value = Step;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a step")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Step, A::Error> {
        let (mut name, mut when, mut catch, mut action) = (None, None, None, None);
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "name" => name = map.next_value()?,
                "when" => when = map.next_value()?,
                "catch" => catch = map.next_value()?,
                key => Action::choose(&mut action, key, &mut map)?,
            }
        }
        Ok(Step { name, when, catch, action: action.ok_or_else(|| Error::custom("has no action"))? })
    }
}
