//! How far an item has come, as one short text: `OWNER.ID.ATTEMPTS.DUE.ROWS`, and `.more` if its content is
//! [`weir_engine::handover::Details`] as JSON.
//!
//! `OWNER.replay.ID` says that an item in the error folder is to run.
//!
//! It is all in a name, so a listing reads every note at once, and none can be half written. A new note is added
//! before the old one is removed. Users' servers hold these across releases: a later one must read them as they are.

const MORE: &str = ".more";
const REPLAY: &str = ".replay.";

pub fn replay_note(owner: &str, id: &str) -> String {
    format!("{owner}{REPLAY}{id}")
}

pub fn replayed_id<'a>(owner: &str, text: &'a str) -> Option<&'a str> {
    text.strip_prefix(owner)?.strip_prefix(REPLAY)
}

/// Of an item's notes, the greatest is its latest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    /// Milliseconds since 1970.
    pub due: i64,
    pub attempts: u32,
    /// Of a file that is split as it is read.
    pub rows: usize,
    pub has_details: bool,
}

impl Note {
    /// With the item's ID. `None` for another flow's note, or anything else.
    pub fn parse<'a>(owner: &str, text: &'a str) -> Option<(&'a str, Self)> {
        let mut fields = text.strip_prefix(owner)?.strip_prefix('.')?.split('.');
        let (id, attempts, due) = (fields.next()?, fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        Some((id, Self { attempts, due, rows: fields.next()?.parse().ok()?, has_details: text.ends_with(MORE) }))
    }

    pub fn text(self, owner: &str, id: &str) -> String {
        let more = if self.has_details { MORE } else { "" };
        format!("{owner}.{id}.{}.{}.{}{more}", self.attempts, self.due, self.rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_are_read_with_and_without_content() {
        for (text, has_details) in [("own.id.2.9500.7", false), ("own.id.2.9500.7.more", true)] {
            let note = Note { attempts: 2, due: 9500, rows: 7, has_details };
            assert_eq!((Note::parse("own", text), &*note.text("own", "id")), (Some(("id", note)), text));
        }
    }
}
