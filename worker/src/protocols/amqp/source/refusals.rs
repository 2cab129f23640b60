//! Remembers the messages that were refused, since some brokers dead-letter one only after several rounds.

use std::{
    num::NonZeroUsize,
    time::{Duration, Instant},
};

use lru::LruCache;
use parking_lot::Mutex;
use weir_engine::message::{FailureRecord, Message, Progress};

use crate::run::{History, fingerprint};

/// After this many refusals the broker is taken never to dead-letter the message.
pub const ROUNDS: u32 = 16;
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();
/// Where a broker does not mark redeliveries, a message that comes later than this was sent again by someone.
const COMES_BACK_WITHIN: Duration = Duration::from_secs(300);

pub struct Refusals(Mutex<LruCache<u64, Refusal>>);

#[derive(Clone)]
pub struct Refusal {
    pub rounds: u32,
    pub progress: Progress,
    at: Instant,
}

impl Default for Refusals {
    fn default() -> Self {
        Self(LruCache::sparse(REMEMBERED).into())
    }
}

impl Refusals {
    pub fn note(&self, message: &Message, failure_record: &FailureRecord, earlier_rounds: u32) {
        // Thousands are remembered, and the broker's dead letter will not have the answer.
        let progress = Progress { answer: String::new(), ..failure_record.progress() };
        self.0.lock().put(identity(message), Refusal { rounds: earlier_rounds + 1, progress, at: Instant::now() });
    }

    pub fn of(&self, message: &Message, history: History) -> Option<Refusal> {
        let mut known = self.0.lock();
        if known.is_empty() || history == History::New {
            return None;
        }
        let refusal = known.get(&identity(message))?;
        (history == History::Redelivered || refusal.at.elapsed() < COMES_BACK_WITHIN).then(|| refusal.clone())
    }
}

/// An ID that the source gave is a new one at each delivery.
fn identity(message: &Message) -> u64 {
    fingerprint(&message.without_given_id())
}
