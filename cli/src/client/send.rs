//! Hands messages to a worker, which puts them into its flow's source.

use futures::TryStreamExt;
use weir_engine::message::Message;
use weir_worker::admin::{Answer, Ask, Entry, Parcel};

use super::{AdminClient, Flow};

/// What one request holds at most, unless it is a single larger message.
const BATCH: (usize, usize) = (100, 4 << 20);

#[derive(Default, serde::Serialize)]
pub struct Sent {
    /// Of the messages that went in, which are the first so many.
    pub ids: Vec<String>,
    /// What a flow with callers has answered.
    pub answers: Vec<Entry>,
    pub notes: Vec<String>,
    /// Why the next did not go in.
    pub error: Option<String>,
}

impl AdminClient {
    /// In their order, up to the first that fails. A message with no ID gets one.
    pub async fn send(&self, flow: &Flow, mut messages: Vec<Message>) -> Sent {
        messages.iter_mut().for_each(Message::ensure_id);
        let mut sent = Sent::default();
        sent.error = self.send_batches(flow, &messages, &mut sent).await.err().map(|error| format!("{error:#}"));
        sent
    }

    async fn send_batches(&self, flow: &Flow, mut rest: &[Message], sent: &mut Sent) -> anyhow::Result<()> {
        let worker = self.worker(flow).await?;
        while !rest.is_empty() {
            let mut bytes = 0;
            let fits = |message: &&Message| {
                bytes += message.size();
                bytes <= BATCH.1
            };
            let batch;
            (batch, rest) = rest.split_at(rest.iter().take(BATCH.0).take_while(fits).count().max(1));
            let mut answers = self.ask(&worker, Ask::Send(batch.iter().map(Parcel::of).collect())).await?;
            while let Some(answer) = answers.try_next().await? {
                match answer {
                    Answer::Tally(tally) => sent.ids.extend(batch.iter().take(tally.changed as usize).map(Message::id)),
                    Answer::Entry(entry) => sent.answers.push(*entry),
                    Answer::Note(note) if !sent.notes.contains(&note) => sent.notes.push(note),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
