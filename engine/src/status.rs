//! What a worker reports. The operator folds the reports of a flow's workers into its status.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where a worker in a pod serves its status, probes and metrics.
pub const STATUS_PORT: u16 = 9090;
/// Where it serves the `weir` command, on loopback.
pub const ADMIN_PORT: u16 = 9091;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkerStatus {
    /// Changes whenever anything else here does. Pass it as `after` to wait for the next change.
    pub version: u64,
    /// The hash of the plan that this worker runs.
    pub plan: String,
    /// The worker is consuming or on standby, and can take more messages.
    pub ready: bool,
    /// Another consumer has the exclusive queue.
    pub standby: bool,
    pub poll: Poll,
    /// Why a person should look, though the worker may be ready: a blocked message, a full dead-letter queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub degraded: Option<Degraded>,
    /// The current error of each step. It goes once the step succeeds and has not failed for a while.
    pub errors: Vec<StepError>,
    /// The steps among those where only the odd bad message has failed, and none waits for a retry.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub isolated: Vec<String>,
    /// Warnings, each with what to change.
    pub notes: Vec<String>,
    /// From a timer with no database: the ticks that must outlive its node, as a [`crate::handover::Handover`], or empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handover: Option<String>,
}

impl WorkerStatus {
    pub fn keeps_failing(&self, step: &str) -> bool {
        self.errors.iter().any(|error| error.step == step) && !self.isolated.iter().any(|it| it == step)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Poll {
    pub status: PollStatus,
    pub since: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PollStatus {
    #[default]
    Starting,
    Successful,
    Failed,
    Paused,
    Suspended,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Degraded {
    /// One word, fit for a condition's reason.
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepError {
    pub step: String,
    pub message: String,
    pub since: Timestamp,
}

/// What autoscaling goes by.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Load {
    /// Messages waiting at the source, for all workers together, where it can tell.
    pub backlog: Option<u64>,
    /// More workers would get no messages, as with more than a topic has partitions.
    pub most_workers: Option<u32>,
    /// The share of this worker's concurrency in use, from 0 to 1, since it was last asked.
    pub busy: f64,
}
