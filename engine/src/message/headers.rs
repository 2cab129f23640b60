//! Headers: AMQP's application properties, and its own fields under their JMS names.

use std::sync::{
    LazyLock,
    atomic::{AtomicU64, Ordering},
};

use jiff::Timestamp;
use uuid::Uuid;

use super::{
    Message, Value,
    wire::{self, Sized, uint},
};

/// Where in a message a header lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slot {
    Header(usize),
    Property(usize),
    Annotation(&'static str),
    Application(&'static str),
}

pub(super) const DURABLE: Slot = Slot::Header(0);
pub(super) const TTL: Slot = Slot::Header(2);
pub(super) const FIRST_ACQUIRER: Slot = Slot::Header(3);
pub(super) const DELIVERY_COUNT: Slot = Slot::Header(4);
pub(super) const MESSAGE_ID: Slot = Slot::Property(0);
pub(super) const USER_ID: Slot = Slot::Property(1);
pub(super) const CORRELATION_ID: Slot = Slot::Property(5);
pub(super) const EXPIRY: Slot = Slot::Property(8);
pub(super) const DELIVERY_TIME: Slot = Slot::Annotation("x-opt-delivery-time");
const CONTENT_TYPE: Slot = Slot::Property(6);

/// The AMQP type that a field must have.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Mode,
    Priority,
    Count,
    Redelivered,
    Id,
    User,
    Text,
    Symbol,
    Time,
    Millis,
    Sequence,
}

static FIELDS: [(&str, Slot, Shape); 17] = [
    ("JMSMessageID", MESSAGE_ID, Shape::Id),
    ("JMSCorrelationID", CORRELATION_ID, Shape::Id),
    ("Content-Type", CONTENT_TYPE, Shape::Symbol),
    ("Content-Encoding", Slot::Property(7), Shape::Symbol),
    ("JMSDeliveryMode", DURABLE, Shape::Mode),
    ("JMSPriority", Slot::Header(1), Shape::Priority),
    ("JMSXDeliveryCount", DELIVERY_COUNT, Shape::Count),
    ("JMSRedelivered", DELIVERY_COUNT, Shape::Redelivered),
    ("JMSDeliveryTime", DELIVERY_TIME, Shape::Millis),
    ("JMSXUserID", USER_ID, Shape::User),
    ("JMSDestination", Slot::Property(2), Shape::Text),
    ("JMSType", Slot::Property(3), Shape::Text),
    ("JMSReplyTo", Slot::Property(4), Shape::Text),
    ("JMSExpiration", EXPIRY, Shape::Time),
    ("JMSTimestamp", Slot::Property(9), Shape::Time),
    ("JMSXGroupID", Slot::Property(10), Shape::Text),
    ("JMSXGroupSeq", Slot::Property(11), Shape::Sequence),
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("header {name} {cause}")]
pub struct HeaderError {
    name: &'static str,
    cause: &'static str,
}

fn field(name: &str) -> Option<(&'static str, Slot, Shape)> {
    FIELDS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name)).copied()
}

pub(super) fn is_own_field(name: &str) -> bool {
    field(name).is_some()
}

impl Message {
    /// Letter case matters only where two names differ in nothing else.
    pub fn header(&self, name: &str) -> Option<Value> {
        let own = field(name).and_then(|(_, place, shape)| self.field(place, shape));
        own.or_else(|| {
            let loosely = || self.application.iter().find(|(other, _)| other.eq_ignore_ascii_case(name.as_bytes()));
            self.application.get(name).or_else(|| loosely().map(|(_, value)| value)).map(Value::decode)
        })
    }

    pub fn header_text(&self, name: &str) -> Option<String> {
        self.header(name).map(Value::into_text)
    }

    /// Decodes nothing, so that every message can be asked.
    pub fn content_type_starts_with(&self, start: &str) -> bool {
        self.get(CONTENT_TYPE).and_then(wire::text).is_some_and(|own| own.starts_with(start.as_bytes()))
    }

    pub fn headers(&self) -> impl Iterator<Item = (String, Value)> {
        let own = FIELDS.iter().filter_map(|&(name, place, shape)| Some((name.to_owned(), self.field(place, shape)?)));
        own.chain(self.application_headers())
    }

    /// The headers that are not AMQP's own fields.
    pub fn application_headers(&self) -> impl Iterator<Item = (String, Value)> {
        self.application.iter().map(|(name, value)| (String::from_utf8_lossy(name).into(), Value::decode(value)))
    }

    /// Fails only for one of AMQP's own fields, if the value does not fit it.
    pub fn set_header(&mut self, name: &str, value: impl Into<Value>) -> Result<(), HeaderError> {
        let value = value.into();
        match field(name) {
            Some((name, place, shape)) => {
                let encoded = (value != Value::Null).then(|| shape.encode(value)).transpose();
                self.put(place, encoded.map_err(|cause| HeaderError { name, cause })?.as_deref());
                self.chosen.note(place);
            }
            None => self.set_application_header(name, value),
        }
        Ok(())
    }

    /// Sets an application property, whatever its name.
    pub fn set_application_header(&mut self, name: &str, value: impl Into<Value>) {
        if self.application.get(name).is_none() {
            self.application.remove(|other| other.eq_ignore_ascii_case(name.as_bytes()));
        }
        self.application.set(Sized::String, name, &value.into().encode());
    }

    /// Keeps headers that differ only in letter case. A value that does not fit AMQP's own field becomes a property.
    pub fn add_header(&mut self, name: &str, value: Value) {
        if field(name).is_none() || self.set_header(name, value.clone()).is_err() {
            self.application.set(Sized::String, name, &value.encode());
        }
    }

    /// The names must differ in more than letter case.
    pub fn replace_application_headers(&mut self, headers: &[(&str, impl AsRef<str>)]) {
        let text = |text: &str| wire::sized(Sized::String, text);
        let entries = headers.iter().map(|(name, value)| (text(name), text(value.as_ref())));
        self.application.0 = if headers.is_empty() { Default::default() } else { wire::map(entries).into() };
    }

    pub fn remove_header(&mut self, name: &str) {
        if let Some((_, place, _)) = field(name) {
            self.put(place, None);
        }
        self.application.remove(|other| other.eq_ignore_ascii_case(name.as_bytes()));
    }

    pub fn annotation(&self, name: &str) -> Option<Value> {
        self.annotations.get(name).map(Value::decode)
    }

    /// Empty if the message has none.
    pub fn id(&self) -> String {
        self.get(MESSAGE_ID).map(|id| Value::decode(id).into_text()).unwrap_or_default()
    }

    /// Gives the message a unique ID unless it has one.
    pub fn ensure_id(&mut self) {
        // One random UUID for the process and a counter: as unique as a new one, with no system call.
        static BASE: LazyLock<Uuid> = LazyLock::new(Uuid::new_v4);
        static NEXT: AtomicU64 = AtomicU64::new(0);
        if self.get(MESSAGE_ID).is_none() {
            let id = Uuid::from_u128(BASE.as_u128() ^ u128::from(NEXT.fetch_add(1, Ordering::Relaxed)));
            let id = wire::sized(Sized::String, id.hyphenated().encode_lower(&mut Uuid::encode_buffer()));
            self.put(MESSAGE_ID, Some(&id));
            self.id_is_given = true;
        }
    }

    /// The message as it was before [`Self::ensure_id`].
    pub fn without_given_id(&self) -> Self {
        let mut message = self.clone();
        if self.id_is_given {
            message.put(MESSAGE_ID, None);
        }
        message
    }

    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.number(EXPIRY).is_some_and(|expiry| expiry != 0 && expiry < now.as_millisecond())
    }

    /// How often the broker says that it has delivered this message before.
    pub fn returns(&self) -> u32 {
        // RabbitMQ's quorum queues count in an annotation what the header leaves out.
        let counts = [DELIVERY_COUNT, Slot::Annotation("x-delivery-count"), Slot::Annotation("x-acquired-count")];
        counts.into_iter().filter_map(|place| u32::try_from(self.number(place)?).ok()).max().unwrap_or(0)
    }

    /// Whether the header says that no consumer has had the message before. Only some brokers ever say so.
    pub fn is_first_acquired(&self) -> bool {
        self.get(FIRST_ACQUIRER).map(Value::decode) == Some(Value::Bool(true))
    }

    /// Makes `JMSXDeliveryCount` include the attempts that the broker knows nothing of.
    pub fn count_retries(&mut self, retries: u32) {
        self.retries = retries;
    }

    fn field(&self, place: Slot, shape: Shape) -> Option<Value> {
        let deliveries = || i64::from(self.returns()) + i64::from(self.retries) + 1;
        match (shape, self.get(place).map(Value::decode)) {
            (Shape::Mode, durable) => Some(Value::Int(if durable == Some(Value::Bool(true)) { 2 } else { 1 })),
            (Shape::Priority, None) => Some(Value::Int(4)),
            (Shape::Count, _) => Some(Value::Int(deliveries())),
            (Shape::Redelivered, _) => Some(Value::Bool(deliveries() > 1)),
            (Shape::User, Some(Value::Binary(user))) => Some(Value::Text(String::from_utf8_lossy(&user).into())),
            (_, value) => value,
        }
    }

    pub(super) fn number(&self, place: Slot) -> Option<i64> {
        Value::decode(self.get(place)?).as_int()
    }

    pub(super) fn get(&self, place: Slot) -> Option<&[u8]> {
        match place {
            Slot::Header(index) => self.header.get(index),
            Slot::Property(index) => self.properties.get(index),
            Slot::Annotation(name) => self.annotations.get(name),
            Slot::Application(name) => self.application.get(name),
        }
    }

    pub(super) fn put(&mut self, place: Slot, value: Option<&[u8]>) {
        let (entries, kind, name) = match place {
            Slot::Header(index) => return self.header.set(index, value),
            Slot::Property(index) => return self.properties.set(index, value),
            Slot::Annotation(name) => (&mut self.annotations, Sized::Symbol, name),
            Slot::Application(name) => (&mut self.application, Sized::String, name),
        };
        match value {
            Some(value) => entries.set(kind, name, value),
            None => entries.remove(|other| other == name.as_bytes()),
        }
    }
}

impl Value {
    pub fn into_text(self) -> String {
        if let Self::Text(text) = self { text } else { self.to_string() }
    }
}

impl Shape {
    fn encode(self, value: Value) -> Result<Vec<u8>, &'static str> {
        let millis = || {
            let date = || value.to_string().parse::<Timestamp>().ok().map(Timestamp::as_millisecond);
            value.as_int().or_else(date).ok_or("must be milliseconds since 1970, or a time like 2030-01-31T12:00:00Z")
        };
        Ok(match self {
            Self::Count | Self::Redelivered => return Err("is counted by the broker and cannot be set"),
            Self::Mode => match value.to_string().to_ascii_uppercase().as_str() {
                "2" | "PERSISTENT" | "TRUE" => Value::Bool(true).encode(),
                "1" | "NON_PERSISTENT" | "FALSE" => Value::Bool(false).encode(),
                _ => return Err("must be 2 (durable) or 1 (not)"),
            },
            Self::Priority => {
                vec![0x50, value.as_int().and_then(|it| it.try_into().ok()).ok_or("must be from 0 to 255")?]
            }
            Self::Sequence => uint(value.as_int().and_then(|it| it.try_into().ok()).ok_or("must be a whole number")?),
            Self::Id if matches!(value, Value::Unsigned(_) | Value::Uuid(_) | Value::Binary(_)) => value.encode(),
            Self::Id | Self::Text => wire::sized(Sized::String, value.into_text()),
            Self::User => wire::sized(Sized::Binary, value.into_text()),
            Self::Symbol => {
                let text = Some(value.into_text()).filter(|text| text.is_ascii());
                wire::sized(Sized::Symbol, text.ok_or("must be ASCII")?)
            }
            Self::Time => Value::Timestamp(millis()?).encode(),
            Self::Millis => Value::Int(millis()?).encode(),
        })
    }
}
