//! What a search of the message log asks, and what it finds.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::store::sql::indexable;

const DEFAULT_PAGE: usize = 50;
const LARGEST_PAGE: usize = 1000;

/// The numbers are written to the store, so they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LogStatus {
    Processing = 0,
    Completed = 1,
    /// It waits for its next attempt, or for the end of an outage.
    Retry = 2,
    /// It has no attempt left.
    Failed = 3,
    /// It was a duplicate, or a person deleted it.
    Discarded = 4,
}

impl LogStatus {
    pub const ALL: [Self; 5] = [Self::Processing, Self::Completed, Self::Retry, Self::Failed, Self::Discarded];
}

/// One message in one flow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogEntry {
    pub flow: String,
    pub id: String,
    /// The message's own ID if it has no correlation ID.
    pub correlation_id: String,
    pub status: LogStatus,
    pub attempts: u32,
    pub step: Option<String>,
    pub error: Option<String>,
    pub next_retry: Option<Timestamp>,
    /// When the first attempt began.
    pub started: Timestamp,
    pub updated: Timestamp,
    pub worker: String,
    pub keys: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FailedAttempt {
    pub attempt: u32,
    pub at: Timestamp,
    pub step: String,
    pub error: String,
    pub worker: String,
}

/// An entry with its first and its latest failed attempts, oldest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MessageHistory {
    pub entry: LogEntry,
    pub failures: Vec<FailedAttempt>,
}

/// An entry must meet every condition that is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LogQuery {
    pub flow: Option<String>,
    pub id: Option<String>,
    /// Also finds the message that has this as its ID.
    pub correlation_id: Option<String>,
    /// `name=value`, or a value of any key.
    pub key: Option<String>,
    pub status: Option<LogStatus>,
    /// By the time of the last change.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// [`LogPage::next`] of the page before.
    pub after: Option<LogCursor>,
    pub limit: Option<usize>,
}

/// Where a page of results ends. It is valid on every store and worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogCursor {
    pub updated: Timestamp,
    pub id: String,
    pub flow: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogPage {
    /// Last changed first.
    pub entries: Vec<LogEntry>,
    pub next: Option<LogCursor>,
    /// For each flow that has any, the changes that could not be written to the log.
    pub gaps: BTreeMap<String, u64>,
    /// The flows that were searched in a store. Their other workers would give the same answer.
    pub stored: Vec<String>,
    /// If a worker's memory was searched: the time before which entries may be missing.
    pub remembered_since: Option<Timestamp>,
}

impl LogEntry {
    fn place(&self) -> (Timestamp, &str, &str) {
        (self.updated, &self.id, &self.flow)
    }
}

impl LogQuery {
    pub fn page_size(&self) -> usize {
        self.limit.unwrap_or(DEFAULT_PAGE).clamp(1, LARGEST_PAGE)
    }

    /// The key's name, if one is given, and its value.
    pub(super) fn key(&self) -> Option<(Option<&str>, String)> {
        let key = self.key.as_deref()?;
        let (name, value) = key.split_once('=').map_or((None, key), |(name, value)| (Some(name), value));
        Some((name.filter(|name| !name.is_empty()), indexable(value.to_owned())))
    }

    /// With its IDs as the log keeps them.
    pub(super) fn as_indexed(&self) -> Self {
        let [id, correlation_id] = [&self.id, &self.correlation_id].map(|id| id.clone().map(indexable));
        Self { id, correlation_id, ..self.clone() }
    }

    pub(super) fn is_on_later_page(&self, entry: &LogEntry) -> bool {
        self.after.as_ref().is_none_or(|after| entry.place() < (after.updated, &after.id, &after.flow))
    }
}

impl LogPage {
    /// One page from the answers that several workers gave to the same query.
    pub fn merge(pages: impl IntoIterator<Item = Self>, query: &LogQuery) -> Self {
        let (mut merged, mut more) = (Self::default(), false);
        for page in pages {
            merged.entries.extend(page.entries);
            merged.gaps.extend(page.gaps);
            merged.stored.extend(page.stored);
            merged.remembered_since = merged.remembered_since.max(page.remembered_since);
            more |= page.next.is_some();
        }
        merged.stored.sort();
        merged.stored.dedup();
        let entries = &mut merged.entries;
        // Several workers may have run the same message, so keep only its latest entry.
        entries.sort_by(|a, b| (&a.flow, &a.id, Reverse(a.updated)).cmp(&(&b.flow, &b.id, Reverse(b.updated))));
        entries.dedup_by(|a, b| (&a.flow, &a.id) == (&b.flow, &b.id));
        entries.sort_by(|a, b| b.place().cmp(&a.place()));
        more |= entries.len() > query.page_size();
        entries.truncate(query.page_size());
        let last = entries.last().filter(|_| more);
        merged.next =
            last.map(|last| LogCursor { updated: last.updated, id: last.id.clone(), flow: last.flow.clone() });
        merged
    }
}
