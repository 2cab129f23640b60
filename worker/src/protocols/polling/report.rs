//! What is put beside an exhausted item. Users' servers hold these across releases: a later one must read them as they are.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weir_engine::message::{FailureRecord, Message, Progress};

use super::{Inbox, Item};
use crate::protocols::files::names::readable;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The message's, which a replay keeps.
    pub id: String,
    /// The item's when it was first taken.
    pub name: String,
    source: String,
    pub flow: String,
    step: String,
    error: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    answer: String,
    attempts: u32,
    pub failed_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows_done: Option<usize>,
    /// The encoded message without its body, if a person has corrected or sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    headers_base64: Option<String>,
    /// The item is not from a sender, but was written by [`Inbox::add`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub written_by_weir: bool,
}

impl Report {
    /// For an item that has none yet.
    pub fn blank(item: &Item) -> Self {
        Self { id: item.id.clone(), name: readable(&item.name), ..Self::default() }
    }

    pub fn with_failure(self, failure_record: &FailureRecord) -> Self {
        let FailureRecord { attempts, step, error, answer, flow, source, failed_at } = failure_record.clone();
        Self { source, flow, step, error, answer, attempts, failed_at: format!("{failed_at:.3}"), ..self }
    }

    pub fn with_headers_of(self, message: &Message) -> Self {
        let mut headers = message.clone();
        headers.set_body(Bytes::new());
        Self { id: message.id(), headers_base64: Some(BASE64_STANDARD.encode(headers.encode())), ..self }
    }

    pub fn progress(&self) -> Progress {
        let Self { attempts, step, error, answer, .. } = self.clone();
        Progress { attempts, step, error, answer, ..Progress::default() }
    }

    /// The item as its flow sees it. Fails for one that can never be run.
    pub fn message(&self, inbox: &impl Inbox, item: &Item, content: Bytes) -> Result<Message, String> {
        let message = match self.written_by_weir {
            true => Message::new(inbox.body(content)),
            false => inbox.message(&Item { name: self.name.clone(), ..item.clone() }, content)?,
        };
        let Some(headers) = &self.headers_base64 else { return Ok(self.identify(message)) };
        let headers = BASE64_STANDARD.decode(headers).ok().and_then(|it| Message::decode(&it.into()).ok());
        let mut corrected = headers.ok_or("headersBase64 in its report is damaged")?;
        corrected.set_body(message.body());
        Ok(self.identify(corrected))
    }

    pub fn identify(&self, mut message: Message) -> Message {
        message.set_header("JMSMessageID", self.id.as_str()).expect("any text makes an ID");
        message
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report is texts and numbers") + "\n"
    }
}
