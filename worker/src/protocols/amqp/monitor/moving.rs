//! Sends the copies that a job makes, in their order, and never more than the queue is sure to keep.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep};
use weir_engine::{message::Message, profile::Management, program::calls::Destination};

use crate::{
    admin::{Answer, STOPPED, Work},
    protocols::amqp::client::{AmqpFault, Connection, QueueKind},
};

/// What a queue with a length limit that Weir cannot see is taken to have room for.
const SURE_ROOM: usize = 10;
const ROOM_PATIENCE: Duration = Duration::from_secs(30);
const ASK_FOR_ROOM: Duration = Duration::from_millis(20);

/// One result for each copy. It is `Ok` only if the broker has confirmed that copy.
pub async fn send_all(
    connection: &Connection,
    (queue, kind): (&str, QueueKind<'_>),
    copies: &[&Message],
    work: &Work<'_>,
) -> Vec<Result<(), AmqpFault>> {
    // Sends that each waited for a new queue would go out in any order.
    if connection.prepare(Destination::Queue(queue), kind).await.is_ok() && !connection.until_durable(queue).is_zero() {
        sleep(connection.until_durable(queue)).await;
    }
    let paced = matches!(kind, QueueKind::Retry { .. }) && !work.job.force && may_drop_head(connection, queue).await;
    let mut results = Vec::new();
    while results.len() < copies.len() {
        let room = if paced { wait_for_room(connection, queue, work).await } else { Ok(copies.len()) };
        match room {
            Ok(room) => {
                let next = copies[results.len()..].iter().take(room);
                let sends: Vec<_> = next.map(|copy| connection.send_copy(queue, kind, copy)).collect();
                results.extend(join_all(sends).await);
            }
            Err(fault) => results.resize(copies.len(), Err(fault)),
        }
    }
    results
}

/// Unless told otherwise, a full RabbitMQ queue confirms a message and drops its oldest. A policy can make any full.
async fn may_drop_head(connection: &Connection, queue: &str) -> bool {
    connection.profile.management == Management::RabbitMq
        && !connection
            .describe_on_rabbitmq(queue)
            .await
            .is_ok_and(|it| it["arguments"]["x-overflow"] == "reject-publish")
}

async fn wait_for_room(connection: &Connection, queue: &str, work: &Work<'_>) -> Result<usize, AmqpFault> {
    let began = Instant::now();
    loop {
        let described = connection.describe_on_rabbitmq(queue).await?;
        let room = SURE_ROOM.saturating_sub(described["message_count"].as_u64().unwrap_or(0) as usize);
        if room > 0 {
            return Ok(room);
        }
        let is_read = described["consumer_count"] != 0 && began.elapsed() < ROOM_PATIENCE;
        work.out.unless_gone(sleep(ASK_FOR_ROOM)).await.map_err(|_| AmqpFault::unavailable(STOPPED))?;
        if !is_read {
            let hint = format!("add --force if no policy limits the length of queue {queue}");
            let _ = work.out.send(Answer::Risk(hint)).await;
            return Err(AmqpFault::unavailable(format!(
                "queue {queue} lacks x-overflow: reject-publish, so it gets only {SURE_ROOM} at a time, and the flow \
                 does not take them; start the flow"
            )));
        }
    }
}
