//! A folder as a source.

use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use tokio::sync::Mutex;
use weir_engine::{
    message::Message,
    spec::{FileSource, POLL_INTERVAL, join_path, url_path},
};

use super::{FileConnector, Server, Session, Stat, names::readable};
use crate::{
    Flow, Secrets,
    digest::digest,
    protocols::{
        polling::{Inbox, Item, PolledSpec, Polling, Report},
        remote::{RemoteFault, if_there},
    },
};

const NOTES: &str = ".weir";
pub const REPORT: &str = ".error.json";
/// Leaves room for a time and [`REPORT`] in the 255 bytes that most file systems allow.
const LONGEST_STEM: usize = 200;
const LONGEST_NOTE: usize = 64 << 10;
const MOST_NAMES_TRIED: usize = 1000;
const CONTENT_TYPES: [(&str, &str); 5] = [
    ("csv", "text/csv"),
    ("json", "application/json"),
    ("pdf", "application/pdf"),
    ("txt", "text/plain"),
    ("xml", "application/xml"),
];

pub struct Folder {
    pub(super) server: Server,
    pub(super) spec: FileSource,
    pub(super) path: String,
    /// Holds one file for each note.
    notes: String,
    naming: [Mutex<()>; 64],
}

impl Folder {
    pub fn new(spec: &FileSource, secrets: &Secrets) -> Self {
        Self {
            server: Server::new(FileConnector::new(spec.endpoint(), spec.known_hosts.as_deref(), secrets)),
            spec: spec.clone(),
            path: url_path(&spec.url),
            notes: join_path(&spec.error_folder(), NOTES),
            naming: std::array::from_fn(|_| Mutex::default()),
        }
    }

    pub(super) fn path_of(&self, item: &Item) -> String {
        join_path(item.aside.as_ref().map_or(&self.path, |aside| &aside.folder), &item.name)
    }

    /// A replayed file and a new one may want the same name at once, so files with one stem take turns.
    pub(super) fn naming(&self, name: &str) -> &Mutex<()> {
        let stem = name.split('.').next().unwrap_or_default().to_lowercase();
        &self.naming[usize::from(digest([stem])[0]) % self.naming.len()]
    }

    /// None if the folder is missing.
    pub(super) async fn files_in(&self, folder: &str) -> Result<Vec<(String, Stat)>, RemoteFault> {
        let work = |session: Arc<dyn Session>| async move { if_there(session.list(folder, &|_| true).await) };
        Ok(self.server.run(&format!("list folder {folder}"), work).await?.unwrap_or_default())
    }

    async fn names_in(&self, folder: &str) -> Result<Vec<String>, RemoteFault> {
        Ok(self.files_in(folder).await?.into_iter().map(|(name, _)| name).collect())
    }

    /// A file that was written again under the same name is another item, and has not been run.
    pub(super) async fn is_unchanged(&self, session: &dyn Session, item: &Item) -> Result<bool, RemoteFault> {
        let listed = Stat { size: item.size, modified: item.version };
        Ok(if_there(session.stat(&self.path_of(item)).await)? == Some(listed))
    }

    async fn move_to(&self, folder: &str, item: &Item, report: Option<&Report>) -> Result<(), RemoteFault> {
        let (from, _naming) = (&self.path_of(item), self.naming(&item.name).lock().await);
        let work = |session: Arc<dyn Session>| async move {
            if !self.is_unchanged(&*session, item).await? {
                return Ok(());
            }
            let to = free_path(&*session, folder, &item.name, report).await?;
            if let Some(report) = report.map(Report::to_json) {
                let beside = format!("{to}{REPORT}");
                session.in_folder(&self.path, folder, || session.write(&beside, report.as_bytes())).await?;
            }
            session.in_folder(&self.path, folder, || session.rename(from, &to)).await
        };
        self.server.run(&format!("move {} to {folder}", readable(&item.name)), work).await
    }
}

/// The name in `folder`, or else that name with the time in it. With a report, the name for that is free too.
pub(super) async fn free_path(
    session: &dyn Session,
    folder: &str,
    name: &str,
    report: Option<&Report>,
) -> Result<String, RemoteFault> {
    let dot = name.rfind('.').filter(|dot| *dot > 0 && name.len() - dot <= 10);
    let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
    let (stem, now) =
        (&stem[..stem.floor_char_boundary(LONGEST_STEM)], Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string());
    for number in 0..MOST_NAMES_TRIED {
        let name = match number {
            0 => format!("{stem}{extension}"),
            1 => format!("{stem}.{now}{extension}"),
            _ => format!("{stem}.{now}-{number}{extension}"),
        };
        let path = join_path(folder, &name);
        if if_there(session.stat(&path).await)?.is_none() && !reports_another(session, &path, report).await? {
            return Ok(path);
        }
    }
    Err(RemoteFault::refused("no name is free there"))
}

/// The item's own report, from a move that did not finish, may be written again.
async fn reports_another(session: &dyn Session, path: &str, own: Option<&Report>) -> Result<bool, RemoteFault> {
    let Some(own) = own else { return Ok(false) };
    let report = if_there(session.read(&format!("{path}{REPORT}"), 0, 4096).await)?.unwrap_or_default();
    Ok(!report.is_empty() && !String::from_utf8_lossy(&report).contains(&own.id))
}

impl Inbox for Folder {
    async fn list(&self) -> Result<Vec<Item>, RemoteFault> {
        let wanted = &|name: &str| self.spec.takes(&readable(name));
        let work = |session: Arc<dyn Session>| async move { session.list(&self.path, wanted).await };
        let mut files = self.server.run(&format!("list folder {}", self.path), work).await?;
        files.sort_by(|(name, stat), (other, others)| (stat.modified, name).cmp(&(others.modified, other)));
        let place = [self.spec.url.as_str(), &self.spec.secret_name];
        Ok(files.into_iter().map(|(name, stat)| Item::new(place, name, stat.size, stat.modified)).collect())
    }

    async fn read(&self, item: &Item, offset: u64, length: usize) -> Result<Bytes, RemoteFault> {
        let length = length.min(usize::try_from(item.size.saturating_sub(offset)).unwrap_or(usize::MAX));
        let work = |session: Arc<dyn Session>| async move {
            let content = if length > 0 { session.read(&self.path_of(item), offset, length).await } else { Ok(vec![]) };
            match (if_there(content)?, self.is_unchanged(&*session, item).await?) {
                (_, false) => Err(RemoteFault::missing("it has changed or gone")),
                (Some(content), true) if content.len() == length => Ok(content.into()),
                (Some(_), true) => Err(RemoteFault::refused("the server sent less than the file's size")),
                (None, true) => Err(RemoteFault::refused("permission denied")),
            }
        };
        self.server.run(&format!("read {}", readable(&item.name)), work).await
    }

    fn message(&self, item: &Item, content: Bytes) -> Result<Message, String> {
        let mut message = Message::new(content);
        message.set_application_header("FileName", readable(&item.name));
        message.set_application_header("FileSize", item.size.cast_signed());
        if let Some(modified) = item.version.and_then(|seconds| Timestamp::from_second(seconds).ok()) {
            message.set_application_header("FileModified", modified.to_string());
        }
        let extension = item.name.rsplit_once('.').unwrap_or_default().1;
        if let Some((_, content_type)) = CONTENT_TYPES.iter().find(|(known, _)| known.eq_ignore_ascii_case(extension)) {
            message.set_header("Content-Type", *content_type).map_err(|error| error.to_string())?;
        }
        Ok(message)
    }

    fn body(&self, content: Bytes) -> Bytes {
        content
    }

    fn describe(&self, item: &Item) -> String {
        format!("file {}", readable(&self.path_of(item)))
    }

    async fn finish(&self, item: &Item) -> Result<(), RemoteFault> {
        let Some(archive) = self.spec.archive_folder() else { return self.delete(item).await };
        self.move_to(&archive, item, None).await?;
        self.remove_report(item).await
    }

    async fn delete(&self, item: &Item) -> Result<(), RemoteFault> {
        let work = |session: Arc<dyn Session>| async move {
            if self.is_unchanged(&*session, item).await? { session.remove(&self.path_of(item)).await } else { Ok(()) }
        };
        self.server.run(&format!("delete {}", readable(&item.name)), work).await?;
        self.remove_report(item).await
    }

    async fn set_aside(&self, item: &Item, _: &Message, report: &Report) -> Result<(), RemoteFault> {
        match item.aside {
            Some(_) => self.replace_report(item, report).await,
            None => self.move_to(&self.spec.error_folder(), item, Some(report)).await,
        }
    }

    async fn exhausted(&self, folder: &str) -> Result<Vec<Item>, RemoteFault> {
        self.exhausted_files(folder).await
    }

    async fn add(&self, message: &Message, report: &Report) -> Result<Item, RemoteFault> {
        self.add_file(&message.body(), report).await
    }

    async fn left_in(&self, error_folder: &str) -> Result<(Vec<String>, usize), RemoteFault> {
        let exhausted = self.names_in(error_folder).await?.iter().filter(|name| !name.ends_with(REPORT)).count();
        Ok((self.names_in(&join_path(error_folder, NOTES)).await?, exhausted))
    }

    async fn notes(&self) -> Result<Vec<String>, RemoteFault> {
        self.names_in(&self.notes).await
    }

    async fn has_note(&self, note: &str) -> Result<bool, RemoteFault> {
        let path = &join_path(&self.notes, note);
        let work = |session: Arc<dyn Session>| async move { Ok(if_there(session.stat(path).await)?.is_some()) };
        self.server.run(&format!("look in folder {}", self.notes), work).await
    }

    async fn read_note(&self, note: &str) -> Result<Vec<u8>, RemoteFault> {
        let path = &join_path(&self.notes, note);
        let work = |session: Arc<dyn Session>| async move { session.read(path, 0, LONGEST_NOTE).await };
        self.server.run(&format!("read in folder {}", self.notes), work).await
    }

    async fn add_note(&self, note: &str, content: Option<String>) -> Result<(), RemoteFault> {
        let (path, content) = (&join_path(&self.notes, note), &content.unwrap_or_default());
        let work = |session: Arc<dyn Session>| async move {
            session.in_folder(&self.path, &self.notes, || session.write(path, content.as_bytes())).await
        };
        self.server.run(&format!("write to folder {}", self.notes), work).await
    }

    async fn remove_note(&self, note: &str) -> Result<(), RemoteFault> {
        let path = &join_path(&self.notes, note);
        let work = |session: Arc<dyn Session>| async move { if_there(session.remove(path).await).map(drop) };
        self.server.run(&format!("delete in folder {}", self.notes), work).await
    }
}

impl PolledSpec for FileSource {
    type Inbox = Folder;

    fn inbox(&self, secrets: &Secrets) -> Folder {
        Folder::new(self, secrets)
    }

    fn polling(&self, flow: &Flow) -> Polling {
        Polling {
            url: self.url.clone(),
            proxy: self.proxy.clone(),
            interval: self.interval.unwrap_or(POLL_INTERVAL).0,
            min_age: self.min_age().0,
            streams: flow.program.streams_body(),
        }
    }
}
