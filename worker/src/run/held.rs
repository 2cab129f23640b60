//! Messages that wait unsettled in the worker: their allowance, and the list that the queue monitor acts on.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use weir_engine::{
    failure::Failure,
    message::{Message, Progress},
};

use super::Window;

pub const ALLOWANCE: Window = Window { messages: 1000, bytes: 64 << 20 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// Its next attempt is not due yet.
    Retry,
    /// A target that it needs is paused.
    Outage,
    /// An earlier message of its group has failed.
    Behind,
    Blocked,
    /// The dead-letter queue, or its source, does not take it.
    Unsettled,
}

impl Reason {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Retry => "messages wait in the worker for their retries",
            Self::Outage => "messages wait in the worker for a target that is down",
            Self::Behind => "messages wait behind a failed one of their group",
            Self::Blocked => "messages are blocked until a person retries or skips them",
            Self::Unsettled => "messages cannot be dead-lettered",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    RetryNow,
    /// Run this message in its place, from the start.
    Correct(Box<Message>),
    /// Dead-letter it, so that those behind it go on.
    Skip,
    Delete,
}

/// How a command ended. A success may come with a note for the person.
pub type Ending = Result<Option<&'static str>, Failure>;

/// Tells the person who gave a command how it ended. Dropping it says that the message was not changed.
#[derive(Default)]
pub struct Reply(Option<oneshot::Sender<Ending>>);

impl Reply {
    pub fn is_awaited(&self) -> bool {
        self.0.is_some()
    }

    pub fn send(&mut self, result: &Result<(), Failure>) {
        self.send_noted(result, None);
    }

    pub fn send_noted(&mut self, result: &Result<(), Failure>, note: Option<&'static str>) {
        if let Some(sender) = self.0.take() {
            let _ = sender.send(result.clone().map(|()| note));
        }
    }
}

#[derive(Clone, Debug)]
pub struct HeldMessage {
    /// For [`Held::order`].
    pub key: u64,
    pub message: Message,
    pub progress: Progress,
    pub reason: Reason,
}

pub struct Held {
    /// In bytes. Each message takes at least an equal share, which bounds their number too.
    allowance: Arc<Semaphore>,
    listed: Mutex<Listed>,
}

#[derive(Default)]
struct Listed {
    next_key: u64,
    messages: BTreeMap<u64, (HeldMessage, oneshot::Sender<(Command, Reply)>)>,
}

pub struct Listing<'a> {
    held: &'a Held,
    key: u64,
    command: oneshot::Receiver<(Command, Reply)>,
}

impl Default for Held {
    fn default() -> Self {
        Self { allowance: Arc::new(Semaphore::new(ALLOWANCE.bytes)), listed: Mutex::default() }
    }
}

impl Held {
    /// Longest held first.
    pub fn messages(&self) -> Vec<HeldMessage> {
        self.listed.lock().messages.values().map(|(held, _)| held.clone()).collect()
    }

    pub fn total(&self) -> usize {
        self.listed.lock().messages.len()
    }

    pub fn count(&self, reason: Reason) -> usize {
        self.listed.lock().messages.values().filter(|(held, _)| held.reason == reason).count()
    }

    /// A message that has been offered to its source meanwhile is listed under a new key.
    pub fn current_key(&self, key: u64, message: &Message) -> u64 {
        let messages = &self.listed.lock().messages;
        let relisted = || messages.iter().find(|(_, (held, _))| held.message == *message).map(|(key, _)| *key);
        if messages.contains_key(&key) { key } else { relisted().unwrap_or(key) }
    }

    /// Gives what tells the result, or `None` if the message has moved on.
    pub fn order(&self, key: u64, command: Command) -> Option<oneshot::Receiver<Ending>> {
        let (_, sender) = self.listed.lock().messages.remove(&key)?;
        let (reply, result) = oneshot::channel();
        sender.send((command, Reply(Some(reply)))).ok().map(|()| result)
    }

    pub(super) fn list(&self, message: &Message, progress: &Progress, reason: Reason) -> Listing<'_> {
        let (sender, command) = oneshot::channel();
        let mut listed = self.listed.lock();
        listed.next_key += 1;
        let key = listed.next_key;
        let held = HeldMessage { key, message: message.clone(), progress: progress.clone(), reason };
        listed.messages.insert(key, (held, sender));
        Listing { held: self, key, command }
    }

    pub(super) fn try_allow(&self, size: usize) -> Option<OwnedSemaphorePermit> {
        self.allowance.clone().try_acquire_many_owned(share(size)).ok()
    }

    pub(super) async fn allow(&self, size: usize) -> OwnedSemaphorePermit {
        self.allowance.clone().acquire_many_owned(share(size)).await.expect("the allowance is never closed")
    }
}

fn share(size: usize) -> u32 {
    size.clamp(ALLOWANCE.bytes / ALLOWANCE.messages, ALLOWANCE.bytes) as u32
}

impl Listing<'_> {
    pub async fn command(&mut self) -> (Command, Reply) {
        (&mut self.command).await.expect("a listing is removed only with a command, or by its owner")
    }
}

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        self.held.listed.lock().messages.remove(&self.key);
    }
}
