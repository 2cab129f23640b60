//! Byte streams to other hosts: TCP, proxies, TLS and WebSocket, and the tokens that open them.
//!
//! Every outgoing connection goes through a [`Dialer`]. [`HttpClient`] builds on it.

mod body;
mod client;
mod credentials;
mod defaults;
mod dial;
mod oauth2;
mod pool;
mod proxy;
mod relay;
mod rotating;
mod saml;
pub mod tls;
pub(crate) mod websocket;

use std::{fmt, io, net::Ipv6Addr, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
pub use body::read_body;
pub use client::HttpClient;
pub use credentials::{Credential, Credentials};
pub use defaults::DEFAULTS;
pub use dial::Dialer;
use http::HeaderValue;
pub use oauth2::{Token, Tokens};
pub use relay::relay;
pub use rotating::Rotating;
use tokio::io::{AsyncRead, AsyncWrite};
use weir_engine::failure::Failure;

/// For each stage of connecting.
const STAGE_DEADLINE: Duration = Duration::from_secs(10);

pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

/// The stages of connecting, as `weir ping` reports them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Stage {
    Name,
    Tcp,
    Proxy,
    Tls,
    WebSocket,
    Login,
    Queue,
}

impl Stage {
    pub(crate) fn error(self, cause: impl fmt::Display) -> DialError {
        DialError { stage: self, cause: cause.to_string() }
    }

    /// Runs the stage within its deadline. `what` starts a sentence: `TLS with host:443`.
    pub(crate) async fn run<T>(
        self,
        what: impl fmt::Display,
        work: impl Future<Output = io::Result<T>>,
    ) -> Result<T, DialError> {
        match tokio::time::timeout(STAGE_DEADLINE, work).await {
            Ok(result) => result.map_err(|error| self.error(format_args!("{what} failed: {}", describe(&error)))),
            Err(_) => Err(self.error(format_args!("{what} failed: no answer in {}s", STAGE_DEADLINE.as_secs()))),
        }
    }
}

#[derive(Clone, Debug)]
pub struct DialError {
    pub stage: Stage,
    /// Names the host and the cause, and no credential.
    pub cause: String,
}

impl fmt::Display for DialError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.cause)
    }
}

impl std::error::Error for DialError {}

impl From<DialError> for Failure {
    fn from(error: DialError) -> Self {
        Self::outage(error.cause)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// A name, or an IP address without brackets.
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn new(host: &str, port: u16) -> Self {
        Self { host: host.trim_matches(['[', ']']).to_owned(), port }
    }

    pub fn of(url: &url::Url, default_port: u16) -> Self {
        Self::new(url.host_str().unwrap_or_default(), url.port().unwrap_or(default_port))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.parse::<Ipv6Addr>() {
            Ok(_) => write!(out, "[{}]:{}", self.host, self.port),
            Err(_) => write!(out, "{}:{}", self.host, self.port),
        }
    }
}

/// The cause of a socket's error in a few words, with the cure where there is a usual one.
pub fn describe(error: &io::Error) -> String {
    match error.get_ref() {
        Some(inner) => inner.downcast_ref().map_or_else(|| inner.to_string(), tls::describe),
        None if error.kind() == io::ErrorKind::UnexpectedEof => "the connection was closed".to_owned(),
        None => error.kind().to_string(),
    }
}

pub fn basic(username: &str, password: &str) -> HeaderValue {
    let value = format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}")));
    HeaderValue::try_from(value).expect("base64 fits in a header")
}

pub fn bearer(token: &str) -> Result<HeaderValue, Failure> {
    HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| Failure::outage("the token has control characters"))
}
