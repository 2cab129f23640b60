//! One caller's connection, with a limit on every way of holding it.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{
    HeaderValue, Method, Request, Response,
    header::{ALLOW, CONNECTION},
};
use http_body_util::Full;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use tokio::{
    net::TcpStream,
    time::{Instant, interval, timeout},
};
use tokio_rustls::TlsAcceptor;
use weir_engine::program::{data::soap::FaultCode, listener::Protocol};

use super::{closing, port::Port};
use crate::net::Stream;

const LARGEST_HEAD: usize = 32 << 10;
const LARGEST_BUFFER: usize = 64 << 10;
/// Closing on unread bytes resets the connection, and a caller who is still sending would miss its 401 or 413.
const LINGER: Duration = Duration::from_secs(2);

pub async fn serve(port: Arc<Port>, stream: TcpStream) {
    let _ = stream.set_nodelay(true);
    let Some(tls) = &port.tls else { return converse(&port, stream, None).await };
    let Ok(config) = tls.server() else { return };
    let handshake = Box::pin(timeout(port.timeout, TlsAcceptor::from(config).accept(stream)));
    let handshake = tokio::select! {
        done = handshake => done,
        () = closing(&port.stop) => return,
    };
    if let Ok(Ok(stream)) = handshake {
        let certificate = stream.get_ref().1.peer_certificates().and_then(|chain| chain.first().cloned());
        Box::pin(converse(&port, stream, certificate.as_ref())).await;
    }
}

async fn converse(port: &Port, mut stream: impl Stream, certificate: Option<&CertificateDer<'static>>) {
    requests(port, &mut stream, certificate).await;
    let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}

async fn requests(port: &Port, stream: impl Stream, certificate: Option<&CertificateDer<'static>>) {
    let answered = Mutex::new(None);
    let service = service_fn(|request| async {
        *answered.lock() = None;
        let mut response = answer(port, request, certificate).await;
        if port.stop.is_cancelled() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        *answered.lock() = Some(Instant::now());
        Ok::<_, Infallible>(response.map(Full::new))
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(port.timeout).title_case_headers(true);
    builder.max_header_size(LARGEST_HEAD).max_buf_size(LARGEST_BUFFER);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let (mut stop, mut is_stopping, mut checks) = (pin!(closing(&port.stop)), false, interval(port.timeout));
    loop {
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = &mut stop, if !is_stopping => {
                is_stopping = true;
                connection.as_mut().graceful_shutdown();
            }
            // The library has no limit for a caller who does not read its answer.
            _ = checks.tick() => if answered.lock().is_some_and(|at| at.elapsed() > 2 * port.timeout) {
                return;
            }
        }
    }
}

async fn answer(port: &Port, request: Request<Incoming>, certificate: Option<&CertificateDer<'_>>) -> Response<Bytes> {
    let (head, body) = request.into_parts();
    match port.route(&head) {
        Ok(endpoint) => endpoint.answer(head, body, certificate).await,
        Err(methods) if methods.is_empty() => Protocol::Http.error(404, FaultCode::Client, "no flow serves this path"),
        Err(methods) => {
            let methods = methods.iter().map(Method::as_str).collect::<Vec<_>>().join(", ");
            let mut response = Protocol::Http.error(405, FaultCode::Client, &format!("this path takes {methods}"));
            response.headers_mut().extend(HeaderValue::try_from(methods).map(|methods| (ALLOW, methods)));
            response
        }
    }
}
