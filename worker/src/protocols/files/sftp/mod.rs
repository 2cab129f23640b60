//! SFTP. Requests from any number of messages share the connection.

mod host_keys;
mod sftp_names;
mod ssh;

use futures::{StreamExt, TryStreamExt, stream};
use russh_sftp::{
    client::{Config, RawSftpSession, error::Error},
    extensions::FSYNC,
    protocol::{FileAttributes, OpenFlags, Packet, StatusCode},
};
use tokio_util::sync::CancellationToken;

use self::{
    sftp_names::{POSIX_RENAME, respelt},
    ssh::Ssh,
};
use super::{Answer, FileConnector, Session, Stat, Wanted, names};
use crate::{
    net::Stage,
    protocols::remote::{DEADLINE, RemoteFault, in_time},
};

/// The most that every server takes in one request.
const BLOCK: usize = 32 << 10;
/// Requests under way for each transfer, so that a distant server is not waited for after each.
const AHEAD: usize = 16;
const LOST: &str = "the connection was lost";

pub struct Sftp {
    sftp: RawSftpSession,
    syncs: bool,
    replaces: bool,
    closed: CancellationToken,
    /// Dropping it closes the connection.
    _ssh: Ssh,
}

impl From<Error> for RemoteFault {
    fn from(error: Error) -> Self {
        match error {
            Error::Status(status) => match status.status_code {
                StatusCode::NoSuchFile => Self::missing("no such file or folder"),
                StatusCode::PermissionDenied => Self::refused("permission denied"),
                StatusCode::Failure => Self::refused("the server refused, with no reason; its disk may be full"),
                other => Self::refused(format_args!("the server answered {other}")),
            }
            .saying(&status.error_message),
            Error::Timeout => Self::broken(format_args!("no answer in {}s", DEADLINE.as_secs())),
            _ => Self::broken(LOST),
        }
    }
}

/// `None` at the end of a file or a listing.
fn unless_ended<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Status(status)) if status.status_code == StatusCode::Eof => Ok(None),
        other => other.map(Some),
    }
}

/// Some servers name no type for a plain file.
fn is_plain(attributes: &FileAttributes) -> bool {
    attributes.file_type().is_file() || attributes.permissions.unwrap_or(0) <= 0o7777
}

fn stat(attributes: &FileAttributes) -> Stat {
    Stat { size: attributes.len(), modified: attributes.mtime.map(i64::from) }
}

impl Sftp {
    pub async fn connect(login: &FileConnector) -> Result<Self, RemoteFault> {
        let closed = CancellationToken::new();
        let ssh = ssh::connect(login, closed.clone()).await?;
        let start = async {
            let channel = ssh.channel_open_session().await?;
            channel.request_subsystem(true, "sftp").await?;
            let config = Config { request_timeout_secs: DEADLINE.as_secs(), ..Config::default() };
            let sftp = RawSftpSession::new_with_config(respelt(channel.into_stream()), config);
            Ok::<_, RemoteFault>((sftp.init().await?.extensions, sftp))
        };
        let (extensions, sftp) = in_time(start)
            .await
            .map_err(|fault| fault.during(Stage::Login, format_args!("starting SFTP on {}", login.address)))?;
        Ok(Self {
            sftp,
            syncs: extensions.contains_key(FSYNC),
            replaces: extensions.contains_key(POSIX_RENAME),
            closed,
            _ssh: ssh,
        })
    }

    /// The library would let a request that is under way wait out its deadline.
    fn while_open<'a, T>(&'a self, work: impl Future<Output = Result<T, RemoteFault>> + Send + 'a) -> Answer<'a, T> {
        Box::pin(async {
            self.closed.run_until_cancelled(work).await.unwrap_or_else(|| Err(RemoteFault::broken(LOST)))
        })
    }

    /// A server may answer with less than it was asked for, before the end too.
    async fn block(&self, handle: &str, offset: u64, length: usize) -> Result<Vec<u8>, Error> {
        let mut block = Vec::new();
        while block.len() < length {
            let read = self.sftp.read(handle, offset + block.len() as u64, (length - block.len()) as u32).await;
            let Some(more) = unless_ended(read)?.filter(|more| !more.data.is_empty()) else { break };
            block.extend_from_slice(&more.data);
        }
        Ok(block)
    }

    /// Closes the handle whatever came of its use. A full disk may show only then.
    async fn close<T>(&self, handle: &str, result: Result<T, Error>) -> Result<T, RemoteFault> {
        if matches!(result, Ok(_) | Err(Error::Status(_))) {
            let closed = self.sftp.close(handle).await;
            return Ok(result.and_then(|done| closed.map(|_| done))?);
        }
        Ok(result?)
    }
}

impl Session for Sftp {
    fn list<'a>(&'a self, folder: &'a str, wanted: Wanted<'a>) -> Answer<'a, Vec<(String, Stat)>> {
        self.while_open(async move {
            let handle = &*self.sftp.opendir(folder).await?.handle;
            let listing = async {
                let mut files = Vec::new();
                while let Some(names) = unless_ended(self.sftp.readdir(handle).await)? {
                    let plain = names.files.into_iter().filter(|file| is_plain(&file.attrs));
                    let named = plain.filter(|file| !file.filename.contains('/') && wanted(&file.filename));
                    files.extend(named.map(|file| (file.filename, stat(&file.attrs))));
                }
                Ok(files)
            };
            self.close(handle, listing.await).await
        })
    }

    fn stat<'a>(&'a self, path: &'a str) -> Answer<'a, Stat> {
        self.while_open(async move { Ok(stat(&self.sftp.lstat(path).await?.attrs)) })
    }

    fn read<'a>(&'a self, path: &'a str, offset: u64, length: usize) -> Answer<'a, Vec<u8>> {
        self.while_open(async move {
            let handle = &*self.sftp.open(path, OpenFlags::READ, FileAttributes::empty()).await?.handle;
            let blocks = stream::iter((0..length).step_by(BLOCK))
                .map(|start| self.block(handle, offset + start as u64, BLOCK.min(length - start)));
            let content = blocks.buffered(AHEAD).try_fold(Vec::with_capacity(length), |mut content, block| {
                content.extend_from_slice(&block);
                std::future::ready(Ok(content))
            });
            self.close(handle, content.await).await
        })
    }

    fn write<'a>(&'a self, path: &'a str, content: &'a [u8]) -> Answer<'a, ()> {
        self.while_open(async move {
            let flags = OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::TRUNCATE;
            let handle = &*self.sftp.open(path, flags, FileAttributes::empty()).await?.handle;
            let writing = async {
                let blocks = stream::iter((0..content.len()).step_by(BLOCK)).map(|start| {
                    self.sftp.write(handle, start as u64, content[start..content.len().min(start + BLOCK)].to_vec())
                });
                blocks.buffered(AHEAD).try_for_each(|_| std::future::ready(Ok(()))).await?;
                if self.syncs {
                    self.sftp.fsync(handle).await?;
                }
                Ok(())
            };
            self.close(handle, writing.await).await
        })
    }

    fn rename<'a>(&'a self, from: &'a str, to: &'a str) -> Answer<'a, ()> {
        self.while_open(async move { Ok(self.sftp.rename(from, to).await.map(drop)?) })
    }

    fn replace<'a>(&'a self, from: &'a str, to: &'a str) -> Answer<'a, ()> {
        if !self.replaces {
            return self.rename(from, to);
        }
        self.while_open(async move {
            let paths = [from, to].map(|path| [&(path.len() as u32).to_be_bytes(), path.as_bytes()].concat());
            match self.sftp.extended(POSIX_RENAME, paths.concat()).await? {
                Packet::Status(status) if status.status_code == StatusCode::Ok => Ok(()),
                Packet::Status(status) => Err(Error::Status(status).into()),
                _ => Err(Error::UnexpectedPacket.into()),
            }
        })
    }

    fn remove<'a>(&'a self, path: &'a str) -> Answer<'a, ()> {
        self.while_open(async move { Ok(self.sftp.remove(path).await.map(drop)?) })
    }

    fn remove_folder<'a>(&'a self, path: &'a str) -> Answer<'a, ()> {
        self.while_open(async move { Ok(self.sftp.rmdir(path).await.map(drop)?) })
    }

    fn make_folder<'a>(&'a self, path: &'a str) -> Answer<'a, ()> {
        self.while_open(async move { Ok(self.sftp.mkdir(path, FileAttributes::empty()).await.map(drop)?) })
    }
}
