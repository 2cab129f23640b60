//! How far a timer with no database has come. Each worker leaves this for the next, and the operator carries it over.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::message::Progress;

/// What Kubernetes keeps of a container's termination message.
const LONGEST: usize = 4096;
/// As many unfinished ticks as fit into a termination message with nothing else.
const MOST_LISTED: usize = 90;
/// Leaves more than half of a termination message for unfinished ticks.
pub const MOST_EXHAUSTED: usize = 50;

/// A stored format: during an upgrade, a newer worker reads an older one's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handover {
    /// Every tick up to this time is done, or listed.
    pub ticked_until: Timestamp,
    /// Oldest first.
    pub unfinished: Vec<Unfinished>,
    /// Each with the time at which it was given up, in place of a due time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exhausted: Vec<Unfinished>,
    /// By tick.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub details: BTreeMap<i64, Details>,
    /// The version of the flow for which `timer.once` has ticked.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub generation: String,
}

/// A tick, its failed attempts, and when the next is due. Times are milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unfinished(pub i64, pub u32, pub i64);

/// The texts of a [`Progress`], for sources that have little room. Without them, parts or earlier steps merely run again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Details {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub step: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub error: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub answer: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resume: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub waits_for: String,
}

impl Details {
    pub fn of(progress: &Progress) -> Self {
        let Progress { step, error, answer, resume, waits_for, .. } = progress.clone();
        Self { step, error, answer, resume, waits_for }
    }

    /// `None` if the next attempt needs none of them, and there is no answer to show.
    pub fn if_needed(progress: &Progress) -> Option<Self> {
        let is_needed = [&progress.answer, &progress.resume, &progress.waits_for].iter().any(|text| !text.is_empty());
        is_needed.then(|| Self::of(progress))
    }

    /// All but the error and the answer, whose words may differ each time.
    pub fn place(&self) -> [&str; 3] {
        [&self.step, &self.resume, &self.waits_for]
    }

    pub fn progress(self, attempts: u32, due: i64) -> Progress {
        let Self { step, error, answer, resume, waits_for } = self;
        Progress { attempts, due: Timestamp::from_millisecond(due).ok(), step, error, answer, resume, waits_for }
    }
}

impl Handover {
    pub fn at(ticked_until: Timestamp) -> Self {
        Self { ticked_until, ..Self::default() }
    }

    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    /// Only the first unfinished ticks, and no details. The others count as not yet started, so that they are made up.
    pub fn up_to(&self, count: usize) -> Self {
        let before =
            self.unfinished.get(count).and_then(|Unfinished(tick, ..)| Timestamp::from_millisecond(tick - 1).ok());
        let unfinished = self.unfinished.iter().take(count).copied().collect();
        let (exhausted, generation) = (self.exhausted.clone(), self.generation.clone());
        Self { unfinished, exhausted, generation, ..Self::at(before.unwrap_or(self.ticked_until)) }
    }

    /// As much as fits into a termination message: the ticks first, then their details.
    /// It becomes part of a status, so it holds no answer.
    pub fn text(&self) -> String {
        let fitting = (0..=MOST_LISTED).rev().map(|count| self.up_to(count)).find(|it| json(it).len() <= LONGEST);
        let mut listed = fitting.unwrap_or_else(|| self.up_to(0));
        let mut room = LONGEST.saturating_sub(json(&listed).len() + r#","details":{}"#.len());
        for Unfinished(tick, ..) in listed.unfinished.iter().chain(listed.exhausted.iter().rev()) {
            let Some(details) = self.details.get(tick) else { continue };
            // A waiting tick will get a new error soon enough.
            let is_waiting = !details.resume.is_empty() || !details.waits_for.is_empty();
            let error = if is_waiting { String::new() } else { details.error.clone() };
            let details = Details { error, answer: String::new(), ..details.clone() };
            if let Some(left) = room.checked_sub(json(&BTreeMap::from([(tick, &details)])).len()) {
                room = left;
                listed.details.insert(*tick, details);
            }
        }
        json(&listed)
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it is times, texts and numbers")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_is_read() {
        let read = Handover::parse(r#"{"tickedUntil":"1970-01-01T00:00:09Z","unfinished":[[8000,2,9500]]}  "#).unwrap();
        assert_eq!((read.ticked_until.as_second(), read.unfinished), (9, vec![Unfinished(8000, 2, 9500)]));
    }

    #[test]
    fn exhausted_ticks_and_details_fit_beside_the_unfinished() {
        let now = Timestamp::now().as_millisecond();
        let ticks: Vec<_> = (now..now + 200).map(|tick| Unfinished(tick, 5, now)).collect();
        let details = Details { resume: "1:2:3".into(), error: "x".repeat(1000), ..Details::default() };
        let details: BTreeMap<_, _> = ticks.iter().map(|tick| (tick.0, details.clone())).collect();
        for count in 1..150 {
            let (exhausted, unfinished) = (ticks[..MOST_EXHAUSTED].to_vec(), ticks[MOST_EXHAUSTED..][..count].to_vec());
            let text = Handover {
                ticked_until: Timestamp::MAX,
                unfinished,
                exhausted,
                details: details.clone(),
                generation: "0".repeat(16),
            }
            .text();
            let read = Handover::parse(&text).unwrap();
            assert!(
                text.len() <= LONGEST
                    && read.exhausted.len() == MOST_EXHAUSTED
                    && read.unfinished.len() >= count.min(60)
            );
            assert!(count > 20 || read.unfinished.iter().all(|tick| read.details[&tick.0].resume == "1:2:3"));
        }
    }

    #[test]
    fn a_long_list_fits_and_leaves_the_rest_to_be_made_up() {
        let now = Timestamp::now().as_millisecond();
        let unfinished: Vec<_> = (now..now + 1000).map(|tick| Unfinished(tick, u32::MAX, now)).collect();
        let text =
            Handover { ticked_until: Timestamp::MAX, unfinished: unfinished.clone(), ..Handover::default() }.text();
        let read = Handover::parse(&text).unwrap();
        assert!(text.len() <= 4096);
        assert_eq!(read.unfinished, unfinished[..MOST_LISTED]);
        assert_eq!(read.ticked_until.as_millisecond(), unfinished[MOST_LISTED - 1].0);
    }
}
