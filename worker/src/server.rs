//! The port that the operator, the kubelet and Prometheus ask. It changes nothing and shows no message.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use axum::{
    Json, Router,
    extract::{Query, State},
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use serde::Deserialize;
use tokio::net::TcpListener;
use weir_engine::status::WorkerStatus;

use crate::{Flow, observe, runtime};

/// Short, since a late answer is how the operator notices a worker that hangs.
const LONG_POLL: Duration = Duration::from_secs(5);

/// Binds now, so that a port in use is an error at start, and serves in the background.
pub async fn serve(address: SocketAddr, routes: Router) -> anyhow::Result<SocketAddr> {
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let bound = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(bound)
}

/// For a pod, which runs one flow.
pub fn for_one(flow: Arc<Flow>) -> Router {
    let load = async |State(flow): State<Arc<Flow>>| Json(flow.load().await);
    let own = Router::new().route("/status", get(next_status)).route("/load", get(load));
    own.with_state(flow.clone()).merge(common(vec![flow]))
}

/// For `weir run`, which runs any number.
pub fn for_many(flows: Vec<Arc<Flow>>) -> Router {
    let statuses = async |State(flows): State<Vec<Arc<Flow>>>| {
        let by_name: BTreeMap<_, _> = flows.iter().map(|flow| (flow.plan.name.clone(), flow.health.status())).collect();
        Json(BTreeMap::from([("flows", by_name)]))
    };
    Router::new().route("/status", get(statuses)).with_state(flows.clone()).merge(common(flows))
}

fn common(flows: Vec<Arc<Flow>>) -> Router {
    let metrics = async |State(flows): State<Vec<Arc<Flow>>>| {
        ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], observe::metrics(&flows))
    };
    let started = async |State(flows): State<Vec<Arc<Flow>>>| {
        if flows.iter().all(|flow| flow.health.has_started()) {
            StatusCode::OK
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        }
    };
    let alive = async || if runtime::is_overrun() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
    Router::new()
        .route("/metrics", get(metrics))
        .route("/readyz", get(started))
        .route("/healthz", get(alive))
        .with_state(flows)
}

#[derive(Deserialize)]
struct Known {
    after: Option<u64>,
}

async fn next_status(State(flow): State<Arc<Flow>>, Query(known): Query<Known>) -> Json<WorkerStatus> {
    let mut status = flow.health.watch();
    let _ = tokio::time::timeout(LONG_POLL, status.wait_for(|status| Some(status.version) != known.after)).await;
    Json(flow.health.status())
}
