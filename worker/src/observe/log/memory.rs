//! The message log of a flow that has no store: its recent entries, in memory. Failures are kept longest.

use std::collections::VecDeque;

use lru::LruCache;

use super::{
    FailedAttempt, LogQuery, LogStatus,
    record::{Record, slot},
};

const ROUTINE_BYTES: usize = 256 << 10;
const NOTABLE_BYTES: usize = 4 << 20;

pub struct Memory {
    /// Oldest first. Adding one takes no look-up, so an ID can be here more than once.
    routine: VecDeque<Record>,
    routine_bytes: usize,
    notable: LruCache<String, Notable>,
    notable_bytes: usize,
    /// No change after this time has been forgotten.
    pub complete_since: i64,
}

struct Notable {
    record: Record,
    failures: Vec<FailedAttempt>,
}

impl Notable {
    fn size(&self) -> usize {
        let failures = self.failures.iter().map(|it| size_of_val(it) + it.step.len() + it.error.len());
        self.record.size() + self.record.id.len() + failures.sum::<usize>() + 96
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            routine: VecDeque::new(),
            routine_bytes: 0,
            notable: LruCache::unbounded(),
            notable_bytes: 0,
            complete_since: super::now(),
        }
    }
}

impl Memory {
    pub fn add(&mut self, mut record: Record) {
        let earlier = if self.notable.is_empty() { None } else { self.notable.pop(&record.id) };
        if earlier.is_none() && record.is_routine() {
            self.routine_bytes += record.size();
            while self.routine_bytes > ROUTINE_BYTES
                && let Some(oldest) = self.routine.pop_front()
            {
                self.routine_bytes -= oldest.size();
                self.complete_since = self.complete_since.max(oldest.updated);
            }
            return self.routine.push_back(record);
        }
        let mut failures = Vec::new();
        if let Some(mut earlier) = earlier {
            self.notable_bytes -= earlier.size();
            record.inherit(&mut earlier.record);
            failures = earlier.failures;
        }
        if let Some(failure) = record.failure("") {
            failures.retain(|other| slot(other.attempt) != slot(failure.attempt));
            failures.reserve_exact(1);
            failures.push(failure);
        }
        let notable = Notable { record, failures };
        self.notable_bytes += notable.size();
        while self.notable_bytes > NOTABLE_BYTES
            && let Some((_, oldest)) = self.notable.pop_lru()
        {
            self.notable_bytes -= oldest.size();
            self.complete_since = self.complete_since.max(oldest.record.updated);
        }
        let (id, mended) = (notable.record.id.clone(), notable.record.status == LogStatus::Completed);
        self.notable.put(id.clone(), notable);
        if mended {
            self.notable.demote(&id);
        }
    }

    /// Of two with the same ID, the later comes first.
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.notable.iter().map(|(_, notable)| &notable.record).chain(self.routine.iter().rev())
    }

    pub fn failures(&self, id: &str, worker: &str) -> Vec<FailedAttempt> {
        let failures = self.notable.peek(id).into_iter().flat_map(|notable| &notable.failures);
        failures.map(|failure| FailedAttempt { worker: worker.to_owned(), ..failure.clone() }).collect()
    }
}

pub fn matches(query: &LogQuery, record: &Record) -> bool {
    let has_key = |(name, value): (Option<&str>, String)| {
        record.keys.iter().any(|key| key.1 == value && name.is_none_or(|name| key.0 == name))
    };
    let correlates = |id: &String| *id == record.id || Some(id) == record.correlation_id.as_ref();
    query.id.as_ref().is_none_or(|id| *id == record.id)
        && query.correlation_id.as_ref().is_none_or(correlates)
        && query.key().is_none_or(has_key)
        && query.status.is_none_or(|status| status == record.status)
        && query.since.is_none_or(|since| record.updated >= since.as_microsecond())
        && query.until.is_none_or(|until| record.updated <= until.as_microsecond())
}

#[cfg(test)]
mod tests {
    use weir_engine::message::Message;

    use super::{super::record::Cause, *};

    fn record(id: &str, status: LogStatus, attempt: u32) -> Record {
        let cause = (status != LogStatus::Completed).then(|| Box::new(Cause { counted: true, ..Cause::default() }));
        Record { id: id.to_owned(), cause, ..Record::new(&Message::default(), Vec::new(), status, Some(attempt)) }
    }

    #[test]
    fn a_failure_outlives_any_number_of_successes() {
        let mut memory = Memory::default();
        memory.add(record("bad", LogStatus::Failed, 1));
        for number in 0..40_000 {
            memory.add(record(&number.to_string(), LogStatus::Completed, 1 + number % 2));
        }
        assert!(memory.records().any(|record| record.id == "bad"));
        assert!(memory.records().map(Record::size).sum::<usize>() <= ROUTINE_BYTES + NOTABLE_BYTES);
    }

    #[test]
    fn endless_retries_keep_their_first_and_latest_failures() {
        let mut memory = Memory::default();
        (1..=1000).for_each(|attempt| memory.add(record("bad", LogStatus::Retry, attempt)));
        let attempts: Vec<u32> = memory.failures("bad", "").iter().map(|failure| failure.attempt).collect();
        assert_eq!(attempts, (1..=10).chain(991..=1000).collect::<Vec<_>>());
        assert_eq!(memory.records().count(), 1);
    }
}
