//! Goes through a queue once, and leaves each message that it does not change where and as it was.
//!
//! Where a broker browses, looking takes copies. Otherwise, and for a change, messages are taken, left unsettled,
//! and handed back together at the end, which keeps their order.
//!
//! A RabbitMQ quorum queue counts that towards a delivery limit, which a policy can set where no client sees it. There
//! each message is renewed instead: written to the end of the queue, so that after a full round the order is the same.
//!
//! A copy is always confirmed before its original is accepted, so that an end at any moment loses nothing.

mod apply;
mod cursor;
mod subject;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::bail;
use base64::prelude::{BASE64_STANDARD, Engine};
pub use cursor::{Cursor, Pending};
use futures::FutureExt;
use jiff::Timestamp;
use parking_lot::Mutex;
pub use subject::{Change, Subject};
use tokio::{
    sync::OwnedMutexGuard,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;
use weir_engine::{profile::Management, program::calls::Destination};

use crate::{
    Flow,
    admin::{Action, Answer, Entry, Work},
    protocols::amqp::{
        client::{AmqpFault, AmqpFaultKind, Connection, Incoming, Mode, QueueKind},
        source::{is_delay_queue, read},
    },
};

const WINDOW: u32 = 500;
/// After this much silence the broker is asked whether more is to come. Where it cannot say, twice this is the end.
const QUIET: Duration = Duration::from_secs(1);
const MOST_QUIETS: u32 = 20;
/// Each message that is left unsettled costs the worker a few hundred bytes.
const MOST_KEPT: u64 = 250_000;
/// Less than Azure's default lock, after which messages would come round again.
const LOCKS_LAST: Duration = Duration::from_secs(45);

pub struct Scan<'a> {
    pub flow: &'a Flow,
    pub connection: &'a Connection,
    pub queue: &'a str,
}

impl Scan<'_> {
    fn mode(&self, work: &Work<'_>) -> Mode {
        if self.connection.profile.browses && !work.changes() { Mode::Browse } else { Mode::Consume }
    }

    /// Why the job could cost messages that it does not change, unless it was told to go on regardless.
    pub async fn danger(&self, work: &Work<'_>) -> Option<String> {
        let (Self { connection, queue, .. }, select) = (self, &work.job.select);
        let takes_all = work.changes() && !select.names_messages() && select.since.or(select.until).is_none();
        if work.job.force || connection.profile.browses || takes_all {
            return None;
        }
        let cure = match connection.profile.management {
            Management::RabbitMq => self.renews().await.err()?.cause,
            _ => "lift the queue's delivery limit".to_owned(),
        };
        let _ = work.out.send(Answer::Risk("--force goes on regardless".to_owned())).await;
        Some(format!(
            "broker {} cannot browse, so each look counts as a delivery, and queue {queue} may drop a message after \
             several; {cure}",
            connection.broker
        ))
    }

    /// Whether messages have to be renewed. Fails if they may have to be, and cannot.
    async fn renews(&self) -> Result<bool, AmqpFault> {
        let Self { connection, queue, .. } = self;
        if connection.profile.management != Management::RabbitMq {
            return Ok(false);
        }
        let described = match connection.describe_on_rabbitmq(queue).await {
            Err(fault) if fault.kind == AmqpFaultKind::Missing => return Ok(false),
            described => described?,
        };
        // Renewing would start a delay again, and at a limit a delay queue only hands the message on early.
        let is_delay = is_delay_queue(queue) && !described["arguments"]["x-dead-letter-strategy"].is_null();
        if described["type"] != "quorum" || is_delay {
            return Ok(false);
        }
        connection.prepare(Destination::Queue(queue), QueueKind::Given).await.map(|_| true)
    }

    /// Jobs take turns at a queue, since one would not see what another has taken.
    pub async fn turn(&self, work: &Work<'_>) -> anyhow::Result<OwnedMutexGuard<()>> {
        let turns = self.turns();
        if let Ok(turn) = timeout(2 * QUIET, turns.clone().lock_owned()).await {
            return Ok(turn);
        }
        work.out.note(format!("waiting for another command to finish with queue {}", self.queue)).await?;
        work.out.unless_gone(turns.lock_owned()).await
    }

    pub fn is_in_use(&self) -> bool {
        self.turns().try_lock().is_err()
    }

    fn turns(&self) -> Arc<tokio::sync::Mutex<()>> {
        static TURNS: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<()>>>> = Mutex::new(BTreeMap::new());
        TURNS.lock().entry(format!("{}/{}", self.connection.broker, self.queue)).or_default().clone()
    }

    pub async fn open(&self, mode: Mode) -> anyhow::Result<Cursor> {
        self.open_window(mode, WINDOW).await
    }

    async fn open_window(&self, mode: Mode, window: u32) -> anyhow::Result<Cursor> {
        let receiver = self.connection.receive(self.queue, mode, window, CancellationToken::new()).await?;
        let releases = mode != Mode::Browse && self.connection.profile.management == Management::Artemis;
        Ok(Cursor { receiver, mode, to_release: releases.then(Vec::new), taken: 0, kept: 0, look: None })
    }

    pub async fn run(&self, work: &mut Work<'_>, subject: &mut impl Subject) -> anyhow::Result<()> {
        let _turn = self.turn(work).await?;
        let ready = match self.connection.ready(self.queue).await {
            Err(fault) if fault.kind == AmqpFaultKind::Missing => return Ok(()),
            // A login that may not manage can still read.
            ready => ready.ok().flatten(),
        };
        if work.is_done() || ready == Some(0) {
            return Ok(());
        }
        ready.iter().for_each(|ready| work.expect(*ready));
        let look = self.renews().await.unwrap_or(false).then(|| Uuid::new_v4().simple().to_string());
        // No other process can count what this one has fetched ahead. In a long queue, that hardly shows.
        let is_unseen = self.flow.settings.local
            && self.flow.settings.idle
            && ready.is_some_and(|ready| ready <= 2 * u64::from(WINDOW));
        let rate = work.job.rate.filter(|_| is_unseen && work.changes());
        let window = rate.map_or(WINDOW, |rate| (rate as u32).clamp(1, WINDOW));
        let mut cursor = self.open_window(self.mode(work), window).await?;
        cursor.look = look;
        cursor.fetch_at_most(ready);
        let mut batch = Vec::new();
        let result = self.go_through(&mut cursor, &mut batch, ready, work, subject).await;
        batch.iter_mut().for_each(|pending| pending.selected = false);
        // RabbitMQ puts what comes back behind what came back earlier, so a part alone would lose its place.
        let round = ready.filter(|_| self.connection.profile.management == Management::RabbitMq).unwrap_or(0);
        let finished = self.finish_round(&mut cursor, &mut batch, round, work, subject).await;
        cursor.close().await;
        result.and(finished)
    }

    /// Leaves the batch and all further messages in the queue, until `round` have been taken.
    async fn finish_round(
        &self,
        cursor: &mut Cursor,
        batch: &mut Vec<Pending>,
        round: u64,
        work: &mut Work<'_>,
        subject: &mut impl Subject,
    ) -> anyhow::Result<()> {
        while cursor.taken < round && cursor.kept < MOST_KEPT && !self.flow.stop.is_cancelled() {
            let mut next = cursor.receiver.next().now_or_never();
            if next.is_none() {
                self.apply(cursor, batch, work, subject).await?;
                next = timeout(5 * QUIET, cursor.receiver.next()).await.ok();
            }
            let Some(Ok(Incoming { bytes, unsettled })) = next else { break };
            let (message, _) = read(bytes);
            cursor.taken += u64::from(!cursor.has_renewed(&message));
            // Only a message of a higher priority comes round early.
            cursor.fetch_at_most(cursor.has_renewed(&message).then(|| round + cursor.kept + 1));
            cursor.leave(&message, unsettled, batch);
        }
        self.apply(cursor, batch, work, subject).await
    }

    async fn go_through(
        &self,
        cursor: &mut Cursor,
        batch: &mut Vec<Pending>,
        ready: Option<u64>,
        work: &mut Work<'_>,
        subject: &mut impl Subject,
    ) -> anyhow::Result<()> {
        let (mut old, mut new, began) = (0, 0, Instant::now());
        while !work.is_done() && ready.is_none_or(|ready| old < ready) {
            let waiting = cursor.receiver.next().now_or_never();
            let next = match waiting {
                Some(incoming) => Some(incoming),
                None => {
                    self.apply(cursor, batch, work, subject).await?;
                    self.wait_for_next(cursor, old + new, work).await?
                }
            };
            let Some(incoming) = next else {
                // Another consumer has had the rest.
                cursor.taken = u64::MAX;
                break;
            };
            let Incoming { bytes, unsettled } =
                incoming.map_err(|fault| self.connection.explain(fault, Destination::Queue(self.queue)))?;
            let (message, _) = read(bytes.clone());
            let came_round = cursor.has_renewed(&message);
            cursor.taken += u64::from(!came_round);
            let entry = if came_round { None } else { subject.describe(&message, self.queue) };
            // One that was replayed and has failed straight back must not go round again.
            let failed_at = entry.as_ref().and_then(|entry| entry.failed_at);
            if came_round || failed_at.is_some_and(|at| work.began <= at && at <= Timestamp::now()) {
                cursor.leave(&message, unsettled, batch);
                new += 1;
                cursor.fetch_at_most(ready.map(|ready| ready + new));
                if ready.is_none_or(|ready| new > ready + u64::from(WINDOW)) {
                    break;
                }
                continue;
            }
            old += 1;
            let amqp_base64 = (work.job.action == Action::Export).then(|| BASE64_STANDARD.encode(&bytes));
            let selected = work.offer(entry.map(|entry| Entry { amqp_base64, ..entry })).await;
            if matches!(selected, Ok(true)) {
                let turn = work.next_turn();
                let waited = match turn {
                    Some(_) => self.apply(cursor, batch, work, subject).await,
                    None => Ok(()),
                };
                batch.push(Pending { message, unsettled, selected: true });
                waited?;
                work.wait_until(turn).await?;
            } else {
                cursor.leave(&message, unsettled, batch);
                selected?;
            }
            let locks_end = self.connection.profile.locks && began.elapsed() > LOCKS_LAST;
            if cursor.kept >= MOST_KEPT || locks_end || self.flow.stop.is_cancelled() {
                self.apply(cursor, batch, work, subject).await?;
                let why = if self.flow.stop.is_cancelled() { "the worker is stopping" } else { "no more can be held" };
                bail!("stopped after {old} messages of queue {}: {why}", self.queue);
            }
        }
        self.apply(cursor, batch, work, subject).await
    }

    async fn wait_for_next(
        &self,
        cursor: &mut Cursor,
        seen: u64,
        work: &Work<'_>,
    ) -> anyhow::Result<Option<Result<Incoming, AmqpFault>>> {
        for quiets in 1..=MOST_QUIETS {
            if let Ok(next) = work.out.unless_gone(timeout(QUIET, cursor.receiver.next())).await? {
                return Ok(Some(next));
            }
            let browsed = if cursor.mode == Mode::Browse { seen } else { 0 };
            // The answer comes behind whatever the broker has sent, so a second look finds that.
            if self.connection.ready(self.queue).await.ok().flatten().map_or(quiets > 1, |ready| ready <= browsed) {
                return Ok(timeout(QUIET, cursor.receiver.next()).await.ok());
            }
        }
        bail!(
            "the broker handed over only {seen} messages of queue {}; it may be paging, or short of memory",
            self.queue
        )
    }
}
