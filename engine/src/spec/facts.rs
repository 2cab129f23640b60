//! What each protocol declares about itself, so that the code around it need not name any.

use std::collections::BTreeMap;

use super::{BrokerSpec, Fate, FlowSpec, PolicySpec, UsedQueues};
use crate::problem::Problem;

/// The flow that a source or target belongs to, with the resources that it names.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub flow: &'a FlowSpec,
    pub policy: &'a PolicySpec,
    /// One that does not exist is left out.
    pub brokers: &'a BTreeMap<String, BrokerSpec>,
}

/// Something that one flow can write to and another can read from, by how its server is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel<'a> {
    OnBroker { broker: &'a str, name: &'a str },
    AtUrl { url: &'a str, name: &'a str },
    InDatabase { name: &'a str },
}

/// The queue that a flow reads on a MessageBroker. Other flows may share it, and the queues that go with it.
#[derive(Clone)]
pub struct SourceQueue {
    pub broker: String,
    pub name: String,
    pub retry: String,
    pub names_dead_letter_queue: bool,
}

/// How messages get from a source to the workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceMode {
    /// Callers connect and wait for the answer, so nothing is retried.
    Listening { port: u16 },
    /// The source shares its messages out among any number of workers.
    Consumed,
    /// The worker looks for work itself, so only one may run at a time.
    Pulled,
    /// It has no workers: its steps are linked into the plans of the flows that call it.
    Called,
}

/// The methods without a default are those that every source must think about.
pub trait SourceSpec {
    fn mode(&self) -> SourceMode;

    /// Mistakes in its fields, with paths that start there.
    fn problems(&self, context: Context<'_>) -> Vec<Problem>;

    /// What it reads, if a step could write there. Cycles among flows are found by this.
    fn channel(&self) -> Option<Channel<'_>>;

    /// The flow's status remembers these, so that an edit strands no message in them.
    ///
    /// A polled source must give them, since its dead letters are found by them. A server that is not a URL is taken
    /// for the name of a MessageBroker.
    fn queues(&self, context: Context<'_>) -> Option<UsedQueues>;

    /// The port that callers connect to.
    fn port(&self) -> Option<u16> {
        if let SourceMode::Listening { port } = self.mode() { Some(port) } else { None }
    }

    /// Whether a caller waits for each message's outcome.
    fn is_synchronous(&self) -> bool {
        self.port().is_some()
    }

    fn is_called(&self) -> bool {
        self.mode() == SourceMode::Called
    }

    fn is_pulled(&self) -> bool {
        self.mode() == SourceMode::Pulled
    }

    /// Whether it cannot run without the flow's database.
    fn needs_store(&self) -> bool {
        false
    }

    /// Whether it has state that no server keeps for it. That goes into the flow's database if there is one, and is
    /// otherwise handed over from each pod to the next.
    fn keeps_state(&self) -> bool {
        false
    }

    /// Whether an expired message is dead-lettered instead of run.
    fn minds_expiry(&self) -> bool {
        false
    }

    /// How many messages a worker fetches ahead of those in progress, if the flow sets that.
    fn prefetch(&self) -> Option<u32> {
        None
    }

    /// The MessageBroker that its field `broker` names.
    fn broker(&self) -> Option<&str> {
        None
    }

    fn broker_queue(&self) -> Option<SourceQueue> {
        None
    }

    /// Whether it can give a body piece by piece.
    fn can_stream(&self) -> bool {
        false
    }

    /// Why its flow may not set `ordering`.
    fn cannot_order(&self) -> Option<&'static str> {
        None
    }

    /// Whether messages that must stay in order all go to the same worker. If not, an ordered flow has only one.
    fn keeps_order_across_workers(&self, _: Context<'_>) -> bool {
        false
    }

    /// Why a message with no attempt left cannot meet this fate.
    fn cannot_honour(&self, fate: Fate, _: Context<'_>) -> Option<String> {
        matches!(fate, Fate::Reject | Fate::Undeliverable)
            .then(|| "reject and undeliverable need an amqp source".to_owned())
    }
}

/// The methods without a default are those that every target must think about.
pub trait TargetSpec {
    /// Mistakes in its fields, with paths that start there. Those in templates are found when it is compiled.
    fn problems(&self, key: &str, context: Context<'_>) -> Vec<Problem>;

    /// The field that names what it writes, with that, if a source could read there.
    fn channel(&self) -> Option<(&'static str, Channel<'_>)>;

    /// Whether a message has a say in who is called, so that an outage need not hold up every message.
    fn is_computed(&self) -> bool;

    /// What tells this call from the flow's others, if it sends an idempotency key. A change here changes those keys.
    fn identity(&self) -> Option<String> {
        None
    }

    /// The MessageBroker that its field `broker` names.
    fn broker(&self) -> Option<&str> {
        None
    }

    /// Whether it cannot run without the flow's database.
    fn needs_store(&self) -> bool {
        false
    }

    /// Whether it needs the body even if none of its templates reads that.
    fn sends_body(&self) -> bool {
        true
    }

    /// A field and its template, if the paths in that are to be checked against the body that earlier steps make.
    fn routing_name(&self) -> Option<(&'static str, &str)> {
        None
    }

    /// The headers that it is written to send along with the body.
    fn body_headers(&self) -> Option<&BTreeMap<String, String>> {
        None
    }
}
