//! Where a timer with no database goes on in a new pod.

use jiff::{SignedDuration, Timestamp};
use weir_engine::handover::Handover;

use crate::{
    fetch::{Id, Pod, World},
    scale::NODE_GRACE,
};

/// Kubernetes takes a node for dead after 50 s.
const NODE_UNNOTICED: SignedDuration = SignedDuration::from_secs(60);

/// With no word from the last worker, it may have died with its node. Repeating a tick is better than losing one.
pub fn to(pod: &Pod, world: &World, flow: &Id) -> Handover {
    world.handovers.get(flow).cloned().unwrap_or_else(|| {
        let earliest_death = pod.created - (NODE_UNNOTICED + NODE_GRACE).as_secs();
        let flow_created = world.flows.get(flow).map_or(pod.created, |flow| flow.created);
        Handover::at(Timestamp::from_second(earliest_death.max(flow_created)).unwrap_or_default())
    })
}
