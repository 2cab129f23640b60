//! The database of `weir test`.

use std::{collections::HashMap, time::Duration};

use super::{Request, Selected, StoreRequest, Version};
use crate::{
    message::{Message, Response},
    program::batch::{self, FULL_BYTES, Member},
};

#[derive(Default)]
pub struct SimulatedStore {
    /// Oldest first. An `idempotent` step has a store of its own.
    entries: Vec<Entry>,
    writes: i64,
    counters: HashMap<String, i64>,
    /// By counter and idempotency key.
    numbers: HashMap<(String, String), i64>,
    /// The identities of all members so far.
    collected: Vec<String>,
    batches: Vec<Batch>,
}

struct Entry {
    store: String,
    id: String,
    version: Version,
    message: Message,
    expires: Duration,
    is_set_aside: bool,
}

struct Batch {
    id: String,
    /// `None` once it takes no more members.
    group: Option<String>,
    due: Duration,
    members: Vec<Message>,
}

impl SimulatedStore {
    /// `now` is the time since the test began.
    pub fn answer(&mut self, request: &Request<'_>, step: &str, now: Duration) -> Option<Response> {
        let Request::Store(request) = request else { return None };
        let keys = format!("step {step}");
        self.entries.retain(|entry| entry.expires > now);
        match *request {
            StoreRequest::Get { store, id } => return Some(self.get(store, id)),
            StoreRequest::Seen { key } => return Some(self.get(&keys, key)),
            StoreRequest::Next { counter, key } => return Some(self.next(counter, key)),
            StoreRequest::Release { .. } => {}
            StoreRequest::Write { store, id, ttl, overwrites, message } => {
                let is_replaced = |old: &Entry| overwrites || content(&old.message) == content(message);
                self.entries.retain(|old| !(old.is(store, Some(id)) && is_replaced(old)));
                self.add(store, id, message.clone(), ttl.map_or(Duration::MAX, |ttl| now + ttl));
            }
            StoreRequest::Remember { key, ttl, answer } => {
                self.add(&keys, key, answer.cloned().unwrap_or_default(), now + ttl);
            }
            StoreRequest::Delete { store, id } => self.entries.retain(|entry| !entry.is(store, Some(id))),
            StoreRequest::DeleteSelected { store, id, entries } => {
                self.entries.retain(|entry| !(entry.is(store, id) && entries.contains(&entry.version)));
            }
            StoreRequest::Select { store, id, limit, found } => {
                let oldest = self.entries.iter().filter(|it| it.is(store, id) && !it.is_set_aside).take(limit as usize);
                let selected =
                    |it: &Entry| Selected { version: it.version, id: it.id.clone(), message: it.message.clone() };
                found.get_or_init(|| oldest.map(selected).collect());
            }
            StoreRequest::SetAside { entries, .. } => {
                self.entries.iter_mut().for_each(|entry| entry.is_set_aside |= entries.contains(&entry.version));
            }
            StoreRequest::Collect(member) => self.collect(member, now),
        }
        None
    }

    /// Takes out the batch that is complete first, with that time, unless that is after `until`.
    pub fn complete_batch(&mut self, until: Duration) -> Option<(Duration, Message)> {
        let (index, _) =
            self.batches.iter().enumerate().filter(|(_, it)| it.due <= until).min_by_key(|(_, it)| it.due)?;
        let Batch { id, due, members, .. } = self.batches.remove(index);
        Some((due, batch::assemble(&id, &members).expect("nothing changes a member here")))
    }

    fn add(&mut self, store: &str, id: &str, message: Message, expires: Duration) {
        self.writes += 1;
        let version = Version { number: self.writes, written: 0 };
        self.entries.push(Entry {
            store: store.to_owned(),
            id: id.to_owned(),
            version,
            message,
            expires,
            is_set_aside: false,
        });
    }

    fn get(&self, store: &str, id: &str) -> Response {
        match self.entries.iter().rfind(|entry| entry.is(store, Some(id))) {
            Some(entry) => Response { status: 200, message: entry.message.clone() },
            None => Response { status: 404, message: Message::default() },
        }
    }

    fn next(&mut self, counter: &str, key: &str) -> Response {
        let number = self
            .numbers
            .entry((counter.to_owned(), key.to_owned()))
            .or_insert_with(|| *self.counters.entry(counter.to_owned()).and_modify(|last| *last += 1).or_insert(1));
        Response { status: 200, message: Message::new(number.to_string()) }
    }

    fn collect(&mut self, member: &Member, now: Duration) {
        if self.collected.contains(&member.identity) {
            return;
        }
        self.collected.push(member.identity.clone());
        let open = self.batches.iter().position(|batch| batch.group.as_ref() == Some(&member.group));
        let index = open.unwrap_or_else(|| {
            let (id, group) = (format!("batch-{}", member.message.id()), Some(member.group.clone()));
            self.batches.push(Batch { id, group, due: now + member.timeout, members: Vec::new() });
            self.batches.len() - 1
        });
        let batch = &mut self.batches[index];
        batch.members.push(member.message.clone());
        let bytes: usize = batch.members.iter().map(|member| member.body().len()).sum();
        if member.is_last || batch.members.len() >= member.size as usize || bytes >= FULL_BYTES {
            (batch.group, batch.due) = (None, now);
        }
    }
}

impl Entry {
    fn is(&self, store: &str, id: Option<&str>) -> bool {
        self.store == store && id.is_none_or(|id| self.id == id)
    }
}

fn content(message: &Message) -> impl PartialEq + use<> {
    (message.body(), Vec::from_iter(message.application_headers().map(|(name, value)| (name, value.into_text()))))
}
