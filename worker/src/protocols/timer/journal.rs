//! What a timer with no database has done, written where its next process will find it.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;
use weir_engine::{
    handover::{Details, Handover, MOST_EXHAUSTED, Unfinished},
    message::{FailureRecord, Progress},
};

use crate::Settings;

/// After a node's death the operator goes back further than this anyway.
const SLOW: SignedDuration = SignedDuration::from_secs(10);

pub struct Journal {
    now: Mutex<Handover>,
    files: Vec<PathBuf>,
    /// Has the back ends' answers to the exhausted ticks. The other files become part of a status.
    answers: PathBuf,
    replayed: UnboundedSender<Timestamp>,
}

impl Journal {
    /// What an earlier process of this pod wrote is newer than what the pod inherited.
    pub fn open(Settings { state, succession, .. }: &Settings, replayed: UnboundedSender<Timestamp>) -> Self {
        let own = state.join("timer.json");
        let found = fs::read_to_string(&own).ok().and_then(|text| Handover::parse(&text));
        let mut now = found.or_else(|| succession.inherited.clone()).unwrap_or_else(|| Handover::at(Timestamp::now()));
        let answers = state.join("timer-answers.json");
        let kept = fs::read(&answers).ok().and_then(|text| serde_json::from_slice::<BTreeMap<i64, String>>(&text).ok());
        for (tick, answer) in kept.unwrap_or_default() {
            now.details.entry(tick).and_modify(|details| details.answer = answer);
        }
        let journal = Self {
            now: now.into(),
            files: [own].into_iter().chain(succession.leave_in.clone()).collect(),
            answers,
            replayed,
        };
        journal.change(|_| {});
        journal
    }

    pub fn ticked_until(&self) -> Timestamp {
        self.now.lock().ticked_until
    }

    pub fn unfinished(&self) -> Vec<(Timestamp, Progress)> {
        let now = self.now.lock();
        with_progress(&now.unfinished, &now)
    }

    /// In place of a due time, each has the time at which it was given up.
    pub fn exhausted(&self) -> Vec<(Timestamp, Progress)> {
        let now = self.now.lock();
        with_progress(&now.exhausted, &now)
    }

    /// What must outlive the node: the ticks up to the last that has failed or is slow. Empty if there are none,
    /// and `timer.once` has not ticked.
    /// Younger ones are left out, so that a healthy timer's status does not change.
    pub fn summary(&self) -> String {
        let (now, young) = (self.now.lock(), (Timestamp::now() - SLOW).as_millisecond());
        // The tick of `timer.once` could not be made up, so it is listed from the start.
        let is_listed = |Unfinished(tick, _, due): &Unfinished| *tick < young || *due > 0 || !now.generation.is_empty();
        let last = now.unfinished.iter().rposition(is_listed);
        let mut summary = Handover { details: now.details.clone(), ..now.up_to(last.map_or(0, |last| last + 1)) };
        let latest = summary.unfinished.iter().chain(&summary.exhausted).map(|listed| listed.0).max();
        let latest = latest.and_then(|tick| Timestamp::from_millisecond(tick).ok());
        let Some(latest) = latest.or((!now.generation.is_empty()).then_some(Timestamp::UNIX_EPOCH)) else {
            return String::new();
        };
        summary.ticked_until = summary.ticked_until.min(latest);
        summary.text()
    }

    pub fn begin(&self, tick: Timestamp) {
        self.change(|now| {
            now.ticked_until = tick;
            // One that is made up again after a node's death may be listed already.
            remove(now, tick.as_millisecond());
            now.unfinished.push(Unfinished(tick.as_millisecond(), 0, 0));
        });
    }

    pub fn note(&self, tick: Timestamp, progress: &Progress) {
        let noted = Unfinished(tick.as_millisecond(), progress.attempts, progress.due_millis());
        let mut now = self.now.lock();
        let Some(index) = now.unfinished.iter().position(|listed| listed.0 == noted.0) else { return };
        // The worker holds the tick with its answer, and the journal has little room.
        let details = Details::if_needed(&Progress { answer: String::new(), ..progress.clone() });
        // In an outage each tick is put off again and again, which the next worker need not know.
        let waits_on = !progress.waits_for.is_empty()
            && now.unfinished[index].1 == noted.1
            && now.details.get(&noted.0).map(Details::place) == details.as_ref().map(Details::place);
        if !waits_on {
            now.unfinished[index] = noted;
            now.details.remove(&noted.0);
            now.details.extend(details.map(|details| (noted.0, details)));
            self.write(&now);
        }
    }

    /// For a tick that is done, and for an exhausted one that a person deletes.
    pub fn forget(&self, tick: Timestamp) {
        self.change(|now| {
            let had_answer = now.details.get(&tick.as_millisecond()).is_some_and(|it| !it.answer.is_empty());
            remove(now, tick.as_millisecond());
            if had_answer {
                self.write_answers(now);
            }
        });
    }

    /// Returns an older exhausted tick if there is no room for both.
    pub fn set_aside(
        &self,
        tick: Timestamp,
        FailureRecord { attempts, step, error, answer, failed_at, .. }: &FailureRecord,
    ) -> Option<Timestamp> {
        let tick = tick.as_millisecond();
        self.change(|now| {
            remove(now, tick);
            now.exhausted.push(Unfinished(tick, *attempts, failed_at.as_millisecond()));
            let (step, error, answer) = (step.clone(), error.clone(), answer.clone());
            now.details.insert(tick, Details { step, error, answer, ..Details::default() });
            self.write_answers(now);
            let oldest = Some(now.exhausted[0].0).filter(|_| now.exhausted.len() > MOST_EXHAUSTED)?;
            remove(now, oldest);
            Timestamp::from_millisecond(oldest).ok()
        })
    }

    /// Gives an exhausted tick a fresh start. False if it is not one.
    pub fn replay(&self, tick: Timestamp) -> bool {
        let millis = tick.as_millisecond();
        self.change(|now| {
            let is_exhausted = now.exhausted.iter().any(|listed| listed.0 == millis);
            if is_exhausted {
                remove(now, millis);
                self.write_answers(now);
                self.start(now, tick);
            }
            is_exhausted
        })
    }

    /// A tick beside the schedule, unless it is unfinished already.
    pub fn add(&self, tick: Timestamp) {
        self.change(|now| {
            if now.unfinished.iter().all(|listed| listed.0 != tick.as_millisecond()) {
                self.start(now, tick);
            }
        });
    }

    /// The tick of `timer.once`, unless this generation of the flow has had it.
    pub fn add_once(&self, generation: String, tick: Timestamp) {
        self.change(|now| {
            if now.generation != generation {
                now.generation = generation;
                self.start(now, tick);
            }
        });
    }

    /// For a timer that ticks by the clock.
    pub fn forget_generation(&self) {
        self.change(|now| now.generation.clear());
    }

    fn start(&self, now: &mut Handover, tick: Timestamp) {
        let place = now.unfinished.partition_point(|listed| listed.0 < tick.as_millisecond());
        now.unfinished.insert(place, Unfinished(tick.as_millisecond(), 0, 0));
        let _ = self.replayed.send(tick);
    }

    /// No tick has fallen since the last, up to `time`.
    pub fn pass(&self, time: Timestamp) {
        self.change(|now| now.ticked_until = now.ticked_until.max(time));
    }

    fn change<T>(&self, edit: impl FnOnce(&mut Handover) -> T) -> T {
        let mut now = self.now.lock();
        let result = edit(&mut now);
        self.write(&now);
        result
    }

    fn write_answers(&self, now: &Handover) {
        let answers: BTreeMap<_, _> = now.details.iter().map(|(tick, details)| (tick, &details.answer)).collect();
        if let Err(error) = overwrite(&self.answers, &serde_json::to_string(&answers).expect("it is texts")) {
            tracing::warn!("cannot note the back ends' answers in {}: {error}", self.answers.display());
        }
    }

    fn write(&self, now: &Handover) {
        let text = now.text();
        for path in &self.files {
            if let Err(error) = overwrite(path, &text) {
                tracing::warn!("cannot note the timer's ticks in {}: {error}", path.display());
            }
        }
    }
}

fn remove(now: &mut Handover, tick: i64) {
    now.unfinished.retain(|listed| listed.0 != tick);
    now.exhausted.retain(|listed| listed.0 != tick);
    now.details.remove(&tick);
}

fn with_progress(ticks: &[Unfinished], now: &Handover) -> Vec<(Timestamp, Progress)> {
    let read = |&Unfinished(tick, attempts, due)| {
        let details = now.details.get(&tick).cloned().unwrap_or_default();
        Some((Timestamp::from_millisecond(tick).ok()?, details.progress(attempts, due)))
    };
    ticks.iter().filter_map(read).collect()
}

/// In one write, so that a crash leaves the old text or the new. A mounted file cannot be replaced by renaming.
fn overwrite(path: &Path, text: &str) -> io::Result<()> {
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    let width = file.metadata()?.len() as usize;
    let mut padded = text.as_bytes().to_vec();
    padded.resize(width.max(text.len()), b' ');
    file.write_all_at(&padded, 0)
}
