//! Waiting messages move between their source and the workers while a job looks. This finds each of them once.

use std::collections::HashSet;

use futures::TryStreamExt;
use tokio::task::JoinSet;
use weir_worker::admin::{Answer, Ask, Cause, Entry, Handle, Job, Scope};

use super::{AdminClient, Worker, job::unique_name};

type Sightings = Vec<(Box<Entry>, Cause)>;

/// Collects the failed messages that one worker has at any time from its beginning to its end.
pub struct Watch {
    worker: Worker,
    name: String,
    collecting: JoinSet<anyhow::Result<Sightings>>,
}

impl Watch {
    pub async fn begin(client: &AdminClient, worker: &Worker, job: Job) -> anyhow::Result<Self> {
        let name = unique_name();
        let mut answers = client.ask(worker, Ask::Job(Scope::Passing(name.clone()), job)).await?;
        // The first answer says that the worker is watching.
        answers.try_next().await?;
        let sightings = answers.try_filter_map(async |answer| match answer {
            Answer::Sighting(entry, cause) => Ok(Some((entry, cause))),
            _ => Ok(None),
        });
        let mut collecting = JoinSet::new();
        collecting.spawn(sightings.try_collect());
        Ok(Self { worker: worker.clone(), name, collecting })
    }

    pub async fn end(mut self, client: &AdminClient) -> anyhow::Result<Sightings> {
        client.all(&self.worker, Ask::Stop(self.name)).await?;
        self.collecting.join_next().await.expect("a watch has one task")?
    }
}

#[derive(Default)]
pub struct Sighted {
    handles: HashSet<Handle>,
    /// Of the messages that their source calls by a number. Only the ID shows that a worker's is the same.
    numbered: HashSet<String>,
}

impl Sighted {
    pub fn is_new(&mut self, entry: &Entry, at_source: bool) -> bool {
        if at_source && !entry.handle.is_of_content() {
            self.numbered.insert(entry.id.clone());
        }
        (at_source || !self.numbered.contains(&entry.id)) && self.handles.insert(entry.handle)
    }
}
