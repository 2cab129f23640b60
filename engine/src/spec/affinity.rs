//! Which nodes workers may run on, and which they prefer. The fields are those of a pod's `affinity`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Affinity {
    /// Nodes to run on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_affinity: Option<NodeAffinity>,
    /// Pods of this namespace to run near.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_affinity: Option<PodAffinity>,
    /// Pods of this namespace to keep away from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_anti_affinity: Option<PodAffinity>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NodeAffinity {
    /// Only these nodes are worker nodes.
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution", skip_serializing_if = "Option::is_none")]
    pub required: Option<NodeSelector>,
    /// These are taken first.
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution", default)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preferred: Vec<PreferredNodes>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NodeSelector {
    /// A node must match one of them.
    #[schemars(length(min = 1))]
    pub node_selector_terms: Vec<NodeTerm>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NodeTerm {
    /// A node's labels must meet them all.
    #[schemars(length(min = 1))]
    pub match_expressions: Vec<LabelRequirement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PreferredNodes {
    /// How much this counts.
    #[schemars(range(min = 1, max = 100))]
    pub weight: u8,
    /// The nodes.
    pub preference: NodeTerm,
}

/// Only a preference: a requirement could keep a rollout, or other people's pods, from being scheduled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PodAffinity {
    /// The pods, each with a weight.
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Vec<PreferredPods>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PreferredPods {
    /// How much this counts.
    #[schemars(range(min = 1, max = 100))]
    pub weight: u8,
    /// The pods.
    pub pod_affinity_term: PodTerm,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PodTerm {
    /// The pods' labels.
    pub label_selector: LabelSelector,
    /// Nodes with the same value of this label are near each other.
    pub topology_key: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LabelSelector {
    /// Labels that a pod must have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// A pod's labels must meet them all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<LabelRequirement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LabelRequirement {
    /// The label.
    pub key: String,
    /// Gt and Lt compare whole numbers, and are only for nodes.
    pub operator: LabelOperator,
    /// What to compare the label's value with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LabelOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl Affinity {
    /// Whether the scheduler may choose a node with these labels.
    pub fn allows(&self, labels: &BTreeMap<String, String>) -> bool {
        let required = self.node_affinity.as_ref().and_then(|nodes| nodes.required.as_ref());
        let matches = |term: &NodeTerm| term.match_expressions.iter().all(|it| it.is_met_by(labels.get(&it.key)));
        required.is_none_or(|required| required.node_selector_terms.iter().any(matches))
    }
}

impl LabelRequirement {
    fn is_met_by(&self, value: Option<&String>) -> bool {
        let is_listed = value.is_some_and(|value| self.values.contains(value));
        let numbers = || Some((value?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match self.operator {
            LabelOperator::In => is_listed,
            LabelOperator::NotIn => !is_listed,
            LabelOperator::Exists => value.is_some(),
            LabelOperator::DoesNotExist => value.is_none(),
            LabelOperator::Gt => numbers().is_some_and(|(own, bound)| own > bound),
            LabelOperator::Lt => numbers().is_some_and(|(own, bound)| own < bound),
        }
    }
}
