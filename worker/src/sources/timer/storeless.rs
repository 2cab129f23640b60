//! A timer with no database. Its ticks wait in the worker, and its journal takes them across restarts.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use weir_engine::{
    failure::Failure,
    message::{Message, Obituary, Progress},
    spec::{Fate, Schedule},
};

use super::{journal::Journal, next_tick};
use crate::{
    Flow,
    health::SourceState,
    run::{Delivery, History, Receipt, dispatch},
};

pub async fn run(flow: &Arc<Flow>, schedule: &Schedule) {
    let note = "an exhausted tick is only logged; to keep it for a replay, set store.secretName";
    flow.health.note("timer", Some(note.to_owned()));
    let journal = Arc::new(Journal::open(&flow.settings));
    flow.health.source(SourceState::Consuming);
    flow.stop.run_until_cancelled(run_ticks(flow, schedule, &journal)).await;
    // So that a new schedule makes up no tick from the time of this one.
    let now = Timestamp::now();
    if schedule.after(journal.ticked_until()).is_none_or(|next| next > now) {
        journal.pass(now);
    }
}

async fn run_ticks(flow: &Arc<Flow>, schedule: &Schedule, journal: &Arc<Journal>) {
    let room = Arc::new(Semaphore::new(flow.plan.window() as usize));
    let mut inherited = journal.unfinished().into_iter();
    while let Ok(place) = room.clone().acquire_owned().await {
        let (time, progress, history) = match inherited.next() {
            Some((time, progress)) => (time, progress, History::Redelivered),
            None => {
                let time = next_tick(flow, schedule, journal.ticked_until()).await;
                journal.begin(time);
                (time, Progress::default(), History::New)
            }
        };
        let message = schedule.message(&flow.plan.name, time);
        let receipt = Tick { time, journal: journal.clone(), place: Some(place), lost: CancellationToken::new() };
        dispatch(flow, Delivery { message, progress, fate: None, history, receipt });
    }
}

struct Tick {
    time: Timestamp,
    journal: Arc<Journal>,
    /// In the window.
    place: Option<OwnedSemaphorePermit>,
    /// A tick is never taken back.
    lost: CancellationToken,
}

impl Receipt for Tick {
    fn lost(&self) -> &CancellationToken {
        &self.lost
    }

    fn make_room(&mut self) {
        self.place.take();
    }

    async fn finish(&mut self) -> Result<(), Failure> {
        self.journal.finish(self.time);
        Ok(())
    }

    async fn note(&mut self, progress: &Progress) -> Result<(), Failure> {
        self.journal.note(self.time, progress);
        Ok(())
    }

    async fn defer(&mut self, _: &Message, progress: &Progress) -> Result<bool, Failure> {
        self.note(progress).await.map(|()| false)
    }

    async fn give_up(&mut self, message: &Message, obituary: &Obituary, _: Fate) -> Result<(), Failure> {
        let Obituary { flow, step, error, .. } = obituary;
        tracing::warn!(flow, step, "tick {} is given up: {error}", message.id());
        self.finish().await
    }

    fn source(&self) -> &str {
        "timer"
    }
}
