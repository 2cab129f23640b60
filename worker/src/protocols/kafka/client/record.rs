//! A Kafka record, and how it maps to a message.

use std::collections::HashMap;

use bytes::Bytes;
use rdkafka::{
    Message as _,
    message::{BorrowedHeaders, BorrowedMessage, Header, Headers, OwnedHeaders},
    producer::FutureRecord,
};
use weir_engine::{
    message::{Message, Value},
    panics,
};

const KEY: &str = "kafka_key";
/// Tells a record with no value, which deletes its key from a compacted topic, from an empty one.
const TOMBSTONE: &str = "kafka_tombstone";
/// In milliseconds since 1970.
const TIMESTAMP: &str = "kafka_timestamp";
/// Then its position, `_` and its name: a header whose name comes again, or would mean one of the above.
const RENAMED: &str = "kafka_header_";
/// A message spells these one way. CloudEvents, for one, needs `content-type`.
const CONTENT: [&str; 2] = ["Content-Type", "Content-Encoding"];
/// Headers that every message has, and that say nothing beyond its last hop.
const OF_ONE_HOP: [&str; 5] =
    ["JMSDeliveryMode", "JMSXDeliveryCount", "JMSRedelivered", "JMSXUserID", "JMSDeliveryTime"];

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub key: Option<Vec<u8>>,
    pub value: Option<Bytes>,
    pub timestamp: Option<i64>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    /// All that it came with, if the name of one is not UTF-8. They can be sent on, but not looked at.
    pub unreadable_headers: Option<OwnedHeaders>,
}

impl Record {
    pub fn read(received: &BorrowedMessage<'_>) -> Self {
        let all = received.headers();
        // The library panics at such a name, and has no other way to read one.
        let headers = panics::contain(|| {
            let each = all.into_iter().flat_map(Headers::iter);
            each.map(|header| (header.key.to_owned(), header.value.map(<[u8]>::to_vec))).collect::<Vec<_>>()
        });
        Self {
            key: received.key().map(<[u8]>::to_vec),
            value: received.payload().map(Bytes::copy_from_slice),
            timestamp: received.timestamp().to_millis(),
            unreadable_headers: all.filter(|_| headers.is_none()).map(BorrowedHeaders::detach),
            headers: headers.unwrap_or_default(),
        }
    }

    pub fn from_message(message: &Message) -> Self {
        let (body, mut record) = (message.body(), Self::default());
        let mut tombstone = false;
        for (name, value) in message.headers() {
            match (name.as_str(), value) {
                (KEY, key) => record.key = to_bytes(key),
                (TOMBSTONE, _) => tombstone = body.is_empty(),
                (TIMESTAMP, time) => record.timestamp = time.as_int().filter(|millis| *millis > 0),
                (name, Value::Null) if let Some(own) = own_name(name).filter(|own| is_respelt(own)) => {
                    record
                        .headers
                        .retain(|(other, _)| !(CONTENT.contains(&&**other) && other.eq_ignore_ascii_case(own)));
                    record.headers.extend(message.header(own).map(|value| (own.to_owned(), to_bytes(value))));
                }
                (name, value) if let Some(own) = own_name(name) => {
                    // Removing a header removes the earlier ones of its name too.
                    if is_reserved(own) || message.header(own).is_some() {
                        record.headers.push((own.to_owned(), to_bytes(value)));
                    }
                }
                ("JMSPriority", Value::Int(4)) => {}
                (name, _) if OF_ONE_HOP.contains(&name) => {}
                (_, value) => record.headers.push((name, to_bytes(value))),
            }
        }
        Self { value: (!tombstone).then_some(body), ..record }
    }

    /// `message` is this record's, with a person's changes.
    pub fn corrected(&self, message: &Message) -> Self {
        Self { unreadable_headers: self.unreadable_headers.clone(), ..Self::from_message(message) }
    }

    /// Of headers with the same name, the last has that name, since it is the one that Kafka's own clients read.
    pub fn to_message(&self) -> Message {
        let mut message = Message::new(self.value.clone().unwrap_or_default());
        let last: HashMap<&str, usize> = self.headers.iter().enumerate().map(|(at, (name, _))| (&**name, at)).collect();
        for (position, (name, value)) in self.headers.iter().enumerate() {
            let value = from_bytes(value.as_deref());
            if is_respelt(name) && last[name.as_str()] == position {
                // The message has one spelling for it, so the record's is noted beside it.
                message.add_header(&format!("{RENAMED}{position}_{name}"), Value::Null);
            }
            if is_reserved(name) || last[name.as_str()] != position {
                message.add_header(&format!("{RENAMED}{position}_{name}"), value);
            } else {
                message.add_header(name, value);
            }
        }
        if let Some(key) = &self.key {
            message.set_application_header(KEY, from_bytes(Some(key)));
        }
        if let Some(millis) = self.timestamp {
            message.set_application_header(TIMESTAMP, millis);
        }
        if self.value.is_none() {
            message.set_application_header(TOMBSTONE, Value::Bool(true));
        }
        message
    }

    pub fn headers_size(&self) -> usize {
        self.headers.iter().map(|(name, value)| name.len() + value.as_ref().map_or(0, Vec::len)).sum()
    }

    pub fn push(&mut self, name: &str, value: Value) {
        self.headers.push((name.to_owned(), to_bytes(value)));
    }

    pub(super) fn to_send<'a>(&'a self, topic: &'a str) -> FutureRecord<'a, [u8], [u8]> {
        let first = self.unreadable_headers.clone().unwrap_or_default();
        let headers =
            self.headers.iter().fold(first, |all, (key, value)| all.insert(Header { key, value: value.as_ref() }));
        let (key, payload) = (self.key.as_deref(), self.value.as_deref());
        FutureRecord { topic, partition: None, payload, key, timestamp: self.timestamp, headers: Some(headers) }
    }
}

fn is_respelt(name: &str) -> bool {
    CONTENT.iter().any(|own| *own != name && own.eq_ignore_ascii_case(name))
}

fn is_reserved(name: &str) -> bool {
    [KEY, TOMBSTONE, TIMESTAMP].iter().any(|own| own.eq_ignore_ascii_case(name)) || own_name(name).is_some()
}

/// The name that a renamed header has in its record.
fn own_name(name: &str) -> Option<&str> {
    let (position, own) = name.strip_prefix(RENAMED)?.split_once('_')?;
    position.parse::<usize>().is_ok().then_some(own)
}

fn from_bytes(bytes: Option<&[u8]>) -> Value {
    bytes.map_or(Value::Null, |bytes| str::from_utf8(bytes).map_or_else(|_| Value::Binary(bytes.into()), Value::from))
}

fn to_bytes(value: Value) -> Option<Vec<u8>> {
    match value {
        Value::Null => None,
        Value::Binary(bytes) => Some(bytes),
        other => Some(other.into_text().into_bytes()),
    }
}
