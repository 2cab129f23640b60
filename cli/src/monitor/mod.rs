//! The commands that look at flows and act on their messages.

mod choice;
mod content;
mod correct;
pub mod dead_letters;
mod editor;
mod job;
mod listing;
pub mod messages;
pub mod output;
pub mod ping;
pub mod queues;
pub mod retries;
pub mod send;
pub mod status;
pub mod store;
pub mod trace;
mod values;

use std::{fmt, pin::pin, process::ExitCode, sync::Arc};

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use output::Format;
use weir_engine::spec::Duration;

use crate::client::{AdminClient, Location};

const INTERRUPTED: u8 = 130;

/// Arguments that do not fit together.
#[derive(Debug)]
pub struct Misuse(&'static str);

impl fmt::Display for Misuse {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.0)
    }
}

impl std::error::Error for Misuse {}

// A command's own arguments, and those that all share.
#[derive(clap::Args)]
pub struct Args<Own: clap::Args> {
    #[command(flatten)]
    own: Own,
    /// How to print the result
    #[arg(short, long, global = true, value_enum, default_value = "text", value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    at: Location,
}

pub async fn run<Own: clap::Args>(
    args: Args<Own>,
    command: impl AsyncFnOnce(Own, &Arc<AdminClient>, Format) -> anyhow::Result<ExitCode>,
) -> anyhow::Result<ExitCode> {
    let client = AdminClient::open(&args.at).await?;
    let result = until_interrupted(command(args.own, &client, args.output)).await;
    client.close().await;
    result
}

async fn until_interrupted(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    let mut command = pin!(command);
    tokio::select! {
        result = &mut command => result,
        _ = tokio::signal::ctrl_c() => {
            // A change says how far it got, unless a second Ctrl-C comes first.
            if weir_worker::admin::stop(job::CHANGE) {
                tokio::select! {
                    _ = command => {}
                    _ = tokio::signal::ctrl_c() => {}
                }
            }
            output::note("\ninterrupted; what was not done yet is where it was");
            Ok(ExitCode::from(INTERRUPTED))
        }
    }
}

/// Lists what went wrong beside the part that worked.
fn verdict(problems: impl IntoIterator<Item = String>) -> ExitCode {
    let mut code = ExitCode::SUCCESS;
    for problem in problems.into_iter().collect::<std::collections::BTreeSet<_>>() {
        output::note(format!("error: {problem}"));
        code = ExitCode::FAILURE;
    }
    code
}

/// A time, or how long ago it was. One without a zone is local, as times are printed.
fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Timestamp::now().checked_sub(text.parse::<Duration>().ok()?.0).ok();
    let local = || TimeZone::system().to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let time = text.parse().ok().or_else(ago).or_else(local);
    time.ok_or("write how long ago, like 30m or 2d, or a time, like \"2030-01-31 03:00\" or 2030-01-31T03:00:00Z")
}
