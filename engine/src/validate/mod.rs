//! Finds every mistake that can be found before a flow starts.
//!
//! Ranges and one-of rules live in the schemas. The API server enforces them, and for files [`Shape`] does.

mod called;
mod cycles;
mod early_delete;
mod flow;
mod key_order;
mod names;
mod nesting;
mod shape;
mod transaction;

pub use cycles::Wiring;
pub use names::doubtful_names;
pub use shape::Shape;
pub(crate) use shape::{choices, is_duration, listed};

pub use crate::problem::Problem;
use crate::{
    plan::Plan,
    problem::{FILE_NAME_RULE, found, is_file_name, within},
    program::Program,
    spec::{BrokerSpec, Context, PolicySpec},
};

pub fn broker(spec: &BrokerSpec) -> Vec<Problem> {
    within("spec", spec.problems()).collect()
}

pub fn policy(spec: &PolicySpec) -> Vec<Problem> {
    let PolicySpec { backoff, outage, .. } = spec;
    let above_max = format!("must not be above backoff.max, which is {}", backoff.max);
    found([
        (backoff.initial.0.is_zero(), "spec.backoff.initial", "must be above 0, or retries would flood the target"),
        (backoff.initial > backoff.max, "spec.backoff.initial", &above_max),
        (outage.max_probe_interval.0.is_zero(), "spec.outage.maxProbeInterval", "must be above 0"),
        (outage.max_duration.is_some_and(|it| it.0.is_zero()), "spec.outage.maxDuration", "must be above 0"),
    ])
    .collect()
}

pub fn wiring(plan: &Plan) -> Wiring<'_> {
    Wiring::of(&plan.name, &plan.flow, &|name| plan.brokers.get(name))
}

/// The flow's own mistakes, and what its brokers cannot honour.
pub fn plan(plan: &Plan) -> Vec<Problem> {
    if let Some(problem) = plan.config_maps_too_large() {
        return vec![problem];
    }
    let strays = plan.secret_names().into_iter().filter(|name| !is_file_name(name));
    let secrets = strays.map(|name| Problem::new("spec", format!("the name of Secret {name:?} {FILE_NAME_RULE}")));
    [
        secrets.collect(),
        flow::problems(plan),
        Vec::from_iter(wiring(plan).cycle(&[])),
        called::problems(&plan.flow),
        nesting::problems(&plan.flow),
        early_delete::problems(&plan.flow),
        protocols(plan),
        Vec::from_iter(transaction::problem(plan)),
        key_order::problems(&plan.flow),
        Program::problems(plan),
    ]
    .concat()
}

/// What the source and each target say of their own fields.
fn protocols(plan: &Plan) -> Vec<Problem> {
    let (from, context) = (&plan.flow.from, Context::from(plan));
    let mut problems = Vec::from_iter(within(&format!("spec.from.{}", from.key()), from.problems(context)));
    for (path, target) in plan.flow.targets() {
        problems.extend(within(&format!("spec.{path}"), target.problems(target.key(), context)));
    }
    let refusal = from.cannot_honour(plan.fate(), context);
    problems
        .extend(refusal.map(|cause| Problem::new("spec.retryPolicy", format!("{cause}; use exhausted.deadLetter"))));
    problems
}
