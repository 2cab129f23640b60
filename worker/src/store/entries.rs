//! What a `store` step does: write, get and delete by ID.

use std::{collections::BTreeSet, time::Duration};

use weir_engine::{failure::Failure, message::Message, program::calls::StoreRequest};

use super::{
    Store,
    queue::CHANGED,
    sql::{Sql, indexable, micros},
};
use crate::digest::digest;

/// Entries and batches share this many locks, since PostgreSQL plans for only 64 for each connection.
const LOCKS: u8 = 32;

impl Store {
    /// Makes all of the changes, or none.
    pub(crate) async fn apply<'a>(&self, changes: impl IntoIterator<Item = StoreRequest<'a>>) -> Result<(), Failure> {
        let changes = Vec::from_iter(changes);
        let (mut statements, mut has_written) = (self.locking(&changes), false);
        for change in changes {
            statements.extend(match change {
                StoreRequest::Write { store, id, ttl, overwrites, message } => {
                    has_written = true;
                    self.writing(store, id, ttl, overwrites, &message.passed_on())?
                }
                StoreRequest::Delete { store, id } => {
                    vec![self.with_id(Sql::new("delete from weir_entries"), store, id)]
                }
                StoreRequest::DeleteSelected { store, id, entries } => self.deleting_selected(store, id, entries),
                StoreRequest::Collect(member) => self.collecting(member)?,
                _ => unreachable!("not a change to entries"),
            });
        }
        self.database().transaction(statements).await?;
        if has_written {
            CHANGED.notify_waiters();
        }
        Ok(())
    }

    /// Takes locks in one fixed order, so that commits which change the same rows in different orders cannot deadlock.
    fn locking(&self, changes: &[StoreRequest<'_>]) -> Vec<Sql> {
        if changes.len() < 2 {
            return Vec::new();
        }
        let lock_of = |change: &StoreRequest<'_>| {
            let (owner, name) = match *change {
                StoreRequest::Write { store, id, .. } | StoreRequest::Delete { store, id } => (store, id),
                StoreRequest::DeleteSelected { store, id, .. } => (store, id.unwrap_or_default()),
                StoreRequest::Collect(member) => (self.0.flow.as_str(), member.group.as_str()),
                _ => return None,
            };
            Some(digest([self.0.namespace.as_str(), owner, name])[0] % LOCKS)
        };
        let locks: BTreeSet<u8> = changes.iter().filter_map(lock_of).collect();
        locks.into_iter().map(|lock| Sql::new("{take_lock}").bind(i32::from(lock))).collect()
    }

    /// For what a person writes, which no flow has passed on.
    pub async fn add(&self, store: &str, id: &str, overwrites: bool, message: &Message) -> Result<(), Failure> {
        self.database().transaction(self.writing(store, id, None, overwrites, message)?).await?;
        CHANGED.notify_waiters();
        Ok(())
    }

    /// The same content under the same ID is one entry. Other content is kept beside it, unless it `overwrites`.
    fn writing(
        &self,
        store: &str,
        id: &str,
        ttl: Option<Duration>,
        overwrites: bool,
        message: &Message,
    ) -> Result<Vec<Sql>, Failure> {
        if id.is_empty() {
            return Err(Failure::permanent(format!("the ID for data store {store} is empty")));
        }
        let id = indexable(id.to_owned());
        let sealed = self.0.cipher.seal([&self.0.namespace, store, &id], message)?;
        let insert = Sql::new(
            "insert into weir_entries as kept
                 (namespace, store, id, digest, flow, size, key_id, message, expires, unread, due, written)
             values (?, ?, ?, ?, ?, ?, ?, ?, {now} + ?, 1, {now},
                 (select coalesce(max(written) + 1, {now}) from weir_entries",
        );
        let insert = insert.bind(&self.0.namespace).bind(store).bind(&id).bind(sealed.digest).bind(&self.0.flow);
        let insert = insert.bind(sealed.message.len() as i64).bind(sealed.key_id).bind(sealed.message);
        // An entry that was set aside starts afresh: whoever sends a message again expects it to run.
        // The new message replaces the old, which may differ in its count of hops.
        let insert = self.with_id(insert.bind(ttl.map(micros)), store, &id).push(
            " and written >= {now}))
             on conflict (namespace, store, id, digest) do update
             set written = excluded.written, unread = 1, set_aside = null,
                 message = excluded.message, key_id = excluded.key_id, size = excluded.size,
                 expires = case when kept.holder is null and kept.error is null then excluded.expires end,
                 due = case when kept.set_aside is null then kept.due else excluded.due end,
                 attempts = case when kept.set_aside is null then kept.attempts else 0 end,
                 owner = case when kept.set_aside is null then kept.owner end,
                 resume = case when kept.set_aside is null then kept.resume end",
        );
        let mut statements = vec![insert];
        if overwrites {
            let others = self.with_id(Sql::new("delete from weir_entries"), store, &id);
            statements.push(others.push(" and digest <> ?").bind(sealed.digest));
        }
        Ok(statements)
    }

    /// The message that was last written under this ID.
    pub async fn get(&self, store: &str, id: &str) -> Result<Option<Message>, Failure> {
        let newest = " and (expires is null or expires > {now}) order by written desc, number desc limit 1";
        let found = self.message(|select| self.with_id(select, store, id).push(newest)).await?;
        if found.is_some() {
            let read = self.with_id(Sql::new("update weir_entries set unread = 0"), store, id);
            self.database().execute(read.push(" and expires > {now} and coalesce(unread, 1) = 1")).await?;
        }
        Ok(found)
    }

    pub(super) async fn message(&self, conditions: impl FnOnce(Sql) -> Sql) -> Result<Option<Message>, Failure> {
        let select = conditions(Sql::new("select store, id, key_id, message from weir_entries"));
        Ok(self.messages(select).await?.pop())
    }

    /// `select` gives the columns store, id, key_id and message.
    pub(super) async fn messages(&self, select: Sql) -> Result<Vec<Message>, Failure> {
        let rows = self.database().rows::<(String, String, Option<String>, Vec<u8>)>(select).await?;
        let open = |(store, id, key_id, stored): (String, String, Option<String>, _)| {
            self.0.cipher.open([&self.0.namespace, &store, &id], key_id.as_deref(), stored)
        };
        rows.into_iter().map(open).collect()
    }

    pub(super) fn in_store(&self, statement: Sql, store: &str) -> Sql {
        statement.push(" where namespace = ? and store = ?").bind(&self.0.namespace).bind(store)
    }

    fn with_id(&self, statement: Sql, store: &str, id: &str) -> Sql {
        self.in_store(statement, store).push(" and id = ?").bind(indexable(id.to_owned()))
    }
}
