//! `weir retries` for the messages that wait in this worker, whatever their source.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use tokio::{
    sync::oneshot,
    time::{Timeout, timeout},
};
use weir_engine::message::{Message, Progress};

use super::{Action, Entry, Job, Work};
use crate::{
    Flow,
    run::{Command, Ending, HeldMessage, Reason},
};

/// More than a send may take.
const PUT_AWAY_WITHIN: Duration = Duration::from_secs(35);

type Order = Timeout<oneshot::Receiver<Ending>>;

pub async fn run(flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()> {
    let mut orders = Vec::new();
    // The orders that were given take effect even if the job is stopped, so they are counted first.
    let given = give_orders(flow, work, &mut orders).await;
    let (mut failure, mut note) = (None, None);
    for order in orders {
        match order.await {
            Ok(Ok(Ok(noted))) => {
                work.tally.changed += 1;
                note = note.or(noted);
            }
            Ok(Ok(Err(refused))) => failure = Some(format!("a message could not be changed: {refused}")),
            Ok(Err(_)) => failure = Some("a message went back to its source unchanged".to_owned()),
            Err(_) => failure = Some("a message's source does not answer, so it may be unchanged".to_owned()),
        }
    }
    if let Some(note) = note {
        work.out.note(note).await?;
    }
    failure.map_or(given, |failure| Err(anyhow!(failure)))
}

async fn give_orders(flow: &Flow, work: &mut Work<'_>, orders: &mut Vec<Order>) -> anyhow::Result<()> {
    // A worker holds only its own flow's.
    let held = if work.job.select.of_flow.is_none() { flow.runner.held.messages() } else { Vec::new() };
    let Job { action, select, .. } = &work.job;
    let (action, is_named) = (*action, !select.ids.is_empty() || select.cause.is_some());
    let mut in_line = 0;
    work.expect(held.len() as u64);
    for HeldMessage { key, message, progress, reason } in held {
        let mut entry = waiting_entry(flow, &message, progress, &flow.settings.worker, reason);
        let is_behind = reason == Reason::Behind;
        entry.cannot.extend(is_behind.then_some(Action::Retry));
        // Nothing is wrong with one that is only in line, so it is changed only if it is named.
        let spared = is_behind && action.changes() && !is_named;
        if !work.offer(Some(entry).filter(|_| !spared)).await? {
            continue;
        }
        // Nor is it corrected: no source can keep a correction in line, so after a restart the original would run.
        if is_behind && action == Action::Retry {
            in_line += 1;
            continue;
        }
        work.pace().await?;
        let command = match action {
            Action::Skip => Command::Skip,
            Action::Delete => Command::Delete,
            _ => work.corrected(&message)?.map_or(Command::RetryNow, |corrected| Command::Correct(corrected.into())),
        };
        match flow.runner.held.order(flow.runner.held.current_key(key, &message), command) {
            Some(result) => orders.push(timeout(PUT_AWAY_WITHIN, result)),
            None => work.moved_on(),
        }
    }
    let cannot = match work.job.correction {
        Some(_) => "be corrected there; skip it, and correct the dead letter",
        None => "go first; retry or skip the failed one before it",
    };
    ensure!(in_line == 0, "a message that is in line cannot {cannot}");
    Ok(())
}

/// A copy has only its due time. It failed one backoff before that, give or take the jitter.
pub fn waiting_entry(flow: &Flow, message: &Message, progress: Progress, place: &str, state: Reason) -> Entry {
    let waits = flow.plan.policy.backoff.wait_after(progress.attempts);
    let waiting_since = progress.due.and_then(|due| due.checked_sub(waits).ok());
    Entry { waiting_since, ..Entry::of(message, progress, place, &format!("{state:?}")) }
}
