//! Writes the message log to the store, in batches. Records that overflow the buffer are counted as gaps.

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

use tokio::time::{sleep, timeout};
use weir_engine::failure::{Failure, FailureKind};

use super::{
    FailedAttempt, Log, LogStatus, now,
    record::{Record, slot},
};
use crate::{
    Backoff,
    health::Health,
    store::sql::{Sql, micros},
};

/// Also how long an attempt must run before it is written as Processing.
const WRITE_EVERY: Duration = Duration::from_millis(200);
const WAITING_BYTES: usize = 8 << 20;
/// Routine records may fill only this much of the buffer, which leaves room for failures.
const ROUTINE_BYTES: usize = WAITING_BYTES / 4 * 3;
const TRANSACTION: usize = 2048;
/// The rows in a statement. Few sizes, so that each is prepared once.
const STATEMENTS: [usize; 4] = [256, 32, 4, 1];
const GAPS_SHOWN_FOR: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Unwritten {
    records: VecDeque<Record>,
    bytes: usize,
    /// The writer has been woken, so further records need not notify it.
    pub announced: bool,
    pub gaps: u64,
    /// How many of `gaps` have been added to the store's count.
    reported_gaps: u64,
}

impl Unwritten {
    pub fn add(&mut self, record: Record, urgent: bool) {
        let room = if record.is_routine() && !urgent { ROUTINE_BYTES } else { WAITING_BYTES };
        if self.bytes + record.size() > room {
            self.gaps += 1;
        } else {
            self.bytes += record.size();
            self.records.push_back(record);
        }
    }
}

impl Log {
    /// Never returns.
    pub async fn write_on(&self, health: &Health) {
        let (mut backoff, mut gaps, mut last_gap) = (Backoff::default(), 0, None);
        loop {
            let _ = timeout(GAPS_SHOWN_FOR, self.changed.notified()).await;
            sleep(WRITE_EVERY).await;
            let result = self.flush().await;
            if std::mem::replace(&mut gaps, self.gaps()) != gaps {
                last_gap = Some(Instant::now());
            }
            let recent = last_gap.is_some_and(|last| last.elapsed() < GAPS_SHOWN_FOR);
            let note = "the message log has gaps, because the store was slow or away; weir messages counts them";
            health.note("log gaps", recent.then(|| note.to_owned()));
            health
                .note("log", result.as_ref().err().map(|cause| format!("the message log cannot be written: {cause}")));
            if result.is_ok() {
                backoff.reset();
            } else {
                backoff.wait().await;
                self.changed.notify_one();
            }
        }
    }

    /// Writes what is waiting now. If that fails or is cancelled, the records stay in the buffer.
    pub async fn flush(&self) -> Result<(), Failure> {
        let Some(store) = &self.store else { return Ok(()) };
        let mut left = self.note_running();
        while left > 0 {
            let mut batch = Batch::take(self, left.min(TRANSACTION));
            left = left.saturating_sub(TRANSACTION);
            let written = store.database().transaction(self.statements(&batch.records, batch.gaps)).await;
            match written {
                Err(failure) if failure.kind == FailureKind::Outage => return Err(failure),
                Err(_) => self.state.lock().unwritten.gaps += batch.records.len() as u64,
                Ok(_) => self.state.lock().unwritten.reported_gaps += batch.gaps,
            }
            batch.records.clear();
        }
        Ok(())
    }

    pub fn waiting(&self) -> usize {
        self.state.lock().unwritten.records.len()
    }

    /// Adds the attempts that have run for a while, and returns how many records wait.
    fn note_running(&self) -> usize {
        let (state, long_ago) = (&mut *self.state.lock(), now() - micros(WRITE_EVERY));
        let mut young = false;
        for (record, shown) in state.running.iter_mut().flatten().filter(|(_, shown)| !shown) {
            *shown = record.started <= long_ago;
            young |= !*shown;
            // Leaving this record out is no gap, since the attempt's end is recorded too.
            if *shown && state.unwritten.bytes < ROUTINE_BYTES {
                state.unwritten.add(record.clone(), true);
            }
        }
        state.unwritten.announced = false;
        if young {
            self.wake_writer(state);
        }
        state.unwritten.records.len()
    }

    fn statements(&self, records: &[Record], gaps: u64) -> Vec<Sql> {
        let (flow, retention) = (self.number, micros(self.retention));
        let known = Sql::new(
            "insert into weir_log_flows (flow, namespace, name, retention) values (?, ?, ?, ?) on conflict do nothing",
        );
        let kept =
            Sql::new("update weir_log_flows set retention = ?, next_sweep = 0 where flow = ? and retention <> ?");
        let mut statements = vec![
            known.bind(flow).bind(&self.namespace).bind(&self.flow).bind(retention),
            kept.bind(retention).bind(flow).bind(retention),
        ];
        if gaps > 0 {
            let count = Sql::new("update weir_log_flows set gaps = gaps + ?, last_gap = {now} where flow = ?");
            statements.push(count.bind(gaps as i64).bind(flow));
        }
        let (entries, failures) = condense(records, &self.worker);
        let keys: Vec<_> = entries.iter().flat_map(|entry| entry.keys.iter().map(move |key| (entry, key))).collect();
        statements.extend(pieces(&entries).map(|entries| self.upsert_entries(entries)));
        statements.extend(pieces(&keys).map(|keys| self.upsert_keys(keys)));
        statements.extend(pieces(&failures).map(|failures| self.upsert_failures(failures)));
        statements
    }

    fn upsert_entries(&self, entries: &[Record]) -> Sql {
        let identity = |sql: Sql, entry: &Record| {
            let keys: BTreeMap<_, _> = entry.keys.iter().map(|(name, value)| (name, value)).collect();
            let keys = (!keys.is_empty()).then(|| serde_json::to_string(&keys).expect("keys are texts"));
            sql.bind(&entry.id).bind(entry.correlation_id.as_deref()).bind(keys).bind(entry.started).bind(entry.updated)
        };
        let whole = |sql, entry: &Record| {
            let sql = identity(sql, entry).bind(entry.status as i64).bind(entry.attempts.map_or(0, i64::from));
            sql.bind(entry.step()).bind(entry.error()).bind(entry.next_retry())
        };
        let insert = Sql::new(
            "insert into weir_log (flow, worker, id, correlation_id, business_keys, started, updated,
                 status, attempts, step, error, next_retry) select ?, ?, entries.*",
        );
        let insert = insert.bind(self.number).bind(&self.worker);
        // Binding parameters is much of a row's cost, so a batch of plain successes uses literals for half of them.
        let insert = if entries.iter().all(|entry| entry.status == LogStatus::Completed && entry.is_routine()) {
            insert.push(", 1, 1, null, null, null from (values ").list("(?,?,?,?,?)", entries, identity)
        } else {
            insert.push(" from (values ").list("(?,?,?,?,?,?,?,?,?,?)", entries, whole)
        };
        // Another worker's batch, with an earlier state of the message, may arrive later.
        insert.push(
            ") as entries where true on conflict (flow, id) do update
             set status = excluded.status, updated = excluded.updated, next_retry = excluded.next_retry,
                 step = excluded.step, error = excluded.error, worker = excluded.worker,
                 attempts = coalesce(nullif(excluded.attempts, 0), weir_log.attempts),
                 correlation_id = coalesce(excluded.correlation_id, weir_log.correlation_id),
                 business_keys = coalesce(excluded.business_keys, weir_log.business_keys)
             where excluded.updated >= weir_log.updated",
        )
    }

    fn upsert_keys(&self, keys: &[(&Record, &(String, String))]) -> Sql {
        Sql::new("insert into weir_log_keys (flow, updated, id, name, value) values ")
            .list("(?,?,?,?,?)", keys, |sql, (entry, (name, value))| {
                sql.bind(self.number).bind(entry.updated).bind(&entry.id).bind(name).bind(value)
            })
            .push(
                " on conflict (flow, id, name) do update set updated = excluded.updated, value = excluded.value
                 where excluded.updated >= weir_log_keys.updated",
            )
    }

    fn upsert_failures(&self, failures: &[(&str, FailedAttempt)]) -> Sql {
        Sql::new("insert into weir_log_failures (flow, slot, attempt, updated, id, step, error, worker) values ")
            .list("(?,?,?,?,?,?,?,?)", failures, |sql, (id, FailedAttempt { attempt, at, step, error, worker })| {
                let sql = sql.bind(self.number).bind(i64::from(slot(*attempt))).bind(i64::from(*attempt));
                sql.bind(at.as_microsecond()).bind(*id).bind(step).bind(error).bind(worker)
            })
            .push(
                " on conflict (flow, id, slot) do update
                 set attempt = excluded.attempt, updated = excluded.updated,
                     step = excluded.step, error = excluded.error, worker = excluded.worker",
            )
    }
}

/// Records on their way to the store. Those still here when it is dropped go back to the front of the buffer.
struct Batch<'a> {
    log: &'a Log,
    records: Vec<Record>,
    gaps: u64,
}

impl<'a> Batch<'a> {
    fn take(log: &'a Log, count: usize) -> Self {
        let unwritten = &mut log.state.lock().unwritten;
        let records: Vec<Record> = unwritten.records.drain(..count.min(unwritten.records.len())).collect();
        unwritten.bytes -= records.iter().map(Record::size).sum::<usize>();
        if unwritten.records.is_empty() {
            unwritten.records.shrink_to(TRANSACTION);
        }
        Self { log, records, gaps: unwritten.gaps.saturating_sub(unwritten.reported_gaps) }
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        let unwritten = &mut self.log.state.lock().unwritten;
        for record in self.records.drain(..).rev() {
            unwritten.bytes += record.size();
            unwritten.records.push_front(record);
        }
    }
}

/// One entry for each message and one failure for each slot, since a statement may change a row only once.
/// Both are sorted by ID, so that two workers' batches cannot deadlock.
fn condense<'a>(records: &'a [Record], worker: &str) -> (Vec<Record>, Vec<(&'a str, FailedAttempt)>) {
    let failures = records.iter().filter_map(|record| Some((record.id.as_str(), record.failure(worker)?)));
    let by_slot: BTreeMap<_, _> = failures.map(|(id, failure)| ((id, slot(failure.attempt)), (id, failure))).collect();
    let mut entries = records.to_vec();
    entries.sort_by(|a, b| (&a.id, a.updated).cmp(&(&b.id, b.updated)));
    entries.dedup_by(|later, earlier| {
        let same = later.id == earlier.id;
        if same {
            later.inherit(earlier);
            std::mem::swap(later, earlier);
        }
        same
    });
    (entries, by_slot.into_values().collect())
}

fn pieces<T>(mut rows: &[T]) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || rows.split_off(..STATEMENTS.into_iter().find(|size| *size <= rows.len())?))
}
