//! `weir retries` for the messages in the retry and delay queues.

use anyhow::ensure;
use jiff::Timestamp;
use weir_engine::{
    message::{FailureRecord, Message, Progress},
    plan::SourceQueues,
    profile::{Delay, Management, Profile},
};

use super::{
    original,
    ownership::Ownership,
    scan::{Change, Scan, Subject},
    scheduled,
};
use crate::{
    Flow,
    admin::{Action, Entry, Work, waiting_entry},
    protocols::amqp::{
        client::{Broker, Connection, QueueKind},
        source::{delay_queues, former::all_queues},
    },
    run::Reason,
};

pub async fn run(flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()> {
    let all = all_queues(flow);
    let (Some(broker), Some(queues)) = (flow.adapters.brokers.source(), all.first()) else { return Ok(()) };
    ensure!(!flow.stop.is_cancelled(), "the worker is stopping");
    let (connection, ownership) = (broker.connection().await?, Ownership::new(flow, work));
    let (profile, action) = (broker.profile, work.job.action);
    let mut retries = Retries { flow, queues, profile, action, ownership, is_former: false, takes_unnamed: true };
    // The current one first, or a message that is moved there would be met again.
    for (index, SourceQueues { retry, .. }) in all.iter().enumerate() {
        if all[..index].iter().all(|newer| newer.retry != *retry) {
            retries.is_former = index > 0;
            // If another flow reads a former queue now, what names no flow may be that one's.
            retries.takes_unnamed = index == 0 || connection.consumers(retry).await.unwrap_or(0) == 0;
            in_retry_queue(broker, &connection, retry, work, &mut retries).await?;
            retries.ownership.report(retry, work).await?;
        }
    }
    Ok(())
}

/// Goes through a retry queue, and through what the broker holds back for it.
async fn in_retry_queue(
    broker: &Broker,
    connection: &Connection,
    queue: &str,
    work: &mut Work<'_>,
    retries: &mut Retries<'_>,
) -> anyhow::Result<()> {
    let retry_queue = Scan { flow: retries.flow, connection, queue };
    // A look follows the messages on their way, so that it misses none. A change must not meet its own copies.
    if work.changes() {
        due(&retry_queue, work, retries).await?;
        held_back(broker, &retry_queue, work, retries).await
    } else {
        held_back(broker, &retry_queue, work, retries).await?;
        due(&retry_queue, work, retries).await
    }
}

async fn due(retry_queue: &Scan<'_>, work: &mut Work<'_>, retries: &mut Retries<'_>) -> anyhow::Result<()> {
    let flow = retries.flow;
    // An ordered flow's retry queue has room for one consumer, whose messages are held.
    if flow.settings.idle || retries.is_former || !flow.plan.flow.is_ordered() {
        match retry_queue.danger(work).await {
            Some(danger) => work.out.note(format!("the retry queue is left out: {danger}")).await?,
            None => retry_queue.run(work, retries).await?,
        }
    }
    Ok(())
}

async fn held_back(
    broker: &Broker,
    retry_queue: &Scan<'_>,
    work: &mut Work<'_>,
    retries: &mut Retries<'_>,
) -> anyhow::Result<()> {
    let (&Scan { flow, connection, queue }, profile) = (retry_queue, broker.profile);
    match profile.delay {
        Delay::None => {}
        // Longest first: one that is hurried and fails again goes to a queue that the job is through with.
        Delay::Queues => {
            let mut delays: Vec<_> = delay_queues(queue).collect();
            delays.sort_by_key(|(_, delay)| std::cmp::Reverse(*delay));
            for (queue, _) in &delays {
                Scan { flow, connection, queue }.run(work, retries).await?;
            }
        }
        _ if profile.management == Management::Artemis => scheduled::on_artemis(retry_queue, work, retries).await?,
        _ if profile.management == Management::BrokerJ => scheduled::on_broker_j(retry_queue, work, retries).await?,
        _ if profile.locks => scheduled::on_azure(retry_queue, work, retries).await?,
        _ => {
            let note = format!("{:?} does not show a scheduled retry over AMQP until it is due", broker.spec.kind);
            work.out.note(note).await?;
        }
    }
    Ok(())
}

struct Retries<'a> {
    flow: &'a Flow,
    queues: &'a SourceQueues,
    profile: &'a Profile,
    action: Action,
    ownership: Ownership,
    /// The queue being scanned is one that the flow no longer reads.
    is_former: bool,
    takes_unnamed: bool,
}

impl Subject for Retries<'_> {
    fn describe(&mut self, message: &Message, queue: &str) -> Option<Entry> {
        let is_own = message.marker_token().is_none()
            && match message.owner() {
                Some(owner) => self.ownership.admits(&owner),
                None => self.takes_unnamed && self.ownership.admits_unnamed(),
            };
        let progress = message.progress();
        let state = if progress.waits_for.is_empty() { Reason::Retry } else { Reason::Outage };
        is_own.then(|| waiting_entry(self.flow, &original(message), progress, queue, state))
    }

    fn original(&self, message: &Message) -> Message {
        original(message)
    }

    fn change(&self, message: &Message, work: &Work<'_>) -> anyhow::Result<Change<'_>> {
        let corrected = work.corrected(&original(message))?;
        let (progress, now) = (message.progress(), Timestamp::now());
        let owner = &self.ownership.owner;
        let is_in_place = !self.is_former && message.owner().is_none_or(|it| it.is_same_flow(owner));
        if self.action != Action::Retry || corrected.is_some() {
            self.flow.runner.gate.outages.left(&original(message), &progress);
        }
        Ok(match self.action {
            Action::Delete => Change::Delete,
            Action::Skip => {
                let Progress { attempts, step, error, answer, .. } = progress;
                let (flow, source) = (self.flow.plan.name.clone(), self.queues.source.clone());
                let (failure_record, original) =
                    (FailureRecord { attempts, step, error, answer, flow, source, failed_at: now }, original(message));
                let copy = original.dead_letter_copy(self.profile, &failure_record).owned_by(owner);
                Change::Move(copy.into(), &self.queues.dead_letter, QueueKind::Own)
            }
            _ if progress.due.is_none() && is_in_place && corrected.is_none() => Change::None,
            _ => {
                let copy = match corrected {
                    Some(corrected) => corrected.replay_copy(self.profile),
                    None => original(message).retry_copy(self.profile, &Progress { due: None, ..progress }),
                };
                let kind = QueueKind::retry(self.queues, self.flow.plan.needs_single_worker());
                Change::Move(copy.owned_by(owner).into(), &self.queues.retry, kind)
            }
        })
    }
}
