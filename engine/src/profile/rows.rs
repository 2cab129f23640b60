//! One row for each broker.

use super::{Addressing, BrokerType, Delay, Management, Profile, Tokens};

/// Assumes nothing beyond the standard.
const GENERIC: Profile = Profile {
    addressing: Addressing::Plain,
    operators: &[],
    management: Management::None,
    delay: Delay::None,
    lateness: 0,
    virtual_host_prefix: Some(""),
    hostname_selects: false,
    web_socket: true,
    reject: true,
    undeliverable: true,
    tokens: Tokens::AtLogin,
    marks_first_delivery: false,
    delivery_limit: None,
    rotates_returns: false,
    pins_groups: false,
    exclusive_suffix: None,
    locks: false,
    drops_repeated_ids: false,
    annotations: true,
    browses: false,
    transactions: false,
    senders_per_connection: 32,
    connection_limit: None,
    tested_for_real: false,
};

const URL_PREFIXES: Addressing = Addressing::Prefixes { queue: "queue://", topic: "topic://" };
const DELIVERY_TIME: Delay = Delay::Millis("x-opt-delivery-time");

const RABBITMQ: Profile = Profile {
    addressing: Addressing::Paths,
    management: Management::RabbitMq,
    delay: Delay::Queues,
    virtual_host_prefix: Some("vhost:"),
    tokens: Tokens::Refreshed,
    marks_first_delivery: true,
    delivery_limit: Some(20),
    rotates_returns: true,
    tested_for_real: true,
    ..GENERIC
};

const ARTEMIS: Profile = Profile {
    addressing: Addressing::Capabilities,
    operators: &["::"],
    management: Management::Artemis,
    transactions: true,
    delay: DELIVERY_TIME,
    virtual_host_prefix: None,
    delivery_limit: Some(10),
    pins_groups: true,
    browses: true,
    tested_for_real: true,
    ..GENERIC
};

const ACTIVEMQ: Profile = Profile {
    addressing: URL_PREFIXES,
    operators: &[",", "?", "*", ">"],
    management: Management::OnFirstUse,
    transactions: true,
    delay: DELIVERY_TIME,
    virtual_host_prefix: None,
    pins_groups: true,
    rotates_returns: true,
    exclusive_suffix: Some("?consumer.exclusive=true"),
    browses: true,
    tested_for_real: true,
    ..GENERIC
};

const BROKER_J: Profile = Profile {
    operators: &["$", "/"],
    management: Management::BrokerJ,
    transactions: true,
    delay: DELIVERY_TIME,
    // Only its housekeeping releases a held message, every 30 s.
    lateness: 30_000,
    hostname_selects: true,
    undeliverable: false,
    browses: true,
    tested_for_real: true,
    ..GENERIC
};

const AZURE: Profile = Profile {
    operators: &["$"],
    delay: Delay::Timestamp("x-opt-scheduled-enqueue-time"),
    virtual_host_prefix: None,
    undeliverable: false,
    delivery_limit: Some(10),
    tokens: Tokens::ClaimsNode,
    locks: true,
    drops_repeated_ids: true,
    ..GENERIC
};

const SOLACE: Profile =
    Profile { addressing: URL_PREFIXES, virtual_host_prefix: None, web_socket: false, undeliverable: false, ..GENERIC };

const EVENT_MESH: Profile = Profile {
    addressing: Addressing::Prefixes { queue: "queue:", topic: "topic:" },
    virtual_host_prefix: None,
    undeliverable: false,
    senders_per_connection: 3,
    // One for each resource unit. An instance has 10 of those unless it was given more.
    connection_limit: Some(10),
    ..GENERIC
};

const IBM_MQ: Profile = Profile {
    addressing: Addressing::Capabilities,
    virtual_host_prefix: None,
    web_socket: false,
    reject: false,
    undeliverable: false,
    annotations: false,
    browses: true,
    ..GENERIC
};

impl BrokerType {
    pub const ALL: [Self; 10] = [
        Self::RabbitMQ,
        Self::Artemis,
        Self::ActiveMQ,
        Self::QpidBrokerJ,
        Self::AzureServiceBus,
        Self::Solace,
        Self::SAPEventMesh,
        Self::SAPAdvancedEventMesh,
        Self::IBMMQ,
        Self::Generic,
    ];

    pub fn profile(self) -> &'static Profile {
        match self {
            Self::RabbitMQ => &RABBITMQ,
            Self::Artemis => &ARTEMIS,
            Self::ActiveMQ => &ACTIVEMQ,
            Self::QpidBrokerJ => &BROKER_J,
            Self::AzureServiceBus => &AZURE,
            Self::Solace | Self::SAPAdvancedEventMesh => &SOLACE,
            Self::SAPEventMesh => &EVENT_MESH,
            Self::IBMMQ => &IBM_MQ,
            Self::Generic => &GENERIC,
        }
    }
}
