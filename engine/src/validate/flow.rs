//! Mistakes in how a flow's parts fit together. Those inside one step are found when it is compiled.

use std::collections::{BTreeMap, HashMap};

use crate::{
    plan::Plan,
    problem::{Problem, found, within},
    spec::{FlowSpec, Ordering, Step, Workers},
};

/// Each level of calls takes stack while a message runs.
pub(super) const DEEPEST_CALLS: usize = 16;

pub fn problems(plan: &Plan) -> Vec<Problem> {
    const RETRIES_NOTHING: &str = "has no effect: this source answers its caller, and retries nothing";
    let flow = &plan.flow;
    let synchronous = flow.from.is_synchronous();
    let mut problems: Vec<Problem> = found([
        (plan.name.len() > 63, "metadata.name", "may have at most 63 characters, since it labels the flow's workers"),
        (
            synchronous && (plan.name.contains('.') || plan.name.starts_with(|c: char| c.is_ascii_digit())),
            "metadata.name",
            "is the name of the flow's Service too, so it must begin with a letter and have no dots",
        ),
        (
            flow.processes.len() > 100 || flow.processes.values().any(|steps| steps.len() > 100),
            "spec.processes",
            "may hold at most 100 processes of 100 steps each",
        ),
        (!flow.retries() && flow.retry_policy.is_some(), "spec.retryPolicy", RETRIES_NOTHING),
        (synchronous && flow.is_ordered(), "spec.ordering", RETRIES_NOTHING),
        (!flow.retries() && !flow.on_pause.is_empty(), "spec.onPause", RETRIES_NOTHING),
        (flow.ordering_key.is_some() && flow.ordering != Ordering::Group, "spec.orderingKey", "needs ordering: Group"),
        (
            flow.steps.is_empty() && !synchronous,
            "spec.steps",
            "is empty, so every message would be thrown away; if that is meant, write - stop: {}",
        ),
        (!synchronous && flow.expose.is_some(), "spec.expose", "needs a source that listens, such as http"),
    ])
    .collect();
    problems.extend(within("spec.workers", flow.workers.iter().flat_map(Workers::problems)));
    let unordered = flow.from.cannot_order().filter(|_| flow.is_ordered());
    problems.extend(unordered.map(|cause| Problem::new("spec.ordering", cause)));
    let mut names = HashMap::new();
    let mut previous: Option<&Step> = None;
    for (path, step) in flow.all_steps() {
        let mut problem =
            |field: &str, cause: String| problems.push(Problem::new(format!("spec.{path}{field}"), cause));
        if let Some(first) = step.name.as_ref().and_then(|name| names.insert(name, path.clone())) {
            problem(".name", format!("is also the name of {first}"));
        }
        let ends = |step: &Step| !step.is_optional() && step.action.always_ends();
        if previous.replace(step).is_some_and(ends) && !path.ends_with("[0]") {
            problem("", "would never run: the step before it always ends the list".to_owned());
        }
    }
    let mut depths = BTreeMap::new();
    for (name, _) in flow.all_processes() {
        if let Err(cause) = depth(flow, name, &mut Vec::new(), &mut depths) {
            problems.push(Problem::new(format!("spec.{}", flow.process_path(name)), cause));
            return problems;
        }
    }
    problems.extend(super::names::missing_names(flow));
    problems
}

/// The longest chain of calls that starts in this process.
fn depth<'a>(
    flow: &'a FlowSpec,
    name: &'a str,
    callers: &mut Vec<&'a str>,
    known: &mut BTreeMap<&'a str, usize>,
) -> Result<usize, String> {
    if let Some(start) = callers.iter().position(|caller| *caller == name) {
        return Err(format!("processes call each other in a cycle: {} → {name}", callers[start..].join(" → ")));
    }
    if callers.len() + known.get(name).unwrap_or(&1) > DEEPEST_CALLS {
        return Err(format!("calls are nested more than {DEEPEST_CALLS} deep"));
    }
    if !known.contains_key(name) {
        callers.push(name);
        let mut deepest = 0;
        for callee in flow.process(name).iter().flat_map(Step::processes) {
            deepest = deepest.max(depth(flow, callee, callers, known)?);
        }
        callers.pop();
        known.insert(name, deepest + 1);
    }
    Ok(known[name])
}
