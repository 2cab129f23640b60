//! A second copy of the group's commits, in a compacted topic: Kafka drops those of a group that has long been empty.
//!
//! Kafka also drops them with their topic. A bookmark names the last record read, which tells the two cases apart.
//! Users' clusters hold these across releases: a later one must read them as they are.

use std::{collections::HashMap, ops::Range};

use rdkafka::{Message, Offset, message::BorrowedMessage};
use serde::{Deserialize, Serialize};
use weir_engine::failure::Failure;

use super::probe::Probe;
use crate::protocols::kafka::client::Record;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    pub offset: i64,
    pub metadata: String,
    pub last: Landmark,
}

/// Enough of a record to recognise it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Landmark {
    offset: i64,
    timestamp: Option<i64>,
    size: usize,
}

impl Landmark {
    pub fn of(record: &BorrowedMessage<'_>) -> Self {
        let size = record.key_len() + record.payload_len();
        Self { offset: record.offset(), timestamp: record.timestamp().to_millis(), size }
    }
}

impl Bookmark {
    pub fn record(&self, topic: &str, partition: i32) -> Record {
        let value = serde_json::to_vec(self).expect("it is texts and numbers");
        Record { key: Some(key(topic, partition)), value: Some(value.into()), ..Record::default() }
    }
}

fn key(topic: &str, partition: i32) -> Vec<u8> {
    format!("{topic}:{partition}").into()
}

/// Every method blocks.
pub struct Bookmarks<'a> {
    probe: &'a mut Probe,
    latest: HashMap<Vec<u8>, Bookmark>,
}

impl<'a> Bookmarks<'a> {
    pub fn read(probe: &'a mut Probe, topic: &str, partitions: usize) -> Result<Self, Failure> {
        let mut latest = HashMap::new();
        for partition in (0..).take(partitions) {
            probe.scan(topic, partition, Offset::Beginning, |record| {
                let bookmark = record.payload().and_then(|value| serde_json::from_slice(value).ok());
                latest.extend(record.key().map(Vec::from).zip(bookmark));
                true
            })?;
        }
        Ok(Self { probe, latest })
    }

    /// `None` if there is none, or if it belongs to an earlier topic of this name.
    pub fn find(&mut self, topic: &str, partition: i32, held: Option<Range<i64>>) -> Result<Option<Bookmark>, Failure> {
        let Some(bookmark) = self.latest.get(&key(topic, partition)).cloned() else { return Ok(None) };
        let (held, last) = (held.ok_or_else(|| unreadable(topic))?, bookmark.last);
        let fits = if held.contains(&last.offset) {
            match self.first_from(topic, partition, Offset::Offset(last.offset))? {
                Some(found) if found.offset == last.offset => found == last,
                // Compaction has removed it, unless the whole topic is younger than it.
                _ => self
                    .first_from(topic, partition, Offset::Beginning)?
                    .is_none_or(|it| it.timestamp <= last.timestamp),
            }
        } else {
            last.offset < held.start
        };
        Ok(fits.then_some(bookmark))
    }

    fn first_from(&mut self, topic: &str, partition: i32, from: Offset) -> Result<Option<Landmark>, Failure> {
        let mut first = None;
        self.probe.scan(topic, partition, from, |record| {
            first = Some(Landmark::of(record));
            false
        })?;
        Ok(first)
    }
}

fn unreadable(topic: &str) -> Failure {
    Failure::outage(format!("cannot read topic {topic}, to find out where the consumer group left off"))
}
