//! What a flow that runs within its callers cannot have.

use serde_json::json;

use crate::{problem::Problem, spec::FlowSpec};

/// Any other field would have no effect.
const ALLOWED: &[&str] = &["from", "steps", "processes", "namespaces", "parameters", "valueMaps", "store", "linked"];

/// Those of the flow itself, and of the flows that are linked into it.
pub fn problems(flow: &FlowSpec) -> Vec<Problem> {
    let own = flow.from.is_called().then(|| ("spec.".to_owned(), flow));
    let linked = flow.linked.iter().map(|(name, called)| (format!("spec.{name}/"), called));
    let problem = |prefix: &str, field: String| {
        let hint = if field.starts_with("on") { "; give a step a catch instead" } else { "" };
        let cause = format!("has no effect: this flow runs within its callers, and theirs applies{hint}");
        Problem::new(format!("{prefix}{field}"), cause)
    };
    let flows = own.into_iter().chain(linked);
    flows.flat_map(|(prefix, flow)| idle_fields(flow).into_iter().map(move |field| problem(&prefix, field))).collect()
}

fn idle_fields(flow: &FlowSpec) -> Vec<String> {
    let bare = serde_json::from_value::<FlowSpec>(json!({"from": flow.from, "steps": []}));
    let (written, defaults) = (json!(flow), json!(bare.expect("no other field is required")));
    let changed = written.as_object().into_iter().flatten().filter(|(field, value)| defaults[*field] != **value);
    changed.map(|(field, _)| field.clone()).filter(|field| !ALLOWED.contains(&field.as_str())).collect()
}
