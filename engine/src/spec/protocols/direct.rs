//! Calls between flows. The called flow has no workers: it is linked into its callers' plans.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    problem::{Problem, found},
    spec::{Channel, Context, SourceMode, SourceSpec, UsedQueues},
    text::is_computed,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DirectSource {
    /// What callers know it by. No other flow of the namespace may have it.
    #[schemars(length(min = 1, max = 253))]
    pub address: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DirectStep {
    /// A flow's from.direct.address. Text with ${ }.
    #[schemars(length(min = 1))]
    pub address: String,
    /// All that an address with ${ } may come to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub allowed_addresses: Vec<String>,
    /// The process that each address leads to. Linking sets it, and no author can.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(skip)]
    pub linked: BTreeMap<String, String>,
}

impl DirectStep {
    /// Each address that it may call, with the field that names it.
    pub fn addresses(&self) -> Vec<(String, &str)> {
        if !is_computed(&self.address) {
            return vec![("address".to_owned(), &self.address)];
        }
        let allowed = self.allowed_addresses.iter().enumerate();
        allowed.map(|(index, address)| (format!("allowedAddresses[{index}]"), address.as_str())).collect()
    }
}

impl SourceSpec for DirectSource {
    fn mode(&self) -> SourceMode {
        SourceMode::Called
    }

    fn problems(&self, _: Context<'_>) -> Vec<Problem> {
        found([(is_computed(&self.address), "address", "must be plain text")]).collect()
    }

    fn channel(&self) -> Option<Channel<'_>> {
        None
    }

    fn queues(&self, _: Context<'_>) -> Option<UsedQueues> {
        None
    }
}
