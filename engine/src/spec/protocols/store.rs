//! Data stores, in the flow's database.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    problem::{Problem, found},
    spec::{
        Channel, Context, Duration, Gather, SourceMode, SourceSpec, TargetSpec, UsedQueues, duration::is_zero,
        schema::exactly_one,
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StoreSource {
    /// The data store's name.
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = exactly_one(&["id", "ttl", "overwrite", "limit", "gather"]))]
pub struct StoreStep {
    /// Keep the message in the data store of this name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write: Option<String>,
    /// Read an entry of this data store into response.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub get: Option<String>,
    /// Read the oldest entries of this data store into response, as one body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub select: Option<String>,
    /// Delete an entry of this data store. After a select, only what that gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete: Option<String>,
    /// The entry's ID. May hold ${ }. Default: the message's ID, or with select, any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// How long a written entry stays. Default: for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Duration>,
    /// Replace what was written under this ID before. Default false: different messages are all kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overwrite: Option<bool>,
    /// The most entries to select. Default 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000))]
    pub limit: Option<u32>,
    /// How the selected bodies become one. Default: a JSON list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gather: Option<Gather>,
}

impl SourceSpec for StoreSource {
    fn mode(&self) -> SourceMode {
        SourceMode::Consumed
    }

    fn needs_store(&self) -> bool {
        true
    }

    fn problems(&self, _: Context<'_>) -> Vec<Problem> {
        Vec::new()
    }

    fn channel(&self) -> Option<Channel<'_>> {
        Some(Channel::InDatabase { name: &self.name })
    }

    fn queues(&self, _: Context<'_>) -> Option<UsedQueues> {
        Some(UsedQueues::in_place("store://".to_owned(), &self.name, &self.name))
    }

    fn cannot_order(&self) -> Option<&'static str> {
        Some("in a data store a failed entry does not hold back later ones; use a queue for strict order")
    }
}

impl TargetSpec for StoreStep {
    fn problems(&self, _: &str, _: Context<'_>) -> Vec<Problem> {
        found([
            (self.ttl.is_some() && self.write.is_none(), "ttl", "applies only to write"),
            (self.overwrite.is_some() && self.write.is_none(), "overwrite", "applies only to write"),
            (self.limit.is_some() && self.select.is_none(), "limit", "applies only to select"),
            (self.gather.is_some() && self.select.is_none(), "gather", "applies only to select"),
            (is_zero(self.ttl), "ttl", "must be above 0"),
        ])
        .collect()
    }

    fn channel(&self) -> Option<(&'static str, Channel<'_>)> {
        Some(("write", Channel::InDatabase { name: self.write.as_ref()? }))
    }

    fn is_computed(&self) -> bool {
        false
    }

    fn needs_store(&self) -> bool {
        true
    }
}
