//! `weir check`: every mistake that can be found offline, and what the flows will do and need.

use std::{collections::BTreeMap, io::Write, path::PathBuf, process::ExitCode};

use weir_engine::{
    documents::{self, Documents},
    plan::Plan,
    validate::doubtful_names,
};

/// The operator's, unless the chart says otherwise.
const DEFAULT_MAX_WORKERS: u32 = 10;

#[derive(clap::Args)]
pub struct Args {
    /// YAML files or folders, or - for standard input; other kinds than Weir's are passed over
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Also print the workers and connections on this many worker nodes
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    nodes: Option<u32>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Some(documents) = load(&args.files) else { return Ok(ExitCode::FAILURE) };
    let Documents { plans, policies, brokers, .. } = &documents;
    anyhow::ensure!(plans.len() + policies.len() + brokers.len() > 0, "the files hold none of Weir's resources");
    let mut lines = Vec::new();
    for ((namespace, name), policy) in policies {
        let schedule = policy.schedule(false, &policy.dead_letter_queue("<queue>"));
        lines.push(format!("policy {}: {schedule}", qualified(namespace, name)));
    }
    lines.extend(plans.iter().map(|plan| describe_flow(plan, plans, args.nodes)));
    lines.extend(args.nodes.iter().flat_map(|nodes| describe_brokers(&documents, *nodes)));
    lines.push(format!(
        "valid: {}, {}, {}",
        counted(plans.len(), "flow", "flows"),
        counted(policies.len(), "policy", "policies"),
        counted(brokers.len(), "broker", "brokers"),
    ));
    // A reader such as `head` may have gone.
    drop(writeln!(std::io::stdout(), "{}", lines.join("\n")));
    Ok(ExitCode::SUCCESS)
}

/// Prints the mistakes, if there are any.
pub fn load(files: &[PathBuf]) -> Option<Documents> {
    documents::load(files).inspect_err(|mistakes| eprintln!("{mistakes}")).ok()
}

pub fn qualified(namespace: &str, name: &str) -> String {
    if namespace == "default" { name.to_owned() } else { format!("{namespace}/{name}") }
}

fn counted(count: usize, one: &str, several: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}

fn workers(plan: &Plan, nodes: u32) -> usize {
    match plan.flow.workers.clone().unwrap_or_default().wanted(nodes, DEFAULT_MAX_WORKERS) {
        _ if plan.flow.suspend || plan.flow.from.is_called() => 0,
        _ if plan.needs_single_worker() => 1,
        wanted => wanted as usize,
    }
}

fn describe_flow(plan: &Plan, all: &[Plan], nodes: Option<u32>) -> String {
    let end = plan.queues().map_or_else(|| "set aside".to_owned(), |queues| queues.dead_letter);
    let schedule = match plan.flow.from.is_synchronous() {
        _ if plan.flow.from.is_called() => plan.describe_callers(all),
        true if plan.flow.has_batches() => {
            format!("answers its caller; for a batch, {}", plan.policy.schedule(false, &end))
        }
        true => "answers its caller, no retries".to_owned(),
        false => plan.policy.schedule(plan.flow.is_ordered(), &end),
    };
    let needs = nodes.filter(|_| !plan.flow.from.is_called()).map(|nodes| {
        let each: u32 = plan.connections().values().map(|used| used.count()).sum();
        let workers = workers(plan, nodes);
        let connections = counted(workers * each as usize, "connection", "connections");
        format!("; {}, {connections}", counted(workers, "worker", "workers"))
    });
    let note = |problem| format!("\n  fit for weir run only; in a cluster, {problem}");
    let notes: String = plan.problems_in_a_cluster().into_iter().map(note).collect();
    let name = qualified(&plan.namespace, &plan.name);
    let warnings: String = doubtful_names(&plan.flow).map(|problem| format!("\n  warning: {problem}")).collect();
    format!("flow {name}: {schedule}{}{notes}{warnings}", needs.unwrap_or_default())
}

fn describe_brokers(documents: &Documents, nodes: u32) -> impl Iterator<Item = String> {
    // What the flows want, and what they need for one worker each.
    let mut totals = BTreeMap::<(&str, &str), (usize, usize)>::new();
    for plan in &documents.plans {
        for (broker, used) in plan.connections() {
            let (wanted, least) = totals.entry((&plan.namespace, broker)).or_default();
            *wanted += workers(plan, nodes) * used.count() as usize;
            *least += workers(plan, nodes).min(1) * used.count() as usize;
        }
    }
    documents.brokers.iter().map(move |((namespace, name), broker)| {
        let (wanted, least) = totals.get(&(namespace, name)).copied().unwrap_or_default();
        let verdict = match broker.connection_limit().map(|limit| limit as usize) {
            Some(limit) if least > limit => format!(", over the limit of {limit}: some flows will get no worker"),
            Some(limit) if wanted > limit => format!(", over the limit of {limit}: some flows will get fewer workers"),
            Some(limit) => format!(", within the limit of {limit}"),
            None => String::new(),
        };
        format!("broker {}: {}{verdict}", qualified(namespace, name), counted(wanted, "connection", "connections"))
    })
}
