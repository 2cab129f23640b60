//! HTTP connections between two requests. hyper-util's pool would add a task and several futures to every call.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http1::SendRequest;
use parking_lot::Mutex;

/// A connection is closed after one to two of these, which is sooner than load balancers drop one without a word.
const IDLE_FOR: Duration = Duration::from_secs(15);

pub type Connection = SendRequest<Full<Bytes>>;

/// Whether it has TLS, and the host with its port.
pub type Origin<'a> = (bool, &'a str);

/// By host, longest idle first.
type Idle = BTreeMap<String, Vec<(Instant, Connection)>>;

/// The plain connections, and the secure ones.
#[derive(Default)]
pub struct Pool(Mutex<[Idle; 2]>);

impl Pool {
    pub fn new() -> Arc<Self> {
        let pool = Arc::default();
        tokio::spawn(close_idle(Arc::downgrade(&pool)));
        pool
    }

    /// The one that was used last, so that those a burst has left over get to close.
    pub fn take(&self, (secure, host): Origin<'_>) -> Option<Connection> {
        let mut hosts = self.0.lock();
        let idle = hosts[usize::from(secure)].get_mut(host)?;
        std::iter::from_fn(|| idle.pop()).map(|(_, connection)| connection).find(Connection::is_ready)
    }

    pub fn put(&self, (secure, host): Origin<'_>, connection: Connection) {
        let (hosts, idle) = (&mut self.0.lock()[usize::from(secure)], (Instant::now(), connection));
        match hosts.get_mut(host) {
            Some(others) => others.push(idle),
            None => drop(hosts.insert(host.to_owned(), vec![idle])),
        }
    }
}

async fn close_idle(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(IDLE_FOR).await;
        let Some(pool) = pool.upgrade() else { return };
        for hosts in pool.0.lock().iter_mut() {
            hosts.retain(|_, idle| {
                idle.retain(|(since, _)| since.elapsed() < IDLE_FOR);
                !idle.is_empty()
            });
        }
    }
}
