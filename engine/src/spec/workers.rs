//! How many workers a flow gets, and what their pods look like.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Affinity, DefaultProxy, Duration, Resources, Tls, Toleration,
    schema::{at_most_one, rule},
};
use crate::problem::{FILE_NAME_RULE, Problem, found, is_file_name, within};

pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = at_most_one(&[
    "resources", "nodeSelector", "tolerations", "affinity", "zoneSpread", "priorityClassName", "serviceAccountName",
    "podLabels", "podAnnotations", "tls", "proxy",
]))]
pub struct Workers {
    /// One worker on each worker node, but no more than this. Default 10, unless the chart says otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub max: Option<u32>,
    /// Exactly this many workers. To run none, suspend the flow.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub count: Option<u32>,
    /// As many workers as the backlog calls for or, where the source cannot tell it, as are kept busy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscale: Option<Autoscale>,
    /// Each worker's CPU and memory. Replaces the default: requests of 10m and 32Mi, and a limit of 512Mi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// Run only on nodes with these labels.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// Run on nodes with these taints too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub tolerations: Vec<Toleration>,
    /// As in a pod. Affinity to pods can only be preferred.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affinity: Option<Affinity>,
    /// Spread workers evenly over zones: None (the default), Preferred or Required. Each node needs a zone label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone_spread: Option<ZoneSpread>,
    /// The workers' PriorityClass. The system's are refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub priority_class_name: Option<String>,
    /// The workers' ServiceAccount. Its Kubernetes token is never mounted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub service_account_name: Option<String>,
    /// More labels for the workers' pods. Weir's own are refused.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pod_labels: BTreeMap<String, String>,
    /// More annotations for the workers' pods. Weir's own are refused.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pod_annotations: BTreeMap<String, String>,
    /// The CA for every connection of a pod that has no tls of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// The proxy for every connection of a pod that has no proxy of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<DefaultProxy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ZoneSpread {
    None,
    Preferred,
    Required,
}

impl Workers {
    /// The workers that a flow asks for on this many worker nodes; with autoscaling, at its busiest.
    pub fn wanted(&self, nodes: u32, default_max: u32) -> u32 {
        let most = self.autoscale.as_ref().map(|autoscale| autoscale.max);
        self.count.or(most).unwrap_or(nodes.min(self.max.unwrap_or(default_max)))
    }

    /// Takes the pod settings that are not set from `defaults`: labels and annotations by key, and any other whole.
    pub fn or(self, defaults: &Self) -> Self {
        let defaults = defaults.clone();
        Self {
            resources: self.resources.or(defaults.resources),
            node_selector: if self.node_selector.is_empty() { defaults.node_selector } else { self.node_selector },
            tolerations: if self.tolerations.is_empty() { defaults.tolerations } else { self.tolerations },
            affinity: self.affinity.or(defaults.affinity),
            zone_spread: self.zone_spread.or(defaults.zone_spread),
            priority_class_name: self.priority_class_name.or(defaults.priority_class_name),
            service_account_name: self.service_account_name.or(defaults.service_account_name),
            pod_labels: defaults.pod_labels.into_iter().chain(self.pod_labels).collect(),
            pod_annotations: defaults.pod_annotations.into_iter().chain(self.pod_annotations).collect(),
            tls: self.tls.or(defaults.tls),
            proxy: self.proxy.or(defaults.proxy),
            ..self
        }
    }

    /// Whether a node with these labels may take a worker, its taints aside.
    pub fn may_run_on(&self, labels: &BTreeMap<String, String>) -> bool {
        self.node_selector.iter().all(|(label, value)| labels.get(label) == Some(value))
            && self.affinity.as_ref().is_none_or(|affinity| affinity.allows(labels))
            && (self.zone_spread != Some(ZoneSpread::Required) || labels.contains_key(ZONE_LABEL))
    }

    pub fn secret_names(&self) -> impl Iterator<Item = &String> {
        let login = self.proxy.as_ref().and_then(|proxy| proxy.secret_name.as_ref());
        self.tls.iter().map(|tls| &tls.ca_secret_name).chain(login)
    }

    /// With paths that start here.
    pub fn problems(&self) -> Vec<Problem> {
        let is_system = self.priority_class_name.as_ref().is_some_and(|name| name.starts_with("system-"));
        let mut problems = Vec::from_iter(found([
            (self.autoscale.as_ref().is_some_and(|it| it.min > it.max), "autoscale", "min must not be above max"),
            (is_system, "priorityClassName", "is a class for Kubernetes' own pods"),
        ]));
        problems.extend(within("proxy", self.proxy.iter().flat_map(DefaultProxy::problems)));
        let ca = self.tls.as_ref().map(|tls| &tls.ca_secret_name);
        let login = self.proxy.as_ref().and_then(|proxy| proxy.secret_name.as_ref());
        let is_stray = |name: Option<&String>| name.is_some_and(|name| !is_file_name(name));
        problems.extend(found([
            (is_stray(ca), "tls.caSecretName", FILE_NAME_RULE),
            (is_stray(login), "proxy.secretName", FILE_NAME_RULE),
        ]));
        for (field, entries) in [("podLabels", &self.pod_labels), ("podAnnotations", &self.pod_annotations)] {
            let taken = entries.iter().filter(|(key, value)| is_reserved(key, value));
            problems.extend(taken.map(|(key, value)| Problem::new(field, format!("{key}={value} is Weir's own"))));
        }
        problems
    }
}

/// What the selectors of Weir's Deployments, Services, budgets and network policies go by.
fn is_reserved(key: &str, value: &str) -> bool {
    key.starts_with("weir.dev/")
        || matches!(key, "app.kubernetes.io/managed-by" | "pod-template-hash")
        || (key, value) == ("app.kubernetes.io/name", "weir-operator")
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = rule("self.min <= self.max", "min must not be above max"))]
pub struct Autoscale {
    /// The fewest workers.
    #[serde(default = "default_min")]
    #[schemars(range(min = 1, max = 1000))]
    pub min: u32,
    /// The most workers.
    #[schemars(range(min = 1, max = 1000))]
    pub max: u32,
    /// One worker for each this many waiting messages.
    #[serde(default = "default_backlog")]
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub backlog_per_worker: u32,
    /// Workers are taken away only once fewer would have done for this long.
    #[serde(default = "default_scale_down_after")]
    pub scale_down_after: Duration,
}

fn default_min() -> u32 {
    1
}

fn default_backlog() -> u32 {
    100
}

fn default_scale_down_after() -> Duration {
    Duration::seconds(300)
}
