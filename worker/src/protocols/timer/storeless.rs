//! A timer with no database. Its ticks wait in the worker, and its journal takes them across restarts.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::future::join;
use jiff::Timestamp;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::sync::CancellationToken;
use weir_engine::{
    failure::Failure,
    handover::MOST_EXHAUSTED,
    message::{FailureRecord, Message, Progress},
    spec::{Fate, Schedule},
};

use super::{generation, journal::Journal, next_tick, this_millisecond};
use crate::{
    Flow,
    health::{Health, SourceState},
    run::{Delivery, History, Receipt, dispatch},
};

/// The operator writes each change of it to the flow's status.
const SUMMARY_EVERY: Duration = Duration::from_secs(1);

pub async fn run(flow: &Arc<Flow>, schedule: &Schedule, journal: &OnceLock<Arc<Journal>>) {
    let note = format!("only the last {MOST_EXHAUSTED} exhausted ticks are kept; to keep all, set store.secretName");
    flow.health.note("timer", Some(note));
    let (replay, replayed) = mpsc::unbounded_channel();
    let journal = journal.get_or_init(|| Arc::new(Journal::open(&flow.settings, replay)));
    flow.health.source(SourceState::Consuming);
    let summarise = async {
        loop {
            flow.health.handover(journal.summary());
            tokio::time::sleep(SUMMARY_EVERY).await;
        }
    };
    flow.stop.run_until_cancelled(join(run_ticks(flow, schedule, journal, replayed), summarise)).await;
    // So that a new schedule makes up no tick from the time of this one.
    let now = Timestamp::now();
    if schedule.after(journal.ticked_until()).is_none_or(|next| next > now) {
        journal.pass(now);
    }
}

async fn run_ticks(
    flow: &Arc<Flow>,
    schedule: &Schedule,
    journal: &Arc<Journal>,
    mut replayed: mpsc::UnboundedReceiver<Timestamp>,
) {
    let room = Arc::new(Semaphore::new(flow.plan.window() as usize));
    let mut inherited = journal.unfinished().into_iter();
    if schedule.is_once() {
        journal.add_once(generation(flow), this_millisecond());
    } else {
        journal.forget_generation();
    }
    while let Ok(place) = room.clone().acquire_owned().await {
        let (time, progress, history) = match inherited.next() {
            Some((time, progress)) => (time, progress, History::Redelivered),
            None => {
                let time = tokio::select! {
                    Some(time) = replayed.recv() => time,
                    time = next_tick(flow, schedule, journal.ticked_until()) => {
                        journal.begin(time);
                        time
                    }
                };
                (time, Progress::default(), History::New)
            }
        };
        let message = schedule.message(&flow.plan.name, time);
        let receipt = Tick {
            time,
            journal: journal.clone(),
            health: flow.health.clone(),
            place: Some(place),
            lost: CancellationToken::new(),
        };
        dispatch(flow, Delivery { message, progress, fate: None, history, receipt });
    }
}

struct Tick {
    time: Timestamp,
    journal: Arc<Journal>,
    health: Health,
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
        self.journal.forget(self.time);
        Ok(())
    }

    async fn note(&mut self, progress: &Progress) -> Result<(), Failure> {
        self.journal.note(self.time, progress);
        Ok(())
    }

    async fn defer(&mut self, _: &Message, progress: &Progress) -> Result<bool, Failure> {
        self.note(progress).await.map(|()| false)
    }

    async fn give_up(&mut self, _: &Message, failure_record: &FailureRecord, _: Fate) -> Result<(), Failure> {
        if let Some(dropped) = self.journal.set_aside(self.time, failure_record) {
            let note = format!("exhausted ticks up to {dropped} were dropped to make room; set store.secretName");
            self.health.note("timer", Some(note));
        }
        Ok(())
    }

    fn source(&self) -> &str {
        "timer"
    }
}
