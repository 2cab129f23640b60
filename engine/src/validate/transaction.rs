//! A transaction that could not keep its promise.

use std::collections::{BTreeSet, HashSet};

use crate::{
    plan::Plan,
    problem::Problem,
    spec::{Action, FlowSpec, Step, Transaction},
};

pub fn problem(plan: &Plan) -> Option<Problem> {
    let cause = match plan.flow.transaction? {
        Transaction::Broker => on_broker(plan, &steps_within(&plan.flow)),
        Transaction::Store => (!steps_within(&plan.flow).into_iter().any(changes_store))
            .then(|| "has no effect: no step writes to the store, deletes from it or aggregates".to_owned()),
    };
    Some(Problem::new("spec.transaction", cause?))
}

fn on_broker(plan: &Plan, steps: &[&Step]) -> Option<String> {
    let targets = || steps.iter().filter_map(|step| step.target());
    if targets().any(|target| target.kafka().is_some()) {
        return Some("cannot include sends to Kafka".to_owned());
    }
    let names: BTreeSet<&str> = targets().filter_map(|target| target.broker()).collect();
    match Vec::from_iter(names)[..] {
        [] => Some("has no effect: no step sends to a broker".to_owned()),
        [name] => plan.brokers.get(name).filter(|broker| !broker.kind.profile().transactions).map(|broker| {
            format!("broker {name} is of type {:?}, on which Weir has no AMQP 1.0 transactions", broker.kind)
        }),
        ref several => Some(format!("spans one broker, but the steps send to {}", several.join(" and "))),
    }
}

fn changes_store(step: &Step) -> bool {
    let store = step.target().and_then(|target| target.store());
    matches!(step.action, Action::Aggregate(_)) || store.is_some_and(|it| it.write.is_some() || it.delete.is_some())
}

/// All that the flow's steps lead to. Handlers run outside the transaction.
fn steps_within(flow: &FlowSpec) -> Vec<&Step> {
    let (mut found, mut entered, mut next) = (Vec::from_iter(&flow.steps), HashSet::new(), 0);
    while let Some(&step) = found.get(next) {
        found.extend(step.processes().filter(|name| entered.insert(*name)).flat_map(|name| flow.process(name)));
        next += 1;
    }
    found
}
