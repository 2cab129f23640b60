//! HTTP requests on pooled connections. No redirect is followed.

use std::{convert::Infallible, error::Error, io, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{
    HeaderValue, Request, Response, StatusCode, Uri,
    header::{HOST, USER_AGENT},
    response::Parts,
};
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::{
    io::AsyncReadExt,
    time::{Instant, timeout, timeout_at},
};
use weir_engine::{failure::Failure, program::calls};

use super::{
    Address, DialError, Dialer, Rotating, Stage, Stream,
    body::read_answer,
    dial::tcp,
    pool::{Connection, Pool},
    proxy::ProxyClient,
    tls::Material,
};

const TIME_TO_HANG_UP: Duration = Duration::from_millis(500);

pub struct HttpClient {
    dialer: Dialer,
    /// A new certificate gets a new pool, or a busy connection would keep the old one for ever.
    pool: Rotating<Material, Arc<Pool>>,
}

impl HttpClient {
    pub fn new(dialer: Dialer) -> Self {
        Self { dialer, pool: Rotating::default() }
    }

    /// Any status is an answer. Its body may have up to `limit` bytes.
    pub async fn send(
        &self,
        request: Request<Bytes>,
        limit: usize,
        deadline: Instant,
    ) -> Result<Response<Bytes>, Failure> {
        let (mut request, mut is_connected) = (request.map(Full::new), false);
        let (uri, mut head) = (std::mem::take(request.uri_mut()), None);
        let ended = timeout_at(deadline, pin!(self.exchange(&uri, request, limit, &mut is_connected, &mut head))).await;
        if let Some(head) = head {
            return match ended.unwrap_or_else(|_| Err(unread(&uri, "timed out"))) {
                Ok(body) => Ok(Response::from_parts(head, body)),
                Err(failure) => {
                    let response = calls::Response::from_http(Response::from_parts(head, Bytes::new()));
                    Err(Failure { response: Some(response.into()), ..failure })
                }
            };
        }
        Err(ended.ok().and_then(Result::err).unwrap_or_else(|| match is_connected {
            true => Failure::doubtful(format!("the call to {} timed out", address(&uri))),
            false => Failure::outage(format!("connecting to {} timed out", address(&uri))),
        }))
    }

    /// Gives the answer's body. Its head goes to `head` first, since it says what became of the call.
    async fn exchange(
        &self,
        uri: &Uri,
        mut request: Request<Full<Bytes>>,
        limit: usize,
        is_connected: &mut bool,
        head: &mut Option<Parts>,
    ) -> Result<Bytes, Failure> {
        let Ok(pool) = self.pool.get(self.dialer.tls.material()?, |_| Ok::<_, Infallible>(Pool::new()));
        let (origin, forwarder) = ((is_secure(uri), host(uri)), self.forwarder(uri));
        let agent = HeaderValue::from_static(concat!("weir/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().entry(USER_AGENT).or_insert(agent);
        request.headers_mut().entry(HOST).or_insert(origin.1.try_into().expect("a URL has no control character"));
        *request.uri_mut() = match (forwarder, uri.path_and_query()) {
            (None, Some(path)) => path.clone().into(),
            _ => uri.clone(),
        };
        if let Some(proxy) = forwarder {
            request.headers_mut().extend(Box::pin(proxy.headers()).await?);
        }
        let (connection, response) = loop {
            let idle = pool.take(origin);
            let was_idle = idle.is_some();
            *is_connected = was_idle;
            let mut connection = match idle {
                Some(connection) => connection,
                None => Box::pin(self.connect(uri)).await?,
            };
            *is_connected = true;
            match connection.try_send_request(request).await {
                Ok(response) => break (connection, response),
                Err(mut error) => match error.take_message().filter(|_| was_idle) {
                    // The server had closed it, and none of the request was written.
                    Some(unsent) => request = unsent,
                    None => return Err(unanswered(uri, &error.into_error())),
                },
            }
        };
        if let Some(proxy) = forwarder.filter(|_| response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED) {
            proxy.forget_token_if(true);
            return Err(Failure::outage(format!("proxy {} refused the login", proxy.address)));
        }
        let (parts, body) = response.into_parts();
        *head = Some(parts);
        let body = read_answer(body, limit).await.map_err(|cause| unread(uri, &cause))?;
        pool.put(origin, connection);
        Ok(body)
    }

    /// Connects as a call would, and sends nothing.
    pub async fn reach(&self, uri: &Uri) -> Result<(), DialError> {
        let mut stream = self.dial(uri).await?;
        // A load balancer with nothing behind it accepts and hangs up, and so does TLS 1.3 on a certificate it refuses.
        match timeout(TIME_TO_HANG_UP, stream.read_u8()).await {
            Ok(Err(error)) => {
                let stage = if is_secure(uri) { Stage::Tls } else { Stage::Tcp };
                Err(stage.error(format_args!("{} hung up: {}", address(uri), super::describe(&error))))
            }
            _ => Ok(()),
        }
    }

    async fn dial(&self, uri: &Uri) -> Result<Box<dyn Stream>, DialError> {
        match self.forwarder(uri) {
            Some(proxy) => Ok(Box::new(tcp(&proxy.address).await?)),
            None => self.dialer.connect(&address(uri), is_secure(uri)).await,
        }
    }

    async fn connect(&self, uri: &Uri) -> Result<Connection, Failure> {
        let stream = self.dial(uri).await?;
        let handshake = http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(stream)).await;
        let (connection, driver) = handshake.map_err(|error| unanswered(uri, &error))?;
        tokio::spawn(driver);
        Ok(connection)
    }

    /// HTTP proxies pass plain requests on themselves, and many refuse a tunnel for them.
    fn forwarder(&self, uri: &Uri) -> Option<&ProxyClient> {
        let host = uri.host().filter(|_| !is_secure(uri))?;
        self.dialer.proxy_for(host).filter(|proxy| proxy.speaks_http)
    }
}

fn unread(uri: &Uri, cause: &str) -> Failure {
    Failure::ordinary(format!("the answer of {} {cause}", address(uri))).of_bad_answer()
}

fn is_secure(uri: &Uri) -> bool {
    uri.scheme() == Some(&http::uri::Scheme::HTTPS)
}

/// As the Host header has it: with no login, and no port that goes without saying.
fn host(uri: &Uri) -> &str {
    let host = uri.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
    host.strip_suffix(if is_secure(uri) { ":443" } else { ":80" }).unwrap_or(host)
}

fn address(uri: &Uri) -> Address {
    Address::new(uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(if is_secure(uri) { 443 } else { 80 }))
}

fn unanswered(uri: &Uri, error: &hyper::Error) -> Failure {
    let to = address(uri);
    match std::iter::successors(error.source(), |&cause| cause.source()).find_map(|it| it.downcast_ref::<io::Error>()) {
        Some(cause) => Failure::doubtful(format!("the connection to {to} failed: {}", super::describe(cause))),
        None if error.is_parse() => Failure::ordinary(format!("the answer of {to} is not valid HTTP")),
        None => Failure::doubtful(format!("{to} closed the connection without an answer")),
    }
}
