//! The one way to a host: DNS, TCP, perhaps a proxy, perhaps TLS.

use std::{io, net::SocketAddr};

use rustls::{ClientConfig, pki_types::ServerName};
use tokio::net::{TcpStream, lookup_host};
use tokio_rustls::TlsConnector;
use weir_engine::spec::{self, DefaultProxy, Proxy, SecretRef, Tls};

use super::{Address, DEFAULTS, DialError, STAGE_DEADLINE, Stage, Stream, proxy::ProxyClient, tls::Endpoint};
use crate::Secrets;

pub struct Dialer {
    pub(super) tls: Endpoint<ClientConfig>,
    proxy: Option<Box<ProxyClient>>,
    /// `proxy` is the default one, which some hosts are reached without.
    is_default_proxy: bool,
}

impl Dialer {
    /// With no CA or no proxy, it takes the default one.
    pub fn new(tls: Option<&Tls>, certificate: Option<&SecretRef>, proxy: Option<&Proxy>, secrets: &Secrets) -> Self {
        let default_proxy = DEFAULTS.proxy.as_ref().filter(|_| proxy.is_none()).map(DefaultProxy::proxy);
        let ca = tls.or(DEFAULTS.tls.as_ref()).map(|tls| tls.ca_secret_name.as_str());
        Self {
            tls: Endpoint::new(ca, certificate.map(|it| it.secret_name.as_str()), secrets),
            proxy: proxy.or(default_proxy.as_ref()).map(|proxy| ProxyClient::new(proxy, tls, secrets).into()),
            is_default_proxy: default_proxy.is_some(),
        }
    }

    pub fn to(spec::Endpoint { tls, client_certificate, proxy, .. }: &spec::Endpoint, secrets: &Secrets) -> Self {
        Self::new(tls.as_ref(), client_certificate.as_ref(), proxy.as_ref(), secrets)
    }

    pub(super) fn proxy_for(&self, host: &str) -> Option<&ProxyClient> {
        self.proxy.as_deref().filter(|_| !self.is_default_proxy || DEFAULTS.proxy_for(host).is_some())
    }

    /// Each stage has its own deadline.
    pub async fn connect(&self, to: &Address, secure: bool) -> Result<Box<dyn Stream>, DialError> {
        let stream = match self.proxy_for(&to.host) {
            Some(proxy) => proxy.tunnel(to).await?,
            None => tcp(to).await?,
        };
        if secure { self.secure(stream, to).await } else { Ok(Box::new(stream)) }
    }

    /// Starts TLS on an open stream. The certificate is always verified.
    pub async fn secure(&self, stream: impl Stream + 'static, to: &Address) -> Result<Box<dyn Stream>, DialError> {
        let connector = TlsConnector::from(self.tls.client().map_err(|failure| Stage::Tls.error(failure))?);
        let handshake =
            async { connector.connect(ServerName::try_from(to.host.clone()).map_err(io::Error::other)?, stream).await };
        Ok(Box::new(Stage::Tls.run(format!("TLS with {to}"), handshake).await?))
    }
}

pub(super) async fn tcp(to: &Address) -> Result<TcpStream, DialError> {
    let lookup = async { lookup_host((to.host.as_str(), to.port)).await.map_err(|_| io::Error::other("no such host")) };
    let addresses: Vec<SocketAddr> = Stage::Name.run(format!("looking up {}", to.host), lookup).await?.collect();
    Stage::Tcp.run(format!("connecting to {to}"), first_to_answer(&addresses)).await
}

async fn first_to_answer(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    // One address that drops packets must leave time for the next.
    let share = STAGE_DEADLINE / addresses.len().clamp(1, 4) as u32;
    let mut last = io::ErrorKind::AddrNotAvailable.into();
    for address in addresses {
        match tokio::time::timeout(share, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => return stream.set_nodelay(true).map(|()| stream),
            Ok(Err(error)) => last = error,
            Err(_) => last = io::ErrorKind::TimedOut.into(),
        }
    }
    Err(last)
}
