//! What a scan needs to know of the messages that a job is about.

use weir_engine::message::Message;

use crate::{
    admin::{Entry, Work},
    protocols::amqp::client::QueueKind,
};

/// What the messages of a queue are, and what a change does to them.
pub trait Subject: Send {
    /// `None` for a message that the job must leave alone.
    fn describe(&mut self, message: &Message, queue: &str) -> Option<Entry>;

    /// The message as its flow would see it.
    fn original(&self, message: &Message) -> Message;

    /// Fails if the job's correction does not fit the message.
    fn change(&self, message: &Message, work: &Work<'_>) -> anyhow::Result<Change<'_>>;
}

pub enum Change<'a> {
    /// The moves of one job all go to the same queue.
    Move(Box<Message>, &'a str, QueueKind<'a>),
    Delete,
    /// It is already as the job would make it.
    None,
}

impl<'a> Change<'a> {
    pub(super) fn copy(&self) -> Option<&Message> {
        if let Self::Move(copy, ..) = self { Some(copy) } else { None }
    }

    pub(super) fn destination(&self) -> Option<(&'a str, QueueKind<'a>)> {
        if let Self::Move(_, queue, kind) = self { Some((queue, *kind)) } else { None }
    }
}
