//! The `http` and `soap` sources.

mod auth;
mod connection;
mod endpoint;
mod jwt;
mod port;
mod put;
mod signature;

use std::{sync::Arc, time::Duration};

use anyhow::bail;
use async_trait::async_trait;
use endpoint::Endpoint;
use tokio_util::sync::CancellationToken;
use weir_engine::{message::Message, spec::HttpSource};

use crate::{
    Backoff, Flow,
    admin::{Output, Queue, Work},
    health::SourceState,
    protocols::Source,
};

/// How soon the status shows that a Secret has gone or become unusable.
const CHECK_EVERY: Duration = Duration::from_secs(2);

/// How long a stopping worker still takes requests on open connections. A caller cannot know that a connection is about
/// to close, so closing it at once would break the request that is on its way.
const LAST_REQUESTS: Duration = Duration::from_secs(5);

/// Ends once the time for last requests is over.
async fn closing(stop: &CancellationToken) {
    stop.cancelled().await;
    Box::pin(tokio::time::sleep(LAST_REQUESTS)).await;
}

pub struct Listener(pub HttpSource);

#[async_trait]
impl Source for Listener {
    /// Serves until the flow stops and every request in progress is answered.
    async fn run(&self, flow: &Arc<Flow>) {
        let Self(source) = self;
        let (endpoint, mut backoff) = (Arc::new(Endpoint::new(flow, source)), Backoff::default());
        let port = loop {
            match port::join(&endpoint) {
                Ok(port) => break port,
                Err(cause) => flow.health.source(SourceState::Failed(cause)),
            }
            if flow.stop.run_until_cancelled(backoff.wait()).await.is_none() {
                return;
            }
        };
        let watch = async {
            loop {
                let usable = port.check().and(endpoint.auth.check().await);
                flow.health
                    .source(usable.map_or_else(|it| SourceState::Failed(it.message), |()| SourceState::Consuming));
                tokio::time::sleep(CHECK_EVERY).await;
            }
        };
        flow.stop.run_until_cancelled(watch).await;
        port.closed().await;
        endpoint.drain().await;
    }

    async fn retries(&self, flow: &Flow, _: &mut Work<'_>) -> anyhow::Result<()> {
        bail!("flow {} retries nothing: it hands each failure back to its caller", flow.plan.name)
    }

    async fn dead_letters(&self, flow: &Flow, _: &mut Work<'_>) -> anyhow::Result<()> {
        bail!("flow {} has no dead-letter queue: it hands each failure back to its caller", flow.plan.name)
    }

    async fn queues(&self, _: &Flow) -> anyhow::Result<Vec<Queue>> {
        Ok(Vec::new())
    }

    async fn put(&self, flow: &Arc<Flow>, message: Message, out: &Output) -> anyhow::Result<()> {
        put::run(flow, &self.0, message, out).await
    }
}
