//! Makes a message again of what `weir dead-letters export` wrote.

use std::collections::BTreeMap;

use anyhow::{Context, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;
use weir_engine::{
    correction::{Correction, NewBody},
    message::Message,
    profile::BrokerType,
};

use super::{Entry, Parcel};
use crate::store::batches_store;

impl Entry {
    /// The body's exact bytes.
    pub fn bytes(&self) -> anyhow::Result<Vec<u8>> {
        match (&self.body_base64, &self.body) {
            (Some(encoded), _) => BASE64_STANDARD.decode(encoded).context("bodyBase64 is not base64"),
            (None, Some(text)) => Ok(text.clone().into()),
            (None, None) => Err(anyhow!("the body of message {} is not to be had", self.id)),
        }
    }

    /// The message, ready to start afresh. If someone has edited its body or headers, that is a correction.
    pub fn into_message(mut self) -> anyhow::Result<Message> {
        let is_batch = self.place.starts_with(&format!("store {}", batches_store("")));
        ensure!(!is_batch, "it is a batch, which the flow would take for one more message; replay it instead");
        let original = match self.amqp_base64.take() {
            Some(encoded) => {
                let mut message = Parcel(encoded).open().context("amqpBase64 is damaged")?;
                if message.owner().is_some() {
                    message.restore(true);
                }
                message
            }
            None => self.by_its_fields()?,
        };
        let edits = self.edits(&original);
        let message = if edits == Correction::default() {
            original
        } else {
            edits.apply(&original).map_err(anyhow::Error::msg)?
        };
        let mut message = message.replay_copy(BrokerType::RabbitMQ.profile());
        // A file cannot vouch for a user-id.
        message.restore(false);
        Ok(message)
    }

    fn by_its_fields(&mut self) -> anyhow::Result<Message> {
        let headers = self.headers.take().unwrap_or_default();
        let mut message = Correction { body: None, headers }.message().map_err(anyhow::Error::msg)?;
        message.set_body(self.bytes()?);
        if message.id().is_empty() && !self.id.is_empty() {
            message.set_header("JMSMessageID", self.id.as_str())?;
        }
        Ok(message)
    }

    fn edits(self, original: &Message) -> Correction {
        let mut before = Self::default();
        before.add_content(original);
        let text = self.body.filter(|text| Some(text) != before.body.as_ref());
        let bytes = self.body_base64.filter(|bytes| Some(bytes) != before.body_base64.as_ref());
        // Without bodyBase64, `body` was the exact bytes.
        let text = text.filter(|text| text.as_bytes() != original.body());
        let bytes = bytes.filter(|bytes| *bytes != BASE64_STANDARD.encode(original.body()));
        let mut headers = BTreeMap::new();
        if let (Some(before), Some(now)) = (before.headers, self.headers) {
            headers
                .extend(before.keys().filter(|name| !now.contains_key(*name)).map(|name| (name.clone(), Json::Null)));
            headers.extend(now.into_iter().filter(|(name, value)| before.get(name) != Some(value)));
            headers.retain(|name, _| !name.starts_with("weir_"));
        }
        Correction { body: bytes.map(NewBody::Base64).or(text.map(NewBody::Text)), headers }
    }
}
