//! Changes to a copy that a broker forces on Weir: a smaller form for a size limit, a fresh one for a delivery limit.

use bytes::Bytes;

use super::{
    ANSWER, ATTEMPTS, DUE, ERROR, FAILED_AT, FLOW, RESUME, SOURCE, STEP, TTL_ASIDE, USER_ID_ASIDE, WAITS_FOR,
    owner::{NAMESPACE, RETURNS},
};
use crate::message::{
    Message, Value,
    headers::{DELIVERY_COUNT, FIRST_ACQUIRER, Slot, USER_ID},
};

/// Names the command that has written a message back to its queue.
const LOOK: &str = "x-weir-look";
/// What RabbitMQ adds to a delivery, or would route by.
const OF_ONE_DELIVERY: [&str; 5] = ["x-exchange", "x-routing-key", "x-cc", "x-delivery-count", "x-acquired-count"];
/// Enough for a status code or the start of a cause.
const SHORT_ERROR: usize = 24;

/// What a copy can do without, least valuable first. The last two come from the original, but are not its content.
const DISPENSABLE: [&str; 13] = [
    NAMESPACE,
    RETURNS,
    WAITS_FOR,
    STEP,
    ERROR,
    DUE,
    ATTEMPTS,
    SOURCE,
    FAILED_AT,
    RESUME,
    FLOW,
    TTL_ASIDE,
    USER_ID_ASIDE,
];

impl Message {
    /// This copy in at most `largest` bytes, with as much of its bookkeeping as fits. `None` if no form does.
    ///
    /// The smallest form is no larger than the original was, so a broker that accepted the original accepts it.
    pub fn within(&self, largest: u64) -> Option<Self> {
        let fits = |copy: &Self| copy.encoded().size() as u64 <= largest;
        let mut copy = self.clone();
        copy.put(Slot::Annotation(LOOK), None);
        if !fits(&copy) {
            copy.put(Slot::Application(ANSWER), None);
        }
        if !fits(&copy) {
            copy = copy.without_given_id();
        }
        if let Some(error) = copy.bookkeeping(ERROR).filter(|_| !fits(&copy)) {
            copy.set_bookkeeping(ERROR, &error[..error.floor_char_boundary(SHORT_ERROR)]);
        }
        for name in DISPENSABLE {
            if !fits(&copy) {
                copy.put(Slot::Application(name), None);
                copy.compact();
            }
        }
        if !fits(&copy) {
            // The sender had left it out. Weir's queues on RabbitMQ store a message without it all the same.
            copy.header.0 = Bytes::new();
        }
        fits(&copy).then_some(copy)
    }

    /// The message as the command `look` writes it to a RabbitMQ queue, with no deliveries counted.
    pub fn renewed(&self, look: &str) -> Self {
        let mut copy = self.clone();
        copy.put(FIRST_ACQUIRER, None);
        copy.put(DELIVERY_COUNT, None);
        copy.annotations.remove(|name| OF_ONE_DELIVERY.iter().any(|it| it.as_bytes() == name));
        // The broker refuses a `user-id` that is not the sender's own.
        copy.put_aside(USER_ID, USER_ID_ASIDE);
        copy.put(Slot::Annotation(LOOK), Some(&Value::from(look).encode()));
        copy
    }

    pub fn was_renewed_by(&self, look: &str) -> bool {
        self.annotation(LOOK).is_some_and(|it| it.into_text() == look)
    }

    /// Writes the sections before the body in their shortest encoding, which a sender may have used.
    fn compact(&mut self) {
        for fields in [&mut self.header, &mut self.properties] {
            fields.compact();
        }
        for entries in [&mut self.annotations, &mut self.application] {
            entries.compact();
        }
    }
}
