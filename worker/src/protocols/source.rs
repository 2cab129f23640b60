//! What the rest of the worker asks of a source.

use std::sync::Arc;

use anyhow::{bail, ensure};
use async_trait::async_trait;
use weir_engine::{message::Message, queue_history::UsedQueues};

use super::former::Left;
use crate::{
    Flow,
    admin::{Output, Ping, Queue, Work},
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

    /// Tests the way to the server, and takes nothing. `None` if `weir ping FLOW` has nothing to test.
    async fn ping(&self, _flow: &Flow) -> Option<Ping> {
        None
    }

    /// Does a job of `weir retries` on the messages that wait at the source. By default it says where they are.
    async fn retries(&self, flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()> {
        let (plan, name) = (&flow.plan, &flow.plan.name);
        ensure!(
            !plan.flow.from.is_synchronous(),
            "flow {name} retries nothing: it hands each failure back to its caller"
        );
        // An ordered flow's retries are all held in the worker.
        match plan.flow.from.where_waiting(plan.into()).filter(|_| !plan.flow.is_ordered()) {
            Some(place) => work.out.note(format!("{place}; `weir messages {name} --status Retry` lists them")).await,
            None => Ok(()),
        }
    }

    /// Does a job of `weir dead-letters`. By default it fails with an error that says where they are.
    async fn dead_letters(&self, flow: &Flow, _work: &mut Work<'_>) -> anyhow::Result<()> {
        let (plan, name) = (&flow.plan, &flow.plan.name);
        let place = match plan.flow.from.where_exhausted(plan.into()) {
            Some(place) => format!("{place}; `weir messages {name} --status Failed` lists them"),
            None => "it hands each failure back to its caller".to_owned(),
        };
        bail!("flow {name} has no dead-letter queue: {place}")
    }

    /// Puts a message in as a sender would, for `weir send` and `weir dead-letters import`. It has an ID, and is not
    /// a copy. `Ok` means that the source has it for good or, if a sender would wait, that the flow is done with it.
    async fn put(&self, flow: &Arc<Flow>, _message: Message, _out: &Output) -> anyhow::Result<()> {
        bail!("the source of flow {} takes no messages from Weir", flow.plan.name)
    }

    /// The source's rows in `weir queues`, other than queues on a MessageBroker.
    async fn queues(&self, _flow: &Flow) -> anyhow::Result<Vec<Queue>> {
        Ok(Vec::new())
    }

    /// Counts the failures that the flow left on this server before an edit. `None` if it cannot be asked now.
    async fn left_in(&self, _flow: &Flow, _former: &UsedQueues) -> Option<Left> {
        None
    }
}
