//! Named bytes: an attachment, a file in a zip, a part of a multipart body.

use std::{fmt, io::Read, sync::Arc};

use bytes::Bytes;
use minijinja::{
    Value,
    value::{Enumerator, Object},
};

use super::json;
use crate::work::{Reservation, reserve, reserve_or_fail_step};

pub const BINARY_TYPE: &str = "application/octet-stream";
const LONGEST_NAME: usize = 1024;
const READ_AT_ONCE: usize = 256 << 10;
const TYPES: [(&str, &str); 10] = [
    ("csv", "text/csv"),
    ("gz", "application/gzip"),
    ("html", "text/html"),
    ("jpg", "image/jpeg"),
    ("json", super::JSON_TYPE),
    ("pdf", "application/pdf"),
    ("png", "image/png"),
    ("txt", "text/plain"),
    ("xml", "application/xml"),
    ("zip", "application/zip"),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamedFile {
    /// It may have folders, if it is from a zip.
    pub name: String,
    pub content_type: String,
    pub content: Bytes,
}

impl NamedFile {
    /// With the type that the name's ending suggests, unless it has one.
    pub fn new(name: String, content_type: Option<String>, content: Bytes) -> Self {
        let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
        let by_name = TYPES.iter().find(|(known, _)| known.eq_ignore_ascii_case(ending)).map_or(BINARY_TYPE, |it| it.1);
        Self { content_type: content_type.unwrap_or_else(|| by_name.to_owned()), name, content }
    }

    /// The error completes "a file ...".
    pub fn check(&self) -> Result<(), String> {
        let is_line = |text: &str| text.len() <= LONGEST_NAME && !text.contains(char::is_control);
        if self.name.is_empty() || !is_line(&self.name) {
            return Err(format!("has a name that is empty, longer than {LONGEST_NAME} bytes, or not one line"));
        }
        let is_type = is_line(&self.content_type) && self.content_type.is_ascii();
        if is_type { Ok(()) } else { Err("has a content type that is not one line of ASCII".to_owned()) }
    }
}

pub fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or_default()
}

impl Object for NamedFile {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(match key.as_str()? {
            "name" => self.name.as_str().into(),
            "contentType" => self.content_type.as_str().into(),
            "size" => self.content.len().into(),
            "content" => {
                let _room = reserve_or_fail_step(self.content.len())?;
                str::from_utf8(&self.content).map_or_else(|_| Value::from_bytes(self.content.to_vec()), Value::from)
            }
            _ => return None,
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(["name", "contentType", "size", "content"].map(Value::from).into())
    }

    fn render(self: &Arc<Self>, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&json::to_string(&Value::from_dyn_object(self.clone())))
    }
}

struct Counted {
    bytes: Bytes,
    _room: Vec<Reservation>,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Bytes that keep their memory reserved for as long as they are used.
pub fn counted(bytes: impl Into<Bytes>, room: Vec<Reservation>) -> Bytes {
    Bytes::from_owner(Counted { bytes: bytes.into(), _room: room })
}

/// Reads what has no known size. Errors complete "the body ...", and `damaged` is that for one of the reader.
pub fn read_within(mut from: impl Read, limit: usize, damaged: &str) -> Result<Bytes, String> {
    let (mut bytes, mut room) = (Vec::new(), Vec::new());
    loop {
        let read = from.by_ref().take(READ_AT_ONCE as u64).read_to_end(&mut bytes).map_err(|_| damaged)?;
        if bytes.len() > limit {
            return Err(too_large(limit));
        }
        room.push(reserve(read)?);
        if read < READ_AT_ONCE {
            return Ok(counted(bytes, room));
        }
    }
}

pub fn too_large(limit: usize) -> String {
    format!("unpacks to more than {limit} bytes")
}
