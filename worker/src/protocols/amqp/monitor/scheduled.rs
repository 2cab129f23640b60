//! Retries that a broker holds back. No consumer or browser sees them, but its management node may.

use std::time::Duration;

use anyhow::ensure;
use jiff::Timestamp;
use serde_json::{Map, Value as Json};
use tokio::time::timeout;
use weir_engine::{
    message::{Message, Value},
    profile::{Management, Profile},
    program::calls::Destination,
};

use super::{
    moving::send_all,
    scan::{Change, Cursor, Pending, Scan, Subject},
};
use crate::{
    admin::{Action, Entry, Handle, Work},
    protocols::amqp::{
        client::{AmqpFaultKind, Incoming, MOST_LISTED, Mode, Peeked, QueueKind},
        source::read,
    },
};

const HANDLE: &str = "weir_handle";
/// A message that takes longer has gone to a worker, and is held there.
const DELIVERY_PATIENCE: Duration = Duration::from_secs(3);

pub async fn on_artemis(scan: &Scan<'_>, work: &mut Work<'_>, subject: &mut impl Subject) -> anyhow::Result<()> {
    let Scan { connection, queue, .. } = scan;
    let _turn = scan.turn(work).await?;
    let count = match connection.queue_call_on_artemis(queue, "getScheduledCount", &[]).await {
        Err(fault) if fault.kind == AmqpFaultKind::Missing => 0,
        count => count?.as_u64().unwrap_or(0),
    };
    if count == 0 || work.is_done() {
        return Ok(());
    }
    check_count(queue, count)?;
    work.expect(count);
    let listed = connection.queue_call_on_artemis(queue, "listScheduledMessagesAsJSON", &[]).await?;
    let listed: Vec<&serde_json::value::RawValue> = serde_json::from_str(listed.as_str().unwrap_or("[]"))?;

    let needs_messages = work.changes() && work.job.action != Action::Delete;
    let mut cursor = if needs_messages { Some(scan.open(Mode::ConsumeFirst).await?) } else { None };
    let going_through = async {
        // A group that is tied to a worker would go there, whatever the priorities. This flow keeps no order.
        if needs_messages && !scan.flow.plan.flow.is_ordered() {
            connection.queue_call_on_artemis(queue, "resetAllGroups", &[]).await?;
        }
        for properties in listed {
            let properties: Map<String, Json> = serde_json::from_str(properties.get())?;
            let id = properties.get("userID").and_then(|id| id.as_str()?.strip_prefix("ID:"));
            let (outline, number) =
                (outline(id, &properties), [properties.get("messageID").cloned().unwrap_or_default()]);
            let entry = outlined(subject, &outline, queue);
            let (true, Some(entry)) = (work.offer(entry.clone()).await?, entry) else { continue };
            work.pace().await?;
            match &mut cursor {
                Some(cursor) => {
                    connection.queue_call_on_artemis(queue, "deliverScheduledMessage", &number).await?;
                    change_once_delivered(scan, cursor, &entry, work, subject).await?;
                }
                None if connection.queue_call_on_artemis(queue, "removeMessage", &number).await? == true => {
                    scan.flow.observer.discarded(&outline);
                    work.tally.changed += 1;
                }
                None => work.moved_on(),
            }
        }
        Ok(())
    };
    let result = going_through.await;
    if let Some(cursor) = cursor {
        cursor.close().await;
    }
    result
}

/// Broker-J only lists a scheduled message. Asked to delete one, it reports success and keeps it.
pub async fn on_broker_j(scan: &Scan<'_>, work: &mut Work<'_>, subject: &mut impl Subject) -> anyhow::Result<()> {
    let Scan { connection, queue, .. } = scan;
    let _turn = scan.turn(work).await?;
    let count = match connection.untaken(queue).await {
        Err(fault) if matches!(fault.kind, AmqpFaultKind::Missing | AmqpFaultKind::Forbidden) => 0,
        count => count?.unwrap_or(0),
    };
    if count == 0 || work.is_done() {
        return Ok(());
    }
    check_count(queue, count)?;
    let listed = match connection.messages_on_broker_j(queue, "Held", true).await {
        Err(fault) if fault.kind == AmqpFaultKind::Forbidden => {
            work.out.note("without TLS, QpidBrokerJ shows only the ID of a scheduled retry").await?;
            connection.messages_on_broker_j(queue, "Held", false).await?
        }
        listed => listed?,
    };
    work.expect(listed.len() as u64);
    let mut left = 0;
    for described in listed {
        let outline = outline(described["messageId"].as_str(), described["headers"].as_object().unwrap_or(&Map::new()));
        let cannot = vec![Action::Retry, Action::Skip, Action::Delete];
        left += u64::from(work.offer(outlined(subject, &outline, queue).map(|entry| Entry { cannot, ..entry })).await?);
    }
    ensure!(left == 0, "QpidBrokerJ cannot change a scheduled retry; queue {queue} keeps {left} until they are due");
    Ok(())
}

/// Azure shows whole messages, and can cancel a scheduled one.
pub async fn on_azure(scan: &Scan<'_>, work: &mut Work<'_>, subject: &mut impl Subject) -> anyhow::Result<()> {
    let Scan { connection, queue, .. } = scan;
    let _turn = scan.turn(work).await?;
    // Without a retry queue, failed messages wait in the worker.
    if connection
        .prepare(Destination::Queue(queue), QueueKind::Given)
        .await
        .is_err_and(|it| it.kind == AmqpFaultKind::Missing)
    {
        return Ok(());
    }
    // All are chosen first, or one that is hurried and fails again would be met again.
    let (mut chosen, mut from) = (Vec::new(), 0);
    while !work.is_done() {
        let page = connection.peek(queue, from, 32).await?;
        let Some(last) = page.last() else { break };
        from = last.number + 1;
        for peeked in page.into_iter().filter(Peeked::is_scheduled) {
            if work.offer(subject.describe(&peeked.message, queue)).await? {
                chosen.push(peeked.number);
            }
        }
    }
    for number in chosen {
        work.pace().await?;
        let peeked = connection.peek(queue, number, 1).await?.pop();
        let Some(Peeked { message, .. }) = peeked.filter(|it| it.number == number && it.is_scheduled()) else {
            continue;
        };
        let change = subject.change(&message, work)?;
        match &change {
            Change::Move(copy, to, kind) => {
                send_all(connection, (to, *kind), &[copy], work).await.into_iter().collect::<Result<(), _>>()?
            }
            Change::Delete => {}
            Change::None => continue,
        }
        connection.cancel_scheduled(queue, number).await?;
        if matches!(change, Change::Delete) {
            scan.flow.observer.discarded(&subject.original(&message));
        }
        work.tally.changed += 1;
    }
    Ok(())
}

fn check_count(queue: &str, count: u64) -> anyhow::Result<()> {
    ensure!(
        count <= MOST_LISTED,
        "queue {queue} has {count} scheduled retries, and at most {MOST_LISTED} can be listed"
    );
    Ok(())
}

/// The message still says when it is due, so a worker would only hold it. This consumer goes first, and rewrites it.
async fn change_once_delivered(
    scan: &Scan<'_>,
    cursor: &mut Cursor,
    wanted: &Entry,
    work: &mut Work<'_>,
    subject: &mut impl Subject,
) -> anyhow::Result<()> {
    while let Ok(incoming) = timeout(DELIVERY_PATIENCE, cursor.receiver.next()).await {
        let Incoming { bytes, unsettled } = incoming?;
        let (message, _) = read(bytes);
        // The list garbles a binary ID, but no other message comes before it is due.
        let is_early = wanted.due > Some(Timestamp::now());
        let is_same =
            |it: &Entry| if wanted.handle.is_of_content() { it.handle == wanted.handle } else { it.id == wanted.id };
        if subject.describe(&message, scan.queue).is_some_and(|it| it.due == wanted.due && (is_early || is_same(&it))) {
            return scan.apply(cursor, &mut vec![Pending { message, unsettled, selected: true }], work, subject).await;
        }
        cursor.keep(unsettled);
    }
    work.moved_on();
    Ok(())
}

/// These brokers list a scheduled copy without its body, from which its handle is made.
pub fn note_handle(copy: &mut Message, original: &Message, profile: &Profile) {
    if matches!(profile.management, Management::Artemis | Management::BrokerJ) {
        copy.set_application_header(HANDLE, Handle::of_content(original).to_string());
    }
}

fn outlined(subject: &mut impl Subject, outline: &Message, queue: &str) -> Option<Entry> {
    let entry = subject.describe(outline, queue)?;
    let noted = outline.header_text(HANDLE).and_then(|handle| handle.parse().ok());
    let handle = noted.unwrap_or_else(|| Handle::of((&entry.id, entry.due)));
    Some(Entry { handle, size: None, message: None, ..entry })
}

/// As much of a message as the list tells.
fn outline(id: Option<&str>, properties: &Map<String, Json>) -> Message {
    let mut message = Message::default();
    for (name, value) in properties.iter().filter(|(name, _)| name.starts_with("weir_")) {
        let value = value.as_i64().map_or_else(|| Value::from(value.as_str().unwrap_or_default()), Value::Int);
        message.set_application_header(name, value);
    }
    message.set_header("JMSMessageID", id.unwrap_or_default()).expect("any text is an ID");
    message
}
