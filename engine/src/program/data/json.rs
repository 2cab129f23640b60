//! JSON as values. A list or object is taken apart only when it is looked into, so what nothing reads keeps its text.

mod numerals;
mod spelling;

use std::{
    fmt::{self, Write},
    ops::Range,
    sync::{Arc, OnceLock},
};

use indexmap::IndexMap;
use minijinja::{
    Value,
    value::{Enumerator, Object, ObjectRepr, ValueKind},
};
pub use numerals::mend_numerals;
use serde_json::value::RawValue;
pub use spelling::{respell, whole_decimals};

use super::{MAX_DEPTH, map, number, text, xml::Nodes};
use crate::work::{Reservation, footprint, reserve, reserve_or_fail_step};

pub fn is_valid(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok() && check(text).is_ok()
}

/// The error completes "the body ...".
pub fn parse(document: &Arc<str>) -> Result<Value, String> {
    // An object is nearly always looked into, and taking it apart checks its syntax too.
    let is_object = document.trim_ascii_start().starts_with('{');
    let room = reserve(is_object.then(|| footprint::json_members(document, document)).flatten().unwrap_or(0))?;
    if let Some(members) = fields(document, document) {
        check(document)?;
        let range = range_of(document.trim_ascii(), document);
        return Ok(Value::from_object(Nested {
            document: document.clone(),
            range,
            members: Some((members, room)).into(),
        }));
    }
    let root: &RawValue = serde_json::from_str(document).map_err(|error| {
        let cause = if error.is_eof() { "it ends too early" } else { "a syntax error" };
        format!("is not JSON: {cause} at line {}, column {}", error.line(), error.column())
    })?;
    check(root.get())?;
    Ok(value(document, root))
}

/// A value that is written in a flow.
pub fn from_tree(tree: &serde_json::Value) -> Value {
    parse(&tree.to_string().into()).unwrap_or_default()
}

/// An object that Weir has written itself, and so need not be checked.
pub fn own_object(document: Arc<str>) -> Value {
    Value::from_object(Nested { range: 0..document.len(), document, members: OnceLock::new() })
}

/// What would otherwise show only once a part is taken apart: its depth, and half a surrogate pair in a string.
fn check(json: &str) -> Result<(), String> {
    if has_few_openings(json) && !json.contains("\\u") {
        return Ok(());
    }
    let (mut depth, mut string_start, mut escaped, mut has_surrogate) = (0, None, false, false);
    let bytes = json.as_bytes();
    for (position, &byte) in bytes.iter().enumerate() {
        match (byte, string_start) {
            _ if escaped => {
                escaped = false;
                has_surrogate |= matches!(bytes[position..], [b'u', b'd' | b'D', ..]);
            }
            (b'\\', _) => escaped = true,
            (b'"', None) => (string_start, has_surrogate) = (Some(position), false),
            (b'"', Some(start))
                if has_surrogate && serde_json::from_str::<String>(&json[start..=position]).is_err() =>
            {
                return Err("has a string that is not valid Unicode".to_owned());
            }
            (b'"', Some(_)) => string_start = None,
            (b'[' | b'{', None) if depth == MAX_DEPTH => return Err(format!("is nested more than {MAX_DEPTH} deep")),
            (b'[' | b'{', None) => depth += 1,
            (b']' | b'}', None) => depth -= 1,
            _ => {}
        }
    }
    Ok(())
}

/// Counts in bytes, a stretch at a time, which compiles to vector instructions.
fn has_few_openings(json: &str) -> bool {
    let count = |stretch: &[u8]| stretch.iter().map(|byte| u8::from(matches!(byte, b'[' | b'{'))).sum::<u8>();
    json.as_bytes().chunks(128).try_fold(MAX_DEPTH, |left, stretch| left.checked_sub(count(stretch).into())).is_some()
}

fn range_of(part: &str, document: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - document.as_ptr().addr();
    start..start + part.len()
}

/// `None` unless `raw`, a part of the document, is an object.
fn fields(document: &Arc<str>, raw: &str) -> Option<Value> {
    let fields: IndexMap<String, &RawValue> = serde_json::from_str(raw).ok()?;
    Some(map(fields.into_iter().map(|(name, raw)| (name, value(document, raw)))))
}

fn value(document: &Arc<str>, raw: &RawValue) -> Value {
    let raw = raw.get();
    match raw.as_bytes()[0] {
        b'{' | b'[' => {
            let range = range_of(raw, document);
            Value::from_object(Nested { document: document.clone(), range, members: OnceLock::new() })
        }
        b'"' if !raw.contains('\\') => raw[1..raw.len() - 1].into(),
        b'"' => serde_json::from_str::<String>(raw).unwrap_or_default().into(),
        b't' | b'f' => (raw == "true").into(),
        b'n' => ().into(),
        _ => number::from_literal(raw),
    }
}

#[derive(Debug)]
struct Nested {
    document: Arc<str>,
    range: Range<usize>,
    members: OnceLock<Option<(Value, Reservation)>>,
}

impl Nested {
    fn raw(&self) -> &str {
        &self.document[self.range.clone()]
    }

    fn members(&self) -> Option<&Value> {
        let take_apart = || {
            if self.raw().starts_with('[') {
                let items: Vec<&RawValue> = serde_json::from_str(self.raw()).ok()?;
                return Some(items.into_iter().map(|raw| value(&self.document, raw)).collect());
            }
            fields(&self.document, self.raw())
        };
        if self.members.get().is_none() {
            // A refusal is not kept, so that it fails each step that asks.
            let bytes = footprint::json_members(self.raw(), &self.document);
            let room = bytes.map_or(Some(Reservation::default()), reserve_or_fail_step)?;
            let _ = self.members.set(take_apart().map(|members| (members, room)));
        }
        self.members.get()?.as_ref().map(|(members, _)| members)
    }
}

impl Object for Nested {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.raw().starts_with('[') { ObjectRepr::Seq } else { ObjectRepr::Map }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.members()?.as_object()?.get_value(key)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.members().and_then(Value::as_object).map_or(Enumerator::NonEnumerable, |members| members.enumerate())
    }

    fn render(self: &Arc<Self>, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.raw())
    }
}

pub fn to_string(value: &Value) -> String {
    let mut out = String::new();
    write(value, &mut out);
    out
}

pub fn write(value: &Value, out: &mut String) {
    if let Some(nested) = value.downcast_object_ref::<Nested>() {
        return out.push_str(nested.raw());
    }
    if let Some(nodes) = Nodes::of(value) {
        return nodes.write_json(out);
    }
    match value.kind() {
        ValueKind::Undefined | ValueKind::None | ValueKind::Invalid => out.push_str("null"),
        ValueKind::Map | ValueKind::Seq | ValueKind::Iterable => {
            let is_map = value.kind() == ValueKind::Map;
            out.push(if is_map { '{' } else { '[' });
            for (index, member) in value.try_iter().into_iter().flatten().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                if is_map {
                    quote(&text(&member), out);
                    out.push(':');
                    write(&value.get_item(&member).unwrap_or_default(), out);
                } else {
                    write(&member, out);
                }
            }
            out.push(if is_map { '}' } else { ']' });
        }
        kind if kind == ValueKind::Bool || number::is_number(value) => out.push_str(&text(value)),
        _ => quote(&text(value), out),
    }
}

pub fn write_list<T>(items: &[T], out: &mut String, write: impl Fn(&T, &mut String)) {
    out.push('[');
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        write(item, out);
    }
    out.push(']');
}

pub fn quote(text: &str, out: &mut String) {
    out.push('"');
    escape(text, out);
    out.push('"');
}

/// Writes text for a place between double quotes.
pub fn escape(text: &str, out: &mut String) {
    let mut rest = text;
    while let Some(at) = rest.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..b' ')) {
        out.push_str(&rest[..at]);
        match rest.as_bytes()[at] {
            b'\n' => out.push_str("\\n"),
            control @ ..b' ' => drop(write!(out, "\\u{control:04x}")),
            mark => out.extend(['\\', mark.into()]),
        }
        rest = &rest[at + 1..];
    }
    out.push_str(rest);
}
