//! The actions that run processes many times, or side by side.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::{Action, FlowSpec};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MulticastStep {
    /// The processes. Each gets a copy of the message.
    #[schemars(length(min = 1, max = 100))]
    pub calls: Vec<String>,
    /// How many run at once. Default 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 64))]
    pub parallel: Option<u32>,
    /// Make their results the body, in the order of calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gather: Option<Gather>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Gather {
    /// A JSON list, the children of an XML element, or text.
    #[serde(rename = "as")]
    pub format: GatherFormat,
    /// The XML element (default items), or a JSON key to hold the list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,
    /// What stands between two texts. Default: a line feed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub separator: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GatherFormat {
    Json,
    Xml,
    Text,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LoopStep {
    /// An expression, tested before each round.
    #[serde(rename = "while")]
    pub condition: String,
    /// The process to run in each round.
    pub call: String,
    /// The message fails for good if it needs more rounds. Default 1000.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100_000))]
    pub max: Option<u32>,
}

impl Action {
    /// How many of its parts or branches may run at once.
    pub fn parallel(&self) -> u32 {
        match self {
            Self::Split(split) => split.parallel.unwrap_or(1),
            Self::Multicast(multicast) => multicast.parallel.unwrap_or(1).min(multicast.calls.len() as u32),
            _ => 1,
        }
    }

    /// How many rounds it may run.
    pub fn rounds(&self) -> u32 {
        if let Self::Loop(repeat) = self { repeat.max.unwrap_or(1000) } else { 1 }
    }

    /// Whether it runs processes on parts or copies of the message.
    pub fn has_parts(&self) -> bool {
        matches!(self, Self::Split(_) | Self::Multicast(_))
    }

    /// How it makes the results of its parts the body.
    pub fn gather(&self) -> Option<&Gather> {
        match self {
            Self::Split(split) => split.gather.as_ref(),
            Self::Multicast(multicast) => multicast.gather.as_ref(),
            _ => None,
        }
    }
}

impl FlowSpec {
    /// For each of [`Self::all_steps`], the largest product of `factor` over a chain of actions that leads to it.
    pub fn multiples(&self, factor: fn(&Action) -> u32) -> Vec<u32> {
        let lists = || {
            let processes = self.all_processes().map(|(name, steps)| (Some(name), steps));
            self.entry_lists().into_iter().map(|steps| (None, steps)).chain(processes)
        };
        let mut products = HashMap::<Option<&str>, u32>::new();
        // Products only grow, and saturate, so this ends even for a cycle of calls.
        loop {
            let earlier = products.clone();
            for (list, step) in lists().flat_map(|(list, steps)| steps.iter().map(move |step| (list, step))) {
                let own = earlier.get(&list).copied().unwrap_or(1);
                let called =
                    step.action.processes().into_iter().map(|name| (name, own.saturating_mul(factor(&step.action))));
                for (name, product) in called.chain(step.catch.as_deref().map(|name| (name, own))) {
                    let largest = products.entry(Some(name)).or_insert(1);
                    *largest = product.max(*largest);
                }
            }
            if products == earlier {
                break;
            }
        }
        lists().flat_map(|(list, steps)| vec![products.get(&list).copied().unwrap_or(1); steps.len()]).collect()
    }
}
