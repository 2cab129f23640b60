//! `weir retries` for the messages that wait in this worker, whatever their source.

use std::time::Duration;

use anyhow::bail;
use tokio::time::timeout;
use weir_engine::message::{Message, Progress};

use super::{Action, Entry, Work};
use crate::{
    Flow,
    run::{Command, HeldMessage, Reason},
};

/// More than a send may take.
const PUT_AWAY_WITHIN: Duration = Duration::from_secs(35);
/// A message that is in line acts on a command only in its turn, which may not come for long.
const TURN_WITHIN: Duration = Duration::from_secs(2);
const IN_MEMORY: &str = "a held message is corrected in its worker's memory; if that worker stops before the message \
                         is done, the source may deliver the original again";

pub async fn run(flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()> {
    // A worker holds only its own flow's.
    let held = if work.job.select.of_flow.is_none() { flow.runner.held.messages() } else { Vec::new() };
    let mut orders = Vec::new();
    work.expect(held.len() as u64);
    for HeldMessage { key, message, progress, reason } in held {
        let entry = waiting_entry(flow, &message, progress, &flow.settings.worker, reason);
        // Nothing is wrong with one that is only in line, so it is changed only if it is named.
        let spared = reason == Reason::Behind && work.job.action.changes() && work.job.select.ids.is_empty();
        if !work.offer(Some(entry).filter(|_| !spared)).await? {
            continue;
        }
        work.pace().await?;
        let command = match work.job.action {
            Action::Skip => Command::Skip,
            Action::Delete => Command::Delete,
            _ => work.corrected(&message)?.map_or(Command::RetryNow, |corrected| Command::Correct(corrected.into())),
        };
        let patience = if reason == Reason::Behind { TURN_WITHIN } else { PUT_AWAY_WITHIN };
        orders.extend(flow.runner.held.order(key, command).map(|result| timeout(patience, result)));
    }
    if work.job.correction.is_some() && !orders.is_empty() {
        work.out.note(IN_MEMORY).await?;
    }
    let mut failure = None;
    for order in orders {
        match order.await {
            Ok(Ok(Ok(()))) => work.tally.changed += 1,
            Ok(Ok(Err(refused))) => failure = Some(format!("a message is still held: {refused}")),
            Ok(Err(_)) => failure = Some("a message went back to its source unchanged".to_owned()),
            Err(_) => failure = Some("a message has not been changed yet, and will be in its turn".to_owned()),
        }
    }
    match failure {
        Some(failure) => bail!(failure),
        None => Ok(()),
    }
}

/// A copy has only its due time. It failed one backoff before that, give or take the jitter.
pub fn waiting_entry(flow: &Flow, message: &Message, progress: Progress, place: &str, state: Reason) -> Entry {
    let waits = flow.plan.policy.backoff.wait_after(progress.attempts);
    let waiting_since = progress.due.and_then(|due| due.checked_sub(waits).ok());
    Entry { waiting_since, ..Entry::of(message, progress, place, &format!("{state:?}")) }
}
