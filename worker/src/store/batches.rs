//! The batches of `aggregate`. One transaction adds a message to a batch, and a later one merges its members.
//!
//! A batch's row is the lock for both, so any number of workers may do either at once.

use std::time::Duration;

use weir_engine::{
    failure::Failure,
    program::batch::{FULL_BYTES, Member, assemble},
};

use super::{
    Store,
    counters::REMEMBERED_FOR,
    queue::CHANGED,
    sql::{Sql, indexable, micros},
};
use crate::digest::digest;

/// The data store of the messages that wait for their batch to be complete.
pub fn members_store(flow: &str) -> String {
    format!("collecting.{flow}")
}

/// The data store of complete batches.
pub fn batches_store(flow: &str) -> String {
    format!("batches.{flow}")
}

impl Store {
    /// Does nothing for a message that has joined a batch before.
    pub(crate) fn collecting(&self, member: &Member) -> Result<Vec<Sql>, Failure> {
        let (namespace, flow, store) = (&self.0.namespace, &self.0.flow, members_store(&self.0.flow));
        let (identity, mark) = (digest(["member", &member.identity]).to_vec(), fastrand::i64(..));
        let (group, id) = (digest([namespace, flow, &member.group]).to_vec(), indexable(member.message.id()));
        let sealed = self.0.cipher.seal([namespace, &store, &id], &member.message)?;
        let size = sealed.message.len() as i64;
        let if_new = |sql: Sql| {
            sql.push(" exists (select 1 from weir_numbers where digest = ? and number = ?)").bind(&identity).bind(mark)
        };

        let note = Sql::new(
            "insert into weir_numbers (digest, number, expires) values (?, ?, {now} + ?)
             on conflict (digest) do update set expires = excluded.expires",
        );
        let note = note.bind(&identity).bind(mark).bind(micros(REMEMBERED_FOR + member.timeout));

        let count = Sql::new(
            "insert into weir_batches (batch, namespace, flow, open_for, members, size, due)
             select ?, ?, ?, ?, 1, ?, {now} + ? where",
        );
        let count = count.bind(format!("batch-{}", uuid::Uuid::new_v4())).bind(namespace).bind(flow).bind(&group);
        let count = if_new(count.bind(size).bind(micros(member.timeout))).push(
            " on conflict (open_for) do update
             set members = weir_batches.members + 1, size = weir_batches.size + excluded.size",
        );

        let keep = Sql::new(
            "insert into weir_entries (namespace, flow, batch, written, due, store, id, digest, size, key_id, message)
             select namespace, flow, batch, {now}, {now}, ?, ?, ?, ?, ?, ? from weir_batches where open_for = ? and",
        );
        let keep = keep.bind(&store).bind(&id).bind(&identity).bind(size).bind(sealed.key_id).bind(sealed.message);

        let complete = Sql::new(
            "update weir_batches set open_for = null, due = {now} where open_for = ? and (members >= ? or size >= ?) and",
        );
        let most = if member.is_last { 1 } else { i64::from(member.size) };
        let complete = complete.bind(&group).bind(most).bind(FULL_BYTES as i64);
        Ok(vec![note, count, if_new(keep.bind(&group)), if_new(complete)])
    }

    /// Some of the batches that are complete, or whose time is up. They take no more members from here on.
    pub(crate) async fn due_batches(&self) -> Result<Vec<String>, Failure> {
        let close = Sql::new(
            "update weir_batches set open_for = null where batch in (
                 select batch from weir_batches where namespace = ? and flow = ? and due <= {now}
                 order by due limit 100 {skip_locked})
             returning due, batch",
        );
        let mut rows: Vec<(i64, String)> =
            self.database().rows(close.bind(&self.0.namespace).bind(&self.0.flow)).await?;
        rows.sort();
        Ok(rows.into_iter().map(|(_, batch)| batch).collect())
    }

    /// Replaces the members by one entry. Does nothing if another worker has done so.
    pub(crate) async fn assemble_batch(&self, batch: &str) -> Result<(), Failure> {
        let (namespace, store) = (&self.0.namespace, batches_store(&self.0.flow));
        let select = Sql::new("select store, id, key_id, message from weir_entries where batch = ? order by number");
        let members = self.messages(select.bind(batch)).await?;
        let mut statements = vec![Sql::new("update weir_batches set open_for = null where batch = ?").bind(batch)];
        if !members.is_empty() {
            let sealed = self.0.cipher.seal([namespace, &store, batch], &assemble(batch, &members)?)?;
            let insert = Sql::new(
                "insert into weir_entries (namespace, flow, id, written, due, store, digest, size, key_id, message)
                 select namespace, flow, batch, {now}, {now}, ?, ?, ?, ?, ? from weir_batches where batch = ?",
            );
            let insert = insert.bind(&store).bind(sealed.digest).bind(sealed.message.len() as i64);
            statements.push(insert.bind(sealed.key_id).bind(sealed.message).bind(batch));
        }
        statements.push(Sql::new("delete from weir_entries where batch = ?").bind(batch));
        statements.push(Sql::new("delete from weir_batches where batch = ?").bind(batch));
        self.database().transaction(statements).await?;
        CHANGED.notify_waiters();
        Ok(())
    }

    pub(crate) async fn put_off_batch(&self, batch: &str, wait: Duration) -> Result<(), Failure> {
        let update = Sql::new("update weir_batches set due = {now} + ? where batch = ?");
        self.database().execute(update.bind(micros(wait)).bind(batch)).await.map(drop)
    }

    /// The status message if an edit has removed the flow's `aggregate` steps while messages were still in batches.
    pub(super) async fn stranded_batches(&self) -> Result<Option<String>, Failure> {
        if self.0.has_batches {
            return Ok(None);
        }
        let (members, batches) = (members_store(&self.0.flow), batches_store(&self.0.flow));
        let count = Sql::new("select count(*) from weir_entries where namespace = ? and store in (?, ?)");
        let left = self.number(count.bind(&self.0.namespace).bind(&members).bind(&batches)).await?;
        Ok((left > 0).then(|| {
            format!(
                "an edit of this flow has left behind entries of data stores {members} and {batches} ({left}); \
                 put the aggregate step back until they are done, or delete them"
            )
        }))
    }
}
