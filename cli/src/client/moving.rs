//! Sees the messages that move while a job runs, and tells which have been seen before.

use std::collections::HashSet;

use futures::TryStreamExt;
use tokio::task::JoinSet;
use weir_worker::admin::{Answer, Ask, Cause, Entry, Handle, Job, Scope};

use super::{AdminClient, Worker, job::unique_name};

type Sightings = Vec<(Box<Entry>, Cause)>;

/// Collects the failed messages that the workers have at any time from its beginning to its end.
pub struct Watch<'a> {
    workers: &'a [Worker],
    name: String,
    collecting: JoinSet<anyhow::Result<Sightings>>,
}

impl<'a> Watch<'a> {
    /// It sees those that `job` selects, and changes none.
    pub async fn begin(client: &AdminClient, workers: &'a [Worker], job: &Job) -> anyhow::Result<Self> {
        let (name, mut collecting) = (unique_name(), JoinSet::new());
        let job = Job { one_by_one: true, dry_run: true, name: None, ..job.clone() };
        for worker in workers {
            let mut answers = client.ask(worker, Ask::Job(Scope::Passing(name.clone()), job.clone())).await?;
            // The first answer says that the worker is watching.
            answers.try_next().await?;
            let sightings = answers.try_filter_map(async |answer| match answer {
                Answer::Sighting(entry, cause) => Ok(Some((entry, cause))),
                _ => Ok(None),
            });
            collecting.spawn(sightings.try_collect());
        }
        Ok(Self { workers, name, collecting })
    }

    pub async fn end(mut self, client: &AdminClient) -> anyhow::Result<Sightings> {
        for worker in self.workers {
            client.all(worker, Ask::Stop(self.name.clone())).await?;
        }
        let mut all = Vec::new();
        while let Some(sightings) = self.collecting.join_next().await {
            all.extend(sightings??);
        }
        Ok(all)
    }
}

#[derive(Default)]
pub struct Sighted {
    handles: HashSet<Handle>,
    /// Of the messages that their source calls by a number. Only the ID shows that a worker's is the same.
    numbered: HashSet<String>,
    ids: HashSet<String>,
    /// Those of earlier looks. A message that has moved since then may have another number.
    earlier_ids: HashSet<String>,
}

impl Sighted {
    pub fn is_new(&mut self, entry: &Entry, at_source: bool) -> bool {
        if at_source && !entry.handle.is_of_content() {
            self.numbered.insert(entry.id.clone());
            if self.earlier_ids.contains(&entry.id) {
                return false;
            }
        }
        self.ids.insert(entry.id.clone());
        (at_source || !self.numbered.contains(&entry.id)) && self.handles.insert(entry.handle)
    }

    pub fn look_again(&mut self) {
        self.earlier_ids.extend(self.ids.drain());
    }
}
