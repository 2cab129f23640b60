//! Which calls every message of a flow has to make. While such a target is down, no other message could go on.

use std::collections::HashSet;

use crate::spec::{Action, FlowSpec, Step};

/// The names of the steps that every message comes to, and that have one target.
pub fn unavoidable(flow: &FlowSpec) -> HashSet<String> {
    let mut walk = Walk { flow, certain: HashSet::new(), entered: HashSet::new() };
    walk.follow(&flow.steps, true);
    let certain = flow.all_steps().filter(|(_, step)| walk.certain.contains(&std::ptr::from_ref(*step)));
    certain
        .filter(|(_, step)| !step.target().is_some_and(|target| target.is_computed()))
        .map(|(path, step)| step.name.clone().unwrap_or(path))
        .collect()
}

struct Walk<'a> {
    flow: &'a FlowSpec,
    certain: HashSet<*const Step>,
    entered: HashSet<(&'a str, bool)>,
}

impl<'a> Walk<'a> {
    /// True if these steps may reach `stop`.
    fn follow(&mut self, steps: &'a [Step], are_certain: bool) -> bool {
        steps.iter().any(|step| {
            let is_certain = are_certain && step.when.is_none();
            if is_certain {
                self.certain.insert(step);
            }
            let may_stop = match &step.action {
                Action::Stop(_) => true,
                Action::Call(process) => self.enter(process, is_certain),
                Action::Route(routes) => routes.iter().any(|route| self.enter(&route.call, false)),
                Action::Loop(repeat) => self.enter(&repeat.call, false),
                Action::Direct(direct) => {
                    for process in direct.linked.values() {
                        self.enter(process, is_certain && direct.linked.len() == 1);
                    }
                    false
                }
                // A `stop` in a part ends only that part.
                action if action.has_parts() => {
                    for process in action.processes() {
                        self.enter(process, is_certain);
                    }
                    false
                }
                _ => false,
            };
            may_stop || step.catch.as_ref().is_some_and(|process| self.enter(process, false))
        })
    }

    fn enter(&mut self, process: &'a str, is_certain: bool) -> bool {
        self.entered.insert((process, is_certain)) && self.follow(self.flow.process(process), is_certain)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether each `http` step is avoidable.
    fn calls(rest: &str) -> Vec<bool> {
        let flow = format!("from: {{amqp: {{broker: main, queue: in}}}}\n{rest}");
        let flow: FlowSpec = serde_saphyr::from_str(&flow.replace("CALL", "http: {url: 'http://erp'}")).unwrap();
        let calls = flow.all_steps().filter(|(_, step)| step.target().is_some());
        calls.map(|(path, _)| !unavoidable(&flow).contains(&path)).collect()
    }

    #[test]
    fn a_call_is_avoidable_if_any_message_can_get_past_it() {
        assert_eq!(calls("steps: [{CALL}, {when: a, CALL}, {CALL}]"), [false, true, false]);
        assert_eq!(calls("steps: [{when: a, stop: {}}, {CALL}]"), [true]);
        assert_eq!(calls("steps: [{http: {url: 'http://${ body }', allowedHosts: [a, b]}}]"), [true]);
        assert_eq!(calls("steps: [{call: p}]\nprocesses: {p: [{CALL}]}"), [false]);
        assert_eq!(calls("steps: [{route: [{call: p}]}, {CALL}]\nprocesses: {p: [{CALL}]}"), [false, true]);
        assert_eq!(calls("steps: [{route: [{call: p}]}, {CALL}]\nprocesses: {p: [{stop: {}}]}"), [true]);
        assert_eq!(calls("steps: [{split: {over: json, call: p}}, {CALL}]\nprocesses: {p: [{stop: {}}]}"), [false]);
    }
}
