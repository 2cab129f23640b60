//! Where a copy waits for its retry.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use weir_engine::{message::Message, profile::Delay, program::calls::Destination, spec};

use super::intake::Intake;
use crate::protocols::amqp::client::{AmqpFault, AmqpFaultKind, QueueKind};

/// A wait is made up of these, longest first. What is left over is spent in the worker.
const DELAYS: [u64; 5] = [3600, 300, 30, 5, 1];
/// A wait of one second has already begun when its queue is chosen.
const SLACK: Duration = Duration::from_millis(50);
/// A delay queue that could not be had is passed over for this long, so that not every message asks for it.
const PASSED_OVER: Duration = Duration::from_secs(10);

/// The names that the delay queues of a retry queue have once they are used, with their delays.
pub fn delay_queues(retry_queue: &str) -> impl Iterator<Item = (String, Duration)> {
    DELAYS.into_iter().map(spec::Duration::seconds).map(move |delay| (format!("{retry_queue}.{delay}"), delay.0))
}

/// Whether a queue is named as a delay queue is.
pub fn is_delay_queue(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(retry, _)| delay_queues(retry).any(|(delay, _)| delay == name))
}

/// Sends a retry copy. False if the message is better off in the worker: the copy would come straight back, would
/// be late, or is too large to carry its attempts.
pub async fn send_to_wait(
    intake: &Intake,
    copy: &Message,
    due: Option<Timestamp>,
    already_waiting: bool,
) -> Result<bool, AmqpFault> {
    let Intake { connection, queues, .. } = intake;
    let delay = delay_queue(intake, due).await;
    let (queue, kind) = place(intake, &delay);
    if delay.is_none() && (already_waiting || connection.until_durable(&queues.retry) > left(due)) {
        return Ok(false);
    }
    let mut copy = copy.clone();
    loop {
        match connection.send_whole_copy(queue, kind, &copy).await {
            Err(fault) if fault.kind == AmqpFaultKind::TooLarge && copy.forget_answer() => {}
            Err(fault) if fault.kind == AmqpFaultKind::TooLarge => return Ok(false),
            sent => return sent.map(|()| true),
        }
    }
}

/// Sends a copy that must leave the worker, whatever that costs.
pub async fn put_back(intake: &Intake, copy: &Message, due: Option<Timestamp>) -> Result<(), AmqpFault> {
    let delay = delay_queue(intake, due).await;
    let (queue, kind) = place(intake, &delay);
    intake.connection.send_copy(queue, kind, copy).await
}

fn place<'a>(intake: &'a Intake, delay: &'a Option<(String, Duration)>) -> (&'a str, QueueKind<'a>) {
    match delay {
        Some((queue, after)) => (queue, QueueKind::Delay { after: *after, then: &intake.queues.retry }),
        None => (&intake.queues.retry, QueueKind::retry(&intake.queues, intake.exclusive)),
    }
}

/// The delay queue with the longest delay that ends by `due`.
async fn delay_queue(intake: &Intake, due: Option<Timestamp>) -> Option<(String, Duration)> {
    let Intake { connection, queues, keepers, passed_over, .. } = intake;
    if connection.profile.delay != Delay::Queues || connection.is_blocked() {
        return None;
    }
    for (queue, after) in delay_queues(&queues.retry) {
        let fits = || after + connection.until_durable(&queue) <= left(due);
        if !fits() || passed_over.lock().get(&after).is_some_and(|since| since.elapsed() < PASSED_OVER) {
            continue;
        }
        let kind = QueueKind::Delay { after, then: &queues.retry };
        if connection.prepare(Destination::Queue(&queue), kind).await.is_err() {
            passed_over.lock().insert(after, Instant::now());
            continue;
        }
        keepers.keep(connection, &queue).await;
        // A queue that was only just created takes no message yet. A shorter one might have to be created too.
        return fits().then_some((queue, after));
    }
    None
}

fn left(due: Option<Timestamp>) -> Duration {
    due.and_then(|due| Duration::try_from(due.duration_since(Timestamp::now())).ok()).unwrap_or_default() + SLACK
}
