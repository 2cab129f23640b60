//! `weir ping FLOW`: tests the way to a flow's source and targets, stage by stage.

use anyhow::ensure;
use futures::FutureExt;
use url::Url;
use weir_engine::spec::Proxy;

use super::{Answer, Check, Output};
use crate::{
    Flow,
    net::{DEFAULTS, DialError, Stage},
    store::Store,
};

/// How far an adapter got in reaching its server.
pub struct Ping {
    url: String,
    stages: Vec<(Stage, String)>,
    last: Stage,
    /// What it found at the last stage.
    result: Result<String, DialError>,
}

/// How a server proves who it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Identity {
    Unchecked,
    Certificate,
    HostKey,
}

impl Ping {
    pub fn new(
        url: &str,
        proxy: Option<&Proxy>,
        identity: Identity,
        result: Result<String, impl Into<DialError>>,
    ) -> Self {
        let stages = stages(url, proxy, identity, true);
        Self { url: url.to_owned(), stages, last: Stage::Queue, result: result.map_err(Into::into) }
    }

    /// For a server with no queue or folder to look into.
    pub fn ending_at_login(self) -> Self {
        Self { last: Stage::Login, ..self }
    }

    /// Its library connects in one go, so there is one stage.
    async fn of_store(store: &Store) -> Self {
        let result = store.ping().await.map(|()| "accepted".to_owned()).map_err(|it| Stage::Login.error(it));
        Self { url: "the store".to_owned(), stages: Vec::new(), last: Stage::Login, result }
    }

    async fn report(self, out: &Output) -> anyhow::Result<()> {
        let check = |stage, passed: bool, detail| {
            // At the later stages the cause names its own cure.
            let cure = network_cure(stage).filter(|_| !passed).map(str::to_owned);
            out.send(Answer::Check(Check { url: self.url.clone(), stage, passed, detail, cure }))
        };
        let (last, passed, detail) = match self.result {
            Ok(found) => (self.last, true, found),
            Err(error) => (error.stage, false, error.cause),
        };
        for (stage, detail) in self.stages {
            if stage < last {
                check(stage, true, detail).await?;
            }
        }
        check(last, passed, detail).await
    }
}

pub(super) async fn ping_flow(flow: &Flow, out: &Output) -> anyhow::Result<()> {
    let mut pings = vec![flow.adapters.source().ping(flow)];
    pings.extend(flow.adapters.targets().iter().flatten().map(|target| target.ping()));
    pings.extend(flow.store.iter().map(|store| Ping::of_store(store).map(Some).boxed()));
    let mut told = Vec::new();
    for ping in pings {
        let Some(ping) = ping.await else { continue };
        // Many steps may call one server in the same way.
        let gist = (ping.url.clone(), ping.result.clone().map_err(|error| error.cause));
        if !told.contains(&gist) {
            told.push(gist);
            ping.report(out).await?;
        }
    }
    let name = &flow.plan.name;
    ensure!(!told.is_empty(), "flow {name} names no fixed server; to test a broker, give the MessageBroker's name");
    Ok(())
}

/// The stages of the way to this URL, each with what it means to have passed it.
pub fn stages(url: &str, proxy: Option<&Proxy>, identity: Identity, logs_in: bool) -> Vec<(Stage, String)> {
    let host = |url: &str| Url::parse(url).ok().and_then(|url| url.host_str().map(str::to_owned)).unwrap_or_default();
    let server = host(url);
    let proxy = proxy.map(|own| &own.url).or(DEFAULTS.proxy_for(&server).map(|default| &default.url));
    let first = host(proxy.map_or(url, String::as_str));
    let login = if logs_in { "accepted" } else { "accepted as anonymous" };
    let stages = [
        (true, Stage::Name, format!("found {first}")),
        (true, Stage::Tcp, format!("connected to {first}")),
        (proxy.is_some(), Stage::Proxy, format!("reached {server}")),
        (identity == Identity::Certificate, Stage::Tls, format!("the certificate is valid for {server}")),
        (identity == Identity::HostKey, Stage::Tls, "the host key is in knownHosts".to_owned()),
        (true, Stage::Login, login.to_owned()),
    ];
    stages.into_iter().filter(|(has, ..)| *has).map(|(_, stage, detail)| (stage, detail)).collect()
}

/// What to check after a failure at one of the stages that are the same for every protocol.
pub fn network_cure(stage: Stage) -> Option<&'static str> {
    match stage {
        Stage::Name => Some("check the host in the URL; a Service in another namespace is NAME.NAMESPACE"),
        Stage::Tcp => Some("check the port, that the server runs, and that no firewall or NetworkPolicy is in the way"),
        Stage::Proxy => Some("check the proxy's login and locationId, and that it lets this host and port through"),
        Stage::Tls | Stage::WebSocket | Stage::Login | Stage::Queue => None,
    }
}
