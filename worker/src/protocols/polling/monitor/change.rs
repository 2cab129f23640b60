//! A person's change to one item. What is new is written before what is old is removed, so a crash loses nothing.
//!
//! A replayed item stays in the error folder, and a note says that it is to run. It thus keeps its ID, and neither
//! replaces nor is replaced by a new one of its name.

use anyhow::ensure;
use jiff::Timestamp;
use weir_engine::{
    handover::Details,
    message::{FailureRecord, MAX_SIZE, Message},
    spec::Fate,
};

use super::{
    super::{
        Inbox, Report,
        note::{Note, replay_note},
        shared::{Listing, Shared},
    },
    Found, Kind, load,
};
use crate::{
    Flow,
    admin::{Action, Work},
    protocols::remote::{RemoteFault, RemoteFaultKind, if_there},
};

/// False if the item has gone meanwhile, the flow has taken it, or someone else has moved it.
pub(super) async fn change<P: Inbox>(
    flow: &Flow,
    shared: &Shared<P>,
    listing: &Listing,
    kind: Kind,
    found: Found<'_>,
    work: &Work<'_>,
) -> anyhow::Result<bool> {
    let (Shared { inbox, owner, .. }, item) = (shared, found.item);
    let _turn = shared.turn.lock().await;
    let is_taken = shared.items.lock().taken.contains_key(item.key());
    if is_taken || inbox.read(item, 0, 1).await.is_err_and(|fault| fault.kind == RemoteFaultKind::Missing) {
        return Ok(false);
    }
    if item.aside.is_some() && !is_as_listed(shared, kind, &found).await? {
        return Ok(false);
    }
    {
        let mut items = shared.items.lock();
        items.outdated.insert(item.key().clone());
        items.detailed.remove(&item.id);
    }
    let corrected = found.message.as_ref().map(|message| work.corrected(message)).transpose()?.flatten();
    let has_new_body = work.job.correction.as_ref().is_some_and(|it| it.body.is_some());
    match (work.job.action, corrected) {
        (Action::Delete, _) => {
            inbox.delete(item).await?;
            flow.observer.discarded(&found.report.identify(Message::default()));
        }
        (Action::Skip, _) => skip(flow, shared, &found).await?,
        (_, Some(corrected)) if has_new_body || kind == Kind::Retries => {
            let limit = MAX_SIZE >> 20;
            ensure!(
                has_new_body || found.fits(),
                "it is larger than {limit} MiB; skip it, and correct the dead letter"
            );
            shared.add(&corrected, found.report.clone()).await?;
            inbox.delete(item).await?;
        }
        (_, corrected) if kind == Kind::DeadLetters => {
            for stale in listing.stale_notes.get(&item.id).into_iter().flatten() {
                inbox.remove_note(stale).await?;
            }
            replay(flow, shared, &found, corrected).await?;
        }
        _ if found.note.due > 0 => {
            let (now, details) = (Timestamp::now().as_millisecond(), Details::of(&found.progress));
            let due = Note { due: now, has_details: true, ..found.note };
            inbox.add_note(&due.text(owner, &item.id), Some(serde_json::to_string(&details)?)).await?;
        }
        _ => {}
    }
    if found.note != Note::default() {
        inbox.remove_note(&found.note.text(owner, &item.id)).await?;
    }
    Ok(true)
}

/// An item in the error folder stays there through a replay, so only its note and its report show that there was one.
async fn is_as_listed<P: Inbox>(shared: &Shared<P>, kind: Kind, found: &Found<'_>) -> Result<bool, RemoteFault> {
    let is_replayed = shared.inbox.has_note(&replay_note(&shared.owner, &found.item.id)).await?;
    Ok(is_replayed == (kind == Kind::Retries)
        && if_there(shared.report(found.item).await)?.is_some_and(|now| now.failed_at == found.report.failed_at))
}

async fn skip<P: Inbox>(flow: &Flow, shared: &Shared<P>, found: &Found<'_>) -> Result<(), RemoteFault> {
    let message = load(shared, found, !shared.is_streamed(found.item)).await?;
    let failure_record = FailureRecord::now(&found.progress, &flow.plan.name, &shared.settings.url);
    let mut report = found.report.clone().with_failure(&failure_record);
    report.rows_done = shared.is_streamed(found.item).then_some(found.note.rows);
    shared.set_aside(found.item, &message, &report).await?;
    flow.observer.given_up(&flow.program, &message, &failure_record, Fate::DeadLetter);
    Ok(())
}

async fn replay<P: Inbox>(
    flow: &Flow,
    shared: &Shared<P>,
    Found { item, report, .. }: &Found<'_>,
    corrected: Option<Message>,
) -> Result<(), RemoteFault> {
    if corrected.is_some() || report.flow != flow.plan.name {
        let mut own = corrected.iter().fold(report.clone(), Report::with_headers_of);
        own.flow = flow.plan.name.clone();
        shared.inbox.set_aside(item, &corrected.unwrap_or_default(), &own).await?;
    }
    shared.inbox.add_note(&replay_note(&shared.owner, &item.id), None).await
}

/// A file or mail in the polled folder could not carry the message's ID and headers, so it runs as a replay does.
pub async fn put<P: Inbox>(shared: &Shared<P>, message: &Message) -> anyhow::Result<()> {
    let (_turn, mut report) = (shared.turn.lock().await, Report::default());
    report.name = message.header_text("FileName").unwrap_or_else(|| message.id());
    shared.add(message, report).await?;
    shared.wake();
    Ok(())
}
