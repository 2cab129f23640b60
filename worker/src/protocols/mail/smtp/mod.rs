//! The calls of a flow's `mail` steps: SMTP, on a connection for each mail.

mod mime;
mod refusal;
mod turns;

use std::{
    collections::BTreeMap,
    error::Error,
    fmt, io,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use async_trait::async_trait;
use lettre::{
    Message,
    message::Mailbox,
    transport::smtp::{
        self,
        authentication::Mechanism,
        client::{AsyncSmtpConnection, AsyncTokioStream},
        extension::ClientId,
    },
};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadBuf},
    sync::SemaphorePermit,
    time::{Instant, timeout, timeout_at},
};
use weir_engine::{
    failure::Failure,
    program::calls::{Request, StepRef},
    spec::{Endpoint, MailServer, MailStep, Security},
    text::is_computed,
};

use self::{refusal::TOO_MANY_CONNECTIONS, turns::Turns};
use crate::{
    Flow, Secrets,
    admin::{Identity, Ping},
    net::{self, Address, Credential, Credentials, DialError, Dialer, Stage, Stream},
    protocols::{CallResult, Target},
};

/// All that a server may say before TLS begins.
const LONGEST_PREAMBLE: u64 = 64 << 10;
const TIME_TO_QUIT: Duration = Duration::from_secs(1);

/// Lets the steps that use the same account on the same host share its limit on connections.
#[derive(Default)]
pub struct Accounts(BTreeMap<(String, Option<String>), Arc<Turns>>);

pub struct MailTarget {
    endpoint: Endpoint,
    /// Its domain greets the server in a ping. `None` if a message chooses it.
    sender: Option<lettre::Address>,
    dialer: Dialer,
    address: Address,
    security: Security,
    credentials: Credentials,
    timeout: Duration,
    /// Shared by the steps that use the same account.
    turns: Arc<Turns>,
}

impl Accounts {
    /// `None` if the URL is not valid, which compiling the flow has ruled out.
    pub fn target(&mut self, step: &MailStep, secrets: &Secrets) -> Option<MailTarget> {
        let (server, endpoint) = (MailServer::of(step).ok()?, step.endpoint());
        Some(MailTarget {
            dialer: Dialer::to(&endpoint, secrets),
            address: Address::new(&server.host, server.port),
            security: server.security,
            credentials: Credentials::new(&endpoint, secrets),
            timeout: step.timeout(),
            turns: self.0.entry((server.host, step.secret_name.clone())).or_default().clone(),
            sender: step.from.parse::<Mailbox>().ok().filter(|_| !is_computed(&step.from)).map(|it| it.email),
            endpoint,
        })
    }
}

#[async_trait]
impl Target for MailTarget {
    async fn call(&self, _: &Flow, _: &StepRef, request: Request<'_>) -> CallResult {
        let Request::Mail(mail) = request else { unreachable!("not a mail step") };
        let message = mime::compose(*mail)?;
        let mut sent = self.send(&message, self.turns.next().await).await;
        if sent.as_ref().is_err_and(|refused| refused.code == Some(TOO_MANY_CONNECTIONS)) {
            sent = self.send(&message, self.turns.alone().await).await;
        }
        sent.map(|()| None).map_err(|refused| refused.failure)
    }

    async fn ping(&self) -> Option<Ping> {
        let (Endpoint { url, proxy, .. }, _turn) = (&self.endpoint, self.turns.next().await);
        let is_secure = matches!(self.security, Security::Tls | Security::StartTls);
        let identity = if is_secure { Identity::Certificate } else { Identity::Unchecked };
        let late = |_| Err(Stage::Login.error(format_args!("mail server {} did not answer in time", self.address)));
        let result = timeout(self.timeout, self.log_in_and_quit()).await.unwrap_or_else(late);
        Some(Ping::new(url, proxy.as_ref(), identity, result).ending_at_login())
    }
}

/// A mail that was not sent, with the server's code if it gave one.
struct Unsent {
    failure: Failure,
    code: Option<u16>,
}

impl<E: Into<Failure>> From<E> for Unsent {
    fn from(failure: E) -> Self {
        Self { failure: failure.into(), code: None }
    }
}

impl MailTarget {
    async fn send(&self, message: &Message, _turn: SemaphorePermit<'_>) -> Result<(), Unsent> {
        let (envelope, deadline) = (message.envelope(), Instant::now() + self.timeout);
        let late = || format!("mail server {} did not answer in time", self.address);
        let connecting = self.connect(envelope.from().expect("a composed mail has a sender"));
        let mut connection = timeout_at(deadline, connecting).await.map_err(|_| Failure::outage(late()))??;
        let sent = timeout_at(deadline, connection.send(envelope, &message.formatted())).await;
        sent.map_err(|_| Failure::doubtful(late()))?.map_err(|error| self.unsent("the mail", &error))?;
        let _ = timeout(TIME_TO_QUIT, connection.quit()).await;
        Ok(())
    }

    async fn log_in_and_quit(&self) -> Result<String, DialError> {
        let sender = self.sender.clone().unwrap_or_else(|| "weir@example.invalid".parse().expect("it is an address"));
        let socket = self.open(&sender).await?;
        let connection = self.log_in(socket, &sender).await;
        let _ = timeout(TIME_TO_QUIT, connection.map_err(|it| Stage::Login.error(it.failure))?.quit()).await;
        Ok("accepted; no mail was sent".to_owned())
    }

    /// Whatever fails here would fail for any mail.
    async fn connect(&self, sender: &lettre::Address) -> Result<AsyncSmtpConnection, Unsent> {
        self.log_in(self.open(sender).await?, sender).await
    }

    async fn open(&self, sender: &lettre::Address) -> Result<Socket, DialError> {
        let mut socket =
            Socket { greeting: b"", stream: self.dialer.connect(&self.address, self.security == Security::Tls).await? };
        if self.security == Security::StartTls {
            ask_for_tls(&mut socket.stream, &own_name(sender)).await.map_err(|error| {
                Stage::Tls.error(format!("STARTTLS with {} failed: {}", self.address, net::describe(&error)))
            })?;
            // The library waits for a greeting, which a server does not repeat after STARTTLS.
            socket =
                Socket { greeting: b"220 again\r\n", stream: self.dialer.secure(socket.stream, &self.address).await? };
        }
        Ok(socket)
    }

    async fn log_in(&self, socket: Socket, sender: &lettre::Address) -> Result<AsyncSmtpConnection, Unsent> {
        let outage = |what, error| {
            let Unsent { failure, code } = self.unsent(what, &error);
            Unsent { failure: Failure { words: failure.words, ..Failure::outage(failure.message) }, code }
        };
        let connection = AsyncSmtpConnection::connect_with_transport(Box::new(socket), &own_name(sender)).await;
        let mut connection = connection.map_err(|error| outage("the connection", error))?;
        let username = self.credentials.username()?;
        let login = match self.credentials.get().await? {
            Credential::Anonymous => return Ok(connection),
            Credential::Password { username, password } => {
                connection.auth(&[Mechanism::Plain, Mechanism::Login], &(username, password).into()).await
            }
            Credential::Token(token) => {
                let username = username.unwrap_or_else(|| sender.to_string());
                let login = connection.auth(&[Mechanism::Xoauth2], &(username, token.clone()).into()).await;
                login.inspect_err(|_| self.credentials.forget_token(Some(&token)))
            }
        };
        login.map_err(|error| outage("the login", error))?;
        Ok(connection)
    }

    fn unsent(&self, what: &str, error: &smtp::Error) -> Unsent {
        let (server, code) = (format!("mail server {}", self.address), error.status().map(u16::from));
        let text = error.source().map(ToString::to_string).unwrap_or_default();
        let failure = match code.map(|code| refusal::judge(code, &text)) {
            Some((kind, codes)) => {
                Failure { words: Some(text.into()), ..Failure::new(kind, format!("{server} refused {what} ({codes})")) }
            }
            None if error.is_client() => Failure::ordinary(format!("{server} cannot take {what}: {text}")),
            None => Failure::outage(format!("the connection to {server} broke, or is not SMTP")),
        };
        Unsent { failure, code }
    }
}

/// A pod's own name means nothing outside, and Google's relay refuses a loopback address.
fn own_name(sender: &lettre::Address) -> ClientId {
    let domain = sender.domain();
    ClientId::Domain(url::Host::parse(domain).map_or(domain.to_owned(), |ascii| ascii.to_string()))
}

/// Done here, so that TLS is the dialer's. Anything that follows the last reply in the clear is dropped unread.
async fn ask_for_tls(stream: &mut Box<dyn Stream>, name: &ClientId) -> io::Result<()> {
    let mut plain = BufReader::new(stream.take(LONGEST_PREAMBLE));
    let dialogue = [
        (String::new(), "220", "the server refused the connection"),
        (format!("EHLO {name}\r\n"), "250", "the server refused EHLO"),
        ("STARTTLS\r\n".to_owned(), "220", "the server does not offer it; smtp+insecure:// sends without TLS"),
    ];
    for (command, expected, otherwise) in dialogue {
        plain.get_mut().get_mut().write_all(command.as_bytes()).await?;
        let mut line = Vec::new();
        while line.get(3).is_none_or(|mark| *mark == b'-') {
            line.clear();
            if plain.read_until(b'\n', &mut line).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        if !line.starts_with(expected.as_bytes()) {
            return Err(io::Error::other(otherwise));
        }
    }
    Ok(())
}

/// A stream as the SMTP library wants it.
struct Socket {
    /// Read before the stream.
    greeting: &'static [u8],
    stream: Box<dyn Stream>,
}

impl fmt::Debug for Socket {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Socket")
    }
}

impl AsyncTokioStream for Socket {
    fn peer_addr(&self) -> io::Result<SocketAddr> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        match self.greeting.is_empty() {
            true => Pin::new(&mut self.stream).poll_read(cx, into),
            false => Pin::new(&mut self.greeting).poll_read(cx, into),
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
