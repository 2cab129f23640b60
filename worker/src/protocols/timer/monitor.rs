//! The exhausted ticks of a timer with no database, which are its dead letters.

use anyhow::{Context, anyhow, ensure};

use super::Timer;
use crate::{
    Flow,
    admin::{Action, Entry, Work},
};

pub async fn exhausted(flow: &Flow, timer: &Timer, work: &mut Work<'_>) -> anyhow::Result<()> {
    ensure!(work.job.correction.is_none(), "a tick has no content to correct; edit the flow, and then replay it");
    let only_running = "without store.secretName, only a running worker has the exhausted ticks; resume the flow";
    let journal = timer.journal.get().context(only_running)?;
    let (schedule, ticks) = (timer.spec.schedule().map_err(|problem| anyhow!("{problem}"))?, journal.exhausted());
    work.expect(ticks.len() as u64);
    for (tick, mut progress) in ticks {
        let (message, failed_at) = (schedule.message(&flow.plan.name, tick), progress.due.take());
        let entry = Entry { failed_at, ..Entry::of(&message, progress, "timer", "SetAside") };
        if !work.offer(Some(entry)).await? {
            continue;
        }
        work.pace().await?;
        if work.job.action == Action::Delete {
            // Someone may have replayed it since, and it may have failed again.
            let is_as_listed = journal.exhausted().iter().any(|(it, now)| *it == tick && now.due == failed_at);
            if is_as_listed {
                journal.forget(tick);
                work.tally.changed += 1;
            }
        } else {
            work.tally.changed += u64::from(journal.replay(tick));
        }
    }
    Ok(())
}
