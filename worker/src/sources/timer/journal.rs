//! What a timer with no database has done, written where its next process will find it.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use parking_lot::Mutex;
use weir_engine::{
    handover::{Handover, Unfinished},
    message::Progress,
};

use crate::Settings;

/// How a pod's worker follows on from the last pod's.
#[derive(Clone, Default)]
pub struct Succession {
    pub inherited: Option<Handover>,
    /// Where to leave the same for the next pod.
    pub leave_in: Option<PathBuf>,
}

pub struct Journal {
    now: Mutex<Handover>,
    files: Vec<PathBuf>,
}

impl Journal {
    /// What an earlier process of this pod wrote is newer than what the pod inherited.
    pub fn open(Settings { state, succession, .. }: &Settings) -> Self {
        let own = state.join("timer.json");
        let found = fs::read_to_string(&own).ok().and_then(|text| Handover::parse(&text));
        let now = found.or_else(|| succession.inherited.clone()).unwrap_or_else(|| Handover::at(Timestamp::now()));
        let journal = Self { now: now.into(), files: [own].into_iter().chain(succession.leave_in.clone()).collect() };
        journal.change(|_| {});
        journal
    }

    pub fn ticked_until(&self) -> Timestamp {
        self.now.lock().ticked_until
    }

    pub fn unfinished(&self) -> Vec<(Timestamp, Progress)> {
        let time = |millis| Timestamp::from_millisecond(millis).ok();
        let read = |&Unfinished(tick, attempts, due)| {
            Some((time(tick)?, Progress { attempts, due: time(due), ..Progress::default() }))
        };
        self.now.lock().unfinished.iter().filter_map(read).collect()
    }

    pub fn begin(&self, tick: Timestamp) {
        self.change(|now| {
            now.ticked_until = tick;
            now.unfinished.push(Unfinished(tick.as_millisecond(), 0, 0));
        });
    }

    pub fn note(&self, tick: Timestamp, progress: &Progress) {
        // Rounded up, so that it is never early.
        let (tick, due) = (tick.as_millisecond(), progress.due.map_or(0, |due| due.as_millisecond() + 1));
        self.change(|now| {
            for listed in now.unfinished.iter_mut().filter(|listed| listed.0 == tick) {
                *listed = Unfinished(tick, progress.attempts, due);
            }
        });
    }

    pub fn finish(&self, tick: Timestamp) {
        self.change(|now| now.unfinished.retain(|listed| listed.0 != tick.as_millisecond()));
    }

    /// No tick has fallen since the last, up to `time`.
    pub fn pass(&self, time: Timestamp) {
        self.change(|now| now.ticked_until = now.ticked_until.max(time));
    }

    fn change(&self, edit: impl FnOnce(&mut Handover)) {
        let mut now = self.now.lock();
        edit(&mut now);
        let text = now.text();
        for path in &self.files {
            if let Err(error) = overwrite(path, &text) {
                tracing::warn!("cannot note the timer's ticks in {}: {error}", path.display());
            }
        }
    }
}

/// In one write, so that a crash leaves the old text or the new. A mounted file cannot be replaced by renaming.
fn overwrite(path: &Path, text: &str) -> io::Result<()> {
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    let width = file.metadata()?.len() as usize;
    file.write_all_at(format!("{text:width$}").as_bytes(), 0)
}
