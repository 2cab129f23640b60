//! Turns IntegrationFlows into workers, and reports on them.
//!
//! A flow goes through five steps: [`fetch`], [`validate`], [`build`], [`apply`] and [`report`]. Only the first and
//! the last two do I/O. Between validating and building, [`scale`] says how many workers a flow wants and
//! [`allocate`] how many it gets. The [`controller`] owns all state and drives the steps.

mod allocate;
mod apply;
mod build;
mod controller;
mod copies;
mod fetch;
mod leadership;
mod linking;
mod metrics;
mod names;
mod report;
mod scale;
mod settings;
mod validate;

use std::sync::Arc;

use anyhow::Context;
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    fmt,
    prelude::*,
};

use crate::{controller::Controller, leadership::Election, metrics::Metrics, settings::Settings};

// The controller has the main thread, and validation has its own. All I/O shares one more, so that no amount
// of work delays the lease or a probe.
#[tokio::main(worker_threads = 1)]
async fn main() -> anyhow::Result<()> {
    weir_engine::panics::make_fatal();
    let settings = Arc::new(Settings::parse());
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let levels = Targets::new().with_default(settings.log.min(LevelFilter::ERROR)).with_target("weir", settings.log);
    tracing_subscriber::registry().with(fmt::layer().json().flatten_event(true).with_target(false)).with(levels).init();
    let mut terminate = signal(SignalKind::terminate())?;

    let client = kube::Client::try_default().await.context("cannot find a cluster")?;
    let mut election = Election::join(client.clone(), &settings).await?;
    let metrics = Arc::new(Metrics::default());
    metrics::serve(settings.listen, metrics.clone()).await?;

    let lead = async {
        loop {
            tracing::info!("standing by");
            election.until_leading(true).await?;
            tracing::info!("leading");
            // Each term starts from a fresh listing, so it knows of every worker that the last leader let start.
            let controller = Controller::start(client.clone(), settings.clone(), metrics.clone());
            tokio::select! {
                () = controller.run() => {}
                lost = election.until_leading(false) => lost?,
            }
        }
    };
    let outcome = tokio::select! {
        failure = lead => failure,
        _ = terminate.recv() => Ok(()),
        _ = tokio::signal::ctrl_c() => Ok(()),
    };
    election.leave().await;
    outcome
}
