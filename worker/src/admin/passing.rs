//! `weir retries` for the messages that pass through this worker while the command looks elsewhere.

use std::{collections::HashSet, pin::pin, time::Duration};

use anyhow::ensure;
use tokio_util::sync::CancellationToken;

use super::{Answer, Stoppable, Work, waiting_entry};
use crate::{Flow, run::Reason};

/// A message that its source has handed over is in the worker by then.
const ARRIVES_WITHIN: Duration = Duration::from_millis(100);

pub async fn run(flow: &Flow, name: &str, work: &mut Work<'_>) -> anyhow::Result<()> {
    ensure!(!work.changes(), "a message that is passing cannot be changed");
    let (ended, mut sightings, mut known) = (CancellationToken::new(), flow.runner.passing.watch(), HashSet::new());
    let _stoppable = Stoppable::new(name, &ended);
    work.out.send(Answer::Progress(work.tally.clone())).await?;
    let mut end = pin!(async {
        tokio::select! {
            () = ended.cancelled() => tokio::time::sleep(ARRIVES_WITHIN).await,
            () = flow.stop.cancelled() => {}
        }
    });
    let mut is_over = false;
    loop {
        let sighting = tokio::select! {
            biased;
            over = work.out.unless_gone(&mut end), if !is_over => {
                over?;
                is_over = true;
                sightings.close();
                continue;
            }
            sighting = sightings.recv() => sighting,
        };
        let Some((message, progress)) = sighting else { return Ok(()) };
        let state = if progress.waits_for.is_empty() { Reason::Retry } else { Reason::Outage };
        let entry = waiting_entry(flow, &message, progress, &flow.settings.worker, state);
        // A worker runs only its own flow's.
        if work.job.select.of_flow.is_none() && known.insert(entry.handle) {
            work.offer(Some(entry)).await?;
        }
    }
}
