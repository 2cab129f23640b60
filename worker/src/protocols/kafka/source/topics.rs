//! The topics that a flow reads and writes as its own.

use weir_engine::{plan::Plan, queue_history::UsedQueues, spec::KafkaSource};

use super::copy::Bookkeeping;

#[derive(Clone)]
pub struct Topics {
    pub(super) group: String,
    /// The flow, as `namespace.name`.
    pub(super) owner: String,
    pub(super) source: String,
    pub retry: String,
    own_retry: String,
    replay: String,
    pub dead_letter: String,
    pub(super) bookmarks: String,
}

/// A topic that the flow reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Role {
    Source,
    /// The consumer group's.
    Retry,
    /// This flow's alone. It exists only if another flow in the same group has come across a retry of this one.
    OwnRetry,
    /// What a person has given this flow to run now. It exists from the first time that one does.
    Replay,
}

impl Role {
    pub const COPIES: [Self; 3] = [Self::Retry, Self::OwnRetry, Self::Replay];
}

/// Which of them exist.
#[derive(Clone, Copy)]
pub(super) struct Available {
    pub retry: bool,
    pub own_retry: bool,
    pub replay: bool,
    /// The number of its partitions.
    pub bookmarks: Option<usize>,
}

impl Available {
    pub fn retries_go_to(self) -> Option<Role> {
        self.own_retry.then_some(Role::OwnRetry).or(self.retry.then_some(Role::Retry))
    }
}

impl Topics {
    pub fn of(plan: &Plan, spec: &KafkaSource) -> Self {
        let owner = format!("{}.{}", plan.namespace, plan.name);
        let dead_letter = plan.policy.dead_letter_queue(&spec.topic);
        Self::new(owner, spec.topic.clone(), spec.group(plan), spec.retry_topic(plan), dead_letter)
    }

    fn new(owner: String, source: String, group: String, retry: String, dead_letter: String) -> Self {
        let own = if group == owner { String::new() } else { format!(".{owner}") };
        Self {
            own_retry: format!("{retry}.{owner}"),
            replay: format!("{source}.{group}.replay{own}"),
            bookmarks: format!("{source}.{group}.offsets"),
            retry,
            dead_letter,
            source,
            group,
            owner,
        }
    }

    /// This flow's before an edit.
    pub(super) fn former(&self, UsedQueues { source, retry, dead_letter, .. }: &UsedQueues) -> Option<Self> {
        let group = retry.strip_prefix(source)?.strip_prefix('.')?.strip_suffix(".retry")?;
        Some(Self::new(self.owner.clone(), source.clone(), group.to_owned(), retry.clone(), dead_letter.clone()))
    }

    /// Those of another flow in the same group.
    pub(super) fn of_other(&self, owner: &str) -> Self {
        let Self { source, group, retry, dead_letter, .. } = self.clone();
        Self::new(owner.to_owned(), source, group, retry, dead_letter)
    }

    /// The topic with the marks on a topic of copies. All who read that topic share it.
    pub(super) fn marks_for(&self, topic: &str) -> String {
        match topic == self.dead_letter {
            true => format!("{topic}.settled"),
            false => format!("{}.{}.settled", self.source, self.group),
        }
    }

    /// The flow that wrote a copy, unless it is this one or unknown. One in this namespace is given by its name alone.
    pub(super) fn other_owner(&self, copy: &Bookkeeping) -> Option<String> {
        let (namespace, name) = self.owner.split_once('.')?;
        let Some(owner) = copy.owner() else {
            return copy.failure_record().map(|it| it.flow).filter(|flow| flow != name);
        };
        let local = owner.split_once('.').filter(|(of_owner, _)| *of_owner == namespace);
        (owner != self.owner).then(|| local.map_or(&*owner, |(_, flow)| flow).to_owned())
    }

    pub(super) fn retry_of(&self, owner: &str) -> String {
        format!("{}.{owner}", self.retry)
    }

    pub(super) fn name(&self, role: Role) -> &str {
        match role {
            Role::Source => &self.source,
            Role::Retry => &self.retry,
            Role::OwnRetry => &self.own_retry,
            Role::Replay => &self.replay,
        }
    }

    pub(super) fn role(&self, name: &str) -> Role {
        [Role::Source, Role::Retry, Role::Replay]
            .into_iter()
            .find(|role| self.name(*role) == name)
            .unwrap_or(Role::OwnRetry)
    }
}
