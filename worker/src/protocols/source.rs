//! What the rest of the worker asks of a source.

use std::sync::Arc;

use async_trait::async_trait;
use weir_engine::{message::Message, queue_history::UsedQueues};

use super::former::Left;
use crate::{
    Flow,
    admin::{Output, Ping, Queue, Role, Work},
};

/// Where a flow's messages come from. Only [`Self::run`] consumes; an idle worker calls the other methods alone.
#[async_trait]
pub trait Source: Send + Sync {
    /// Consumes until the flow stops, and keeps the flow's health informed. Each message goes to
    /// [`crate::run::dispatch`] with a receipt, or to [`crate::run::answer`] if a caller waits for the result.
    async fn run(&self, flow: &Arc<Flow>);

    /// The number of messages that wait at the source, where it can tell.
    async fn backlog(&self, _flow: &Flow) -> Option<u64> {
        None
    }

    /// How many workers can have messages at once, as of the last [`Self::backlog`]. `None` if any number can.
    fn most_workers(&self) -> Option<u32> {
        None
    }

    /// Tests the way to the server, and takes nothing. `None` if `weir ping FLOW` has nothing to test.
    async fn ping(&self, _flow: &Flow) -> Option<Ping> {
        None
    }

    /// Does a job of `weir retries` on the messages that wait at the source, and not in a worker.
    async fn retries(&self, flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()>;

    /// Does a job of `weir dead-letters`.
    async fn dead_letters(&self, flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()>;

    /// Puts a message in as a sender would, for `weir send` and `weir dead-letters import`. It has an ID, and is not
    /// a copy. `Ok` means that the source has it for good or, if a sender would wait, that the flow is done with it.
    async fn put(&self, flow: &Arc<Flow>, message: Message, out: &Output) -> anyhow::Result<()>;

    /// Where its backlog, its retries and its dead letters are, and how many, other than on a MessageBroker.
    async fn queues(&self, flow: &Flow) -> anyhow::Result<Vec<Queue>>;

    /// Counts the failures that the flow left on this server before an edit. `None` if it cannot be asked now.
    async fn left_in(&self, _flow: &Flow, _former: &UsedQueues) -> Option<Left> {
        None
    }
}

impl Queue {
    /// One that is not on a MessageBroker.
    pub(super) fn at_source(name: &str, role: Role, depth: Option<u64>) -> Self {
        Self { broker: None, name: name.to_owned(), role, depth, missing: false }
    }
}
