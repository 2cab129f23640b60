//! The `amqp` step.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::{join_all, select_all};
use jiff::Timestamp;
use tokio::{sync::oneshot, task::JoinSet};
use tokio_util::sync::CancellationToken;
use weir_engine::{
    failure::Failure,
    message::{Message, Sending},
    program::calls::{Destination, Request, StepRef},
    spec::AmqpStep,
    text::is_computed,
};

use super::client::{AmqpFault, AmqpFaultKind, Broker, QueueKind};
use crate::{
    Backoff, Flow,
    health::Effect,
    protocols::{CallResult, Target},
};

pub struct QueueTarget;

#[async_trait]
impl Target for QueueTarget {
    async fn call(&self, flow: &Flow, _: &StepRef, request: Request<'_>) -> CallResult {
        let Request::Amqp { spec, destination, message } = request else { unreachable!("not an amqp step") };
        send(flow, spec, destination, message).await
    }
}

pub async fn send(flow: &Flow, spec: &AmqpStep, destination: Destination<'_>, message: &Message) -> CallResult {
    let broker = flow.adapters.brokers.target(&spec.broker).expect("the plan has every broker that a step names");
    if let Some(written) = written_destination(spec).filter(|written| written.name() != destination.name())
        && let Some(syntax) = broker.profile.syntax_gained(written.name(), destination.name())
    {
        let cause = format!("a value puts \"{syntax}\" into {written}, which broker {} reads as syntax", broker.name);
        return Err(Failure::permanent(cause));
    }
    let sending = Sending { durable: spec.durable, ttl: spec.ttl.map(|ttl| ttl.0) };
    let message = message.for_broker(broker.profile, sending, Timestamp::now())?;
    let connection = broker.connection().await?;
    connection.check_scheduling(destination, &message).await?;
    match connection.send(destination, &message).await {
        Ok(()) => Ok(None),
        // A computed name is this message's trouble, not an outage. It is also the message's content.
        Err(AmqpFault { kind, cause, words }) if fixed_destination(spec).is_none() => {
            let kind = if matches!(kind, AmqpFaultKind::Missing | AmqpFaultKind::Forbidden) {
                AmqpFaultKind::Declined
            } else {
                kind
            };
            let template = written_destination(spec).map(|written| written.to_string()).unwrap_or_default();
            let fault = AmqpFault { kind, cause: cause.replacen(&destination.to_string(), &template, 1), words };
            Err(Failure { is_doubtful: true, ..fault.into() })
        }
        Err(fault) => Err(fault.into()),
    }
}

fn written_destination(spec: &AmqpStep) -> Option<Destination<'_>> {
    spec.queue.as_deref().map(Destination::Queue).or(spec.topic.as_deref().map(Destination::Topic))
}

fn fixed_destination(spec: &AmqpStep) -> Option<Destination<'_>> {
    written_destination(spec).filter(|destination| !is_computed(destination.name()))
}

/// Keeps each broker that steps send to connected, so that a fault shows before a message meets it.
/// Returns once each has been tried.
pub async fn keep_targets_connected(flow: &Arc<Flow>, background: &mut JoinSet<()>) {
    let mut first_tries = Vec::new();
    for name in flow.plan.brokers.keys().filter(|name| sends_to(flow, name).next().is_some()) {
        let (tried, first_try) = oneshot::channel::<()>();
        first_tries.push(first_try);
        background.spawn(keep_ready(flow.clone(), name.clone(), tried));
    }
    join_all(first_tries).await;
}

fn sends_to<'a>(flow: &'a Flow, broker: &'a str) -> impl Iterator<Item = &'a AmqpStep> {
    flow.plan.flow.all_steps().filter_map(|(_, step)| step.target()?.amqp()).filter(move |send| send.broker == broker)
}

async fn keep_ready(flow: Arc<Flow>, name: String, tried: oneshot::Sender<()>) {
    let Some(broker) = flow.adapters.brokers.target(&name) else { return };
    let destinations: Vec<_> = sends_to(&flow, &name).filter_map(fixed_destination).collect();
    let (mut backoff, mut tried, mut _trouble) = (Backoff::default(), Some(tried), None);
    loop {
        let prepared = prepare(broker, &destinations).await;
        let trouble =
            |fault: &AmqpFault| flow.health.trouble(Effect::NotReady, "TargetUnavailable", fault.cause.clone());
        _trouble = prepared.as_ref().err().map(trouble);
        drop(tried.take());
        if let Ok(endings) = prepared {
            select_all(endings.iter().map(|ended| Box::pin(ended.cancelled()))).await;
            backoff.reset();
        }
        backoff.wait().await;
    }
}

/// Attaches the links, and returns what tells that they or the connection have ended.
async fn prepare(broker: &Broker, destinations: &[Destination<'_>]) -> Result<Vec<CancellationToken>, AmqpFault> {
    let connection = broker.connection().await?;
    let mut endings = Vec::new();
    for &destination in destinations {
        endings.push(connection.prepare(destination, QueueKind::Named).await?);
    }
    // With more destinations than the broker allows links, they push each other out as a matter of course.
    endings.retain(|_| destinations.len() < broker.profile.senders_per_connection);
    endings.push(connection.ended().clone());
    Ok(endings)
}
