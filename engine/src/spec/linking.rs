//! Puts the flows that a flow calls into its specification, so that their steps count as its own from then on.
//!
//! The lists of a flow `errors` become the processes `errors/steps` and `errors/processes.NAME`, and its step `mail`
//! becomes `errors/mail`.

use std::collections::BTreeMap;

use super::{Action, DirectStep, FlowSpec, Step};
use crate::problem::{Problem, unknown};

const MOST_LINKED: usize = 100;

/// The flows of one namespace that others can call, with their names, by address.
#[derive(Default)]
pub struct Directory<'a>(BTreeMap<&'a str, Vec<(&'a str, &'a FlowSpec)>>);

#[derive(Debug)]
pub struct LinkError {
    pub problem: Problem,
    /// No flow has the address, and one may be applied next.
    pub is_missing: bool,
    /// It is that of a flow which this one calls.
    pub is_further_in: bool,
}

impl From<Problem> for LinkError {
    fn from(problem: Problem) -> Self {
        Self { problem, is_missing: false, is_further_in: false }
    }
}

impl<'a> Directory<'a> {
    pub fn of(flows: impl IntoIterator<Item = (&'a str, &'a FlowSpec)>) -> Self {
        let mut directory = Self::default();
        for (name, flow) in flows {
            if let Some(source) = flow.from.direct() {
                directory.0.entry(&source.address).or_default().push((name, flow));
            }
        }
        directory
    }

    /// `flow` with all that it calls, at any depth, in [`FlowSpec::linked`].
    pub fn link(&self, name: &str, flow: &FlowSpec) -> Result<FlowSpec, LinkError> {
        if let Some(source) = flow.from.direct()
            && let Some(cause) = self.0.get(source.address.as_str()).and_then(|flows| doubled(&source.address, flows))
        {
            return Err(Problem::new("spec.from.direct.address", cause).into());
        }
        let mut linked = BTreeMap::new();
        let mut flow = self.follow(flow, &mut vec![name], &mut linked)?;
        flow.linked = linked;
        if let Some(process) = flow.processes.keys().find(|process| flow.linked_owner(process).is_some()) {
            let cause = "begins with the name of a flow that this one calls, and a slash; rename it";
            return Err(Problem::new(format!("spec.processes.{process}"), cause).into());
        }
        flow.share_store()?;
        Ok(flow)
    }

    /// `flow` with its `direct` steps resolved. `callers` lead to it, and end with its own name.
    fn follow<'b>(
        &'b self,
        flow: &FlowSpec,
        callers: &mut Vec<&'b str>,
        linked: &mut BTreeMap<String, FlowSpec>,
    ) -> Result<FlowSpec, LinkError> {
        let mut entries = BTreeMap::new();
        for (path, direct) in flow.direct_steps() {
            for (field, address) in direct.addresses() {
                let problem = |cause| Problem::new(format!("spec.{path}.direct.{field}"), cause);
                let Some(found) = self.0.get(address) else {
                    let cause = unknown("flow with the address", address, self.0.keys().copied());
                    return Err(LinkError { is_missing: true, ..problem(cause).into() });
                };
                let (name, called) = found[0];
                let cycle = callers.iter().position(|caller| *caller == name);
                let cycle =
                    cycle.map(|at| format!("flows call each other in a cycle: {} → {name}", callers[at..].join(" → ")));
                if let Some(cause) = doubled(address, found).or(cycle) {
                    return Err(problem(cause).into());
                }
                if !linked.contains_key(name) {
                    if linked.len() + callers.len() > MOST_LINKED {
                        return Err(problem(format!("a flow may call at most {MOST_LINKED} others, in all")).into());
                    }
                    callers.push(name);
                    let called = self.follow(called, callers, linked).map_err(|error| LinkError {
                        problem: problem(format!("in flow {name}, {}", error.problem)),
                        is_missing: error.is_missing,
                        is_further_in: true,
                    })?;
                    callers.pop();
                    linked.insert(name.to_owned(), called.qualified(name));
                }
                entries.insert(address, format!("{name}/steps"));
            }
        }
        let mut flow = flow.clone();
        for step in flow.own_steps_mut() {
            if let Action::Direct(direct) = &mut step.action {
                let addresses = direct.addresses().into_iter();
                direct.linked = addresses.map(|(_, address)| (address.to_owned(), entries[address].clone())).collect();
            }
        }
        Ok(flow)
    }
}

fn doubled(address: &str, flows: &[(&str, &FlowSpec)]) -> Option<String> {
    let names = Vec::from_iter(flows.iter().map(|(name, _)| *name));
    (names.len() > 1).then(|| format!("flows {} have the same address, {address}", names.join(" and ")))
}

impl FlowSpec {
    /// Whether it calls a flow, or can be called.
    pub fn needs_linking(&self) -> bool {
        let mut steps = self.entry_lists().into_iter().chain(self.all_processes().map(|(_, steps)| steps)).flatten();
        self.from.is_called() || steps.any(|step| matches!(step.action, Action::Direct(_)))
    }

    /// Each with its path.
    fn direct_steps(&self) -> impl Iterator<Item = (String, &DirectStep)> {
        self.all_steps().filter_map(|(path, step)| match &step.action {
            Action::Direct(direct) => Some((path, direct)),
            _ => None,
        })
    }

    /// The linked flow that a process, or a step's path, belongs to, with its name.
    pub fn linked_owner(&self, path: &str) -> Option<(&String, &FlowSpec)> {
        self.linked.get_key_value(path.split_once('/')?.0)
    }

    fn own_steps_mut(&mut self) -> impl Iterator<Item = &mut Step> {
        let lists = [&mut self.steps, &mut self.on_error, &mut self.on_exhausted, &mut self.on_pause];
        lists.into_iter().chain(self.processes.values_mut()).flatten()
    }

    fn qualified(mut self, flow: &str) -> Self {
        let process = |name: &str| format!("{flow}/processes.{name}");
        for Step { name, catch, action, .. } in self.own_steps_mut() {
            *name = name.as_ref().map(|name| format!("{flow}/{name}"));
            action.processes_mut().into_iter().chain(catch).for_each(|name| *name = process(name));
        }
        let own = std::mem::take(&mut self.processes).into_iter().map(|(name, steps)| (process(&name), steps));
        self.processes = own.chain([(format!("{flow}/steps"), std::mem::take(&mut self.steps))]).collect();
        self
    }

    /// A worker has one database. A caller takes on that of the flows that it calls only if it has no use for one itself,
    /// since its author may have no right to that Secret.
    fn share_store(&mut self) -> Result<(), Problem> {
        let has_own_step =
            self.all_steps().any(|(path, step)| step.action.needs_store() && self.linked_owner(&path).is_none());
        let may_take = !has_own_step && !self.from.needs_store() && self.message_log.is_none();
        for (name, called) in self.linked.iter().filter(|(_, called)| called.store.is_some()) {
            if may_take && self.store.is_none() {
                self.store.clone_from(&called.store);
            }
            if self.store != called.store {
                let cause = format!("must be the same as that of flow {name}, which runs in this flow's workers");
                return Err(Problem::new("spec.store", cause));
            }
        }
        Ok(())
    }
}

impl Action {
    /// The fields in which an author names a process.
    fn processes_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Call(process) => vec![process],
            Self::Route(routes) => routes.iter_mut().map(|route| &mut route.call).collect(),
            Self::Split(split) => vec![&mut split.call],
            Self::Aggregate(aggregate) => vec![&mut aggregate.call],
            Self::Multicast(multicast) => multicast.calls.iter_mut().collect(),
            Self::Loop(repeat) => vec![&mut repeat.call],
            Self::Direct(_) => Vec::new(),
            other => {
                assert!(other.processes().is_empty(), "{} runs processes, so it needs an arm here", other.key());
                Vec::new()
            }
        }
    }
}
