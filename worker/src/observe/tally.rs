//! What a worker has counted since it started, for metrics and the console.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use weir_engine::program::calls::StepRef;

pub const SAMPLE_SECONDS: i64 = 10;
const SAMPLES_COVER_SECONDS: i64 = 3600;
/// The upper bounds of the histograms, in seconds.
pub const BUCKETS: [f64; 12] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, f64::INFINITY];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Counters {
    pub attempts: u64,
    pub completed: u64,
    /// Attempts after which the message waited, for a retry or for the end of an outage.
    pub retried: u64,
    /// Attempts that were a message's last.
    pub failed: u64,
    /// Duplicates.
    pub discarded: u64,
    pub dead_letters: u64,
    pub log_gaps: u64,
    pub steps: Vec<StepCounters>,
    /// The last hour, oldest first, without the samples in which nothing happened.
    pub recent: Vec<Sample>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepCounters {
    pub name: String,
    /// Only steps that call a target have calls and seconds.
    pub calls: u64,
    pub failures: u64,
    pub seconds: f64,
}

/// The attempts that ended in the [`SAMPLE_SECONDS`] from `at`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub at: Timestamp,
    /// Messages that are done, including handled failures and duplicates.
    pub completed: u64,
    pub failed: u64,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Completed,
    /// It failed, and a handler finished the message.
    Handled,
    Discarded,
    Retry,
    Paused,
    Failed,
}

impl Ending {
    pub const LABELS: [&str; 6] = ["completed", "handled", "discarded", "retry", "paused", "failed"];
}

#[derive(Clone, Default)]
pub struct Histogram {
    pub counts: [u64; BUCKETS.len()],
    pub seconds: f64,
}

impl Histogram {
    fn add(&mut self, seconds: f64) {
        self.counts[BUCKETS.partition_point(|bound| *bound < seconds)] += 1;
        self.seconds += seconds;
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }
}

#[derive(Clone, Default)]
pub struct Tally {
    /// By [`Ending`].
    pub endings: [u64; Ending::LABELS.len()],
    pub attempts: Histogram,
    pub dead_letters: u64,
    /// By the step's name.
    pub failures: BTreeMap<String, u64>,
    /// By the step's position.
    calls: Vec<Option<(String, Histogram)>>,
    recent: VecDeque<Sample>,
}

impl Tally {
    /// `now` is in seconds since 1970.
    pub fn attempt(&mut self, ending: Ending, took: Duration, now: i64) {
        self.endings[ending as usize] += 1;
        self.attempts.add(took.as_secs_f64());
        let at = now - now % SAMPLE_SECONDS;
        if self.recent.back().is_none_or(|last| last.at.as_second() < at) {
            self.recent.retain(|sample| sample.at.as_second() > at - SAMPLES_COVER_SECONDS);
            self.recent.push_back(Sample { at: Timestamp::from_second(at).unwrap_or_default(), ..Sample::default() });
        }
        match (self.recent.back_mut(), ending) {
            (Some(sample), Ending::Completed | Ending::Handled | Ending::Discarded) => sample.completed += 1,
            (Some(sample), _) => sample.failed += 1,
            (None, _) => {}
        }
    }

    pub fn call(&mut self, step: &StepRef, took: Duration) {
        if self.calls.len() <= step.index {
            self.calls.resize(step.index + 1, None);
        }
        let (_, calls) = self.calls[step.index].get_or_insert_with(|| (step.name.clone(), Histogram::default()));
        calls.add(took.as_secs_f64());
    }

    /// Steps that share a name are counted together.
    pub fn calls(&self) -> BTreeMap<&str, Histogram> {
        let mut by_name = BTreeMap::<_, Histogram>::new();
        for (name, calls) in self.calls.iter().flatten() {
            let sum = by_name.entry(name.as_str()).or_default();
            sum.seconds += calls.seconds;
            sum.counts.iter_mut().zip(calls.counts).for_each(|(sum, count)| *sum += count);
        }
        by_name
    }

    pub fn counters(&self, log_gaps: u64) -> Counters {
        let mut steps = self.calls();
        for name in self.failures.keys() {
            steps.entry(name).or_default();
        }
        let step = |(name, calls): (&str, Histogram)| StepCounters {
            name: name.to_owned(),
            calls: calls.count(),
            failures: self.failures.get(name).copied().unwrap_or(0),
            seconds: calls.seconds,
        };
        let [completed, handled, discarded, retry, paused, failed] = self.endings;
        let oldest = Timestamp::now().as_second() - SAMPLES_COVER_SECONDS;
        Counters {
            attempts: self.attempts.count(),
            completed: completed + handled,
            retried: retry + paused,
            failed,
            discarded,
            dead_letters: self.dead_letters,
            log_gaps,
            steps: steps.into_iter().map(step).collect(),
            recent: self.recent.iter().filter(|sample| sample.at.as_second() > oldest).copied().collect(),
        }
    }
}
