//! What each broker can do, as data, and what follows from it.

mod address;
mod rows;
mod table;

pub use address::{Address, Destination};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use table::markdown_table;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum BrokerType {
    RabbitMQ,
    Artemis,
    ActiveMQ,
    QpidBrokerJ,
    AzureServiceBus,
    Solace,
    SAPEventMesh,
    SAPAdvancedEventMesh,
    IBMMQ,
    Generic,
}

#[derive(Clone, Copy, Debug)]
pub struct Profile {
    pub addressing: Addressing,
    /// What it reads as syntax inside a name: a list, options, a wildcard, a node of its own.
    pub operators: &'static [&'static str],
    pub management: Management,
    pub delay: Delay,
    /// The milliseconds by which it may be late with a scheduled message. A retry spends them in the worker.
    pub lateness: i64,
    /// Put before the virtual host in the open frame's hostname. `None`: it has no virtual hosts.
    pub virtual_host_prefix: Option<&'static str>,
    /// It takes any hostname in the open frame for a virtual host's, and none for its default one.
    pub hostname_selects: bool,
    pub web_socket: bool,
    /// It can dead-letter a message that is answered with rejected.
    pub reject: bool,
    /// It can dead-letter a message that is answered with undeliverable-here.
    pub undeliverable: bool,
    pub tokens: Tokens,
    /// It sets first-acquirer on every message that it has not delivered before.
    pub marks_first_delivery: bool,
    /// Deliveries after which, as it comes, it takes a message off its queue.
    pub delivery_limit: Option<u32>,
    /// It can hand returned messages out again in another order.
    pub rotates_returns: bool,
    /// It keeps each group-id on one consumer, with no setting on the queue.
    pub pins_groups: bool,
    /// Added to a source's address to make its consumer the only active one.
    pub exclusive_suffix: Option<&'static str>,
    /// A delivered message is locked for a time, and comes back unless the lock is renewed.
    pub locks: bool,
    /// It may drop a message whose message-id it has seen.
    pub drops_repeated_ids: bool,
    /// It takes message annotations, and IDs that are UUIDs or numbers.
    pub annotations: bool,
    /// It honours `distribution-mode: copy`.
    pub browses: bool,
    /// Weir can send to it in an AMQP 1.0 transaction.
    pub transactions: bool,
    pub senders_per_connection: usize,
    pub connection_limit: Option<u32>,
    /// Weir's tests run against the broker itself, not a script of it.
    pub tested_for_real: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    /// The name as it is.
    Plain,
    /// `/queues/NAME` and `/exchanges/NAME/KEY`.
    Paths,
    /// The name, with the capability `queue` or `topic`.
    Capabilities,
    Prefixes {
        queue: &'static str,
        topic: &'static str,
    },
}

/// How queues are created, counted and deleted over AMQP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Management {
    None,
    /// A queue comes into being when it is first used.
    OnFirstUse,
    RabbitMq,
    Artemis,
    BrokerJ,
}

/// How the broker holds a retry back. The worker checks the due time in any case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delay {
    None,
    /// Queues with fixed delays, which expire into the retry queue.
    Queues,
    /// A message annotation with milliseconds since 1970.
    Millis(&'static str),
    /// A message annotation with an AMQP timestamp.
    Timestamp(&'static str),
}

/// How an OAuth2 token reaches the broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tokens {
    /// In the WebSocket upgrade, or else by SASL. A broker that minds its expiry closes the connection.
    AtLogin,
    /// By SASL, and each new one through the management node.
    Refreshed,
    /// Each one through the node `$cbs`.
    ClaimsNode,
}
