//! Counters. A message keeps the number that it has drawn, however often it runs.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_engine::failure::Failure;

use super::{
    Store,
    sql::{Sql, indexable, micros},
};
use crate::digest::digest;

/// How long after its last attempt a message keeps its number, or counts as being in a batch.
pub(super) const REMEMBERED_FOR: Duration = Duration::from_secs(30 * 86_400);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Counter {
    pub name: String,
    /// The number that the next message gets.
    pub next: i64,
}

impl Store {
    /// `key` is the step's idempotency key.
    pub(crate) async fn next_number(&self, counter: &str, key: &str) -> Result<i64, Failure> {
        let (name, key) = (indexable(counter.to_owned()), digest(["counter", counter, key]).to_vec());
        let this = |sql: Sql| sql.push(" where namespace = ? and name = ?").bind(&self.0.namespace).bind(&name);
        // Locks the counter, so that the statements after it see every number that was drawn before.
        let lock = Sql::new(
            "insert into weir_counters (namespace, name, number) values (?, ?, 0)
             on conflict (namespace, name) do update set number = weir_counters.number",
        );
        let advance = this(Sql::new("update weir_counters set number = number + 1"));
        let advance = advance.push(" and not exists (select 1 from weir_numbers where digest = ?)").bind(&key);
        let draw = Sql::new("insert into weir_numbers (digest, number, expires) select ?, number, {now} + ?");
        let draw = this(draw.bind(&key).bind(micros(REMEMBERED_FOR)).push(" from weir_counters"))
            .push(" on conflict (digest) do update set expires = excluded.expires returning number");
        let renew = Sql::new("update weir_numbers set expires = {now} + ? where digest = ?");
        // Renewed before it is looked for, so that no sweep takes it in between.
        let renew = renew.bind(micros(REMEMBERED_FOR)).bind(&key);
        let statements = vec![lock.bind(&self.0.namespace).bind(&name), renew, advance, draw];
        let drawn = self.database().rows_of::<(i64,)>(statements).await?.pop();
        drawn.map(|(number,)| number).ok_or_else(|| Failure::outage("the store has given no number"))
    }

    pub async fn counters(&self) -> Result<Vec<Counter>, Failure> {
        let select = Sql::new("select name, number + 1 from weir_counters where namespace = ? order by name");
        let rows = self.database().rows(select.bind(&self.0.namespace)).await?;
        Ok(rows.into_iter().map(|(name, next)| Counter { name, next }).collect())
    }

    pub async fn set_counter(&self, Counter { name, next }: &Counter) -> Result<(), Failure> {
        let set = Sql::new(
            "insert into weir_counters (namespace, name, number) values (?, ?, ?)
             on conflict (namespace, name) do update set number = excluded.number",
        );
        let set = set.bind(&self.0.namespace).bind(indexable(name.clone())).bind(next.saturating_sub(1));
        self.database().execute(set).await.map(drop)
    }
}
