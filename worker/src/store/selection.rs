//! `store.select`, and the `delete` that follows it.

use weir_engine::{
    failure::Failure,
    program::calls::{Selected, Version},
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
        let delete = |entries: &[Version]| {
            let delete = self.with_any_id(Sql::new("delete from weir_entries"), store, id);
            let delete = delete.push(" and number in (").list("?", entries, |sql, it| sql.bind(it.number));
            let delete = delete.push(") and (number, written) in (values ");
            delete.list("(?, ?)", entries, |sql, it| sql.bind(it.number).bind(it.written)).push(")")
        };
        entries.chunks(BATCH as usize).map(delete).collect()
    }

    fn with_any_id(&self, statement: Sql, store: &str, id: Option<&str>) -> Sql {
        self.in_store(statement, store).when(" and id = ?", id.map(|id| indexable(id.to_owned())))
    }
}
