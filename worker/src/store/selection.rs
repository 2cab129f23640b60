//! `store.select`, and the `delete` that follows it.

use weir_engine::{
    failure::Failure,
    program::calls::{Selected, StepRef, Version},
};

use super::{
    BATCH, Store,
    sql::{Sql, indexable},
};

/// A selection ends with the entry that reaches this size.
const SELECTED_BYTES: i64 = 16 << 20;

impl Store {
    /// The oldest entries, other than those that are set aside.
    pub(crate) async fn select(&self, store: &str, id: Option<&str>, limit: u32) -> Result<Vec<Selected>, Failure> {
        let oldest =
            self.with_any_id(Sql::new("with oldest as materialized (select number, size from weir_entries"), store, id);
        let select = oldest.push(
            " and set_aside is null and (expires is null or expires > {now}) order by number limit ?)
             update weir_entries set unread = 0
             where number in (
                 select number from (select number, sum(size) over (order by number) - size as ahead from oldest)
                 as sized where ahead < ?)
             returning number, written, id, key_id, message",
        );
        type Row = (i64, i64, String, Option<String>, Vec<u8>);
        let mut rows: Vec<Row> = self.database().rows(select.bind(i64::from(limit)).bind(SELECTED_BYTES)).await?;
        rows.sort_by_key(|row| row.0);
        let open = |(number, written, id, key_id, stored): Row| {
            let message = self.0.cipher.open([&self.0.namespace, store, &id], key_id.as_deref(), stored)?;
            Ok(Selected { version: Version { number, written }, id, message })
        };
        rows.into_iter().map(open).collect()
    }

    /// Spares an entry that was written again since it was selected.
    pub(crate) fn deleting_selected(&self, store: &str, id: Option<&str>, entries: &[Version]) -> Vec<Sql> {
        let delete =
            |entries: &[Version]| unchanged(self.with_any_id(Sql::new("delete from weir_entries"), store, id), entries);
        entries.chunks(BATCH as usize).map(delete).collect()
    }

    /// Spares an entry that was written again since it was selected, or that a flow is running.
    pub(crate) async fn set_aside_selected(
        &self,
        step: &StepRef,
        entries: &[Version],
        error: &str,
    ) -> Result<(), Failure> {
        let set_aside = |entries: &[Version]| {
            let update = Sql::new(
                "update weir_entries set set_aside = {now}, expires = null, step = ?, error = ?
                 where namespace = ? and held_until < {now}",
            );
            unchanged(update.bind(step.name.to_string()).bind(error.to_owned()).bind(&self.0.namespace), entries)
        };
        let statements: Vec<Sql> = entries.chunks(BATCH as usize).map(set_aside).collect();
        self.database().transaction(statements).await.map(drop)
    }

    fn with_any_id(&self, statement: Sql, store: &str, id: Option<&str>) -> Sql {
        self.in_store(statement, store).when(" and id = ?", id.map(|id| indexable(id.to_owned())))
    }
}

fn unchanged(statement: Sql, entries: &[Version]) -> Sql {
    let statement = statement.push(" and number in (").list("?", entries, |sql, it| sql.bind(it.number));
    let statement = statement.push(") and (number, written) in (values ");
    statement.list("(?, ?)", entries, |sql, it| sql.bind(it.number).bind(it.written)).push(")")
}
