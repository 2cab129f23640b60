//! Which messages are a flow's own, in retry and dead-letter queues that other flows may fill too.

use weir_engine::owner::Owner;

use crate::{
    Flow,
    admin::Work,
    protocols::{
        amqp::source::{former::all_queues, owner},
        others::Others,
    },
};

pub struct Ownership {
    pub owner: Owner,
    /// The queues that the flow has read, now and before.
    sources: Vec<String>,
    /// The flow whose messages a person has asked for in its place.
    of_flow: Option<String>,
    others: Others,
}

impl Ownership {
    pub fn new(flow: &Flow, work: &Work<'_>) -> Self {
        let sources = all_queues(flow).into_iter().map(|queues| queues.source).collect();
        Self { owner: owner(flow), sources, of_flow: work.job.select.of_flow.clone(), others: Others::default() }
    }

    /// Whether the job is about a copy of this flow's. If not, it is counted for [`Self::report`].
    pub fn admits(&mut self, owner: &Owner) -> bool {
        let admitted = match &self.of_flow {
            Some(wanted) => owner.flow == *wanted,
            None => {
                owner.is_same_flow(&self.owner) || owner.flow == self.owner.flow && self.sources.contains(&owner.source)
            }
        };
        if !admitted {
            self.leave(format!("flow {} on queue {}", owner.flow, owner.source));
        }
        admitted
    }

    /// Whether the job can be about a message that names no flow.
    pub fn admits_unnamed(&self) -> bool {
        self.of_flow.is_none()
    }

    pub fn leave(&mut self, source: String) {
        self.others.leave(source);
    }

    pub async fn report(&mut self, queue: &str, work: &Work<'_>) -> anyhow::Result<()> {
        self.others.report(&format!("queue {queue}"), work).await
    }
}
