//! A message as the queue monitor shows it.

use base64::prelude::{BASE64_STANDARD, Engine};
use weir_engine::{
    message::{Message, Progress},
    program::data::{self, Compression},
};

use super::{Entry, Handle};
use crate::run::fingerprint;

/// A compressed body that unpacks to more is not shown as text.
const LARGEST_UNPACKED: usize = 4 << 20;

impl Entry {
    /// `message` is an original, not a copy.
    pub(crate) fn of(message: &Message, progress: Progress, place: &str, state: &str) -> Self {
        let Progress { attempts, due, step, error, answer, .. } = progress;
        let (id, handle, size) = (id_of(message), Handle::of_content(message), Some(message.size() as u64));
        let (place, state, message) = (place.to_owned(), state.to_owned(), Some(message.clone()));
        Self { id, handle, place, state, attempts, step, error, answer, due, size, message, ..Self::default() }
    }

    /// A dead letter that is replayed and fails again is another one, which nobody has seen yet.
    pub(super) fn handle_of_this_failure(&self) -> Handle {
        match (self.failed_at, self.due) {
            (Some(failed_at), None) => Handle::of((self.handle, failed_at.as_millisecond())),
            _ => self.handle,
        }
    }

    pub(crate) fn add_content(&mut self, message: &Message) {
        // These count the monitor's own looks too.
        let headers = message.headers().filter(|(name, _)| name != "JMSXDeliveryCount" && name != "JMSRedelivered");
        self.headers = Some(headers.map(|(name, value)| (name, value.to_json())).collect());
        let bytes = message.body();
        let utf8 = str::from_utf8(&bytes).ok();
        let is_small = Compression::of(message).is_none_or(|it| it.size(&bytes, LARGEST_UNPACKED).is_some());
        let declared = is_small.then(|| data::decode(message, None).ok()).flatten();
        let declared = declared.filter(|text| Some(&**text) != utf8.map(|it| it.trim_start_matches('\u{feff}')));
        self.body = declared.as_deref().or(utf8).map(str::to_owned);
        self.body_base64 = (self.body.as_deref() != utf8 || utf8.is_none()).then(|| BASE64_STANDARD.encode(&bytes));
    }
}

/// An original's ID or, if it has none, a digest of its body.
fn id_of(message: &Message) -> String {
    let id = message.id();
    if id.is_empty() { format!("no-id-{:016x}", fingerprint(message)) } else { id }
}
