//! Ends a job early while its caller still listens, so that the caller learns how far it got.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

static RUNNING: Mutex<BTreeMap<String, CancellationToken>> = Mutex::new(BTreeMap::new());

/// Until this is dropped, [`stop`] reaches the job.
pub struct Stoppable(String);

impl Stoppable {
    pub fn new(name: &str, stopped: &CancellationToken) -> Self {
        RUNNING.lock().insert(name.to_owned(), stopped.clone());
        Self(name.to_owned())
    }
}

impl Drop for Stoppable {
    fn drop(&mut self) {
        RUNNING.lock().remove(&self.0);
    }
}

/// Gives whether such a job runs in this process.
pub fn stop(name: &str) -> bool {
    RUNNING.lock().get(name).inspect(|stopped| stopped.cancel()).is_some()
}
