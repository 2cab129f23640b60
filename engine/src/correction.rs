//! A person's change to a message that waits or has failed, whatever its source.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::{
    message::{MAX_SIZE, Message, Value},
    program::data::{self, Compression},
};

const CONTENT_ENCODING: &str = "Content-Encoding";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Correction {
    pub body: Option<NewBody>,
    /// Text takes the type that the header has now. A number or a boolean keeps its own, and null removes the header.
    pub headers: BTreeMap<String, Json>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NewBody {
    /// Written in the charset that the message declares, and not compressed.
    Text(String),
    /// Exactly these bytes.
    Base64(String),
}

impl NewBody {
    pub fn bytes(bytes: &[u8]) -> Self {
        Self::Base64(BASE64_STANDARD.encode(bytes))
    }
}

impl Correction {
    /// The corrected message, which has new idempotency keys. `original` is not a copy, and neither is the result.
    /// Its source must also forget how far the original had come.
    pub fn apply(&self, original: &Message) -> Result<Message, String> {
        let mut message = self.write_into(original)?;
        message.mark_corrected();
        Ok(message)
    }

    /// A new message with this body and these headers.
    pub fn message(&self) -> Result<Message, String> {
        self.write_into(&Message::new(""))
    }

    /// For the log: the kind of change, with no content.
    pub fn summary(&self) -> String {
        let header = |(name, value): (&String, &Json)| match value {
            Json::Null => format!("header {name} removed"),
            _ => format!("header {name} set"),
        };
        let body = self.body.as_ref().map(|_| "body replaced".to_owned());
        body.into_iter().chain(self.headers.iter().map(header)).collect::<Vec<_>>().join(", ")
    }

    fn write_into(&self, original: &Message) -> Result<Message, String> {
        let mut message = original.clone();
        self.headers.iter().try_for_each(|(name, value)| set_header(&mut message, name, value))?;
        match &self.body {
            Some(NewBody::Text(text)) => self.write_text(&mut message, text, original)?,
            Some(NewBody::Base64(encoded)) => {
                let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| "the new body is not base64")?;
                self.write_bytes(&mut message, bytes, original)?;
            }
            None => {}
        }
        if message.size() > MAX_SIZE {
            return Err(format!("the message would be larger than {} MiB", MAX_SIZE >> 20));
        }
        Ok(message)
    }

    fn names(&self, header: &str) -> bool {
        self.headers.keys().any(|name| name.eq_ignore_ascii_case(header))
    }

    fn write_text(&self, message: &mut Message, text: &str, original: &Message) -> Result<(), String> {
        if Compression::of(message).is_some() {
            if self.names(CONTENT_ENCODING) {
                return Err("text is not compressed, so it cannot have this Content-Encoding".to_owned());
            }
            message.remove_header(CONTENT_ENCODING);
        }
        // A byte order mark outweighs any declaration, and is not part of the text that a person sees.
        let marked = data::unpacked(original).ok().and_then(|old| Encoding::for_bom(&old));
        let (encoding, text) = match marked {
            Some((encoding, _)) => (encoding, &format!("\u{feff}{}", text.trim_start_matches('\u{feff}'))[..]),
            None if message.body_is_text() => (UTF_8, text),
            None => (data::declared(message, text.trim_start().as_bytes()).map_err(of_new_body)?, text),
        };
        message.set_body(encode(text, encoding)?);
        Ok(())
    }

    fn write_bytes(&self, message: &mut Message, bytes: Vec<u8>, original: &Message) -> Result<(), String> {
        message.set_body(bytes);
        if let Err(cause) = data::unpacked(message) {
            // Someone has unpacked the body to edit it.
            message.remove_header(CONTENT_ENCODING);
            if self.names(CONTENT_ENCODING) || data::decode(message, None).is_err() {
                return Err(of_new_body(cause));
            }
        }
        match data::decode(message, None) {
            Err(cause)
                if !original.body().is_empty()
                    && data::decode(original, None).is_ok()
                    && !self.names("Content-Type") =>
            {
                Err(format!("the new body {cause}; if it is meant so, also set the header Content-Type"))
            }
            Ok(_) if is_misread(message) && !is_misread(original) => Err("the new body is UTF-8, but the message \
                declares another charset; save it in that charset, or declare UTF-8"
                .to_owned()),
            _ => Ok(()),
        }
    }
}

fn of_new_body(cause: String) -> String {
    format!("the new body {cause}")
}

fn set_header(message: &mut Message, name: &str, value: &Json) -> Result<(), String> {
    if name.trim().is_empty() || name.contains(char::is_control) {
        return Err("a header's name must be printable text".to_owned());
    }
    let value = match value {
        Json::Null => {
            message.remove_header(name);
            return Ok(());
        }
        Json::String(text) => return message.set_header_as_typed(name, text),
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => {
            let whole = number.as_i64().map(Value::Int).or(number.as_u64().map(Value::Unsigned));
            whole.unwrap_or(Value::Float(number.as_f64().unwrap_or_default()))
        }
        // Brokers take only simple values.
        Json::Array(_) | Json::Object(_) => value.to_string().into(),
    };
    message.set_header(name, value).map_err(|error| error.to_string())
}

/// Whether the body is UTF-8, and reads as other letters in the charset that it declares.
fn is_misread(message: &Message) -> bool {
    let (Ok(bytes), Ok(text)) = (data::unpacked(message), data::decode(message, None)) else { return false };
    !bytes.is_ascii() && str::from_utf8(&bytes).is_ok_and(|utf8| utf8.trim_start_matches('\u{feff}') != &*text)
}

fn encode(text: &str, encoding: &'static Encoding) -> Result<Vec<u8>, String> {
    // The library reads UTF-16, but does not write it.
    if encoding == UTF_16LE || encoding == UTF_16BE {
        let unit = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        return Ok(text.encode_utf16().flat_map(unit).collect());
    }
    match encoding.encode(text) {
        (bytes, used, false) if used == encoding => Ok(bytes.into_owned()),
        _ => Err(format!("the new body has a character that its charset, {}, lacks; declare UTF-8", encoding.name())),
    }
}
