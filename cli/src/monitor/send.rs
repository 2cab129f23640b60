//! `weir send` and `weir dead-letters import`.

use std::{
    io::{self, BufRead, BufReader, IsTerminal},
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, bail};
use serde_json::json;
use weir_engine::{correction::NewBody, message::Message};
use weir_worker::admin::Entry;

use super::{
    choice::Consent,
    content::{self, Content},
    job::print_whole,
    output::{self, Format, note, plural},
};
use crate::client::{AdminClient, Sent};

#[derive(clap::Args)]
pub struct Send {
    /// The flow's name
    flow: String,
    #[command(flatten)]
    content: Content,
    /// The body, as text; with neither this nor --body, what is piped in
    #[arg(long, conflicts_with = "body", allow_hyphen_values = true)]
    text: Option<String>,
    /// The message's ID; by default, a new one
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: Option<String>,
}

#[derive(clap::Args)]
pub struct Import {
    /// The flow's name
    flow: String,
    /// What export wrote, or - for the standard input
    file: PathBuf,
    #[command(flatten)]
    consent: Consent,
}

pub async fn run(args: Send, client: &Arc<AdminClient>, format: Format) -> anyhow::Result<ExitCode> {
    let Send { flow, mut content, text, id } = args;
    let flow = client.flow(&flow).await?;
    if text.is_none() && !io::stdin().is_terminal() {
        content.body.get_or_insert_with(|| "-".into());
    }
    let mut content = content.read()?;
    content.body = content.body.or(text.map(NewBody::Text));
    content.headers.extend(id.map(|id| ("JMSMessageID".to_owned(), id.into())));
    let sent = client.send(&flow, vec![content.message().map_err(anyhow::Error::msg)?]).await;
    let done = sent.ids.first().map(|id| format!("sent message {id} to {}", flow.name()));
    report(&sent, format, done)?;
    sent.error.map_or(Ok(ExitCode::SUCCESS), |error| bail!(error))
}

pub async fn import(args: Import, client: &Arc<AdminClient>, format: Format) -> anyhow::Result<ExitCode> {
    let (flow, messages) = (client.flow(&args.flow).await?, read_export(&args.file)?);
    let (all, Consent { yes, dry_run }) = (messages.len(), args.consent);
    let these = |count: usize| format!("{} through {}", plural(count as u64, "message"), flow.name());
    if dry_run {
        match format {
            Format::Text => output::print(format!("would send {}", these(all)))?,
            Format::Json => output::json(&json!({"dryRun": true, "matched": all}))?,
        }
        return Ok(ExitCode::SUCCESS);
    }
    if !yes && all > 0 {
        output::confirm(format!("send {}?", these(all))).await?;
    }
    let sent = client.send(&flow, messages).await;
    report(&sent, format, Some(format!("sent {}", these(sent.ids.len()))))?;
    match sent.error {
        Some(error) => bail!("stopped at message {} of {all}: {error}", sent.ids.len() + 1),
        None => Ok(ExitCode::SUCCESS),
    }
}

/// All of it, so that a damaged line is found before any message is sent.
fn read_export(path: &Path) -> anyhow::Result<Vec<Message>> {
    let mut messages = Vec::new();
    for (index, line) in BufReader::new(content::open(path)?).lines().enumerate() {
        let place = || format!("nothing was sent: line {} of {}", index + 1, path.display());
        let damaged = || format!("{} is not as export writes it", place());
        let line = line.with_context(damaged)?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.is_empty() {
            let entry: Entry = serde_json::from_str(line).with_context(damaged)?;
            messages.push(entry.into_message().with_context(place)?);
        }
    }
    Ok(messages)
}

fn report(sent: &Sent, format: Format, done: Option<String>) -> anyhow::Result<()> {
    sent.notes.iter().for_each(|text| note(format!("note: {text}")));
    if format == Format::Json {
        return output::json(sent);
    }
    sent.answers.iter().try_for_each(print_whole)?;
    done.iter().try_for_each(|done| output::print(output::one_line(done)))
}
