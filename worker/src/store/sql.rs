//! Statements that PostgreSQL and SQLite both run, and the few words in which they differ.

use std::{fmt::Write, time::Duration};

use jiff::Timestamp;
use sqlx::{Any, Arguments, Encode, Type, any::AnyArguments};

use crate::digest::{digest, hex};

/// Three texts of this length fit into one of PostgreSQL's index entries.
const LONGEST_INDEXED: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    Sqlite,
}

/// A placeholder, then its SQL for PostgreSQL and for SQLite.
const WORDS: [(&str, &str, &str); 9] = [
    ("{now}", "cast(extract(epoch from now()) * 1000000 as bigint)", "cast(unixepoch('subsec') * 1000000 as integer)"),
    ("{skip_locked}", "for update skip locked", ""),
    ("{row}", "ctid", "rowid"),
    ("{begin}", "begin", "begin immediate"),
    ("{begin_alone}", "begin; select pg_advisory_xact_lock(2003134834)", "begin immediate"),
    ("{take_lock}", "select 1 from pg_advisory_xact_lock(2003134834, ?)", "select ?"),
    ("{serial}", "bigint generated always as identity primary key", "integer primary key autoincrement"),
    ("{text}", "text collate \"C\"", "text"),
    ("{bytes}", "bytea", "blob"),
];

impl Dialect {
    pub fn translate(self, text: &str) -> String {
        let mut text = text.to_owned();
        for (word, postgres, sqlite) in WORDS {
            if text.contains(word) {
                text = text.replace(word, if self == Self::Postgres { postgres } else { sqlite });
            }
        }
        if self == Self::Sqlite {
            return text;
        }
        let mut parts = text.split('?');
        let mut numbered = parts.next().unwrap_or_default().to_owned();
        for (index, part) in parts.enumerate() {
            let _ = write!(numbered, "${}{part}", index + 1);
        }
        numbered
    }
}

/// Its text comes only from literals, so no value can become SQL. Each `?` takes the next bound value.
#[derive(Default)]
pub struct Sql {
    pub(super) text: String,
    pub(super) arguments: AnyArguments,
}

impl Sql {
    pub fn new(text: &'static str) -> Self {
        Self::default().push(text)
    }

    pub fn push(mut self, text: &'static str) -> Self {
        self.text.push_str(text);
        self
    }

    pub fn bind<'a>(mut self, value: impl Encode<'a, Any> + Type<Any>) -> Self {
        self.arguments.add(value).expect("numbers, texts and bytes can always be bound");
        self
    }

    /// Adds a clause with one `?`, if there is a value for it.
    pub fn when<'a>(self, clause: &'static str, value: Option<impl Encode<'a, Any> + Type<Any>>) -> Self {
        match value {
            Some(value) => self.push(clause).bind(value),
            None => self,
        }
    }

    /// Adds `each` for every item, with commas between.
    pub fn list<T>(mut self, each: &'static str, items: &[T], bind: impl Fn(Self, &T) -> Self) -> Self {
        for (index, item) in items.iter().enumerate() {
            self = bind(self.push(if index == 0 { "" } else { "," }).push(each), item);
        }
        self
    }
}

pub fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

pub fn time(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or_default()
}

/// The text as both databases can index it. One that is too long, or holds NUL, ends in a digest of the whole.
pub fn indexable(text: String) -> String {
    if text.len() <= LONGEST_INDEXED && !text.contains('\0') {
        return text;
    }
    let start = text[..text.floor_char_boundary(LONGEST_INDEXED / 2)].replace('\0', " ");
    format!("{start}~{}", hex(&digest([&text])[..16]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_that_cannot_be_indexed_stay_distinct_and_can_be_typed_back() {
        let long = "é".repeat(400);
        let texts = [format!("{long}a"), format!("{long}b"), "a\0b".into(), "a b".into()].map(indexable);
        for (index, text) in texts.iter().enumerate() {
            assert_eq!(indexable(text.clone()), *text);
            assert!(!texts[..index].contains(text));
        }
    }
}
