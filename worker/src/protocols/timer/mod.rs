//! A timer. With a database its ticks go through a data store, which keeps them and their attempts across restarts.

mod journal;
mod monitor;
mod storeless;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use async_trait::async_trait;
use jiff::Timestamp;
use journal::Journal;
use weir_engine::{
    message::Message,
    spec::{Schedule, TimerSource},
};

use super::{Source, store::EntrySource};
use crate::{
    Backoff, Flow,
    admin::{Output, Queue, Role, Work},
    digest::{digest, hex},
    health::{Effect, SourceState},
    store::Store,
};

/// The clock is read again after this long, in case it was set or the machine slept.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);
const ONLY_RUNNING: &str = "without store.secretName, only a running timer can tick";

pub struct Timer {
    spec: TimerSource,
    /// Set while a timer with no database runs.
    journal: OnceLock<Arc<Journal>>,
}

impl Timer {
    pub fn new(spec: &TimerSource) -> Self {
        Self { spec: spec.clone(), journal: OnceLock::new() }
    }

    async fn import(&self, flow: &Arc<Flow>, tick: Timestamp, message: Message, out: &Output) -> anyhow::Result<()> {
        if flow.store.is_some() {
            return stored_ticks(flow).put(flow, message, out).await;
        }
        let is_bare = message.application_headers().count() == 1;
        ensure!(is_bare, "without store.secretName, a tick has no header but TickTime");
        let journal = self.journal.get().context(ONLY_RUNNING)?;
        if !journal.replay(tick) {
            journal.add(tick);
        }
        Ok(())
    }
}

#[async_trait]
impl Source for Timer {
    /// Returns once the flow stops.
    async fn run(&self, flow: &Arc<Flow>) {
        let schedule = match self.spec.schedule() {
            Ok(schedule) => schedule,
            Err(problem) => {
                flow.health.source(SourceState::Failed(problem.to_string()));
                return flow.stop.cancelled().await;
            }
        };
        match &flow.store {
            Some(store) => {
                let (name, ticks) = (store_name(flow), stored_ticks(flow));
                let keeping = flow.stop.run_until_cancelled(keep_ticks(flow, &schedule, store, &name));
                tokio::join!(keeping, ticks.run(flow));
            }
            None => storeless::run(flow, &schedule, &self.journal).await,
        }
    }

    /// An extra tick, now, or one that was exported.
    async fn put(&self, flow: &Arc<Flow>, message: Message, out: &Output) -> anyhow::Result<()> {
        let name = &flow.plan.name;
        let exported = message.header_text("TickTime").and_then(|time| time.parse::<Timestamp>().ok());
        if let Some(tick) = exported.filter(|_| message.body().is_empty()) {
            return self.import(flow, tick, message, out).await;
        }
        let is_bare = message.body().is_empty() && message.application_headers().next().is_none();
        ensure!(is_bare, "a timer's tick has no body or headers; with neither, weir send {name} makes an extra tick");
        let now = this_millisecond();
        let tick = self.spec.schedule().map_err(|problem| anyhow!("{problem}"))?.message(name, now);
        let note = format!("it runs as the tick {}", tick.id());
        match flow.store {
            Some(_) => stored_ticks(flow).put(flow, tick, out).await?,
            None => self.journal.get().context(ONLY_RUNNING)?.add(now),
        }
        out.note(note).await
    }

    async fn retries(&self, flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()> {
        match flow.store {
            Some(_) => stored_ticks(flow).retries(flow, work).await,
            // They are all held in the worker.
            None => Ok(()),
        }
    }

    async fn queues(&self, flow: &Flow) -> anyhow::Result<Vec<Queue>> {
        let exhausted = self.journal.get().map(|journal| journal.exhausted().len() as u64);
        match flow.store {
            Some(_) => stored_ticks(flow).queues(flow).await,
            None => Ok(vec![Queue::at_source("timer", Role::DeadLetter, exhausted)]),
        }
    }

    async fn dead_letters(&self, flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()> {
        match flow.store {
            Some(_) => stored_ticks(flow).dead_letters(flow, work).await,
            None => monitor::exhausted(flow, self, work).await,
        }
    }
}

/// The data store that holds the flow's ticks, if it has a database.
fn store_name(flow: &Flow) -> String {
    format!("timer.{}", flow.plan.name)
}

fn this_millisecond() -> Timestamp {
    Timestamp::from_millisecond(Timestamp::now().as_millisecond()).expect("the present is a valid time")
}

/// Changes with each edit of the flow that its workers would notice.
fn generation(flow: &Flow) -> String {
    hex(&digest([serde_json::json!(flow.plan.for_workers().flow).to_string()])[..8])
}

fn stored_ticks(flow: &Flow) -> EntrySource {
    EntrySource::new(&store_name(flow))
}

/// Waits for the tick that follows `last`.
async fn next_tick(flow: &Flow, schedule: &Schedule, last: Timestamp) -> Timestamp {
    let Some(tick) = schedule.following(last, Timestamp::now()) else { return std::future::pending().await };
    if let Some(missed) = schedule.after(last).filter(|missed| *missed < tick) {
        tracing::warn!(
            flow = flow.plan.name,
            "the ticks from {missed} until before {tick} are too old, and are skipped"
        );
    }
    while let Ok(wait) = Duration::try_from(tick.duration_since(Timestamp::now())) {
        tokio::time::sleep(wait.min(LONGEST_SLEEP)).await;
    }
    tick
}

async fn keep_ticks(flow: &Flow, schedule: &Schedule, store: &Store, name: &str) {
    let (started, mut last, mut backoff, mut _trouble) = (Timestamp::now(), None, Backoff::default(), None);
    loop {
        let kept = match last {
            None if schedule.is_once() => {
                let tick = this_millisecond();
                store
                    .keep_only_tick(name, &generation(flow), &schedule.message(&flow.plan.name, tick))
                    .await
                    .map(|()| tick)
            }
            None => store.last_tick(started).await,
            Some(last) => {
                let tick = next_tick(flow, schedule, last).await;
                store.keep_tick(name, tick, &schedule.message(&flow.plan.name, tick)).await.map(|()| tick)
            }
        };
        match kept {
            Ok(tick) => (last, backoff, _trouble) = (Some(tick), Backoff::default(), None),
            Err(failure) => {
                let message = format!("ticks cannot be kept: {failure}");
                _trouble = Some(flow.health.trouble(Effect::NotReady, "StoreUnavailable", message));
                backoff.wait().await;
            }
        }
    }
}
