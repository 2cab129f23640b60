//! A person's correction of an entry that this worker has.

use weir_engine::{failure::Failure, message::Message};

use super::{Store, sql::Sql};

impl Store {
    /// Gives the entry another message and a fresh start. The worker keeps its lease.
    pub(crate) async fn correct_leased(&self, number: i64, message: &Message) -> Result<(), Failure> {
        let gone = || Failure::permanent("the worker no longer has the entry");
        let select = Sql::new("select store, id from weir_entries where number = ?").bind(number);
        let (store, id) = self.database().rows::<(String, String)>(select).await?.pop().ok_or_else(gone)?;
        let sealed = self.0.cipher.seal([&self.0.namespace, &store, &id], message)?;
        let update = Sql::new(
            "update weir_entries
             set attempts = 0, step = null, error = null, answer = null, resume = null, waits_for = null,
                 digest = ?, size = ?, key_id = ?, message = ?
             where number = ? and holder = ?",
        );
        let update = update.bind(sealed.digest).bind(sealed.message.len() as i64);
        let update = update.bind(sealed.key_id).bind(sealed.message).bind(number).bind(self.0.holder);
        if self.database().execute(update).await? > 0 { Ok(()) } else { Err(gone()) }
    }
}
