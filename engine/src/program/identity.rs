//! What makes a step the same step after its flow was edited. Idempotency keys rest on it.

use sha2::{Digest, Sha256};

use crate::{
    message::{hash_piece, short},
    spec::{Action, FlowSpec, Step},
};

/// For each step, in the order of [`FlowSpec::all_steps`].
///
/// A step is known by its name, or else by its list and what it calls. Steps of one list that call the same are told
/// apart by all that comes before them, so an edit may give one a new identity, but never its twin's.
pub fn identities(flow: &FlowSpec) -> Vec<u64> {
    let mut identities = Vec::new();
    for (list, steps) in flow.lists() {
        let callees: Vec<String> = steps.iter().map(callee).collect();
        let mut so_far = Sha256::new();
        for (step, callee) in steps.iter().zip(&callees) {
            if !matches!(step.action, Action::Log(_)) {
                hash_piece(&mut so_far, serde_json::to_vec(step).expect("a step is plain data"));
            }
            let has_twin = callees.iter().filter(|other| *other == callee).count() > 1;
            let mut hash = if has_twin && step.name.is_none() { so_far.clone() } else { Sha256::new() };
            [&list, callee].into_iter().for_each(|piece| hash_piece(&mut hash, piece));
            identities.push(short(hash.finalize()));
        }
    }
    identities
}

/// Empty for the steps that neither have a key nor lead to one that has.
fn callee(step: &Step) -> String {
    match &step.action {
        _ if let Some(name) = &step.name => format!("name {name}"),
        Action::Target(target) => target.identity().unwrap_or_default(),
        Action::Counter(counter) => format!("counter {}", counter.name),
        Action::Aggregate(aggregate) => format!("aggregate {}", aggregate.call),
        Action::Call(process) => format!("call {process}"),
        Action::Split(split) => format!("split {}", split.call),
        Action::Loop(repeat) => format!("loop {}", repeat.call),
        Action::Direct(direct) => format!("direct {}", direct.address),
        Action::Route(_) | Action::Multicast(_) => step.action.key().to_owned(),
        _ => String::new(),
    }
}
