//! A flow's batches, which are a second source of messages beside its own.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};
use weir_engine::failure::{Failure, FailureKind};

use super::EntrySource;
use crate::{
    Flow,
    admin::{self, Queue, Role},
    health::{Effect, Trouble},
    protocols::Source,
    store::{Store, batches_store, members_store},
};

const POLL: Duration = Duration::from_millis(250);
/// How long a batch waits when one of its members cannot be read.
const UNREADABLE_FOR: Duration = Duration::from_secs(10);

pub struct Batches(EntrySource);

impl Batches {
    pub fn new(flow: &str) -> Self {
        Self(EntrySource::of_batches(&batches_store(flow)))
    }

    /// The complete ones.
    pub fn source(&self) -> &dyn Source {
        &self.0
    }

    /// Returns once the flow has stopped.
    pub async fn run(&self, flow: &Arc<Flow>) {
        tokio::join!(flow.stop.run_until_cancelled(keep_assembling(flow)), self.0.run(flow));
    }

    pub async fn queues(&self, flow: &Flow) -> anyhow::Result<Vec<Queue>> {
        let name = members_store(&flow.plan.name);
        let members = admin::store::of(flow)?.own_counts(&name).await?.stored;
        Ok([Queue::at_source(&name, Role::Source, Some(members))]
            .into_iter()
            .chain(self.0.queues(flow).await?)
            .collect())
    }
}

async fn keep_assembling(flow: &Flow) {
    let Some(store) = &flow.store else { return };
    let mut trouble = None;
    loop {
        trouble.take_if(|(since, _): &mut (Instant, Trouble)| since.elapsed() > 2 * UNREADABLE_FOR);
        // An outage of the store shows in the status already, since the complete batches cannot be taken either.
        if assemble_due(flow, store, &mut trouble).await.unwrap_or(0) == 0 {
            sleep(POLL).await;
        }
    }
}

async fn assemble_due(flow: &Flow, store: &Store, trouble: &mut Option<(Instant, Trouble)>) -> Result<usize, Failure> {
    let due = store.due_batches().await?;
    for batch in &due {
        let Err(failure) = store.assemble_batch(batch).await else { continue };
        let message = format!("{batch} cannot be put together: {failure}");
        if failure.kind != FailureKind::Outage || store.ping().await.is_ok() {
            *trouble = Some((Instant::now(), flow.health.trouble(Effect::Degraded, "BatchUnreadable", message)));
        }
        store.put_off_batch(batch, UNREADABLE_FOR).await?;
    }
    Ok(due.len())
}
