//! The IntegrationFlow.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Channel, Expose, MessageLog, Parameters, Source, Step, StoreConnection, Target, Transaction, ValueMap, Workers,
};

/// Takes messages from a source and runs steps on them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FlowSpec {
    /// Where messages come from.
    pub from: Source,
    /// What happens to each message, in order.
    #[schemars(length(max = 100))]
    pub steps: Vec<Step>,
    /// Named lists of steps, for other steps to run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub processes: BTreeMap<String, Vec<Step>>,
    /// XML namespaces by prefix, for xpath() and convert.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub namespaces: BTreeMap<String, String>,
    /// What differs between environments: param.NAME in expressions, and ${ param.NAME } in any text field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameters: Option<Parameters>,
    /// Tables by name, for lookup().
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub value_maps: BTreeMap<String, ValueMap>,
    /// Steps run after each counted attempt that failed, on the message as it arrived.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub on_error: Vec<Step>,
    /// Steps run once when a message has no attempt left.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub on_exhausted: Vec<Step>,
    /// Steps run once when an outage pauses a target.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub on_pause: Vec<Step>,
    /// The name of a RetryPolicy. Default: a policy with no field set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_policy: Option<String>,
    /// Broker or Store: a message's sends to one broker, or its writes to the store, take effect together or not at all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transaction: Option<Transaction>,
    /// Messages in progress on each worker.
    #[serde(default = "default_concurrency")]
    #[schemars(range(min = 1, max = 1024))]
    pub concurrency: u32,
    /// A cap on attempts, for all the flow's workers together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<RateLimit>,
    /// None, Queue (one message at a time) or Group (in order within each group). Order holds through failures.
    #[serde(default)]
    pub ordering: Ordering,
    /// With Group ordering: an expression that gives a message's group. Default: its AMQP group-id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ordering_key: Option<String>,
    /// A message that flows have passed on more often is in a loop, and is dead-lettered. Default 1000.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub max_hops: Option<u32>,
    /// How many workers run, and where. Default: one on each worker node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<Workers>,
    /// How callers reach a source that listens. Default: by a Service, from inside the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expose: Option<Expose>,
    /// The database for the data store, idempotence and the message log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub store: Option<StoreConnection>,
    /// What the message log records, and for how long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_log: Option<MessageLog>,
    /// Run no workers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,
    /// The flows that it calls, by name. Linking sets it, and no author can.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(skip)]
    pub linked: BTreeMap<String, FlowSpec>,
}

fn default_concurrency() -> u32 {
    8
}

impl FlowSpec {
    /// Every list of steps with its path in the specification (`steps`, `processes.invoice`), in a fixed order.
    pub fn lists(&self) -> impl Iterator<Item = (String, &[Step])> {
        let fixed = ["steps", "onError", "onExhausted", "onPause"].map(str::to_owned);
        let named = self.all_processes().map(|(name, steps)| (self.process_path(name), steps));
        fixed.into_iter().zip(self.entry_lists()).chain(named)
    }

    /// Every step with its path in the specification (`steps[0]`, `processes.invoice[1]`), in a fixed order.
    pub fn all_steps(&self) -> impl Iterator<Item = (String, &Step)> {
        self.lists().flat_map(|(list, steps)| {
            steps.iter().enumerate().map(move |(index, step)| (format!("{list}[{index}]"), step))
        })
    }

    /// Every target with its path in the specification (`steps[0].http`).
    pub fn targets(&self) -> impl Iterator<Item = (String, &Target)> {
        self.all_steps().filter_map(|(path, step)| Some((format!("{path}.{}", step.action.key()), step.target()?)))
    }

    /// The lists that a message starts in: the steps and the handlers.
    pub fn entry_lists(&self) -> [&[Step]; 4] {
        [&self.steps, &self.on_error, &self.on_exhausted, &self.on_pause]
    }

    /// Its own, and then those of the flows that it calls.
    pub fn all_processes(&self) -> impl Iterator<Item = (&str, &[Step])> + Clone {
        let linked = self.linked.values().flat_map(|called| &called.processes);
        self.processes.iter().chain(linked).map(|(name, steps)| (name.as_str(), &steps[..]))
    }

    /// `processes.invoice`. The name of a linked flow's process is its path already.
    pub fn process_path(&self, name: &str) -> String {
        if self.linked_owner(name).is_some() { name.to_owned() } else { format!("processes.{name}") }
    }

    /// Empty if there is no such process, which the compiler reports.
    pub fn process(&self, name: &str) -> &[Step] {
        self.linked_owner(name).map_or(self, |(_, called)| called).processes.get(name).map_or(&[], Vec::as_slice)
    }

    /// The broker and name of each queue that the flow spells out, its source first. Those that a message chooses are left out.
    pub fn named_queues(&self) -> impl Iterator<Item = (&str, &str)> {
        let written = self.targets().filter(|(_, target)| !target.is_computed());
        let channels =
            self.from.channel().into_iter().chain(written.filter_map(|(_, target)| Some(target.channel()?.1)));
        channels.filter_map(|channel| match channel {
            Channel::OnBroker { broker, name } => Some((broker, name)),
            Channel::AtUrl { .. } | Channel::InDatabase { .. } => None,
        })
    }

    pub fn max_hops(&self) -> u32 {
        self.max_hops.unwrap_or(1000)
    }

    pub fn is_ordered(&self) -> bool {
        self.ordering != Ordering::None
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RateLimit {
    /// Attempts each second. May be below 1.
    #[schemars(range(min = 0.001, max = 1_000_000))]
    pub per_second: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Ordering {
    #[default]
    None,
    Queue,
    Group,
}
