//! A person's correction of an entry: it gets another message, and a fresh start.

use weir_engine::{failure::Failure, message::Message};

use super::{EntryInfo, Store, queue::CHANGED, sql::Sql};

impl Store {
    /// False if the entry has gone, a worker has it, or it has been replayed or set aside since it was listed.
    pub async fn correct(&self, entry: &EntryInfo, message: &Message) -> Result<bool, Failure> {
        let update = self.rewriting(&entry.store, &entry.id, message)?.push(", due = {now}, set_aside = null");
        let update = self.in_store(update, &entry.store);
        let update = update.push(" and number = ? and held_until < {now} and coalesce(set_aside, 0) = ?");
        let update = update.bind(entry.number).bind(entry.failed_at.map_or(0, |time| time.as_microsecond()));
        let changed = self.database().execute(update).await?;
        CHANGED.notify_waiters();
        Ok(changed > 0)
    }

    /// For an entry that this worker has. It keeps its lease.
    pub(crate) async fn correct_leased(&self, number: i64, message: &Message) -> Result<(), Failure> {
        let gone = || Failure::permanent("the worker no longer has the entry");
        let select = Sql::new("select store, id from weir_entries where number = ?").bind(number);
        let (store, id) = self.database().rows::<(String, String)>(select).await?.pop().ok_or_else(gone)?;
        let update = self.rewriting(&store, &id, message)?.push(" where number = ? and holder = ?");
        if self.database().execute(update.bind(number).bind(self.0.holder)).await? > 0 { Ok(()) } else { Err(gone()) }
    }

    /// The statement up to its conditions.
    fn rewriting(&self, store: &str, id: &str, message: &Message) -> Result<Sql, Failure> {
        let sealed = self.0.cipher.seal([&self.0.namespace, store, id], message)?;
        let update = Sql::new(
            "update weir_entries
             set attempts = 0, step = null, error = null, answer = null, resume = null, waits_for = null,
                 digest = ?, size = ?, key_id = ?, message = ?",
        );
        Ok(update.bind(sealed.digest).bind(sealed.message.len() as i64).bind(sealed.key_id).bind(sealed.message))
    }
}
