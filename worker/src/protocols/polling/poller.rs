//! Lists an inbox at intervals, and hands its items to the flow as there is room.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures::future::join_all;
use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};
use weir_engine::{
    handover::Details,
    message::{MAX_SIZE, Message},
    spec::{Fate, Proxy},
};

use super::{
    Inbox, Item, Report,
    claim::{Claim, PIECE, PulledReceipt},
    note::Note,
    shared::{Listing, Shared},
};
use crate::{
    Backoff, Flow,
    health::{Effect, SourceState, Trouble},
    protocols::remote::{RemoteFault, RemoteFaultKind},
    run::{Delivery, History, Usage, Window, dispatch},
};

/// No more is loaded while the items in progress hold this many bytes.
const BYTES: usize = 32 << 20;
/// After a fault, however long the interval. A shorter pause would have a wrong password lock the account sooner.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Polling {
    pub url: String,
    pub proxy: Option<Proxy>,
    pub interval: Duration,
    pub min_age: Duration,
    /// A large item need not be loaded.
    pub streams: bool,
}

pub struct Poller<'a, P> {
    flow: &'a Arc<Flow>,
    shared: Arc<Shared<P>>,
    /// By ID, so an item that changes starts anew.
    first_seen: HashMap<String, Instant>,
    next_listing: Instant,
    /// By ID.
    unreadable: HashMap<String, Trouble>,
    vanished: HashSet<String>,
}

struct Fetched {
    /// Or why the item can never be run.
    message: Result<Message, String>,
    details: Option<Details>,
    report: Report,
}

impl<'a, P: Inbox> Poller<'a, P> {
    pub fn new(flow: &'a Arc<Flow>, shared: Arc<Shared<P>>) -> Self {
        Self {
            flow,
            shared,
            first_seen: HashMap::new(),
            next_listing: Instant::now(),
            unreadable: HashMap::new(),
            vanished: HashSet::new(),
        }
    }

    pub async fn run(mut self) {
        let (flow, mut backoff) = (self.flow, Backoff::default());
        while let Some(result) = flow.stop.run_until_cancelled(self.advance()).await {
            let Err(fault) = result else {
                backoff.reset();
                continue;
            };
            flow.health.source(SourceState::Failed(fault.cause));
            // The next listing brings them back, in their order.
            self.shared.items.lock().waiting.clear();
            let pause = backoff.next_pause().max(self.shared.settings.interval.min(LONGEST_PAUSE));
            self.next_listing = Instant::now();
            flow.stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
    }

    async fn advance(&mut self) -> Result<(), RemoteFault> {
        // Retries that keep falling due must not keep new items from being seen.
        let only_retries = self.shared.items.lock().waiting.keys().next().is_some_and(|(due, ..)| *due > 0);
        let is_wanted = std::mem::take(&mut self.shared.items.lock().wants_listing);
        if is_wanted || only_retries && Instant::now() >= self.next_listing {
            self.list().await?;
        }
        if self.take_batch().await? {
            return Ok(());
        }
        let due =
            self.shared.items.lock().waiting.keys().next().map(|(due, ..)| due - Timestamp::now().as_millisecond());
        match due {
            // A new listing would show nothing that could be taken sooner.
            Some(..=0) if self.room().is_none() => self.shared.changed.notified().await,
            _ if Instant::now() >= self.next_listing => self.list().await?,
            _ => {
                let due = due.map(|millis| Instant::now() + Duration::from_millis(millis.max(0).unsigned_abs()));
                tokio::select! {
                    () = sleep_until(self.next_listing.min(due.unwrap_or(self.next_listing))) => {}
                    () = self.shared.changed.notified() => {}
                }
            }
        }
        Ok(())
    }

    async fn list(&mut self) -> Result<(), RemoteFault> {
        let (shared, began) = (self.shared.clone(), Instant::now());
        let _turn = shared.turn.lock().await;
        // Noted before listing: an item in progress may be settled meanwhile, which makes its listing stale.
        let busy: HashSet<String> = {
            let mut items = shared.items.lock();
            items.waiting.clear();
            items.outdated.clear();
            items.taken.keys().cloned().collect()
        };
        let Listing { items: listed, notes, stale_notes, .. } = shared.list(false).await?;
        for text in stale_notes.values().flatten() {
            if let Err(fault) = shared.inbox.remove_note(text).await {
                tracing::debug!(flow = self.flow.plan.name, "an old note stays for now: {}", fault.cause);
            }
        }
        let ids: HashSet<&str> = listed.iter().map(|item| item.id.as_str()).collect();
        self.first_seen.retain(|id, _| ids.contains(id.as_str()));
        self.unreadable.retain(|id, _| ids.contains(id.as_str()));
        self.vanished.retain(|id| ids.contains(id.as_str()));
        shared.items.lock().detailed.retain(|id, _| ids.contains(id.as_str()));
        self.flow.health.source(SourceState::Consuming);

        let (now, Polling { interval, min_age, .. }) = (Instant::now(), &shared.settings);
        let (ordered, mut unripe) = (self.flow.plan.flow.is_ordered(), false);
        for (position, item) in listed.iter().enumerate().filter(|(_, item)| !busy.contains(item.key())) {
            let note = notes.get(&item.id).copied();
            let seen = *self.first_seen.entry(item.id.clone()).or_insert(now);
            let ripe = note.is_some() || item.aside.is_some() || began.saturating_duration_since(seen) >= *min_age;
            unripe |= !ripe;
            if ripe && !(ordered && unripe) {
                // In an ordered flow an item waits for its retry in the worker, so that others wait behind it.
                let mut items = shared.items.lock();
                let put_off = items.detailed.get(&item.id).map_or(0, |(due, _)| *due);
                let due = note.filter(|_| !ordered).map_or(0, |note| note.due.max(put_off));
                items.waiting.insert((due, position, item.key().clone()), (item.clone(), note.unwrap_or_default()));
            }
        }
        self.next_listing = now + if unripe { *min_age.min(interval) } else { *interval };
        Ok(())
    }

    fn room(&self) -> Option<Window> {
        let used = Usage::of(self.shared.items.lock().taken.values().flatten().copied());
        Window { messages: self.flow.plan.window() as usize, bytes: BYTES }.room(used)
    }

    /// The items that are due, as far as there is room. The last may reach beyond [`BYTES`].
    fn batch(&self) -> Vec<(Item, Note)> {
        let Some(room) = self.room() else { return Vec::new() };
        let (mut used, now) = (Usage::default(), Timestamp::now().as_millisecond());
        let (mut items, mut batch) = (self.shared.items.lock(), Vec::new());
        while !room.is_full(used)
            && let Some(first) = items.waiting.first_entry().filter(|first| first.key().0 <= now)
        {
            let (item, note) = first.remove();
            if !items.outdated.contains(item.key()) {
                used.add(self.weight(&item));
                batch.push((item, note));
            }
        }
        batch
    }

    /// A piece is in memory as bytes, as text and as rows.
    fn weight(&self, item: &Item) -> usize {
        if self.shared.is_streamed(item) { 8 * PIECE } else { item.size.min(MAX_SIZE as u64) as usize }
    }

    /// False if nothing is due, or there is no room.
    async fn take_batch(&mut self) -> Result<bool, RemoteFault> {
        let shared = self.shared.clone();
        let _turn = shared.turn.lock().await;
        let batch = self.batch();
        let has_any = !batch.is_empty();
        let fetched = join_all(batch.iter().map(|(item, note)| self.fetch(item, *note))).await;
        for ((item, note), fetched) in batch.into_iter().zip(fetched) {
            match fetched {
                // Steps find a large body by its message's ID, so a second one of that ID waits for a later listing.
                Ok(fetched) if self.flow.adapters.large_body(&fetched.report.id).is_some() => {}
                Ok(fetched) => {
                    self.unreadable.remove(&item.id);
                    self.dispatch(item, note, fetched);
                }
                // It has gone or changed since the listing, unless the next one shows it just the same.
                Err(fault) if fault.kind == RemoteFaultKind::Missing && self.vanished.insert(item.id.clone()) => {}
                // It stays, and is tried again after the next listing.
                Err(fault) if !fault.is_down() && !self.flow.plan.flow.is_ordered() => {
                    let trouble = || self.flow.health.trouble(Effect::Degraded, "Unreadable", fault.cause);
                    self.unreadable.entry(item.id).or_insert_with(trouble);
                }
                Err(fault) => return Err(fault),
            }
        }
        Ok(has_any)
    }

    async fn fetch(&self, item: &Item, note: Note) -> Result<Fetched, RemoteFault> {
        let inbox = &self.shared.inbox;
        let content = if self.shared.is_streamed(item) {
            inbox.read(item, 0, 1).await?;
            Some(Bytes::new())
        } else if item.size <= MAX_SIZE as u64 {
            Some(inbox.read(item, 0, MAX_SIZE + 1).await?)
        } else {
            None
        };
        let (report, details) = (self.shared.report(item).await?, self.shared.details(item, note).await?);
        let message = match content.filter(|content| content.len() <= MAX_SIZE) {
            Some(content) => report.message(inbox, item, content),
            None => Err(format!(
                "it is larger than {} MiB; only a file that no step but split.csv reads may be larger",
                MAX_SIZE >> 20
            )),
        };
        Ok(Fetched { message, details, report })
    }

    fn dispatch(&self, item: Item, note: Note, Fetched { message, details, report }: Fetched) {
        let mut progress = details.clone().unwrap_or_default().progress(note.attempts, note.due);
        let fate = message.is_err().then_some(Fate::DeadLetter);
        let message = message.unwrap_or_else(|cause| {
            progress.error = cause;
            report.identify(Message::default())
        });
        self.shared.items.lock().taken.insert(item.key().clone(), Some(self.weight(&item)));
        let large_bodies = self.shared.is_streamed(&item).then(|| self.flow.adapters.large_bodies.clone());
        let claim = Claim::new(self.shared.clone(), item, report, note, details, self.flow.stop.clone());
        let receipt = PulledReceipt::new(claim, large_bodies);
        dispatch(self.flow, Delivery { message, progress, fate, history: History::Unknown, receipt });
    }
}
