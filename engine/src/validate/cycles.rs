//! Flows that pass every message round in a cycle. A cycle with a condition is left to the count of hops.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::{
    problem::Problem,
    spec::{Action, Branches, BrokerSpec, Channel, FlowSpec, Step},
};

/// A [`Channel`] by where it is, rather than by what one flow calls its server.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Address<'a> {
    OnBroker { url: &'a str, virtual_host: Option<&'a str>, name: String },
    AtUrl { url: &'a str, name: &'a str },
    InDatabase { secret: Option<&'a str>, name: &'a str },
}

/// One flow's source, and where it sends every message.
pub struct Wiring<'a> {
    name: &'a str,
    is_suspended: bool,
    source: Option<Address<'a>>,
    sends: Sends<'a>,
}

/// With the field that names each.
type Sends<'a> = BTreeMap<Address<'a>, String>;

/// What a list of steps does with every message.
#[derive(Clone, Default)]
struct Summary<'a> {
    sends: Sends<'a>,
    may_end: bool,
}

struct Walk<'a, 'b> {
    flow: &'a FlowSpec,
    broker: &'b dyn Fn(&str) -> Option<&'a BrokerSpec>,
    processes: BTreeMap<&'a str, Summary<'a>>,
    /// If a handler can reach `stop`, a failed message is done, so any step may keep a message from the next.
    handlers_can_stop: bool,
}

impl<'a> Wiring<'a> {
    pub fn of(name: &'a str, flow: &'a FlowSpec, broker: &dyn Fn(&str) -> Option<&'a BrokerSpec>) -> Self {
        let mut walk = Walk { flow, broker, processes: BTreeMap::new(), handlers_can_stop: false };
        walk.handlers_can_stop = [&flow.on_error, &flow.on_exhausted].iter().any(|steps| walk.can_stop(steps));
        let source = flow.from.channel().and_then(|channel| walk.address(channel));
        Self { name, is_suspended: flow.suspend, source, sends: walk.list("steps", &flow.steps, 0).sends }
    }

    /// The shortest cycle from this flow through `others`, which are of its namespace, and back.
    pub fn cycle(&self, others: &[Wiring<'_>]) -> Option<Problem> {
        let source = self.source.as_ref()?;
        let mut consumers = BTreeMap::<_, Vec<_>>::new();
        for other in others.iter().filter(|other| other.name != self.name && !other.is_suspended && !self.is_suspended)
        {
            other.source.iter().for_each(|source| consumers.entry(source).or_default().push(other));
        }
        let mut paths: VecDeque<_> = self.sends.iter().map(|(channel, field)| (channel, field, Vec::new())).collect();
        while let Some((channel, field, through)) = paths.pop_front() {
            if channel == source {
                let way = match through.is_empty() {
                    true => "is the flow's own source".to_owned(),
                    false => format!("leads back to this flow ({0} → {1} → {0})", self.name, through.join(" → ")),
                };
                let cause = format!("{way} with no condition, so every message would loop for ever");
                return Some(Problem::new(field, cause));
            }
            for next in consumers.remove(channel).unwrap_or_default() {
                paths.extend(next.sends.keys().map(|channel| (channel, field, [&through[..], &[next.name]].concat())));
            }
        }
        None
    }

    /// Whether it can be part of a cycle at all.
    pub fn relays(&self) -> bool {
        self.source.is_some() && !self.sends.is_empty()
    }
}

impl<'a> Walk<'a, '_> {
    fn list(&mut self, list: &str, steps: &'a [Step], depth: usize) -> Summary<'a> {
        let mut summary = Summary::default();
        for (index, step) in steps.iter().enumerate() {
            let own = self.step(&format!("spec.{list}[{index}]"), step, depth);
            if step.when.is_none() {
                summary.sends.extend(own.sends);
            }
            if own.may_end || step.catch.is_some() || self.handlers_can_stop {
                summary.may_end = true;
                break;
            }
        }
        summary
    }

    fn step(&mut self, path: &str, step: &'a Step, depth: usize) -> Summary<'a> {
        if let Some(Branches { processes, may_skip }) = step.action.branches() {
            let summaries: Vec<_> = processes.into_iter().map(|name| self.process(name, depth)).collect();
            let mut sends = summaries.first().filter(|_| !may_skip).map(|it| it.sends.clone()).unwrap_or_default();
            sends.retain(|address, _| summaries.iter().all(|summary| summary.sends.contains_key(address)));
            return Summary { sends, may_end: summaries.iter().any(|summary| summary.may_end) };
        }
        if let Action::Multicast(multicast) = &step.action {
            let sends = multicast.calls.iter().flat_map(|name| self.process(name, depth).sends).collect();
            return Summary { sends, may_end: false };
        }
        let sends = step.target().and_then(|target| {
            let (field, channel) = target.channel()?;
            Some((self.address(channel)?, format!("{path}.{}.{field}", target.key())))
        });
        Summary { sends: sends.into_iter().collect(), may_end: step.action.may_end() }
    }

    /// Processes that call each other, or are nested too deep, are another check's mistake.
    fn process(&mut self, name: &'a str, depth: usize) -> Summary<'a> {
        if !self.processes.contains_key(name) {
            self.processes.insert(name, Summary { sends: Sends::new(), may_end: true });
            if depth <= super::flow::DEEPEST_CALLS {
                let summary = self.list(&self.flow.process_path(name), self.flow.process(name), depth + 1);
                self.processes.insert(name, summary);
            }
        }
        self.processes[name].clone()
    }

    fn can_stop(&self, steps: &'a [Step]) -> bool {
        let (mut pending, mut seen) = (Vec::from_iter(steps), BTreeSet::new());
        while let Some(step) = pending.pop() {
            if let Action::Stop(_) = step.action {
                return true;
            }
            let called = step.processes().filter(|name| seen.insert(*name));
            pending.extend(called.flat_map(|name| self.flow.process(name)));
        }
        false
    }

    fn address(&self, channel: Channel<'a>) -> Option<Address<'a>> {
        Some(match channel {
            Channel::OnBroker { broker, name } => {
                let broker = (self.broker)(broker)?;
                let name = broker.kind.profile().plain_name(name).into_owned();
                Address::OnBroker { url: &broker.url, virtual_host: broker.virtual_host.as_deref(), name }
            }
            Channel::AtUrl { url, name } => Address::AtUrl { url, name },
            Channel::InDatabase { name } => Address::InDatabase { secret: self.flow.database_secret(), name },
        })
    }
}
