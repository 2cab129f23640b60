//! Retention. Any worker sweeps any flow's log when it is due, so the log of a deleted flow goes too.

use std::time::{Duration, Instant};

use tokio::time::sleep;
use weir_engine::failure::Failure;

use super::{Log, now};
use crate::store::{
    BATCH, Database, SWEEP_EVERY,
    sql::{Sql, micros},
};

impl Log {
    /// Never returns, if the log is in a store.
    pub async fn sweep_on(&self) {
        let Some(store) = &self.store else { return };
        loop {
            if let Err(failure) = sweep_due(store.database()).await {
                tracing::debug!(flow = self.flow, "old entries stay in the message log for now: {failure}");
            }
            sleep(self.retention.clamp(Duration::from_secs(1), SWEEP_EVERY)).await;
        }
    }
}

async fn sweep_due(database: &Database) -> Result<(), Failure> {
    let (started, every) = (now(), micros(SWEEP_EVERY));
    loop {
        let take_turn = Sql::new(
            "update weir_log_flows
             set next_sweep = ? + case when retention < ? then retention + 1 else ? end,
                 gaps = case when last_gap < {now} - retention then 0 else gaps end
             where flow = (select flow from weir_log_flows where next_sweep <= ? limit 1 {skip_locked})
             returning flow, retention",
        );
        let turn = database.rows::<(i64, i64)>(take_turn.bind(now()).bind(every).bind(every).bind(started)).await?;
        let Some(&(flow, retention)) = turn.first() else { return Ok(()) };
        while sweep_batch(database, flow, now() - retention).await? {}
    }
}

/// Returns whether there may be more. Sleeps as long as it worked, so that other queries get their turn.
async fn sweep_batch(database: &Database, flow: i64, before: i64) -> Result<bool, Failure> {
    let started = Instant::now();
    let old = Sql::new("select id from weir_log where flow = ? and status in (0, 1, 2, 3, 4) and updated < ? limit ?");
    let ids: Vec<(String,)> = database.rows(old.bind(flow).bind(before).bind(BATCH)).await?;
    if ids.is_empty() {
        return Ok(false);
    }
    let delete = |table| {
        let delete = Sql::new("delete from ").push(table).push(" where flow = ? and updated + 0 < ? and id in (");
        delete.bind(flow).bind(before).list("?", &ids, |sql, (id,)| sql.bind(id)).push(")")
    };
    database.transaction(["weir_log", "weir_log_keys", "weir_log_failures"].map(delete).into()).await?;
    sleep(started.elapsed()).await;
    Ok(ids.len() == BATCH as usize)
}
