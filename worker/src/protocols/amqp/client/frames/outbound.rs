//! From the library to the broker: each ticket is exchanged for the message that it stands for.
//!
//! The library must count as many frames as go out. So the ticket of a message that needs several is padded, until the
//! library cuts it into that many of its own, small ones.

use std::{collections::BTreeMap, sync::Arc};

use bytes::BytesMut;
use parking_lot::Mutex;
use weir_engine::message::{Encoded, wire};

use super::{
    DATA_SECTION, END, FLOW, Gauge, LIBRARY_FRAME, MAX_FRAME, NotAmqp, Output, PAIR, PAIR_RECEIVER, Splitter, TRANSFER,
    window::Gauges,
};

/// Every peer takes frames of this size.
const SMALLEST_FRAME: usize = 512;
/// More than a transfer frame needs besides its payload, with the ID of a transaction.
const TRANSFER_HEAD: usize = 128;
/// How the library's own messages begin, which declare and commit transactions.
const VALUE_SECTION: [u8; 3] = [0x00, 0x53, 0x77];

/// The messages that wait for their tickets to come through the library.
#[derive(Clone, Default)]
pub struct Parcels {
    waiting: Arc<Mutex<Waiting>>,
    pub gauges: Gauges,
}

#[derive(Default)]
struct Waiting {
    frame_size: usize,
    last_number: u64,
    /// By ticket, each with the number of its outbox.
    messages: BTreeMap<u64, (u64, Encoded)>,
}

impl Waiting {
    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn frame_size(&self) -> usize {
        self.frame_size.clamp(SMALLEST_FRAME, MAX_FRAME)
    }
}

impl Parcels {
    pub fn outbox(&self) -> Outbox {
        Outbox { number: self.waiting.lock().next_number(), parcels: self.clone() }
    }

    /// Takes the largest frame that the peer names, and gives the largest that will go out.
    pub(super) fn fit_to(&self, named: Option<i64>) -> usize {
        let mut waiting = self.waiting.lock();
        waiting.frame_size = named.map_or(MAX_FRAME, |size| size as usize);
        waiting.frame_size()
    }
}

/// One link's way of sending. What has not gone out when this is dropped never does.
pub struct Outbox {
    number: u64,
    parcels: Parcels,
}

impl Outbox {
    /// Gives the ticket, which the library is to send as a data section.
    pub fn post(&self, message: Encoded) -> Vec<u8> {
        let mut waiting = self.parcels.waiting.lock();
        let (number, frame_size) = (waiting.next_number(), waiting.frame_size());
        let further_frames = message.size().saturating_sub(1) / (frame_size - TRANSFER_HEAD);
        waiting.messages.insert(number, (self.number, message));
        let mut ticket = number.to_be_bytes().to_vec();
        ticket.resize(ticket.len() + further_frames * frame_size.min(LIBRARY_FRAME), 0);
        ticket
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.parcels.waiting.lock().messages.retain(|_, (outbox, _)| *outbox != self.number);
    }
}

#[derive(Default)]
pub struct Outbound {
    splitter: Splitter,
    /// What is left of messages of several frames, by channel and link handle.
    partial: BTreeMap<(u16, i64), Encoded>,
    /// Of the sessions that have a receiving link, by channel.
    gauges: BTreeMap<u16, Arc<Gauge>>,
    pub parcels: Parcels,
}

impl Outbound {
    /// Moves the whole frames in `input` to `output`.
    pub fn feed(&mut self, input: &mut BytesMut, output: &mut Output) -> Result<(), NotAmqp> {
        self.splitter.split(input, output, |frame, output| {
            if let Some(gauge) = frame.attached().and_then(|link| self.parcels.gauges.of(link)) {
                self.gauges.insert(frame.channel, gauge);
            }
            if frame.code == FLOW
                && let (Some(gauge), Some(next)) = (self.gauges.get(&frame.channel), frame.field(0).as_int())
            {
                const INCOMING_WINDOW: usize = 1;
                return frame.write_with_field(output, INCOMING_WINDOW, &wire::uint(gauge.window(next as u32)));
            }
            if frame.code == END {
                self.gauges.remove(&frame.channel);
                self.partial.retain(|(channel, _), _| *channel != frame.channel);
            }
            if frame.attaches(PAIR_RECEIVER) {
                return frame.write_renamed(output, PAIR_RECEIVER, PAIR);
            }
            if frame.code != TRANSFER || frame.payload.starts_with(&VALUE_SECTION) {
                return frame.write(output, frame.payload);
            }
            let ((handle, more, _), mut waiting) = (frame.transfer(), self.parcels.waiting.lock());
            let link = (frame.channel, handle);
            let posted = || Some(waiting.messages.remove(&ticket_in(frame.payload)?)?.1);
            let Some(mut message) = self.partial.remove(&link).or_else(posted) else { return };
            let mut room = message.size().min(waiting.frame_size() - TRANSFER_HEAD);
            frame.write_head(output, room);
            for piece in &mut message.0 {
                let taken = piece.len().min(room);
                output.put(piece.split_to(taken));
                room -= taken;
            }
            self.partial.extend(more.then_some((link, message)));
        })
    }
}

/// `None` for a frame of padding.
fn ticket_in(payload: &[u8]) -> Option<u64> {
    match payload.strip_prefix(&DATA_SECTION)? {
        [0xa0, _, content @ ..] | [0xb0, _, _, _, _, content @ ..] => {
            content.first_chunk().copied().map(u64::from_be_bytes)
        }
        _ => None,
    }
}
