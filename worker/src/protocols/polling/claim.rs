//! An item that the flow has: how it is settled, and how a large one is read on the way.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use weir_engine::{
    failure::Failure,
    handover::Details,
    message::{FailureRecord, Message, Progress},
    spec::Fate,
    streaming::LargeBody,
};

use super::{Inbox, Item, LargeBodies, Report, note::Note, shared::Shared};
use crate::{
    protocols::{files::names::readable, remote::RemoteFault},
    run::Receipt,
};

/// A file that is larger than this is read in pieces of this size, if its flow allows.
pub const PIECE: usize = 1 << 20;
/// How often progress through a large file is saved. After a crash, the rows since then run again.
const NOTE_ROWS_EVERY: Duration = Duration::from_secs(1);

pub struct Claim<P> {
    shared: Arc<Shared<P>>,
    item: Item,
    /// Blank, unless it is replayed.
    report: Report,
    notes: Mutex<Notes>,
    stop: CancellationToken,
    withdrawn: CancellationToken,
}

struct Notes {
    current: Note,
    details: Option<Details>,
    on_server: Note,
    last_try: Instant,
}

impl<P: Inbox> Claim<P> {
    pub fn new(
        shared: Arc<Shared<P>>,
        item: Item,
        report: Report,
        note: Note,
        details: Option<Details>,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let notes = Mutex::new(Notes { current: note, details, on_server: note, last_try: Instant::now() });
        Arc::new(Self { shared, item, report, notes, stop, withdrawn: CancellationToken::new() })
    }

    async fn save(&self) -> Result<(), RemoteFault> {
        let (current, details, on_server) = {
            let notes = self.notes.lock();
            (notes.current, notes.details.clone(), notes.on_server)
        };
        if current != on_server {
            let content = details.map(|it| serde_json::to_string(&it).expect("it is texts"));
            let added = self.shared.inbox.add_note(&current.text(&self.shared.owner, &self.item.id), content).await;
            self.notes.lock().last_try = Instant::now();
            added?;
            self.replace_note(current).await;
        }
        Ok(())
    }

    /// One that stays behind is removed after a later listing.
    async fn replace_note(&self, new: Note) {
        let old = std::mem::replace(&mut self.notes.lock().on_server, new);
        if old != Note::default() {
            let _ = self.shared.inbox.remove_note(&old.text(&self.shared.owner, &self.item.id)).await;
        }
    }

    /// A large file may take hours, so a flow that stops leaves it between two rows. The next worker goes on there.
    async fn leave_if_stopping(&self) {
        if self.stop.is_cancelled() {
            self.save_rows().await;
            self.withdrawn.cancel();
            std::future::pending().await
        }
    }

    async fn save_rows(&self) {
        if let Err(fault) = self.save().await {
            tracing::warn!("a restart would run rows of {} again: {}", readable(&self.item.name), fault.cause);
        }
    }
}

impl<P: Inbox> LargeBody for Claim<P> {
    fn read(&self, offset: u64) -> BoxFuture<'_, Result<Bytes, Failure>> {
        Box::pin(async move {
            self.leave_if_stopping().await;
            let piece = self.shared.inbox.read(&self.item, offset, PIECE).await;
            piece.map_err(|fault| if fault.is_down() { fault.into() } else { Failure::ordinary(fault.cause) })
        })
    }

    fn rows_done(&self) -> usize {
        self.notes.lock().current.rows
    }

    fn finish_rows(&self, count: usize) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let is_time = {
                let mut notes = self.notes.lock();
                notes.current.rows += count;
                notes.last_try.elapsed() >= NOTE_ROWS_EVERY
            };
            if is_time {
                self.save_rows().await;
            }
            self.leave_if_stopping().await;
        })
    }
}

pub struct PulledReceipt<P: Inbox> {
    claim: Arc<Claim<P>>,
    /// Where the claim is listed, if the item was not loaded.
    large_bodies: Option<LargeBodies>,
    /// When it is due, once it is left to wait.
    deferred: Option<i64>,
}

impl<P: Inbox> PulledReceipt<P> {
    pub fn new(claim: Arc<Claim<P>>, large_bodies: Option<LargeBodies>) -> Self {
        if let Some(bodies) = &large_bodies {
            bodies.lock().insert(claim.report.id.clone(), claim.clone());
        }
        Self { claim, large_bodies, deferred: None }
    }
}

impl<P: Inbox> Receipt for PulledReceipt<P> {
    fn lost(&self) -> &CancellationToken {
        &self.claim.withdrawn
    }

    fn interrupts(&self) -> bool {
        self.large_bodies.is_some()
    }

    fn make_room(&mut self) {
        self.claim.shared.items.lock().taken.insert(self.claim.item.key().clone(), None);
        self.claim.shared.changed.notify_one();
    }

    async fn finish(&mut self) -> Result<(), Failure> {
        self.claim.shared.inbox.finish(&self.claim.item).await?;
        // A note that stays behind is removed after a later listing.
        let _ = self.claim.shared.end_replay(&self.claim.item).await;
        self.claim.replace_note(Note::default()).await;
        Ok(())
    }

    async fn note(&mut self, progress: &Progress) -> Result<(), Failure> {
        {
            let (mut notes, details, due) =
                (self.claim.notes.lock(), Some(Details::of(progress)), progress.due_millis());
            let has_moved = progress.attempts != notes.current.attempts
                || details.as_ref().map(Details::place) != notes.details.as_ref().map(Details::place);
            // An outage defers thousands of items again and again, so their notes are not rewritten each time.
            if has_moved || progress.waits_for.is_empty() && due != notes.current.due {
                notes.current =
                    Note { attempts: progress.attempts, due, has_details: details.is_some(), ..notes.current };
                notes.details = details;
            }
        }
        Ok(self.claim.save().await?)
    }

    async fn defer(&mut self, _: &Message, progress: &Progress) -> Result<bool, Failure> {
        self.note(progress).await?;
        self.deferred = Some(progress.due_millis());
        Ok(true)
    }

    async fn correct(&mut self, corrected: &Message) -> Result<bool, Failure> {
        if self.large_bodies.is_some() {
            return Err(Failure::permanent("a file that is split as it is read can be corrected only in its folder"));
        }
        let Claim { shared, item, report, stop, .. } = &*self.claim;
        let (item, report) = shared.replace(item, report, corrected).await?;
        let new = Claim::new(shared.clone(), item, report, Note::default(), None, stop.clone());
        let old = std::mem::replace(&mut self.claim, new);
        old.replace_note(Note::default()).await;
        Ok(true)
    }

    async fn give_up(&mut self, message: &Message, failure_record: &FailureRecord, _: Fate) -> Result<(), Failure> {
        let Claim { shared, item, report, .. } = &*self.claim;
        let mut report = report.clone().with_failure(failure_record);
        report.rows_done = self.large_bodies.is_some().then(|| self.claim.rows_done());
        shared.set_aside(item, message, &report).await?;
        self.claim.replace_note(Note::default()).await;
        Ok(())
    }

    fn source(&self) -> &str {
        &self.claim.shared.settings.url
    }
}

impl<P: Inbox> Drop for PulledReceipt<P> {
    fn drop(&mut self) {
        let Claim { shared, item, report, notes, .. } = &*self.claim;
        if let Some(bodies) = &self.large_bodies {
            bodies.lock().remove(&report.id);
        }
        let (mut items, notes) = (shared.items.lock(), notes.lock());
        items.taken.remove(item.key());
        items.detailed.remove(&item.id);
        if let Some(due) = self.deferred {
            items.waiting.insert((due, 0, item.key().clone()), (item.clone(), notes.current));
            items.detailed.extend(notes.details.clone().map(|details| (item.id.clone(), (due, details))));
        }
        shared.changed.notify_one();
    }
}
