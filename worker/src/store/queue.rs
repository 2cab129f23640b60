//! A data store as a queue: workers lease the entries that are due, and then settle each.

use std::time::Duration;

use tokio::sync::Notify;
use weir_engine::{
    failure::Failure,
    message::{Message, Progress},
};

use super::{
    LEASE, Store,
    sql::{Sql, micros},
};

/// Tells the sources in this process that an entry may have become due.
pub static CHANGED: Notify = Notify::const_new();

const FREE_AND_DUE: &str =
    " and set_aside is null and due <= {now} and held_until < {now} and (expires is null or expires > {now})";
/// An entry that a flow has failed on is that flow's to retry.
const NOT_ANOTHERS: &str = " and (owner is null or owner = ?)";
const END_LEASE: &str = "update weir_entries set holder = null, held_until = 0, lapsed_leases = 0";
const AFRESH: &str =
    ", attempts = 0, step = null, error = null, answer = null, owner = null, resume = null, waits_for = null";
/// A flow that leaves its retries due for this long may have been renamed or deleted.
pub(super) const ABANDONED_AFTER: Duration = Duration::from_secs(600);

pub struct Leased {
    pub lease: Lease,
    pub size: usize,
    /// An earlier worker went silent while it held the entry.
    pub lapsed: bool,
    pub progress: Progress,
    pub message: Result<Message, Failure>,
}

#[derive(Clone, Copy)]
pub struct Lease {
    pub number: i64,
    written: i64,
}

impl Store {
    /// The oldest entries that are due: at most `count`, and none beyond the one that reaches `bytes`.
    pub(crate) async fn lease(&self, store: &str, count: usize, bytes: usize) -> Result<Vec<Leased>, Failure> {
        type Text = Option<String>;
        type Row = (i64, i64, i64, i64, i64, String, Text, Text, Text, Text, Text, Vec<u8>, Option<Vec<u8>>, Text);
        let oldest = Sql::new("with oldest as materialized (select number, due, size from weir_entries");
        let lease = self.available(oldest, store).push(
            " and (holder is null or holder <> ?) order by due, number limit ? {skip_locked})
             update weir_entries
             set holder = ?, held_until = {now} + ?, expires = null,
                 lapsed_leases = lapsed_leases + case when holder is null then 0 else 1 end
             where number in (
                 select number from (select number, sum(size) over (order by due, number) - size as ahead from oldest)
                 as sized where ahead < ?)
             returning due, number, written, lapsed_leases, attempts, id, waits_for, step, error, resume, key_id, message,
                 answer, answer_key_id",
        );
        let holder = self.0.holder;
        let lease = lease.bind(holder).bind(count as i64).bind(holder).bind(micros(LEASE)).bind(bytes as i64);
        let mut rows: Vec<Row> = self.database().rows(lease).await?;
        rows.sort_by_key(|row| (row.0, row.1));
        let leased = |row: Row| {
            let (_, number, written, lapsed, attempts, id, waits_for, step, error, resume, key_id, stored, answer, key) =
                row;
            Leased {
                lease: Lease { number, written },
                size: stored.len(),
                lapsed: lapsed > 0,
                progress: Progress {
                    attempts: attempts as u32,
                    due: None,
                    step: step.unwrap_or_default(),
                    error: error.unwrap_or_default(),
                    answer: self.open_answer(number, (answer, key)),
                    resume: resume.unwrap_or_default(),
                    waits_for: waits_for.unwrap_or_default(),
                },
                message: self.0.cipher.open([&self.0.namespace, store, &id], key_id.as_deref(), stored),
            }
        };
        Ok(rows.into_iter().map(leased).collect())
    }

    /// The numbers of the entries of this store that this worker still holds.
    pub(crate) async fn renew_leases(&self, store: &str) -> Result<Vec<i64>, Failure> {
        let renew =
            Sql::new("update weir_entries set held_until = {now} + ? where holder = ? and store = ? returning number");
        let rows = self.database().rows(renew.bind(micros(LEASE)).bind(self.0.holder).bind(store)).await?;
        Ok(rows.into_iter().map(|(number,)| number).collect())
    }

    /// Leaves the entry as it is, to be taken again after `wait`, or else in its old place in line.
    pub(crate) async fn give_back(&self, number: i64, wait: Option<Duration>) -> Result<(), Failure> {
        self.end_lease(number, |update| update.when(", due = {now} + ?", wait.map(micros))).await
    }

    pub(crate) async fn finish(&self, lease: Lease) -> Result<(), Failure> {
        let delete = Sql::new("delete from weir_entries where number = ? and written = ?");
        if self.database().execute(delete.bind(lease.number).bind(lease.written)).await? > 0 {
            return Ok(());
        }
        // It was written again meanwhile, and the writer relies on its being there.
        self.end_lease(lease.number, |update| update.push(AFRESH)).await
    }

    pub(crate) async fn defer(&self, lease: Lease, progress: &Progress, wait: Duration) -> Result<(), Failure> {
        self.end_lease(lease.number, |update| {
            self.noting(lease, progress, update.push(", due = {now} + ?").bind(micros(wait)))
        })
        .await
    }

    pub(crate) async fn set_aside(&self, lease: Lease, progress: &Progress) -> Result<(), Failure> {
        let aside = self.noting(lease, progress, Sql::new(END_LEASE).push(", set_aside = {now}"));
        let aside = aside.push(" where number = ? and holder = ? and written = ?").bind(lease.number);
        if self.database().execute(aside.bind(self.0.holder).bind(lease.written)).await? > 0 {
            return Ok(());
        }
        // It was written again meanwhile, and has yet to run for that writer.
        self.end_lease(lease.number, |update| update.push(AFRESH)).await
    }

    /// Counts no further than autoscaling needs.
    pub(crate) async fn backlog(&self, store: &str) -> Result<u64, Failure> {
        let due = self.available(Sql::new("select count(*) from (select 1 from weir_entries"), store);
        self.number(due.push(" and waits_for is null limit 100000) as due")).await
    }

    /// The other flows that have left retries in this store overdue, and how many each.
    pub(crate) async fn abandoned(&self, store: &str) -> Result<Vec<(String, i64)>, Failure> {
        let oldest = self.in_store(Sql::new("select owner, count(*) from (select owner from weir_entries"), store);
        let oldest = oldest.push(FREE_AND_DUE).push(" and due < {now} - ?").bind(micros(ABANDONED_AFTER));
        let others = oldest.push(" order by due limit 10000) as oldest where owner <> ? group by 1 order by 1");
        self.database().rows(others.bind(&self.0.flow)).await
    }

    fn available(&self, select: Sql, store: &str) -> Sql {
        self.in_store(select, store).push(FREE_AND_DUE).push(NOT_ANOTHERS).bind(&self.0.flow)
    }

    pub(super) async fn number(&self, select: Sql) -> Result<u64, Failure> {
        Ok(self.database().rows::<(i64,)>(select).await?.pop().map_or(0, |(number,)| number as u64))
    }

    /// Does nothing if the entry is another worker's by now.
    async fn end_lease(&self, number: i64, changes: impl FnOnce(Sql) -> Sql) -> Result<(), Failure> {
        let update = changes(Sql::new(END_LEASE));
        let update = update.push(" where number = ? and holder = ?").bind(number).bind(self.0.holder);
        self.database().execute(update).await.map(drop)
    }

    fn noting(&self, lease: Lease, progress: &Progress, update: Sql) -> Sql {
        let update = self.noting_answer(lease.number, &progress.answer, update);
        let waits_for = Some(&progress.waits_for).filter(|target| !target.is_empty());
        let update = update.push(", owner = ?, attempts = ?, waits_for = ?, step = ?, error = ?, resume = ?");
        let update = update.bind(&self.0.flow).bind(i64::from(progress.attempts)).bind(waits_for);
        // PostgreSQL cannot hold NUL in a text, and `fail` can put a message's own text into the error.
        update.bind(&progress.step).bind(progress.error.replace('\0', " ")).bind(&progress.resume)
    }
}

// The back end's answer may quote the entry, so it is encrypted like that.
impl Store {
    /// Adds the answer to an update. One that cannot be encrypted is left out, so that the attempt still counts.
    fn noting_answer(&self, number: i64, answer: &str, update: Sql) -> Sql {
        let message = Message::new(answer.to_owned());
        let seal = || self.0.cipher.seal([&self.0.namespace, "", &number.to_string()], &message).ok();
        match if answer.is_empty() { None } else { seal() } {
            Some(sealed) => update.push(", answer = ?, answer_key_id = ?").bind(sealed.message).bind(sealed.key_id),
            None => update.push(", answer = null"),
        }
    }

    /// Empty if the entry has none, or if its key is missing.
    pub(super) fn open_answer(&self, number: i64, (stored, key_id): (Option<Vec<u8>>, Option<String>)) -> String {
        let open = |stored| self.0.cipher.open([&self.0.namespace, "", &number.to_string()], key_id.as_deref(), stored);
        let body = stored.and_then(|stored| open(stored).ok()).map(|message| message.body());
        String::from_utf8_lossy(&body.unwrap_or_default()).into_owned()
    }
}
