//! `weir retries`.

use std::{process::ExitCode, sync::Arc};

use weir_worker::admin::{Action, Scope};

use super::{
    choice::{Change, Listing, OfFlow, Which},
    correct::{Again, Download},
    job::Monitor,
    output::Format,
};
use crate::client::AdminClient;

#[derive(clap::Args)]
pub struct Retries {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List them, with their attempts and their next retry
    List(OfFlow<Listing>),
    /// Show them with the back end's answer, headers and body
    Show(OfFlow<Which>),
    /// Write the exact bytes of one's body
    Download(OfFlow<Download>),
    /// Give them their next attempt now, corrected or as they are; also for a blocked message
    Now(OfFlow<Again>),
    /// Make dead letters of them, so that an ordered flow goes on
    Skip(OfFlow<Change>),
    /// Delete them for good
    Delete(OfFlow<Change>),
}

pub async fn run(args: Retries, client: &Arc<AdminClient>, format: Format) -> anyhow::Result<ExitCode> {
    let of = async |flow: &str| Monitor::of_flow(client, format, flow, Scope::Waiting, "waiting message").await;
    match args.command {
        Command::List(it) => of(&it.flow).await?.list(it.rest).await,
        Command::Show(it) => of(&it.flow).await?.show(it.rest).await,
        Command::Download(it) => of(&it.flow).await?.download(it.rest).await,
        Command::Now(it) => of(&it.flow).await?.again(it.rest, ["retry", "retried"]).await,
        Command::Skip(it) => of(&it.flow).await?.change(it.rest, Action::Skip, ["skip", "skipped"]).await,
        Command::Delete(it) => of(&it.flow).await?.change(it.rest, Action::Delete, ["delete", "deleted"]).await,
    }
}
