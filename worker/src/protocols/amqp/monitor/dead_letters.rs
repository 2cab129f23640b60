//! A flow's dead letters, in a queue that other flows, and the broker itself, may fill too.

use anyhow::{Context, bail, ensure};
use uuid::Uuid;
use weir_engine::{
    message::{Message, Progress},
    plan::SourceQueues,
    profile::{Management, Profile},
    program::calls::Destination,
    spec::Fate,
};

use super::{
    ownership::Ownership,
    scan::{Change, Scan, Subject},
};
use crate::{
    Flow,
    admin::{Action, Entry, Job, Work},
    protocols::{
        amqp::{
            client::{AmqpFaultKind, Connection, QueueKind},
            source::{delay_queues, former::all_queues},
        },
        others::NO_CAUSE,
    },
};

/// Where RabbitMQ and Artemis note the queue that they took a dead letter from.
const ORIGINS: [&str; 2] = ["x-first-death-queue", "x-opt-ORIG-QUEUE"];

struct DeadLetters<'a> {
    /// The flow's queues, now and before.
    queues: &'a [SourceQueues],
    profile: &'a Profile,
    /// Where a replay goes. `None` if the job is no replay.
    replay_to: Option<(&'a str, QueueKind<'a>)>,
    /// Marks the copies of this job.
    replay: String,
    /// Whether a message that does not say where it is from counts as this flow's.
    takes_strays: bool,
    ownership: Ownership,
}

pub async fn run(flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()> {
    let all = all_queues(flow);
    let (broker, current) = flow
        .adapters
        .brokers
        .source()
        .zip(all.first())
        .with_context(|| format!("flow {} has no dead-letter queue", flow.plan.name))?;
    ensure!(work.job.action != Action::Skip, "only a waiting message can be skipped");
    if matches!(flow.plan.fate(), Fate::Reject | Fate::Undeliverable) {
        let note = "this flow leaves dead letters to the broker; to see those here, name their queue in \
                    from.amqp.deadLetterQueue";
        work.out.note(note).await?;
    }
    let connection = broker.connection().await?;
    let replays = work.changes() && work.job.action == Action::Retry;
    let mut letters = DeadLetters {
        queues: &all,
        profile: broker.profile,
        replay_to: if replays { Some(replay_route(flow, &connection, current).await?) } else { None },
        replay: Uuid::new_v4().simple().to_string(),
        takes_strays: false,
        ownership: Ownership::new(flow, work),
    };
    let mut left = connection.depth(&current.dead_letter).await.ok().flatten().unwrap_or(0);
    // Oldest first.
    for (index, queues) in all.iter().enumerate().rev() {
        if all[..index].iter().any(|newer| newer.dead_letter == queues.dead_letter) {
            continue;
        }
        let scan = Scan { flow, connection: &connection, queue: &queues.dead_letter };
        if let Some(danger) = scan.danger(work).await {
            bail!(danger);
        }
        if has_reader(&connection, queues).await && !scan.is_in_use() {
            work.out.note(format!("another consumer reads queue {}; what it holds is left out", scan.queue)).await?;
        }
        let is_own = queues.dead_letter.ends_with(&broker.profile.stem(&queues.source));
        letters.takes_strays = is_own || !work.job.action.changes() || work.job.select.names_messages();
        let before = work.tally.changed;
        scan.run(work, &mut letters).await?;
        letters.ownership.report(scan.queue, work).await?;
        left = left.saturating_sub(if index == 0 { work.tally.changed - before } else { 0 });
    }
    let scan = Scan { flow, connection: &connection, queue: &current.dead_letter };
    if replays
        && broker.profile.management == Management::RabbitMq
        && connection.depth(scan.queue).await.is_ok_and(|depth| depth > Some(left))
    {
        let mut bounced = Bounced { replay: &letters.replay, count: 0 };
        let job = Job { action: Action::Count, force: work.job.force, ..Job::default() };
        scan.run(&mut Work::new(flow, job, work.out)?, &mut bounced).await?;
        work.tally.changed = work.tally.changed.saturating_sub(bounced.count);
        let (count, retry) = (bounced.count, &current.retry);
        ensure!(count == 0, "{count} are dead letters again, since a policy limits queue {retry}; replay them later");
    }
    Ok(())
}

/// Counts the copies of a replay that RabbitMQ has confirmed, and then moved back for a policy's `overflow: drop-head`.
struct Bounced<'a> {
    replay: &'a str,
    count: u64,
}

impl Subject for Bounced<'_> {
    fn describe(&mut self, message: &Message, _: &str) -> Option<Entry> {
        self.count += u64::from(message.was_renewed_by(self.replay));
        None
    }

    fn original(&self, message: &Message) -> Message {
        message.clone()
    }

    fn change(&self, _: &Message, _: &Work<'_>) -> anyhow::Result<Change<'_>> {
        Ok(Change::None)
    }
}

/// On RabbitMQ each worker keeps a consumer on the queue that takes nothing, and has one on the retry queue too.
async fn has_reader(connection: &Connection, queues: &SourceQueues) -> bool {
    let consumers = connection.consumers(&queues.dead_letter).await.unwrap_or(0);
    let has_keepers = connection.profile.management == Management::RabbitMq;
    consumers > 0 && (!has_keepers || consumers > connection.consumers(&queues.retry).await.unwrap_or(0))
}

/// The retry queue, where the flow can use it. The source queue may drop its oldest message for each one that it
/// confirms, may feed other flows too, and if it is a subscription cannot be sent to at all.
async fn replay_route<'a>(
    flow: &Flow,
    connection: &Connection,
    queues: &'a SourceQueues,
) -> anyhow::Result<(&'a str, QueueKind<'a>)> {
    let is_subscription = connection.profile.subscription(&queues.source).is_some();
    // Through the retry queue, a message could run beside its group on another worker.
    let spreads_groups = flow.plan.flow.is_ordered() && !flow.plan.needs_single_worker();
    if is_subscription || !spreads_groups {
        let kind = QueueKind::retry(queues, flow.plan.needs_single_worker());
        match connection.prepare(Destination::Queue(&queues.retry), kind).await {
            Ok(_) => return Ok((&queues.retry, kind)),
            Err(fault)
                if !is_subscription && matches!(fault.kind, AmqpFaultKind::Missing | AmqpFaultKind::Forbidden) =>
            {
                ensure!(
                    connection.profile.management != Management::RabbitMq,
                    "{fault}; a replay needs it, since queue {} may drop what it confirms",
                    queues.source
                );
            }
            Err(fault) => return Err(fault.into()),
        }
    }
    Ok((&queues.source, QueueKind::Named))
}

impl DeadLetters<'_> {
    fn is_source(&self, queue: &str) -> bool {
        self.queues.iter().any(|SourceQueues { source, .. }| {
            queue == source || self.profile.subscription(source).is_some_and(|(_, name)| name == queue)
        })
    }

    fn is_retry(&self, queue: &str) -> bool {
        self.queues.iter().any(|it| queue == it.retry || delay_queues(&it.retry).any(|(delay, _)| delay == queue))
    }
}

fn origin(message: &Message) -> Option<String> {
    ORIGINS.iter().find_map(|name| message.annotation(name)).map(|origin| origin.into_text())
}

impl Subject for DeadLetters<'_> {
    fn describe(&mut self, message: &Message, queue: &str) -> Option<Entry> {
        let origin = origin(message);
        // What the broker took from the source queue has the sender's properties, whatever they look like.
        let from_source = origin.as_ref().is_some_and(|origin| self.is_source(origin));
        let owner = message.owner().filter(|owner| !from_source || self.is_source(&owner.source));
        match (&owner, &origin) {
            (Some(owner), _) => self.ownership.admits(owner).then_some(())?,
            (None, _) if !self.ownership.admits_unnamed() => return None,
            (None, Some(origin)) if !from_source && !self.is_retry(origin) => {
                self.ownership.leave(format!("queue {origin}"));
                return None;
            }
            (None, None) if !self.takes_strays => {
                self.ownership.leave("an unknown source".to_owned());
                return None;
            }
            (None, _) => {}
        }
        let mut progress =
            if owner.is_some() { Progress { due: None, ..message.progress() } } else { Progress::default() };
        if progress.error.is_empty() {
            progress.error = match origin.filter(|origin| self.is_retry(origin)) {
                Some(origin) => format!("the broker took it off queue {origin}, for a TTL or a limit"),
                None => NO_CAUSE.to_owned(),
            };
        }
        let failed_at = owner.and(message.failure_record()).map(|failure_record| failure_record.failed_at);
        let size = Some(message.size() as u64);
        Some(Entry { failed_at, size, ..Entry::of(&self.original(message), progress, queue, "Failed") })
    }

    fn original(&self, message: &Message) -> Message {
        let mut original = message.clone();
        match (origin(message), message.owner()) {
            (Some(origin), _) if self.is_retry(&origin) => original.restore(true),
            (None, Some(_)) => original.restore(true),
            (Some(_), Some(owner)) if self.is_source(&owner.source) => original.restore(false),
            _ => {}
        }
        original
    }

    fn change(&self, message: &Message, work: &Work<'_>) -> anyhow::Result<Change<'_>> {
        let Some((queue, kind)) = self.replay_to else { return Ok(Change::Delete) };
        let original = self.original(message);
        let copy =
            work.corrected(&original)?.unwrap_or(original).replay_copy(self.profile).owned_by(&self.ownership.owner);
        let is_rabbitmq = self.profile.management == Management::RabbitMq;
        Ok(Change::Move(if is_rabbitmq { copy.renewed(&self.replay) } else { copy }.into(), queue, kind))
    }
}
