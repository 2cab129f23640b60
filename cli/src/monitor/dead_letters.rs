//! `weir dead-letters`.

use std::{process::ExitCode, sync::Arc};

use weir_worker::admin::{Action, Scope};

use super::{
    choice::{Change, Listing, OfFlow, Which},
    correct::{Again, Download},
    job::Monitor,
    output::Format,
    send::{self, Import},
};
use crate::client::AdminClient;

#[derive(clap::Args)]
pub struct DeadLetters {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List them, with their errors
    List(OfFlow<Listing>),
    /// Show them with the back end's answer, headers and body
    Show(OfFlow<Which>),
    /// Write the exact bytes of one's body
    Download(OfFlow<Download>),
    /// Print them whole, one on each line of JSON
    Export(OfFlow<Which>),
    /// Send what export wrote through the flow
    Import(Import),
    /// Send them through the flow again, corrected or as they are, with attempts and expiry reset
    Replay(OfFlow<Again>),
    /// Delete them for good
    Delete(OfFlow<Change>),
}

pub async fn run(args: DeadLetters, client: &Arc<AdminClient>, format: Format) -> anyhow::Result<ExitCode> {
    let of = async |flow: &str| Monitor::of_flow(client, format, flow, Scope::DeadLetters, "dead letter").await;
    match args.command {
        Command::List(it) => of(&it.flow).await?.list(it.rest).await,
        Command::Show(it) => of(&it.flow).await?.show(it.rest).await,
        Command::Export(it) => of(&it.flow).await?.export(it.rest).await,
        Command::Download(it) => of(&it.flow).await?.download(it.rest).await,
        Command::Import(it) => send::import(it, client, format).await,
        Command::Replay(it) => of(&it.flow).await?.again(it.rest, ["replay", "replayed"]).await,
        Command::Delete(it) => of(&it.flow).await?.change(it.rest, Action::Delete, ["delete", "deleted"]).await,
    }
}
