//! `weir store`.

use std::{collections::BTreeMap, process::ExitCode, sync::Arc};

use anyhow::{Context, bail};
use weir_engine::spec;
use weir_worker::{
    admin::{Action, Answer, Ask, Scope},
    store::{batches_store, members_store},
};

use super::{
    Misuse,
    choice::{Change, Listing, Which},
    correct::{Again, Download},
    job::Monitor,
    output::{Format, List},
    values::{self, Counters, Value},
};
use crate::client::{AdminClient, Flow};

#[derive(clap::Args)]
pub struct Store {
    #[command(subcommand)]
    command: Command,
    /// The flow whose database to look in; by default, one that names the store
    #[arg(long, global = true)]
    flow: Option<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the data stores, or the entries of one
    List {
        /// The data store's name
        store: Option<String>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Show entries with headers and body
    Show(OfStore<Which>),
    /// Write the exact bytes of one's body
    Download(OfStore<Download>),
    /// Make entries that wait, or were set aside, due now, corrected or as they are
    Retry(OfStore<Again>),
    /// Delete entries for good
    Delete(OfStore<Change>),
    /// Write a value, in place of all that is under its ID
    Set(OfStore<Value>),
    /// List the counters, or set one
    Counters(Counters),
}

#[derive(clap::Args)]
struct OfStore<Rest: clap::Args> {
    /// The data store's name
    store: String,
    #[command(flatten)]
    rest: Rest,
}

pub async fn run(args: Store, client: &Arc<AdminClient>, format: Format) -> anyhow::Result<ExitCode> {
    let mut flows = client.flows(args.flow.as_deref()).await?;
    flows.retain(|flow| flow.spec.store.is_some() || flow.spec.missing_store().is_some());
    let of = |name: String| {
        let flow = keeper(&flows, &name)?;
        let whose = format!("in store {name}");
        anyhow::Ok(Monitor { client, format, flow, place: Scope::Store(name), noun: "entry", whose })
    };
    match args.command {
        Command::List { store: None, listing } if listing.by_error || listing.which.has_condition() => {
            Err(Misuse("name the store whose entries to choose from").into())
        }
        Command::List { store: None, .. } => list_stores(client, format, &flows).await,
        Command::List { store: Some(store), listing } => of(store)?.list(listing).await,
        Command::Set(it) => values::set(client, &keeper(&flows, &it.store)?, it.store, it.rest).await,
        Command::Counters(counters) => match &counters.name {
            Some(name) => values::counters(client, format, &[&keeper(&flows, name)?], counters).await,
            None => values::counters(client, format, &databases(&flows), counters).await,
        },
        Command::Show(it) => of(it.store)?.show(it.rest).await,
        Command::Download(it) => of(it.store)?.download(it.rest).await,
        Command::Retry(it) => of(it.store)?.again(it.rest, ["retry", "retried"]).await,
        Command::Delete(it) => of(it.store)?.change(it.rest, Action::Delete, ["delete", "deleted"]).await,
    }
}

/// The data stores and counters that it names, and those that hold its batches.
fn stores(flow: &Flow) -> impl Iterator<Item = String> {
    let steps = flow.spec.all_steps().filter_map(|(_, step)| step.target()?.store());
    let named = steps.flat_map(|step| [&step.write, &step.get, &step.select, &step.delete]).flatten();
    let counters = flow.spec.all_steps().filter_map(|(_, step)| match &step.action {
        spec::Action::Counter(counter) => Some(&counter.name),
        _ => None,
    });
    let written = flow.spec.from.store().into_iter().map(|source| &source.name).chain(named).chain(counters);
    written.cloned().chain([members_store(flow.name()), batches_store(flow.name())])
}

/// One flow for each database, a running one where there is a choice.
fn databases<'a>(flows: impl IntoIterator<Item = &'a Flow>) -> Vec<&'a Flow> {
    let mut by_secret = BTreeMap::new();
    for flow in flows {
        let chosen = by_secret.entry(flow.spec.database_secret()).or_insert(flow);
        if chosen.spec.suspend {
            *chosen = flow;
        }
    }
    by_secret.into_values().collect()
}

fn keeper(flows: &[Flow], store: &str) -> anyhow::Result<Flow> {
    let users: Vec<_> = flows.iter().filter(|flow| stores(flow).any(|name| name == store)).collect();
    let candidates = if users.is_empty() { databases(flows) } else { databases(users) };
    if let [first, second, ..] = candidates[..] {
        bail!("{} and {} keep their stores in different databases; choose with --flow", first.name(), second.name());
    }
    candidates.first().map(|flow| (*flow).clone()).context("no flow here has a store")
}

async fn list_stores(client: &AdminClient, format: Format, flows: &[Flow]) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(!flows.is_empty(), "no flow here has a store");
    let mut list = List::new(format, &["STORE", "STORED", "RETRY", "PROCESSING", "SET ASIDE"]);
    for flow in databases(flows) {
        for answer in client.all(&client.worker(flow).await?, Ask::Stores).await? {
            let Answer::Store(store) = answer else { continue };
            let counts = [store.stored, store.retry, store.processing, store.set_aside].map(|count| count.to_string());
            list.item(&store, || [store.name.clone()].into_iter().chain(counts).collect())?;
        }
    }
    list.finish().map(|()| ExitCode::SUCCESS)
}
