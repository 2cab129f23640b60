//! Uploads. A file appears under its name only once it is whole, and uploading it again changes nothing.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use tokio::sync::{Mutex, OnceCell};
use weir_engine::{
    failure::Failure,
    plan::Plan,
    program::calls::{Request, StepRef},
    spec::{FileStep, join_path, url_path},
};

use super::{FileConnector, Server, Session};
use crate::{
    Backoff, Flow, Settings,
    admin::Ping,
    digest::{digest, hex},
    protocols::{
        CallResult, Target,
        remote::{self, Connector, RemoteFault, if_there},
    },
};

/// A lock is held for two commands, so one that stays this long was left by a worker that died.
const LOCK_ABANDONED_AFTER: Duration = Duration::from_secs(15);

pub struct FolderTarget {
    spec: FileStep,
    server: Server,
    folder: String,
    /// Keeps this step's temporary files apart from those of other steps and workers.
    writer: String,
    /// Uploads to one name take turns. A name's digest picks its lock.
    locks: [Mutex<()>; 64],
    can_lock: OnceCell<bool>,
}

#[async_trait]
impl Target for FolderTarget {
    async fn call(&self, _: &Flow, _: &StepRef, request: Request<'_>) -> CallResult {
        let Request::Upload { name, message } = request else { unreachable!("not an sftp or ftp step") };
        let content = &message.body();
        let mark = digest([self.writer.as_str(), name]);
        let _turn = self.locks[usize::from(mark[0]) % self.locks.len()].lock().await;
        let path = &join_path(&self.folder, name);
        let draft = &join_path(path, &format!("../.weir-{}.part", hex(&mark[..8])));
        let work = |session: Arc<dyn Session>| async move { self.upload(&*session, draft, path, content).await };
        // The name may be made of the message's content, so no error quotes it.
        if self.server.run(&format!("upload to folder {}", self.folder), work).await? {
            return Ok(None);
        }
        Err(Failure::ordinary(format!(
            "folder {} on {} has another file of that name; make fileName unique, or set overwrite: true",
            self.folder,
            self.server.connector.address()
        )))
    }

    async fn ping(&self) -> Option<Ping> {
        let (folder, what) = (&self.folder, format!("list folder {}", self.folder));
        let listed = self.server.run(&what, |session| async move { session.list(folder, &|_| false).await }).await;
        Some(remote::ping(&self.spec.url, self.spec.proxy.as_ref(), listed.map(|_| "it can be listed".to_owned())))
    }
}

impl FolderTarget {
    pub fn new(spec: &FileStep, index: usize, plan: &Plan, settings: &Settings) -> Self {
        Self {
            spec: spec.clone(),
            server: Server::new(FileConnector::new(spec.endpoint(), spec.known_hosts.as_deref(), &settings.secrets)),
            folder: url_path(&spec.url),
            writer: format!("{}/{}/{index}/{}", plan.namespace, plan.name, settings.worker),
            locks: std::array::from_fn(|_| Mutex::default()),
            can_lock: OnceCell::new(),
        }
    }

    /// False if another file is in the way.
    async fn upload(
        &self,
        session: &(dyn Session + 'static),
        draft: &str,
        path: &str,
        content: &[u8],
    ) -> Result<bool, RemoteFault> {
        let existing = size_of(session, path).await?;
        if let Some(size) = existing.filter(|_| !self.spec.overwrite) {
            // A worker that was killed just after its rename has left the lock.
            let _ = session.remove_folder(&lock_for(path)).await;
            return holds(session, path, size, content).await;
        }
        let placed = async {
            session.in_folder(&self.folder, &join_path(path, ".."), || session.write(draft, content)).await?;
            if !self.spec.overwrite {
                return self.rename_if_free(session, draft, path).await;
            }
            match session.replace(draft, path).await {
                Err(fault) if !fault.is_down() && existing.is_some() => {
                    session.remove(path).await?;
                    session.rename(draft, path).await.map(|()| None)
                }
                replaced => replaced.map(|()| None),
            }
        };
        let in_the_way = placed.await;
        if in_the_way.as_ref().map_or_else(|fault| !fault.is_down(), Option::is_some) {
            let _ = session.remove(draft).await;
        }
        match in_the_way? {
            Some(size) => holds(session, path, size, content).await,
            None => Ok(true),
        }
    }

    /// Gives the size of a file that is in the way. FTP's rename replaces it, and so does that of many SFTP servers.
    async fn rename_if_free(&self, session: &dyn Session, draft: &str, path: &str) -> Result<Option<u64>, RemoteFault> {
        let lock = lock_for(path);
        let locked = self.lock(session, &lock, &format!("{draft}.lock")).await?;
        let renamed = match size_of(session, path).await? {
            None => session.rename(draft, path).await.map(|()| None),
            size => Ok(size),
        };
        if locked {
            let _ = session.remove_folder(&lock).await;
        }
        renamed
    }

    /// The lock is a folder, since making one is the only thing that every server refuses if it exists.
    /// False if this login cannot make and remove folders, which shows at `trial`.
    async fn lock(&self, session: &dyn Session, lock: &str, trial: &str) -> Result<bool, RemoteFault> {
        let can_lock = || async {
            succeeds(session.make_folder(trial).await)?;
            succeeds(session.remove_folder(trial).await)
        };
        if !*self.can_lock.get_or_try_init(can_lock).await? {
            return Ok(false);
        }
        let (mut since, mut backoff) = (Instant::now(), Backoff::default());
        while !succeeds(session.make_folder(lock).await)? {
            if !can_lock().await? {
                return Ok(false);
            }
            if since.elapsed() > LOCK_ABANDONED_AFTER {
                if !succeeds(session.remove_folder(lock).await)? {
                    return Err(RemoteFault::refused("an abandoned .weir-*.lock folder cannot be removed"));
                }
                since = Instant::now();
            }
            tokio::time::sleep(backoff.next_pause().min(Duration::from_secs(1))).await;
        }
        Ok(true)
    }
}

fn lock_for(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or_default().to_lowercase();
    join_path(path, &format!("../.weir-{}.lock", hex(&digest([name])[..8])))
}

/// Fails only if the connection does.
fn succeeds(result: Result<(), RemoteFault>) -> Result<bool, RemoteFault> {
    result.map(|()| true).or_else(|fault| if fault.is_down() { Err(fault) } else { Ok(false) })
}

/// `None` also in a drop box that lets nobody look.
async fn size_of(session: &dyn Session, path: &str) -> Result<Option<u64>, RemoteFault> {
    match session.stat(path).await {
        Err(fault) if fault.is_down() => Err(fault),
        found => Ok(found.ok().map(|stat| stat.size)),
    }
}

async fn holds(session: &dyn Session, path: &str, size: u64, content: &[u8]) -> Result<bool, RemoteFault> {
    let same_size = size == content.len() as u64;
    Ok(same_size && if_there(session.read(path, 0, content.len()).await)?.is_some_and(|it| it == content))
}
