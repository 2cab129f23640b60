//! What users write. Doc comments here are the descriptions that `kubectl explain` and the reference show.

mod action;
mod affinity;
mod broker;
mod default_proxy;
mod duration;
mod endpoint;
mod expose;
mod facts;
mod flow;
mod linking;
mod one_of;
mod pod;
mod policy;
mod protocols;
mod queues;
pub mod schema;
mod step;
mod store;
mod test;
pub(crate) mod urls;
mod values;
mod workers;

pub use action::*;
pub use affinity::*;
pub use broker::*;
pub use default_proxy::*;
pub use duration::Duration;
pub use endpoint::*;
pub use expose::*;
pub use facts::*;
pub use flow::*;
pub use linking::*;
pub use pod::*;
pub use policy::*;
pub use protocols::*;
pub use queues::*;
pub use step::*;
pub use store::*;
pub use test::*;
pub use values::*;
pub use workers::*;

pub use crate::profile::BrokerType;
