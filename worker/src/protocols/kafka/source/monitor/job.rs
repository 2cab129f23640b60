//! A job of `weir retries` or `weir dead-letters`: goes through the topics, and offers each record to it.

use std::time::Duration;

use anyhow::ensure;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use weir_engine::message::{Message, Progress};

use super::{
    super::{
        copy::{Bookkeeping, UNREADABLE_HEADER, message_of},
        marks::Position,
        reader::COMMIT_EVERY,
        topics::Role,
    },
    Monitor, View,
    inspector::Untaken,
};
use crate::{
    Flow,
    admin::{Action, Entry, Handle, Work, waiting_entry},
    protocols::{
        kafka::client::Record,
        others::{NO_CAUSE, Others},
    },
    run::Reason,
};

/// In the time of this many commits, a worker has told what it has read, and has seen a new mark.
const COMMITS_TO_AGREE: u32 = 3;
/// Well beyond the session of a member that has died.
const REBALANCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Retries,
    DeadLetters,
}

/// One topic of a job.
pub(super) struct Place<'a> {
    pub kind: Kind,
    pub view: &'a View,
    pub topic: String,
    parts: Vec<Untaken>,
}

/// A copy in a topic, opened.
pub struct Found {
    pub position: Position,
    pub original: Record,
    pub message: Message,
    pub progress: Progress,
}

impl Monitor {
    pub async fn run(&self, flow: &Flow, kind: Kind, work: &mut Work<'_>) -> anyhow::Result<()> {
        ensure!(kind == Kind::Retries || work.job.action != Action::Skip, "only a waiting message can be skipped");
        if kind == Kind::Retries {
            self.wait_for_group(flow, work).await?;
        }
        let mut topics = self.topics_of(kind);
        if let Some(other) = work.job.select.of_flow.as_ref().filter(|_| kind == Kind::Retries) {
            let owner = if other.contains('.') { other.clone() } else { format!("{}.{other}", flow.plan.namespace) };
            topics.push((&self.views[0], self.topics().retry_of(&owner)));
        }
        // Every end is fixed first, so that the job does not meet its own copies.
        let mut places = Vec::new();
        for (view, topic) in topics.into_iter().rev() {
            places.push(Place { kind, view, parts: view.untaken(&topic).await?.unwrap_or_default(), topic });
        }
        let is_consumed = kind == Kind::Retries && leave_to_workers(&mut places).await?;
        for place in &places {
            let mut others = Others::default();
            for part in &place.parts {
                self.go_through(flow, place, part, &mut others, work).await?;
            }
            others.report(&format!("topic {}", place.topic), work).await?;
        }
        // A worker that has just read one of them lets it go, before the job goes on to what workers hold.
        if is_consumed && work.tally.changed > 0 {
            sleep(COMMIT_EVERY * COMMITS_TO_AGREE).await;
        }
        Ok(())
    }

    /// What a worker held when it died is in neither a topic nor a worker, until the group has dropped that member.
    async fn wait_for_group(&self, flow: &Flow, work: &Work<'_>) -> anyhow::Result<()> {
        let (group, mut count) = (&self.topics().group, self.unreachable().await?);
        if count == 0 {
            return Ok(());
        }
        if flow.settings.idle {
            let rest = "if one has died, its records show once Kafka has dropped it, within 10 s";
            return work
                .out
                .note(format!("left out {count} that members of consumer group {group} hold; {rest}"))
                .await;
        }
        work.out.note(format!("waiting for consumer group {group} to rebalance")).await?;
        let deadline = Instant::now() + REBALANCE;
        while count > 0 {
            ensure!(Instant::now() < deadline, "consumer group {group} is still rebalancing; try again");
            work.wait_until(Some(Instant::now() + COMMIT_EVERY)).await?;
            count = self.unreachable().await?;
        }
        // The new owners read them first.
        work.wait_until(Some(Instant::now() + COMMIT_EVERY * COMMITS_TO_AGREE)).await
    }

    async fn unreachable(&self) -> anyhow::Result<u64> {
        let (view, mut count) = (&self.views[0], 0);
        for role in [Role::Source].into_iter().chain(Role::COPIES) {
            let parts = view.untaken(view.topics.name(role)).await?.unwrap_or_default();
            count += parts.iter().map(|it| it.unreachable).sum::<u64>();
        }
        Ok(count)
    }

    async fn go_through(
        &self,
        flow: &Flow,
        place: &Place<'_>,
        part: &Untaken,
        others: &mut Others,
        work: &mut Work<'_>,
    ) -> anyhow::Result<()> {
        let mut rest = part.span();
        work.expect(part.count());
        while !rest.is_empty() && !work.is_done() {
            let (asked, mut chosen) = (part.clone(), Vec::new());
            let (records, left) = place.view.ask(move |it| Ok((it.read(&asked, &mut rest)?, rest))).await?;
            rest = left;
            for (position, record) in records.into_iter().filter(|(it, _)| part.offsets.contains(&it.offset)) {
                let bookkeeping = Bookkeeping::read(&record);
                let is_stray = place.kind == Kind::DeadLetters && bookkeeping.id().is_none();
                let is_wanted = others.admits(self.topics().other_owner(&bookkeeping), is_stray, work);
                let (entry, found) = open(flow, place.kind, part, position, record, &bookkeeping);
                if !work.offer(is_wanted.then_some(entry)).await? {
                    continue;
                }
                let turn = work.next_turn();
                if turn.is_some() {
                    self.change(flow, place, part.partition, std::mem::take(&mut chosen), work).await?;
                }
                work.wait_until(turn).await?;
                chosen.push(found);
            }
            self.change(flow, place, part.partition, chosen, work).await?;
        }
        Ok(())
    }
}

/// Commits lag behind what workers have read, and those list their own records. Says whether any worker reads on.
async fn leave_to_workers(places: &mut [Place<'_>]) -> anyhow::Result<bool> {
    let mut is_consumed = false;
    for Place { view, topic, parts, .. } in places {
        let asked = topic.clone();
        if parts.iter().all(|it| it.offsets.is_empty()) || !view.ask(move |it| it.probe.has_member(&asked)).await? {
            continue;
        }
        if !std::mem::replace(&mut is_consumed, true) {
            sleep(COMMIT_EVERY * COMMITS_TO_AGREE).await;
        }
        let now = view.untaken(topic).await?.unwrap_or_default();
        for (part, now) in parts.iter_mut().zip(now) {
            part.offsets = &part.offsets & &now.offsets;
        }
    }
    Ok(is_consumed)
}

fn open(
    flow: &Flow,
    kind: Kind,
    Untaken { topic, partition, .. }: &Untaken,
    position: Position,
    mut original: Record,
    bookkeeping: &Bookkeeping,
) -> (Entry, Found) {
    bookkeeping.restore(&mut original);
    let message = message_of(&original, bookkeeping.id(), (topic, *partition, position.offset));
    let (mut progress, place) = (bookkeeping.progress(), format!("topic {topic}"));
    let entry = match kind {
        Kind::Retries => {
            let reason = if progress.waits_for.is_empty() { Reason::Retry } else { Reason::Outage };
            waiting_entry(flow, &message, progress.clone(), &place, reason)
        }
        Kind::DeadLetters => {
            if bookkeeping.id().is_none() {
                progress.error =
                    if original.unreadable_headers.is_some() { UNREADABLE_HEADER } else { NO_CAUSE }.into();
            }
            let written = Timestamp::from_millisecond(position.timestamp).ok();
            let failed_at = bookkeeping.failure_record().map(|it| it.failed_at).or(written);
            let handle = Handle::of((topic, partition, position.offset));
            Entry { failed_at, handle, ..Entry::of(&message, progress.clone(), &place, "Failed") }
        }
    };
    (entry, Found { position, original, message, progress })
}
