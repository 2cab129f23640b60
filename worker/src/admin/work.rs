//! One job in progress, whatever the source: it selects, pages, groups, counts and shows the messages that it is offered.
//!
//! A source's monitor calls [`Work::expect`], and then [`Work::offer`] for each message until [`Work::is_done`].
//! Where that gives `true`, it calls [`Work::pace`], changes the message, and counts it in `tally.changed`.
//! A retry or a replay sends what [`Work::corrected`] gives.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use tokio::time::Instant;
use weir_engine::{
    message::Message,
    program::{Program, data::Parsed},
};

use super::{Action, Answer, Cause, Causes, Entry, Handle, Job, Output, Tally};
use crate::{Flow, pacer::Pacer};

const PROGRESS_EVERY: Duration = Duration::from_millis(200);
/// Time that was lost to the broker is made up for, but no more than this, so that no burst follows a stall.
const CATCH_UP: Duration = Duration::from_millis(100);
/// The caller adds up the groups, so a worker keeps only those of this many messages.
const CAUSES_EVERY: u64 = 1000;

pub struct Work<'a> {
    pub job: Job,
    pub tally: Tally,
    pub(crate) out: &'a Output,
    pub began: Timestamp,
    program: &'a Program,
    causes: Causes,
    /// How often each handle has come up in this place: messages can be alike in every byte.
    alike: HashMap<Handle, u32>,
    /// The messages that have each of the IDs that were named.
    by_id: BTreeMap<String, BTreeSet<Handle>>,
    /// Messages whose business keys were wanted, and whose source does not show them.
    unreadable: u64,
    /// Its ID and handle, if the job chooses by those.
    last_chosen: Option<(String, Handle)>,
    next_progress: Instant,
    pacer: Option<Pacer>,
}

impl<'a> Work<'a> {
    pub(crate) fn new(flow: &'a Flow, mut job: Job, out: &'a Output) -> anyhow::Result<Self> {
        job.select.normalize();
        if let Some(correction) = &job.correction {
            ensure!(job.action == Action::Retry, "only a message that is retried or replayed can be corrected");
            let is_one = job.select.limit == Some(1);
            ensure!(correction.body.is_none() || is_one, "a new body is for one message only");
        }
        let interval = |rate: f64| Duration::try_from_secs_f64(1.0 / rate).ok().filter(|_| rate >= 0.01);
        let interval = job.rate.map(|rate| interval(rate).context("the rate must be 0.01 or more")).transpose()?;
        Ok(Self {
            job,
            tally: Tally::default(),
            out,
            began: Timestamp::now(),
            program: &flow.program,
            causes: Causes::default(),
            alike: HashMap::new(),
            by_id: BTreeMap::new(),
            unreadable: 0,
            last_chosen: None,
            next_progress: Instant::now() + PROGRESS_EVERY,
            pacer: interval.map(|interval| Pacer::new(interval, CATCH_UP)),
        })
    }

    pub fn changes(&self) -> bool {
        self.job.action.changes() && !self.job.dry_run
    }

    pub fn is_done(&self) -> bool {
        let select = &self.job.select;
        select.limit.is_some_and(|limit| self.tally.matched >= limit)
            || select.among.as_ref().is_some_and(BTreeSet::is_empty)
    }

    /// Begins a queue or another place, which has this many messages.
    pub fn expect(&mut self, more: u64) {
        self.tally.total = Some(self.tally.seen + more);
        self.alike.clear();
    }

    /// For a source that reads a message apart from its entry: whether to set `entry.message` before offering it.
    pub fn wants_message(&self, entry: &Entry) -> bool {
        (self.wants_content() || self.job.select.needs_keys() || self.job.correction.is_some())
            && !self.is_done()
            && self.job.select.admits(entry, entry.handle_of_this_failure())
    }

    /// The original with the job's correction, if it has one. The result starts afresh: no attempts, no part done.
    pub fn corrected(&self, original: &Message) -> anyhow::Result<Option<Message>> {
        let corrected = self.job.correction.as_ref().map(|correction| correction.apply(original)).transpose();
        corrected.map_err(|cause| anyhow!("message {} cannot be corrected: {cause}", original.id()))
    }

    fn wants_content(&self) -> bool {
        matches!(self.job.action, Action::Show | Action::Export)
    }

    /// Counts a message, and shows it if the job asks for that. `None` stands for one that the job must leave alone.
    /// Gives whether the caller is to change it.
    pub async fn offer(&mut self, entry: Option<Entry>) -> anyhow::Result<bool> {
        self.tally.seen += 1;
        if Instant::now() >= self.next_progress {
            self.next_progress = Instant::now() + PROGRESS_EVERY;
            self.out.send(Answer::Progress(self.tally.clone())).await?;
        }
        self.out.unless_gone(async {}).await?;
        let Some(mut entry) = entry.and_then(|entry| self.select(entry)) else { return Ok(false) };
        self.count(&entry);
        let cause = Cause::of(&entry, self.job.with_handles);
        let own_cause = self.job.one_by_one.then(|| cause.clone());
        if own_cause.is_none() {
            self.causes.add(cause);
        }
        // So that a dry run finds what is wrong with a correction, too.
        entry.message.iter().try_for_each(|message| self.corrected(message).map(drop))?;
        if self.tally.matched.is_multiple_of(CAUSES_EVERY) {
            self.send_causes().await?;
        }
        if let Some(message) = entry.message.take().filter(|_| self.wants_content()) {
            entry.add_content(&message);
            if self.job.action == Action::Export {
                entry.amqp_base64.get_or_insert_with(|| BASE64_STANDARD.encode(message.encode()));
            }
        }
        if !self.wants_content() {
            entry.answer.clear();
        }
        if let Some(cause) = own_cause {
            self.out.send(Answer::Sighting(entry.into(), cause)).await?;
        } else if self.wants_content() || self.job.action == Action::List {
            self.out.send(Answer::Entry(entry.into())).await?;
        }
        Ok(self.changes())
    }

    fn select(&mut self, mut entry: Entry) -> Option<Entry> {
        entry.handle = entry.handle_of_this_failure();
        let earlier = *self.alike.entry(entry.handle).and_modify(|count| *count += 1).or_default();
        if earlier > 0 {
            entry.handle = Handle::of((entry.handle, earlier));
        }
        let is_spent = !self.tally.found.is_empty() && self.tally.found.contains(&entry.handle.to_string());
        if self.is_done() || is_spent || !self.job.select.admits(&entry, entry.handle) {
            return None;
        }
        if let Some(message) = entry.message.as_ref().filter(|_| self.wants_content() || self.job.select.needs_keys()) {
            entry.keys = self.program.business_keys(message, &Parsed::default()).into_iter().collect();
        }
        let select = &mut self.job.select;
        if !select.admits_keys(&entry) {
            self.unreadable += u64::from(entry.message.is_none());
            return None;
        }
        let is_on_page = select.offset == 0;
        select.offset = select.offset.saturating_sub(1);
        is_on_page.then_some(entry)
    }

    fn count(&mut self, entry: &Entry) {
        let select = &mut self.job.select;
        self.tally.matched += 1;
        self.last_chosen = select.is_exact().then(|| (entry.id.clone(), entry.handle));
        select.among.as_mut().map(|among| among.remove(&entry.handle));
        if select.ids.contains(&entry.id) {
            self.tally.found.insert(entry.id.clone());
            self.by_id.entry(entry.id.clone()).or_default().insert(entry.handle);
        }
        self.tally.found.extend(select.ids.get(&entry.handle.to_string()).cloned());
    }

    /// The message that was last chosen has left its place before it could be changed. The caller may meet it elsewhere.
    pub fn moved_on(&mut self) {
        if let Some((id, handle)) = self.last_chosen.take() {
            self.tally.matched -= 1;
            self.tally.found.retain(|name| *name != id && *name != handle.to_string());
            self.tally.moved_on.push(handle);
        }
    }

    /// Takes the next turn to change a message. If that has not come yet, says when it does.
    pub fn next_turn(&mut self) -> Option<Instant> {
        let (pacer, now) = (self.pacer.as_mut()?, Instant::now());
        let turn = pacer.next_turn(now);
        pacer.take_turn(now);
        turn
    }

    pub async fn wait_until(&self, turn: Option<Instant>) -> anyhow::Result<()> {
        self.out.unless_gone(futures::future::OptionFuture::from(turn.map(tokio::time::sleep_until))).await.map(drop)
    }

    pub async fn pace(&mut self) -> anyhow::Result<()> {
        let turn = self.next_turn();
        self.wait_until(turn).await
    }

    async fn send_causes(&mut self) -> anyhow::Result<()> {
        for cause in std::mem::take(&mut self.causes).into_sorted() {
            self.out.send(Answer::Cause(cause)).await?;
        }
        Ok(())
    }

    pub async fn finish(mut self) -> anyhow::Result<()> {
        for (id, count) in self.by_id.iter().map(|(id, handles)| (id, handles.len())).filter(|(_, count)| *count > 1) {
            let note = format!("{count} messages have the ID {id}, which selects them all; a handle selects one");
            self.out.note(note).await?;
        }
        if let count @ 1.. = self.unreadable {
            let note = format!("the business keys of {count} are unknown, since their source does not show the body");
            self.out.note(note).await?;
        }
        self.send_causes().await?;
        self.out.send(Answer::Tally(self.tally)).await
    }
}
