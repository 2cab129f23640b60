//! Moves and deletes records. A copy is confirmed before its original is marked, so a crash can only repeat one.

use anyhow::Context;
use futures::future::join_all;
use weir_engine::{
    failure::{Failure, FailureKind},
    message::{FailureRecord, HOPS_HEADER, Message, Progress},
    spec::Fate,
};

use super::{
    super::{
        copy::{Bookkeeping, bare_copy},
        marks::Mark,
        topics::Role,
    },
    Monitor,
    job::{Found, Kind, Place},
};
use crate::{
    Flow,
    admin::{Action, Work},
    protocols::kafka::client::{Keeping, Record},
};

impl Monitor {
    pub(super) async fn change(
        &self,
        flow: &Flow,
        Place { kind, view, topic, .. }: &Place<'_>,
        partition: i32,
        mut batch: Vec<Found>,
        work: &mut Work<'_>,
    ) -> anyhow::Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let (_turn, marks) = (self.changing.lock().await, view.topics.marks_for(topic));
        // A mark must outlast its record.
        let keeping = if *kind == Kind::Retries { Keeping::For(self.retry_retention * 2) } else { Keeping::ForEver };
        self.cluster.provide(&marks, 1, keeping).await?;
        match work.job.action {
            Action::Retry => self.provide_replay_topic().await?,
            Action::Skip => self.cluster.provide(&self.topics().dead_letter, 1, Keeping::ForEver).await?,
            _ => {}
        }
        let (asked, positions) = (topic.clone(), Vec::from_iter(batch.iter().map(|it| it.position)));
        let mut untaken = view.ask(move |it| it.still_untaken(&asked, partition, &positions)).await?.into_iter();
        batch.retain(|_| untaken.next() == Some(true));

        let results = join_all(batch.iter().map(|found| self.pass_on(flow, *kind, found, work))).await;
        let done: Vec<_> = batch.iter().zip(&results).filter(|(_, result)| result.is_ok()).map(|(it, _)| it).collect();
        let mark = Mark::of(topic, partition, &Vec::from_iter(done.iter().map(|it| it.position)));
        if let Some(mark) = mark {
            let sent = self.send(&marks, &mark.record()).await;
            sent.with_context(|| format!("{} records stay listed, though they may have been copied", done.len()))?;
        }
        work.tally.changed += done.len() as u64;
        if work.job.action == Action::Delete {
            done.iter().for_each(|found| flow.observer.discarded(&found.message));
        }
        results.into_iter().collect()
    }

    /// Writes the copy that the job's action calls for.
    async fn pass_on(&self, flow: &Flow, kind: Kind, found: &Found, work: &Work<'_>) -> anyhow::Result<()> {
        let (Found { original, message, progress, .. }, topics) = (found, self.topics());
        match (work.job.action, work.corrected(message)?) {
            (Action::Retry, Some(corrected)) => self.replay(original.corrected(&corrected), &corrected.id()).await?,
            (Action::Retry, None) if kind == Kind::DeadLetters => self.replay(original.clone(), &message.id()).await?,
            (Action::Retry, None) => {
                let due = Bookkeeping::of_retry(&Progress { due: None, ..progress.clone() });
                let to = (&*self.cluster, topics.name(Role::Replay));
                due.send_copy(to, original, &message.id(), &topics.owner).await?;
            }
            (Action::Skip, _) => {
                let failure_record = FailureRecord::now(progress, &flow.plan.name, &topics.source);
                let (dead, to) = (Bookkeeping::of_dead_letter(&failure_record), (&*self.cluster, &*topics.dead_letter));
                dead.send_copy(to, original, &message.id(), &topics.owner).await?;
                flow.observer.given_up(&flow.program, message, &failure_record, Fate::DeadLetter);
            }
            _ => {}
        }
        Ok(())
    }

    /// Not into the source topic, where other consumer groups would get it too.
    pub async fn put(&self, message: &Message) -> anyhow::Result<()> {
        self.provide_replay_topic().await?;
        Ok(self.replay(Record::from_message(message), &message.id()).await?)
    }

    /// Gives a record to the flow, with no attempts and no hops.
    async fn replay(&self, mut record: Record, id: &str) -> Result<(), Failure> {
        record.headers.retain(|(name, _)| name != HOPS_HEADER);
        let topic = self.topics().name(Role::Replay);
        match self.send(topic, &Bookkeeping::default().copy(&record, id, &self.topics().owner)).await {
            // A record just under the topic's size limit fits only as it came.
            Err(failure) if failure.kind == FailureKind::Permanent => self.send(topic, &bare_copy(&record)).await,
            sent => sent,
        }
    }

    async fn send(&self, topic: &str, record: &Record) -> Result<(), Failure> {
        self.cluster.send(topic, topic, record).await
    }

    async fn provide_replay_topic(&self) -> Result<(), Failure> {
        self.cluster.provide(self.topics().name(Role::Replay), 1, Keeping::For(self.retry_retention)).await
    }
}
