//! Finds a `convert` to XML whose body comes from a `setBody.json` tree.
//!
//! Kubernetes does not keep the order of a map's keys, so such a tree is written in alphabetical order. That means
//! nothing in JSON, but in XML it breaks the sequence that a schema demands.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value as Json;

use crate::{
    problem::Problem,
    spec::{Action, Branches, FlowSpec, Format, ScriptStep, SetBody, Step},
};

const CAUSE: &str = "the body comes from a setBody.json tree, whose keys are in alphabetical order, as the elements \
    would be; write it as setBody.xml, or give setBody.json the JSON as one text, which keeps its order";

/// One for each `convert` that some way through the flow brings such a body to.
pub fn problems(flow: &FlowSpec) -> Vec<Problem> {
    let mut walk = Walk { flow, found: HashSet::new(), processes: BTreeMap::new() };
    for steps in flow.entry_lists() {
        walk.steps(steps, false);
    }
    let found = flow.all_steps().filter(|(_, step)| walk.found.contains(&std::ptr::from_ref(*step)));
    found.map(|(path, _)| Problem::new(format!("spec.{path}.convert"), CAUSE)).collect()
}

/// Each method is told whether the body may be a sorted tree before, and says whether it may be one after.
struct Walk<'a> {
    flow: &'a FlowSpec,
    found: HashSet<*const Step>,
    processes: BTreeMap<(&'a str, bool), bool>,
}

impl<'a> Walk<'a> {
    fn steps(&mut self, steps: &'a [Step], sorted: bool) -> bool {
        steps.iter().fold(sorted, |sorted, step| {
            let after_catch = step.catch.as_ref().is_some_and(|name| self.process(name, sorted));
            self.step(step, sorted) || after_catch || (sorted && step.when.is_some() && !is_undone(step, steps))
        })
    }

    fn step(&mut self, step: &'a Step, sorted: bool) -> bool {
        match &step.action {
            Action::SetBody(_) => sets_tree(step),
            Action::Convert(convert) => {
                if sorted && (convert.from, convert.to) == (Format::Json, Format::Xml) {
                    self.found.insert(step);
                }
                false
            }
            Action::Encode(_) | Action::Decode(_) => false,
            Action::Script(script) => sorted && !may_replace_body(script),
            action if let Some(Branches { processes, may_skip }) = action.branches() => {
                processes.into_iter().fold(sorted && may_skip, |after, name| self.process(name, sorted) | after)
            }
            Action::Split(split) => {
                let are_sorted = sorted && split.over.as_ref().is_some_and(|over| over.trim() == "json");
                let results = self.process(&split.call, are_sorted);
                if split.gather.is_some() { results } else { sorted }
            }
            Action::Multicast(multicast) => {
                let results = multicast.calls.iter().fold(false, |after, name| self.process(name, sorted) | after);
                if multicast.gather.is_some() { results } else { sorted }
            }
            action => sorted && !action.always_ends(),
        }
    }

    fn process(&mut self, name: &'a str, sorted: bool) -> bool {
        if let Some(after) = self.processes.get(&(name, sorted)) {
            return *after;
        }
        // Ends the walk in a cycle of processes, which is refused elsewhere.
        self.processes.insert((name, sorted), false);
        let after = self.steps(self.flow.process(name), sorted);
        self.processes.insert((name, sorted), after);
        after
    }
}

/// Whether a step with a `when` replaces the tree in each case in which one was set, since that had the same `when`.
fn is_undone(step: &Step, steps: &[Step]) -> bool {
    let mut earlier =
        steps.iter().take_while(|other| !std::ptr::eq(*other, step)).filter(|it| sets_tree(it)).peekable();
    earlier.peek().is_some() && earlier.all(|other| other.when == step.when)
}

fn sets_tree(step: &Step) -> bool {
    matches!(&step.action, Action::SetBody(SetBody { json: Some(tree), .. }) if has_siblings(&tree.0))
}

/// Whether the tree has two keys side by side that would become elements.
fn has_siblings(tree: &Json) -> bool {
    match tree {
        Json::Object(fields) => {
            fields.keys().filter(|key| !key.starts_with(['@', '#', '$'])).count() > 1
                || fields.values().any(has_siblings)
        }
        Json::Array(items) => items.iter().any(has_siblings),
        _ => false,
    }
}

/// A script that builds a body of its own decides its order.
fn may_replace_body(script: &ScriptStep) -> bool {
    script
        .source
        .as_ref()
        .filter(|_| script.modules.is_empty())
        .is_none_or(|source| [".body", "setBody", ".json ="].iter().any(|it| source.contains(it)))
}
