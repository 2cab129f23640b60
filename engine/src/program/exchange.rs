//! A message on its way through a flow, with all that expressions can see.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use minijinja::Value;

use super::{
    attachments::Attachments,
    calls::{Selection, is_web_page},
    data::{self, Content, Parsed},
    trace::Following,
};
use crate::{
    failure::{Failure, FailureKind},
    message::{Message, Response},
};

#[derive(Clone, Debug)]
pub struct Exchange {
    pub message: Message,
    pub(crate) attachments: Attachments,
    /// From 1.
    pub attempt: u32,
    parsed: Parsed,
    pub(super) properties: BTreeMap<String, Value>,
    pub(super) answer: Option<Answer>,
    pub(super) error: Option<Box<Error>>,
    /// The answer to a caller, once it is fixed because duplicates must get the same.
    pub(super) reply: Option<Arc<Message>>,
    /// The ID that the message arrived with, once a step may have changed it.
    arrived_as: Option<Arc<str>>,
    /// The calls and split parts that lead to the running step.
    pub(super) trail: Vec<u64>,
    /// The split part that is running, as it began.
    pub(super) part: Option<Bytes>,
    /// How many splits it is a part of.
    pub(super) depth: u8,
    /// It may hold something from a call's answer, which need not be the same on a retry.
    pub(super) follows_answer: bool,
    /// It is in a loop's round, with no split between that and the running step.
    pub(super) is_in_round: bool,
    /// A call has deleted or replaced something, which may undo what an earlier attempt did after it.
    pub(super) has_reset: bool,
    /// What its `store.select` steps have given.
    pub(super) selections: Vec<Arc<Selection>>,
    /// Set while someone traces the message.
    pub(super) following: Option<Box<Following>>,
}

#[derive(Clone, Debug)]
pub(super) struct Answer {
    pub response: Arc<Response>,
    /// Those of an entry of the store.
    pub attachments: Attachments,
    parsed: Parsed,
    /// The call changes something, and would do so again on a retry.
    has_effect: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Error {
    pub failure: Failure,
    pub part: Option<Bytes>,
    pub answer: Option<Answer>,
    /// It is that of a `catch`, and not of a handler.
    pub is_caught: bool,
}

impl Exchange {
    pub fn new(mut message: Message, attempt: u32) -> Self {
        Self {
            attachments: Attachments::take_from(&mut message),
            message,
            attempt,
            parsed: Parsed::default(),
            properties: BTreeMap::new(),
            answer: None,
            error: None,
            reply: None,
            arrived_as: None,
            trail: Vec::new(),
            part: None,
            depth: 0,
            follows_answer: false,
            is_in_round: false,
            has_reset: false,
            selections: Vec::new(),
            following: None,
        }
    }

    /// `parsed` is what is known of this message's body.
    pub fn knowing(message: Message, attempt: u32, parsed: Parsed) -> Self {
        Self { parsed, ..Self::new(message, attempt) }
    }

    /// Readies a failed exchange for a handler: the message as it arrived, its properties, and `error`.
    pub fn rewind(&mut self, arrived: &Message, error: &Failure) {
        let error = Error::new(error.clone(), self.part.clone());
        *self = Self {
            properties: std::mem::take(&mut self.properties),
            error: Some(error.into()),
            trail: std::mem::take(&mut self.trail),
            part: self.part.take(),
            following: self.following.take(),
            ..Self::new(arrived.clone(), self.attempt)
        };
    }

    /// The body as text, JSON or XML.
    pub fn content(&self) -> Content<'_> {
        Content { message: &self.message, parsed: &self.parsed }
    }

    /// The last call's answer.
    pub fn response(&self) -> Option<&Arc<Response>> {
        self.answer.as_ref().map(|answer| &answer.response)
    }

    pub fn set_response(&mut self, response: impl Into<Arc<Response>>) {
        self.answer = Some(Answer::new(response.into()));
        self.follows_answer = true;
    }

    /// For an entry of the store, which may have attachments.
    pub(super) fn set_stored_response(&mut self, mut response: Response) -> Result<(), Failure> {
        let attachments = Attachments::take_from(&mut response.message);
        attachments.check()?;
        self.answer = Some(Answer { attachments, ..Answer::new(response.into()) });
        self.follows_answer = true;
        Ok(())
    }

    pub(super) fn set_http_response(&mut self, response: Response, method: &http::Method) {
        self.has_reset |= [http::Method::DELETE, http::Method::PUT].contains(method);
        self.answer = Some(Answer { has_effect: !method.is_safe(), ..Answer::new(response.into()) });
        self.follows_answer = true;
    }

    /// For a failure that no call had, but that the last answer may explain.
    pub(super) fn quoting_answer(&self, failure: Failure) -> Failure {
        let caught = self.error.as_ref().and_then(|error| error.answer.as_ref());
        let answer = caught.or(self.answer.as_ref()).filter(|_| failure.target.is_none());
        Failure { words: answer.map(|answer| answer.content().lossy_text()).or(failure.words), ..failure }
    }

    /// Makes a failure to read the last answer permanent, if a retry would repeat a call that has had its effect.
    pub(super) fn guard_effect(&self, failure: Failure) -> Failure {
        let failure =
            if failure.bad_answer && failure.step.is_empty() { self.quoting_answer(failure) } else { failure };
        let is_retried = failure.bad_answer && failure.kind == FailureKind::Ordinary && failure.target.is_none();
        match self.answer.as_ref().filter(|answer| is_retried && answer.has_effect && failure.step.is_empty()) {
            Some(answer) if !is_web_page(&answer.response.message) => failure.after_effect(),
            _ => failure,
        }
    }

    pub fn property(&self, name: &str) -> Option<&Value> {
        self.properties.get(name)
    }

    /// The flow's properties, as JSON.
    pub fn properties_json(&self) -> String {
        data::json::to_string(&data::map(self.properties.clone()))
    }

    pub(super) fn arrival_id(&self) -> Cow<'_, str> {
        self.arrived_as.as_deref().map_or_else(|| self.message.id().into(), Cow::Borrowed)
    }

    /// The message, for changes to its headers.
    pub(super) fn headers_mut(&mut self) -> &mut Message {
        self.arrived_as.get_or_insert_with(|| self.message.id().into());
        &mut self.message
    }

    pub(super) fn set_header(&mut self, name: &str, value: &Value) -> Result<(), Failure> {
        let result = self.headers_mut().set_header(name, data::to_header(value));
        result.map_err(|error| Failure::permanent(error.to_string()))
    }

    /// Also drops the headers that described the old body.
    pub(super) fn set_body(&mut self, body: impl Into<Bytes>, content_type: &str) {
        self.message.set_body(body);
        self.message.remove_header("Content-Encoding");
        if content_type.is_empty() || self.message.set_header("Content-Type", content_type).is_err() {
            self.message.remove_header("Content-Type");
        }
        self.parsed = Parsed::default();
    }
}

impl Answer {
    pub fn new(response: Arc<Response>) -> Self {
        Self { response, attachments: Attachments::default(), parsed: Parsed::default(), has_effect: false }
    }

    pub fn content(&self) -> Content<'_> {
        Content { message: &self.response.message, parsed: &self.parsed }
    }
}

impl Error {
    pub fn new(failure: Failure, part: Option<Bytes>) -> Self {
        Self { answer: failure.response.clone().map(Answer::new), failure, part, is_caught: false }
    }

    pub fn fields(&self) -> Value {
        let (Failure { step, kind, .. }, message) = (&self.failure, &self.failure.to_string());
        let fields = [("step", step.as_str()), ("message", message), ("kind", kind.name())];
        let part = self.part.as_ref().map_or(().into(), |part| String::from_utf8_lossy(part).into());
        let fields = fields.map(|(name, value)| (name, value.into())).into_iter().chain([("part", part)]);
        data::map(fields.map(|(name, value)| (name.to_owned(), value)))
    }
}
