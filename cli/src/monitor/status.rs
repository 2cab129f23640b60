//! `weir status`.

use std::{process::ExitCode, sync::Arc};

use futures::{StreamExt, stream};
use weir_worker::admin::Role;

use super::output::{self, Format, Table, note, or_dash, print, time};
use crate::client::{AT_ONCE, AdminClient, Report, Summary, UNSEEN};

#[derive(clap::Args)]
pub struct Status {
    /// The flow to show in full; by default, one line for each
    flow: Option<String>,
}

pub async fn run(args: Status, client: &Arc<AdminClient>, format: Format) -> anyhow::Result<ExitCode> {
    let flows = client.flows(args.flow.as_deref()).await?;
    let (mut problems, unseen) = (Vec::new(), flows.iter().any(|flow| flow.unseen));
    if args.flow.is_some() && flows[0].spec.suspend {
        problems.extend(client.worker(&flows[0]).await.err().map(|error| format!("{error:#}")));
    }
    let reports = stream::iter(flows).map(async |flow| client.report(&flow).await);
    let reports: Vec<_> = reports.buffered(AT_ONCE).collect().await;
    match (format, &args.flow) {
        (Format::Json, Some(_)) => output::json(&reports[0])?,
        (Format::Json, None) => output::json(&reports)?,
        (Format::Text, Some(_)) => print_one(&reports[0])?,
        (Format::Text, None) if reports.is_empty() => note(format!("no flows in {}", client.name)),
        (Format::Text, None) => print_all(&reports)?,
    }
    if unseen {
        note(format!("note: {UNSEEN}"));
    }
    if let Some(report) =
        reports.iter().max_by_key(|it| it.live.dead_letters).filter(|it| it.live.dead_letters > Some(0))
        && format == Format::Text
    {
        note(format!("\nTo see why messages failed: weir dead-letters list {} --by-error", report.summary.name));
    }
    Ok(super::verdict(problems.into_iter().chain(reports.into_iter().flat_map(|report| report.live.problems))))
}

fn ready(summary: &Summary) -> String {
    summary.ready.map_or("Unknown", |ready| if ready { "True" } else { "False" }).to_owned()
}

fn poll(summary: &Summary) -> String {
    or_dash(summary.poll.map(|poll| format!("{poll:?}")))
}

fn or_unknown(count: Option<u64>) -> String {
    count.map_or_else(|| "unknown".to_owned(), |count| count.to_string())
}

fn print_all(reports: &[Report]) -> anyhow::Result<()> {
    let titles = ["NAME", "READY", "POLL", "WORKERS", "BACKLOG", "WAITING", "DEAD LETTERS", "IN PROGRESS", "MESSAGE"];
    let mut table = Table::new(&titles);
    for Report { summary, live } in reports {
        let mut cells = vec![summary.name.clone(), ready(summary), poll(summary), summary.workers.clone()];
        cells.extend([live.backlog, live.waiting, live.dead_letters, live.in_progress].map(or_dash));
        cells.push(summary.message.clone());
        table.row(cells)?;
    }
    table.finish()
}

fn print_one(Report { summary, live }: &Report) -> anyhow::Result<()> {
    let counted = |count: Option<u64>, role| {
        // After an edit, the flow's former queues count too.
        let mut queues = live.queues.iter().filter(|queue| queue.role == role);
        let filled: Vec<_> = queues.clone().filter(|queue| queue.depth > Some(0)).map(|it| it.name.as_str()).collect();
        match (count, queues.next()) {
            (Some(count), _) if !filled.is_empty() => format!("{count} in {}", filled.join(" and ")),
            (Some(count), Some(queue)) => format!("{count} in {}", queue.name),
            (None, Some(queue)) if queue.missing => format!("{} does not exist", queue.name),
            (None, Some(queue)) if queue.depth.is_none() => format!("unknown: {} cannot be counted", queue.name),
            (count, _) => or_unknown(count),
        }
    };
    let prefetched: u64 = live.workers.iter().map(|worker| worker.prefetched).sum();
    let backlog = match live.backlog {
        Some(backlog) if prefetched > 0 => format!("{backlog}, of which workers have prefetched {prefetched}"),
        backlog => counted(backlog, Role::Source),
    };
    let facts = [
        ("Flow", summary.name.clone()),
        ("Ready", ready(summary)),
        ("Poll", poll(summary)),
        ("Message", summary.message.clone()),
        ("Workers", summary.workers.clone()),
        ("Backlog", backlog),
        ("In progress", or_unknown(live.in_progress)),
        ("Waiting", or_unknown(live.waiting)),
        ("Dead letters", counted(live.dead_letters, Role::DeadLetter)),
    ];
    output::facts("", facts.into_iter().chain(summary.notes.iter().map(|note| ("Note", note.clone()))))?;

    let workers = live.workers.iter().map(|worker| {
        let (status, counters) = (&worker.status, &worker.counters);
        let poll = if status.standby { "Standby".to_owned() } else { format!("{:?}", status.poll.status) };
        let counts = [worker.in_progress, worker.held, counters.completed, counters.retried, counters.failed];
        let cells = [worker.name.clone(), poll, time(Some(status.poll.since))];
        cells.into_iter().chain(counts.map(|count| count.to_string())).collect()
    });
    section(&["WORKER", "POLL", "SINCE", "IN PROGRESS", "HELD", "COMPLETED", "RETRIED", "FAILED"], workers.collect())?;
    let errors = summary.errors.iter().map(|it| vec![it.step.clone(), time(Some(it.since)), it.message.clone()]);
    section(&["FAILING STEP", "SINCE", "ERROR"], errors.collect())
}

fn section(titles: &[&str], rows: Vec<Vec<String>>) -> anyhow::Result<()> {
    if !rows.is_empty() {
        print("")?;
    }
    let mut table = Table::new(titles);
    rows.into_iter().try_for_each(|row| table.row(row))?;
    table.finish()
}
