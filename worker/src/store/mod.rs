//! The database behind the data store, idempotence, counters, batches and the message log.

mod batches;
mod browse;
mod cipher;
mod correction;
mod counters;
mod database;
mod entries;
mod idempotence;
mod migrate;
mod postgres_uri;
pub(crate) mod queue;
mod selection;
pub(crate) mod sql;
mod ticks;
mod upkeep;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub use batches::{batches_store, members_store};
pub use browse::{EntryFilter, EntryInfo, EntryPage, EntryState, StoreSummary};
pub use counters::Counter;
pub(crate) use database::Database;
use sql::Sql;
use weir_engine::{failure::Failure, plan::Plan};

use crate::Settings;

pub(crate) const MISSING: &str = "the flow has no database; set store.secretName";
/// What a worker holds is free for others this long after it was last heard of.
const LEASE: Duration = Duration::from_secs(15);
pub(crate) const RENEW_EVERY: Duration = Duration::from_secs(3);
pub(crate) const SWEEP_EVERY: Duration = Duration::from_secs(60);
/// Rows deleted at a time, so that no lock is held for long.
pub(crate) const BATCH: i64 = 1000;

/// One flow's view of its database.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    database: Arc<Database>,
    namespace: String,
    flow: String,
    /// Marks the leases of this run of this flow.
    holder: i64,
    cipher: cipher::Cipher,
    /// The data stores that the flow writes to or consumes.
    names: Vec<String>,
    /// Short enough for the status to keep up with the shortest `ttl`.
    sweep_every: Duration,
    has_batches: bool,
    idempotence: idempotence::Idempotence,
}

impl Store {
    /// `None` if the flow needs none. Connects on first use.
    pub fn of(plan: &Plan, settings: &Settings) -> Option<Self> {
        let flow = &plan.flow;
        let wanted = flow.missing_store().is_some() || flow.store.is_some() || flow.message_log.is_some();
        let database = match flow.database_secret() {
            Some(secret) => Database::postgres(&plan.namespace, secret, settings),
            None if (wanted || flow.from.keeps_state()) && settings.local => Database::sqlite(&settings.state),
            None => return None,
        };
        let secret = flow.store.as_ref().and_then(|store| Some(store.encryption.as_ref()?.secret_name.clone()));
        let ttls = flow.all_steps().filter_map(|(_, step)| Some(step.target()?.store()?.ttl?.0));
        let written = flow.all_steps().filter_map(|(_, step)| step.target()?.store()?.write.clone());
        Some(Self(Arc::new(Shared {
            sweep_every: ttls.fold(SWEEP_EVERY, Duration::min).max(RENEW_EVERY),
            names: written.chain(flow.from.store().map(|source| source.name.clone())).collect(),
            database,
            namespace: plan.namespace.clone(),
            flow: plan.name.clone(),
            holder: uuid::Uuid::new_v4().as_u64_pair().1.cast_signed(),
            cipher: cipher::Cipher { secret, secrets: settings.secrets.clone() },
            has_batches: flow.has_batches(),
            idempotence: idempotence::Idempotence::new(flow),
        })))
    }

    pub(crate) fn database(&self) -> &Database {
        &self.0.database
    }

    pub(crate) async fn ping(&self) -> Result<(), Failure> {
        self.database().execute(Sql::new("select 1")).await.map(drop)
    }

    /// Repeats a statement while it changes a full batch, leaving the database half of the time.
    async fn in_batches(&self, statement: impl Fn() -> Sql) -> Result<u64, Failure> {
        let mut total = 0;
        loop {
            let started = Instant::now();
            let changed = self.database().execute(statement()).await?;
            total += changed;
            if changed < BATCH as u64 {
                return Ok(total);
            }
            tokio::time::sleep(started.elapsed()).await;
        }
    }
}
