//! What went wrong between Weir and a broker, in words that are safe to show.
//!
//! A broker's error descriptions can quote logins and messages, so a cause has only its condition.

use std::sync::Arc;

use fe2o3_amqp::{
    connection::{ConnectionStopReason, OpenError},
    link::{
        DetachError, LinkStateError, ReceiverAttachError, RecvError, SendError, SenderAttachError, SessionStopReason,
    },
    session::BeginError,
    transaction::{ControllerSendError, PostError},
    types::{definitions::Error, messaging::Rejected, primitives::Symbol},
};
use weir_engine::failure::{Failure, FailureKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AmqpFaultKind {
    /// The queue or topic does not exist.
    Missing,
    /// This login may not do that.
    Forbidden,
    /// Another consumer has the queue to itself.
    Taken,
    /// The broker will never take this message.
    TooLarge,
    /// The broker did not take this message, and might take another.
    Declined,
    /// The connection or the link is gone, or the broker is full or does not answer.
    Unavailable,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct AmqpFault {
    pub kind: AmqpFaultKind,
    pub cause: String,
    /// The broker's description, for [`Failure::words`].
    pub words: Option<Arc<str>>,
}

impl AmqpFault {
    pub fn new(kind: AmqpFaultKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), words: None }
    }

    pub fn unavailable(cause: impl Into<String>) -> Self {
        Self::new(AmqpFaultKind::Unavailable, cause)
    }

    pub fn no_answer() -> Self {
        Self::unavailable("the broker did not answer in time")
    }

    /// `otherwise` is the kind for a condition that says nothing definite.
    pub(super) fn from_remote(error: &Error, otherwise: AmqpFaultKind) -> Self {
        let condition = serde_json::to_value(&error.condition).unwrap_or_default();
        let condition = condition.as_str().unwrap_or("an unknown error");
        // RabbitMQ 4.3 says why a queue has rejected a message.
        let reason = error.info.as_ref().and_then(|info| info.get(&Symbol::from("reason")));
        match reason.and_then(|reason| serde_json::to_value(reason).ok()).as_ref().and_then(|reason| reason.as_str()) {
            Some("unavailable") => return Self::unavailable("the queue is unavailable"),
            Some("maxlen") => return Self::unavailable("the queue is full"),
            _ => {}
        }
        let kind = match condition {
            "amqp:not-found" | "amqp:resource-deleted" => AmqpFaultKind::Missing,
            "amqp:unauthorized-access" => AmqpFaultKind::Forbidden,
            "amqp:resource-locked" | "amqp:link:stolen" => AmqpFaultKind::Taken,
            "amqp:link:message-size-exceeded" => AmqpFaultKind::TooLarge,
            "amqp:resource-limit-exceeded"
            | "amqp:internal-error"
            | "com.microsoft:server-busy"
            | "com.microsoft:timeout"
            | "com.microsoft:operation-cancelled"
            | "com.microsoft:entity-disabled" => AmqpFaultKind::Unavailable,
            _ => otherwise,
        };
        let words = error.description.as_deref().map(Arc::from);
        Self { words, ..Self::new(kind, format!("the broker answered {condition}")) }
    }

    /// Says what the fault was about: `subject` is `queue orders`, say.
    pub fn about(self, subject: &str, broker: &str) -> Self {
        let cause = match self.kind {
            AmqpFaultKind::Missing => format!("{subject} does not exist on broker {broker}"),
            AmqpFaultKind::Forbidden => format!("broker {broker} does not let this login use {subject}"),
            _ => format!("{subject} on broker {broker}: {}", self.cause),
        };
        Self { cause, ..self }
    }
}

impl From<AmqpFault> for Failure {
    fn from(fault: AmqpFault) -> Self {
        let kind = match fault.kind {
            AmqpFaultKind::TooLarge => FailureKind::Permanent,
            AmqpFaultKind::Declined => FailureKind::Ordinary,
            AmqpFaultKind::Missing | AmqpFaultKind::Forbidden | AmqpFaultKind::Taken | AmqpFaultKind::Unavailable => {
                FailureKind::Outage
            }
        };
        Self { words: fault.words, ..Self::new(kind, fault.cause) }
    }
}

impl From<tokio::time::error::Elapsed> for AmqpFault {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::no_answer()
    }
}

/// Each of the library's errors, with the variants that hold the broker's own error or another of the library's.
macro_rules! from_library {
    ($($error:ident { remote: [$($remote:ident),*], nested: [$($nested:ident),*], else $cause:literal })*) => {$(
        impl From<$error> for AmqpFault {
            fn from(error: $error) -> Self {
                match error {
                    $($error::$remote(error) => Self::from_remote(&error, AmqpFaultKind::Unavailable),)*
                    $($error::$nested(inner) => inner.into(),)*
                    _ => Self::unavailable($cause),
                }
            }
        }
    )*};
}

from_library! {
    OpenError { remote: [RemoteClosedWithError], nested: [], else "the broker closed the connection" }
    ConnectionStopReason { remote: [RemoteClosedWithError], nested: [], else "the connection was lost" }
    BeginError { remote: [RemoteEndedWithError], nested: [ConnectionStopped], else "the broker refused a session" }
    SessionStopReason { remote: [RemoteEndedWithError], nested: [ConnectionStopped], else "the session ended" }
    SenderAttachError { remote: [RemoteClosedWithError], nested: [SessionStopped], else "the broker refused the link" }
    ReceiverAttachError { remote: [RemoteClosedWithError], nested: [SessionStopped], else "the broker refused the link" }
    DetachError {
        remote: [RemoteClosedWithError, RemoteDetachedWithError], nested: [SessionStopped], else "the broker detached the link"
    }
    LinkStateError {
        remote: [RemoteClosedWithError, RemoteDetachedWithError], nested: [SessionStopped], else "the broker detached the link"
    }
    PostError { remote: [], nested: [LinkStateError, Detached], else "the broker gave no outcome" }
    RecvError { remote: [], nested: [LinkStateError], else "the broker broke the protocol" }
}

impl From<ControllerSendError> for AmqpFault {
    fn from(error: ControllerSendError) -> Self {
        match error {
            ControllerSendError::LinkStateError(inner) => inner.into(),
            ControllerSendError::Detached(inner) => inner.into(),
            ControllerSendError::Rejected(Rejected { error: Some(error) }) => {
                Self::from_remote(&error, AmqpFaultKind::Declined)
            }
            _ => Self::new(AmqpFaultKind::Declined, "the broker refused the transaction"),
        }
    }
}

impl From<SendError> for AmqpFault {
    fn from(error: SendError) -> Self {
        match error {
            SendError::LinkStateError(inner) => inner.into(),
            SendError::Detached(inner) => inner.into(),
            _ => Self::new(AmqpFaultKind::Declined, "the broker gave no outcome"),
        }
    }
}
