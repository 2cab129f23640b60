//! AMQP 1.0 connections and links that carry messages as raw bytes.
//!
//! fe2o3-amqp runs the connections, sessions and links. The [`frames`] adapter keeps message payloads away from it.

mod broker;
mod connection;
mod copies;
mod credit;
mod dialer;
mod fault;
pub mod frames;
mod management;
mod pump;
mod receiver;
mod rpc;
mod sasl;
mod scram;
mod sender;
mod taken;
mod transaction;

use std::time::Duration;

pub use broker::{Broker, Brokers};
pub use connection::Connection;
pub use dialer::BrokerDialer;
pub use fault::{AmqpFault, AmqpFaultKind};
pub use management::{MOST_LISTED, Peeked, QueueKind};
pub use receiver::{Incoming, Mode, Receiver, Settlement, Unsettled};
pub use rpc::Node;

/// The longest wait for a broker to answer an open, an attach or a management call.
const ANSWER_DEADLINE: Duration = Duration::from_secs(15);
