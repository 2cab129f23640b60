//! SFTP and FTP servers, behind one interface.

mod errors;
mod ftp;
pub mod names;
mod sftp;
mod source;
mod target;

use std::sync::Arc;

use futures::future::BoxFuture;
pub use target::FolderTarget;
use weir_engine::spec::Endpoint;

use super::remote::{Connector, KeptConnection, RemoteFault, RemoteFaultKind, Security, endpoint};
use crate::{
    Secrets,
    net::{Address, Dialer, Stage},
};

pub type Answer<'a, T> = BoxFuture<'a, Result<T, RemoteFault>>;
/// Which names a listing should hold.
pub type Wanted<'a> = &'a (dyn Fn(&str) -> bool + Sync);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    pub size: u64,
    /// Seconds since 1970, if the server says.
    pub modified: Option<i64>,
}

/// A connection. Its paths are spelt as in [`names`], and relative ones start at the user's home.
pub trait Session: Send + Sync {
    /// The plain files in a folder.
    fn list<'a>(&'a self, folder: &'a str, wanted: Wanted<'a>) -> Answer<'a, Vec<(String, Stat)>>;

    fn stat<'a>(&'a self, path: &'a str) -> Answer<'a, Stat>;

    /// Fewer than `length` bytes only at the end of the file.
    fn read<'a>(&'a self, path: &'a str, offset: u64, length: usize) -> Answer<'a, Vec<u8>>;

    fn write<'a>(&'a self, path: &'a str, content: &'a [u8]) -> Answer<'a, ()>;

    /// Some servers replace a file at `to`, and others refuse.
    fn rename<'a>(&'a self, from: &'a str, to: &'a str) -> Answer<'a, ()>;

    /// Renames over a file in one step, where the server can.
    fn replace<'a>(&'a self, from: &'a str, to: &'a str) -> Answer<'a, ()> {
        self.rename(from, to)
    }

    fn remove<'a>(&'a self, path: &'a str) -> Answer<'a, ()>;

    fn make_folder<'a>(&'a self, path: &'a str) -> Answer<'a, ()>;

    fn remove_folder<'a>(&'a self, path: &'a str) -> Answer<'a, ()>;
}

impl dyn Session {
    /// Does `work`, and if the server refuses, makes the folders from `base` down to `folder` and does it again.
    pub async fn in_folder<'a>(
        &self,
        base: &str,
        folder: &str,
        work: impl Fn() -> Answer<'a, ()>,
    ) -> Result<(), RemoteFault> {
        match work().await {
            Err(fault) if !fault.is_down() => {}
            ended => return ended,
        }
        let ends = folder.match_indices('/').map(|(end, _)| end).chain([folder.len()]);
        let mut refusal = None;
        for path in ends.map(|end| &folder[..end]).filter(|path| !format!("{base}/").starts_with(&format!("{path}/"))) {
            // Servers do not tell a folder that exists from one that they refuse to make.
            refusal = self.make_folder(path).await.err();
        }
        work().await.map_err(|fault| match refusal {
            Some(refusal) if fault.kind == RemoteFaultKind::Missing => {
                RemoteFault::refused(format_args!("folder {folder} cannot be made: {}", refusal.cause))
            }
            _ => fault,
        })
    }
}

pub type Server = KeptConnection<FileConnector>;

pub struct FileConnector {
    endpoint: Endpoint,
    known_hosts: String,
    address: Address,
    security: Security,
    secrets: Secrets,
}

impl FileConnector {
    pub fn new(server: Endpoint, known_hosts: Option<&str>, secrets: &Secrets) -> Self {
        let ((address, security), known_hosts) = (endpoint(&server.url), known_hosts.unwrap_or_default().to_owned());
        Self { endpoint: server, known_hosts, address, security, secrets: secrets.clone() }
    }

    fn secret_name(&self) -> &str {
        self.endpoint.login.user_secret_name().expect("a file server always has a login")
    }

    /// A new one for each connection: FTP servers want data connections to resume that connection's TLS session.
    fn dialer(&self) -> Dialer {
        Dialer::to(&self.endpoint, &self.secrets)
    }

    fn refused(&self) -> RemoteFault {
        let cause = format!("{} refused the credentials in Secret {}", self.address, self.secret_name());
        RemoteFault::at(Stage::Login, cause)
    }
}

impl Connector for FileConnector {
    type Session = dyn Session;

    fn address(&self) -> &Address {
        &self.address
    }

    async fn connect(&self) -> Result<Arc<dyn Session>, RemoteFault> {
        if self.endpoint.url.starts_with("sftp:") {
            Ok(Arc::new(sftp::Sftp::connect(self).await?))
        } else {
            Ok(Arc::new(ftp::connect(self).await?))
        }
    }
}
