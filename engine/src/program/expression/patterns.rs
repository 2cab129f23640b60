//! Regular expressions. Their engine does not backtrack, so no text can make one slow.

use std::{
    num::NonZero,
    sync::{Arc, LazyLock},
};

use lru::LruCache;
use minijinja::{Environment, Error, Value};
use parking_lot::Mutex;
use regex::{Captures, Regex};

use super::filters::ours;
use crate::{message::MAX_SIZE, program::data, work::reserve};

/// The filters and the test whose first argument is a pattern.
pub const NAMES: [&str; 5] = ["matching", "regex_findall", "regex_replace", "regex_search", "regex_split"];

const KEPT: NonZero<usize> = NonZero::new(256).unwrap();
const BYTES_PER_MATCH: usize = 32;

static COMPILED: LazyLock<Mutex<LruCache<String, Arc<Regex>>>> = LazyLock::new(|| LruCache::new(KEPT).into());

pub fn add_to(all: &mut Environment<'static>) {
    all.add_test("matching", |value: &Value, pattern: &str| {
        Ok::<_, Error>(compiled(&format!(r"\A(?:{pattern})\z")).map_err(ours)?.is_match(&data::text(value)))
    });
    all.add_filter("regex_search", |value: &Value, pattern: &str| {
        let (regex, text) = (compiled(pattern).map_err(ours)?, data::text(value));
        Ok::<_, Error>(regex.captures(&text).map_or(Value::UNDEFINED, |found| result(&found)))
    });
    all.add_filter("regex_findall", |value: &Value, pattern: &str| {
        let (regex, text) = (compiled(pattern).map_err(ours)?, data::text(value));
        check_room(&regex, &text)?;
        Ok::<_, Error>(regex.captures_iter(&text).map(|found| result(&found)).collect::<Value>())
    });
    all.add_filter("regex_split", |value: &Value, pattern: &str| {
        let (regex, text) = (compiled(pattern).map_err(ours)?, data::text(value));
        check_room(&regex, &text)?;
        Ok::<_, Error>(regex.split(&text).map(Value::from).collect::<Value>())
    });
    all.add_filter("regex_replace", |value: &Value, pattern: &str, replacement: &Value| {
        let regex = compiled(pattern).map_err(ours)?;
        replace(&regex, &data::text(value), &data::text(replacement)).map_err(ours)
    });
}

/// Finds a mistake before any message comes.
pub fn check(pattern: &str, replacement: Option<&str>) -> Result<(), String> {
    let regex = compiled(pattern)?;
    // In quotes, \1 has become the character of that number.
    if [Some(pattern), replacement].into_iter().flatten().any(|text| text.contains(|c| ('\x01'..'\x08').contains(&c))) {
        return Err("a pattern cannot refer back to a group, and a replacement does so with $1".to_owned());
    }
    replacement.map_or(Ok(()), |replacement| parts(&regex, replacement).map(drop))
}

fn compiled(pattern: &str) -> Result<Arc<Regex>, String> {
    if let Some(regex) = COMPILED.lock().get(pattern) {
        return Ok(regex.clone());
    }
    // In quotes, \b has become a backspace. The error's other lines quote the pattern.
    let regex = Regex::new(&pattern.replace('\x08', r"\b")).map(Arc::new).map_err(|error| {
        let cause = error.to_string();
        format!("the pattern is not valid: {}", cause.lines().last().unwrap_or_default().trim_start_matches("error: "))
    })?;
    COMPILED.lock().put(pattern.to_owned(), regex.clone());
    Ok(regex)
}

/// The match if the pattern has no group, its one group, or the list of its groups. One that took no part is null.
fn result(found: &Captures<'_>) -> Value {
    let group = |index| found.get(index).map_or(().into(), |group| Value::from(group.as_str()));
    if found.len() <= 2 { group(found.len() - 1) } else { (1..found.len()).map(group).collect() }
}

/// A list of very many short matches is far larger than their text.
fn check_room(regex: &Regex, text: &str) -> Result<(), Error> {
    let room = reserve(regex.find_iter(text).count() * regex.captures_len() * BYTES_PER_MATCH);
    room.map(drop).map_err(|cause| ours(format!("the result {cause}")))
}

enum Part<'a> {
    Text(&'a str),
    Group(usize),
}

/// `$1` to `$9` are groups, `$0` is the match, and `$$` is `$`.
fn parts<'a>(regex: &Regex, mut replacement: &'a str) -> Result<Vec<Part<'a>>, String> {
    let mut parts = Vec::new();
    while let Some((before, after)) = replacement.split_once('$') {
        let part = match after.bytes().next() {
            Some(b'$') => Part::Text("$"),
            Some(digit @ b'0'..=b'9') if usize::from(digit - b'0') < regex.captures_len() => {
                Part::Group((digit - b'0').into())
            }
            _ => return Err("a $ in the replacement names no group of the pattern; for the sign, write $$".to_owned()),
        };
        parts.extend([Part::Text(before), part]);
        replacement = &after[1..];
    }
    parts.push(Part::Text(replacement));
    Ok(parts)
}

fn replace(regex: &Regex, text: &str, replacement: &str) -> Result<String, String> {
    let (parts, mut out, mut done) = (parts(regex, replacement)?, String::new(), 0);
    for found in regex.captures_iter(text) {
        out.push_str(&text[done..found.get_match().start()]);
        done = found.get_match().end();
        for part in &parts {
            out.push_str(match *part {
                Part::Text(text) => text,
                Part::Group(index) => found.get(index).map_or("", |group| group.as_str()),
            });
            if out.len() > MAX_SIZE {
                return Err("the result would be larger than a message may be".to_owned());
            }
        }
    }
    Ok(out + &text[done..])
}
