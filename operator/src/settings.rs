//! The command line.

use std::{collections::BTreeMap, env, net::SocketAddr};

use clap::Parser;
use weir_engine::spec::{Resources, Workers};

const DEFAULT_RESOURCES: &str = r#"{"requests":{"cpu":"10m","memory":"32Mi"},"limits":{"memory":"512Mi"}}"#;

/// Runs the workers of IntegrationFlows, and reports on them.
#[derive(Debug, Parser)]
#[command(name = "weir-operator", version)]
pub struct Settings {
    /// The image that holds weir-worker
    #[arg(long)]
    pub worker_image: String,
    /// When nodes pull it
    #[arg(long, default_value = "IfNotPresent", value_parser = ["Always", "IfNotPresent", "Never"])]
    pub worker_image_pull_policy: String,
    /// A Secret to pull it with, in each flow's namespace; may be repeated
    #[arg(long = "worker-image-pull-secret")]
    pub worker_image_pull_secrets: Vec<String>,
    /// Requests and limits, as JSON, for flows that set none
    #[arg(long, default_value = DEFAULT_RESOURCES, value_parser = |json: &str| serde_json::from_str::<Resources>(json))]
    pub worker_resources: Resources,
    /// The pod settings of a flow's `workers`, as JSON, for flows that do not set them
    #[arg(long, default_value = "{}", value_parser = worker_defaults)]
    pub worker_defaults: Workers,
    /// The most workers for a flow that does not say
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    pub max_workers: u32,
    /// A namespace whose flows to run; may be repeated [default: all]
    #[arg(long = "namespace")]
    pub namespaces: Vec<String>,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, default_value = "0.0.0.0:8080")]
    pub listen: SocketAddr,
    /// The Lease that replicas elect their leader with
    #[arg(long, default_value = "weir-operator")]
    pub lease: String,
    /// The Lease's namespace
    #[arg(long, env = "POD_NAMESPACE")]
    pub lease_namespace: String,
    /// This replica's name, which no other may share
    #[arg(long, env = "POD_NAME")]
    pub identity: String,
    /// The least level that is logged
    #[arg(long, env = "WEIR_LOG", default_value = "info")]
    pub log: tracing::level_filters::LevelFilter,
    #[arg(skip = inherited_environment())]
    pub worker_environment: BTreeMap<String, String>,
}

fn worker_defaults(json: &str) -> Result<Workers, String> {
    let defaults: Workers = serde_json::from_str(json).map_err(|error| error.to_string())?;
    if defaults.max.is_some() || defaults.count.is_some() || defaults.autoscale.is_some() {
        return Err("the number of workers is set by --max-workers".to_owned());
    }
    defaults.problems().first().map_or(Ok(defaults), |problem| Err(problem.to_string()))
}

/// Workers log and trace as the operator is told to. Headers hold credentials, which do not belong in a pod's spec.
fn inherited_environment() -> BTreeMap<String, String> {
    let is_inherited = |name: &str| name == "WEIR_LOG" || name.starts_with("OTEL_") && !name.ends_with("_HEADERS");
    env::vars().filter(|(name, _)| is_inherited(name)).collect()
}
