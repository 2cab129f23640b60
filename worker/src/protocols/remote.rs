//! What the clients of file and mail servers share: their faults, their deadline, and one connection that is kept.

use std::{
    fmt, io,
    ops::{Deref, DerefMut},
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::{Mutex, MutexGuard},
    time::{Instant, timeout},
};
use url::Url;
use weir_engine::{failure::Failure, spec::Proxy};

use crate::{
    admin::{Identity, Ping},
    net::{self, Address, DialError, Stage},
};

/// For each answer, and for each stretch of a transfer.
pub const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemoteFaultKind {
    /// There is no connection that can be used. It got as far as this stage.
    Down(Stage),
    /// The file, folder or mail is not there, or not as it was.
    Missing,
    Refused,
}

#[derive(Clone, Debug)]
pub struct RemoteFault {
    pub kind: RemoteFaultKind,
    /// Never quotes the server, whose words may hold a credential.
    pub cause: String,
    /// The server's own, for [`Failure::words`].
    words: Option<Arc<str>>,
}

impl RemoteFault {
    pub fn at(stage: Stage, cause: impl fmt::Display) -> Self {
        Self { kind: RemoteFaultKind::Down(stage), cause: cause.to_string(), words: None }
    }

    pub fn broken(cause: impl fmt::Display) -> Self {
        Self::at(Stage::Tcp, cause)
    }

    pub fn missing(cause: impl fmt::Display) -> Self {
        Self { kind: RemoteFaultKind::Missing, cause: cause.to_string(), words: None }
    }

    pub fn refused(cause: impl fmt::Display) -> Self {
        Self { kind: RemoteFaultKind::Refused, cause: cause.to_string(), words: None }
    }

    pub fn saying(self, words: &str) -> Self {
        Self { words: Some(words.into()), ..self }
    }

    pub fn is_down(&self) -> bool {
        matches!(self.kind, RemoteFaultKind::Down(_))
    }

    /// Whatever went wrong belongs to this stage of connecting. `what` starts a sentence.
    pub fn during(self, stage: Stage, what: impl fmt::Display) -> Self {
        Self { words: self.words, ..Self::at(stage, format_args!("{what} failed: {}", self.cause)) }
    }
}

impl fmt::Display for RemoteFault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.cause)
    }
}

impl std::error::Error for RemoteFault {}

impl From<io::Error> for RemoteFault {
    fn from(error: io::Error) -> Self {
        Self::broken(net::describe(&error))
    }
}

impl From<DialError> for RemoteFault {
    fn from(error: DialError) -> Self {
        Self::at(error.stage, error.cause)
    }
}

/// A Secret or a token that cannot be had.
impl From<Failure> for RemoteFault {
    fn from(failure: Failure) -> Self {
        Self::at(Stage::Login, failure)
    }
}

/// A missing folder, a full disk and a lack of rights would fail any message.
impl From<RemoteFault> for Failure {
    fn from(fault: RemoteFault) -> Self {
        Self { words: fault.words, ..Self::outage(fault.cause) }
    }
}

impl From<RemoteFault> for DialError {
    fn from(RemoteFault { kind, cause, .. }: RemoteFault) -> Self {
        Self { stage: if let RemoteFaultKind::Down(stage) = kind { stage } else { Stage::Queue }, cause }
    }
}

/// `None` for what is missing.
pub fn if_there<T>(result: Result<T, RemoteFault>) -> Result<Option<T>, RemoteFault> {
    result.map(Some).or_else(|fault| if fault.kind == RemoteFaultKind::Missing { Ok(None) } else { Err(fault) })
}

pub async fn in_time<T, E: Into<RemoteFault>>(work: impl Future<Output = Result<T, E>>) -> Result<T, RemoteFault> {
    let late = |_| RemoteFault::broken(format_args!("no answer in {}s", DEADLINE.as_secs()));
    timeout(DEADLINE, work).await.map_err(late)?.map_err(Into::into)
}

/// When a connection starts TLS.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Security {
    Implicit,
    Upgrade,
    None,
}

/// Each scheme's default port, and how its server proves who it is.
const SCHEMES: [(&str, u16, Security, Identity); 7] = [
    ("sftp", 22, Security::Implicit, Identity::HostKey),
    ("ftp", 21, Security::Upgrade, Identity::Certificate),
    ("ftps", 990, Security::Implicit, Identity::Certificate),
    ("ftp+insecure", 21, Security::None, Identity::Unchecked),
    ("imap", 143, Security::Upgrade, Identity::Certificate),
    ("imaps", 993, Security::Implicit, Identity::Certificate),
    ("imap+insecure", 143, Security::None, Identity::Unchecked),
];

/// `None` for a scheme that has no row.
fn locate(url: &str) -> Option<(Address, Security, Identity)> {
    let url = Url::parse(url).ok()?;
    let (_, port, security, identity) = SCHEMES.into_iter().find(|(scheme, ..)| *scheme == url.scheme())?;
    Some((Address::of(&url, port), security, identity))
}

/// From a URL that validation has passed.
pub fn endpoint(url: &str) -> (Address, Security) {
    locate(url).map_or((Address::new("", 0), Security::Implicit), |(address, security, _)| (address, security))
}

/// What `weir ping` reports of a request to the server at `url`. It vouches for no server whose scheme is unknown.
pub fn ping(url: &str, proxy: Option<&Proxy>, result: Result<String, RemoteFault>) -> Ping {
    Ping::new(url, proxy, locate(url).map_or(Identity::Unchecked, |(.., identity)| identity), result)
}

/// Opens a connection.
pub trait Connector: Send + Sync {
    type Session: Send + Sync + ?Sized;

    fn address(&self) -> &Address;

    fn connect(&self) -> impl Future<Output = Result<Arc<Self::Session>, RemoteFault>> + Send;
}

/// One connection, opened when it is first needed and again when it has broken.
pub struct KeptConnection<C: Connector> {
    pub connector: C,
    state: Mutex<State<C::Session>>,
}

enum State<S: ?Sized> {
    Closed,
    Open(Arc<S>),
    Failed(Instant, RemoteFault),
}

impl<C: Connector> KeptConnection<C> {
    pub fn new(connector: C) -> Self {
        Self { connector, state: Mutex::new(State::Closed) }
    }

    /// `what` completes "cannot ...". Servers close idle connections, so `work` may be run a second time.
    pub async fn run<T, Work>(&self, what: &str, work: impl Fn(Arc<C::Session>) -> Work) -> Result<T, RemoteFault>
    where
        Work: Future<Output = Result<T, RemoteFault>>,
    {
        let mut tried = false;
        loop {
            let (session, is_new) = self.session().await?;
            let fault = match work(session.clone()).await {
                Ok(done) => return Ok(done),
                Err(fault) => fault,
            };
            if fault.is_down() {
                let mut state = self.state.lock().await;
                if matches!(&*state, State::Open(open) if Arc::ptr_eq(open, &session)) {
                    *state = State::Closed;
                }
            }
            if !fault.is_down() || is_new || std::mem::replace(&mut tried, true) {
                let cause = format!("cannot {what} on {}: {}", self.connector.address(), fault.cause);
                let kind = if fault.is_down() { RemoteFaultKind::Down(Stage::Queue) } else { fault.kind };
                return Err(RemoteFault { kind, cause, ..fault });
            }
        }
    }

    async fn session(&self) -> Result<(Arc<C::Session>, bool), RemoteFault> {
        let asked = Instant::now();
        let mut state = self.state.lock().await;
        match &*state {
            State::Open(session) => return Ok((session.clone(), false)),
            // Those who waited for a try share its result, instead of each trying in turn.
            State::Failed(when, fault) if *when > asked => return Err(fault.clone()),
            _ => {}
        }
        let opened = Box::pin(self.connector.connect()).await;
        *state = opened.clone().map_or_else(|fault| State::Failed(Instant::now(), fault), State::Open);
        opened.map(|session| (session, true))
    }
}

/// A connection that takes one command at a time.
pub struct Serial<T>(Mutex<(T, bool)>);

/// Unless it is ended, the connection is taken to be in the middle of an answer, and is not used again.
pub struct Turn<'a, T>(MutexGuard<'a, (T, bool)>);

impl<T> Serial<T> {
    pub fn new(connection: T) -> Self {
        Self(Mutex::new((connection, true)))
    }

    pub async fn turn(&self) -> Result<Turn<'_, T>, RemoteFault> {
        let mut guard = self.0.lock().await;
        if std::mem::take(&mut guard.1) { Ok(Turn(guard)) } else { Err(RemoteFault::broken("the connection was lost")) }
    }
}

impl<T> Turn<'_, T> {
    pub fn end<R>(mut self, result: Result<R, RemoteFault>) -> Result<R, RemoteFault> {
        self.0.1 = !result.as_ref().is_err_and(RemoteFault::is_down);
        result
    }
}

impl<T> Deref for Turn<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.0
    }
}

impl<T> DerefMut for Turn<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0.0
    }
}
