//! The message log: one entry for each message in each flow. Delivery never waits for it to be written.

mod memory;
mod query;
mod record;
mod search;
mod sweep;
mod write;

use std::{collections::HashSet, time::Duration};

use jiff::Timestamp;
use memory::Memory;
use parking_lot::Mutex;
pub use query::{FailedAttempt, LogCursor, LogEntry, LogPage, LogQuery, LogStatus, MessageHistory};
pub use record::{Cause, Record, correlation_id};
use tokio::sync::Notify;
use weir_engine::{failure::Failure, plan::Plan, spec};
use write::Unwritten;

use crate::{
    Settings,
    digest::digest,
    store::{
        Store,
        sql::{indexable, micros, time},
    },
};

const DEFAULT_RETENTION: spec::Duration = spec::Duration::days(30);

pub struct Log {
    store: Option<Store>,
    namespace: String,
    flow: String,
    /// The flow's key in the store's tables: a digest of its namespace and name.
    number: i64,
    worker: String,
    retention: Duration,
    /// False in an idle worker, whose memory says nothing about the flow's past.
    is_written: bool,
    state: Mutex<State>,
    /// Wakes the task that writes to the store.
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// The attempts in progress, and whether each has been queued for the store as Processing.
    running: Vec<Option<(Record, bool)>>,
    vacant: Vec<usize>,
    /// Keeps the records of one worker in order, even if its clock is set back.
    latest: i64,
    /// Holds the records of a flow with no store. With one, they wait in `unwritten`.
    memory: Memory,
    unwritten: Unwritten,
}

/// An attempt in progress.
pub struct Running<'a> {
    log: &'a Log,
    place: Option<usize>,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if let Some(place) = self.place {
            self.log.state.lock().take(place);
        }
    }
}

impl Running<'_> {
    pub fn end(mut self, now: i64, result: impl FnOnce(&mut Record)) {
        let mut state = self.log.state.lock();
        if let Some((mut record, shown)) = self.place.take().and_then(|place| state.take(place)) {
            result(&mut record);
            self.log.keep(&mut state, record, now, shown);
        }
    }
}

impl State {
    fn take(&mut self, place: usize) -> Option<(Record, bool)> {
        self.vacant.push(place);
        self.running[place].take()
    }

    fn tick(&mut self, now: i64) -> i64 {
        self.latest = now.max(self.latest + 1);
        self.latest
    }
}

pub fn now() -> i64 {
    Timestamp::now().as_microsecond()
}

impl Log {
    pub fn new(plan: &Plan, settings: &Settings, store: Option<Store>) -> Self {
        let number = *digest([&plan.namespace, &plan.name]).first_chunk().expect("a digest has 32 bytes");
        Self {
            store,
            namespace: plan.namespace.clone(),
            flow: plan.name.clone(),
            number: i64::from_be_bytes(number),
            worker: settings.worker.clone(),
            retention: plan.flow.message_log.as_ref().and_then(|log| log.retention).unwrap_or(DEFAULT_RETENTION).0,
            is_written: !settings.idle,
            state: Mutex::default(),
            changed: Notify::new(),
        }
    }

    pub fn begin(&self, mut record: Record, now: i64) -> Running<'_> {
        let mut state = self.state.lock();
        record.started = state.tick(now);
        record.updated = record.started;
        let place = state.vacant.pop().unwrap_or_else(|| {
            state.running.push(None);
            state.running.len() - 1
        });
        state.running[place] = Some((record, false));
        self.wake_writer(&mut state);
        Running { log: self, place: Some(place) }
    }

    /// Records a change outside an attempt, such as dead-lettering or deletion.
    pub fn add(&self, record: Record) {
        let now = now();
        if !record.id.is_empty() {
            self.keep(&mut self.state.lock(), Record { started: now, ..record }, now, false);
        }
    }

    pub fn running(&self) -> usize {
        let state = self.state.lock();
        state.running.len() - state.vacant.len()
    }

    pub fn gaps(&self) -> u64 {
        self.state.lock().unwritten.gaps
    }

    pub async fn search(&self, query: &LogQuery) -> Result<LogPage, Failure> {
        let query = &query.as_indexed();
        match &self.store {
            Some(store) => search::search(store.database(), &self.namespace, query).await,
            None => {
                let since = self.state.lock().memory.complete_since.max(now() - micros(self.retention));
                let remembered_since = self.is_written.then(|| time(since));
                let page = LogPage { entries: self.recall(query), remembered_since, ..LogPage::default() };
                Ok(LogPage::merge([page], query))
            }
        }
    }

    pub async fn history(&self, flow: &str, id: &str) -> Result<Option<MessageHistory>, Failure> {
        let id = indexable(id.to_owned());
        let query = LogQuery { flow: Some(flow.to_owned()), id: Some(id.clone()), ..LogQuery::default() };
        let Some(entry) = self.search(&query).await?.entries.pop() else { return Ok(None) };
        let failures = match &self.store {
            Some(store) => search::failures(store.database(), &self.namespace, flow, &id).await?,
            None => self.state.lock().memory.failures(&id, &self.worker),
        };
        Ok(Some(MessageHistory { entry, failures }))
    }

    fn recall(&self, query: &LogQuery) -> Vec<LogEntry> {
        if query.flow.as_ref().is_some_and(|flow| *flow != self.flow) {
            return Vec::new();
        }
        let (state, mut met, oldest) = (self.state.lock(), HashSet::new(), now() - micros(self.retention));
        let records = state.running.iter().flatten().map(|(record, _)| record).chain(state.memory.records());
        let latest = records.filter(|record| met.insert(&record.id) && record.updated >= oldest);
        let found = latest.filter(|record| memory::matches(query, record));
        found.map(|it| it.entry(&self.flow, &self.worker)).filter(|entry| query.is_on_later_page(entry)).collect()
    }

    /// `shown`: the message was written as Processing, and would stay so if this record were dropped.
    fn keep(&self, state: &mut State, mut record: Record, now: i64, shown: bool) {
        record.updated = state.tick(now);
        if self.store.is_some() {
            state.unwritten.add(record, shown);
            self.wake_writer(state);
        } else {
            state.memory.add(record);
        }
    }

    fn wake_writer(&self, state: &mut State) {
        if self.store.is_some() && !std::mem::replace(&mut state.unwritten.announced, true) {
            self.changed.notify_one();
        }
    }
}
