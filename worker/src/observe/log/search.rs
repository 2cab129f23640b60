//! Searches the message log in a store. Each query reads at most a page from one index, however long the log is.

use jiff::Timestamp;
use weir_engine::failure::Failure;

use super::{FailedAttempt, LogEntry, LogPage, LogQuery, LogStatus};
use crate::store::{
    Database,
    sql::{Sql, time},
};

type Text = Option<String>;
type Row = (i64, i64, i64, i64, Option<i64>, String, Text, Text, Text, String, Text);

/// Finds a message once, even if several of its keys have the value.
const FIRST_SUCH_KEY: &str = " and k.name = (select min(o.name) from weir_log_keys o
    where o.flow = k.flow and o.id = k.id and o.value || '' = k.value)";

/// The index that one part of a search reads.
#[derive(Clone, Copy)]
enum Way<'a> {
    Id(&'a str),
    Correlation(&'a str),
    Key,
    Status(LogStatus),
}

pub async fn search(database: &Database, namespace: &str, query: &LogQuery) -> Result<LogPage, Failure> {
    let flows = Sql::new("select flow, name, gaps from weir_log_flows where namespace = ?").bind(namespace);
    let flows: Vec<(i64, String, i64)> = database.rows(flows.when(" and name = ?", query.flow.as_deref())).await?;
    let ways = match query {
        LogQuery { id: Some(id), .. } => vec![Way::Id(id)],
        LogQuery { correlation_id: Some(id), .. } => vec![Way::Id(id), Way::Correlation(id)],
        LogQuery { key: Some(_), .. } => vec![Way::Key],
        LogQuery { status: Some(status), .. } => vec![Way::Status(*status)],
        _ => LogStatus::ALL.map(Way::Status).to_vec(),
    };
    let mut page = LogPage::default();
    for (number, name, gaps) in flows {
        // Once the page is full, only something later than its last entry can get in.
        let since = query.since.max(page.next.as_ref().map(|last| last.updated));
        let mut select = Sql::default();
        for (index, way) in ways.iter().enumerate() {
            select = part(select.push(if index == 0 { "" } else { " union all " }), number, *way, query, since);
        }
        let entries = database.rows(select).await?.into_iter().map(|row| entry(&name, row));
        let found = LogPage {
            entries: entries.filter(|entry| query.is_on_later_page(entry)).collect(),
            next: None,
            gaps: (gaps > 0).then(|| (name.clone(), gaps as u64)).into_iter().collect(),
            stored: vec![name],
            remembered_since: None,
        };
        page = LogPage::merge([page, found], query);
    }
    Ok(page)
}

fn part(select: Sql, flow: i64, way: Way<'_>, query: &LogQuery, since: Option<Timestamp>) -> Sql {
    let select = select.push(
        "select * from (select l.status, l.attempts, l.started, l.updated, l.next_retry,
             l.id, l.correlation_id, l.step, l.error, l.worker, l.business_keys from ",
    );
    let (name, value) = query.key().unzip();
    let mut select = match way {
        Way::Id(id) => select.push("weir_log l where l.id = ? and l.flow = ?").bind(id),
        Way::Correlation(id) => select.push("weir_log l where l.correlation_id = ? and l.flow = ?").bind(id),
        Way::Status(status) => select.push("weir_log l where l.status = ? and l.flow = ?").bind(status as i64),
        Way::Key => select
            .push("weir_log_keys k cross join weir_log l where l.flow = k.flow and l.id = k.id and k.value = ?")
            .bind(value.clone())
            .when(" and k.name = ?", name.flatten())
            .push(if name.flatten().is_some() { "" } else { FIRST_SUCH_KEY })
            .push(" and k.flow = ?"),
    }
    .bind(flow);

    // "+ 0" keeps the database from trying the index of a mere filter.
    select = select.when(" and l.status + 0 = ?", query.status.map(|status| status as i64));
    if let (Some(id), Some(_)) = (&query.correlation_id, &query.id) {
        select = select.push(" and ? in (l.id, l.correlation_id)").bind(id);
    }
    if let (Some(value), Way::Id(_) | Way::Correlation(_)) = (value, way) {
        select = select.push(" and exists (select 1 from weir_log_keys k where k.flow = l.flow and k.id = l.id");
        select = select.push(" and k.value = ?").bind(value).when(" and k.name = ?", name.flatten()).push(")");
    }
    let updated = match way {
        Way::Key => "k.updated",
        Way::Id(_) => "l.updated + 0",
        Way::Correlation(_) | Way::Status(_) => "l.updated",
    };
    let until = query.until.into_iter().chain(query.after.as_ref().map(|after| after.updated)).min();
    for (comparison, bound) in [(" >= ?", since), (" <= ?", until)] {
        if let Some(bound) = bound {
            select = select.push(" and ").push(updated).push(comparison).bind(bound.as_microsecond());
        }
    }
    if let Some(after) = &query.after {
        select = select.push(" and (l.updated + 0 < ? or l.id || '' <= ?)");
        select = select.bind(after.updated.as_microsecond()).bind(&after.id);
    }
    // Two extra rows: one shows that there is a next page, and one may be the cursor's own entry.
    let select = select.push(" order by ").push(updated).push(" desc, l.id desc limit ?) as part");
    select.bind(query.page_size() as i64 + 2)
}

fn entry(flow: &str, row: Row) -> LogEntry {
    let (status, attempts, started, updated, next_retry, id, correlation_id, step, error, worker, keys) = row;
    LogEntry {
        flow: flow.to_owned(),
        correlation_id: correlation_id.unwrap_or_else(|| id.clone()),
        id,
        status: LogStatus::ALL.get(status as usize).copied().unwrap_or(LogStatus::Processing),
        attempts: attempts as u32,
        step,
        error,
        next_retry: next_retry.map(time),
        started: time(started),
        updated: time(updated),
        worker,
        keys: keys.and_then(|keys| serde_json::from_str(&keys).ok()).unwrap_or_default(),
    }
}

pub async fn failures(
    database: &Database,
    namespace: &str,
    flow: &str,
    id: &str,
) -> Result<Vec<FailedAttempt>, Failure> {
    let select = Sql::new(
        "select attempt, updated, step, error, worker from weir_log_failures
         where flow = (select flow from weir_log_flows where namespace = ? and name = ?) and id = ? order by updated",
    );
    let rows: Vec<(i64, i64, _, _, _)> = database.rows(select.bind(namespace).bind(flow).bind(id)).await?;
    let failure = |(attempt, at, step, error, worker)| FailedAttempt {
        attempt: attempt as u32,
        at: time(at),
        step,
        error,
        worker,
    };
    Ok(rows.into_iter().map(failure).collect())
}
