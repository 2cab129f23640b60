//! Keeps a flow Degraded while retry topics that it does not read hold records that nobody takes.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{task::spawn_blocking, time::sleep};

use super::{Role, Shared, monitor::Inspector};
use crate::health::Effect;

/// While such a topic holds records, and while none does.
const PAUSES: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(300));

/// For the retry topics of other flows in the group, which may have been renamed or deleted. Never returns.
pub async fn watch_group(source: &Arc<Shared>) {
    if source.topics.group == source.topics.owner {
        source.passed_on.notified().await;
    }
    let mut _trouble = None;
    loop {
        let asking = source.clone();
        let left = spawn_blocking(move || left_by_others(&asking)).await.ok().flatten();
        if let Some(left) = &left {
            _trouble = left.iter().min().map(|(owner, count)| {
                let message = format!(
                    "topic {} holds retries of flow {owner}, which does not run in this consumer group: {count}; \
                     start that flow, or take them over with weir retries now --of-flow",
                    source.topics.retry_of(owner)
                );
                source.health.trouble(Effect::Degraded, "RetriesStranded", message)
            });
        }
        tokio::select! {
            () = sleep(if left.is_some_and(|left| left.is_empty()) { PAUSES.1 } else { PAUSES.0 }) => {}
            // Gives a flow that runs the time to find its new topic.
            () = source.passed_on.notified() => sleep(PAUSES.0).await,
        }
    }
}

/// By flow. It blocks.
fn left_by_others(source: &Shared) -> Option<HashMap<String, u64>> {
    let (prefix, mut left, topics) = (source.topics.retry_of(""), HashMap::new(), source.cluster.topics()?);
    let owners = topics.iter().filter_map(|topic| topic.strip_prefix(&prefix));
    for owner in owners.filter(|owner| *owner != source.topics.owner) {
        let topics = source.topics.of_other(owner);
        let topic = topics.name(Role::OwnRetry).to_owned();
        if let count @ 1.. = Inspector::new(&source.cluster, topics, &source.is_member).count_stranded(&topic).ok()? {
            left.insert(owner.to_owned(), count);
        }
    }
    Some(left)
}
