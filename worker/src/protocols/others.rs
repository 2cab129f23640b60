//! What a job leaves alone in a queue, topic or folder that other flows may fill too.

use std::collections::BTreeMap;

use crate::admin::{Answer, Work};

pub const NO_CAUSE: &str = "put here by something other than Weir, or too large to carry its cause";
const MOST_NAMED: usize = 10;

/// Counted by where they are from.
#[derive(Default)]
pub struct Others(BTreeMap<String, u64>);

impl Others {
    /// Whether the job is about a message of `other_flow`, or else of its own. If not, the message is counted.
    /// A stray does not say where it is from, so it is changed only if it is named.
    pub fn admits(&mut self, other_flow: Option<String>, is_stray: bool, work: &Work<'_>) -> bool {
        let select = &work.job.select;
        match other_flow {
            other if select.of_flow.is_some() => return other == select.of_flow,
            Some(flow) => self.leave(format!("flow {flow}")),
            None if is_stray && work.job.action.changes() && !select.names_messages() => {
                self.leave("an unknown source".to_owned());
            }
            None => return true,
        }
        false
    }

    pub fn leave(&mut self, source: String) {
        let named = self.0.len() < MOST_NAMED || self.0.contains_key(&source);
        *self.0.entry(if named { source } else { "yet others".to_owned() }).or_default() += 1;
    }

    pub async fn report(&mut self, place: &str, work: &Work<'_>) -> anyhow::Result<()> {
        let others = std::mem::take(&mut self.0);
        for (source, count) in &others {
            work.out.note(format!("{place} also holds {count} from {source}, which are left alone")).await?;
        }
        if others.keys().any(|source| source.starts_with("flow ")) {
            work.out.send(Answer::Hint("--of-flow takes those of another flow".to_owned())).await?;
        }
        Ok(())
    }
}
