//! `weir trace`.

use std::{num::NonZeroUsize, process::ExitCode, sync::Arc};

use futures::TryStreamExt;
use weir_worker::admin::{Answer, TraceQuery};

use super::output::{self, Format, plural, print};
use crate::{client::AdminClient, trace_text};

#[derive(clap::Args)]
pub struct Trace {
    /// The flow's name
    flow: String,
    /// Wait for the message with this ID
    id: Option<String>,
    /// How many attempts to show; by default 3, or 1 with an ID
    #[arg(long, value_name = "N")]
    count: Option<NonZeroUsize>,
}

pub async fn run(args: Trace, client: &Arc<AdminClient>, format: Format) -> anyhow::Result<ExitCode> {
    let count = args.count.map_or(if args.id.is_some() { 1 } else { 3 }, NonZeroUsize::get);
    let mut answers = client.trace(&client.flow(&args.flow).await?, TraceQuery { id: args.id, count }).await?;
    output::note(format!("waiting for the next {}; Ctrl-C stops", plural(count as u64, "attempt")));
    while let Some(answer) = answers.try_next().await? {
        match (answer, format) {
            (Answer::Trace(it), Format::Text) => print(trace_text::of(&it.trace, &format!("on {}", it.worker)))?,
            (Answer::Trace(it), Format::Json) => print(output::to_json(&it)?)?,
            (Answer::Note(text), _) => output::note(format!("note: {text}")),
            _ => {}
        }
    }
    Ok(ExitCode::SUCCESS)
}
