//! What each step of one attempt made of the message, for `weir test --trace` and `weir trace`.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    Exchange, Outcome,
    data::{self, Compression, json},
};
use crate::{
    failure::Failure,
    message::{Message, Response},
    verdict::Verdict,
};

/// Failed steps that are kept after [`Limits::steps`] is reached, since they are what a reader looks for.
const LATE_FAILURES: usize = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Trace {
    pub id: String,
    pub attempt: u32,
    pub arrived: Changes,
    /// In the order in which they ended, so one that runs a process follows that process's steps.
    pub steps: Vec<TracedStep>,
    /// Steps that ran after the limit was reached.
    pub left_out: u64,
    pub outcome: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TracedStep {
    pub name: String,
    /// The ID of the part or branch that it ran on, without the message's: `#2`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    /// Its `when` did not hold.
    pub skipped: bool,
    /// From `log`, or from a script's `console`.
    pub lines: Vec<String>,
    #[serde(flatten)]
    pub changes: Changes,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<TracedAnswer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// How the message differs from what it was before. Values are written as JSON, and null is for what was removed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Changes {
    pub headers: BTreeMap<String, Option<String>>,
    pub properties: BTreeMap<String, Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Excerpt>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TracedAnswer {
    pub status: u16,
    pub body: Excerpt,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Excerpt {
    /// `None` for what is binary or compressed.
    pub text: Option<String>,
    /// Of the whole body, in bytes.
    pub size: usize,
    pub cut: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub steps: usize,
    /// For each body, value and line.
    pub bytes: usize,
}

/// Collects the trace of one attempt, from all its parts.
#[derive(Clone, Debug)]
pub struct Recorder {
    limits: Limits,
    trace: Arc<Mutex<Trace>>,
}

/// What an exchange needs in order to tell its next step's changes.
#[derive(Clone, Debug)]
pub(super) struct Following {
    recorder: Recorder,
    before: Snapshot,
    lines: Vec<String>,
    is_skipped: bool,
}

#[derive(Clone, Debug, Default)]
struct Snapshot {
    headers: BTreeMap<String, String>,
    properties: BTreeMap<String, String>,
    body: Option<Bytes>,
    answer: Option<Arc<Response>>,
}

impl Recorder {
    pub fn new(limits: Limits) -> Self {
        Self { limits, trace: Arc::default() }
    }

    /// From here on, the exchange's steps are recorded.
    pub fn follow(&self, exchange: &mut Exchange) {
        let before = Snapshot::of(exchange);
        self.trace.lock().arrived = self.changes(&Snapshot::default(), &before, &exchange.message);
        exchange.following =
            Some(Following { recorder: self.clone(), before, lines: Vec::new(), is_skipped: false }.into());
    }

    pub fn finish(&self, arrived: &Message, outcome: &Outcome) -> Trace {
        let (mut trace, id) = (std::mem::take(&mut *self.trace.lock()), arrived.id());
        for part in trace.steps.iter_mut().filter_map(|step| step.part.as_mut()) {
            *part = shorten(part.strip_prefix(&id).unwrap_or(part), self.limits.bytes);
        }
        trace.steps.iter_mut().for_each(|step| _ = step.part.take_if(|part| part.is_empty()));
        Trace { id, attempt: outcome.exchange.attempt, outcome: describe(outcome), ..trace }
    }

    fn has_room(&self, has_failed: bool) -> bool {
        let mut trace = self.trace.lock();
        let has_room = trace.steps.len() < self.limits.steps.saturating_add(if has_failed { LATE_FAILURES } else { 0 });
        trace.left_out += u64::from(!has_room);
        has_room
    }

    fn changes(&self, before: &Snapshot, after: &Snapshot, message: &Message) -> Changes {
        let differing = |before: &BTreeMap<String, String>, after: &BTreeMap<String, String>| {
            let names = before.keys().chain(after.keys()).filter(|name| before.get(*name) != after.get(*name));
            names.map(|name| (name.clone(), after.get(name).map(|value| shorten(value, self.limits.bytes)))).collect()
        };
        Changes {
            headers: differing(&before.headers, &after.headers),
            properties: differing(&before.properties, &after.properties),
            body: (before.body != after.body).then(|| self.excerpt(message)),
        }
    }

    /// Unpacking would take from the message's memory, and so could change its fate.
    fn excerpt(&self, message: &Message) -> Excerpt {
        let (body, mut head) = (message.body(), message.clone());
        let cut = body.len() > self.limits.bytes;
        if cut {
            head.set_body(body.slice(..self.limits.bytes));
        }
        let text = Compression::of(message).is_none().then(|| data::lossy_text(&head));
        Excerpt { text: text.filter(|text| !text.contains('\0')).map(|text| text.to_string()), size: body.len(), cut }
    }
}

pub(super) fn shorten(text: &str, bytes: usize) -> String {
    let kept = &text[..text.floor_char_boundary(bytes)];
    if kept.len() < text.len() { format!("{kept}…") } else { text.to_owned() }
}

fn describe(Outcome { verdict, failure, duplicate, .. }: &Outcome) -> String {
    let ending = match verdict {
        Verdict::Done if *duplicate => "a duplicate",
        Verdict::Done if failure.is_some() => "handled",
        Verdict::Done => "done",
        Verdict::Retry { .. } => "to be retried",
        Verdict::Pause => "waits for its target",
        Verdict::Exhausted => "exhausted",
    };
    failure.as_ref().map_or(ending.to_owned(), |failure| format!("{ending}; {} failed: {failure}", failure.step))
}

impl Snapshot {
    fn of(exchange: &Exchange) -> Self {
        let header = |(name, value)| (name, json::to_string(&data::from_header(value)));
        let attached = exchange.attachments.files().iter().map(|file| {
            (format!("(attachment) {}", file.name), format!("{} bytes of {}", file.content.len(), file.content_type))
        });
        Self {
            headers: exchange.message.headers().map(header).chain(attached).collect(),
            properties: exchange.properties.iter().map(|(name, it)| (name.clone(), json::to_string(it))).collect(),
            body: Some(exchange.message.body()),
            answer: exchange.response().cloned(),
        }
    }
}

impl Exchange {
    pub(super) fn is_traced(&self) -> bool {
        self.following.is_some()
    }

    pub(super) fn trace_line(&mut self, line: &str) {
        if let Some(following) = &mut self.following {
            following.lines.push(shorten(line, following.recorder.limits.bytes));
        }
    }

    pub(super) fn trace_skip(&mut self) {
        if let Some(following) = &mut self.following {
            following.is_skipped = true;
        }
    }

    pub(super) fn trace_step(&mut self, name: &str, failure: Option<&Failure>) {
        let Some(mut following) = self.following.take() else { return };
        let Following { recorder, before, lines, is_skipped } = &mut *following;
        let (lines, skipped) = (std::mem::take(lines), std::mem::take(is_skipped));
        // A failure that names a step was told there.
        let own = failure.filter(|failure| failure.step.is_empty());
        if recorder.has_room(own.is_some()) {
            let after = Snapshot::of(self);
            let is_new = |answer: &&Arc<Response>| before.answer.as_ref().is_none_or(|old| !Arc::ptr_eq(old, answer));
            let answer = own.and_then(|failure| failure.response.as_ref()).or(after.answer.as_ref().filter(is_new));
            let step = TracedStep {
                name: name.to_owned(),
                part: (self.depth > 0 || self.part.is_some()).then(|| self.message.id()),
                skipped,
                lines,
                changes: recorder.changes(before, &after, &self.message),
                answer: answer.map(|it| TracedAnswer { status: it.status, body: recorder.excerpt(&it.message) }),
                error: own.map(Failure::to_string),
            };
            if failure.is_none() || own.is_some() {
                recorder.trace.lock().steps.push(step);
            }
            *before = after;
        }
        self.following = Some(following);
    }
}
