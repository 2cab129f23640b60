//! Whether an operator leads. Without one, the status of a resource stays as it was, whatever happens to the flow.

use std::time::{Duration, Instant};

use k8s_openapi::{
    api::coordination::v1::Lease,
    jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser},
};
use kube::{Api, Client, ResourceExt, api::ListParams, client::Body};
use tokio::{sync::Mutex, time::timeout};

use super::PATIENCE;

/// Where the documented installation has its Lease, for a user who may not list them.
const USUAL: (&str, &str) = ("weir-system", "weir-operator");
/// The server's clock is known only to the second, and the next leader needs a moment.
const GRACE: SignedDuration = SignedDuration::from_secs(3);
const KEPT_FOR: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Leadership(Mutex<Option<(Instant, Option<String>)>>);

impl Leadership {
    /// A sentence that says that no operator leads. `None` if one does, or if the user may not read its Lease.
    pub async fn absence(&self, client: &Client) -> Option<String> {
        let mut known = self.0.lock().await;
        if known.as_ref().is_none_or(|(when, _)| when.elapsed() > KEPT_FOR) {
            let absence = timeout(PATIENCE, look(client)).await.ok().flatten();
            *known = Some((Instant::now(), absence));
        }
        known.as_ref()?.1.clone()
    }
}

async fn look(client: &Client) -> Option<String> {
    // The time first: a Lease that is read later can only be fresher.
    let (now, leases) = (server_time(client).await?, leases(client).await);
    let renewed = |lease: &Lease| Some(lease.spec.as_ref()?.renew_time.as_ref()?.0);
    let is_held = |lease: &Lease| {
        lease.spec.as_ref().zip(renewed(lease)).is_some_and(|(spec, renewed)| {
            let lasts = SignedDuration::from_secs(spec.lease_duration_seconds.unwrap_or(0).into());
            spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty())
                && now.duration_since(renewed) <= lasts + GRACE
        })
    };
    let last = leases.iter().max_by_key(|lease| renewed(lease)).filter(|_| !leases.iter().any(is_held))?;
    Some(format!("no operator leads: nobody holds the Lease {}/{}", last.namespace()?, last.name_any()))
}

/// The Leases that are named as the chart names the operator's.
async fn leases(client: &Client) -> Vec<Lease> {
    let not_of_nodes = ListParams::default().fields("metadata.namespace!=kube-node-lease");
    let is_weirs = |lease: &Lease| lease.name_any().strip_suffix("-operator").is_some_and(|it| it.contains("weir"));
    match Api::<Lease>::all(client.clone()).list(&not_of_nodes).await {
        Ok(all) => all.into_iter().filter(is_weirs).collect(),
        Err(_) => Api::<Lease>::namespaced(client.clone(), USUAL.0).get(USUAL.1).await.into_iter().collect(),
    }
}

/// This machine's clock may be off by more than a Lease lasts.
async fn server_time(client: &Client) -> Option<Timestamp> {
    let response = client.send(hyper::Request::get("/version").body(Body::empty()).ok()?).await.ok()?;
    DateTimeParser::new().parse_timestamp(response.headers().get(hyper::header::DATE)?.as_bytes()).ok()
}
