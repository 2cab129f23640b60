//! The source of a called flow. Its callers' workers run its steps, so only commands ever meet this.

use std::sync::Arc;

use anyhow::bail;
use async_trait::async_trait;
use weir_engine::message::Message;

use super::Source;
use crate::{
    Flow,
    admin::{Output, Queue, Work},
};

pub struct Called;

#[async_trait]
impl Source for Called {
    async fn run(&self, flow: &Arc<Flow>) {
        flow.stop.cancelled().await;
    }

    async fn retries(&self, flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()> {
        self.dead_letters(flow, work).await
    }

    async fn dead_letters(&self, flow: &Flow, _: &mut Work<'_>) -> anyhow::Result<()> {
        bail!("flow {} runs within its callers, and their messages stay theirs; ask one of them", flow.plan.name)
    }

    async fn put(&self, flow: &Arc<Flow>, _: Message, _: &Output) -> anyhow::Result<()> {
        bail!("flow {} runs within its callers; send the message to one of them", flow.plan.name)
    }

    async fn queues(&self, _: &Flow) -> anyhow::Result<Vec<Queue>> {
        Ok(Vec::new())
    }
}
