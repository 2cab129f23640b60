//! The next attempts of a flow, from whichever of its workers gets them.

use anyhow::{anyhow, ensure};
use futures::{
    StreamExt, TryStreamExt,
    future::{join_all, ready},
    stream,
};
use weir_worker::admin::{Answer, Ask, TraceQuery};

use super::{AdminClient, Answers, Flow, Worker};

impl AdminClient {
    /// Returns once the workers are watching. The answers are traces, and notes on workers that drop out.
    pub async fn trace(&self, flow: &Flow, query: TraceQuery) -> anyhow::Result<Answers> {
        let name = flow.name();
        ensure!(!flow.spec.suspend, "flow {name} is suspended, so no message will come");
        ensure!(!flow.unseen, "no `weir run` of flow {name} answers in the --state folder; try `weir test --trace`");
        let workers = self.workers(flow).await?;
        ensure!(!workers.is_empty(), "flow {name} has no running worker");
        let watching = join_all(workers.iter().map(|worker| self.start_trace(worker, query.clone()))).await;
        if watching.iter().all(Result::is_err) {
            return watching.into_iter().next().expect("there is a worker");
        }
        let each = watching.into_iter().map(|it| it.unwrap_or_else(|error| stream::once(ready(Err(error))).boxed()));
        let noted = stream::select_all(each).map(|it| it.unwrap_or_else(|error| Answer::Note(format!("{error:#}"))));
        let answers = stream::try_unfold((noted, query.count), async |(mut answers, left)| {
            if left == 0 {
                return Ok(None);
            }
            let answer = answers.next().await.ok_or_else(|| anyhow!("no worker is left to watch; start again"))?;
            let left = left - usize::from(matches!(answer, Answer::Trace(_)));
            anyhow::Ok(Some((answer, (answers, left))))
        });
        Ok(answers.boxed())
    }

    async fn start_trace(&self, worker: &Worker, query: TraceQuery) -> anyhow::Result<Answers> {
        let mut answers = self.ask(worker, Ask::Trace(query)).await?;
        answers.try_next().await?;
        Ok(answers)
    }
}
