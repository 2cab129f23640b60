//! `weir messages`.

use std::{process::ExitCode, sync::Arc};

use jiff::Timestamp;
use serde::Serialize;
use weir_worker::observe::{FailedAttempt, LogEntry, LogQuery, LogStatus};

use super::{
    moment,
    output::{self, Format, List, Table, note, or_dash, time},
};
use crate::client::AdminClient;

#[derive(clap::Args)]
pub struct Messages {
    /// Only this flow; by default, all
    flow: Option<String>,
    /// The message with this ID, and its history
    #[arg(long)]
    id: Option<String>,
    /// The messages with this correlation ID, and the one that has it as its ID
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// A business key of messageLog.keys: NAME=VALUE, or a value of any key. It must match exactly
    #[arg(long)]
    key: Option<String>,
    /// Processing, Completed, Retry, Failed or Discarded
    #[arg(long, value_parser = status)]
    status: Option<LogStatus>,
    /// Those that changed since then: 30m, 2d, or a time
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// Those that last changed before then
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<Timestamp>,
    /// The newest so many
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

#[derive(Serialize)]
struct Told<'a> {
    #[serde(flatten)]
    entry: &'a LogEntry,
    #[serde(skip_serializing_if = "Option::is_none")]
    failures: Option<&'a [FailedAttempt]>,
}

fn status(text: &str) -> Result<LogStatus, &'static str> {
    let found = LogStatus::ALL.into_iter().find(|status| format!("{status:?}").eq_ignore_ascii_case(text));
    found.ok_or("write Processing, Completed, Retry, Failed or Discarded")
}

pub async fn run(args: Messages, client: &Arc<AdminClient>, format: Format) -> anyhow::Result<ExitCode> {
    let Messages { flow, id, correlation_id, key, status, since, until, limit } = args;
    let mut query = LogQuery { flow, id, correlation_id, key, status, since, until, after: None, limit: None };
    let titles = ["UPDATED", "FLOW", "ID", "STATUS", "ATTEMPTS", "NEXT RETRY", "KEYS", "ERROR"];
    let (mut list, mut left, mut histories) = (List::new(format, &titles), limit as usize, Vec::new());
    let found = loop {
        query.limit = Some(left);
        let found = client.search(&query).await?;
        for entry in &found.page.entries {
            let failures = match &query.id {
                Some(id) => Some(client.history(&entry.flow, id).await?.map(|it| it.failures).unwrap_or_default()),
                None => None,
            };
            list.item(&Told { entry, failures: failures.as_deref() }, || row(entry))?;
            histories.extend(failures.into_iter().flatten().map(|failure| (entry.flow.clone(), failure)));
        }
        left -= found.page.entries.len();
        query.after.clone_from(&found.page.next);
        if left == 0 || query.after.is_none() || !found.problems.is_empty() {
            break found;
        }
    };
    list.finish()?;
    if format == Format::Text && !histories.is_empty() {
        output::print("")?;
        let mut table = Table::new(&["FAILED AT", "FLOW", "ATTEMPT", "WORKER", "STEP", "ERROR"]);
        for (flow, it) in histories {
            table.row(vec![time(Some(it.at)), flow, it.attempt.to_string(), it.worker, it.step, it.error])?;
        }
        table.finish()?;
    }
    found.notes.iter().for_each(|text| note(format!("note: {text}")));
    if let Some(since) = found.page.remembered_since {
        let since = time(Some(since));
        note(format!("note: a log in a worker's memory is complete only since {since}; a store keeps more"));
    }
    if found.page.next.is_some() {
        note("there are more; narrow the search, or raise --limit");
    } else if left == limit as usize && found.problems.is_empty() {
        let exact = if query.key.is_some() { "; a key must match exactly, in whole and in letter case" } else { "" };
        note(format!("no message matches{exact}"));
    }
    Ok(super::verdict(found.problems))
}

fn row(entry: &LogEntry) -> Vec<String> {
    let keys: Vec<_> = entry.keys.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let error: Vec<_> =
        [&entry.step, &entry.error].into_iter().flatten().filter(|it| !it.is_empty()).cloned().collect();
    vec![
        time(Some(entry.updated)),
        entry.flow.clone(),
        entry.id.clone(),
        format!("{:?}", entry.status),
        entry.attempts.to_string(),
        time(entry.next_retry),
        or_dash((!keys.is_empty()).then(|| keys.join(","))),
        error.join(": "),
    ]
}
