//! What one template or tree is worked out with: the message, its variables, and what its loops have used up.

use std::ops::Deref;

use minijinja::Value;

use crate::{
    failure::Failure,
    message::MAX_SIZE,
    program::Exchange,
    work::{self, Reservation},
};

/// Bounds the time of loops that write nothing.
const MOST_ROUNDS: usize = 10_000_000;
/// Memory is reserved in steps of at least this.
const RESERVED_AT_ONCE: usize = 256 << 10;
const BYTES_PER_VALUE: usize = 128;

pub struct Frame<'a> {
    exchange: &'a Exchange,
    /// By their positions in the [`Scope`](super::Scope).
    locals: Vec<Value>,
    rounds: usize,
    written: usize,
    /// Memory that is used and not yet reserved.
    unreserved: usize,
    room: Vec<Reservation>,
}

impl<'a> Frame<'a> {
    pub fn new(exchange: &'a Exchange) -> Self {
        Self { exchange, locals: Vec::new(), rounds: 0, written: 0, unreserved: 0, room: Vec::new() }
    }

    /// Undefined if its `set` has not run.
    pub fn local(&self, position: usize) -> Value {
        self.locals.get(position).cloned().unwrap_or_default()
    }

    pub fn set(&mut self, position: usize, value: Value) {
        if self.locals.len() <= position {
            self.locals.resize(position + 1, Value::UNDEFINED);
        }
        self.locals[position] = value;
    }

    /// Forgets the variables from this position on.
    pub fn forget_from(&mut self, position: usize) {
        self.locals.truncate(position);
    }

    pub fn count_round(&mut self) -> Result<(), Failure> {
        self.rounds += 1;
        match self.rounds {
            rounds if rounds > MOST_ROUNDS => {
                Err(Failure::permanent(format!("the loops of one template may run {MOST_ROUNDS} rounds in all")))
            }
            rounds if rounds.is_multiple_of(1024) => work::check(),
            _ => Ok(()),
        }
    }

    /// Only a loop can make the result much larger than the message, so nothing is counted until one runs.
    pub fn has_looped(&self) -> bool {
        self.rounds > 0
    }

    /// Counts what is added to the result: so many bytes of text, and so many members of a tree.
    pub fn grow(&mut self, bytes: usize, values: usize) -> Result<(), Failure> {
        if !self.has_looped() {
            return Ok(());
        }
        self.written += bytes;
        if self.written > MAX_SIZE {
            return Err(Failure::permanent("the result would be larger than a message may be"));
        }
        self.unreserved += 2 * bytes + BYTES_PER_VALUE * values;
        if self.unreserved >= RESERVED_AT_ONCE {
            let room = work::reserve(std::mem::take(&mut self.unreserved));
            self.room.push(room.map_err(|cause| Failure::permanent(format!("the result {cause}")))?);
        }
        Ok(())
    }
}

impl Deref for Frame<'_> {
    type Target = Exchange;

    fn deref(&self) -> &Exchange {
        self.exchange
    }
}
