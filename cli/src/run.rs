//! `weir run`: the flows in some files, in this process, with no cluster.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::{Arc, Mutex},
    time::SystemTime,
};

use weir_engine::documents::{self, Documents, Keyed};
use weir_worker::{Flow, Secrets, Settings, admin, observe, protocols, run_until_signal, runtime, server};

/// The folder that holds the SQLite store and the crash notes, unless `--state` names another.
pub const DEFAULT_STATE: &str = ".weir";

#[derive(clap::Args)]
pub struct Args {
    /// YAML files or folders with flows, brokers, policies and Secrets
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Serve /status and /metrics here, for example 127.0.0.1:9090
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// The folder for the SQLite store and for notes on crashes
    #[arg(long, value_name = "DIR", default_value = DEFAULT_STATE)]
    state: PathBuf,
    #[command(flatten)]
    pub limits: runtime::Limits,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut documents = match documents::load(&args.files) {
        Ok(documents) if documents.plans.is_empty() => {
            eprintln!("the files hold no IntegrationFlow");
            return Ok(ExitCode::from(2));
        }
        Ok(documents) => documents,
        Err(mistakes) => {
            eprintln!("{mistakes}");
            return Ok(ExitCode::from(2));
        }
    };
    documents.plans.retain(|plan| !plan.flow.from.is_called());
    if documents.plans.is_empty() {
        eprintln!("every flow in the files is from direct, and runs only within a flow that calls it");
        return Ok(ExitCode::from(2));
    }
    observe::init_logging();
    let flows = flows(documents, &args.files, &args.state, false)?;
    if let Some(address) = args.listen {
        server::serve(address, server::for_many(flows.clone())).await?;
    }
    let socket = admin::Socket::serve(&args.state, flows.clone());
    if let Err(error) = &socket {
        tracing::warn!("commands with -f will not reach this process: no socket in {}: {error}", args.state.display());
    }
    run_until_signal(&flows).await?;
    Ok(ExitCode::SUCCESS)
}

/// The flows of `documents`, which came from `files`. Idle ones consume nothing, and neither do suspended ones.
pub fn flows(documents: Documents, files: &[PathBuf], state: &Path, idle: bool) -> anyhow::Result<Vec<Arc<Flow>>> {
    let Documents { plans, secrets, .. } = documents;
    let secrets = Arc::new(FileSecrets { files: files.to_vec(), read: Mutex::new((last_change(files), secrets)) });
    let build = |mut plan: weir_engine::plan::Plan| {
        let idle = idle || plan.flow.suspend;
        protocols::recall_queues(&mut plan, state, idle)?;
        let (namespace, secrets) = (plan.namespace.clone(), secrets.clone());
        let settings = Settings {
            worker: format!("weir-{}", std::process::id()),
            workers: 1,
            state: state.to_owned(),
            local: true,
            idle,
            secrets: Secrets::new(move |name, key| secrets.find(&namespace, name, key)),
            succession: Default::default(),
        };
        Flow::new(plan, settings)
    };
    plans.into_iter().map(build).collect()
}

/// The Secrets in the files, read again when the files change.
struct FileSecrets {
    files: Vec<PathBuf>,
    read: Mutex<(Option<SystemTime>, Keyed)>,
}

impl FileSecrets {
    fn find(&self, namespace: &str, name: &str, key: &str) -> Option<Vec<u8>> {
        let mut read = self.read.lock().ok()?;
        let changed = last_change(&self.files);
        if changed != read.0 {
            read.0 = changed;
            match documents::load(&self.files) {
                Ok(documents) => read.1 = documents.secrets,
                Err(mistakes) => tracing::warn!("keeping the Secrets as they were: {mistakes}"),
            }
        }
        read.1.get(&(namespace.to_owned(), name.to_owned()))?.get(key).cloned()
    }
}

pub fn last_change(paths: &[PathBuf]) -> Option<SystemTime> {
    let change = |path: &PathBuf| {
        let entries = path.read_dir().into_iter().flatten().flatten();
        // Hidden folders hold the state, which changes all the time.
        let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let inside: Vec<PathBuf> = visible.map(|entry| entry.path()).collect();
        path.metadata().and_then(|metadata| metadata.modified()).ok().max(last_change(&inside))
    };
    paths.iter().filter_map(change).max()
}
