//! How many messages a connection's links have taken from each queue and not settled.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;

#[derive(Default)]
pub struct Taken(Mutex<Vec<(String, Weak<AtomicU64>)>>);

impl Taken {
    /// The count of a new link. It is included until the link drops it.
    pub fn counter(&self, queue: &str) -> Arc<AtomicU64> {
        let (mut links, counter) = (self.0.lock(), Arc::default());
        links.retain(|(_, counter)| counter.strong_count() > 0);
        links.push((queue.to_owned(), Arc::downgrade(&counter)));
        counter
    }

    pub fn count(&self, queue: &str) -> u64 {
        let links = self.0.lock();
        links.iter().filter(|(name, _)| name == queue).filter_map(|(_, it)| Some(it.upgrade()?.load(Relaxed))).sum()
    }
}
