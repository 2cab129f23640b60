//! Lists of messages, whole or in pages, and their groups.

use std::process::ExitCode;

use weir_worker::admin::{Action, Cause, Entry, Job, Scope};

use super::{
    choice::Listing,
    job::{Monitor, Outcome},
    output::{self, Format, List, Table, note, time},
};

const PAGE: u64 = 100;

impl Monitor<'_> {
    pub async fn list(&self, Listing { which, by_error, page }: Listing) -> anyhow::Result<ExitCode> {
        let mut job = which.job(if by_error { Action::Count } else { Action::List });
        if let Some(page) = page {
            job.select.offset = (page - 1).saturating_mul(*job.select.limit.get_or_insert(PAGE));
        }
        let (when, time_of): (_, fn(&Entry) -> _) = match self.place {
            Scope::DeadLetters => ("FAILED", |entry| entry.failed_at),
            Scope::Store(_) => ("WRITTEN", |entry| entry.written),
            _ => ("NEXT RETRY", |entry| entry.due),
        };
        // The ID of a file or a mail says nothing to a person.
        let with_place = self.flow.spec.from.is_pulled() && !matches!(self.place, Scope::Store(_));
        let headings = ["ID", "HANDLE", "STATE", when, "ATTEMPTS", "STEP", "ERROR", "WHERE"];
        let columns = headings.len() - usize::from(!with_place);
        let mut list = List::new(self.format, &headings[..columns]);
        let row = |it: &Entry| {
            let (id, state, step, error) = (it.id.clone(), it.state.clone(), it.step.clone(), it.error.clone());
            let (handle, attempts) = (it.handle.to_string(), it.attempts.to_string());
            [id, handle, state, time(time_of(it)), attempts, step, error, it.place.clone()][..columns].to_vec()
        };
        let print = |entry: &Entry| list.item(entry, || row(entry));
        let is_moving = self.place == Scope::Waiting && !self.flow.spec.is_ordered();
        let outcome = match page {
            Some(_) if is_moving => self.page_by_id(&job, print).await?,
            _ => self.run(&job, print).await?,
        };
        if by_error && self.format == Format::Json {
            output::json(&outcome.causes)?;
        } else {
            list.finish()?;
        }
        let matched = outcome.tally.matched;
        if self.format == Format::Text && outcome.failure.is_none() {
            // Under a long list, this is what stays on the screen.
            if by_error || matched > 20 && page.is_none() {
                if !by_error {
                    output::print("")?;
                }
                print_causes(&outcome.causes, &self.place)?;
            }
            note(match page {
                _ if by_error || job.select.limit != Some(matched) => self.these(matched),
                Some(page) => {
                    format!("{}; --page {} has the next, if any", self.these(matched), page.saturating_add(1))
                }
                None => format!("the first {}; --page goes through all", self.these(matched)),
            });
        }
        self.judge(&job, outcome)
    }

    /// For messages that change places all the time, so that a queue's order would put one on two pages.
    async fn page_by_id(&self, job: &Job, each: impl FnMut(&Entry) -> anyhow::Result<()>) -> anyhow::Result<Outcome> {
        let (mut whole, mut entries) = (job.clone(), Vec::new());
        (whole.select.offset, whole.select.limit) = (0, None);
        let collect = |entry: &Entry| {
            entries.push(entry.clone());
            Ok(())
        };
        let mut outcome = self.run(&whole, collect).await?;
        entries.sort_by(|a, b| (&a.id, a.handle).cmp(&(&b.id, b.handle)));
        let mut page = entries.iter().skip(job.select.offset as usize).take(job.select.limit.unwrap_or(PAGE) as usize);
        outcome.tally.matched = page.len() as u64;
        page.try_for_each(each).map(|()| outcome)
    }
}

pub fn print_causes(causes: &[Cause], place: &Scope) -> anyhow::Result<()> {
    let [first, last] = if *place == Scope::Waiting { ["FIRST DUE", "LAST DUE"] } else { ["FIRST", "LAST"] };
    let mut table = Table::new(&["COUNT", first, last, "STEP", "ERROR"]);
    for Cause { why, count, first, last, .. } in causes {
        let error = if why.answer.is_empty() { why.error.clone() } else { format!("{}: {}", why.error, why.answer) };
        table.row(vec![count.to_string(), time(*first), time(*last), why.step.clone(), error])?;
    }
    table.finish()
}
