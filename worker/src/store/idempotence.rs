//! The keys of `idempotent` steps.
//!
//! A key is reserved while its message runs, so that a duplicate that comes at the same moment waits for the result.

use std::{collections::HashSet, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout_at},
};
use weir_engine::{failure::Failure, message::Message, program::calls::StepRef, spec::FlowSpec};

use super::{
    LEASE, RENEW_EVERY, Store,
    sql::{Sql, micros},
};
use crate::{
    Backoff,
    digest::{digest, hex},
};

/// Longer than a lease, so that the wait outlasts a dead worker's reservation.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// Takes the place of a data store's name when the answer that is kept for duplicates is encrypted.
const ANSWERS: &str = "(first answers)";

type Key = [u8; 32];

pub struct Idempotence {
    /// By step: its name, or its place among the idempotent steps that have none. Adding other steps changes neither.
    scopes: Vec<String>,
    reserved: Mutex<HashSet<Key>>,
    freed: Notify,
}

/// Keeps a key from this worker's other messages until it is dropped.
struct Reservation<'a>(&'a Idempotence, Key);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.reserved.lock().remove(&self.1);
        self.0.freed.notify_waiters();
    }
}

impl Idempotence {
    pub fn new(flow: &FlowSpec) -> Self {
        let mut unnamed = 0;
        let scopes = flow.all_steps().map(|(_, step)| {
            unnamed +=
                usize::from(matches!(step.action, weir_engine::spec::Action::Idempotent(_)) && step.name.is_none());
            step.name.as_ref().map_or_else(|| format!("number {unnamed}"), |name| format!("name {name}"))
        });
        Self { scopes: scopes.collect(), reserved: Mutex::default(), freed: Notify::new() }
    }

    async fn reserve(&self, key: Key) -> Reservation<'_> {
        loop {
            let freed = self.freed.notified();
            if self.reserved.lock().insert(key) {
                return Reservation(self, key);
            }
            freed.await;
        }
    }
}

impl Store {
    /// For a duplicate, returns the first message's answer, which is empty if none was kept.
    /// Otherwise reserves the key until [`Self::remember`] or [`Self::release`].
    pub async fn seen(&self, step: &StepRef, key: &str) -> Result<Option<Message>, Failure> {
        let (key, holder, deadline) = (self.key(step, key), self.0.holder, Instant::now() + LONGEST_WAIT);
        let busy = || Failure::ordinary("another message with the same key is still running");
        let reservation = timeout_at(deadline, self.0.idempotence.reserve(key)).await.map_err(|_| busy())?;
        let mut backoff = Backoff::default();
        while Instant::now() < deadline {
            let take = Sql::new(
                "insert into weir_idempotence (digest, holder, expires) values (?, ?, {now} + ?)
                 on conflict (digest) do update
                 set holder = excluded.holder, expires = excluded.expires, answer = null, key_id = null
                 where weir_idempotence.expires < {now} or weir_idempotence.holder = excluded.holder",
            );
            if self.database().execute(take.bind(key).bind(holder).bind(micros(LEASE))).await? > 0 {
                std::mem::forget(reservation);
                return Ok(None);
            }
            let done = Sql::new("select key_id, answer from weir_idempotence where digest = ? and holder is null");
            if let Some((key_id, answer)) = self.database().rows::<(Option<String>, _)>(done.bind(key)).await?.pop() {
                let open =
                    |answer| self.0.cipher.open([&self.0.namespace, ANSWERS, &hex(&key)], key_id.as_deref(), answer);
                return Option::map_or(answer, Ok(Message::default()), open).map(Some);
            }
            backoff.wait().await;
        }
        Err(busy())
    }

    pub async fn remember(
        &self,
        step: &StepRef,
        key: &str,
        ttl: Duration,
        answer: Option<&Message>,
    ) -> Result<(), Failure> {
        let reservation = Reservation(&self.0.idempotence, self.key(step, key));
        let seal = |answer| self.0.cipher.seal([&self.0.namespace, ANSWERS, &hex(&reservation.1)], answer);
        let (answer, key_id) = answer.map(seal).transpose()?.map(|sealed| (sealed.message, sealed.key_id)).unzip();
        let record = Sql::new(
            "insert into weir_idempotence (digest, expires, answer, key_id) values (?, {now} + ?, ?, ?)
             on conflict (digest) do update
             set holder = null, expires = excluded.expires, answer = excluded.answer, key_id = excluded.key_id",
        );
        let record = record.bind(reservation.1).bind(micros(ttl)).bind(answer).bind(key_id.flatten());
        self.database().execute(record).await.map(drop)
    }

    /// The message has failed, so another with its key may run.
    pub async fn release(&self, step: &StepRef, key: &str) -> Result<(), Failure> {
        let reservation = Reservation(&self.0.idempotence, self.key(step, key));
        self.unreserve(&reservation.1).await
    }

    /// Never returns. Errors are ignored: a reservation that is not renewed expires.
    pub(super) async fn renew_keys(&self) {
        let idempotence = &self.0.idempotence;
        loop {
            sleep(RENEW_EVERY).await;
            if idempotence.reserved.lock().is_empty() {
                continue;
            }
            let renew = Sql::new("update weir_idempotence set expires = {now} + ? where holder = ? returning digest");
            let renewed = self.database().rows::<(Vec<u8>,)>(renew.bind(micros(LEASE)).bind(self.0.holder)).await;
            for key in renewed.into_iter().flatten().filter_map(|(key,)| Key::try_from(key).ok()) {
                // Left by a release that did not reach the database.
                let stray = idempotence.reserved.lock().insert(key);
                if stray {
                    let reservation = Reservation(idempotence, key);
                    let _ = self.unreserve(&reservation.1).await;
                }
            }
        }
    }

    async fn unreserve(&self, key: &Key) -> Result<(), Failure> {
        let delete = Sql::new("delete from weir_idempotence where digest = ? and holder = ?");
        self.database().execute(delete.bind(*key).bind(self.0.holder)).await.map(drop)
    }

    fn key(&self, step: &StepRef, key: &str) -> Key {
        digest([&self.0.namespace, &self.0.flow, &self.0.idempotence.scopes[step.index], key])
    }
}
