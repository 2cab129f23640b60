//! `weir queues`.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{bail, ensure};
use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::json;
use weir_worker::admin::{Answer, Ask, Queue, Role};

use super::{
    choice::Consent,
    output::{self, Format, List, note, or_dash},
};
use crate::client::{AT_ONCE, AdminClient, Flow};

#[derive(clap::Args)]
pub struct Queues {
    #[command(subcommand)]
    command: Option<Command>,
    /// Only the queues of this flow
    flow: Option<String>,
    /// Also look for what a flow on this queue has left behind; needed where a broker cannot list its queues
    #[arg(long, value_name = "QUEUE", conflicts_with = "flow")]
    former: Vec<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Delete a queue of Weir's own that is empty, and that no flow uses
    Delete {
        /// The queue's name
        queue: String,
        /// The MessageBroker, if flows use more than one
        #[arg(long)]
        broker: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Serialize)]
struct Used {
    #[serde(flatten)]
    queue: Queue,
    flows: Vec<String>,
}

#[derive(Default)]
struct Survey {
    queues: Vec<Used>,
    problems: Vec<String>,
}

pub async fn run(args: Queues, client: &Arc<AdminClient>, format: Format) -> anyhow::Result<ExitCode> {
    let flows = client.flows(args.flow.as_deref()).await?;
    let mut survey = Survey::of(client, &flows).await;
    if let Some(Command::Delete { queue, broker, consent }) = args.command {
        ensure!(
            args.flow.is_none(),
            super::Misuse("`weir queues delete` takes no flow: it must know the queues of all")
        );
        if let Some(problem) = survey.problems.first() {
            bail!("cannot tell which queues are in use: {problem}");
        }
        let broker = survey.broker_of_unused(&queue, broker)?;
        return delete(client, &flows, broker, queue, consent, format).await.map(|()| ExitCode::SUCCESS);
    }
    // A queue is unused only if every flow has said what it uses.
    if args.flow.is_none() && survey.problems.is_empty() {
        survey.add_unused(client, &flows, &args.former).await;
    }
    let mut list = List::new(format, &["BROKER", "QUEUE", "ROLE", "DEPTH", "FLOWS"]);
    for used @ Used { queue, flows } in &survey.queues {
        let depth = match queue.role {
            Role::Source | Role::Target if queue.missing => "missing".to_owned(),
            _ if queue.missing => "not made yet".to_owned(),
            _ => or_dash(queue.depth),
        };
        let broker = queue.broker.clone().unwrap_or_else(|| "-".to_owned());
        list.item(used, || vec![broker, queue.name.clone(), format!("{:?}", queue.role), depth, flows.join(",")])?;
    }
    list.finish()?;
    Ok(super::verdict(survey.problems))
}

impl Survey {
    async fn of(client: &AdminClient, flows: &[Flow]) -> Self {
        let asked = stream::iter(flows).map(async |flow| client.all(&client.worker(flow).await?, Ask::Queues).await);
        let answers: Vec<_> = asked.buffered(AT_ONCE).collect().await;
        let mut survey = Self::default();
        for (flow, answers) in flows.iter().zip(answers) {
            for queue in survey.queues_in(answers) {
                // Elsewhere than on a broker, a depth is each flow's own.
                let same = |it: &&mut Used| {
                    queue.broker.is_some()
                        && (&it.queue.broker, &it.queue.name, it.queue.role) == (&queue.broker, &queue.name, queue.role)
                };
                match survey.queues.iter_mut().find(same) {
                    Some(used) => used.flows.push(flow.name().to_owned()),
                    None => survey.queues.push(Used { queue, flows: vec![flow.name().to_owned()] }),
                }
            }
        }
        survey
    }

    fn queues_in(&mut self, answers: anyhow::Result<Vec<Answer>>) -> Vec<Queue> {
        let answers = answers.inspect_err(|error| self.problems.push(format!("{error:#}"))).unwrap_or_default();
        let queue = |answer| match answer {
            Answer::Queue(queue) => Some(queue),
            Answer::Note(text) => {
                note(format!("note: {text}"));
                None
            }
            _ => None,
        };
        answers.into_iter().filter_map(queue).collect()
    }

    async fn add_unused(&mut self, client: &AdminClient, flows: &[Flow], former: &[String]) {
        let mut sources = BTreeMap::<String, Vec<String>>::new();
        for Used { queue, .. } in &self.queues {
            let Some(broker) = &queue.broker else { continue };
            let known = sources.entry(broker.clone()).or_insert_with(|| former.to_vec());
            known.extend((queue.role == Role::Source).then(|| queue.name.clone()));
        }
        for (broker, sources) in sources {
            let ask = Ask::OwnQueues { broker: broker.clone(), sources };
            let answers = async { client.all(&client.worker_at(&broker, flows).await?, ask).await };
            for queue in self.queues_in(answers.await) {
                if self.user(&broker, &queue.name).is_none() {
                    self.queues.push(Used { queue, flows: Vec::new() });
                }
            }
        }
    }

    fn user(&self, broker: &str, name: &str) -> Option<&String> {
        let mut same =
            self.queues.iter().filter(|it| it.queue.broker.as_deref() == Some(broker) && it.queue.name == name);
        same.next()?.flows.first()
    }

    fn broker_of_unused(&self, queue: &str, named: Option<String>) -> anyhow::Result<String> {
        let brokers: BTreeSet<_> = self.queues.iter().filter_map(|used| used.queue.broker.clone()).collect();
        // Two MessageBrokers may be one broker, so a use on any of them counts.
        if let Some(flow) = brokers.iter().find_map(|broker| self.user(broker, queue)) {
            bail!("flow {flow} uses queue {queue}");
        }
        let only = brokers.first().filter(|_| brokers.len() == 1).cloned();
        named.or(only).ok_or_else(|| anyhow::anyhow!("name the queue's MessageBroker with --broker"))
    }
}

async fn delete(
    client: &AdminClient,
    flows: &[Flow],
    broker: String,
    name: String,
    Consent { yes, dry_run }: Consent,
    format: Format,
) -> anyhow::Result<()> {
    let worker = client.worker_at(&broker, flows).await?;
    let ask = |dry_run| Ask::DeleteQueue { broker: broker.clone(), name: name.clone(), dry_run };
    let what = format!("the empty queue {name} on broker {broker}");
    if !yes && !dry_run {
        client.all(&worker, ask(true)).await?;
        output::confirm(format!("delete {what}?")).await?;
    }
    client.all(&worker, ask(dry_run)).await?;
    match format {
        Format::Json => output::json(&json!({"broker": broker, "queue": name, "dryRun": dry_run})),
        Format::Text => output::print(format!("{} {what}", if dry_run { "would delete" } else { "deleted" })),
    }
}
