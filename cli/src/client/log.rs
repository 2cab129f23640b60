//! Searches the message logs of many flows as one.

use std::collections::BTreeSet;

use futures::{StreamExt, future::join_all, stream};
use serde::Serialize;
use tokio::time::timeout;
use weir_worker::{
    admin::{Answer, Ask},
    observe::{LogEntry, LogPage, LogQuery, MessageHistory},
};

use super::{AT_ONCE, AdminClient, Flow, PATIENCE, UNSEEN, Worker};

#[derive(Default, Serialize)]
pub struct Found {
    #[serde(flatten)]
    pub page: LogPage,
    pub notes: Vec<String>,
    /// The logs that could not be searched.
    pub problems: BTreeSet<String>,
}

impl AdminClient {
    pub async fn search(&self, query: &LogQuery) -> anyhow::Result<Found> {
        let mut flows = self.flows(query.flow.as_deref()).await?;
        flows.sort_by_key(|flow| flow.spec.suspend);
        let (mut found, mut pages) = (Found::default(), Vec::<LogPage>::new());
        let unseen =
            flows.iter().any(|flow| flow.unseen && flow.spec.store.is_none() && flow.spec.message_log.is_none());
        found.notes.extend(unseen.then(|| UNSEEN.to_owned()));
        let mut take = |result: anyhow::Result<Vec<LogPage>>, pages: &mut Vec<LogPage>| match result {
            Ok(more) => pages.extend(more),
            Err(error) => _ = found.problems.insert(format!("{error:#}")),
        };
        // One worker answers for every flow in its store, so these go in turn, and most are not asked at all.
        let (stored, remembered): (Vec<_>, Vec<_>) =
            flows.into_iter().partition(|flow| flow.spec.database_secret().is_some());
        for flow in stored {
            if !pages.iter().any(|page| page.stored.iter().any(|name| name == flow.name())) {
                take(self.pages(&flow, query).await, &mut pages);
            }
        }
        let remembered = stream::iter(remembered).map(|flow| async move { self.pages(&flow, query).await });
        for result in remembered.buffer_unordered(AT_ONCE).collect::<Vec<_>>().await {
            take(result, &mut pages);
        }
        found.page = LogPage::merge(pages, query);
        for (flow, gaps) in found.page.gaps.iter().filter(|(_, gaps)| **gaps > 0) {
            found.notes.push(format!("the log of {flow} has gaps: {gaps} changes could not be written"));
        }
        Ok(found)
    }

    /// A message's entry as it is now, and its failed attempts on all workers.
    pub async fn history(&self, flow: &str, id: &str) -> anyhow::Result<Option<MessageHistory>> {
        let ask = Ask::History { flow: flow.to_owned(), id: id.to_owned() };
        let mut keepers = self.find(Some(flow)).await?;
        if keepers.is_empty() {
            // A flow that is gone still has its entries in the store, where any other flow of that store can read them.
            keepers = self.flows(None).await?;
            keepers.retain(|other| other.spec.database_secret().is_some());
        }
        let mut answers = Vec::new();
        for keeper in &keepers {
            answers = self.ask_log(keeper, ask.clone()).await?;
            if !answers.is_empty() {
                break;
            }
        }
        let histories = answers.into_iter().filter_map(|it| if let Answer::History(it) = it { Some(it) } else { None });
        let (entries, failures): (Vec<_>, Vec<_>) = histories.map(|it| (it.entry, it.failures)).unzip();
        let mut failures = failures.concat();
        failures.sort_by_key(|failure| failure.at);
        // Workers that share a state folder answer from the same log.
        failures.dedup();
        let started = entries.iter().map(|entry| entry.started).min();
        let latest = entries.into_iter().max_by_key(|entry| entry.updated).zip(started);
        Ok(latest.map(|(entry, started)| MessageHistory { entry: LogEntry { started, ..entry }, failures }))
    }

    async fn pages(&self, flow: &Flow, query: &LogQuery) -> anyhow::Result<Vec<LogPage>> {
        let answers = self.ask_log(flow, Ask::Search(query.clone())).await?;
        Ok(answers.into_iter().filter_map(|it| if let Answer::Log(page) = it { Some(page) } else { None }).collect())
    }

    /// Any worker knows what is in the store. Without one, each knows only what it did itself.
    async fn ask_log(&self, flow: &Flow, ask: Ask) -> anyhow::Result<Vec<Answer>> {
        if flow.spec.database_secret().is_some() {
            return self.all(&self.worker(flow).await?, ask).await;
        }
        let workers = self.workers(flow).await?;
        let asked: Vec<_> = workers.iter().map(|worker| self.ask_if_alive(worker, ask.clone())).collect();
        let answers = join_all(asked).await;
        Ok(answers.into_iter().collect::<anyhow::Result<Vec<_>>>()?.concat())
    }

    /// A search may take its time, but one worker that hangs must not hold up those of all flows for a minute.
    async fn ask_if_alive(&self, worker: &Worker, ask: Ask) -> anyhow::Result<Vec<Answer>> {
        let pulse = timeout(PATIENCE, self.all(worker, Ask::Pulse)).await;
        pulse.map_err(|_| anyhow::anyhow!("worker {} does not answer", worker.name))??;
        self.all(worker, ask).await
    }
}
