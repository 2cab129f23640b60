//! Counts a flow's copies in a topic. Only its headers say whose a record is, so each is read once and remembered.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use rdkafka::Offset;
use weir_engine::failure::Failure;

use super::{
    super::{copy::Bookkeeping, marks::Position},
    inspector::{Inspector, Untaken},
};

/// A count that takes longer is unknown for now, and goes on when it is next asked for.
const PATIENCE: Duration = Duration::from_secs(2);
/// How often it is checked that the topic has not been made again.
const CHECK_EVERY: Duration = Duration::from_secs(10);

/// Of one partition.
pub struct Census {
    read: Range<i64>,
    own: Vec<Position>,
    last: Option<Position>,
    checked: Instant,
}

impl Census {
    fn at(offset: i64) -> Self {
        Self { read: offset..offset, own: Vec::new(), last: None, checked: Instant::now() }
    }
}

impl Inspector {
    /// The flow's own among the records. `None` if there are too many to read at once.
    pub fn count(&mut self, parts: &[Untaken]) -> Result<Option<u64>, Failure> {
        let (began, mut count) = (Instant::now(), 0);
        for part in parts {
            let key = (part.topic.clone(), part.partition);
            let known = self.censuses.remove(&key);
            if part.offsets.is_empty() {
                continue;
            }
            let mut census = self.still_true(known, part)?.unwrap_or_else(|| Census::at(part.span().start));
            let mut rest = census.read.end.max(part.span().start)..part.span().end;
            while !rest.is_empty() {
                for (position, record) in self.read(part, &mut rest)? {
                    let is_own = self.topics.other_owner(&Bookkeeping::read(&record)).is_none();
                    census.own.extend(is_own.then_some(position));
                    census.last = Some(position);
                }
                if began.elapsed() > PATIENCE {
                    break;
                }
            }
            let marks = self.marks(&part.topic).0;
            census.read = part.span().start..rest.start;
            census.own.retain(|it| it.offset >= census.read.start && !marks.covers(&part.topic, part.partition, *it));
            count += census.own.iter().filter(|it| part.offsets.contains(&it.offset)).count() as u64;
            self.censuses.insert(key, census);
            if !rest.is_empty() {
                return Ok(None);
            }
        }
        Ok(Some(count))
    }

    /// The flow's own in a topic, however long that takes.
    pub fn count_all(&mut self, topic: &str) -> Result<u64, Failure> {
        let parts = self.untaken(topic)?.unwrap_or_default();
        loop {
            if let Some(count) = self.count(&parts)? {
                return Ok(count);
            }
        }
    }

    /// The same, unless a worker reads the topic.
    pub fn count_stranded(&mut self, topic: &str) -> Result<u64, Failure> {
        let count = self.count_all(topic)?;
        Ok(if count == 0 || self.probe.has_member(topic)? { 0 } else { count })
    }

    fn still_true(&mut self, known: Option<Census>, part: &Untaken) -> Result<Option<Census>, Failure> {
        let span = part.span();
        let Some(mut census) = known.filter(|it| it.read.start <= span.start && it.read.end <= span.end) else {
            return Ok(None);
        };
        if census.checked.elapsed() > CHECK_EVERY {
            let Some(last) = census.last else { return Ok(None) };
            let mut found = None;
            self.probe.scan(&part.topic, part.partition, Offset::Offset(last.offset), |record| {
                found = Some(Position::of(record));
                false
            })?;
            if found != Some(last) {
                return Ok(None);
            }
            census.checked = Instant::now();
        }
        Ok(Some(census))
    }
}
