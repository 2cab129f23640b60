//! Queue and topic names that read from the body what an earlier step has taken out of it.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value as Json;

use crate::{
    problem::Problem,
    spec::{Action, BodyUse, Branches, FlowSpec, Format, ScriptStep, SetBody, Step},
    text::find_tag,
};

/// Bounds the work on a flow with very many conditional mappings.
const MOST_WRITERS: usize = 16;

/// A name, and a step before it whose body lacks or may lack what the name reads.
struct StaleName {
    problem: Problem,
    /// No message that reaches the step can pass it.
    is_certain: bool,
}

/// The steps that may have made the body, by their positions. `None` is the body that a list began with.
type BodyWriters = BTreeSet<Option<usize>>;

#[derive(Clone, Default)]
struct Summary {
    at_end: BodyWriters,
    /// The sending steps that may see the body that the list began with.
    exposed: BTreeSet<usize>,
}

impl Summary {
    fn unchanged() -> Self {
        Self { at_end: [None].into(), exposed: BTreeSet::new() }
    }

    /// Adds another way that a message may take.
    fn add(&mut self, Self { at_end, exposed }: Self) {
        self.at_end.extend(at_end);
        self.exposed.extend(exposed);
    }
}

struct Walk<'a> {
    flow: &'a FlowSpec,
    positions: HashMap<*const Step, usize>,
    processes: HashMap<&'a str, Summary>,
    /// By the sending step.
    seen: HashMap<usize, BodyWriters>,
}

/// Those that would fail every message.
pub fn missing_names(flow: &FlowSpec) -> impl Iterator<Item = Problem> {
    stale_names(flow).into_iter().filter(|stale| stale.is_certain).map(|stale| stale.problem)
}

/// In a valid flow: those that may fail some.
pub fn doubtful_names(flow: &FlowSpec) -> impl Iterator<Item = Problem> {
    stale_names(flow).into_iter().map(|stale| stale.problem)
}

fn stale_names(flow: &FlowSpec) -> Vec<StaleName> {
    if flow.all_steps().all(|(_, step)| reads(step).is_empty()) {
        return Vec::new();
    }
    let steps: Vec<(String, &Step)> = flow.all_steps().collect();
    let positions = steps.iter().enumerate().map(|(index, (_, step))| (std::ptr::from_ref(*step), index)).collect();
    let mut walk = Walk { flow, positions, processes: HashMap::new(), seen: HashMap::new() };
    for list in flow.entry_lists() {
        let summary = walk.list(list);
        walk.note(&summary.exposed, &[None].into());
    }
    let stale = |(index, (path, step)): (usize, &(String, &Step))| {
        let writers = walk.seen.get(&index)?;
        let field = format!("spec.{path}.{}.{}", step.action.key(), routing_name(step)?.0);
        let found = reads(step).into_iter().filter_map(|read| {
            let has = |writer: &Option<usize>| writer.map_or(Some(true), |writer| read.is_in(steps[writer].1));
            let writer = &steps[(*writers.iter().find(|writer| has(writer) != Some(true))?)?].0;
            let is_certain = !step.is_optional() && writers.iter().all(|writer| has(writer) == Some(false));
            let cause = format!(
                "{} {} in the body that {writer} makes; keep it with setProperties before that step, and read the property",
                read.text,
                if is_certain { "is not" } else { "may not be" },
            );
            Some(StaleName { problem: Problem::new(&field, cause), is_certain })
        });
        found.max_by_key(|stale| stale.is_certain)
    };
    steps.iter().enumerate().filter_map(stale).collect()
}

impl<'a> Walk<'a> {
    fn list(&mut self, steps: &'a [Step]) -> Summary {
        let mut own = Summary::unchanged();
        for step in steps {
            let position = self.positions[&std::ptr::from_ref(step)];
            let mut inner = match &step.action {
                _ if routing_name(step).is_some() => Summary { at_end: [None].into(), exposed: [position].into() },
                action if action.has_parts() => self.parts(action, position),
                action if matches!(action.body_use(), BodyUse::Rewrites | BodyUse::Replaces) => {
                    Summary { at_end: [Some(position)].into(), ..Summary::default() }
                }
                action if action.always_ends() => Summary::default(),
                action if let Some(branches) = action.branches() => self.branches(branches),
                _ => Summary::unchanged(),
            };
            if let Some(name) = &step.catch {
                inner.add(self.process(name));
            }
            self.note(&inner.exposed, &own.at_end.iter().copied().filter(Option::is_some).collect());
            if own.at_end.contains(&None) {
                own.exposed.extend(inner.exposed);
            }
            if step.when.is_none() && !inner.at_end.contains(&None) {
                own.at_end.clear();
            }
            let room = MOST_WRITERS.saturating_sub(own.at_end.len());
            own.at_end.extend(inner.at_end.into_iter().filter(Option::is_some).take(room));
        }
        own
    }

    /// A branch begins with the message's body, and a split's part with one that no step has made.
    fn parts(&mut self, action: &'a Action, position: usize) -> Summary {
        let mut exposed = self.branches(Branches { processes: action.processes(), may_skip: false }).exposed;
        if let Action::Split(_) = action {
            self.note(&std::mem::take(&mut exposed), &[None].into());
        }
        Summary { at_end: [action.gather().map(|_| position)].into(), exposed }
    }

    fn branches(&mut self, Branches { processes, may_skip }: Branches<'a>) -> Summary {
        let mut all = Summary { at_end: may_skip.then_some(None).into_iter().collect(), ..Summary::default() };
        for name in processes {
            all.add(self.process(name));
        }
        all
    }

    /// For a flow whose calls are neither a cycle nor too deep.
    fn process(&mut self, name: &'a str) -> Summary {
        if !self.processes.contains_key(name) {
            let summary = self.list(self.flow.process(name));
            self.processes.insert(name, summary);
        }
        self.processes[name].clone()
    }

    fn note(&mut self, senders: &BTreeSet<usize>, writers: &BodyWriters) {
        senders.iter().for_each(|sender| self.seen.entry(*sender).or_default().extend(writers));
    }
}

fn routing_name(step: &Step) -> Option<(&'static str, &str)> {
    step.target()?.routing_name()
}

/// Whether a script may take something out of the body. One in a ConfigMap cannot be seen here.
fn may_drop_fields(script: &ScriptStep) -> bool {
    let source = script.source.as_ref().filter(|_| script.modules.is_empty()).map(|source| source.replace(' ', ""));
    source.is_none_or(|source| ["body=", "json=", "setBody(", "delete"].iter().any(|change| source.contains(change)))
}

/// One path into the body, such as `json.order.region`.
struct Read {
    text: String,
    format: Format,
    /// As far as they are plain names.
    keys: Vec<String>,
}

/// What the step's queue or topic name needs of the body. A value that has a default or a condition needs nothing.
fn reads(step: &Step) -> Vec<Read> {
    let name = routing_name(step).map(|(_, name)| name).filter(|name| find_tag(name).is_none());
    let values = name.into_iter().flat_map(|name| name.split("${").skip(1)).filter_map(|rest| rest.split('}').next());
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let mut found = Vec::new();
    for value in values
        .filter(|value| !["default", "d(", "defined", " if ", " or ", " and "].iter().any(|it| value.contains(it)))
    {
        if let Some((_, call)) = value.split_once("xpath(") {
            let path = call.split(['\'', '"']).nth(1).unwrap_or_default();
            let last = path.rsplit(['/', ':', '@']).next().filter(|last| last.chars().all(is_name));
            let is_of_body = !call.contains("response") && !call.contains("error");
            let keys = last.into_iter().map(str::to_owned).collect();
            found.extend(is_of_body.then(|| Read { text: format!("xpath('{path}')"), format: Format::Xml, keys }));
            continue;
        }
        let dotted = value.replace("['", ".").replace("[\"", ".").replace("']", "").replace("\"]", "");
        let unquoted = dotted.split(['\'', '"']).step_by(2);
        for path in unquoted.flat_map(|it| it.split(|c| !is_name(c) && !".@-".contains(c))) {
            let mut keys = path.split('.').map(str::to_owned);
            let format = match keys.next().as_deref() {
                Some("json") => Format::Json,
                Some("xml") => Format::Xml,
                _ => continue,
            };
            let is_plain = |key: &String| !key.contains('-') && !key.starts_with(|c: char| c.is_ascii_digit());
            let keys = keys.take_while(is_plain).collect();
            found.push(Read { text: path.to_owned(), format, keys });
        }
    }
    found
}

impl Read {
    /// Whether it is in the body that this step makes. `None` if only a message can tell.
    fn is_in(&self, writer: &Step) -> Option<bool> {
        if let Action::Script(script) = &writer.action {
            return (!may_drop_fields(script)).then_some(true);
        } else if let Action::Convert(convert) = &writer.action {
            return Some(convert.to == self.format);
        }
        let Action::SetBody(body) = &writer.action else { return None };
        let (text, opening): (&String, &[char]) = match (body, self.format) {
            (SetBody { json: Some(tree), .. }, Format::Json) => match &tree.0 {
                Json::String(text) => (text, &['{', '[']),
                tree => return is_in_tree(tree, &self.keys),
            },
            (SetBody { text: Some(text), .. }, Format::Json) => (text, &['{', '[']),
            (SetBody { text: Some(text), .. } | SetBody { xml: Some(text), .. }, Format::Xml) => (text, &['<']),
            (SetBody { attachment: Some(_), .. }, _) => return None,
            _ => return Some(false),
        };
        // A value may bring any key with it, unless it is escaped as text.
        let is_open = text.contains("safe") || text.contains("<${") || text.contains("{%");
        let keys = if self.format == Format::Json { &self.keys[..self.keys.len().min(1)] } else { &self.keys };
        let is_written = |key: &String| {
            text.split("${").enumerate().any(|(index, piece)| {
                let constant = if index == 0 { piece } else { piece.split_once('}').map_or("", |(_, after)| after) };
                constant.contains(key.trim_start_matches('@'))
            })
        };
        match text.trim_start() {
            start if start.starts_with("${") => None,
            start if !start.starts_with(opening) => (!is_open).then_some(false),
            _ if keys.iter().all(is_written) => Some(true),
            _ => (!is_open && !text.contains("}\":")).then_some(false),
        }
    }
}

fn is_in_tree(tree: &Json, keys: &[String]) -> Option<bool> {
    match (tree, keys) {
        (Json::Object(fields), [key, rest @ ..]) => match fields.get(key) {
            Some(inner) => is_in_tree(inner, rest),
            None => fields.keys().all(|key| !key.contains('$')).then_some(false),
        },
        _ => Some(true),
    }
}
