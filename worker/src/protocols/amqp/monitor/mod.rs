//! The queue monitor for MessageBrokers. Commands that are about brokers by nature, such as `weir queues`, reach the
//! exports of this module as `protocols::brokers`.

mod census;
pub(super) mod dead_letters;
mod moving;
mod ownership;
mod ping;
pub(super) mod put;
mod queues;
mod scan;
mod scheduled;
pub(super) mod waiting;

pub(crate) use census::{count_dead_letters, count_others_retries, open_connections, unsettled};
pub(crate) use ping::ping;
pub use ping::ping_all;
pub use queues::named_queues;
pub(crate) use queues::{delete_queue, queues_in_use, unused_queues};
pub(super) use scheduled::note_handle;
use weir_engine::message::Message;

/// The original of one of Weir's copies.
fn original(copy: &Message) -> Message {
    let mut original = copy.clone();
    original.restore(true);
    original
}
