//! `weir send` and `weir dead-letters import`: messages that a person puts into a flow's source.

use std::sync::Arc;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use weir_engine::message::Message;

use super::{Answer, Output, Tally};
use crate::Flow;

/// A whole message, in base64.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parcel(pub(super) String);

impl Parcel {
    pub fn of(message: &Message) -> Self {
        Self(BASE64_STANDARD.encode(message.encode()))
    }

    pub(super) fn open(self) -> anyhow::Result<Message> {
        let encoded = BASE64_STANDARD.decode(self.0).context("the message is not base64")?;
        Ok(Message::decode(&encoded.into())?)
    }
}

/// In their order, up to the first that fails. The tally says how many went in.
pub async fn run(flow: &Arc<Flow>, parcels: Vec<Parcel>, who: &str, out: &Output) -> anyhow::Result<()> {
    let (name, count) = (&flow.plan.name, parcels.len() as u64);
    // Before as well as after, so that messages are in the log even if the worker is killed halfway.
    tracing::info!(flow = name, who, count, "a person sends messages");
    let mut sent = 0;
    let sending = async {
        for parcel in parcels {
            out.unless_gone(async {}).await?;
            flow.adapters.source().put(flow, parcel.open()?, out).await?;
            sent += 1;
        }
        anyhow::Ok(())
    };
    let result = sending.await;
    let error = result.as_ref().err().map(ToString::to_string);
    tracing::info!(flow = name, who, sent, error, "a person has sent messages");
    let tally = Tally { total: Some(count), seen: count, matched: count, changed: sent, ..Tally::default() };
    out.send(Answer::Tally(tally)).await?;
    result
}
