//! Kafka cannot delete one record, so those that a person has moved or deleted are marked, in a topic of marks.
//!
//! Users' clusters hold these across releases: a later one must read them as they are.

use std::{collections::HashMap, ops::Range};

use rangemap::{RangeMap, RangeSet};
use rdkafka::{Message, Offset};
use serde::{Deserialize, Serialize};
use weir_engine::failure::Failure;

use super::probe::Probe;
use crate::protocols::kafka::client::Record;

/// A record in its partition. The timestamp tells it from one at that offset in an earlier topic of the same name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub offset: i64,
    pub timestamp: i64,
}

impl Position {
    pub fn of(record: &impl Message) -> Self {
        Self { offset: record.offset(), timestamp: record.timestamp().to_millis().unwrap_or(0) }
    }
}

/// Some records of one partition that no longer count.
#[derive(Serialize, Deserialize)]
pub struct Mark {
    topic: String,
    partition: i32,
    offsets: Vec<Range<i64>>,
    /// The latest of their timestamps.
    newest: i64,
}

impl Mark {
    /// `None` for no records.
    pub fn of(topic: &str, partition: i32, records: &[Position]) -> Option<Self> {
        let offsets: RangeSet<i64> = records.iter().map(|it| it.offset..it.offset + 1).collect();
        let newest = records.iter().map(|it| it.timestamp).max()?;
        Some(Self { topic: topic.to_owned(), partition, offsets: offsets.into_iter().collect(), newest })
    }

    /// Its key is unique, in case someone has made the topic a compacted one.
    pub fn record(&self) -> Record {
        let key = format!("{}:{}:{}", self.topic, self.partition, self.offsets[0].start);
        let value = serde_json::to_vec(self).expect("it is texts and numbers");
        Record { key: Some(key.into()), value: Some(value.into()), ..Record::default() }
    }
}

/// What one topic of marks says, as far as it has been read.
pub struct Marks {
    topic: String,
    /// By partition of that topic.
    read_to: HashMap<i32, i64>,
    /// By topic and partition, [`Mark::newest`] for each marked offset.
    marked: HashMap<String, HashMap<i32, RangeMap<i64, i64>>>,
}

impl Marks {
    pub fn new(topic: String) -> Self {
        Self { topic, read_to: HashMap::new(), marked: HashMap::new() }
    }

    /// Reads the marks that are new. It blocks.
    pub fn refresh(&mut self, probe: &mut Probe) -> Result<(), Failure> {
        let topic = self.topic.clone();
        let bounds = probe.bounds(&topic)?.unwrap_or_default();
        let end_of = |partition: i32| bounds.get(partition as usize).map_or(0, |held| held.end);
        if self.read_to.iter().any(|(partition, read_to)| *read_to > end_of(*partition)) {
            *self = Self::new(topic.clone());
        }
        for (partition, held) in (0..).zip(&bounds) {
            let from = self.read_to.get(&partition).map_or(held.start, |read_to| held.start.max(*read_to));
            if from < held.end {
                probe.scan(&topic, partition, Offset::Offset(from), |record| {
                    if let Some(mark) = record.payload().and_then(|value| serde_json::from_slice(value).ok()) {
                        self.add(mark);
                    }
                    record.offset() + 1 < held.end
                })?;
                self.read_to.insert(partition, held.end);
            }
        }
        Ok(())
    }

    fn add(&mut self, Mark { topic, partition, offsets, newest }: Mark) {
        let marked = self.marked.entry(topic).or_default().entry(partition).or_default();
        marked.extend(offsets.into_iter().filter(|range| !range.is_empty()).map(|range| (range, newest)));
    }

    pub fn covers(&self, topic: &str, partition: i32, record: Position) -> bool {
        self.marked_run(topic, partition, record).is_some()
    }

    /// The first offset from this record's on that is not known to be marked.
    pub fn next_unmarked(&self, topic: &str, partition: i32, mut record: Position) -> i64 {
        while let Some(run) = self.marked_run(topic, partition, record) {
            record.offset = run.end;
        }
        record.offset
    }

    fn marked_run(&self, topic: &str, partition: i32, record: Position) -> Option<&Range<i64>> {
        let (run, newest) = self.marked.get(topic)?.get(&partition)?.get_key_value(&record.offset)?;
        (record.timestamp <= *newest).then_some(run)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_covers_nothing_in_a_later_topic_of_the_same_name() {
        let (mut marks, at) = (Marks::new("marks".into()), |offset, timestamp| Position { offset, timestamp });
        let stored = r#"{"topic":"dead","partition":0,"offsets":[{"start":0,"end":5}],"newest":10}"#;
        marks.add(serde_json::from_str(stored).unwrap());
        assert_eq!(marks.next_unmarked("dead", 0, at(0, 9)), 5);
        marks.add(Mark::of("dead", 0, &[at(0, 20), at(1, 21)]).unwrap());
        assert_eq!(marks.next_unmarked("dead", 0, at(0, 20)), 2);
        assert!(!marks.covers("dead", 0, at(2, 22)) && !marks.covers("dead", 1, at(0, 9)));
    }
}
