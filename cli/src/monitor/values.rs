//! `weir store set` and `weir store counters`.

use std::process::ExitCode;

use weir_worker::{
    admin::{Answer, Ask},
    store::Counter,
};

use super::output::{Format, List};
use crate::client::{AdminClient, Flow};

/// Leaves room to count on.
const HIGHEST: i64 = 1_000_000_000_000_000_000;

#[derive(clap::Args)]
pub struct Value {
    /// The entry's ID
    id: String,
    /// Its body, as text
    #[arg(allow_hyphen_values = true)]
    value: String,
}

#[derive(clap::Args)]
pub struct Counters {
    /// Only the counter of this name
    pub name: Option<String>,
    /// Make this the number that the next message gets
    #[arg(long, requires = "name", value_parser = clap::value_parser!(i64).range(0..=HIGHEST))]
    next: Option<i64>,
}

pub async fn set(
    client: &AdminClient,
    flow: &Flow,
    store: String,
    Value { id, value }: Value,
) -> anyhow::Result<ExitCode> {
    let done = format!("set {id:?} in store {store:?}");
    client.all(&client.worker(flow).await?, Ask::SetValue { store, id, value }).await?;
    eprintln!("{done}");
    Ok(ExitCode::SUCCESS)
}

pub async fn counters(
    client: &AdminClient,
    format: Format,
    flows: &[&Flow],
    args: Counters,
) -> anyhow::Result<ExitCode> {
    let set = args.name.clone().zip(args.next).map(|(name, next)| Counter { name, next });
    let (mut list, mut is_found) = (List::new(format, &["COUNTER", "NEXT"]), false);
    for flow in flows {
        for answer in client.all(&client.worker(flow).await?, Ask::Counters { set: set.clone() }).await? {
            let Answer::Counter(counter) = answer else { continue };
            if args.name.as_ref().is_none_or(|name| *name == counter.name) {
                is_found = true;
                list.item(&counter, || vec![counter.name.clone(), counter.next.to_string()])?;
            }
        }
    }
    if let Some(name) = args.name.filter(|_| !is_found) {
        anyhow::bail!("counter {name} has given no number yet; its first is 1");
    }
    list.finish().map(|()| ExitCode::SUCCESS)
}
