//! Which records of one partition are done, and so which offset may be committed.
//!
//! Records finish out of order, and an offset cannot say that. So the commit's metadata lists the unfinished ones,
//! and whoever takes the partition next passes over the rest instead of running them twice.

use std::collections::BTreeSet;

const FORMAT: &str = "weir1";
/// Kafka's default for `offset.metadata.max.bytes`.
const LONGEST_METADATA: usize = 4096;

#[derive(Debug, Default)]
pub struct Ledger {
    /// Handed to the flow, and not done.
    open: BTreeSet<i64>,
    /// The offset after the last record read.
    next: i64,
    inherited: (BTreeSet<i64>, i64),
}

impl Ledger {
    /// Starts from a commit. Metadata that is not Weir's says nothing.
    pub fn resume(offset: i64, metadata: &str) -> Self {
        let steps = metadata.strip_prefix(FORMAT).unwrap_or_default().split_whitespace();
        let steps: Option<Vec<u32>> = steps.map(|step| step.parse().ok()).collect();
        let mut offsets = BTreeSet::from([offset]);
        offsets.extend(steps.unwrap_or_default().into_iter().scan(offset, |at, step| {
            *at = at.saturating_add(step.into());
            Some(*at)
        }));
        let read_up_to = offsets.pop_last().unwrap_or(offset);
        Self { open: BTreeSet::new(), next: offset, inherited: (offsets, read_up_to) }
    }

    /// What the last owner left unfinished, and the offset up to which it had read.
    pub fn inherited(&self) -> &(BTreeSet<i64>, i64) {
        &self.inherited
    }

    /// False for a record that the last owner finished.
    pub fn admit(&mut self, offset: i64) -> bool {
        if offset < self.next {
            // The log was cut back, so old offsets are on new records.
            self.inherited = Default::default();
        }
        self.next = offset + 1;
        let (unfinished, read_up_to) = &mut self.inherited;
        let wanted = offset >= *read_up_to || unfinished.contains(&offset);
        // Those before it are gone from the log.
        *unfinished = unfinished.split_off(&self.next);
        wanted && self.open.insert(offset)
    }

    /// Passes over the offsets before `offset`, which hold no record. Says how many of them were still to be run.
    pub fn skip_to(&mut self, offset: i64) -> i64 {
        let (unfinished, read_up_to) = &mut self.inherited;
        let later = unfinished.split_off(&offset);
        let listed = std::mem::replace(unfinished, later).len() as i64;
        let unread = offset - self.next.max(*read_up_to);
        self.next = self.next.max(offset);
        listed + unread.max(0)
    }

    /// Whether whoever resumes from this commit passes over the record.
    pub fn is_committed((committed, metadata): &(i64, String), offset: i64) -> bool {
        offset < *committed || !Self::resume(*committed, metadata).admit(offset)
    }

    /// The offset of the next record to read.
    pub fn next(&self) -> i64 {
        self.next
    }

    pub fn finish(&mut self, offset: i64) {
        self.open.remove(&offset);
    }

    /// The first offset that is not done, and the steps from there to each later one, and last to the end of what was read.
    pub fn commit(&self) -> (i64, String) {
        let end = self.next.max(self.inherited.1);
        let offsets: Vec<i64> = self.open.iter().chain(&self.inherited.0).copied().chain([end]).collect();
        let steps: String = offsets.windows(2).map(|pair| format!(" {}", pair[1] - pair[0])).collect();
        let listable = offsets.is_sorted() && FORMAT.len() + steps.len() <= LONGEST_METADATA;
        (offsets.into_iter().min().unwrap_or(end), if listable { FORMAT.to_owned() + &steps } else { String::new() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn records_that_were_finished_out_of_turn_do_not_count_as_lost() {
        let mut ledger = Ledger::resume(10, "weir1 2 3");
        assert_eq!((ledger.skip_to(5), ledger.skip_to(11), ledger.skip_to(20)), (0, 1, 6));
        assert_eq!(ledger.commit().0, 20);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// Each owner reads some records from the last commit on, and finishes some of those.
        #[test]
        fn every_record_is_finished_once_across_owners(owners in prop::collection::vec(prop::collection::vec(any::<bool>(), 0..30), 0..8)) {
            let (mut committed, mut finished) = ((0, String::new()), Vec::new());
            for finishes in owners.into_iter().chain([vec![true; 300]]) {
                let mut ledger = Ledger::resume(committed.0, &committed.1);
                for (offset, finishes) in (committed.0..).zip(finishes) {
                    if ledger.admit(offset) && finishes {
                        ledger.finish(offset);
                        finished.push(offset);
                    }
                }
                committed = ledger.commit();
                prop_assert!((0..committed.0).all(|offset| finished.contains(&offset)));
            }
            finished.sort_unstable();
            prop_assert_eq!(finished, (0..committed.0).collect::<Vec<_>>());
        }

        #[test]
        fn any_metadata_keeps_the_committed_record(metadata in "(weir1)?( -?[0-9a]{1,12}){0,5}") {
            prop_assert!(Ledger::resume(7, &metadata).admit(7));
        }
    }
}
