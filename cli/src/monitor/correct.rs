//! One message's body: downloading it, and replaying or retrying the message with a correction.

use std::{
    fs,
    io::{self, IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, bail, ensure};
use futures::TryStreamExt;
use serde_json::Value as Json;
use weir_engine::correction::Correction;
use weir_worker::admin::{Action, Answer, Entry, Job};

use super::{
    Misuse,
    choice::{Change, Which},
    content::Content,
    editor::Draft,
    job::Monitor,
    output::{note, plural},
};

#[derive(clap::Args)]
pub struct Again {
    #[command(flatten)]
    change: Change,
    #[command(flatten, next_help_heading = "Correction")]
    content: Content,
    /// Edit the body in $VISUAL or $EDITOR
    #[arg(long, conflicts_with = "body")]
    edit: bool,
    /// Remove this header
    #[arg(long, value_name = "NAME")]
    remove_header: Vec<String>,
}

#[derive(clap::Args)]
pub struct Download {
    #[command(flatten)]
    which: Which,
    /// Write it to this file, instead of the standard output
    #[arg(long, value_name = "FILE")]
    to: Option<PathBuf>,
}

impl Monitor<'_> {
    /// Replays or retries, with a correction if there is one.
    pub async fn again(&self, args: Again, verbs: [&str; 2]) -> anyhow::Result<ExitCode> {
        let Again { change, content, edit, remove_header } = args;
        let Change { which, rate, consent } = change;
        let mut job = Job { rate, ..which.explicit()?.job(Action::Retry) };
        let mut correction = content.read()?;
        correction.headers.extend(remove_header.into_iter().map(|name| (name, Json::Null)));
        if !edit && correction == Correction::default() {
            return self.carry_out(job, consent, verbs).await;
        }
        let mut draft = None;
        if edit || correction.body.is_some() {
            let entry = self.only(&job, if edit { Action::Show } else { Action::List }).await?;
            (job.select.among, job.select.limit) = (Some([entry.handle].into()), Some(1));
            draft = edit.then(|| Draft::of(&entry)).transpose()?;
        }
        let [verb, done] = [format!("correct and {}", verbs[0]), format!("corrected and {}", verbs[1])];
        let is_dry = consent.dry_run;
        let correcting = async {
            if let Some(draft) = &draft {
                correction.body = draft.edit().await?;
                ensure!(correction != Correction::default(), "nothing was changed: the body is as it was");
            }
            self.carry_out(Job { correction: Some(correction.into()), ..job }, consent, [&verb, &done]).await
        };
        let result = correcting.await;
        let is_used = !is_dry && result.as_ref().is_ok_and(|code| *code == ExitCode::SUCCESS);
        match draft {
            Some(draft) if !is_used && draft.is_changed() => note(format!("your text is in {}", draft.path.display())),
            Some(draft) => draft.discard(),
            None => {}
        }
        result
    }

    pub async fn download(&self, Download { which, to }: Download) -> anyhow::Result<ExitCode> {
        if to.is_none() && io::stdout().is_terminal() {
            return Err(Misuse("the bytes could steer the terminal; add --to FILE, or redirect them").into());
        }
        let bytes = self.only(&which.explicit()?.job(Action::Show), Action::Show).await?.bytes()?;
        match to {
            Some(path) => {
                fs::write(&path, &bytes).with_context(|| format!("cannot write {}", path.display()))?;
                note(format!("wrote {} to {}", plural(bytes.len() as u64, "byte"), path.display()));
            }
            None => io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush())?,
        }
        Ok(ExitCode::SUCCESS)
    }

    /// The one message that the job selects.
    async fn only(&self, job: &Job, action: Action) -> anyhow::Result<Entry> {
        let mut look = Job { action, rate: None, ..job.clone() };
        look.select.limit = Some(look.select.limit.unwrap_or(2).min(2));
        let (mut answers, mut entries) = (self.client.job(&self.flow, self.place.clone(), look), Vec::new());
        while let Some(answer) = answers.try_next().await? {
            match answer {
                Answer::Entry(entry) => entries.push(*entry),
                Answer::Note(text) | Answer::Hint(text) | Answer::Risk(text) => note(format!("note: {text}")),
                _ => {}
            }
        }
        let Self { noun, whose, .. } = self;
        match (entries.pop(), entries.pop()) {
            (Some(entry), None) => Ok(entry),
            (None, _) => bail!("there is no such {noun} {whose}"),
            _ => bail!("a body is one message's, but more than one {noun} {whose} fits; name one by its handle"),
        }
    }
}
