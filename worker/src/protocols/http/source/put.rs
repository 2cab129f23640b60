//! Runs a person's message as if a caller had sent it, and shows what that caller would be answered.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use tokio::sync::oneshot;
use weir_engine::{
    answer,
    message::{Message, Progress, Response},
    spec::HttpSource,
    verdict::Verdict,
};

use crate::{
    Flow,
    admin::{Answer, Entry, Output},
    run, runtime,
};

pub async fn run(flow: &Arc<Flow>, source: &HttpSource, message: Message, out: &Output) -> anyhow::Result<()> {
    let (name, limit) = (&flow.plan.name, source.body_limit());
    let is_running = !flow.settings.idle && !flow.stop.is_cancelled();
    ensure!(is_running, "flow {name} is not running, and has no queue in which a message could wait");
    ensure!(message.body().len() <= limit, "the body is larger than the {limit} bytes that flow {name} takes");

    let (flow, (tell, told)) = (flow.clone(), oneshot::channel());
    runtime::spawn(async move { drop(tell.send(answer_to(&flow, message).await)) }).detach();
    let (entry, failure) = told.await.context("the flow failed")??;
    out.send(Answer::Entry(entry.into())).await?;
    match failure {
        Some(failure) => bail!(failure),
        None => Ok(()),
    }
}

/// With the error, if the flow failed.
async fn answer_to(flow: &Arc<Flow>, message: Message) -> anyhow::Result<(Entry, Option<String>)> {
    let (id, respond) = (message.id(), &flow.program.respond);
    let (message, version) = respond.intake.sent_by_hand(message).map_err(anyhow::Error::msg)?;
    let outcome = run::answer(flow, message).await;
    let Response { status, message } = Response::from_http(respond.answer(&outcome, version));
    let failure = outcome.failure.as_ref().filter(|_| outcome.verdict != Verdict::Done);
    let progress = failure.map(|failure| Progress {
        attempts: 1,
        step: failure.step.clone(),
        error: failure.message.clone(),
        answer: answer::kept(failure, || flow.settings.secrets.logins()),
        ..Progress::default()
    });
    let mut entry = Entry { id, ..Entry::of(&message, progress.unwrap_or_default(), "", &format!("HTTP {status}")) };
    entry.add_content(&message);
    entry.headers.iter_mut().for_each(|headers| headers.retain(|name, _| !name.starts_with("JMS")));
    Ok((entry, failure.map(ToString::to_string)))
}
