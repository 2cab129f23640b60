//! Deletes what has expired, and keeps the status informed of entries that expired unread.

use std::time::Duration;

use weir_engine::failure::Failure;

use super::{
    BATCH, Store,
    sql::{Sql, micros, time},
};
use crate::health::{Effect, Health};

/// The status names expired entries for this long after the last of them.
const SHOWN_FOR: Duration = Duration::from_secs(7 * 86_400);
/// The first release gave this `ttl` to every entry whose step named none.
const FIRST_DEFAULT_TTL: Duration = Duration::from_secs(90 * 86_400);
/// Such an entry loses its expiry this long ahead, so that it is never hidden, nor deleted by an older worker.
const SPARED_AHEAD: Duration = Duration::from_secs(30 * 86_400);

impl Store {
    /// Renews reserved keys and deletes what has expired. Never returns.
    pub(crate) async fn upkeep(&self, health: &Health) {
        let sweep = async {
            let mut _stranded = None;
            loop {
                match self.sweep().await {
                    Ok(expired) => health.note("expired entries", expired),
                    Err(failure) => tracing::debug!(flow = self.0.flow, "expired entries stay for now: {failure}"),
                }
                if let Ok(stranded) = self.stranded_batches().await {
                    _stranded = stranded.map(|message| health.trouble(Effect::Degraded, "FormerQueues", message));
                }
                tokio::time::sleep(self.0.sweep_every.mul_f64(0.5 + fastrand::f64())).await;
                self.database().close_unused();
            }
        };
        tokio::join!(sweep, self.renew_keys());
    }

    /// Returns the status note about entries that expired unread, if there are any.
    async fn sweep(&self) -> Result<Option<String>, Failure> {
        self.in_batches(spare_old_entries).await?;
        self.database()
            .execute(Sql::new("delete from weir_expired where latest < {now} - ?").bind(micros(SHOWN_FOR)))
            .await?;
        while self.database().transaction(expire_entries()).await? > BATCH as u64 {}
        let expired_keys = || {
            let keys = "delete from weir_idempotence where {row} in (
                 select {row} from weir_idempotence where expires < {now} limit ? {skip_locked})";
            Sql::new(keys).bind(BATCH)
        };
        self.in_batches(expired_keys).await?;
        let expired_numbers = || {
            let numbers = "delete from weir_numbers where {row} in (
                 select {row} from weir_numbers where expires < {now} limit ? {skip_locked})";
            Sql::new(numbers).bind(BATCH)
        };
        self.in_batches(expired_numbers).await?;
        self.expired_unread().await
    }

    async fn expired_unread(&self) -> Result<Option<String>, Failure> {
        let select =
            Sql::new("select store, entries, earliest, latest from weir_expired where namespace = ? order by 1");
        let rows: Vec<(String, i64, i64, i64)> = self.database().rows(select.bind(&self.0.namespace)).await?;
        let notes =
            rows.iter().filter(|row| self.0.names.contains(&row.0)).map(|(store, entries, earliest, latest)| {
                let (earliest, latest) = (time(*earliest), time(*latest));
                format!(
                    "entries of data store {store} have expired unread: {entries}, from {earliest:.0} to {latest:.0}"
                )
            });
        Ok(notes
            .reduce(|all, next| format!("{all}; {next}"))
            .map(|all| all + "; to keep such entries, raise or remove ttl"))
    }
}

fn spare_old_entries() -> Sql {
    let spare = Sql::new(
        "update weir_entries set expires = null where number in (
             select number from weir_entries
             where expires < {now} + ? and unread is null and expires - written between ? and ?
             limit ? {skip_locked})",
    );
    // `written` runs a little ahead of the clock when an ID is written several times at once.
    let ttl = micros(FIRST_DEFAULT_TTL);
    spare.bind(micros(SPARED_AHEAD)).bind(ttl - 1_000_000).bind(ttl).bind(BATCH)
}

/// One batch. Its entries are marked first, so that the same ones are counted and deleted whoever else sweeps.
fn expire_entries() -> Vec<Sql> {
    let mark = Sql::new(
        "update weir_entries set expires = -1 where number in (
             select number from weir_entries where expires < {now} limit ? {skip_locked})",
    );
    let count = Sql::new(
        "insert into weir_expired (namespace, store, entries, earliest, latest)
         select namespace, store, count(*), {now}, {now} from weir_entries
         where expires = -1 and coalesce(unread, 1) = 1 group by namespace, store order by namespace, store
         on conflict (namespace, store) do update
         set entries = weir_expired.entries + excluded.entries, latest = excluded.latest",
    );
    vec![mark.bind(BATCH), count, Sql::new("delete from weir_entries where expires = -1")]
}
