//! Finds the records that are in one set of a flow's topics, and in no worker's hands. Everything here blocks.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use rangemap::RangeSet;
use rdkafka::{Offset, message::BorrowedMessage};
use weir_engine::failure::Failure;

use super::{
    super::{
        bookmarks::Bookmarks,
        ledger::Ledger,
        marks::{Marks, Position},
        probe::{Commit, Probe},
        topics::Topics,
    },
    census::Census,
};
use crate::protocols::kafka::client::{Cluster, Record};

const BATCH_RECORDS: usize = 500;
const BATCH_BYTES: usize = 8 << 20;
/// A longer run of marked records is not fetched.
const WORTH_SEEKING: i64 = 200;

/// The offsets of one partition that may hold such records.
#[derive(Clone)]
pub struct Untaken {
    pub topic: String,
    pub partition: i32,
    pub offsets: RangeSet<i64>,
    /// How many more are with members of the group that may have died, so that no worker counts or lists them.
    pub unreachable: u64,
}

impl Untaken {
    pub fn count(&self) -> u64 {
        self.offsets.iter().map(|run| run.end.abs_diff(run.start)).sum()
    }

    /// From the first to the last.
    pub fn span(&self) -> Range<i64> {
        self.offsets.first().zip(self.offsets.last()).map_or(0..0, |(first, last)| first.start..last.end)
    }
}

pub struct Inspector {
    pub topics: Topics,
    pub(super) probe: Probe,
    /// This worker has joined the group.
    is_member: Arc<AtomicBool>,
    retry_marks: Marks,
    dead_letter_marks: Marks,
    /// By topic and partition.
    pub(super) censuses: HashMap<(String, i32), Census>,
}

impl Inspector {
    pub fn new(cluster: &Arc<Cluster>, topics: Topics, is_member: &Arc<AtomicBool>) -> Self {
        Self {
            is_member: is_member.clone(),
            probe: Probe::new(cluster, &topics.group),
            retry_marks: Marks::new(topics.marks_for(&topics.retry)),
            dead_letter_marks: Marks::new(topics.marks_for(&topics.dead_letter)),
            censuses: HashMap::new(),
            topics,
        }
    }

    /// The marks on a topic of copies, and the probe.
    pub(super) fn marks(&mut self, topic: &str) -> (&mut Marks, &mut Probe) {
        let is_dead = topic == self.topics.dead_letter;
        (if is_dead { &mut self.dead_letter_marks } else { &mut self.retry_marks }, &mut self.probe)
    }

    /// For each partition. `None` if the topic is missing. Also brings its marks up to date.
    pub fn untaken(&mut self, topic: &str) -> Result<Option<Vec<Untaken>>, Failure> {
        let Some(bounds) = self.probe.bounds(topic)? else { return Ok(None) };
        let is_empty = bounds.iter().all(Range::is_empty);
        if topic != self.topics.source && !is_empty {
            let (marks, probe) = self.marks(topic);
            marks.refresh(probe)?;
        }
        let is_consumed = topic != self.topics.dead_letter && !is_empty;
        let commits = if is_consumed { self.commits(topic, &bounds)? } else { vec![None; bounds.len()] };
        let ledger = |(commit, held): (Option<Commit>, &Range<i64>)| {
            let (offset, metadata) = commit.filter(|(offset, _)| *offset <= held.end).unwrap_or_default();
            Ledger::resume(offset, &metadata)
        };
        let ledgers: Vec<_> = commits.into_iter().zip(&bounds).map(ledger).collect();
        let in_workers = ledgers.iter().any(|it| !it.inherited().0.is_empty()) && self.probe.has_member(topic)?;
        let is_in_doubt = in_workers && !(self.is_member.load(Relaxed) && self.probe.is_stable(topic)?);
        let of_partition = |((partition, held), ledger): ((i32, Range<i64>), Ledger)| {
            let (unfinished, read_up_to) = ledger.inherited();
            let left = unfinished.iter().filter(|it| !in_workers && held.contains(it)).map(|it| *it..it + 1);
            let unread = held.start.max(*read_up_to)..held.end;
            let offsets = left.chain([unread]).filter(|run| !run.is_empty()).collect();
            let unreachable = if is_in_doubt { unfinished.len() as u64 } else { 0 };
            Untaken { topic: topic.to_owned(), partition, offsets, unreachable }
        };
        Ok(Some((0..).zip(bounds).zip(ledgers).map(of_partition).collect()))
    }

    /// Where a worker would start, so a bookmark stands in for a commit that Kafka has dropped.
    fn commits(&mut self, topic: &str, bounds: &[Range<i64>]) -> Result<Vec<Option<Commit>>, Failure> {
        let mut commits = self.probe.commits(topic, bounds.len())?;
        if commits.iter().zip(bounds).any(|(commit, held)| commit.is_none() && !held.is_empty())
            && let Some(partitions) = self.probe.bounds(&self.topics.bookmarks)?
        {
            let mut bookmarks = Bookmarks::read(&mut self.probe, &self.topics.bookmarks, partitions.len())?;
            for ((partition, held), commit) in (0..).zip(bounds).zip(&mut commits).filter(|(_, it)| it.is_none()) {
                *commit = bookmarks.find(topic, partition, Some(held.clone()))?.map(|it| (it.offset, it.metadata));
            }
        }
        Ok(commits)
    }

    /// A batch of the unmarked records in `rest`, which it shortens by what it has passed.
    pub fn read(&mut self, part: &Untaken, rest: &mut Range<i64>) -> Result<Vec<(Position, Record)>, Failure> {
        let (marks, probe) = self.marks(&part.topic);
        let (mut batch, mut bytes, mut next) = (Vec::new(), 0, rest.end);
        let take = |received: &BorrowedMessage<'_>| {
            let position = Position::of(received);
            let unmarked = marks.next_unmarked(&part.topic, part.partition, position);
            if unmarked == position.offset && rest.contains(&position.offset) {
                let record = Record::read(received);
                bytes += received.key_len() + received.payload_len() + record.headers_size();
                batch.push((position, record));
            }
            let is_full = batch.len() >= BATCH_RECORDS || bytes >= BATCH_BYTES;
            if is_full || unmarked > position.offset + WORTH_SEEKING {
                next = unmarked.max(position.offset + 1);
                return false;
            }
            position.offset + 1 < rest.end
        };
        probe.scan(&part.topic, part.partition, Offset::Offset(rest.start), take)?;
        // It goes back only if the topic was made again meanwhile.
        rest.start = if rest.contains(&(next - 1)) { next } else { rest.end };
        Ok(batch)
    }

    /// For each record, whether no person has marked it and no worker has taken it since it was read.
    pub fn still_untaken(&mut self, topic: &str, partition: i32, records: &[Position]) -> Result<Vec<bool>, Failure> {
        let now = self.untaken(topic)?.unwrap_or_default().into_iter().find(|it| it.partition == partition);
        let (offsets, marks) = (now.map(|it| it.offsets).unwrap_or_default(), self.marks(topic).0);
        Ok(records.iter().map(|it| offsets.contains(&it.offset) && !marks.covers(topic, partition, *it)).collect())
    }
}
