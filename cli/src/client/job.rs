//! A job of the queue monitor, across the workers that have a part in it.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use tokio::{sync::mpsc, task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;
use weir_worker::admin::{Action, Answer, Ask, Cause, Causes, Entry, Job, STOPPED, Scope, Stoppable, Tally};

use super::{
    AdminClient, Answers, Flow, UNSEEN, Worker,
    moving::{Sighted, Watch},
};

/// How often a change goes through the places, for chosen messages that were on their way between two.
const MOST_ROUNDS: usize = 5;
/// A request to stop can overtake the job that it is meant for.
const STOP_AGAIN: Duration = Duration::from_millis(500);

impl AdminClient {
    /// Answers as one worker would: entries, notes and progress, then the causes and one tally.
    /// [`weir_worker::admin::stop`] with the job's name ends it early.
    pub fn job(self: &Arc<Self>, flow: &Flow, place: Scope, job: Job) -> Answers {
        let ((out, mut answers), stopped) = (mpsc::channel(16), CancellationToken::new());
        let stoppable = job.name.as_deref().map(|name| Stoppable::new(name, &stopped));
        let mut run = Run { client: self.clone(), flow: flow.clone(), job, stopped, sum: Sum::default(), out };
        let mut work = JoinSet::new();
        work.spawn(async move {
            let result = run.visit(place).await;
            drop(stoppable);
            let causes = run.sum.causes.into_sorted().into_iter().map(Answer::Cause);
            for answer in causes.chain([Answer::Tally(run.sum.tally)]).map(Ok).chain(result.err().map(Err)) {
                let _ = run.out.send(answer).await;
            }
        });
        // Dropping the answers ends the work.
        stream::poll_fn(move |context| answers.poll_recv(context)).inspect(move |_| _ = &work).boxed()
    }
}

struct Run {
    client: Arc<AdminClient>,
    flow: Flow,
    job: Job,
    stopped: CancellationToken,
    sum: Sum,
    out: mpsc::Sender<anyhow::Result<Answer>>,
}

#[derive(Default)]
struct Sum {
    tally: Tally,
    causes: Causes,
    notes: BTreeSet<String>,
    sighted: Sighted,
}

impl Run {
    async fn visit(&mut self, place: Scope) -> anyhow::Result<()> {
        let first = self.stopped.run_until_cancelled(self.client.worker(&self.flow)).await.context(STOPPED)??;
        if place != Scope::Waiting {
            return self.part(&first, place, self.job.clone()).await;
        }
        let mut workers = Vec::new();
        if self.flow.unseen {
            self.out.send(Ok(Answer::Note(UNSEEN.to_owned()))).await?;
        } else if self.flow.spec.retries() {
            workers = self.client.workers(&self.flow).await?;
        }
        // Workers last, or one that is hurried there and fails again would be met once more at the source.
        let held = workers.iter().map(|worker| (worker, Scope::Held));
        let parts: Vec<_> = [(&first, place)].into_iter().chain(held).collect();
        if self.job.action.changes() && !self.job.dry_run {
            self.change_waiting(&parts).await
        } else {
            self.look_at_waiting(&parts, &workers).await
        }
    }

    async fn change_waiting(&mut self, parts: &[(&Worker, Scope)]) -> anyhow::Result<()> {
        let rounds = if self.job.select.among.is_some() { MOST_ROUNDS } else { 1 };
        for (worker, place) in parts.iter().cycle().take(rounds * parts.len()) {
            let mut job = Job { with_handles: self.job.with_handles || rounds > 1, ..self.job.clone() };
            job.select.limit = job.select.limit.map(|limit| limit.saturating_sub(self.sum.tally.matched));
            if job.select.limit == Some(0) || job.select.among.as_ref().is_some_and(BTreeSet::is_empty) {
                break;
            }
            self.part(worker, place.clone(), job).await?;
        }
        Ok(())
    }

    /// A message that moves may be seen in several places, or only while it passes through a worker.
    async fn look_at_waiting(&mut self, parts: &[(&Worker, Scope)], workers: &[Worker]) -> anyhow::Result<()> {
        let mut job = Job { one_by_one: true, name: None, ..self.job.clone() };
        job.select.limit = job.select.limit.map(|limit| limit.saturating_add(job.select.offset));
        job.select.offset = 0;
        let mut watches = Vec::new();
        for worker in workers {
            watches.push(Watch::begin(&self.client, worker, job.clone()).await?);
        }
        for (worker, place) in parts {
            if !self.has_enough() {
                self.part(worker, place.clone(), job.clone()).await?;
            }
        }
        let client = self.client.clone();
        let passed = futures::future::try_join_all(watches.into_iter().map(|watch| watch.end(&client))).await?;
        for (entry, cause) in passed.into_iter().flatten() {
            self.sight(entry, cause, false).await?;
        }
        Ok(())
    }

    fn has_enough(&self) -> bool {
        self.job.select.limit.is_some_and(|limit| self.sum.tally.matched >= limit)
    }

    async fn sight(&mut self, entry: Box<Entry>, cause: Cause, at_source: bool) -> anyhow::Result<()> {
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

    async fn part(&mut self, worker: &Worker, place: Scope, job: Job) -> anyhow::Result<()> {
        ensure!(!self.stopped.is_cancelled(), STOPPED);
        let (client, stopped, name) = (self.client.clone(), self.stopped.clone(), unique_name());
        let (at_source, one_by_one) = (place != Scope::Held, job.one_by_one);
        let answers = client.ask(worker, Ask::Job(place, Job { name: Some(name.clone()), ..job })).await?;
        tokio::select! {
            result = self.add_up(answers, at_source, one_by_one) => result,
            never = pass_on_stop(&client, worker, &name, &stopped) => match never {},
        }
    }

    async fn add_up(&mut self, mut answers: Answers, at_source: bool, one_by_one: bool) -> anyhow::Result<()> {
        let before = self.sum.tally.clone();
        while let Some(answer) = answers.try_next().await? {
            match answer {
                Answer::Sighting(entry, cause) => self.sight(entry, cause, at_source).await?,
                Answer::Cause(mut cause) => {
                    if let Some(among) = &mut self.job.select.among {
                        cause.handles.iter().for_each(|handle| _ = among.remove(handle));
                    }
                    cause.handles.retain(|_| self.job.with_handles);
                    self.sum.causes.add(cause);
                }
                Answer::Tally(tally) => self.sum.update(&before, tally, one_by_one),
                Answer::Progress(tally) => {
                    self.sum.update(&before, tally, one_by_one);
                    self.out.send(Ok(Answer::Progress(self.sum.tally.clone()))).await?;
                }
                Answer::Note(text) if self.sum.notes.contains(&text) => {}
                answer => {
                    if let Answer::Note(text) = &answer {
                        self.sum.notes.insert(text.clone());
                    }
                    self.out.send(Ok(answer)).await?;
                }
            }
        }
        Ok(())
    }
}

impl Sum {
    /// `before` is the sum of the earlier parts. Matches that come one by one are counted as they come.
    fn update(&mut self, before: &Tally, part: Tally, one_by_one: bool) {
        self.tally = Tally {
            total: part.total.map(|total| before.seen + total),
            seen: before.seen + part.seen,
            matched: if one_by_one { self.tally.matched } else { before.matched + part.matched },
            changed: before.changed + part.changed,
            found: &self.tally.found | &part.found,
        };
    }
}

async fn pass_on_stop(client: &AdminClient, worker: &Worker, name: &str, stopped: &CancellationToken) -> Infallible {
    stopped.cancelled().await;
    loop {
        let _ = client.all(worker, Ask::Stop(name.to_owned())).await;
        sleep(STOP_AGAIN).await;
    }
}

/// A name for a job that no other caller's has.
pub(super) fn unique_name() -> String {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    format!("{}-{}-{}", Timestamp::now().as_nanosecond(), std::process::id(), NEXT.fetch_add(1, Relaxed))
}
