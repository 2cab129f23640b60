//! The copies that Weir keeps in retry and dead-letter queues.
//!
//! Users' queues hold these across releases: a later release must read every property named here as it is written.

mod owner;
mod rewrite;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;

use super::{
    Message, Value,
    headers::{DELIVERY_TIME, EXPIRY, MESSAGE_ID, Slot, TTL, USER_ID},
    wire,
};
use crate::profile::Profile;

const OWN: &[u8] = b"weir_";
/// A flow may consume another's dead letters. In its own copies, their `weir_` properties get this prefix instead.
const KEPT: &[u8] = b"weir_kept_";

const ATTEMPTS: &str = "weir_attempts";
const DUE: &str = "weir_due";
const ERROR: &str = "weir_error";
const ANSWER: &str = "weir_answer";
const STEP: &str = "weir_step";
const RESUME: &str = "weir_resume";
const WAITS_FOR: &str = "weir_waits_for";
const FLOW: &str = "weir_flow";
const SOURCE: &str = "weir_source";
const FAILED_AT: &str = "weir_failed_at";

/// Fields that a broker would act on, such as `user-id`, TTL and scheduling, each with the property that holds it in a copy.
const PUT_ASIDE: [(Slot, &str); 9] = [
    (USER_ID, USER_ID_ASIDE),
    (TTL, TTL_ASIDE),
    (EXPIRY, "weir_expiry"),
    (DELIVERY_TIME, "weir_delivery_time"),
    (Slot::Application("_AMQ_DUPL_ID"), "weir_dupl_id"),
    (Slot::Application("_AMQ_ROUTING_TYPE"), "weir_routing_type"),
    (Slot::Application("_AMQ_SCHED_DELIVERY"), "weir_sched_delivery"),
    (Slot::Application("scheduledJobId"), "weir_scheduled_job_id"),
    (Slot::Application("AMQ_SCHEDULED_DELAY"), "weir_scheduled_delay"),
];
const USER_ID_ASIDE: &str = "weir_user_id";
const TTL_ASIDE: &str = "weir_ttl";
const ID_ASIDE: &str = "weir_message_id";

/// Marks a value that is kept as the base64 of its AMQP encoding. Text is the one type that every broker keeps.
const ENCODED: &str = "amqp:";

/// How far a message has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    /// The counted attempts that have failed.
    pub attempts: u32,
    /// The next attempt must not come before this.
    pub due: Option<Timestamp>,
    /// Of the last failure.
    pub step: String,
    pub error: String,
    /// The start of the back end's answer, without credentials. Never for a status, a log or a target.
    pub answer: String,
    /// Which parts of its splits are done, as text that only the steps read. Empty if none are.
    /// A dead letter does not keep it, since a replay starts afresh.
    pub resume: String,
    /// The host or broker of `step` whose outage it waits for, spending no attempts. Empty if it does not.
    pub waits_for: String,
}

impl Progress {
    /// The due time in milliseconds since 1970, rounded up so that it is never early. 0 if there is none.
    pub fn due_millis(&self) -> i64 {
        self.due.map_or(0, |due| due.as_nanosecond().unsigned_abs().div_ceil(1_000_000) as i64)
    }
}

/// Why, when and where a message was given up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FailureRecord {
    pub attempts: u32,
    pub step: String,
    pub error: String,
    /// See [`Progress::answer`].
    pub answer: String,
    pub flow: String,
    pub source: String,
    pub failed_at: Timestamp,
}

impl FailureRecord {
    /// For a message that is given up now.
    pub fn now(progress: &Progress, flow: &str, source: &str) -> Self {
        let Progress { attempts, step, error, answer, .. } = progress.clone();
        let (flow, source) = (flow.to_owned(), source.to_owned());
        Self { attempts, step, error, answer, flow, source, failed_at: Timestamp::now() }
    }

    /// With no due time, and no part done.
    pub fn progress(&self) -> Progress {
        let Self { attempts, step, error, answer, .. } = self.clone();
        Progress { attempts, step, error, answer, ..Progress::default() }
    }
}

impl Message {
    pub fn retry_copy(&self, profile: &Profile, progress: &Progress) -> Self {
        let mut copy = self.safe_copy(profile);
        copy.note_failure(progress);
        for (name, text) in [(RESUME, &progress.resume), (WAITS_FOR, &progress.waits_for)] {
            if !text.is_empty() {
                copy.set_bookkeeping(name, text.as_str());
            }
        }
        if progress.due.is_some() {
            let millis = progress.due_millis();
            copy.set_bookkeeping(DUE, millis);
            copy.schedule(profile, millis - profile.lateness);
        }
        copy
    }

    pub fn dead_letter_copy(&self, profile: &Profile, failure_record: &FailureRecord) -> Self {
        let mut copy = self.safe_copy(profile);
        copy.note_failure(&failure_record.progress());
        copy.set_bookkeeping(FLOW, failure_record.flow.as_str());
        copy.set_bookkeeping(SOURCE, failure_record.source.as_str());
        copy.set_bookkeeping(FAILED_AT, format!("{:.3}", failure_record.failed_at));
        copy
    }

    /// Any sender can set this, so use it only on messages from Weir's own queues.
    pub fn progress(&self) -> Progress {
        let number = |name| self.number(Slot::Application(name));
        Progress {
            attempts: number(ATTEMPTS).and_then(|attempts| attempts.try_into().ok()).unwrap_or(0),
            due: number(DUE).and_then(|due| Timestamp::from_millisecond(due).ok()),
            step: self.bookkeeping(STEP).unwrap_or_default(),
            error: self.bookkeeping(ERROR).unwrap_or_default(),
            answer: self.bookkeeping(ANSWER).unwrap_or_default(),
            resume: self.bookkeeping(RESUME).unwrap_or_default(),
            waits_for: self.bookkeeping(WAITS_FOR).unwrap_or_default(),
        }
    }

    /// `None` for a message that something other than Weir put into a dead-letter queue.
    pub fn failure_record(&self) -> Option<FailureRecord> {
        let Progress { attempts, step, error, answer, .. } = self.progress();
        let failed_at = self.bookkeeping(FAILED_AT)?.parse().ok()?;
        Some(FailureRecord {
            attempts,
            step,
            error,
            answer,
            flow: self.bookkeeping(FLOW)?,
            source: self.bookkeeping(SOURCE)?,
            failed_at,
        })
    }

    pub fn has_bookkeeping(&self) -> bool {
        self.application.iter().any(|(name, _)| name.starts_with(OWN))
    }

    /// To make a copy smaller, or so that a flow which consumes dead letters cannot pass it on. False if it had none.
    pub fn forget_answer(&mut self) -> bool {
        let has_answer = self.application.get(ANSWER).is_some();
        if has_answer {
            self.put(Slot::Application(ANSWER), None);
        }
        has_answer
    }

    /// Turns a copy back into the original. `trusted` says that it is from a queue that only Weir writes to.
    pub fn restore(&mut self, trusted: bool) {
        for (place, name) in PUT_ASIDE {
            // With nothing put aside, what is there now was added on the way: the scheduler's ID, say.
            let original = self.set_aside(name);
            // The broker vouches for a user-id, so a sender must not be able to slip one in.
            if trusted || (original.is_some() && place != USER_ID) {
                self.put(place, original.as_deref());
            }
        }
        if let Some(id) = self.set_aside(ID_ASIDE) {
            self.put(MESSAGE_ID, Some(&id));
        }
        self.rename_bookkeeping(|name| Some([OWN, name.strip_prefix(KEPT)?].concat()));
    }

    /// Turns a dead letter's original into a copy that starts afresh: no attempts, hops or expiry.
    pub fn replay_copy(&self, profile: &Profile) -> Self {
        let mut original = self.clone();
        original.put(TTL, None);
        original.put(EXPIRY, None);
        original.set_hops(0);
        original.safe_copy(profile)
    }

    /// Gives each `weir_` property another name, or removes it.
    fn rename_bookkeeping(&mut self, rename: impl Fn(&[u8]) -> Option<Vec<u8>>) {
        if self.has_bookkeeping() {
            let renamed = wire::entries(&self.application.0).filter_map(|(key, value)| match wire::text(key) {
                Some(name) if name.starts_with(OWN) => {
                    Some((wire::sized(wire::Sized::String, rename(name)?), value.to_vec()))
                }
                _ => Some((key.to_vec(), value.to_vec())),
            });
            self.application.0 = wire::map(renamed).into();
            // Leaves no empty section behind.
            self.application.remove(|_| false);
        }
    }

    /// A durable copy that no broker will drop, expire or take for a duplicate. [`Self::restore`] undoes it.
    pub fn safe_copy(&self, profile: &Profile) -> Self {
        let mut copy = self.clone();
        copy.rename_bookkeeping(|name| Some([KEPT, &name[OWN.len()..]].concat()));
        let id = profile.drops_repeated_ids.then_some((MESSAGE_ID, ID_ASIDE));
        for (place, name) in PUT_ASIDE.into_iter().chain(id) {
            copy.put_aside(place, name);
        }
        copy.leave_hop(profile);
        copy.ensure_id();
        copy
    }

    /// Reads one of Weir's properties. A name that differs in letter case is a user's.
    fn bookkeeping(&self, name: &str) -> Option<String> {
        self.application.get(name).map(|value| Value::decode(value).into_text())
    }

    /// Unlike setting a header, this leaves a user's property alone whose name differs only in letter case.
    fn set_bookkeeping(&mut self, name: &'static str, value: impl Into<Value>) {
        self.put(Slot::Application(name), Some(&value.into().encode()));
    }

    fn put_aside(&mut self, place: Slot, name: &'static str) {
        let Some(value) = self.get(place) else { return };
        let text = match Value::decode(value) {
            Value::Text(text) if !text.starts_with(ENCODED) && wire::sized(wire::Sized::String, &text) == value => text,
            _ => format!("{ENCODED}{}", BASE64_STANDARD.encode(value)),
        };
        self.set_bookkeeping(name, text);
        self.put(place, None);
    }

    fn set_aside(&self, name: &str) -> Option<Vec<u8>> {
        let kept = self.application.get(name)?;
        let Some(encoded) = wire::text(kept)?.strip_prefix(ENCODED.as_bytes()) else { return Some(kept.to_vec()) };
        let value = BASE64_STANDARD.decode(encoded).ok()?;
        matches!(wire::split(&value), Ok((_, []))).then_some(value).filter(|value| wire::check(value, 1).is_ok())
    }

    fn note_failure(&mut self, Progress { attempts, step, error, answer, .. }: &Progress) {
        self.set_bookkeeping(ATTEMPTS, i64::from(*attempts));
        self.set_bookkeeping(STEP, step.as_str());
        self.set_bookkeeping(ERROR, error.as_str());
        if !answer.is_empty() {
            self.set_bookkeeping(ANSWER, answer.as_str());
        }
    }
}
