//! The people who wait to see inside the flow's next attempts. A trace exists only in memory, on its way to them.

use parking_lot::Mutex;
use tokio::sync::mpsc::{self, OwnedPermit, Receiver, Sender};
use weir_engine::{
    answer,
    message::Message,
    program::trace::{Limits, Trace},
};

/// Twice what is shown of each text, so that a credential at the end of that is seen whole.
pub const LIMITS: Limits = Limits { steps: 200, bytes: 2 * answer::LONGEST };
/// The traces that are being recorded for one reader, or wait for it. Further attempts run untraced.
const AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Tracers(Mutex<Vec<Reader>>);

struct Reader {
    id: Option<String>,
    traces: Sender<Trace>,
}

impl Tracers {
    /// Of any message, or of those with this ID, until the receiver is dropped.
    pub fn subscribe(&self, id: Option<String>, count: usize) -> Receiver<Trace> {
        let (traces, receiver) = mpsc::channel(count.clamp(1, AT_ONCE));
        self.0.lock().push(Reader { id, traces });
        receiver
    }

    /// A place for this attempt's trace with each reader that wants it.
    pub(super) fn wanting(&self, message: &Message) -> Vec<OwnedPermit<Trace>> {
        let mut readers = self.0.lock();
        readers.retain(|reader| !reader.traces.is_closed());
        let interested = readers.iter().filter(|reader| reader.id.as_ref().is_none_or(|id| *id == message.id()));
        interested.filter_map(|reader| reader.traces.clone().try_reserve_owned().ok()).collect()
    }
}
