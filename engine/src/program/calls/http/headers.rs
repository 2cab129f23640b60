//! The HTTP headers that a flow names, and those that cross by themselves.

use std::collections::BTreeMap;

use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{CONTENT_ENCODING, CONTENT_TYPE},
};

use crate::{
    failure::Failure,
    message::Message,
    program::{Compiler, Escape, Exchange, Template, data::Compression},
};

pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
/// The count of hops, so that a loop through another flow's HTTP source is cut too.
pub const HOPS: HeaderName = HeaderName::from_static("weir-hops");

/// Each HTTP header that crosses in both directions, with its name in a message.
pub const CROSSING: [(HeaderName, &str); 3] = [
    (HeaderName::from_static("x-correlation-id"), "JMSCorrelationID"),
    (HeaderName::from_static("traceparent"), "traceparent"),
    (HeaderName::from_static("tracestate"), "tracestate"),
];

#[derive(Default)]
pub struct Headers(Vec<(HeaderName, Template)>);

impl Headers {
    pub fn compile(object: &str, spec: &BTreeMap<String, String>, compiler: &mut Compiler<'_>) -> Self {
        let compile = |(name, text): (&String, &String)| {
            let field = format!("{object}.headers.{name}");
            let value = compiler.template(&field, text.trim(), Escape::Header);
            let name = HeaderName::try_from(name).map_err(|_| "is not a name that HTTP allows").and_then(|name| {
                match name.as_str() {
                    "content-length" | "transfer-encoding" | "connection" | "upgrade" => Err("is set by Weir alone"),
                    "host" if value.constant().is_none() => Err("may not hold ${ }"),
                    _ if HeaderValue::from_bytes(value.sample("x").as_bytes()).is_err() => {
                        Err("may not hold a line break")
                    }
                    _ => Ok(Some(name)),
                }
            });
            Some((compiler.or_note(&field, name.map_err(str::to_owned))?, value))
        };
        Self(spec.iter().filter_map(compile).collect())
    }

    pub fn get(&self, name: &HeaderName) -> Option<&Template> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    /// Replaces those that are there already.
    pub fn write(&self, exchange: &Exchange, into: &mut HeaderMap) -> Result<(), Failure> {
        for (name, value) in &self.0 {
            into.insert(name, value_of(name.as_str(), &value.render(exchange)?)?);
        }
        Ok(())
    }
}

/// As UTF-8. The conversion from text would refuse all but ASCII.
pub fn value_of(name: &str, text: &str) -> Result<HeaderValue, Failure> {
    HeaderValue::from_bytes(text.as_bytes())
        .map_err(|_| Failure::permanent(format!("header {name} has a control character")))
}

/// Nobody asked for these by name, so one that HTTP cannot carry is left out and fails nothing.
fn offer(name: HeaderName, value: Option<String>, into: &mut HeaderMap) {
    if let Some(value) = value.and_then(|value| HeaderValue::try_from(value).ok()) {
        into.insert(name, value);
    }
}

pub fn cross(message: &Message, into: &mut HeaderMap) {
    for (name, in_message) in CROSSING {
        // With no correlation ID, the message's own lets the other side find it in the message log.
        let own_id = || (in_message == "JMSCorrelationID").then(|| message.id()).filter(|id| !id.is_empty());
        offer(name, message.header_text(in_message).or_else(own_id), into);
    }
}

/// What a receiver needs to read the message's body.
pub fn describe_body(message: &Message, into: &mut HeaderMap) {
    let content_type = message.header_text("Content-Type").map(|declared| {
        match declared.to_ascii_lowercase().find("charset=").filter(|_| message.body_is_text()) {
            Some(at) => {
                let rest = declared[at..].find(';').map_or("", |end| &declared[at + end..]);
                format!("{}charset=utf-8{rest}", &declared[..at])
            }
            None => declared,
        }
    });
    offer(CONTENT_TYPE, content_type, into);
    // Many AMQP clients put a charset here, which HTTP servers refuse.
    let is_compression = |name: &String| Compression::named(name).is_some();
    offer(CONTENT_ENCODING, message.header_text("Content-Encoding").filter(is_compression), into);
}
