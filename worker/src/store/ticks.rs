//! How far a flow's timer has come. Each tick becomes an entry of a data store, once, whichever workers see it.

use jiff::Timestamp;
use weir_engine::{failure::Failure, message::Message};

use super::{
    Store,
    queue::CHANGED,
    sql::{Sql, time},
};

impl Store {
    /// The last tick that was kept. A new timer starts at `now`.
    pub(crate) async fn last_tick(&self, now: Timestamp) -> Result<Timestamp, Failure> {
        let start = Sql::new(
            "insert into weir_timers (namespace, flow, tick, writer) values (?, ?, ?, 0)
             on conflict (namespace, flow) do update set tick = weir_timers.tick returning tick",
        );
        let rows = self.database().rows(start.bind(&self.0.namespace).bind(&self.0.flow).bind(now.as_microsecond()));
        Ok(rows.await?.pop().map_or(now, |(micros,)| time(micros)))
    }

    /// Does nothing if this tick, or a later one, was kept before.
    pub(crate) async fn keep_tick(&self, store: &str, tick: Timestamp, message: &Message) -> Result<(), Failure> {
        let tick = tick.as_microsecond();
        self.keep_if(store, message, |update| {
            update.push(", generation = null, tick = ? where tick < ?").bind(tick).bind(tick)
        })
        .await
    }

    /// Does nothing if the last tick of `timer.once` was for this generation of the flow.
    pub(crate) async fn keep_only_tick(&self, store: &str, generation: &str, message: &Message) -> Result<(), Failure> {
        self.last_tick(Timestamp::now()).await?;
        let advance = ", generation = ? where coalesce(generation, '') <> ?";
        self.keep_if(store, message, |update| update.push(advance).bind(generation).bind(generation)).await
    }

    /// Keeps the message only if `advance` changes the timer's row.
    async fn keep_if(&self, store: &str, message: &Message, advance: impl FnOnce(Sql) -> Sql) -> Result<(), Failure> {
        let (id, writer) = (message.id(), fastrand::i64(1..));
        let sealed = self.0.cipher.seal([&self.0.namespace, store, &id], message)?;
        let of_flow = |sql: Sql| sql.push(" and namespace = ? and flow = ?").bind(&self.0.namespace).bind(&self.0.flow);
        let advance = advance(Sql::new("update weir_timers set writer = ?").bind(writer));
        let insert = Sql::new(
            "insert into weir_entries (namespace, flow, written, due, store, id, digest, size, key_id, message)
             select namespace, flow, {now}, {now}, ?, ?, ?, ?, ?, ? from weir_timers where writer = ?",
        );
        let insert = insert.bind(store).bind(&id).bind(sealed.digest).bind(sealed.message.len() as i64);
        let insert = insert.bind(sealed.key_id).bind(sealed.message).bind(writer);
        self.database().transaction(vec![of_flow(advance), of_flow(insert)]).await?;
        CHANGED.notify_waiters();
        Ok(())
    }
}
