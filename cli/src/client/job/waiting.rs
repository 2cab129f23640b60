//! A job on waiting messages, which move between their source and the workers while it runs.

use std::{collections::BTreeSet, time::Duration};

use anyhow::ensure;
use tokio::time::Instant;
use weir_worker::admin::{Action, Answer, Cause, Entry, Job, Scope, Selection};

use super::Run;
use crate::client::{UNSEEN, Worker, moving::Watch};

/// Of a job, since a broker's own counts and lists can leave out a message that is falling due.
const ROUNDS: usize = 3;
/// A look at more messages than this is too slow to repeat.
const MOST_LOOKED_AT_AGAIN: u64 = 20_000;
/// How long a change waits for a chosen message that is on its way, or is being tried.
const COMES_TO_REST: Duration = Duration::from_secs(10);

impl Run {
    pub(super) async fn visit_waiting(&mut self, first: Worker) -> anyhow::Result<()> {
        let mut workers = Vec::new();
        if self.flow.unseen {
            self.out.send(Ok(Answer::Note(UNSEEN.to_owned()))).await?;
        } else if self.flow.spec.retries() {
            workers = self.client.workers(&self.flow).await?;
        }
        // Workers last, or one that is hurried there and fails again would be met once more at the source.
        let mut parts = vec![(first, Scope::Waiting)];
        parts.extend(workers.iter().map(|worker| (worker.clone(), Scope::Held)));
        if self.changes() { self.change(&parts, &workers).await } else { self.look(&parts, &workers).await }
    }

    /// Goes round again for the messages that were chosen by ID or handle, and were between two places.
    async fn change(&mut self, parts: &[(Worker, Scope)], workers: &[Worker]) -> anyhow::Result<()> {
        let watched = if self.job.select.is_exact() { workers } else { &[] };
        let (mut rounds, mut deadline) = (0, None);
        loop {
            let watch = Watch::begin(&self.client, watched, &self.job).await?;
            for (worker, place) in parts {
                if self.has_enough() || self.job.select.among.as_ref().is_some_and(BTreeSet::is_empty) {
                    return Ok(());
                }
                let mut job = self.job.clone();
                job.with_handles |= job.select.among.is_some();
                job.select.limit = job.select.limit.map(|limit| limit - self.sum.tally.matched);
                self.part(worker, place.clone(), job).await?;
            }
            let (select, found) = (&mut self.job.select, &self.sum.tally.found);
            if select.among.is_none() {
                // An ID also selects those that have been changed already.
                select.ids.retain(|id| !found.contains(id));
            }
            if self.has_enough() || self.unmet() == 0 {
                return Ok(());
            }
            let passed = watch.end(&self.client).await?;
            let Selection { among, ids, .. } = &self.job.select;
            let is_missed = |entry: &Entry| match among {
                Some(among) => among.contains(&entry.handle),
                None => ids.contains(&entry.id) || ids.contains(&entry.handle.to_string()),
            };
            let missed = passed.iter().filter(|(entry, _)| is_missed(entry)).count();
            rounds += 1;
            if missed == 0 && (rounds >= ROUNDS || self.job.force) {
                return Ok(());
            }
            let is_late = *deadline.get_or_insert(Instant::now() + COMES_TO_REST) < Instant::now();
            ensure!(missed == 0 || !is_late, "{missed} stay unchanged, since they are being tried; run this again");
        }
    }

    /// How many of the messages that were chosen by ID or handle have not been met.
    fn unmet(&self) -> usize {
        let (Selection { among, ids, .. }, tally) = (&self.job.select, &self.sum.tally);
        match among {
            // A change takes out those that it has met.
            Some(among) if self.changes() => among.len(),
            Some(among) => among.len().saturating_sub(tally.matched as usize),
            None => ids.difference(&tally.found).count(),
        }
    }

    /// Looks again for as long as messages move and a look finds more, and once for a chosen one that was not found.
    async fn look(&mut self, parts: &[(Worker, Scope)], workers: &[Worker]) -> anyhow::Result<()> {
        let mut job = Job { one_by_one: true, ..self.job.clone() };
        job.select.limit = job.select.limit.map(|limit| limit.saturating_add(job.select.offset));
        job.select.offset = 0;
        for round in 0..ROUNDS {
            let (before, watch) = (self.sum.tally.matched, Watch::begin(&self.client, workers, &job).await?);
            for (worker, place) in parts {
                if !self.has_enough() {
                    self.part(worker, place.clone(), job.clone()).await?;
                }
            }
            let passed = watch.end(&self.client).await?;
            let moves = !passed.is_empty() && !self.flow.spec.is_ordered();
            for (entry, cause) in passed {
                self.sight(entry, cause, false).await?;
            }
            let may_lack = match self.job.select.is_exact() {
                true => round == 0 && self.unmet() > 0,
                false => moves && self.sum.tally.matched > before,
            };
            // With --force, each look may count as a delivery.
            if !may_lack || job.force || self.has_enough() || self.sum.tally.seen > MOST_LOOKED_AT_AGAIN {
                break;
            }
            self.sum.sighted.look_again();
        }
        Ok(())
    }

    fn changes(&self) -> bool {
        self.job.action.changes() && !self.job.dry_run
    }

    fn has_enough(&self) -> bool {
        self.job.select.limit.is_some_and(|limit| self.sum.tally.matched >= limit)
    }

    pub(super) async fn sight(&mut self, entry: Box<Entry>, cause: Cause, at_source: bool) -> anyhow::Result<()> {
        if self.has_enough() || !self.sum.sighted.is_new(&entry, at_source) {
            return Ok(());
        }
        let select = &mut self.job.select;
        if select.offset > 0 {
            select.offset -= 1;
            return Ok(());
        }
        self.sum.tally.matched += 1;
        let names = [entry.id.clone(), entry.handle.to_string()];
        self.sum.tally.found.extend(names.into_iter().filter(|name| select.ids.contains(name)));
        self.sum.causes.add(cause);
        if matches!(self.job.action, Action::List | Action::Show | Action::Export) {
            self.out.send(Ok(Answer::Entry(entry))).await?;
        }
        Ok(())
    }
}
