//! Why an attempt did not succeed.

use std::{fmt, sync::Arc, time::Duration};

use crate::message::{CannotSchedule, Response};

/// The longest error text that goes into a dead letter, a status or a log line.
const LONGEST_TEXT: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// No retry can help.
    Permanent,
    /// The target is down, and would fail any message.
    Outage,
    Ordinary,
}

impl FailureKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Permanent => "permanent",
            Self::Outage => "outage",
            Self::Ordinary => "ordinary",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: FailureKind,
    /// Names the host and the cause. It reaches statuses and logs, so it holds no credential and no content.
    pub message: String,
    /// The failing step's name; empty if no step failed.
    pub step: String,
    /// The part, branch or round that failed: `part 2 of round 3`.
    pub place: Option<Arc<String>>,
    /// Who was called, as [`crate::program::calls::Call::target`] names it.
    pub target: Option<Arc<str>>,
    /// The back end's answer, for `error.status` and `error.body`.
    pub response: Option<Arc<Response>>,
    /// What a target with no such answer said, such as a mail server. Only [`crate::answer`] reads it.
    pub words: Option<Arc<str>>,
    pub retry_after: Option<Duration>,
    /// A call was answered, but the answer is of no use. The message is not to blame.
    pub bad_answer: bool,
    /// An outage that the message itself may have caused, such as a timeout or HTTP 403.
    pub is_doubtful: bool,
    /// False if the call was not made, because its target is paused.
    pub was_tried: bool,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl AsRef<str>) -> Self {
        let message = one_line(message.as_ref());
        Self {
            kind,
            message,
            step: String::new(),
            place: None,
            target: None,
            response: None,
            words: None,
            retry_after: None,
            bad_answer: false,
            is_doubtful: false,
            was_tried: true,
        }
    }

    pub fn permanent(message: impl AsRef<str>) -> Self {
        Self::new(FailureKind::Permanent, message)
    }

    pub fn outage(message: impl AsRef<str>) -> Self {
        Self::new(FailureKind::Outage, message)
    }

    pub fn doubtful(message: impl AsRef<str>) -> Self {
        Self { is_doubtful: true, ..Self::outage(message) }
    }

    pub fn untried(message: impl AsRef<str>) -> Self {
        Self { was_tried: false, ..Self::outage(message) }
    }

    pub fn ordinary(message: impl AsRef<str>) -> Self {
        Self::new(FailureKind::Ordinary, message)
    }

    pub fn of_bad_answer(self) -> Self {
        Self { bad_answer: true, ..self }
    }

    /// For a bad answer to a call that has had its effect, which a retry would have again.
    pub fn after_effect(self) -> Self {
        let message = format!("{}; the call is not repeated, since the back end has carried it out", self.message);
        Self { kind: FailureKind::Permanent, message, ..self }
    }

    /// Names a part, branch or round around those that are named already.
    pub fn within(self, outer: &str) -> Self {
        let place = self.place.as_ref().map_or_else(|| outer.to_owned(), |inner| format!("{inner} of {outer}"));
        Self { place: Some(place.into()), ..self }
    }

    /// Names the step, unless one further in is named already.
    pub fn in_step(mut self, step: &str) -> Self {
        if self.step.is_empty() {
            self.step = step.to_owned();
        }
        self
    }
}

impl From<CannotSchedule> for Failure {
    fn from(error: CannotSchedule) -> Self {
        Self::permanent(error.to_string())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)?;
        self.place.iter().try_for_each(|place| write!(out, " ({place})"))
    }
}

impl std::error::Error for Failure {}

fn one_line(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_TEXT)].replace(char::is_control, " ")
}
