//! What a person does with data stores: list, read, retry and delete. Looking changes nothing.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use weir_engine::{failure::Failure, message::Message};

use super::{
    BATCH, Store,
    queue::{ABANDONED_AFTER, CHANGED},
    sql::{Sql, indexable, micros, time},
};

/// A position in [`EntryState::ALL`].
const STATE: &str = "case when set_aside is not null then 3 when held_until > {now} then 2
     when (attempts > 0 or waits_for is not null) then 1 else 0 end";
const NOT_EXPIRED: &str = " and (expires is null or expires > {now})";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EntryState {
    /// No flow has failed on it.
    Stored,
    /// It waits for its next attempt.
    Retry,
    /// A worker holds it.
    Processing,
    /// It has no attempt left, and stays until a person retries or deletes it.
    SetAside,
}

impl EntryState {
    const ALL: [Self; 4] = [Self::Stored, Self::Retry, Self::Processing, Self::SetAside];
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoreSummary {
    pub name: String,
    pub stored: u64,
    pub retry: u64,
    pub processing: u64,
    pub set_aside: u64,
}

/// An entry must meet every condition that is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EntryFilter {
    pub store: String,
    /// Empty: any.
    pub ids: Vec<String>,
    /// Empty: any.
    pub numbers: Vec<i64>,
    pub state: Option<EntryState>,
    /// Leaves out the entries that were set aside later.
    pub set_aside_until: Option<Timestamp>,
    /// Leaves out the entries that other flows have failed on.
    pub own: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EntryInfo {
    /// Unique, which the ID need not be.
    pub number: i64,
    pub store: String,
    pub id: String,
    pub state: EntryState,
    pub size: u64,
    /// The flow that wrote it.
    pub flow: String,
    pub written: Timestamp,
    pub expires: Option<Timestamp>,
    pub attempts: u32,
    /// The paused host that it waits for.
    pub waits_for: Option<String>,
    pub step: Option<String>,
    pub error: Option<String>,
    /// The back end's.
    pub answer: String,
    pub next_retry: Option<Timestamp>,
    pub failed_at: Option<Timestamp>,
    /// Of the key that encrypts it.
    pub key_id: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EntryPage {
    pub entries: Vec<EntryInfo>,
    /// The `after` of the next page, if there is one.
    pub next: Option<i64>,
}

impl Store {
    /// The namespace's data stores that hold anything.
    pub async fn stores(&self) -> Result<Vec<StoreSummary>, Failure> {
        self.summaries(|select| {
            select.push(" from weir_entries where namespace = ?").bind(&self.0.namespace).push(NOT_EXPIRED)
        })
        .await
    }

    /// Without the entries that other flows have failed on.
    pub async fn own_counts(&self, store: &str) -> Result<StoreSummary, Failure> {
        let own = EntryFilter { store: store.to_owned(), own: true, ..EntryFilter::default() };
        Ok(self.summaries(|select| self.matching(select, &own)).await?.pop().unwrap_or_default())
    }

    async fn summaries(&self, from: impl FnOnce(Sql) -> Sql) -> Result<Vec<StoreSummary>, Failure> {
        let select = from(Sql::new("select store, cast(").push(STATE).push(" as bigint), count(*)"));
        let rows: Vec<(String, i64, i64)> = self.database().rows(select.push(" group by 1, 2 order by 1")).await?;
        let summary = |rows: &[(String, i64, i64)]| {
            let count = |state| rows.iter().find(|row| row.1 == state as i64).map_or(0, |row| row.2 as u64);
            let [stored, retry, processing, set_aside] = EntryState::ALL.map(count);
            StoreSummary { name: rows[0].0.clone(), stored, retry, processing, set_aside }
        };
        Ok(rows.chunk_by(|a, b| a.0 == b.0).map(summary).collect())
    }

    /// Oldest first, and at most a thousand at a time.
    pub async fn list(&self, filter: &EntryFilter, after: Option<i64>, limit: usize) -> Result<EntryPage, Failure> {
        type Text = Option<String>;
        type Time = Option<i64>;
        type Sealed = Option<Vec<u8>>;
        type Row = (i64, i64, String, i64, String, i64, Time, i64, Text, Text, i64, Time, Text, Text, Sealed, Text);
        let limit = limit.clamp(1, BATCH as usize);
        let select = Sql::new("select cast(").push(STATE).push(
            " as bigint), number, id, size, flow, written, expires, attempts, step, error, due, set_aside, key_id,
              waits_for, answer, answer_key_id",
        );
        let select = self.matching(select, filter).when(" and number > ?", after);
        let rows: Vec<Row> =
            self.database().rows(select.push(" order by number limit ?").bind(limit as i64 + 1)).await?;
        let next = rows.get(limit).map(|_| rows[limit - 1].1);
        let info = |row: Row| {
            let (
                state,
                number,
                id,
                size,
                flow,
                written,
                expires,
                attempts,
                step,
                error,
                due,
                set_aside,
                key_id,
                waits_for,
                answer,
                answer_key_id,
            ) = row;
            let state = EntryState::ALL[state as usize];
            EntryInfo {
                number,
                store: filter.store.clone(),
                id,
                state,
                size: size as u64,
                flow,
                written: time(written),
                expires: expires.map(time),
                attempts: attempts as u32,
                waits_for,
                step: step.filter(|step| !step.is_empty()),
                error,
                answer: self.open_answer(number, (answer, answer_key_id)),
                next_retry: (state == EntryState::Retry).then(|| time(due)),
                failed_at: set_aside.map(time),
                key_id,
            }
        };
        Ok(EntryPage { entries: rows.into_iter().take(limit).map(info).collect(), next })
    }

    pub async fn read(&self, number: i64) -> Result<Option<Message>, Failure> {
        self.message(|select| select.push(" where number = ? and namespace = ?").bind(number).bind(&self.0.namespace))
            .await
    }

    pub async fn count(&self, filter: &EntryFilter) -> Result<u64, Failure> {
        self.number(self.matching(Sql::new("select count(*)"), filter)).await
    }

    /// Makes waiting entries due, and gives those that are set aside a fresh start. Returns how many.
    /// Each stays with the flow that failed on it, unless that flow has abandoned it.
    pub async fn retry(&self, filter: &EntryFilter) -> Result<u64, Failure> {
        let release = || Sql::new("update weir_entries set owner = null, resume = null");
        let abandoned = |sql: Sql| {
            let overdue = sql.push(" and held_until < {now} and set_aside is null and due < {now} - ? and owner <> ?");
            overdue.bind(micros(ABANDONED_AFTER)).bind(&self.0.flow)
        };
        self.change(release, filter, abandoned).await?;
        let retry = || {
            Sql::new(
                "update weir_entries
                 set due = {now}, set_aside = null, attempts = case when set_aside is null then attempts else 0 end",
            )
        };
        let failed = |sql: Sql| {
            sql.push(" and held_until < {now} and (set_aside is not null or attempts > 0 or waits_for is not null)")
        };
        let retried = self.change(retry, filter, failed).await;
        CHANGED.notify_waiters();
        retried
    }

    pub async fn delete(&self, filter: &EntryFilter) -> Result<u64, Failure> {
        self.change(|| Sql::new("delete from weir_entries"), filter, |sql| sql).await
    }

    /// Sets aside the entries that wait for a retry. Returns how many.
    pub async fn skip(&self, filter: &EntryFilter) -> Result<u64, Failure> {
        let skip = || Sql::new("update weir_entries set set_aside = {now}, waits_for = null, resume = null");
        let waiting = |sql: Sql| {
            sql.push(" and held_until < {now} and set_aside is null and (attempts > 0 or waits_for is not null)")
        };
        self.change(skip, filter, waiting).await
    }

    /// Goes through the entries once, in batches, so that one that fails again meanwhile is not met twice.
    async fn change(
        &self,
        change: impl Fn() -> Sql,
        filter: &EntryFilter,
        also: impl Fn(Sql) -> Sql,
    ) -> Result<u64, Failure> {
        let last = self.in_store(Sql::new("select coalesce(max(number), 0) from weir_entries"), &filter.store);
        let (last, mut after, mut total) = (self.number(last).await? as i64, 0, 0);
        loop {
            let batch = also(self.matching(change().push(" where number in (select number"), filter));
            let batch = batch.push(" and number > ? and number <= ? order by number limit ?)");
            // After waiting for another change of a row, PostgreSQL tests only the outer conditions again.
            let batch = also(in_state(batch.bind(after).bind(last).bind(BATCH), filter)).push(" returning number");
            let changed = self.database().rows::<(i64,)>(batch).await?;
            total += changed.len() as u64;
            let Some((highest,)) = changed.into_iter().max() else { return Ok(total) };
            after = highest;
        }
    }

    fn matching(&self, select: Sql, filter: &EntryFilter) -> Sql {
        let mut select = self.in_store(select.push(" from weir_entries"), &filter.store).push(NOT_EXPIRED);
        if !filter.ids.is_empty() {
            select = select.push(" and id in (").list("?", &filter.ids, |sql, id| sql.bind(indexable(id.clone())));
            select = select.push(")");
        }
        if !filter.numbers.is_empty() {
            select = select.push(" and number in (").list("?", &filter.numbers, |sql, number| sql.bind(*number));
            select = select.push(")");
        }
        in_state(select, filter).when(" and (owner is null or owner = ?)", filter.own.then_some(&self.0.flow))
    }
}

fn in_state(mut statement: Sql, filter: &EntryFilter) -> Sql {
    if let Some(state) = filter.state {
        statement = statement.push(" and ").push(STATE).push(" = ?").bind(state as i64);
    }
    statement.when(" and coalesce(set_aside, 0) <= ?", filter.set_aside_until.map(Timestamp::as_microsecond))
}
