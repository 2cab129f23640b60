//! How far a split has come: the parts that are done without a gap, and a window of those that follow.

use std::collections::VecDeque;

use sha2::{Digest, Sha256};

use super::{
    flight::share_thread,
    resume::Mark,
    steps::{Body, Parts, Piece},
};
use crate::{failure::Failure, message::short};

/// No part starts this far beyond one that is not done, so that one number can say which of those between are.
const WINDOW: usize = u64::BITS as usize;

pub struct Cursor<'a> {
    parts: Parts<'a>,
    /// The index of the window's first part.
    pub done: usize,
    /// A hash of what every part inherits.
    inherited: Sha256,
    /// The same, and of the parts before the window.
    digest: Sha256,
    window: VecDeque<Slot>,
}

pub struct Slot {
    /// A hash of the part's body.
    pub content: u64,
    pub items: usize,
    /// Until it starts.
    body: Option<Body>,
    is_done: bool,
    pub result: Option<Piece>,
}

impl<'a> Cursor<'a> {
    pub fn new(parts: Parts<'a>, done: usize, inherited: Sha256) -> Self {
        Self { parts, done, digest: inherited.clone(), inherited, window: VecDeque::new() }
    }

    /// The index, content and body of the next part to run. `None` at the end of the parts, or of the window.
    pub async fn next(&mut self) -> Result<Option<(usize, u64, Body)>, Failure> {
        if self.window.iter().all(|slot| slot.body.is_none()) && self.window.len() < WINDOW {
            self.widen().await?;
        }
        let mut slots = self.window.iter_mut().zip(self.done..);
        Ok(slots.find_map(|(slot, index)| Some((index, slot.content, slot.body.take()?))))
    }

    pub fn finish(&mut self, index: usize, result: Option<Piece>) {
        let slot = &mut self.window[index - self.done];
        (slot.body, slot.is_done, slot.result) = (None, true, result);
    }

    /// Moves past the window's first part, if that is done.
    pub fn pass(&mut self) -> Option<Slot> {
        self.window.front().filter(|slot| slot.is_done)?;
        let slot = self.window.pop_front()?;
        self.digest.update(slot.content.to_be_bytes());
        self.done += 1;
        Some(slot)
    }

    pub fn mark(&self) -> Mark {
        Mark { parts: self.done as u64, digest: short(self.digest.clone().finalize()) }
    }

    /// False if the parts before the mark are not those that were done.
    pub async fn skip_to(&mut self, mark: Mark) -> Result<bool, Failure> {
        while (self.done as u64) < mark.parts && self.widen().await? {
            self.finish(self.done, None);
            self.pass();
            share_thread(self.done).await;
        }
        Ok(self.mark() == mark)
    }

    /// The parts of the window that are done, as one bit for each. `None` if there are none.
    pub fn mark_ahead(&self) -> Option<Mark> {
        let bits = self.window.iter().rev().fold(0, |bits, slot| bits << 1 | u64::from(slot.is_done));
        (bits != 0).then(|| self.mark_of(bits))
    }

    /// Takes the parts of a [`Self::mark_ahead`] as done, if they are still the same.
    pub async fn skip_ahead(&mut self, mark: Mark) -> Result<(), Failure> {
        let length = WINDOW - mark.parts.leading_zeros() as usize;
        while self.window.len() < length && self.widen().await? {}
        if self.window.len() == length && self.mark_of(mark.parts) == mark {
            for offset in (0..length).filter(|offset| mark.parts >> offset & 1 == 1) {
                self.finish(self.done + offset, None);
            }
        }
        Ok(())
    }

    fn mark_of(&self, bits: u64) -> Mark {
        let mut hash = self.inherited.clone().chain_update((self.done as u64).to_be_bytes());
        for (_, slot) in self.window.iter().enumerate().filter(|(offset, _)| bits >> offset & 1 == 1) {
            hash.update(slot.content.to_be_bytes());
        }
        Mark { parts: bits, digest: short(hash.finalize()) }
    }

    /// False if there is no further part.
    async fn widen(&mut self) -> Result<bool, Failure> {
        let Some((body, items)) = self.parts.next().await? else { return Ok(false) };
        let content = short(Sha256::digest(&body.0));
        self.window.push_back(Slot { content, items, body: Some(body), is_done: false, result: None });
        Ok(true)
    }
}
