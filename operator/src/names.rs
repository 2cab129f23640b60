//! The labels and annotations on the operator's objects, from which it reads its state back after a restart.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use serde::{Deserialize, Serialize};
pub use weir_engine::status::STATUS_PORT;

pub const MANAGER: &str = "weir-operator";
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
/// A digest of the pod template.
pub const REVISION_LABEL: &str = "weir.dev/revision";
/// On a trial pod, in place of the flow's label, so that no Deployment, Service or budget counts it.
pub const TRIAL_LABEL: &str = "weir.dev/trial";
/// `true` on a ConfigMap that the admission policy guards, and that may therefore say where a Secret goes.
pub const GUARDED_LABEL: &str = "weir.dev/guarded";
/// On a pod: its [`WorkerInfo`], as JSON.
pub const WORKER_INFO_ANNOTATION: &str = "weir.dev/worker";
/// On a pod whose timer has no database: how far the last pod had come. It is set as the gate is lifted.
pub const HANDOVER_ANNOTATION: &str = "weir.dev/handover";
/// On a Deployment: `DIGEST/GENERATION`, what was applied and the generation that this made. On a Service, an Ingress or an
/// HTTPRoute: only the digest.
pub const APPLIED_ANNOTATION: &str = "weir.dev/applied";
pub const RESTARTED_ANNOTATION: &str = "kubectl.kubernetes.io/restartedAt";
pub const DELETION_COST_ANNOTATION: &str = "controller.kubernetes.io/pod-deletion-cost";
/// Cluster Autoscaler would otherwise keep every node that has a pod with an `emptyDir`.
pub const EVICTABLE_ANNOTATION: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// The scheduling gate that holds a pod back until its connections are free and, in an ordered flow, its predecessor is gone.
pub const GATE: &str = "weir.dev/turn";

/// Connections, by the name of the broker.
pub type Connections = BTreeMap<String, u32>;

/// What gates and limits need to know of a worker. It stays on the pod after the flow is changed or deleted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkerInfo {
    pub flow: String,
    /// The name of its ConfigMap.
    pub plan: String,
    /// The names of the copies that it mounts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<String>,
    pub connections: Connections,
    /// A digest of its brokers, logins and queues.
    pub route: String,
    /// No other worker of the flow may run beside it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exclusive: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub idle: bool,
    /// It runs a timer with no database, so it goes on where the last pod left off.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hands_over: bool,
    /// What it divides the flow's rate limit by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate_divisor: Option<u32>,
    /// It only logs in, looks for its queues and ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login: Option<Login>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Login {
    /// Counts from 1.
    pub attempt: u32,
    /// How often the trial pod had restarted by then.
    pub trial_restarts: u32,
}

/// Stable within one build, which is enough: a new operator comes with a new worker image.
pub fn digest(value: &impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:010x}", hasher.finish() >> 24)
}
