//! What spans several messages or several steps: counters, batches and transactions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::{Action, Duration, FlowSpec, Gather};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CounterStep {
    /// Flows of a namespace share a counter by its name. May hold ${ }.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The property that gets the number.
    #[schemars(length(min = 1))]
    pub into: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AggregateStep {
    /// Messages share a batch only if this is the same. Text with ${ }. Default: all do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// A batch is complete with this many messages. Default 1000.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000))]
    pub size: Option<u32>,
    /// A batch is complete this long after its first message. Default 1m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// An expression; if it is true, this message is the last of its batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// How the bodies become the batch's. Default: a JSON list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gather: Option<Gather>,
    /// The process to run for each batch.
    pub call: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Transaction {
    Broker,
    Store,
}

impl FlowSpec {
    /// Whether it runs batches besides the messages of its source.
    pub fn has_batches(&self) -> bool {
        self.all_steps().any(|(_, step)| matches!(step.action, Action::Aggregate(_)))
    }

    /// Whether it retries anything, and has dead letters. A synchronous source hands each failure back to its caller.
    pub fn retries(&self) -> bool {
        !self.from.is_synchronous() || self.has_batches()
    }
}
