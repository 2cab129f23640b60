//! A listening port. The flows of one process share it if their paths or methods differ.

use std::{
    collections::BTreeMap,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::{Arc, Weak},
    time::Duration,
};

use http::{Method, request::Parts};
use parking_lot::{Mutex, RwLock};
use rustls::ServerConfig;
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::Semaphore,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use weir_engine::failure::Failure;

use super::{Endpoint, connection};
use crate::{Backoff, net::tls};

/// Further callers wait in the kernel's queue, which is as long again.
const MOST_CONNECTIONS: u32 = 1000;

static PORTS: Mutex<BTreeMap<u16, Weak<Port>>> = Mutex::new(BTreeMap::new());

pub struct Port {
    pub tls: Option<tls::Endpoint<ServerConfig>>,
    /// For what happens before a request shows whose it is.
    pub timeout: Duration,
    pub stop: CancellationToken,
    terms: Terms,
    endpoints: RwLock<Vec<Arc<Endpoint>>>,
    tasks: TaskTracker,
}

/// What flows must agree on to share a port.
#[derive(PartialEq)]
struct Terms {
    namespace: String,
    /// `None` is every address.
    address: Option<IpAddr>,
    certificate: Option<String>,
    callers_ca: Option<String>,
}

/// Listens on the endpoint's port, unless another flow of this process does already.
pub fn join(endpoint: &Arc<Endpoint>) -> Result<Arc<Port>, String> {
    let (flow, source) = (&endpoint.flow, &endpoint.source);
    let own_machine = flow.settings.local.then_some(Ipv4Addr::LOCALHOST.into());
    let terms = Terms {
        namespace: flow.plan.namespace.clone(),
        address: source.address.as_ref().and_then(|address| address.parse().ok()).or(own_machine),
        certificate: source.tls.as_ref().map(|tls| tls.secret_name.clone()),
        callers_ca: source.auth.client_certificate.as_ref().map(|auth| auth.ca_secret_name.clone()),
    };
    let mut ports = PORTS.lock();
    if let Some(port) = ports.get(&source.port).and_then(Weak::upgrade) {
        return port.share(endpoint, &terms).map(|()| port);
    }
    let listener = match terms.address {
        Some(address) => listen(address, source.port),
        // The first takes IPv4 too, but not every pod has IPv6.
        None => listen(Ipv6Addr::UNSPECIFIED.into(), source.port)
            .or_else(|_| listen(Ipv4Addr::UNSPECIFIED.into(), source.port)),
    };
    let listener = listener.map_err(|error| format!("cannot listen on port {}: {}", source.port, error.kind()))?;
    let secure = |name| tls::Endpoint::new(terms.callers_ca.as_deref(), Some(name), &flow.settings.secrets);
    let port = Arc::new(Port {
        tls: terms.certificate.as_deref().map(secure),
        timeout: source.timeout(),
        stop: flow.stop.clone(),
        terms,
        endpoints: vec![endpoint.clone()].into(),
        tasks: TaskTracker::new(),
    });
    ports.insert(source.port, Arc::downgrade(&port));
    port.tasks.spawn(port.clone().accept(listener));
    Ok(port)
}

fn listen(address: IpAddr, port: u16) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind((address, port).into())?;
    socket.listen(MOST_CONNECTIONS)
}

impl Port {
    fn share(&self, newcomer: &Arc<Endpoint>, terms: &Terms) -> Result<(), String> {
        let (mut endpoints, number) = (self.endpoints.write(), newcomer.source.port);
        if *terms != self.terms {
            let owner = &endpoints[0].flow.plan.name;
            return Err(format!("flow {owner} has port {number} with another namespace, address or TLS setting"));
        }
        if let Some(other) = endpoints.iter().find(|other| other.intake().overlaps(newcomer.intake())) {
            return Err(format!("flow {} serves the same path on port {number}", other.flow.plan.name));
        }
        endpoints.push(newcomer.clone());
        Ok(())
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let (room, mut backoff) = (Arc::new(Semaphore::new(MOST_CONNECTIONS as usize)), Backoff::default());
        loop {
            // Callers in the kernel's queue come before the stop, since closing the socket would reset them.
            let (place, accepted) = tokio::select! {
                biased;
                next = async { (room.clone().acquire_owned().await, listener.accept().await) } => next,
                () = self.stop.cancelled() => return,
            };
            // An error is a lack of file descriptors, or a caller who has gone.
            let Ok((stream, _)) = accepted else {
                if self.stop.run_until_cancelled(backoff.wait()).await.is_none() {
                    return;
                }
                continue;
            };
            backoff.reset();
            let port = self.clone();
            self.tasks.spawn(async move {
                connection::serve(port, stream).await;
                drop(place);
            });
        }
    }

    /// The endpoint that a request is for, or else the methods that its path takes.
    pub fn route(&self, request: &Parts) -> Result<Arc<Endpoint>, Vec<Method>> {
        let endpoints = self.endpoints.read();
        let on_path = endpoints.iter().filter(|endpoint| endpoint.intake().takes_path(request.uri.path()));
        let found = on_path.clone().find(|endpoint| endpoint.intake().methods.contains(&request.method));
        found.cloned().ok_or_else(|| on_path.flat_map(|endpoint| endpoint.intake().methods.clone()).collect())
    }

    /// Whether a caller could connect now.
    pub fn check(&self) -> Result<(), Failure> {
        self.tls.iter().try_for_each(|tls| tls.server().map(drop))
    }

    /// Waits for every connection of a port that is stopping.
    pub async fn closed(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}
