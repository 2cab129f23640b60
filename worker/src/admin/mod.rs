//! The worker's side of `weir status`, `weir dead-letters` and the like: one request, answered as a stream.
//!
//! A pod serves it on a loopback port, `weir run` on a Unix socket, and a command with `-f` calls it directly.

mod causes;
mod entry;
mod exported;
mod handle;
mod held;
mod mask;
mod passing;
mod ping;
mod protocol;
mod pulse;
mod select;
mod send;
mod serve;
mod stop;
pub(crate) mod store;
mod trace;
mod work;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Context;
pub use causes::Causes;
use futures::Stream;
pub use handle::Handle;
pub(crate) use held::waiting_entry;
pub(crate) use ping::{Identity, Ping, network_cure, stages};
pub use protocol::*;
pub use pulse::Pulse;
pub(crate) use pulse::prefetched;
pub use send::Parcel;
pub use serve::{Socket, respond, routes, sockets};
pub use stop::{Stoppable, stop};
use tokio::sync::mpsc;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
pub(crate) use work::Work;

use crate::{Flow, protocols::brokers};

/// A reader that has stopped, such as a pager, must not keep messages out of their queue for ever.
const READER_PATIENCE: Duration = Duration::from_secs(300);

/// How a job fails whose caller has stopped it, or has gone.
pub const STOPPED: &str = "the command was stopped";

/// Answers requests. Work goes on after its reader has gone, until it has put everything back.
#[derive(Clone, Default)]
pub struct Responder(TaskTracker);

impl Responder {
    pub fn answer(&self, flow: Arc<Flow>, request: Request) -> impl Stream<Item = Answer> + Send + use<> {
        let (out, mut answers) = mpsc::channel(16);
        self.0.spawn(async move {
            let out = Output { answers: out, stopped: CancellationToken::new() };
            let result = dispatch(&flow, request, &out).await;
            let _ = out.send(result.map_or_else(|error| Answer::Failed(format!("{error:#}")), |()| Answer::End)).await;
        });
        futures::stream::poll_fn(move |context| answers.poll_recv(context))
    }

    pub async fn close(&self) {
        self.0.close();
        self.0.wait().await;
    }
}

/// Where the answers to one request go.
pub(crate) struct Output {
    answers: mpsc::Sender<Answer>,
    stopped: CancellationToken,
}

impl Output {
    /// For work whose answers nobody reads.
    pub fn discarding() -> Self {
        let (out, mut answers) = mpsc::channel(16);
        tokio::spawn(async move { while answers.recv().await.is_some() {} });
        Self { answers: out, stopped: CancellationToken::new() }
    }

    pub async fn send(&self, answer: Answer) -> anyhow::Result<()> {
        self.answers.send_timeout(answer, READER_PATIENCE).await.ok().context(STOPPED)
    }

    pub async fn note(&self, note: impl Into<String>) -> anyhow::Result<()> {
        self.send(Answer::Note(note.into())).await
    }

    /// Fails as soon as the reader has gone, or has stopped the job.
    pub async fn unless_gone<T>(&self, wait: impl Future<Output = T>) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            () = self.answers.closed() => anyhow::bail!(STOPPED),
            () = self.stopped.cancelled() => anyhow::bail!(STOPPED),
            result = wait => Ok(result),
        }
    }
}

async fn dispatch(flow: &Arc<Flow>, Request { who, ask, .. }: Request, out: &Output) -> anyhow::Result<()> {
    match ask {
        Ask::Pulse => out.send(Answer::Pulse(Pulse::of(flow).into())).await,
        Ask::CountDeadLetters { shared } => {
            let (count, batches) = (brokers::count_dead_letters(flow, shared).await?, store::dead_batches(flow).await?);
            out.send(Answer::Count(count.map(|count| count + batches))).await
        }
        Ask::CountOthersRetries { total } => {
            out.send(Answer::Count(brokers::count_others_retries(flow, total).await)).await
        }
        Ask::Queues => {
            out.unless_gone(brokers::queues_in_use(flow, out)).await??;
            for queue in flow.adapters.queues(flow).await? {
                out.send(Answer::Queue(queue)).await?;
            }
            Ok(())
        }
        Ask::OwnQueues { broker, sources } => brokers::unused_queues(flow, &broker, &sources, out).await,
        Ask::DeleteQueue { broker, name, dry_run } => brokers::delete_queue(flow, &broker, &name, dry_run, &who).await,
        Ask::Ping { broker, queues, fresh } => brokers::ping(flow, &broker, &queues, fresh, out).await,
        Ask::PingFlow => ping::ping_flow(flow, out).await,
        Ask::Job(place, job) => run_job(flow, &place, job, &who, out).await,
        Ask::Stop(name) => {
            stop(&name);
            Ok(())
        }
        Ask::Send(parcels) => send::run(flow, parcels, &who, out).await,
        Ask::Trace(query) => trace::run(flow, query, &who, out).await,
        Ask::SetValue { store, id, value } => store::set_value(flow, &store, &id, value, &who).await,
        Ask::Counters { set } => store::counters(flow, set, &who, out).await,
        Ask::Stores => {
            for summary in store::of(flow)?.stores().await? {
                out.send(Answer::Store(summary)).await?;
            }
            Ok(())
        }
        Ask::Search(query) => out.send(Answer::Log(flow.observer.search(&query).await?)).await,
        Ask::History { flow: name, id } => match flow.observer.history(&name, &id).await? {
            Some(history) => out.send(Answer::History(history.into())).await,
            None => Ok(()),
        },
    }
}

async fn run_job(flow: &Flow, place: &Scope, job: Job, who: &str, out: &Output) -> anyhow::Result<()> {
    let (name, action) = (&flow.plan.name, job.action);
    let _stoppable = job.name.as_deref().map(|name| Stoppable::new(name, &out.stopped));
    let correction = job.correction.as_ref().map(|correction| correction.summary());
    let mut work = Work::new(flow, job, out)?;
    // Before as well as after, so that a change that is killed halfway is in the log too.
    if work.changes() {
        let among = work.job.select.among.as_ref().map(BTreeSet::len);
        // Even masked, a back end's words belong in no log.
        let cause = work.job.select.cause.clone().map(|why| Why { answer: String::new(), ..why });
        let select = serde_json::to_string(&Selection { among: None, cause, ..work.job.select.clone() })?;
        tracing::info!(flow = name, who, ?action, ?place, select, among, correction, "a person changes messages");
        if action == Action::Retry {
            flow.runner.gate.outages.probe_now(jiff::Timestamp::now());
        }
    }
    let result = match place {
        Scope::Held => held::run(flow, &mut work).await,
        Scope::Passing(name) => passing::run(flow, name, &mut work).await,
        Scope::Store(name) => store::entries(flow, name, None, &mut work).await,
        Scope::DeadLetters | Scope::Waiting => store::with_batches(flow, place, &mut work).await,
    };
    if work.changes() {
        let (changed, error) = (work.tally.changed, result.as_ref().err().map(ToString::to_string));
        tracing::info!(flow = name, who, ?action, ?place, changed, correction, error, "a person has changed messages");
    }
    work.finish().await?;
    result
}
