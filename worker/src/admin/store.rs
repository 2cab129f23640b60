//! `weir store`: the entries of the data stores in a flow's database.

use anyhow::Context;

use weir_engine::message::Message;

use super::{Action, Answer, Entry, Handle, Output, Scope, Work};
use crate::{
    Flow,
    protocols::Source,
    run::Reason,
    store::{Counter, EntryFilter, EntryInfo, EntryState, MISSING, Store, batches_store},
};

const PAGE: usize = 500;

pub fn of(flow: &Flow) -> anyhow::Result<&Store> {
    flow.store.as_ref().context(MISSING)
}

pub async fn set_value(flow: &Flow, name: &str, id: &str, value: String, who: &str) -> anyhow::Result<()> {
    tracing::info!(flow = flow.plan.name, who, store = name, id, "a person sets a value");
    let mut message = Message::new(value);
    message.ensure_id();
    Ok(of(flow)?.add(name, id, true, &message).await?)
}

pub async fn counters(flow: &Flow, set: Option<Counter>, who: &str, out: &Output) -> anyhow::Result<()> {
    if let Some(counter) = set {
        tracing::info!(
            flow = flow.plan.name,
            who,
            counter = counter.name,
            next = counter.next,
            "a person sets a counter"
        );
        of(flow)?.set_counter(&counter).await?;
    }
    for counter in of(flow)?.counters().await? {
        out.send(Answer::Counter(counter)).await?;
    }
    Ok(())
}

/// How many of the flow's batches are set aside.
pub async fn dead_batches(flow: &Flow) -> anyhow::Result<u64> {
    if flow.adapters.batches().is_none() {
        return Ok(0);
    }
    Ok(of(flow)?.own_counts(&batches_store(&flow.plan.name)).await?.set_aside)
}

/// A job on the dead letters, or else the retries: first the source's, and then the batches.
pub async fn with_batches(flow: &Flow, place: &Scope, work: &mut Work<'_>) -> anyhow::Result<()> {
    let batches = flow.adapters.batches();
    // A synchronous source has neither, and would say so.
    let own = Some(flow.adapters.source()).filter(|_| batches.is_none() || !flow.plan.flow.from.is_synchronous());
    let batches = batches.filter(|_| work.job.select.of_flow.is_none());
    let mut result = Ok(());
    for source in Vec::<&dyn Source>::from_iter(own.into_iter().chain(batches)) {
        let done = match place {
            Scope::DeadLetters => source.dead_letters(flow, work).await,
            _ => source.retries(flow, work).await,
        };
        result = result.and(done);
    }
    result
}

pub async fn entries(flow: &Flow, name: &str, state: Option<EntryState>, work: &mut Work<'_>) -> anyhow::Result<()> {
    let (store, action) = (of(flow)?, work.job.action);
    let ids = work.job.select.only_ids();
    let filter = EntryFilter { store: name.to_owned(), ids, state, own: state.is_some(), ..EntryFilter::default() };
    work.expect(store.count(&filter).await?);
    let (mut after, last) = (None, work.tally.total);
    loop {
        let page = store.list(&filter, after, PAGE).await?;
        let mut chosen = Vec::new();
        for info in &page.entries {
            let mut entry = entry(info);
            if work.wants_message(&entry) {
                entry.message = store.read(info.number).await?;
            }
            let can_change = action != Action::Retry || matches!(info.state, EntryState::Retry | EntryState::SetAside);
            let original = entry.message.clone().filter(|_| work.job.correction.is_some());
            if work.offer(Some(entry).filter(|_| can_change)).await? {
                let turn = work.next_turn();
                if turn.is_some() {
                    change(store, &filter, &mut chosen, work).await?;
                }
                work.wait_until(turn).await?;
                match original.map(|original| work.corrected(&original)).transpose()?.flatten() {
                    Some(corrected) => work.tally.changed += u64::from(store.correct(info, &corrected).await?),
                    None => chosen.push(info),
                }
            }
        }
        change(store, &filter, &mut chosen, work).await?;
        after = page.next;
        // Entries that are written meanwhile must not keep it going for ever.
        if after.is_none() || work.is_done() || Some(work.tally.seen) >= last {
            return Ok(());
        }
    }
}

/// Spares an entry that has been replayed or set aside since it was listed.
async fn change(
    store: &Store,
    listed: &EntryFilter,
    chosen: &mut Vec<&EntryInfo>,
    work: &mut Work<'_>,
) -> anyhow::Result<()> {
    let (dead, others): (Vec<_>, Vec<_>) = chosen.drain(..).partition(|it| it.state == EntryState::SetAside);
    for (entries, state) in [(dead, Some(EntryState::SetAside)), (others, listed.state)] {
        if entries.is_empty() {
            continue;
        }
        let filter = EntryFilter {
            store: listed.store.clone(),
            numbers: entries.iter().map(|it| it.number).collect(),
            state,
            set_aside_until: entries.iter().map(|it| it.failed_at.unwrap_or_default()).max(),
            ..EntryFilter::default()
        };
        work.tally.changed += match work.job.action {
            Action::Delete => store.delete(&filter).await?,
            Action::Skip => store.skip(&filter).await?,
            _ => store.retry(&filter).await?,
        };
    }
    Ok(())
}

fn entry(info: &EntryInfo) -> Entry {
    Entry {
        id: info.id.clone(),
        handle: Handle::of(info.number),
        place: format!("store {}", info.store),
        state: match (info.state, &info.waits_for) {
            (EntryState::Retry, Some(_)) => format!("{:?}", Reason::Outage),
            (state, _) => format!("{state:?}"),
        },
        attempts: info.attempts,
        step: info.step.clone().unwrap_or_default(),
        error: info.error.clone().unwrap_or_default(),
        answer: info.answer.clone(),
        failed_at: info.failed_at,
        due: info.next_retry,
        written: Some(info.written),
        size: Some(info.size),
        ..Entry::default()
    }
}
