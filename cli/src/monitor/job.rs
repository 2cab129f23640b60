//! What `dead-letters`, `retries` and `store` share: listing messages, and changing them.

use std::{collections::BTreeSet, process::ExitCode, sync::Arc};

use futures::TryStreamExt;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;
use weir_worker::admin::{Action, Answer, Cause, Entry, Handle, Job, Scope, Tally};

use super::{
    choice::{Change, Consent, Which},
    listing::print_causes,
    output::{self, Format, List, note, or_dash, plural, time},
};
use crate::client::{AdminClient, Flow};

/// The name under which Ctrl-C stops the change in progress.
pub const CHANGE: &str = "change";

pub struct Monitor<'a> {
    pub client: &'a Arc<AdminClient>,
    pub format: Format,
    pub flow: Flow,
    pub place: Scope,
    /// What a message is called here, and whose it is: `dead letter`, `of orders`.
    pub noun: &'static str,
    pub whose: String,
}

#[derive(Default)]
pub struct Outcome {
    pub tally: Tally,
    pub causes: Vec<Cause>,
    pub failure: Option<anyhow::Error>,
}

impl Outcome {
    fn handles(self) -> BTreeSet<Handle> {
        self.causes.into_iter().flat_map(|cause| cause.handles).collect()
    }
}

impl<'a> Monitor<'a> {
    pub async fn of_flow(
        client: &'a Arc<AdminClient>,
        format: Format,
        flow: &str,
        place: Scope,
        noun: &'static str,
    ) -> anyhow::Result<Self> {
        Ok(Self { client, format, flow: client.flow(flow).await?, place, noun, whose: format!("of {flow}") })
    }

    pub async fn show(&self, which: Which) -> anyhow::Result<ExitCode> {
        let job = which.explicit()?.job(Action::Show);
        let mut list = List::new(self.format, &[]);
        let text = self.format == Format::Text;
        let outcome =
            self.run(&job, |entry| if text { print_whole(entry) } else { list.item(entry, Vec::new) }).await?;
        list.finish()?;
        self.judge(&job, outcome)
    }

    pub async fn export(&self, which: Which) -> anyhow::Result<ExitCode> {
        let job = which.job(Action::Export);
        let outcome = self.run(&job, |entry| output::print(output::to_json(entry)?)).await?;
        note(format!("exported {}", self.these(outcome.tally.matched)));
        self.judge(&job, outcome)
    }

    /// `verbs` are what is asked and what is reported: replay, replayed.
    pub async fn change(&self, change: Change, action: Action, verbs: [&str; 2]) -> anyhow::Result<ExitCode> {
        let Change { which, rate, consent } = change;
        self.carry_out(Job { rate, ..which.explicit()?.job(action) }, consent, verbs).await
    }

    pub async fn carry_out(&self, mut job: Job, consent: Consent, verbs: [&str; 2]) -> anyhow::Result<ExitCode> {
        let (Consent { yes, dry_run }, [verb, done]) = (consent, verbs);
        if dry_run || !yes {
            let preview = self.run(&Job { dry_run: true, with_handles: !dry_run, ..job.clone() }, |_| Ok(())).await?;
            let matched = preview.tally.matched;
            if preview.failure.is_some() {
                return self.judge(&job, preview);
            }
            if self.format == Format::Text {
                print_causes(&preview.causes, &self.place)?;
            }
            if dry_run || matched == 0 {
                self.report(&preview, dry_run, format!("would {verb} {}", self.these(matched)))?;
                return self.judge(&job, preview);
            }
            output::confirm(format!("{verb} {}?", self.these(matched))).await?;
            // Not those that arrive, or fail anew, while the question stands.
            job.select.among = Some(preview.handles());
        } else if self.place == Scope::Waiting && !job.select.is_exact() && !job.force {
            // Waiting messages move, and a change follows only those that it knows.
            let preview = self.run(&Job { dry_run: true, with_handles: true, ..job.clone() }, |_| Ok(())).await?;
            job.select.among = (preview.failure.is_none() && preview.tally.matched > 0).then(|| preview.handles());
        }
        job.name = Some(CHANGE.to_owned());
        let mut outcome = self.run(&job, |_| Ok(())).await?;
        let Tally { matched, changed, .. } = outcome.tally;
        if changed > 0 || outcome.failure.is_none() {
            self.report(&outcome, false, format!("{done} {}", self.these(changed)))?;
        }
        let chosen = job.select.among.as_ref().map_or(0, |among| among.len() as u64);
        if chosen > matched && outcome.failure.is_none() {
            note(format!("note: no longer there: {}", self.these(chosen - matched)));
        }
        if changed < matched {
            let (left, cause) = (self.these(matched - changed), "someone else, or the flow, may have got there first");
            outcome.failure.get_or_insert(anyhow::anyhow!("could not {verb} {left}: {cause}"));
        }
        self.judge(&job, outcome)
    }

    fn report(&self, Outcome { tally, causes, .. }: &Outcome, dry_run: bool, text: String) -> anyhow::Result<()> {
        if self.format == Format::Text {
            return output::print(output::one_line(&text));
        }
        output::json(&json!({"dryRun": dry_run, "matched": tally.matched, "changed": tally.changed, "causes": causes}))
    }

    pub fn these(&self, count: u64) -> String {
        format!("{} {}", plural(count, self.noun), self.whose)
    }

    pub fn judge(&self, job: &Job, outcome: Outcome) -> anyhow::Result<ExitCode> {
        let missing = job.select.ids.difference(&outcome.tally.found);
        let missing = missing.map(|id| format!("there is no {} {id} {}", self.noun, self.whose));
        outcome.failure.map_or_else(|| Ok(super::verdict(missing)), Err)
    }

    /// Fails only if `each` does; a failure of the job is in the outcome, with how far it got.
    pub async fn run(&self, job: &Job, mut each: impl FnMut(&Entry) -> anyhow::Result<()>) -> anyhow::Result<Outcome> {
        // Printed entries are their own sign of progress.
        let prints = matches!(job.action, Action::List | Action::Show);
        let bar = if prints { ProgressBar::hidden() } else { ProgressBar::no_length() };
        let style = ProgressStyle::with_template("{bar:30} {human_pos}/{human_len} seen, {msg} ({eta} left)")?;
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        let (mut answers, mut outcome) =
            (self.client.job(&self.flow, self.place.clone(), job.clone()), Outcome::default());
        while let Some(answer) = answers.try_next().await.transpose() {
            match answer {
                Ok(Answer::Entry(entry)) => each(&entry)?,
                Ok(Answer::Cause(cause)) => outcome.causes.push(cause),
                Ok(Answer::Tally(tally)) => outcome.tally = tally,
                Ok(Answer::Note(text) | Answer::Hint(text) | Answer::Risk(text)) => {
                    bar.suspend(|| note(format!("note: {text}")))
                }
                Ok(Answer::Progress(tally)) => {
                    bar.set_length(tally.total.unwrap_or(tally.seen));
                    bar.set_position(tally.seen);
                    let (count, what) = if job.action.changes() && !job.dry_run {
                        (tally.changed, "done")
                    } else {
                        (tally.matched, "match")
                    };
                    bar.set_message(format!("{count} {what}"));
                }
                Ok(_) => {}
                Err(error) => outcome.failure = Some(error),
            }
        }
        Ok(outcome)
    }
}

pub fn print_whole(entry: &Entry) -> anyhow::Result<()> {
    let facts = [
        ("ID", entry.id.clone()),
        ("Where", entry.place.clone()),
        ("State", entry.state.clone()),
        ("Written", time(entry.written)),
        ("Failed", time(entry.failed_at)),
        ("Next retry", time(entry.due)),
        ("Attempts", entry.attempts.to_string()),
        ("Step", entry.step.clone()),
        ("Error", entry.error.clone()),
        ("Bytes", or_dash(entry.size)),
    ];
    output::facts("", facts)?;
    if !entry.answer.is_empty() {
        output::print(format!("Answer:\n  {}", output::lines(&entry.answer).replace('\n', "\n  ")))?;
    }
    if let Some(headers) = entry.headers.as_ref().filter(|headers| !headers.is_empty()) {
        output::print("Headers:")?;
        let text = |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        output::facts("  ", headers.iter().map(|(name, value)| (name, text(value))))?;
    }
    output::print(match (&entry.body, &entry.body_base64) {
        (Some(body), _) => format!("Body:\n{}\n", output::lines(body)),
        (None, Some(body)) => format!("Body, in base64:\n{body}\n"),
        (None, None) => "The broker does not show the body of a scheduled message.\n".to_owned(),
    })
}
