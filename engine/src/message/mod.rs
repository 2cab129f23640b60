//! The message, kept as the AMQP sections that it arrived in.
//!
//! Nothing is decoded until a step asks for it, and what no step changes leaves byte for byte as it came. Messages
//! from other sources have the same form, which is also how they are stored.

mod copy;
mod correction;
mod fingerprint;
mod headers;
mod hop;
mod hops;
mod response;
mod section;
mod value;
pub mod wire;

use bytes::Bytes;

pub use copy::{FailureRecord, Progress};
pub use correction::CORRECTION_HEADER;
pub use fingerprint::Fingerprint;
pub(crate) use fingerprint::{hash_piece, short};
pub use headers::HeaderError;
pub use hop::{CannotSchedule, Sending};
pub use hops::{HOPS_HEADER, LOOPS};
pub use response::{Response, joined};
use section::{Entries, Fields};
pub use value::Value;
use wire::{Sized, WireError};

/// A message larger than this is not run.
pub const MAX_SIZE: usize = 64 << 20;

const HEADER: u8 = 0x70;
const DELIVERY_ANNOTATIONS: u8 = 0x71;
const ANNOTATIONS: u8 = 0x72;
const PROPERTIES: u8 = 0x73;
const APPLICATION: u8 = 0x74;
const DATA: u8 = 0x75;
const SEQUENCE: u8 = 0x76;
const VALUE: u8 = 0x77;
const FOOTER: u8 = 0x78;

/// The same descriptors by name, from [`HEADER`] on.
const SECTION_NAMES: [&str; 9] = [
    "amqp:header:list",
    "amqp:delivery-annotations:map",
    "amqp:message-annotations:map",
    "amqp:properties:list",
    "amqp:application-properties:map",
    "amqp:data:binary",
    "amqp:amqp-sequence:list",
    "amqp:amqp-value:*",
    "amqp:footer:map",
];

/// Cloning one copies no bytes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    header: Fields,
    annotations: Entries,
    properties: Fields,
    application: Entries,
    body: Body,
    footer: Bytes,
    /// Weir's own attempts before this one.
    retries: u32,
    id_is_given: bool,
    chosen: hop::Chosen,
}

/// A message as it is sent: what comes before the body, the body, and what follows it.
pub struct Encoded(pub [Bytes; 3]);

impl Encoded {
    pub fn size(&self) -> usize {
        self.0.iter().map(Bytes::len).sum()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Body {
    #[default]
    Missing,
    /// Whole sections, descriptors included.
    Sections(Bytes),
    Data(Bytes),
    /// UTF-8 that goes out as a string, which JMS reads as a TextMessage.
    Text(Bytes),
}

impl Message {
    pub fn new(body: impl Into<Bytes>) -> Self {
        Self { body: Body::Data(body.into()), ..Self::default() }
    }

    /// A message whose body is one encoded AMQP value, as management requests are.
    pub fn with_value(encoded: &[u8]) -> Self {
        Self { body: Body::Sections([&[0, 0x53, VALUE], encoded].concat().into()), ..Self::default() }
    }

    /// Finds the sections, and checks everything but the body's insides. See also [`Self::check_body`].
    pub fn decode(encoded: &Bytes) -> Result<Self, WireError> {
        let mut message = Self::default();
        let (mut rest, mut previous, mut body_start) = (&encoded[..], 0, None);
        while !rest.is_empty() {
            let start = encoded.len() - rest.len();
            let (section, after) = wire::split(rest)?;
            let (code, value) = section_parts(section).ok_or(WireError::Malformed("it has an unknown section"))?;
            let follows_body = body_start.is_some() && code != FOOTER;
            if if follows_body { code != previous || code == VALUE } else { code <= previous } {
                return Err(WireError::Malformed("its sections are out of order"));
            }
            let fits = match code {
                HEADER | PROPERTIES | SEQUENCE => matches!(value[0], 0x40 | 0x45 | 0xc0 | 0xd0),
                DATA => matches!(value[0], 0x40 | 0xa0 | 0xb0),
                VALUE => true,
                _ => matches!(value[0], 0x40 | 0xc1 | 0xd1),
            };
            if !fits {
                return Err(WireError::Malformed("a section has the wrong type"));
            }
            if !(DATA..=VALUE).contains(&code) {
                wire::check(value, 0)?;
            }
            match code {
                HEADER => message.header = Fields(encoded.slice_ref(value)),
                DELIVERY_ANNOTATIONS => {}
                ANNOTATIONS => message.annotations = Entries(encoded.slice_ref(value)),
                PROPERTIES => message.properties = Fields(encoded.slice_ref(value)),
                APPLICATION => message.application = Entries(encoded.slice_ref(value)),
                FOOTER => message.footer = encoded.slice_ref(value),
                _ => {
                    let body = *body_start.get_or_insert(start)..start + section.len();
                    message.body = Body::Sections(encoded.slice(body));
                }
            }
            (rest, previous) = (after, code);
        }
        Ok(message)
    }

    /// Checks a value or sequence body. One that fails here can still be dead-lettered with its headers.
    pub fn check_body(&self) -> Result<(), WireError> {
        self.body_sections().try_for_each(|(_, value)| wire::check(value, 0))
    }

    pub fn encode(&self) -> Vec<u8> {
        self.encoded().0.concat()
    }

    /// Like [`Self::encode`], with no copy of the body.
    pub fn encoded(&self) -> Encoded {
        let sections = [
            (HEADER, &self.header.0),
            (ANNOTATIONS, &self.annotations.0),
            (PROPERTIES, &self.properties.0),
            (APPLICATION, &self.application.0),
        ];
        let mut before = Vec::with_capacity(sections.iter().map(|(_, value)| 3 + value.len()).sum::<usize>() + 8);
        let put = |out: &mut Vec<u8>, code, value: &[u8]| {
            if !value.is_empty() {
                out.extend([0, 0x53, code]);
                out.extend_from_slice(value);
            }
        };
        sections.into_iter().for_each(|(code, value)| put(&mut before, code, value));
        let mut announce = |code, kind, content: &Bytes| {
            before.extend([0, 0x53, code]);
            wire::put_size(&mut before, kind, content.len());
            content.clone()
        };
        let body = match &self.body {
            // RabbitMQ detaches a link that sends no body at all.
            Body::Missing => Bytes::from_static(const { &[0, 0x53, VALUE, wire::NULL[0]] }),
            Body::Sections(sections) => sections.clone(),
            Body::Data(data) => announce(DATA, Sized::Binary, data),
            Body::Text(text) => announce(VALUE, Sized::String, text),
        };
        let mut after = Vec::new();
        put(&mut after, FOOTER, &self.footer);
        Encoded([before.into(), body, after.into()])
    }

    /// About the encoded size.
    pub fn size(&self) -> usize {
        let body = match &self.body {
            Body::Missing => 0,
            Body::Sections(bytes) | Body::Data(bytes) | Body::Text(bytes) => bytes.len(),
        };
        let others = [&self.header.0, &self.annotations.0, &self.properties.0, &self.application.0, &self.footer];
        body + others.iter().map(|section| section.len()).sum::<usize>()
    }

    /// The body's bytes: data sections joined, a string as UTF-8, any other value or sequence as JSON.
    pub fn body(&self) -> Bytes {
        let encoded = match &self.body {
            Body::Missing => return Bytes::new(),
            Body::Data(bytes) | Body::Text(bytes) => return bytes.clone(),
            Body::Sections(encoded) => encoded,
        };
        let mut sections = self.body_sections().map(|(_, value)| value);
        let only = sections.next().filter(|_| sections.next().is_none());
        let content = |value| wire::parts(value).map_or(&[][..], |(_, content)| content);
        match (self.body_sections().next().map(|(code, _)| code), only) {
            (_, Some(value @ [0x40 | 0xa0..0xc0, ..])) => encoded.slice_ref(content(value)),
            (Some(DATA), _) => self.body_sections().map(|(_, data)| content(data)).collect::<Vec<_>>().concat().into(),
            (_, Some(value)) => Value::decode(value).to_json().to_string().into(),
            (_, None) => {
                let items = self.body_sections().flat_map(|(_, sequence)| wire::items(sequence));
                items.map(|item| Value::decode(item).to_json()).collect::<serde_json::Value>().to_string().into()
            }
        }
    }

    /// Whether [`Self::body`] is UTF-8 whatever the content type or an XML declaration says.
    pub fn body_is_text(&self) -> bool {
        matches!(self.body, Body::Text(_)) || self.body_value().is_some_and(|value| wire::text(value).is_some())
    }

    /// The encoded body, if it is a single AMQP value.
    pub fn body_value(&self) -> Option<&[u8]> {
        self.body_sections().next().filter(|(code, _)| *code == VALUE).map(|(_, value)| value)
    }

    /// A text message stays one as long as its bodies are UTF-8; any other gets a data section.
    pub fn set_body(&mut self, body: impl Into<Bytes>) {
        let body = body.into();
        let text = self.body_is_text() && str::from_utf8(&body).is_ok();
        if !text {
            self.annotations.remove(|name| name == b"x-opt-jms-msg-type");
        }
        self.body = if text { Body::Text(body) } else { Body::Data(body) };
        // A footer signs or sums the old body.
        self.footer = Bytes::new();
    }

    fn body_sections(&self) -> impl Iterator<Item = (u8, &[u8])> {
        let sections = if let Body::Sections(sections) = &self.body { &sections[..] } else { &[] };
        wire::values(sections).filter_map(section_parts)
    }
}

fn section_parts(section: &[u8]) -> Option<(u8, &[u8])> {
    let (descriptor, value) = wire::described(section)?;
    let code = match descriptor {
        [0x53, code] | [0x80, 0, 0, 0, 0, 0, 0, 0, code] => *code,
        _ => {
            let name = wire::text(descriptor)?;
            HEADER + SECTION_NAMES.iter().position(|known| known.as_bytes() == name)? as u8
        }
    };
    (HEADER..=FOOTER).contains(&code).then_some((code, value))
}
