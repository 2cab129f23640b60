//! The failed messages that pass through this worker. Between two waits at their source, no queue shows them.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::mpsc;
use weir_engine::message::{Message, Progress};

type Sighting = (Message, Progress);

#[derive(Clone, Default)]
pub struct Passing(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    next_key: u64,
    present: BTreeMap<u64, Sighting>,
    watchers: Vec<mpsc::UnboundedSender<Sighting>>,
}

/// The message counts as present until this is dropped.
pub(super) struct Presence(Passing, u64);

impl Passing {
    /// Gives those that are here now, and then each that comes or fails.
    pub fn watch(&self) -> mpsc::UnboundedReceiver<Sighting> {
        let ((watcher, sightings), mut state) = (mpsc::unbounded_channel(), self.0.lock());
        state.present.values().for_each(|sighting| _ = watcher.send(sighting.clone()));
        state.watchers.retain(|watcher| !watcher.is_closed());
        state.watchers.push(watcher);
        sightings
    }

    /// `None` for a message that has not failed.
    pub(super) fn enter(&self, message: &Message, progress: &Progress) -> Option<Presence> {
        if progress.attempts == 0 && progress.waits_for.is_empty() {
            return None;
        }
        let (sighting, mut state) = ((message.clone(), progress.clone()), self.0.lock());
        state.watchers.retain(|watcher| watcher.send(sighting.clone()).is_ok());
        state.next_key += 1;
        let key = state.next_key;
        state.present.insert(key, sighting);
        Some(Presence(self.clone(), key))
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.0.0.lock().present.remove(&self.1);
    }
}
