//! A flow with everything that it refers to: all that a worker needs besides Secrets.

mod cluster;
mod config_maps;
mod references;

use std::collections::BTreeMap;

pub use config_maps::ConfigMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub use crate::spec::SourceQueues;
use crate::{
    problem::Problem,
    spec::{BrokerSpec, Context, Fate, FlowSpec, PolicySpec, UsedQueues},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub namespace: String,
    pub name: String,
    pub flow: FlowSpec,
    pub policy: PolicySpec,
    pub brokers: BTreeMap<String, BrokerSpec>,
    /// The queues that the flow used before it was edited, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_queues: Vec<UsedQueues>,
    /// Filled by [`Self::read_config_maps`]. In a pod they are files beside the plan's JSON.
    #[serde(skip)]
    pub config_maps: BTreeMap<String, ConfigMap>,
}

/// The connections that one worker holds to one broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ConnectionUse {
    pub consuming: bool,
    /// It has a second connection, or its only one, just for sending.
    pub producing: bool,
}

impl ConnectionUse {
    pub fn count(self) -> u32 {
        u32::from(self.consuming) + u32::from(self.producing)
    }
}

impl Plan {
    /// Looks up the policy and the brokers. The problems are the references that lead nowhere.
    pub fn resolve(
        namespace: &str,
        name: &str,
        flow: &FlowSpec,
        find_policy: impl Fn(&str) -> Option<PolicySpec>,
        find_broker: impl Fn(&str) -> Option<BrokerSpec>,
    ) -> Result<Self, Vec<Problem>> {
        let mut problems = Vec::new();
        let mut policy = PolicySpec::default();
        if let Some(name) = &flow.retry_policy {
            match find_policy(name) {
                Some(found) => policy = found,
                None => problems.push(Problem::new("spec.retryPolicy", format!("RetryPolicy {name} does not exist"))),
            }
        }
        let mut brokers = BTreeMap::new();
        for (field, name) in broker_references(flow) {
            match find_broker(name) {
                Some(found) => drop(brokers.insert(name.to_owned(), found)),
                None => problems.push(Problem::new(field, format!("MessageBroker {name} does not exist"))),
            }
        }
        if !problems.is_empty() {
            return Err(problems);
        }
        Ok(Self { policy, brokers, ..Self::unresolved(namespace, name, flow) })
    }

    /// With the default policy, and no brokers.
    pub fn unresolved(namespace: &str, name: &str, flow: &FlowSpec) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            flow: flow.clone(),
            policy: PolicySpec::default(),
            brokers: BTreeMap::new(),
            former_queues: Vec::new(),
            config_maps: BTreeMap::new(),
        }
    }

    /// The plan without what only the operator reads, so that scaling or a new limit restarts no worker.
    pub fn for_workers(&self) -> Self {
        let mut plan = self.clone();
        plan.flow.workers = None;
        plan.flow.expose = None;
        plan.flow.suspend = false;
        for broker in plan.brokers.values_mut() {
            broker.connections.take_if(|connections| {
                connections.limit = None;
                !connections.shared
            });
        }
        plan
    }

    /// Ten hex digits that change whenever what a worker does would.
    pub fn hash(&self) -> String {
        let mut digest = Sha256::new_with_prefix(self.for_workers().to_json().to_string());
        self.config_maps.values().for_each(|config_map| digest.update(config_map.digest()));
        digest.finalize()[..5].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    fn to_json(&self) -> Value {
        serde_json::to_value(self).expect("a plan's maps have text keys")
    }

    /// The connections that each worker holds, by broker.
    pub fn connections(&self) -> BTreeMap<&str, ConnectionUse> {
        let mut uses = BTreeMap::<&str, ConnectionUse>::new();
        if let Some(broker) = self.flow.from.broker() {
            uses.entry(broker).or_default().consuming = true;
        }
        for broker in self.flow.targets().filter_map(|(_, target)| target.broker()) {
            let shared = self.brokers.get(broker).is_some_and(BrokerSpec::shares_connection);
            let used = uses.entry(broker).or_default();
            used.producing = !(used.consuming && shared);
        }
        uses
    }

    /// For a called flow: `runs within orders, invoices`.
    pub fn describe_callers<'a>(&self, all: impl IntoIterator<Item = &'a Self>) -> String {
        let calls_it = |other: &&Self| {
            other.namespace == self.namespace
                && other.flow.linked.contains_key(&self.name)
                && !other.flow.from.is_called()
        };
        let callers = Vec::from_iter(all.into_iter().filter(calls_it).map(|caller| caller.name.as_str()));
        if callers.is_empty() { "no flow calls it".to_owned() } else { format!("runs within {}", callers.join(", ")) }
    }

    /// Whether order, or the source, forbids a second worker even for a moment, because the source would feed both.
    pub fn needs_single_worker(&self) -> bool {
        let from = &self.flow.from;
        from.is_pulled() || self.flow.is_ordered() && !from.keeps_order_across_workers(self.into())
    }

    /// The most unsettled messages that a worker has of one queue, besides those that it holds on the allowance.
    pub fn window(&self) -> u32 {
        let prefetch = self.flow.from.prefetch();
        self.flow.concurrency + prefetch.unwrap_or(self.flow.concurrency)
    }

    pub fn fate(&self) -> Fate {
        self.policy.fate(self.flow.is_ordered())
    }

    /// The queues of a source on a MessageBroker, by their plain names.
    pub fn queues(&self) -> Option<SourceQueues> {
        self.flow.from.broker().and_then(|_| self.flow.from.queues(self.into())).map(|queues| queues.names())
    }
}

impl<'a> From<&'a Plan> for Context<'a> {
    fn from(Plan { namespace, name, flow, policy, brokers, .. }: &'a Plan) -> Self {
        Self { namespace, name, flow, policy, brokers }
    }
}

/// Each field that names a broker, with the name.
pub fn broker_references(flow: &FlowSpec) -> impl Iterator<Item = (String, &str)> {
    let source = flow.from.broker().map(|broker| (format!("spec.from.{}.broker", flow.from.key()), broker));
    let targets = flow.targets().filter_map(|(path, target)| Some((format!("spec.{path}.broker"), target.broker()?)));
    source.into_iter().chain(targets)
}
