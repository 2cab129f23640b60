//! Which parts of a message's splits are done, so that a retry goes on at the part that failed.
//!
//! It is stored as `PARTS.DIGEST.TRAIL` for each split, in hexadecimal and joined by commas. The digest covers those
//! parts and all that they inherit. A retry whose split gives anything else starts at the first part. Parallel parts that
//! were done beyond the one that failed have a second mark, in which `PARTS` has a bit for each.

use std::{collections::BTreeMap, fmt};

/// Keeps the marks small enough for a header, however many rounds of a loop have a split. One with no mark starts over.
const MOST_MARKS: usize = 64;

#[derive(Debug, Default)]
pub struct Resume {
    /// By a split's trail: its step, and the calls and parts that lead to it.
    marks: BTreeMap<Vec<u64>, Mark>,
    /// The part that failed in the last attempt is done now. Each part has its own attempts, so the count restarts.
    pub advanced: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub parts: u64,
    pub digest: u64,
}

impl Resume {
    /// What cannot be read is left out, and its parts run again.
    pub fn parse(text: &str) -> Self {
        let mark = |text: &str| {
            let numbers: Option<Vec<u64>> =
                text.split('.').map(|number| u64::from_str_radix(number, 16).ok()).collect();
            let (&[parts, digest], trail) = numbers.as_ref()?.split_first_chunk()?;
            Some((trail.to_vec(), Mark { parts, digest }))
        };
        Self { marks: text.split(',').filter_map(mark).collect(), advanced: false }
    }

    pub fn get(&self, trail: &[u64]) -> Option<Mark> {
        self.marks.get(trail).copied()
    }

    pub fn set(&mut self, trail: &[u64], mark: Mark) {
        if let Some(known) = self.marks.get_mut(trail) {
            *known = mark;
        } else if self.marks.len() < MOST_MARKS {
            self.marks.insert(trail.to_vec(), mark);
        }
    }

    /// Forgets every split that this trail leads to.
    pub fn forget(&mut self, trail: &[u64]) {
        self.marks.retain(|other, _| !other.starts_with(trail));
    }
}

impl fmt::Display for Resume {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (trail, Mark { parts, digest })) in self.marks.iter().enumerate() {
            write!(out, "{}{parts:x}.{digest:x}", if index == 0 { "" } else { "," })?;
            trail.iter().try_for_each(|number| write!(out, ".{number:x}"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_reads_as_marks_that_survive_being_stored(text in "[0-9a-g.,+-]{0,60}") {
            let resume = Resume::parse(&text);
            prop_assert_eq!(Resume::parse(&resume.to_string()).marks, resume.marks);
        }
    }
}
