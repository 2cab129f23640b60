//! The `kafka` source: a topic, and the topics of its retries and replays.

mod bookmarks;
mod copy;
mod group;
mod ledger;
mod marks;
mod monitor;
mod probe;
mod reader;
mod receipt;
mod stranded;
mod topics;
mod withdrawal;

use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use async_trait::async_trait;
use jiff::Timestamp;
use monitor::{Kind, Monitor};
use parking_lot::Mutex;
use rdkafka::ClientConfig;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;
use topics::{Available, Role, Topics};
use weir_engine::{
    failure::Failure,
    message::Message,
    plan::Plan,
    queue_history::UsedQueues,
    spec::{Fate, KafkaSource},
};

use super::client::{Cluster, Keeping};
use crate::{
    Backoff, Flow,
    admin::{Output, Ping, Queue, Work},
    health::{Effect, Health, SourceState, Trouble},
    protocols::{Source, former::Left},
};

const CHECK_EVERY: Duration = Duration::from_secs(3);
/// A retry stays this much longer than the longest wait, in case the flow is suspended meanwhile.
const RETRY_GRACE: Duration = Duration::from_secs(30 * 86_400);
/// The flow is Degraded for this long after it has found records missing. The note stays.
const LOSS_SHOWN_FOR: Duration = Duration::from_secs(86_400);

/// What the reader's thread and the receipts share.
struct Shared {
    cluster: Arc<Cluster>,
    topics: Topics,
    retry_keeping: Keeping,
    health: Health,
    /// The client has joined the group.
    is_member: Arc<AtomicBool>,
    /// A client has asked for an offset that its partition does not hold.
    out_of_range: AtomicBool,
    /// Another flow's retry has gone to that flow's own topic.
    passed_on: Notify,
    /// By topic, how many records retention has removed unread.
    removed: Mutex<BTreeMap<String, i64>>,
    loss: Mutex<Option<(Instant, Trouble)>>,
}

/// The health of one client, as its thread reports it.
#[derive(Default)]
struct Report {
    joined: CancellationToken,
    last_error: Mutex<Option<(Instant, String)>>,
    changed: Notify,
    /// Ends the client. Unless the flow is stopping, a new one follows.
    quit: CancellationToken,
    /// It ends because records that it has read may have been removed.
    records_are_gone: AtomicBool,
    /// It has appeared since the client subscribed.
    replay_topic_is_new: AtomicBool,
    fatal: Mutex<Option<Failure>>,
}

impl Report {
    fn fail(&self, failure: Failure) {
        *self.fatal.lock() = Some(failure);
        self.quit.cancel();
    }
}

impl Shared {
    fn report_removed(&self, topic: &str, count: i64) {
        let mut removed = self.removed.lock();
        *removed.entry(topic.to_owned()).or_default() += count;
        let counts: Vec<_> = removed.iter().map(|(topic, count)| format!("{count} of topic {topic}")).collect();
        let (counts, now) = (counts.join(" and "), Timestamp::now());
        let message = format!("records were removed unread, by retention or by hand: up to {counts}, as of {now:.0}");
        self.health.note("removed records", Some(message.clone()));
        *self.loss.lock() = Some((Instant::now(), self.health.trouble(Effect::Degraded, "RecordsLost", message)));
    }

    fn report_bookmarks(&self, failure: Option<Failure>) {
        let risk = "after a stop that outlasts offsets.retention.minutes, the whole topic would run again";
        self.health.note("offsets topic", failure.map(|failure| format!("{risk}: {failure}")));
    }
}

fn retry_retention(plan: &Plan) -> Duration {
    plan.policy.backoff.max.0 * 2 + RETRY_GRACE
}

pub struct TopicSource {
    spec: KafkaSource,
    monitor: OnceLock<Monitor>,
    is_member: Arc<AtomicBool>,
}

impl TopicSource {
    pub fn new(spec: &KafkaSource) -> Self {
        Self { spec: spec.clone(), monitor: OnceLock::new(), is_member: Arc::default() }
    }

    fn monitor(&self, flow: &Flow) -> &Monitor {
        self.monitor.get_or_init(|| Monitor::new(flow, &self.spec, &self.is_member))
    }
}

#[async_trait]
impl Source for TopicSource {
    async fn run(&self, flow: &Arc<Flow>) {
        let spec = &self.spec;
        let source = Arc::new(Shared {
            cluster: Cluster::new(&spec.cluster, &flow.settings.secrets).into(),
            topics: Topics::of(&flow.plan, spec),
            retry_keeping: Keeping::For(retry_retention(&flow.plan)),
            health: flow.health.clone(),
            is_member: self.is_member.clone(),
            out_of_range: false.into(),
            passed_on: Notify::new(),
            removed: Mutex::default(),
            loss: Mutex::default(),
        });
        let consuming = async {
            let mut backoff = Backoff::default();
            while !flow.stop.is_cancelled() {
                if let Err(failure) = consume(flow, &source).await {
                    flow.health.source(SourceState::Failed(failure.message));
                    flow.stop.run_until_cancelled(backoff.wait()).await;
                }
            }
        };
        tokio::join!(consuming, flow.stop.run_until_cancelled(stranded::watch_group(&source)));
    }

    async fn backlog(&self, flow: &Flow) -> Option<u64> {
        self.monitor(flow).lag().await
    }

    fn most_workers(&self) -> Option<u32> {
        self.monitor.get()?.partitions()
    }

    async fn ping(&self, flow: &Flow) -> Option<Ping> {
        Some(Cluster::new(&self.spec.cluster, &flow.settings.secrets).ping(&self.spec.topic).await)
    }

    async fn retries(&self, flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()> {
        self.monitor(flow).run(flow, Kind::Retries, work).await
    }

    async fn dead_letters(&self, flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()> {
        self.monitor(flow).run(flow, Kind::DeadLetters, work).await
    }

    async fn put(&self, flow: &Arc<Flow>, message: Message, _: &Output) -> anyhow::Result<()> {
        self.monitor(flow).put(&message).await
    }

    async fn queues(&self, flow: &Flow) -> anyhow::Result<Vec<Queue>> {
        self.monitor(flow).queues().await
    }

    async fn left_in(&self, flow: &Flow, former: &UsedQueues) -> Option<Left> {
        self.monitor(flow).left_in(former).await
    }
}

/// Runs one client. Returns `Ok` when the flow stops, or when a change to a Secret or a topic calls for a new one.
async fn consume(flow: &Arc<Flow>, source: &Arc<Shared>) -> Result<(), Failure> {
    let Some(available) = flow.stop.run_until_cancelled(provide_topics(flow, source)).await.transpose()? else {
        return Ok(());
    };
    let config = source.cluster.config()?;
    let report = Arc::new(Report { quit: flow.stop.child_token(), ..Report::default() });
    let reader = reader::Reader::new(flow, source, &config, available, &report)?;
    let (running, ended) = oneshot::channel::<()>();
    // The client blocks, in its rebalance callback above all, so it gets a thread of its own.
    let runtime = tokio::runtime::Handle::current();
    std::thread::spawn(move || {
        let (_running, _runtime) = (running, runtime.enter());
        reader.read();
    });
    report.quit.run_until_cancelled(watch(source, &report, &config, available)).await;
    report.quit.cancel();
    let _ = ended.await;
    source.is_member.store(false, Relaxed);
    report.fatal.lock().take().map_or(Ok(()), Err)
}

/// Keeps the poll status true. Returns when the client is out of date.
async fn watch(source: &Shared, report: &Report, config: &ClientConfig, mut available: Available) {
    // A flow's default group is rarely shared, so it checks less often for a retry topic of its own.
    let looks_every = if source.topics.group == source.topics.owner { 20 } else { 1 };
    for round in 1u64.. {
        let reached = source.cluster.partitions(&source.topics.source).await;
        let recent = report.last_error.lock().clone().filter(|(at, _)| at.elapsed() < CHECK_EVERY * 3);
        if reached.is_ok() && !available.replay {
            available.replay = source.cluster.partitions(source.topics.name(Role::Replay)).await.is_ok();
            report.replay_topic_is_new.store(available.replay, Relaxed);
        }
        match reached.err().map(|error| error.cause).or(recent.map(|(_, cause)| cause)) {
            Some(_) if source.cluster.is_outdated(config) => return,
            Some(cause) => source.health.source(SourceState::Failed(cause)),
            None if report.joined.is_cancelled() => source.health.source(SourceState::Consuming),
            None => {}
        }
        source.loss.lock().take_if(|(since, _)| since.elapsed() > LOSS_SHOWN_FOR);
        let looks = !available.own_retry && round % looks_every == 0;
        if looks && source.cluster.partitions(source.topics.name(Role::OwnRetry)).await.is_ok() {
            return;
        }
        let _ = tokio::time::timeout(CHECK_EVERY, report.changed.notified()).await;
    }
}

async fn provide_topics(flow: &Flow, source: &Shared) -> Result<Available, Failure> {
    let (plan, cluster, topics) = (&flow.plan, &source.cluster, &source.topics);
    let partitions = cluster.partitions(&topics.source).await.map_err(|error| Failure::outage(error.cause))?;
    let dead_letter = async {
        if plan.fate() == Fate::DeadLetter {
            let missing = cluster.provide(&topics.dead_letter, 1, Keeping::ForEver).await.err();
            flow.health
                .note("dead-letter topic", missing.map(|failure| format!("exhausted messages are held: {failure}")));
        }
    };
    let retry = async {
        if plan.flow.is_ordered() {
            return cluster.partitions(&topics.retry).await.is_ok();
        }
        let missing = cluster.provide(&topics.retry, partitions, source.retry_keeping).await.err();
        let note = missing.as_ref().map(|failure| format!("failed messages wait in the worker: {failure}"));
        flow.health.note("retry topic", note);
        missing.is_none()
    };
    let bookmarks = async {
        let provided = cluster.provide(&topics.bookmarks, 1, Keeping::LatestOfEachKey).await;
        source.report_bookmarks(provided.clone().err());
        // A topic that was just made may not show yet.
        if provided.is_ok() { Some(cluster.partitions(&topics.bookmarks).await.unwrap_or(1)) } else { None }
    };
    let exists = |role| async move { cluster.partitions(topics.name(role)).await.is_ok() };
    let ((), retry, bookmarks, own_retry, replay) =
        tokio::join!(dead_letter, retry, bookmarks, exists(Role::OwnRetry), exists(Role::Replay));
    Ok(Available { retry, own_retry, replay, bookmarks })
}
