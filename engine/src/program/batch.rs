//! A batch and its members, as the store keeps them.
//!
//! Each member says how its batch is put together, so an edit of the flow cannot garble a batch that is open.

use std::time::Duration;

use crate::{failure::Failure, message::Message};

/// A batch is complete once its bodies have this many bytes, and no one body may have more.
pub const FULL_BYTES: usize = 16 << 20;

pub(super) const PROCESS_HEADER: &str = "BatchProcess";
const KEY_HEADER: &str = "BatchKey";
const SIZE_HEADER: &str = "BatchSize";
/// The batch's opening, separator, closing and content type, as a JSON list.
const FRAMING_HEADER: &str = "BatchFraming";

/// What an `aggregate` step adds to a batch.
#[derive(Clone)]
pub struct Member {
    /// The same for each delivery of the message.
    pub identity: String,
    /// Members share a batch only if they share this.
    pub group: String,
    pub size: u32,
    pub timeout: Duration,
    pub is_last: bool,
    pub message: Message,
}

/// A member's group, and the message to keep for it.
pub(super) fn member(of: &Message, body: String, process: &str, key: &str, framing: [&str; 4]) -> (String, Message) {
    let (mut message, framing) = (Message::new(body), serde_json::json!(framing).to_string());
    message.set_header("JMSMessageID", of.id()).expect("any text makes an ID");
    message.set_hops(of.next_hop());
    for (name, value) in [(PROCESS_HEADER, process), (KEY_HEADER, key), (FRAMING_HEADER, &framing)] {
        message.set_application_header(name, value);
    }
    (serde_json::json!([process, key, framing]).to_string(), message)
}

/// The message that a batch's process gets.
pub fn assemble(id: &str, members: &[Message]) -> Result<Message, Failure> {
    let header = |name| members.first().and_then(|first| first.header_text(name)).unwrap_or_default();
    let [opening, separator, closing, content_type]: [String; 4] = serde_json::from_str(&header(FRAMING_HEADER))
        .map_err(|_| Failure::permanent("its first message has lost the header BatchFraming"))?;
    let bodies: Vec<_> = members.iter().map(Message::body).collect();
    let mut batch = Message::new([opening.as_bytes(), &bodies.join(separator.as_bytes()), closing.as_bytes()].concat());
    for (name, value) in [("JMSMessageID", id), ("Content-Type", &content_type)] {
        batch.set_header(name, value).map_err(|error| Failure::permanent(error.to_string()))?;
    }
    for name in [PROCESS_HEADER, KEY_HEADER] {
        batch.set_application_header(name, header(name));
    }
    batch.set_application_header(SIZE_HEADER, super::data::to_header(&members.len().into()));
    batch.set_hops(members.iter().map(Message::hops).max().unwrap_or(0));
    Ok(batch)
}
