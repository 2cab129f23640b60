//! The status of a flow that runs within its callers.

use super::{
    StatusBuilder,
    diagnosis::{Diagnosis, State},
};

const LISTED_CALLERS: usize = 10;

impl StatusBuilder<'_> {
    /// Ready means that no worker runs an earlier version. `None` for a flow that has workers of its own.
    pub(super) fn linkage(&self) -> Option<Diagnosis> {
        let callers = self.callers.as_ref()?;
        let rolling = |message: String| Diagnosis::new(State::Progressing, "RollingOut", message);
        Some(if self.live().next().is_some() {
            rolling("the workers that it had are stopping".to_owned())
        } else if !callers.behind.is_empty() {
            rolling(format!("an earlier version still runs within {}", listed(&callers.behind)))
        } else if callers.all.is_empty() {
            Diagnosis::new(State::Ready, "Linked", "no flow calls it")
        } else {
            Diagnosis::new(State::Ready, "Linked", format!("runs within {}", listed(&callers.all)))
        })
    }
}

fn listed(names: &[String]) -> String {
    match names.split_at_checked(LISTED_CALLERS) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
