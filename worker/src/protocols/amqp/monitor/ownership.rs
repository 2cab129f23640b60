//! Which messages are a flow's own, in retry and dead-letter queues that other flows may fill too.

use std::collections::BTreeMap;

use weir_engine::owner::Owner;

use crate::{
    Flow,
    admin::{Answer, Work},
    protocols::amqp::source::{former::all_queues, owner},
};

const MOST_NAMED: usize = 10;

pub struct Ownership {
    pub owner: Owner,
    /// The queues that the flow has read, now and before.
    sources: Vec<String>,
    /// The flow whose messages a person has asked for in its place.
    of_flow: Option<String>,
    /// What was left alone, by where it is from.
    others: BTreeMap<String, u64>,
}

impl Ownership {
    pub fn new(flow: &Flow, work: &Work<'_>) -> Self {
        let sources = all_queues(flow).into_iter().map(|queues| queues.source).collect();
        Self { owner: owner(flow), sources, of_flow: work.job.select.of_flow.clone(), others: BTreeMap::new() }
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
        let named = self.others.len() < MOST_NAMED || self.others.contains_key(&source);
        *self.others.entry(if named { source } else { "yet others".to_owned() }).or_default() += 1;
    }

    pub async fn report(&mut self, queue: &str, work: &Work<'_>) -> anyhow::Result<()> {
        let others = std::mem::take(&mut self.others);
        for (source, count) in &others {
            work.out.note(format!("queue {queue} also holds {count} from {source}, which are left alone")).await?;
        }
        if others.keys().any(|source| source.starts_with("flow ")) {
            work.out.send(Answer::Hint("--of-flow takes those of another flow".to_owned())).await?;
        }
        Ok(())
    }
}
