//! What a traced script prints with `console.log`.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::program::trace::shorten;

/// These count outside the script's own memory, so a loop that prints must not fill the worker's.
const MOST_LINES: usize = 100;
const LONGEST_LINE: usize = 4 << 10;

/// The first lines, and how many there were in all.
#[derive(Clone, Default)]
pub struct Console(Arc<Mutex<(Vec<String>, usize)>>);

impl Console {
    pub fn print(&self, line: &str) {
        let (lines, count) = &mut *self.0.lock();
        *count += 1;
        if *count <= MOST_LINES {
            lines.push(shorten(line, LONGEST_LINE));
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let (mut lines, count) = std::mem::take(&mut *self.0.lock());
        lines.extend((count > MOST_LINES).then(|| format!("… and {} more lines", count - MOST_LINES)));
        lines
    }
}
