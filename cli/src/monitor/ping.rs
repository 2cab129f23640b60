//! `weir ping`.

use std::{process::ExitCode, sync::Arc};

use futures::TryStreamExt;
use serde_json::json;
use weir_worker::admin::{Answer, Ask};

use super::output::{self, Format, one_line, print};
use crate::client::AdminClient;

#[derive(clap::Args)]
pub struct Ping {
    /// The MessageBroker's name; or a flow's, to test all its other servers
    broker: String,
    /// Try this queue instead of those that flows name
    #[arg(long = "queue", value_name = "QUEUE")]
    queues: Vec<String>,
}

pub async fn run(
    Ping { broker, mut queues }: Ping,
    client: &Arc<AdminClient>,
    format: Format,
) -> anyhow::Result<ExitCode> {
    let flows = client.flows(None).await?;
    if queues.is_empty() {
        let named = flows.iter().flat_map(|flow| weir_worker::protocols::brokers::named_queues(&flow.spec));
        queues.extend(named.filter(|(on, ..)| *on == broker).map(|(_, queue, _)| queue.to_owned()));
        queues.sort();
        queues.dedup();
    }
    let (kind, worker, ask) = match flows.iter().find(|flow| flow.name() == broker) {
        Some(flow) if client.brokers().await?.iter().all(|known| known.name != broker) => {
            ("flow", client.worker(flow).await?, Ask::PingFlow)
        }
        _ => {
            let (worker, fresh) =
                (client.worker_at(&broker, &flows).await?, client.has_connection_to_spare(&broker).await?);
            ("broker", worker, Ask::Ping { broker: broker.clone(), queues, fresh })
        }
    };
    let mut answers = client.ask(&worker, ask).await?;
    let (mut checks, mut url) = (Vec::new(), String::new());
    while let Some(answer) = answers.try_next().await? {
        match answer {
            Answer::Note(text) => output::note(format!("note: {text}")),
            Answer::Check(check) => {
                if format == Format::Text {
                    if std::mem::replace(&mut url, check.url.clone()) != check.url {
                        print(format!("{}, from {}", one_line(&url), worker.name))?;
                    }
                    let stage = format!("{:?}", check.stage).to_lowercase();
                    let result = if check.passed { "ok" } else { "FAILED" };
                    print(format!("  {stage:10}{result:8}{}", one_line(&check.detail)))?;
                    check.cure.iter().try_for_each(|cure| print(format!("{:20}{}", "", one_line(cure))))?;
                }
                checks.push(check);
            }
            _ => {}
        }
    }
    let passed = checks.iter().all(|check| check.passed);
    if format == Format::Json {
        output::json(&json!({(kind): broker, "worker": worker.name, "passed": passed, "stages": checks}))?;
    }
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
