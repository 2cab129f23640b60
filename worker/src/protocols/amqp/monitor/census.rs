//! What a broker's depths do not tell: the messages that this worker has taken, and whose a copy is.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use weir_engine::profile::Management;

use super::{dead_letters, scan::Scan, waiting};
use crate::{
    Flow,
    admin::{Action, Job, Output, Work},
    protocols::amqp::{
        client::{AmqpFaultKind, Connection},
        source::{delay_queues, former::all_queues},
    },
};

/// Telling copies apart reads every one, so it is done for no more than this.
const MOST_READ: u64 = 10_000;
/// Up to this many are read again after every change. With more, reading takes at most one part in `REST` of the time.
const FEW: u64 = 500;
const REST: u32 = 10;
/// One flow's replay and another's failure can leave the depth as it was.
const KEPT_FOR: Duration = Duration::from_secs(60);
/// A short job is waited for, since its copies can be in the queue beside their originals.
const JOB_PATIENCE: Duration = Duration::from_millis(500);

/// By namespace and flow, the last count of a shared dead-letter queue.
static COUNTS: Mutex<BTreeMap<(String, String), Count>> = Mutex::new(BTreeMap::new());
/// The same for a shared retry queue.
static RETRY_COUNTS: Mutex<BTreeMap<(String, String), Count>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy)]
struct Count {
    total: u64,
    own: u64,
    consumers: u64,
    at: Instant,
    took: Duration,
}

pub(crate) fn open_connections(flow: &Flow) -> BTreeMap<String, u32> {
    flow.adapters.brokers.open()
}

/// What the worker has taken from the source, retry and delay queues, to run it or for a job, and not settled.
pub(crate) fn unsettled(flow: &Flow) -> u64 {
    let Some(connection) = flow.adapters.brokers.source().and_then(|broker| broker.live()) else { return 0 };
    let mut names = BTreeSet::from_iter(flow.plan.queues().map(|queues| queues.source));
    for queues in all_queues(flow) {
        names.extend(delay_queues(&queues.retry).map(|(name, _)| name));
        names.insert(queues.retry);
    }
    names.iter().map(|name| connection.unsettled(name)).sum()
}

/// The flow's own dead letters, with those that a replay has taken and not yet moved. `None` if they cannot be counted.
/// `shared`: the caller knows of another flow that uses the same queue.
pub(crate) async fn count_dead_letters(flow: &Flow, shared: bool) -> anyhow::Result<Option<u64>> {
    let Some(broker) = flow.adapters.brokers.source() else { return Ok(None) };
    let (connection, all) = (broker.connection().await?, all_queues(flow));
    let mut queues: Vec<String> = all.iter().map(|queues| queues.dead_letter.clone()).collect();
    queues.sort();
    queues.dedup();
    let has_job = || queues.iter().any(|queue| Scan { flow, connection: &connection, queue }.is_in_use());
    let began = Instant::now();
    while has_job() && began.elapsed() < JOB_PATIENCE {
        sleep(JOB_PATIENCE / 10).await;
    }
    let Some(total) = total(&connection, &queues).await else { return Ok(None) };
    let is_named = all.iter().any(|queues| !queues.dead_letter.ends_with(&broker.profile.stem(&queues.source)));
    let mut consumers = 0;
    for queue in &queues {
        consumers += connection.consumers(queue).await.unwrap_or(0);
    }
    let is_shared = shared || is_named;
    let may_be_shared = match broker.profile.management {
        // Each worker has one consumer on its dead-letter queue, and one on its retry queue.
        Management::RabbitMq if total > 0 && !flow.settings.idle && !has_job() => {
            connection.consumers(&all[0].retry).await.is_ok_and(|own| own > 0 && consumers > own)
        }
        _ => broker.profile.browses && total <= FEW,
    };
    if !is_shared && !may_be_shared {
        return Ok(Some(total));
    }

    let uncounted = (!is_shared).then_some(total);
    let key = (flow.plan.namespace.clone(), flow.plan.name.clone());
    let last = COUNTS.lock().get(&key).copied();
    if let Some(last) = last {
        if has_job() && queues.iter().any(|queue| connection.unsettled(queue) > 0) {
            // This flow's job changes only this flow's messages.
            return Ok(Some(total.saturating_sub(last.total - last.own)));
        }
        // One more consumer is another flow's job. A look now would miss what that has taken, and hide the rest from it.
        let is_being_read = consumers > last.consumers && total < last.total;
        if has_job() || last.at.elapsed() < KEPT_FOR && (total == last.total || is_being_read) {
            return Ok(Some(last.own));
        }
        if total > FEW && last.at.elapsed() < last.took * REST {
            return Ok(uncounted);
        }
    }
    if has_job() || total > MOST_READ {
        return Ok(uncounted);
    }
    let began = Instant::now();
    let Some(own) = count_own(flow, total).await else { return Ok(uncounted) };
    COUNTS.lock().insert(key, Count { total, own, consumers, at: Instant::now(), took: began.elapsed() });
    Ok(Some(own))
}

/// Of the `total` in retry and delay queues that are shared, those of other flows. `None` if they cannot be counted.
pub(crate) async fn count_others_retries(flow: &Flow, total: u64) -> Option<u64> {
    let key = (flow.plan.namespace.clone(), flow.plan.name.clone());
    let last = RETRY_COUNTS.lock().get(&key).copied();
    if let Some(last) = last {
        if total == last.total && last.at.elapsed() < KEPT_FOR {
            return Some(last.total - last.own);
        }
        if total > FEW && last.at.elapsed() < last.took * REST {
            return None;
        }
    }
    if total > MOST_READ {
        return None;
    }
    let (began, out) = (Instant::now(), Output::discarding());
    let mut work = Work::new(flow, Job { action: Action::Count, ..Job::default() }, &out).ok()?;
    waiting::run(flow, &mut work).await.ok()?;
    let others = (work.tally.seen - work.tally.matched).min(total);
    // A look that has missed some, because they moved, is not kept.
    if work.tally.seen == total || total > FEW {
        let count = Count { total, own: total - others, consumers: 0, at: Instant::now(), took: began.elapsed() };
        RETRY_COUNTS.lock().insert(key, count);
    }
    Some(others)
}

async fn total(connection: &Connection, queues: &[String]) -> Option<u64> {
    let mut total = 0;
    for queue in queues {
        total += match connection.depth(queue).await {
            Err(fault) if fault.kind == AmqpFaultKind::Missing => 0,
            depth => depth.ok()??,
        };
        // The other brokers' depths include them.
        if connection.profile.management == Management::RabbitMq {
            total += connection.unsettled(queue);
        }
    }
    Some(total)
}

/// `None` unless the look met exactly `total` messages.
async fn count_own(flow: &Flow, total: u64) -> Option<u64> {
    let job = Job { action: Action::Count, ..Job::default() };
    let out = Output::discarding();
    let mut work = Work::new(flow, job, &out).ok()?;
    if total > 0 {
        dead_letters::run(flow, &mut work).await.ok()?;
    }
    (work.tally.seen == total).then_some(work.tally.matched)
}
