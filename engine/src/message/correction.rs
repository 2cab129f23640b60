//! What a person's correction does to a message's headers.

use base64::prelude::{BASE64_STANDARD, Engine};
use uuid::Uuid;

use super::{Message, Value, headers::is_own_field, wire};

/// Has a new value for each correction, which gives the message a new fingerprint and so new idempotency keys.
pub const CORRECTION_HEADER: &str = "WeirCorrection";

impl Message {
    pub fn mark_corrected(&mut self) {
        self.set_application_header(CORRECTION_HEADER, Uuid::new_v4().simple().to_string());
        self.set_hops(0);
        // Artemis would drop it as a duplicate of what an earlier attempt has sent.
        self.remove_header("_AMQ_DUPL_ID");
    }

    /// The mark of a message that a person has corrected in this flow. A later flow gets it as any other message.
    pub fn correction(&self) -> Option<String> {
        let mark = self.application.get(CORRECTION_HEADER).filter(|_| self.hops() == 0)?;
        Some(Value::decode(mark).into_text())
    }

    /// Sets a header from text, with the AMQP type that it has now. A new one is a string.
    pub fn set_header_as_typed(&mut self, name: &str, text: &str) -> Result<(), String> {
        let loosely = || self.application.iter().find(|(other, _)| other.eq_ignore_ascii_case(name.as_bytes()));
        let old = self.application.get(name).or_else(|| loosely().map(|(_, value)| value));
        let value = match old.filter(|_| !is_own_field(name)) {
            Some(old) => typed(old[0], text).map_err(|kind| format!("header {name} must be {kind}, as it is now"))?,
            None => text.into(),
        };
        self.set_header(name, value).map_err(|error| error.to_string())
    }
}

/// The text as a value of the type with this code. The error names the type.
fn typed(code: u8, text: &str) -> Result<Value, &'static str> {
    fn fixed<const N: usize>(code: u8, content: Option<[u8; N]>) -> Option<Value> {
        Some(Value::Encoded([&[code], &content?[..]].concat()))
    }
    let word = text.trim();
    let (value, kind) = match code {
        0x41 | 0x42 | 0x56 => (word.to_ascii_lowercase().parse().ok().map(Value::Bool), "true or false"),
        0x50 => (fixed(code, word.parse().ok().map(u8::to_be_bytes)), "a whole number from 0 to 255"),
        0x51 => (fixed(code, word.parse().ok().map(i8::to_be_bytes)), "a whole number of 8 bits"),
        0x60 => (fixed(code, word.parse().ok().map(u16::to_be_bytes)), "a whole number from 0 to 65535"),
        0x61 => (fixed(code, word.parse().ok().map(i16::to_be_bytes)), "a whole number of 16 bits"),
        0x43 | 0x52 | 0x70 => (fixed(0x70, word.parse().ok().map(u32::to_be_bytes)), "an unsigned number of 32 bits"),
        0x54 | 0x71 => (fixed(0x71, word.parse().ok().map(i32::to_be_bytes)), "a whole number of 32 bits"),
        0x44 | 0x53 | 0x80 => (word.parse().ok().map(Value::Unsigned), "an unsigned number"),
        0x55 | 0x81 => (word.parse().ok().map(Value::Int), "a whole number"),
        0x72 => (fixed(code, word.parse().ok().map(f32::to_be_bytes)), "a number"),
        0x82 => (word.parse().ok().map(Value::Float), "a number"),
        0x73 => (fixed(code, text.parse::<char>().ok().map(|it| u32::from(it).to_be_bytes())), "one character"),
        0x83 => {
            let date = || word.parse().ok().map(jiff::Timestamp::as_millisecond);
            let kind = "milliseconds since 1970, or a time like 2030-01-31T12:00:00Z";
            (word.parse().ok().or_else(date).map(Value::Timestamp), kind)
        }
        0x98 => (word.parse().ok().map(Value::Uuid), "a UUID"),
        0xa0 | 0xb0 => (BASE64_STANDARD.decode(word).ok().map(Value::Binary), "binary, in base64"),
        0xa3 | 0xb3 => (text.is_ascii().then(|| Value::Encoded(wire::sized(wire::Sized::Symbol, text))), "ASCII"),
        _ => (Some(text.into()), "text"),
    };
    value.ok_or(kind)
}
