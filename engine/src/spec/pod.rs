//! A pod's resources and tolerations, as Kubernetes writes them.

use std::{borrow::Cow, collections::BTreeMap};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resources {
    /// What a worker is sure to get, as in a container: cpu, memory.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<String, Quantity>,
    /// What a worker may use at most.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<String, Quantity>,
}

/// An amount as Kubernetes writes it: `2`, `100m`, `64Mi`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a whole number, or a quantity such as 100m or 64Mi")]
pub enum Quantity {
    Whole(u64),
    Text(String),
}

impl JsonSchema for Quantity {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "anyOf": [{"type": "integer"}, {"type": "string"}],
            "pattern": r"^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$",
            "x-kubernetes-int-or-string": true,
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Toleration {
    /// The taint's key. Left out, with the operator Exists: every taint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Equal (the default) compares the value; Exists takes any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<TolerationOperator>,
    /// The taint's value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// The taint's effect. Left out: any.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^(NoSchedule|PreferNoSchedule|NoExecute)?$"))]
    pub effect: Option<String>,
    /// How long a worker stays once its node has the NoExecute taint. Default: for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TolerationOperator {
    Equal,
    Exists,
}

impl Toleration {
    pub fn tolerates(&self, key: &str, value: &str, effect: &str) -> bool {
        let any_or =
            |own: &Option<String>, taints: &str| own.as_deref().is_none_or(|own| own.is_empty() || own == taints);
        let value_matches =
            self.operator == Some(TolerationOperator::Exists) || self.value.as_deref().unwrap_or_default() == value;
        any_or(&self.key, key) && any_or(&self.effect, effect) && value_matches
    }
}
