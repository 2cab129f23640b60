//! Keeps a worker from running a copy that a person has moved or deleted while it was in its topic.

use std::time::{Duration, Instant};

use weir_engine::failure::Failure;

use super::{
    Shared,
    group::Group,
    marks::{Marks, Position},
    probe::Probe,
};

/// Copies that are read within this time of each other share one look at the marks.
const FRESH_FOR: Duration = Duration::from_millis(100);

/// Asks the cluster only while the worker has copies. Every method blocks.
pub struct Withdrawals {
    probe: Probe,
    marks: Marks,
    looked: Option<Instant>,
}

impl Withdrawals {
    pub fn new(Shared { cluster, topics, .. }: &Shared) -> Self {
        let marks = Marks::new(topics.marks_for(&topics.retry));
        Self { probe: Probe::new(cluster, &topics.group), marks, looked: None }
    }

    pub fn covers(&mut self, topic: &str, partition: i32, copy: Position) -> Result<bool, Failure> {
        if self.looked.is_none_or(|looked| looked.elapsed() > FRESH_FOR) {
            self.marks.refresh(&mut self.probe)?;
            self.looked = Some(Instant::now());
        }
        Ok(self.marks.covers(topic, partition, copy))
    }

    /// For a copy that was marked just after it was read. A failure is made up for by the next call.
    pub fn withdraw(&mut self, group: &Group) {
        let partitions = group.all();
        if partitions.iter().all(|it| it.copies.lock().is_empty()) || self.marks.refresh(&mut self.probe).is_err() {
            return;
        }
        for partition in &partitions {
            let topic = group.source.topics.name(partition.role);
            for (copy, lost) in partition.copies.lock().values() {
                if self.marks.covers(topic, partition.number, *copy) {
                    partition.ledger.lock().finish(copy.offset);
                    lost.cancel();
                }
            }
        }
    }
}
