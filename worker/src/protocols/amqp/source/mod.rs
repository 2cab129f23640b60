//! The `amqp` source: a queue, and the retry queue beside it.

mod arrival;
mod checks;
pub mod former;
mod intake;
mod keepers;
mod locks;
mod near_limit;
mod receipt;
mod refusals;
mod renewal;
mod returns;
mod sharing;
mod upkeep;
mod waiting;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub use arrival::read;
use async_trait::async_trait;
pub use waiting::{delay_queues, is_delay_queue};
use weir_engine::{message::Message, owner::Owner};

use super::{client::AmqpFaultKind, monitor};
use crate::{
    Backoff, Flow,
    admin::{Output, Queue, Work},
    health::SourceState,
    protocols::Source,
};

/// A link that lasted this long was healthy, so the next try need not wait for long.
const STEADY: Duration = Duration::from_secs(5);

pub struct QueueSource;

#[async_trait]
impl Source for QueueSource {
    async fn run(&self, flow: &Arc<Flow>) {
        let (Some(broker), Some(queues)) = (flow.adapters.brokers.source(), flow.plan.queues()) else { return };
        let refusals = Arc::new(refusals::Refusals::default());
        let mut backoff = Backoff::default();
        while !flow.stop.is_cancelled() {
            let began = Instant::now();
            let Err(fault) = intake::consume(flow, broker, &queues, &refusals).await else { return };
            flow.health.source(match fault.kind {
                AmqpFaultKind::Taken => SourceState::Standby,
                _ => SourceState::Failed(fault.cause),
            });
            if began.elapsed() > STEADY {
                backoff.reset();
            }
            flow.stop.run_until_cancelled(backoff.wait()).await;
        }
    }

    /// Replayed dead letters and retries that are due count too.
    async fn backlog(&self, flow: &Flow) -> Option<u64> {
        let (connection, queues) = (flow.adapters.brokers.source()?.connection().await.ok()?, flow.plan.queues()?);
        let at_source = connection.depth(&queues.source).await.ok()??;
        Some(at_source + connection.ready(&queues.retry).await.ok().flatten().unwrap_or(0))
    }

    async fn put(&self, flow: &Arc<Flow>, message: Message, _: &Output) -> anyhow::Result<()> {
        monitor::put::run(flow, &message).await
    }

    async fn retries(&self, flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()> {
        monitor::waiting::run(flow, work).await
    }

    /// They are listed with the other queues on its broker.
    async fn queues(&self, _: &Flow) -> anyhow::Result<Vec<Queue>> {
        Ok(Vec::new())
    }

    async fn dead_letters(&self, flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()> {
        monitor::dead_letters::run(flow, work).await
    }
}

/// What the flow writes into its copies.
pub fn owner(flow: &Flow) -> Owner {
    let source = flow.plan.queues().map(|queues| queues.source).unwrap_or_default();
    Owner { namespace: flow.plan.namespace.clone(), flow: flow.plan.name.clone(), source }
}
