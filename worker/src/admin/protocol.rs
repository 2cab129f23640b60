//! What the command line asks a worker, and what comes back: one answer on each line of JSON.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use weir_engine::{correction::Correction, message::Message, program::trace::Trace};

use super::{Handle, Parcel, Pulse};
use crate::{
    net::Stage,
    observe::{LogPage, LogQuery, MessageHistory},
    store::{Counter, StoreSummary},
};

pub const PATH: &str = "/v1/ask";
/// Has room for the largest message, in base64.
pub const LARGEST_REQUEST: usize = 96 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub namespace: String,
    pub flow: String,
    /// For the log. Whoever reaches the port may do anything, so this is the caller's own word.
    pub who: String,
    pub ask: Ask,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ask {
    Pulse,
    /// Of a source on a MessageBroker. `shared`: another flow reads the same source queue.
    CountDeadLetters {
        shared: bool,
    },
    /// Other flows' messages in the retry and delay queues, which hold `total` in all.
    CountOthersRetries {
        total: u64,
    },
    /// The queues that the flow uses.
    Queues,
    /// The queues on a broker that are named like Weir's own: all, or where it cannot list them, those of `sources`.
    OwnQueues {
        broker: String,
        sources: Vec<String>,
    },
    DeleteQueue {
        broker: String,
        name: String,
        dry_run: bool,
    },
    /// Unless `fresh`, it uses the worker's own connection, and so stays within the broker's limit.
    Ping {
        broker: String,
        queues: Vec<String>,
        fresh: bool,
    },
    /// Tests the way to the flow's source and targets, other than MessageBrokers.
    PingFlow,
    Job(Scope, Job),
    /// Ends the job of this name early. It still tells how far it got.
    Stop(String),
    /// Puts messages into the flow's source.
    Send(Vec<Parcel>),
    Stores,
    /// Replaces all that is under the ID.
    SetValue {
        store: String,
        id: String,
        value: String,
    },
    Counters {
        set: Option<Counter>,
    },
    Trace(TraceQuery),
    Search(LogQuery),
    History {
        flow: String,
        id: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Scope {
    DeadLetters,
    /// Retries at the source, which any one worker can reach.
    Waiting,
    /// What this worker holds.
    Held,
    /// The failed messages that this worker has at any time until [`Ask::Stop`] with this name.
    Passing(String),
    Store(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Job {
    pub action: Action,
    #[serde(default)]
    pub select: Selection,
    /// Changes each second.
    #[serde(default)]
    pub rate: Option<f64>,
    /// Go on although the broker counts looking as a delivery.
    #[serde(default)]
    pub force: bool,
    /// Count what the action would change.
    #[serde(default)]
    pub dry_run: bool,
    /// For a retry or a replay. One with a body needs a limit of one message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub correction: Option<Box<Correction>>,
    /// Each cause is to name its messages, for [`Selection::among`].
    #[serde(default)]
    pub with_handles: bool,
    /// Answer with [`Answer::Sighting`], in place of entries and causes.
    #[serde(default)]
    pub one_by_one: bool,
    /// For [`Ask::Stop`].
    #[serde(default)]
    pub name: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    #[default]
    Count,
    List,
    /// With headers and body.
    Show,
    /// With the encoded message too.
    Export,
    /// Replay a dead letter, or end a wait.
    Retry,
    Skip,
    Delete,
}

impl Action {
    pub fn changes(self) -> bool {
        matches!(self, Self::Retry | Self::Skip | Self::Delete)
    }
}

/// A message must meet every condition that is set. An unknown one is refused: ignoring it would widen a deletion.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    /// IDs and handles. An ID selects every message that has it.
    pub ids: BTreeSet<String>,
    /// The messages that a person has seen, so that a change spares all that came later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub among: Option<BTreeSet<Handle>>,
    /// A business key: `NAME=VALUE`, or the value of any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// An ID, a handle or a business key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search: Option<String>,
    /// Part of the error, of its masked form or of the answer, in any letter case.
    pub error: Option<String>,
    pub step: Option<String>,
    /// A group: errors are compared with their varying parts masked.
    pub cause: Option<Why>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Passes over the first so many, which were on earlier pages.
    pub offset: u64,
    /// Only the first so many.
    pub limit: Option<u64>,
    /// In place of the flow's own messages, those in its queues that name this flow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub of_flow: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Why {
    pub step: String,
    pub error: String,
    /// The gist of the back end's answer, always masked.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub answer: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    Entry(Box<Entry>),
    /// A worker may send one group in several parts.
    Cause(Cause),
    /// One message as a group of its own, for a caller that may have seen it elsewhere.
    Sighting(Box<Entry>, Cause),
    Progress(Tally),
    /// How a job ended. It comes before a failure too, so that the caller knows how far it got.
    Tally(Tally),
    /// What could not be seen or done, though the rest could.
    Note(String),
    /// A note that names an option of the commands, and so is of no use in the console.
    Hint(String),
    /// A hint that [`Job::force`] would let the job do more.
    Risk(String),
    Pulse(Box<Pulse>),
    Queue(Queue),
    /// `None` if it is unknown.
    Count(Option<u64>),
    Check(Check),
    Store(StoreSummary),
    Counter(Counter),
    Log(LogPage),
    History(Box<MessageHistory>),
    /// From now on the worker records attempts for the caller.
    Tracing,
    Trace(Box<Traced>),
    Failed(String),
    /// Without this or `Failed`, the answers were cut short.
    End,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub id: String,
    /// A source that numbers its messages makes it of that number.
    pub handle: Handle,
    /// The changes that cannot be made to it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cannot: Vec<Action>,
    /// A queue, a store or a worker.
    pub place: String,
    pub state: String,
    pub attempts: u32,
    pub step: String,
    pub error: String,
    /// The start of the back end's answer. Like the body, it is only shown and exported.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub answer: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written: Option<Timestamp>,
    /// An estimate, good enough to select by.
    #[serde(skip)]
    pub waiting_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// As its flow would see it, where the source shows it. Keys, headers and body are made of it.
    #[serde(skip)]
    pub message: Option<Message>,
    /// The values of `messageLog.keys`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub keys: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headers: Option<BTreeMap<String, serde_json::Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// The exact bytes, if they are not UTF-8. Text that is compressed or in another charset has `body` too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_base64: Option<String>,
    /// The whole message, as a broker has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub amqp_base64: Option<String>,
}

/// The messages that failed in one way.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cause {
    #[serde(flatten)]
    pub why: Why,
    pub count: u64,
    /// Of the times at which they failed or, if they wait, are due.
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub handles: Vec<Handle>,
    /// The changes that can be made to none of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cannot: Vec<Action>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    /// The messages to go through, where that is known beforehand.
    pub total: Option<u64>,
    pub seen: u64,
    pub matched: u64,
    pub changed: u64,
    /// Of the IDs and handles that were named.
    pub found: BTreeSet<String>,
    /// Those that were chosen by ID or handle, and left their place just before the change. They are not in `matched`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub moved_on: Vec<Handle>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Queue {
    /// `None` for a data store.
    pub broker: Option<String>,
    pub name: String,
    pub role: Role,
    /// Without those that a worker has taken. `None` if the broker cannot count, or the queue is missing.
    pub depth: Option<u64>,
    pub missing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Source,
    Retry,
    Delay,
    DeadLetter,
    Target,
    Unused,
}

/// One stage of a connectivity test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub url: String,
    pub stage: Stage,
    pub passed: bool,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cure: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TraceQuery {
    /// Only attempts at messages with this ID.
    pub id: Option<String>,
    pub count: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Traced {
    pub worker: String,
    #[serde(flatten)]
    pub trace: Trace,
}
