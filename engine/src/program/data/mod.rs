//! The values that expressions work on, and the formats that they are read from and written to.

pub mod archive;
mod content;
pub mod csv;
pub mod date;
pub mod file;
pub mod form;
pub mod json;
pub mod multipart;
pub mod number;
pub mod soap;
pub mod xml;
mod xpath;
pub mod xsd;
pub(crate) mod yaml;

use std::{borrow::Cow, fmt, sync::Arc};

use base64::prelude::{BASE64_STANDARD, Engine};
pub use content::{Content, Parsed, declared, decode, from_declaration, lossy_text};
use indexmap::IndexMap;
use minijinja::{
    Value,
    value::{Enumerator, Object, ValueKind},
};
pub use xpath::XPath;

pub use crate::compression::{Compression, unpacked, unpacked_file};
use crate::message;

/// JSON and XML that are nested deeper than this are refused.
pub const MAX_DEPTH: u32 = 128;

pub const JSON_TYPE: &str = "application/json";
pub const XML_TYPE: &str = "application/xml; charset=utf-8";
pub const TEXT_TYPE: &str = "text/plain; charset=utf-8";

/// A map that keeps its order.
#[derive(Debug)]
struct Fields(IndexMap<String, Value>);

impl Object for Fields {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.get(&*text(key)).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.keys().map(Value::from).collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.0.len())
    }

    fn render(self: &Arc<Self>, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&json::to_string(&Value::from_dyn_object(self.clone())))
    }
}

pub fn map(fields: impl IntoIterator<Item = (String, Value)>) -> Value {
    Value::from_object(Fields(fields.into_iter().collect()))
}

/// A value as it appears in text. Null is empty, binary is base64, an XML node is its text, and lists and maps are JSON.
pub fn text(value: &Value) -> Cow<'_, str> {
    match value.kind() {
        ValueKind::String => value.as_str().unwrap_or_default().into(),
        ValueKind::Bool => if value.is_true() { "true" } else { "false" }.into(),
        ValueKind::None | ValueKind::Undefined => "".into(),
        ValueKind::Bytes => BASE64_STANDARD.encode(value.as_bytes().unwrap_or_default()).into(),
        ValueKind::Map | ValueKind::Seq | ValueKind::Iterable => json::to_string(value).into(),
        _ => value.to_string().into(),
    }
}

/// The items of a list, or each of some XML nodes. `None` for any other value.
pub fn items(value: &Value) -> Option<Box<dyn Iterator<Item = Value> + Send>> {
    match (xml::Nodes::of(value), value.kind()) {
        (Some(nodes), _) => Some(Box::new(nodes.each())),
        (_, ValueKind::Seq | ValueKind::Iterable) => Some(Box::new(value.try_iter().ok()?)),
        _ => None,
    }
}

/// What errors call a value, since they may not quote it.
pub fn kind(value: &Value) -> &'static str {
    match value.kind() {
        _ if number::is_number(value) => "a number",
        _ if xml::Nodes::of(value).is_some() => "XML",
        ValueKind::Bool => "a boolean",
        ValueKind::None => "null",
        ValueKind::Undefined => "a missing value",
        ValueKind::Map => "an object",
        ValueKind::Seq | ValueKind::Iterable => "a list",
        ValueKind::Bytes => "binary data",
        _ => "text",
    }
}

pub fn from_header(value: message::Value) -> Value {
    use message::Value as Header;
    match value {
        Header::Text(text) => text.into(),
        Header::Int(number) | Header::Timestamp(number) => number.into(),
        Header::Bool(flag) => flag.into(),
        Header::Binary(bytes) => Value::from_bytes(bytes),
        // Unlike JSON's writer, this gives a small number no exponent.
        Header::Float(float) if float.is_finite() && float.fract() != 0.0 => number::from_literal(&float.to_string()),
        other => json::parse(&other.to_json().to_string().into()).unwrap_or_default(),
    }
}

/// Brokers take only simple values, so a list or map becomes JSON. So does a number that a double would change.
pub fn to_header(value: &Value) -> message::Value {
    use message::Value as Header;
    match value.kind() {
        ValueKind::None => Header::Null,
        ValueKind::Bool => Header::Bool(value.is_true()),
        ValueKind::Bytes => Header::Binary(value.as_bytes().unwrap_or_default().to_vec()),
        _ if number::is_number(value) => {
            let digits = value.to_string();
            let unchanged = |float: &f64| number::compare(&float.to_string(), &digits).is_some_and(|it| it.is_eq());
            let float = || digits.parse().ok().filter(|float| digits.contains(['.', 'e', 'E']) && unchanged(float));
            let whole = digits.parse().map(Header::Int).or_else(|_| digits.parse().map(Header::Unsigned));
            whole.ok().or_else(|| float().map(Header::Float)).unwrap_or_else(|| Header::Text(digits.clone()))
        }
        _ => match xml::Nodes::of(value) {
            Some(nodes) if nodes.count() == 1 && nodes.is_nil() => Header::Null,
            Some(nodes) if nodes.are_records() => Header::Text(json::to_string(value)),
            _ => Header::Text(text(value).into_owned()),
        },
    }
}
