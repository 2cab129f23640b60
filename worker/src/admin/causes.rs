//! Messages in groups, by how they failed.

use std::collections::{BTreeMap, btree_map};

use super::{
    Cause, Entry, Why,
    mask::{gist, mask},
};

impl Why {
    pub fn of(entry: &Entry) -> Self {
        Self { step: entry.step.clone(), error: entry.error.clone(), answer: gist(&entry.answer) }
    }

    /// What all of a group have in common.
    pub(super) fn masked(&self) -> Self {
        Self { error: mask(&self.error), ..self.clone() }
    }
}

impl Cause {
    pub fn of(entry: &Entry, with_handle: bool) -> Self {
        let (time, handles) = (entry.failed_at.or(entry.due), Vec::from_iter(with_handle.then_some(entry.handle)));
        Self { why: Why::of(entry), count: 1, first: time, last: time, handles, cannot: entry.cannot.clone() }
    }
}

/// A group keeps its error as it was written, until it gets a message whose error differs.
#[derive(Default)]
pub struct Causes(BTreeMap<Why, Cause>);

impl Causes {
    pub fn add(&mut self, more: Cause) {
        match self.0.entry(more.why.masked()) {
            btree_map::Entry::Vacant(place) => _ = place.insert(more),
            btree_map::Entry::Occupied(mut place) => {
                if place.get().why != more.why {
                    place.get_mut().why = place.key().clone();
                }
                let known = place.get_mut();
                known.count += more.count;
                known.first = known.first.into_iter().chain(more.first).min();
                known.last = known.last.max(more.last);
                known.cannot.retain(|action| more.cannot.contains(action));
                known.handles.extend(more.handles);
            }
        }
    }

    /// Commonest first.
    pub fn into_sorted(self) -> Vec<Cause> {
        let mut causes: Vec<_> = self.0.into_values().collect();
        causes.sort_by_key(|cause| std::cmp::Reverse(cause.count));
        causes
    }
}
