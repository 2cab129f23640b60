//! Brings a database's tables up to date. Any number of workers may do so at once.

use sqlx::{AnyConnection, AssertSqlSafe, Error};

use super::sql::Dialect;

/// Never edit one that is released. A new one must leave the tables usable by the release before it, whose workers
/// run beside the new ones during an upgrade.
const MIGRATIONS: [&str; 4] = [
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
];

/// After an error the connection may be inside a transaction, and must be dropped.
pub async fn migrate(connection: &mut AnyConnection, dialect: Dialect) -> Result<(), Error> {
    // Looking first takes no lock, and needs no right to create tables.
    if version(connection).await.is_ok_and(|version| version >= MIGRATIONS.len()) {
        return Ok(());
    }
    let start = "{begin_alone}; create table if not exists weir_migrations (version bigint primary key)";
    run(connection, dialect.translate(start)).await?;
    let done = version(connection).await?;
    for (index, migration) in MIGRATIONS.iter().enumerate().skip(done) {
        run(connection, dialect.translate(migration)).await?;
        run(connection, format!("insert into weir_migrations values ({})", index + 1)).await?;
    }
    run(connection, "commit".to_owned()).await
}

async fn version(connection: &mut AnyConnection) -> Result<usize, Error> {
    let (count,): (i64,) = sqlx::query_as("select count(*) from weir_migrations").fetch_one(connection).await?;
    Ok(count as usize)
}

pub async fn run(connection: &mut AnyConnection, statements: String) -> Result<(), Error> {
    sqlx::Executor::execute(connection, sqlx::raw_sql(AssertSqlSafe(statements))).await.map(drop)
}
