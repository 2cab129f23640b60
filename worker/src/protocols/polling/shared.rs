//! What the poller, its receipts and the monitor share: the server, what it holds, and which items the flow has.

use std::collections::{BTreeMap, HashMap, HashSet};

use parking_lot::Mutex;
use tokio::sync::Notify;
use weir_engine::{
    handover::Details,
    message::{FailureRecord, MAX_SIZE, Message, Progress},
    queue_history::UsedQueues,
};

use super::{
    Inbox, Item, Polling, Report,
    claim::PIECE,
    note::{Note, replay_note, replayed_id},
};
use crate::{
    Flow,
    protocols::remote::{RemoteFault, if_there},
};

/// Shows as its error only if the note that was to follow is missing.
const NOT_RUN: &str = "a person has corrected or sent it, and it has not run yet";

pub struct Shared<P> {
    flow: String,
    pub inbox: P,
    pub settings: Polling,
    /// Marks this flow's notes.
    pub owner: String,
    /// The current one, then those that the flow had on this server before edits.
    pub error_folders: Vec<String>,
    pub items: Mutex<Items>,
    pub changed: Notify,
    /// Held while the poller lists or takes items, and while a person changes one.
    pub turn: tokio::sync::Mutex<()>,
}

/// Items are known here by [`Item::key`], unless a field says otherwise.
#[derive(Default)]
pub struct Items {
    /// The bytes of each that the flow has; `None` once it is held on the flow's allowance instead.
    pub taken: HashMap<String, Option<usize>>,
    /// By due time, and then by their place in the listing.
    pub waiting: BTreeMap<(i64, usize, String), (Item, Note)>,
    /// By ID, the due times and details of waiting items, which are newer than their notes and need no reading.
    pub detailed: HashMap<String, (i64, Details)>,
    /// Those that a person has changed since the last listing.
    pub outdated: HashSet<String>,
    pub wants_listing: bool,
}

/// What the server holds.
#[derive(Default)]
pub struct Listing {
    /// Those that are to run: replays, and then the others from the oldest on.
    pub items: Vec<Item>,
    pub exhausted: Vec<Item>,
    /// By ID, the latest of each item that is to run.
    pub notes: HashMap<String, Note>,
    /// By ID, the notes that are out of date, or whose items are gone.
    pub stale_notes: HashMap<String, Vec<String>>,
}

impl<P: Inbox> Shared<P> {
    pub fn new(flow: &Flow, inbox: P, settings: Polling) -> Self {
        let current = UsedQueues::of(&flow.plan).expect("a polled source names its folders in SourceSpec::queues");
        let mut error_folders = Vec::new();
        for used in flow.plan.queue_history().into_iter().filter(|it| it.broker == current.broker) {
            if !error_folders.contains(&used.dead_letter) {
                error_folders.push(used.dead_letter);
            }
        }
        let (owner, (items, changed, turn)) = (super::owner(flow, &settings.url), Default::default());
        Self { flow: flow.plan.name.clone(), inbox, settings, owner, error_folders, items, changed, turn }
    }

    /// Looks into the error folders only if it is told to, or if something there is replayed.
    pub async fn list(&self, with_exhausted: bool) -> Result<Listing, RemoteFault> {
        let (listed, texts) = (self.inbox.list().await?, self.inbox.notes().await?);
        let mut replayed: HashSet<&str> = texts.iter().filter_map(|text| replayed_id(&self.owner, text)).collect();
        let mut listing = Listing::default();
        if with_exhausted || !replayed.is_empty() {
            let all = self.exhausted().await?.into_iter();
            (listing.items, listing.exhausted) = all.partition(|item| replayed.remove(item.id.as_str()));
        }
        listing.items.extend(listed);
        listing.stale_notes = replayed.iter().map(|id| (id.to_string(), vec![replay_note(&self.owner, id)])).collect();

        let ids: HashSet<&str> = listing.items.iter().map(|item| item.id.as_str()).collect();
        let mut notes: Vec<_> = texts.iter().filter_map(|text| Some((Note::parse(&self.owner, text)?, text))).collect();
        notes.sort_unstable();
        for ((id, note), text) in notes.into_iter().rev() {
            if ids.contains(id) && !listing.notes.contains_key(id) {
                listing.notes.insert(id.to_owned(), note);
            } else {
                listing.stale_notes.entry(id.to_owned()).or_default().push(text.clone());
            }
        }
        Ok(listing)
    }

    async fn exhausted(&self) -> Result<Vec<Item>, RemoteFault> {
        let mut all = Vec::new();
        for (index, folder) in self.error_folders.iter().enumerate().rev() {
            match self.inbox.exhausted(folder).await {
                // A former folder that this login may no longer see must not hide the others.
                Err(fault) if index > 0 && !fault.is_down() => {}
                listed => all.extend(listed?),
            }
        }
        Ok(all)
    }

    pub fn is_streamed(&self, item: &Item) -> bool {
        self.settings.streams && item.size > PIECE as u64
    }

    pub async fn details(&self, item: &Item, note: Note) -> Result<Option<Details>, RemoteFault> {
        let known = self.items.lock().detailed.get(&item.id).map(|(_, details)| details.clone());
        if !note.has_details || known.is_some() {
            return Ok(known.filter(|_| note.has_details));
        }
        let content = if_there(self.inbox.read_note(&note.text(&self.owner, &item.id)).await)?;
        Ok(content.and_then(|content| serde_json::from_slice(&content).ok()))
    }

    /// A blank one if it has none that Weir has written. The item is missing if that has changed since the listing.
    pub async fn report(&self, item: &Item) -> Result<Report, RemoteFault> {
        let Some(report) = item.report().filter(|it| it.size <= MAX_SIZE as u64) else {
            return Ok(Report::blank(item));
        };
        let text = self.inbox.body(self.inbox.read(report, 0, MAX_SIZE).await?);
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        Ok(serde_json::from_slice(text).unwrap_or_else(|_| Report::blank(item)))
    }

    /// Writes a person's message to the error folder, as an item that is to run.
    pub async fn add(&self, message: &Message, earlier: Report) -> Result<(Item, Report), RemoteFault> {
        let progress = Progress { error: NOT_RUN.to_owned(), ..Progress::default() };
        let failure_record = FailureRecord::now(&progress, &self.flow, &self.settings.url);
        let mut report = earlier.with_failure(&failure_record).with_headers_of(message);
        (report.written_by_weir, report.rows_done) = (true, None);
        let item = self.inbox.add(message, &report).await?;
        self.inbox.add_note(&replay_note(&self.owner, &item.id), None).await?;
        Ok((item, report))
    }

    /// Puts a correction in the place of an item that the flow has, and gives the flow the new item.
    pub async fn replace(&self, old: &Item, report: &Report, message: &Message) -> Result<(Item, Report), RemoteFault> {
        let _turn = self.turn.lock().await;
        let (added, report) = self.add(message, report.clone()).await?;
        let replacing = async {
            // So that its note can be removed.
            self.inbox.notes().await?;
            // Only a listing finds its report, which must go when the item does.
            let listed = self.inbox.exhausted(&self.error_folders[0]).await?.into_iter().find(|it| it.id == added.id);
            self.inbox.delete(old).await.map(|()| listed)
        };
        let new = match replacing.await {
            Ok(listed) => listed.unwrap_or(added),
            Err(fault) => {
                // Or both would run. It stays as a dead letter, since the original may have gone after all.
                let _ = self.end_replay(&added).await;
                return Err(fault);
            }
        };
        // A note that stays behind is removed after a later listing.
        let _ = self.end_replay(old).await;
        let mut items = self.items.lock();
        let size = items.taken.remove(old.key()).flatten();
        items.taken.insert(new.key().clone(), size);
        items.detailed.remove(&old.id);
        Ok((new, report))
    }

    /// Also ends a replay.
    pub async fn set_aside(&self, item: &Item, message: &Message, report: &Report) -> Result<(), RemoteFault> {
        self.end_replay(item).await?;
        self.inbox.set_aside(item, message, report).await
    }

    pub async fn end_replay(&self, item: &Item) -> Result<(), RemoteFault> {
        if item.aside.is_some() { self.inbox.remove_note(&replay_note(&self.owner, &item.id)).await } else { Ok(()) }
    }

    /// Has the poller list again at once.
    pub fn wake(&self) {
        self.items.lock().wants_listing = true;
        self.changed.notify_one();
    }
}
