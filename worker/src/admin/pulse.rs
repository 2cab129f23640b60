//! What one worker is doing at this moment.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use weir_engine::{plan::Plan, status::WorkerStatus};

use crate::{
    Flow,
    digest::{digest, hex},
    observe::Counters,
    protocols::brokers,
};

/// Each message that the worker has taken from its source is in exactly one of `prefetched`, `in_progress` and `held`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pulse {
    pub name: String,
    pub status: WorkerStatus,
    /// See [`Self::source_digest`].
    pub source: String,
    /// In line for a free slot, or for their turn in an ordered flow.
    pub prefetched: u64,
    pub in_progress: u64,
    /// Those that `weir retries` lists.
    pub held: u64,
    /// The connections that are open, by MessageBroker.
    pub connections: BTreeMap<String, u32>,
    pub counters: Counters,
}

impl Pulse {
    pub(super) fn of(flow: &Flow) -> Self {
        Self {
            name: flow.settings.worker.clone(),
            status: flow.health.status(),
            source: Self::source_digest(&flow.plan),
            prefetched: prefetched(flow) as u64,
            in_progress: flow.observer.in_progress() as u64,
            held: flow.runner.held.total() as u64,
            connections: brokers::open_connections(flow),
            counters: flow.observer.counters(),
        }
    }

    /// Equal for two versions of a flow that take the same messages.
    pub fn source_digest(plan: &Plan) -> String {
        let broker = plan.flow.from.broker().and_then(|name| plan.brokers.get(name));
        hex(&digest([json!([plan.flow.from, plan.flow.store, broker]).to_string()])[..5])
    }
}

pub(crate) fn prefetched(flow: &Flow) -> usize {
    // A link can have messages that the run loop has not been given yet.
    let taken = flow.runner.messages().max(brokers::unsettled(flow) as usize);
    taken.saturating_sub(flow.observer.in_progress() + flow.runner.held.total()) + flow.runner.callers.len()
}
