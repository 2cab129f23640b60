//! The process in a flow's pods.

use std::{
    collections::BTreeMap,
    fs, io,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::Context;
use clap::Parser;
use weir_engine::{
    handover::Handover,
    plan::{ConfigMap, Plan},
    problem::is_file_name,
};
use weir_worker::{
    Flow, Secrets, Settings, Succession, admin, observe, protocols::brokers, run_until_signal, runtime, server,
};

/// Runs one flow from the plan that the operator mounts. To run flows by hand, use `weir run`.
#[derive(Parser)]
#[command(name = "weir-worker", version)]
struct Args {
    /// The plan, as JSON
    #[arg(long)]
    plan: PathBuf,
    /// The folder with a folder for each Secret
    #[arg(long)]
    secrets: PathBuf,
    /// The folder with a folder for each ConfigMap
    #[arg(long)]
    config_maps: PathBuf,
    /// A folder that outlives a crash of this process
    #[arg(long)]
    state: PathBuf,
    /// Where to serve the status, the probes and the metrics
    #[arg(long)]
    listen: SocketAddr,
    /// Where to serve `weir dead-letters` and its kin: a loopback address
    #[arg(long)]
    admin: SocketAddr,
    /// How brokers and the message log know this worker
    #[arg(long, env = "WEIR_WORKER_NAME", default_value = "worker")]
    name: String,
    /// The workers that share the flow's rate limit
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    workers: u32,
    /// Consume nothing; only serve the admin port
    #[arg(long)]
    idle: bool,
    /// First log in to the brokers and look for the queues, and exit if that fails
    #[arg(long)]
    ping: bool,
    /// Do nothing but that
    #[arg(long)]
    only_ping: bool,
    /// Exit when a mounted Secret changes
    #[arg(long, requires = "idle")]
    until_secrets_change: bool,
    /// How far the last pod's timer had come
    #[arg(long, env = "WEIR_HANDOVER")]
    handover: Option<String>,
    /// Where to write how far this pod's timer has come
    #[arg(long)]
    handover_file: Option<PathBuf>,
    #[command(flatten)]
    limits: runtime::Limits,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    runtime::block_on(args.limits, run(args))
}

async fn run(args: Args) -> anyhow::Result<()> {
    anyhow::ensure!(args.admin.ip().is_loopback(), "--admin must be a loopback address: it has no login of its own");
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    observe::init_logging();

    let plan = read_plan(&args.plan, &args.config_maps)?;
    let settings = Settings {
        worker: args.name,
        workers: args.workers,
        state: args.state,
        local: false,
        idle: args.idle,
        secrets: Secrets::mounted(args.secrets.clone()),
        succession: Succession {
            inherited: args.handover.as_deref().and_then(Handover::parse),
            leave_in: args.handover_file,
        },
    };
    let flow = Flow::new(plan, settings)?;
    if args.only_ping {
        return brokers::ping_all(&flow).await;
    }
    if args.ping {
        brokers::ping_all(&flow).await?;
    }
    server::serve(args.listen, server::for_one(flow.clone())).await?;
    server::serve(args.admin, admin::routes(vec![flow.clone()])).await?;
    let flows = [flow];
    tokio::select! {
        outcome = run_until_signal(&flows) => outcome,
        () = Secrets::remounted(&args.secrets), if args.until_secrets_change => Ok(()),
    }
}

fn read_plan(file: &Path, config_maps: &Path) -> anyhow::Result<Plan> {
    let json = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let mut plan: Plan = serde_json::from_slice(&json).with_context(|| format!("{} is not a plan", file.display()))?;
    let mut mounted = BTreeMap::new();
    for name in plan.config_map_names().into_iter().filter(|name| is_file_name(name)) {
        let keys = read_keys(&config_maps.join(&name)).with_context(|| format!("cannot read ConfigMap {name}"))?;
        mounted.insert(name, keys);
    }
    plan.read_config_maps(|name| mounted.remove(name));
    Ok(plan)
}

fn read_keys(folder: &Path) -> io::Result<ConfigMap> {
    let mut keys = ConfigMap::default();
    for entry in folder.read_dir()? {
        let key = entry?.file_name().to_string_lossy().into_owned();
        // The kubelet's own entries begin with two dots.
        if is_file_name(&key) {
            let value = fs::read(folder.join(&key))?;
            keys.0.insert(key, value.into());
        }
    }
    Ok(keys)
}
