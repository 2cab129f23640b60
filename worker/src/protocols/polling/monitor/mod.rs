//! What `weir status`, `weir retries` and `weir dead-letters` see and do in a folder or a mailbox.

mod change;
mod depths;

use std::time::{Duration, Instant};

use anyhow::ensure;
use bytes::Bytes;
pub use change::put;
pub use depths::Depths;
use futures::future::join_all;
use weir_engine::message::{MAX_SIZE, Message, Progress};

use super::{
    Inbox, Item, Report,
    note::Note,
    shared::{Listing, Shared},
};
use crate::{
    Flow,
    admin::{Action, Entry, Handle, Work, waiting_entry},
    protocols::{
        others::{NO_CAUSE, Others},
        remote::{RemoteFault, if_there},
    },
    run::Reason,
};

/// Reports and notes that are read at the same time.
const AT_ONCE: usize = 16;
/// During a long job, the poller lists this often.
const WAKE_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Retries,
    DeadLetters,
}

/// An item, with what is noted on it.
struct Found<'a> {
    item: &'a Item,
    report: Report,
    note: Note,
    progress: Progress,
    message: Option<Message>,
}

/// What the server holds, without the items that the flow has.
async fn untaken<P: Inbox>(shared: &Shared<P>, with_exhausted: bool) -> Result<Listing, RemoteFault> {
    let before = shared.items.lock().taken.clone();
    let mut listing = shared.list(with_exhausted).await?;
    let now = shared.items.lock();
    for items in [&mut listing.items, &mut listing.exhausted] {
        items.retain(|item| !before.contains_key(item.key()) && !now.taken.contains_key(item.key()));
    }
    Ok(listing)
}

impl Listing {
    /// It has failed or is replayed, so it is not part of the backlog.
    fn is_waiting(&self, item: &Item) -> bool {
        item.aside.is_some() || self.notes.get(&item.id).is_some_and(|note| note.due > 0 || note.attempts > 0)
    }
}

pub async fn run<P: Inbox>(flow: &Flow, shared: &Shared<P>, kind: Kind, work: &mut Work<'_>) -> anyhow::Result<()> {
    ensure!(kind == Kind::Retries || work.job.action != Action::Skip, "only a waiting message can be skipped");
    let result = go_through(flow, shared, kind, work).await;
    if work.changes() {
        shared.wake();
    }
    result
}

async fn go_through<P: Inbox>(flow: &Flow, shared: &Shared<P>, kind: Kind, work: &mut Work<'_>) -> anyhow::Result<()> {
    let listing = untaken(shared, kind == Kind::DeadLetters).await?;
    let items: Vec<&Item> = match kind {
        Kind::Retries => listing.items.iter().filter(|item| listing.is_waiting(item)).collect(),
        Kind::DeadLetters => listing.exhausted.iter().collect(),
    };
    work.expect(items.len() as u64);
    let (mut others, mut woken, mut too_large) = (Others::default(), Instant::now(), 0);
    for some in items.chunks(AT_ONCE) {
        if work.is_done() {
            break;
        }
        for found in join_all(some.iter().map(|item| look_up(shared, &listing, kind, item))).await {
            let Some(mut found) = if_there(found)? else { continue };
            let is_stray = kind == Kind::DeadLetters && found.report.flow.is_empty();
            let other = Some(found.report.flow.clone()).filter(|it| !it.is_empty() && *it != flow.plan.name);
            let mut entry = others.admits(other, is_stray, work).then(|| entry(flow, shared, kind, &found));
            if let Some(wanted) = entry.as_mut().filter(|entry| work.wants_message(entry)) {
                let shows = matches!(work.job.action, Action::Show | Action::Export);
                let whole = shows || work.job.correction.is_some() || !shared.is_streamed(found.item);
                let is_left_out = shows && !found.fits();
                let Some(message) = if_there(load(shared, &found, whole).await)? else { continue };
                found.message = Some(message).filter(|_| !is_left_out);
                wanted.message = found.message.clone();
                if is_left_out {
                    work.out.note(format!("{} is too large to load; fetch it from the server", wanted.place)).await?;
                    too_large += 1;
                    entry.take_if(|_| work.job.action == Action::Export);
                }
            }
            if work.offer(entry).await? {
                work.pace().await?;
                let changed = change::change(flow, shared, &listing, kind, found, work).await?;
                work.tally.changed += u64::from(changed);
                if woken.elapsed() >= WAKE_EVERY {
                    woken = Instant::now();
                    shared.wake();
                }
            }
        }
    }
    others.report(&format!("folder {}", shared.error_folders[0]), work).await?;
    let is_incomplete = too_large > 0 && work.job.action == Action::Export;
    ensure!(!is_incomplete, "the export leaves out what is larger than {} MiB: {too_large}", MAX_SIZE >> 20);
    Ok(())
}

async fn look_up<'a, P: Inbox>(
    shared: &Shared<P>,
    listing: &Listing,
    kind: Kind,
    item: &'a Item,
) -> Result<Found<'a>, RemoteFault> {
    let (report, note) = (shared.report(item).await?, listing.notes.get(&item.id).copied().unwrap_or_default());
    let progress = match kind {
        Kind::DeadLetters if report.flow.is_empty() => Progress { error: NO_CAUSE.to_owned(), ..Progress::default() },
        Kind::DeadLetters => report.progress(),
        Kind::Retries => {
            let due = shared.items.lock().detailed.get(&item.id).map_or(0, |(due, _)| *due).max(note.due);
            let progress = shared.details(item, note).await?.unwrap_or_default().progress(note.attempts, due);
            Progress { due: progress.due.filter(|_| due > 0), ..progress }
        }
    };
    Ok(Found { item, report, note, progress, message: None })
}

fn entry<P: Inbox>(flow: &Flow, shared: &Shared<P>, kind: Kind, found: &Found<'_>) -> Entry {
    let (place, progress) = (shared.inbox.describe(found.item), found.progress.clone());
    let named = found.report.identify(Message::default());
    let entry = match kind {
        Kind::Retries => {
            let reason = if progress.waits_for.is_empty() { Reason::Retry } else { Reason::Outage };
            waiting_entry(flow, &named, progress, &place, reason)
        }
        Kind::DeadLetters => {
            Entry { failed_at: found.report.failed_at.parse().ok(), ..Entry::of(&named, progress, &place, "Failed") }
        }
    };
    Entry { handle: Handle::of(&found.item.id), size: Some(found.item.size), message: None, ..entry }
}

impl Found<'_> {
    fn fits(&self) -> bool {
        self.item.size <= MAX_SIZE as u64
    }
}

/// With an empty body, unless it is wanted `whole` and fits. One that can never be run has its bytes as the body.
async fn load<P: Inbox>(shared: &Shared<P>, found: &Found<'_>, whole: bool) -> Result<Message, RemoteFault> {
    let content = if whole && found.fits() { shared.inbox.read(found.item, 0, MAX_SIZE).await? } else { Bytes::new() };
    let message = found.report.message(&shared.inbox, found.item, content.clone());
    Ok(message.unwrap_or_else(|_| found.report.identify(Message::new(content))))
}
