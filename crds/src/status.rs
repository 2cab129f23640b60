//! What the operator reports. Doc comments here are the descriptions that `kubectl explain` shows.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_engine::{queue_history::UsedQueues, status::PollStatus};

/// What the flow is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FlowStatus {
    /// The generation of the specification that this status is about.
    pub observed_generation: i64,
    /// Ready (the current plan is consuming), Reconciling, Stalled (it needs an edit) and Degraded.
    pub conditions: Vec<Condition>,
    /// How many workers there are.
    pub workers: WorkerCounts,
    /// The connections that the desired workers hold, to all brokers together.
    pub connections: FlowConnections,
    /// Whether messages are being taken from the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub poll: Option<Poll>,
    /// The steps that are failing now. At most 10.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<WorkerError>,
    /// Things that work less well than they could, with the cure.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The queues that the flow uses, then those that it used before. It is Degraded while those hold messages.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queues: Vec<UsedQueues>,
    /// The flows that it calls, each with the version that all its workers have reached.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub calls: BTreeMap<String, String>,
    /// The waiting and exhausted ticks of a timer with no database, in case its node dies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timer: Option<String>,
    /// What kubectl get prints.
    pub summary: Summary,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WorkerCounts {
    /// Worker nodes: Ready, schedulable, and selected and tolerated by this flow.
    pub nodes: u32,
    /// Workers that should run.
    pub desired: u32,
    /// Workers that run and answer. Whether they consume is in poll.
    pub ready: u32,
    /// What the flow asks for. Present only while a connection limit grants it fewer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FlowConnections {
    /// One for each worker that consumes from a broker.
    pub workers: u32,
    /// One for each worker and each broker that it sends to on a connection of its own.
    pub parallel_producers: u32,
    /// The sum of both.
    pub required: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Poll {
    /// Starting, Successful, Failed, Paused (a target has an outage) or Suspended.
    pub status: PollStatus,
    /// When it became so.
    pub since: Time,
    /// The cause of Failed or Paused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkerError {
    /// The pod that has had this error longest.
    pub worker: String,
    /// The step that fails.
    pub step: String,
    /// The cause.
    pub message: String,
    /// When it began.
    pub since: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Summary {
    /// Ready and desired workers.
    pub workers: String,
    /// What most needs attention. Empty when all is well.
    pub message: String,
}

/// Who uses the broker's connections.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BrokerStatus {
    /// The generation of the specification that this status is about.
    pub observed_generation: i64,
    /// Ready (the specification is valid), Stalled, and Degraded (the limit holds flows back).
    pub conditions: Vec<Condition>,
    /// The connections of all flows together.
    pub connections: BrokerConnections,
    /// How many flows use this broker.
    pub flow_count: u32,
    /// Each flow's share: at most 200 flows, those that want most first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flows: Vec<Share>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BrokerConnections {
    /// What the flows' desired workers hold.
    pub required: u32,
    /// What they may hold, if there is a limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u32>,
    /// What they ask for. Present only while that is more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Share {
    /// The IntegrationFlow.
    pub name: String,
    /// What its desired workers hold.
    pub connections: u32,
    /// What it asks for. Present only while that is more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted: Option<u32>,
}

/// What the policy comes to, and who uses it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The generation of the specification that this status is about.
    pub observed_generation: i64,
    /// Ready (the specification is valid) and Stalled.
    pub conditions: Vec<Condition>,
    /// The waits, and what follows the last, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// How many flows use this policy.
    pub flow_count: u32,
    /// The first 200 of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flows: Vec<String>,
}
