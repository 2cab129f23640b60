//! A flow's dead letters, in a queue that other flows, and the broker itself, may fill too.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use weir_engine::{
    message::{Message, Progress},
    plan::SourceQueues,
    profile::Profile,
    spec::Fate,
};

use super::{
    Action, Entry, Work, elsewhere,
    scan::{Change, Scan, Subject},
};
use crate::{Flow, amqp::QueueKind};

/// Where RabbitMQ and Artemis note the queue that they took a dead letter from.
const ORIGINS: [&str; 2] = ["x-first-death-queue", "x-opt-ORIG-QUEUE"];
const NOT_BY_WEIR: &str = "put here by something other than Weir";
const MOST_SOURCES_NAMED: usize = 10;

struct DeadLetters<'a> {
    queues: &'a SourceQueues,
    profile: &'a Profile,
    action: Action,
    /// Whether a message that does not say where it is from counts as this flow's.
    takes_strays: bool,
    /// What was left alone, by where it is from.
    others: BTreeMap<String, u64>,
}

pub async fn run(flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()> {
    let (broker, queues) = flow.brokers.source().zip(flow.plan.queues()).with_context(|| {
        format!("flow {} has no dead-letter queue: {}", flow.plan.name, elsewhere::exhausted(&flow.plan))
    })?;
    ensure!(work.job.action != Action::Skip, "only a waiting message can be skipped");
    if matches!(flow.plan.fate(), Fate::Reject | Fate::Undeliverable) {
        let note = "this flow leaves dead letters to the broker; to see those here, name their queue in \
                    from.amqp.deadLetterQueue";
        work.out.note(note).await?;
    }
    let connection = broker.connection().await?;
    let scan = Scan { flow, connection: &connection, queue: &queues.dead_letter };
    if let Some(danger) = scan.danger(work).await {
        bail!(danger);
    }
    if connection.consumers(scan.queue).await.is_ok_and(|consumers| consumers > 0) && !scan.is_in_use() {
        work.out.note(format!("another consumer reads queue {}; what it holds is left out", scan.queue)).await?;
    }
    let is_own = queues.dead_letter.ends_with(&broker.profile.stem(&queues.source));
    let takes_strays = is_own || !work.job.action.changes() || work.job.select.names_messages();
    let (profile, action) = (broker.profile, work.job.action);
    let mut letters = DeadLetters { queues: &queues, profile, action, takes_strays, others: BTreeMap::new() };
    scan.run(work, &mut letters).await?;
    for (source, count) in letters.others {
        work.out.note(format!("queue {} also holds {count} from {source}, which are left alone", scan.queue)).await?;
    }
    Ok(())
}

impl DeadLetters<'_> {
    fn leave(&mut self, source: String) -> Option<Entry> {
        let named = self.others.len() < MOST_SOURCES_NAMED || self.others.contains_key(&source);
        *self.others.entry(if named { source } else { "yet others".to_owned() }).or_default() += 1;
        None
    }

    fn is_source(&self, queue: &str) -> bool {
        let SourceQueues { source, retry, .. } = self.queues;
        queue == source || queue == retry || self.profile.subscription(source).is_some_and(|(_, name)| name == queue)
    }
}

impl Subject for DeadLetters<'_> {
    fn describe(&mut self, message: &Message, queue: &str) -> Option<Entry> {
        let Some(obituary) = message.obituary() else {
            match ORIGINS.iter().find_map(|name| message.annotation(name)).map(|origin| origin.into_text()) {
                Some(origin) if !self.is_source(&origin) => return self.leave(format!("queue {origin}")),
                None if !self.takes_strays => return self.leave("an unknown source".to_owned()),
                _ => {}
            }
            let progress = Progress { error: NOT_BY_WEIR.to_owned(), ..Progress::default() };
            return Some(Entry::of(message, progress, queue, "Failed"));
        };
        // By its source, not its flow: that is where a replay goes, and it outlives a flow's name.
        if !self.is_source(&obituary.source) {
            return self.leave(format!("flow {} on queue {}", obituary.flow, obituary.source));
        }
        let (attempts, step, error) = (obituary.attempts, obituary.step, obituary.error);
        let entry = Entry::of(message, Progress { attempts, step, error, ..Progress::default() }, queue, "Failed");
        Some(Entry { failed_at: Some(obituary.failed_at), ..entry })
    }

    fn change(&self, message: &Message) -> Change<'_> {
        let SourceQueues { source, retry, .. } = self.queues;
        match self.action {
            Action::Delete => Change::Delete,
            _ if self.profile.subscription(source).is_none() => {
                Change::Move(message.replay_copy(self.profile).into(), source, QueueKind::Named)
            }
            // A subscription cannot be sent to, and its topic would give every other subscriber a second copy.
            _ => Change::Move(message.replay_copy(self.profile).into(), retry, QueueKind::Own),
        }
    }
}
