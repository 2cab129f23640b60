//! A job of the queue monitor, across the workers that have a part in it.

mod waiting;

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
use weir_worker::admin::{Answer, Ask, Causes, Job, STOPPED, Scope, Stoppable, Tally};

use super::{AdminClient, Answers, Flow, Worker, moving::Sighted};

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
        self.visit_waiting(first).await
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
                Answer::Tally(tally) => {
                    self.job.select.among.iter_mut().for_each(|among| among.extend(&tally.moved_on));
                    self.sum.update(&before, tally, one_by_one);
                }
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
            found: if one_by_one { &self.tally.found | &part.found } else { &before.found | &part.found },
            moved_on: Vec::new(),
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
