//! What polled sources share. An item stays where it is until the flow is done with it.
//!
//! A failed item's attempts and due time are kept beside it, as a note on the same server, so they outlive the pod.

mod claim;
mod monitor;
mod note;
mod poller;
mod report;
mod shared;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use bytes::Bytes;
use monitor::{Depths, Kind};
use note::Note;
use parking_lot::Mutex;
use poller::Poller;
pub use poller::Polling;
pub use report::Report;
use shared::Shared;
use weir_engine::{message::Message, queue_history::UsedQueues, streaming::LargeBody};

use super::{
    Source,
    former::Left,
    remote::{self, RemoteFault},
};
use crate::{
    Flow, Secrets,
    admin::{Output, Ping, Queue, Work},
    digest::{digest, hex},
};

/// The files in progress that were not loaded, by their messages' IDs.
pub type LargeBodies = Arc<Mutex<HashMap<String, Arc<dyn LargeBody>>>>;

/// A file or a mail, as a listing shows it.
#[derive(Clone, Debug)]
pub struct Item {
    pub name: String,
    pub size: u64,
    /// Tells it from an earlier item of the same name.
    pub version: Option<i64>,
    /// Stays the same as long as the item does. It is also its message's ID, unless a report has another.
    pub id: String,
    /// Set for one in an error folder.
    pub aside: Option<Box<Aside>>,
}

#[derive(Clone, Debug)]
pub struct Aside {
    pub folder: String,
    report: Option<Item>,
}

impl Item {
    /// `place` tells this folder from all others.
    pub fn new(place: [&str; 2], name: String, size: u64, version: Option<i64>) -> Self {
        let digest = digest([place[0], place[1], &name, &size.to_string(), &version.unwrap_or(0).to_string()]);
        let id = uuid::Builder::from_custom_bytes(std::array::from_fn(|index| digest[index])).into_uuid().to_string();
        Self { name, size, version, id, aside: None }
    }

    pub fn exhausted(folder: &str, name: String, size: u64, version: Option<i64>, report: Option<Self>) -> Self {
        let aside = Some(Aside { folder: folder.to_owned(), report }.into());
        Self { aside, ..Self::new(["error folder", folder], name, size, version) }
    }

    pub fn report(&self) -> Option<&Self> {
        self.aside.as_ref()?.report.as_ref()
    }

    /// The flow has at most one item of each key.
    fn key(&self) -> &String {
        if self.aside.is_some() { &self.id } else { &self.name }
    }
}

/// Where items are. Every change may be asked for again after a fault, and does nothing to an item that is gone.
pub trait Inbox: Send + Sync + 'static {
    /// Oldest first.
    fn list(&self) -> impl Future<Output = Result<Vec<Item>, RemoteFault>> + Send;

    /// Fewer than `length` bytes only at the end. An item that has changed is missing.
    fn read(&self, item: &Item, offset: u64, length: usize) -> impl Future<Output = Result<Bytes, RemoteFault>> + Send;

    /// Fails for an item that can never be run.
    fn message(&self, item: &Item, content: Bytes) -> Result<Message, String>;

    /// What [`Self::add`] has put into an item, or [`Self::set_aside`] into a report.
    fn body(&self, content: Bytes) -> Bytes;

    /// Where it is, for a person.
    fn describe(&self, item: &Item) -> String;

    /// An item's report goes with it, here and in [`Self::delete`].
    fn finish(&self, item: &Item) -> impl Future<Output = Result<(), RemoteFault>> + Send;

    fn delete(&self, item: &Item) -> impl Future<Output = Result<(), RemoteFault>> + Send;

    /// An item that is in an error folder already stays there, and gets the new report.
    fn set_aside(
        &self,
        item: &Item,
        message: &Message,
        report: &Report,
    ) -> impl Future<Output = Result<(), RemoteFault>> + Send;

    /// The items in an error folder, oldest first.
    fn exhausted(&self, folder: &str) -> impl Future<Output = Result<Vec<Item>, RemoteFault>> + Send;

    /// Writes a message's body to the error folder, as a new item with this report.
    fn add(&self, message: &Message, report: &Report) -> impl Future<Output = Result<Item, RemoteFault>> + Send;

    /// The notes, and the number of exhausted items, that belong to an error folder which is no longer in use.
    fn left_in(&self, error_folder: &str) -> impl Future<Output = Result<(Vec<String>, usize), RemoteFault>> + Send;

    /// Short texts that are kept on the server.
    fn notes(&self) -> impl Future<Output = Result<Vec<String>, RemoteFault>> + Send;

    fn add_note(&self, note: &str, content: Option<String>) -> impl Future<Output = Result<(), RemoteFault>> + Send;

    /// Asks the server, whatever [`Self::notes`] has given.
    fn has_note(&self, note: &str) -> impl Future<Output = Result<bool, RemoteFault>> + Send;

    /// The content of a note that [`Self::notes`] has given.
    fn read_note(&self, note: &str) -> impl Future<Output = Result<Vec<u8>, RemoteFault>> + Send;

    /// May leave a note that no call of [`Self::notes`] has given yet.
    fn remove_note(&self, note: &str) -> impl Future<Output = Result<(), RemoteFault>> + Send;
}

/// Marks the notes of one flow on one folder.
fn owner(flow: &Flow, url: &str) -> String {
    hex(&digest([&flow.plan.namespace, &flow.plan.name, url])[..4])
}

/// The fields of a source that is polled. [`Polled`] makes a [`Source`] of them.
pub trait PolledSpec: Send + Sync {
    type Inbox: Inbox;

    /// Connects on first use.
    fn inbox(&self, secrets: &Secrets) -> Self::Inbox;

    fn polling(&self, flow: &Flow) -> Polling;
}

pub struct Polled<S: PolledSpec> {
    spec: S,
    shared: OnceLock<Arc<Shared<S::Inbox>>>,
    depths: tokio::sync::Mutex<Depths>,
}

impl<S: PolledSpec> Polled<S> {
    pub fn new(spec: S) -> Self {
        Self { spec, shared: OnceLock::new(), depths: Default::default() }
    }

    fn shared(&self, flow: &Flow) -> &Arc<Shared<S::Inbox>> {
        let new = || Shared::new(flow, self.spec.inbox(&flow.settings.secrets), self.spec.polling(flow)).into();
        self.shared.get_or_init(new)
    }
}

#[async_trait]
impl<S: PolledSpec> Source for Polled<S> {
    async fn run(&self, flow: &Arc<Flow>) {
        Poller::new(flow, self.shared(flow).clone()).run().await;
    }

    async fn retries(&self, flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()> {
        monitor::run(flow, self.shared(flow), Kind::Retries, work).await
    }

    async fn dead_letters(&self, flow: &Flow, work: &mut Work<'_>) -> anyhow::Result<()> {
        monitor::run(flow, self.shared(flow), Kind::DeadLetters, work).await
    }

    async fn put(&self, flow: &Arc<Flow>, message: Message, _: &Output) -> anyhow::Result<()> {
        monitor::put(self.shared(flow), &message).await
    }

    async fn queues(&self, flow: &Flow) -> anyhow::Result<Vec<Queue>> {
        Ok(self.depths.lock().await.queues(flow, self.shared(flow)).await?)
    }

    async fn ping(&self, flow: &Flow) -> Option<Ping> {
        let listed = self.spec.inbox(&flow.settings.secrets).list().await;
        let found = listed.map(|items| format!("it can be listed, and holds {} for the flow", items.len()));
        let Polling { url, proxy, .. } = self.spec.polling(flow);
        Some(remote::ping(&url, proxy.as_ref(), found))
    }

    async fn left_in(&self, flow: &Flow, former: &UsedQueues) -> Option<Left> {
        let left = self.shared(flow).inbox.left_in(&former.dead_letter).await;
        // A folder that this login may no longer see must not hide the others.
        let (notes, exhausted) =
            left.or_else(|fault| if fault.is_down() { Err(()) } else { Ok(Default::default()) }).ok()?;
        let owner = owner(flow, &former.source);
        let waiting: HashSet<_> = notes.iter().filter_map(|text| Some(Note::parse(&owner, text)?.0)).collect();
        Some(Left { retries: waiting.len() as u64, dead_letters: exhausted as u64 })
    }
}
