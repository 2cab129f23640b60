//! What the message log knows of a message at one moment.

use weir_engine::message::Message;

use super::{FailedAttempt, LogEntry, LogStatus};
use crate::store::sql::{indexable, time};

/// A message's history keeps this many of its first failures, and as many of its latest.
const FAILURES_KEPT: u32 = 10;

/// Times are microseconds since 1970.
#[derive(Clone)]
pub struct Record {
    pub id: String,
    pub correlation_id: Option<String>,
    pub status: LogStatus,
    /// `None` if unknown. The count of an earlier record then stands.
    pub attempts: Option<u32>,
    pub started: i64,
    pub updated: i64,
    pub keys: Vec<(String, String)>,
    pub cause: Option<Box<Cause>>,
}

#[derive(Clone, Default)]
pub struct Cause {
    pub step: String,
    pub error: String,
    pub next_retry: Option<i64>,
    /// It is a counted attempt's failure, which belongs in the history.
    pub counted: bool,
}

impl Cause {
    pub fn saying(error: &str) -> Self {
        Self { error: error.replace('\0', " "), ..Self::default() }
    }
}

pub fn correlation_id(message: &Message) -> Option<String> {
    message.header_text("JMSCorrelationID").filter(|id| !id.is_empty()).map(indexable)
}

impl Record {
    pub fn new(message: &Message, keys: Vec<(String, String)>, status: LogStatus, attempts: Option<u32>) -> Self {
        let keys = keys.into_iter().map(|(name, value)| (indexable(name), indexable(value))).collect();
        let (id, correlation_id) = (indexable(message.id()), correlation_id(message));
        Self { id, correlation_id, status, attempts, started: 0, updated: 0, keys, cause: None }
    }

    /// Takes over what an earlier record of the same message knew and this one does not.
    pub fn inherit(&mut self, earlier: &mut Self) {
        self.started = self.started.min(earlier.started);
        self.attempts = self.attempts.or(earlier.attempts);
        self.correlation_id = self.correlation_id.take().or(earlier.correlation_id.take());
        if self.keys.is_empty() {
            self.keys = std::mem::take(&mut earlier.keys);
        }
    }

    /// A first attempt with no failure. Few people search for those, so they are dropped first when memory is short.
    pub fn is_routine(&self) -> bool {
        let failed = self.cause.as_ref().is_some_and(|cause| cause.counted);
        !failed && self.attempts == Some(1) && !matches!(self.status, LogStatus::Retry | LogStatus::Failed)
    }

    /// An estimate of its bytes in memory.
    pub fn size(&self) -> usize {
        const ALLOCATION: usize = 24;
        let keys = self.keys.iter().map(|(name, value)| name.len() + value.len() + 4 * ALLOCATION);
        let cause = self.cause.as_ref().map_or(0, |cause| cause.step.len() + cause.error.len() + 6 * ALLOCATION);
        let ids = self.id.len() + self.correlation_id.as_ref().map_or(0, String::len) + 2 * ALLOCATION;
        size_of::<Self>() + ids + keys.sum::<usize>() + cause
    }

    pub fn failure(&self, worker: &str) -> Option<FailedAttempt> {
        let Cause { step, error, .. } = *self.cause.clone().filter(|cause| cause.counted)?;
        Some(FailedAttempt { attempt: self.attempts?, at: time(self.updated), step, error, worker: worker.to_owned() })
    }

    pub fn step(&self) -> Option<&str> {
        self.cause.as_ref().map(|cause| cause.step.as_str()).filter(|step| !step.is_empty())
    }

    pub fn error(&self) -> Option<&str> {
        self.cause.as_ref().map(|cause| cause.error.as_str())
    }

    pub fn next_retry(&self) -> Option<i64> {
        self.cause.as_ref()?.next_retry
    }

    pub fn entry(&self, flow: &str, worker: &str) -> LogEntry {
        LogEntry {
            flow: flow.to_owned(),
            id: self.id.clone(),
            correlation_id: self.correlation_id.as_ref().unwrap_or(&self.id).clone(),
            status: self.status,
            attempts: self.attempts.unwrap_or(0),
            step: self.step().map(str::to_owned),
            error: self.error().map(str::to_owned),
            next_retry: self.next_retry().map(time),
            started: time(self.started),
            updated: time(self.updated),
            worker: worker.to_owned(),
            keys: self.keys.iter().cloned().collect(),
        }
    }
}

/// The row for this attempt's failure. The first failures keep theirs, and later ones share a ring.
pub fn slot(attempt: u32) -> u32 {
    if attempt <= FAILURES_KEPT { attempt } else { FAILURES_KEPT + 1 + attempt % FAILURES_KEPT }
}
