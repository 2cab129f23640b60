//! HTTP requests on pooled connections. No redirect is followed.

use std::{
    convert::Infallible,
    error::Error,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderValue, Request, Response, StatusCode, Uri, header::USER_AGENT};
use http_body_util::Full;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::{
    client::legacy::{
        self, Client,
        connect::{Connected, Connection, capture_connection},
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use tokio::time::{Instant, timeout_at};
use weir_engine::failure::Failure;

use super::{Address, DialError, Dialer, Rotating, Stream, dial::tcp, proxy::ProxyClient, read_body, tls::Material};

/// Shorter than load balancers wait before they drop an idle connection without a word.
const IDLE_FOR: Duration = Duration::from_secs(30);

pub struct HttpClient {
    connector: Connector,
    /// A new certificate gets a new pool, or a busy connection would keep the old one for ever.
    pool: Rotating<Material, Client<Connector, Full<Bytes>>>,
}

impl HttpClient {
    pub fn new(dialer: Dialer) -> Self {
        Self { connector: Connector(dialer.into()), pool: Rotating::default() }
    }

    /// Any status is an answer. Its body may have up to `limit` bytes.
    pub async fn send(
        &self,
        request: Request<Bytes>,
        limit: usize,
        deadline: Instant,
    ) -> Result<Response<Bytes>, Failure> {
        let (mut request, dialer) = (request.map(Full::new), &self.connector.0);
        let uri = request.uri().clone();
        let agent = HeaderValue::from_static(concat!("weir/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().entry(USER_AGENT).or_insert(agent);
        let Ok(pool) = self.pool.get(dialer.tls.material()?, |_| {
            let mut builder = Client::builder(TokioExecutor::new());
            builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_FOR).http1_title_case_headers(true);
            Ok::<_, Infallible>(builder.build(self.connector.clone()))
        });
        let connection = capture_connection(&mut request);
        let exchange = async {
            let forwarder = forwarder(dialer, &uri);
            if let Some(proxy) = forwarder {
                request.headers_mut().extend(Box::pin(proxy.headers()).await?);
            }
            let (head, mut body) = pool.request(request).await.map_err(|error| unanswered(&uri, &error))?.into_parts();
            if let Some(proxy) = forwarder.filter(|_| head.status == StatusCode::PROXY_AUTHENTICATION_REQUIRED) {
                proxy.forget_token_if(true);
                return Err(Failure::outage(format!("proxy {} refused the login", proxy.address)));
            }
            let mut bytes = Vec::new();
            let cause = match read_body(&mut body, &mut bytes, limit).await {
                Ok(()) if bytes.len() <= limit => return Ok(Response::from_parts(head, bytes.into())),
                Ok(()) => format!("is larger than {limit} bytes"),
                Err(_) => "broke off".to_owned(),
            };
            Err(Failure::ordinary(format!("the answer of {} {cause}", address(&uri))))
        };
        timeout_at(deadline, exchange).await.unwrap_or_else(|_| match *connection.connection_metadata() {
            Some(_) => Err(Failure::ordinary(format!("the call to {} timed out", address(&uri)))),
            None => Err(Failure::outage(format!("connecting to {} timed out", address(&uri)))),
        })
    }
}

fn is_secure(uri: &Uri) -> bool {
    uri.scheme() == Some(&http::uri::Scheme::HTTPS)
}

fn address(uri: &Uri) -> Address {
    Address::new(uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(if is_secure(uri) { 443 } else { 80 }))
}

/// HTTP proxies pass plain requests on themselves, and many refuse a tunnel for them.
fn forwarder<'a>(dialer: &'a Dialer, uri: &Uri) -> Option<&'a ProxyClient> {
    dialer.proxy.as_deref().filter(|proxy| proxy.speaks_http && !is_secure(uri))
}

fn unanswered(uri: &Uri, error: &legacy::Error) -> Failure {
    let to = address(uri);
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        if let Some(error) = cause.downcast_ref::<DialError>() {
            return error.clone().into();
        } else if let Some(error) = cause.downcast_ref::<io::Error>() {
            return Failure::outage(format!("the connection to {to} failed: {}", super::describe(error)));
        } else if cause.downcast_ref::<hyper::Error>().is_some_and(hyper::Error::is_parse) {
            return Failure::ordinary(format!("the answer of {to} is not valid HTTP"));
        }
    }
    Failure::outage(format!("{to} closed the connection without an answer"))
}

#[derive(Clone)]
struct Connector(Arc<Dialer>);

impl tower_service::Service<Uri> for Connector {
    type Response = Socket;
    type Error = DialError;
    type Future = BoxFuture<'static, Result<Socket, DialError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), DialError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let dialer = self.0.clone();
        Box::pin(async move {
            let forwarder = forwarder(&dialer, &uri);
            let stream: Box<dyn Stream> = match forwarder {
                Some(proxy) => Box::new(tcp(&proxy.address).await?),
                None => dialer.connect(&address(&uri), is_secure(&uri)).await?,
            };
            Ok(Socket { io: TokioIo::new(stream), to_proxy: forwarder.is_some() })
        })
    }
}

struct Socket {
    io: TokioIo<Box<dyn Stream>>,
    to_proxy: bool,
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.to_proxy)
    }
}

impl Read for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, into: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, into)
    }
}

impl Write for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    // Without these two, a body is first copied behind its head.
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
