//! `weir ping FLOW`: tests the way to a flow's source and targets, stage by stage.

use anyhow::ensure;
use url::Url;
use weir_engine::spec::Proxy;

use super::{Answer, Check, Output};
use crate::{
    Flow,
    net::{DEFAULTS, DialError, Stage},
};

/// How far an adapter got in reaching its server.
pub struct Ping {
    url: String,
    stages: Vec<(Stage, String)>,
    /// What it found on the server.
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
        Self { url: url.to_owned(), stages: stages(url, proxy, identity, true), result: result.map_err(Into::into) }
    }

    async fn report(self, out: &Output) -> anyhow::Result<()> {
        let check = |stage, passed: bool, detail| {
            // At the later stages the cause names its own cure.
            let cure = network_cure(stage).filter(|_| !passed).map(str::to_owned);
            out.send(Answer::Check(Check { url: self.url.clone(), stage, passed, detail, cure }))
        };
        let (last, passed, detail) = match self.result {
            Ok(found) => (Stage::Queue, true, found),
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
    let mut tested_any = false;
    for ping in pings {
        if let Some(ping) = ping.await {
            ping.report(out).await?;
            tested_any = true;
        }
    }
    let name = &flow.plan.name;
    ensure!(
        tested_any,
        "flow {name} names no folder, mailbox or topic; to test a broker, give the MessageBroker's name"
    );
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
