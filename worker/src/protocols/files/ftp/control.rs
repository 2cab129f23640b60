//! An FTP control connection, and the passive data connections that it opens.

use std::io::ErrorKind;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use weir_engine::spec::join_path;

use super::reply::Reply;
use crate::{
    net::{Address, Dialer, Stage, Stream},
    protocols::{
        files::{FileConnector, names},
        remote::{RemoteFault, Security, if_there, in_time},
    },
};

/// Each stretch of this length has its own deadline.
const STRETCH: usize = 64 << 10;

pub struct Control {
    stream: BufReader<Box<dyn Stream>>,
    dialer: Dialer,
    address: Address,
    secure: bool,
    /// Until the server refuses EPSV.
    extended: bool,
    home: String,
}

impl Control {
    pub async fn connect(login: &FileConnector) -> Result<Self, RemoteFault> {
        let (dialer, to, security) = (login.dialer(), &login.address, login.security);
        let stream = BufReader::new(dialer.connect(to, security == Security::Implicit).await?);
        let secure = security != Security::None;
        let mut ftp = Self { stream, dialer, address: to.clone(), secure, extended: true, home: "/".to_owned() };
        let greeting = ftp.reply().await.and_then(Reply::accepted);
        greeting.map_err(|fault| fault.during(Stage::Tcp, format_args!("FTP with {to}")))?;
        if security == Security::Upgrade {
            let answer =
                ftp.ask("AUTH TLS").await.map_err(|fault| fault.during(Stage::Tls, format_args!("TLS with {to}")))?;
            if answer.code != 234 {
                let cause = format!("{to} offers no TLS; ftp+insecure:// would send the password in the clear");
                return Err(RemoteFault::at(Stage::Tls, cause));
            }
            ftp.stream = BufReader::new(ftp.dialer.secure(ftp.stream.into_inner(), to).await?);
        }
        match ftp.log_in(login.secrets.username_and_password(login.secret_name())?).await {
            Ok(true) => Ok(ftp),
            Ok(false) => Err(login.refused()),
            Err(fault) => Err(fault.during(Stage::Login, format_args!("logging in to {to}"))),
        }
    }

    async fn log_in(&mut self, (username, password): (String, String)) -> Result<bool, RemoteFault> {
        let mut answer = self.ask(&format!("USER {username}")).await?;
        if answer.code == 331 {
            answer = self.ask(&format!("PASS {password}")).await?;
        }
        if answer.code == 530 {
            return Ok(false);
        }
        answer.accepted()?;
        let protection: &[&str] = if self.secure { &["PBSZ 0", "PROT P"] } else { &[] };
        for command in protection.iter().chain(&["TYPE I"]) {
            self.ask(command).await?.accepted()?;
        }
        // Servers that do not know this use UTF-8 anyway.
        self.ask("OPTS UTF8 ON").await?;
        self.home = self.ask("PWD").await?.path().unwrap_or_else(|| "/".to_owned());
        Ok(true)
    }

    /// A command on a path. It fails unless the server accepts it.
    pub async fn on(&mut self, verb: &str, path: &str) -> Result<Reply, RemoteFault> {
        self.ask(&self.command(verb, path)).await?.accepted()
    }

    /// The names in a folder, files or not.
    pub async fn names(&mut self, folder: &str) -> Result<Vec<String>, RemoteFault> {
        const LONGEST_LISTING: usize = 16 << 20;
        // NLST of a path would take it for a pattern, and a missing folder for an empty one.
        self.on("CWD", folder).await?;
        // Some servers answer that an empty folder has no such file.
        let listing = if_there(self.download("NLST", 0, LONGEST_LISTING).await)?.unwrap_or_default();
        let whole_lines = listing.split_inclusive(|byte| *byte == b'\n');
        let whole_lines = whole_lines.filter(|line| line.ends_with(b"\n") || listing.len() < LONGEST_LISTING);
        let name = |line| {
            Some(
                names::from_bytes(<[u8]>::rsplit(line, |byte| *byte == b'/').next()?)
                    .trim_end_matches(['\r', '\n'])
                    .into(),
            )
        };
        Ok(whole_lines.filter_map(name).collect())
    }

    pub async fn read(&mut self, path: &str, offset: u64, length: usize) -> Result<Vec<u8>, RemoteFault> {
        self.download(&self.command("RETR", path), offset, length).await
    }

    pub async fn write(&mut self, path: &str, content: &[u8]) -> Result<(), RemoteFault> {
        let mut data = self.transfer(&self.command("STOR", path), 0).await?;
        let sent = async {
            for stretch in content.chunks(STRETCH) {
                in_time(data.write_all(stretch)).await?;
            }
            in_time(data.shutdown()).await
        }
        .await;
        if sent.is_ok() {
            // Closing with TLS tickets unread would reset the connection, and the server would lose the end.
            let _ = in_time(data.read(&mut [0])).await;
        }
        drop(data);
        self.reply().await?.accepted().and(sent)
    }

    async fn download(&mut self, command: &str, offset: u64, length: usize) -> Result<Vec<u8>, RemoteFault> {
        let mut data = self.transfer(command, offset).await?.take(length as u64 + 1);
        let mut content = Vec::new();
        loop {
            content.reserve(STRETCH.min(length + 1 - content.len()));
            // Not every server ends TLS properly. Its reply says whether all was sent.
            let stretch = async {
                let read = data.read_buf(&mut content).await;
                read.or_else(|error| if error.kind() == ErrorKind::UnexpectedEof { Ok(0) } else { Err(error) })
            };
            if in_time(stretch).await? == 0 {
                break;
            }
        }
        let cut_short = content.len() > length;
        if !cut_short {
            let _ = in_time(data.get_mut().shutdown()).await;
        }
        drop(data);
        let reply = self.reply().await?;
        content.truncate(length);
        if cut_short { Ok(content) } else { reply.accepted().map(|_| content) }
    }

    /// A data connection whose command the server has accepted. One more reply follows when it is closed.
    async fn transfer(&mut self, command: &str, offset: u64) -> Result<Box<dyn Stream>, RemoteFault> {
        let mut offer = self.ask(if self.extended { "EPSV" } else { "PASV" }).await?;
        if offer.code >= 500 && std::mem::take(&mut self.extended) {
            offer = self.ask("PASV").await?;
        }
        let port = offer.accepted()?.port().ok_or_else(|| RemoteFault::broken("the server names no port for data"))?;
        let data = self.dialer.connect(&Address { port, ..self.address.clone() }, false).await?;
        if offset > 0 {
            self.ask(&format!("REST {offset}")).await?.accepted()?;
        }
        self.ask(command).await?.accepted()?;
        if self.secure { Ok(self.dialer.secure(data, &self.address).await?) } else { Ok(data) }
    }

    fn command(&self, verb: &str, path: &str) -> String {
        format!("{verb} {}", join_path(&self.home, path))
    }

    async fn ask(&mut self, command: &str) -> Result<Reply, RemoteFault> {
        if command.contains(['\r', '\n', '\0']) {
            return Err(RemoteFault::refused("FTP cannot send a line break in a name or a password"));
        }
        in_time(self.stream.write_all(&names::to_bytes(&format!("{command}\r\n")))).await?;
        in_time(self.stream.flush()).await?;
        self.reply().await
    }

    async fn reply(&mut self) -> Result<Reply, RemoteFault> {
        in_time(Reply::read(&mut self.stream)).await
    }
}
