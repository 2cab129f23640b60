//! The `kafka` source: a topic, and the retry topic of its consumer group.

mod ledger;
mod reader;
mod receipt;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;
use weir_engine::{
    failure::Failure,
    plan::Plan,
    spec::{Fate, KafkaSource},
};

use crate::{Backoff, Flow, health::SourceState, kafka::Cluster};

const CHECK_EVERY: Duration = Duration::from_secs(3);
/// A retry stays this much longer than the longest wait, in case the flow is suspended meanwhile.
const RETRY_GRACE: Duration = Duration::from_secs(30 * 86_400);

/// What the reader's thread and the receipts share.
struct Source {
    cluster: Cluster,
    servers: String,
    topics: Topics,
}

/// What a flow reads and writes as its own, and the consumer group that it reads in.
pub struct Topics {
    group: String,
    source: String,
    pub retry: String,
    pub dead_letter: String,
}

impl Topics {
    pub fn of(plan: &Plan, spec: &KafkaSource) -> Self {
        let group = spec.group.clone().unwrap_or_else(|| format!("{}.{}", plan.namespace, plan.name));
        Self {
            // Each group has its own, or one flow would run another's retries.
            retry: format!("{}.{group}.retry", spec.topic),
            dead_letter: plan.policy.dead_letter_queue(&spec.topic),
            source: spec.topic.clone(),
            group,
        }
    }
}

/// What the reader's thread has to say of its health.
#[derive(Default)]
struct Report {
    joined: CancellationToken,
    last_error: Mutex<Option<(Instant, String)>>,
    changed: Notify,
}

pub async fn run(flow: &Arc<Flow>) {
    let Some(spec) = &flow.plan.flow.from.kafka else { return };
    let source = Arc::new(Source {
        cluster: Cluster::new(&spec.cluster, &flow.settings.secrets),
        servers: spec.cluster.servers().to_owned(),
        topics: Topics::of(&flow.plan, spec),
    });
    let mut backoff = Backoff::default();
    while !flow.stop.is_cancelled() {
        if let Err(failure) = consume(flow, &source).await {
            flow.health.source(SourceState::Failed(failure.message));
            flow.stop.run_until_cancelled(backoff.wait()).await;
        }
    }
}

/// Returns `Ok` when the flow stops, or when a Secret has changed and the consumer needs it.
async fn consume(flow: &Arc<Flow>, source: &Arc<Source>) -> Result<(), Failure> {
    let Some(retries) = flow.stop.run_until_cancelled(provide_topics(flow, source)).await.transpose()? else {
        return Ok(());
    };
    let config = source.cluster.config()?;
    let (report, quit) = (Arc::new(Report::default()), flow.stop.child_token());
    let reader = reader::Reader::new(flow, source, &config, retries, &report)?;
    let (running, ended) = oneshot::channel::<()>();
    // The client blocks, in its rebalance callback above all, so it gets a thread of its own.
    let (runtime, until) = (tokio::runtime::Handle::current(), quit.clone());
    std::thread::spawn(move || {
        let (_running, _runtime) = (running, runtime.enter());
        reader.read(&until);
    });
    quit.run_until_cancelled(async {
        loop {
            let recent = |(at, _): &(Instant, String)| at.elapsed() < CHECK_EVERY * 3;
            let reached = source.cluster.partitions(&source.topics.source).await;
            let error = reached.err().map(|error| error.cause).or(report
                .last_error
                .lock()
                .clone()
                .filter(recent)
                .map(|it| it.1));

            match error {
                Some(_) if source.cluster.is_outdated(&config) => return,
                Some(cause) => flow.health.source(SourceState::Failed(cause)),
                None if report.joined.is_cancelled() => flow.health.source(SourceState::Consuming),
                None => {}
            }
            let _ = tokio::time::timeout(CHECK_EVERY, report.changed.notified()).await;
        }
    })
    .await;
    quit.cancel();
    let _ = ended.await;
    Ok(())
}

/// Says whether there is a retry topic.
async fn provide_topics(flow: &Flow, source: &Source) -> Result<bool, Failure> {
    let (plan, cluster) = (&flow.plan, &source.cluster);
    let partitions = cluster.partitions(&source.topics.source).await.map_err(|error| Failure::outage(error.cause))?;
    if plan.fate() == Fate::DeadLetter {
        let missing = cluster.provide(&source.topics.dead_letter, 1, None).await.err();
        flow.health.note("dead-letter topic", missing.map(|failure| format!("exhausted messages are held: {failure}")));
    }
    if plan.flow.is_ordered() {
        return Ok(cluster.partitions(&source.topics.retry).await.is_ok());
    }
    let retention = plan.policy.backoff.max.0 * 2 + RETRY_GRACE;
    let missing = cluster.provide(&source.topics.retry, partitions, Some(retention)).await.err();
    flow.health
        .note("retry topic", missing.as_ref().map(|failure| format!("failed messages wait in the worker: {failure}")));
    Ok(missing.is_none())
}
