//! What `weir status`, `weir retries` and `weir dead-letters` see and do in a flow's topics.

mod census;
mod change;
mod inspector;
mod job;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Context;
pub use inspector::Inspector;
use inspector::Untaken;
pub use job::Kind;
use tokio::sync::Mutex;
use weir_engine::{failure::Failure, queue_history::UsedQueues, spec::KafkaSource};

use super::topics::{Role, Topics};
use crate::{
    Flow,
    admin::{self, Queue},
    protocols::{former::Left, kafka::client::Cluster},
};

pub struct Monitor {
    cluster: Arc<Cluster>,
    /// The flow's topics now, and then those that it had on this cluster before edits.
    views: Vec<View>,
    retry_retention: Duration,
    /// Of the source topic, when its lag was last read.
    partitions: AtomicU32,
    /// Jobs that run at the same time change their batches in turn, so that no record is moved twice.
    changing: Mutex<()>,
}

/// An [`Inspector`] for use from async code.
struct View {
    topics: Topics,
    inspector: Arc<Mutex<Inspector>>,
}

impl View {
    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Inspector) -> Result<T, Failure> + Send + 'static,
    ) -> anyhow::Result<T> {
        let mut inspector = self.inspector.clone().lock_owned().await;
        Ok(tokio::task::spawn_blocking(move || question(&mut inspector)).await.context("the worker is stopping")??)
    }

    async fn untaken(&self, topic: &str) -> anyhow::Result<Option<Vec<Untaken>>> {
        let topic = topic.to_owned();
        self.ask(move |inspector| inspector.untaken(&topic)).await
    }

    async fn queue(&self, topic: &str, role: admin::Role) -> anyhow::Result<Queue> {
        let parts = self.untaken(topic).await?;
        let missing = parts.is_none();
        let depth = match parts {
            Some(parts) if parts.iter().any(|it| it.unreachable > 0) => None,
            Some(parts) if role == admin::Role::Source => Some(parts.iter().map(Untaken::count).sum()),
            Some(parts) => self.ask(move |inspector| inspector.count(&parts)).await?,
            None => None,
        };
        Ok(Queue { missing, ..Queue::at_source(topic, role, depth) })
    }
}

impl Monitor {
    pub fn new(flow: &Flow, spec: &KafkaSource, is_member: &Arc<AtomicBool>) -> Self {
        let cluster = Arc::new(Cluster::new(&spec.cluster, &flow.settings.secrets));
        let current = Topics::of(&flow.plan, spec);
        let former = flow.plan.former_queues.iter().filter(|it| it.broker == spec.cluster.url);
        let former: Vec<_> = former.filter_map(|it| current.former(it)).collect();
        let view = |topics: Topics| View {
            inspector: Mutex::new(Inspector::new(&cluster, topics.clone(), is_member)).into(),
            topics,
        };
        let views = [current].into_iter().chain(former).map(view).collect();
        let retry_retention = super::retry_retention(&flow.plan);
        Self { cluster, views, retry_retention, partitions: 0.into(), changing: Mutex::default() }
    }

    fn topics(&self) -> &Topics {
        &self.views[0].topics
    }

    /// Each topic of this kind once, the current ones first.
    fn topics_of(&self, kind: Kind) -> Vec<(&View, String)> {
        let mut all: Vec<(&View, String)> = Vec::new();
        for view in &self.views {
            let names = match kind {
                Kind::Retries => Role::COPIES.map(|role| view.topics.name(role)).to_vec(),
                Kind::DeadLetters => vec![view.topics.dead_letter.as_str()],
            };
            for name in names {
                if all.iter().all(|(_, known)| known != name) {
                    all.push((view, name.to_owned()));
                }
            }
        }
        all
    }

    /// The group's, without the records that its workers have taken.
    pub async fn lag(&self) -> Option<u64> {
        let parts = self.views[0].untaken(&self.topics().source).await.ok()??;
        self.partitions.store(parts.len() as u32, Relaxed);
        Some(parts.iter().map(Untaken::count).sum())
    }

    pub fn partitions(&self) -> Option<u32> {
        Some(self.partitions.load(Relaxed)).filter(|count| *count > 0)
    }

    pub async fn queues(&self) -> anyhow::Result<Vec<Queue>> {
        let current = self.topics();
        let mut queues = vec![self.views[0].queue(&current.source, admin::Role::Source).await?];
        for (kind, role) in [(Kind::Retries, admin::Role::Retry), (Kind::DeadLetters, admin::Role::DeadLetter)] {
            for (view, topic) in self.topics_of(kind) {
                let queue = view.queue(&topic, role).await?;
                let is_main = topic == current.retry || topic == current.dead_letter;
                queues.extend((is_main || !queue.missing && queue.depth != Some(0)).then_some(queue));
            }
        }
        Ok(queues)
    }

    pub async fn left_in(&self, former: &UsedQueues) -> Option<Left> {
        let is_it = |view: &&View| view.topics.retry == former.retry && view.topics.dead_letter == former.dead_letter;
        let count = |inspector: &mut Inspector| {
            let topics = inspector.topics.clone();
            let mut left = Left { retries: 0, dead_letters: inspector.count_all(&topics.dead_letter)? };
            for topic in Role::COPIES.map(|role| topics.name(role)) {
                left.retries += inspector.count_stranded(topic)?;
            }
            Ok(left)
        };
        let view = self.views.iter().find(is_it)?;
        view.ask(count).await.ok()
    }
}
