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
    program::calls::{Destination, Held, Request, StepRef},
    spec::AmqpStep,
    text::is_computed,
};

use super::client::{AmqpFault, AmqpFaultKind, Broker, QueueKind};
use crate::{
    Backoff, Flow,
    admin::Ping,
    health::Effect,
    protocols::{CallResult, Target},
};

pub struct QueueTarget;

#[async_trait]
impl Target for QueueTarget {
    async fn call(&self, flow: &Flow, _: &StepRef, request: Request<'_>) -> CallResult {
        match request {
            Request::Amqp { spec, destination, message } => send(flow, spec, destination, message).await,
            Request::Commit(changes) => commit(flow, changes).await.map(|()| None),
            _ => unreachable!("not an amqp step"),
        }
    }

    /// A broker is pinged by its own name.
    async fn ping(&self) -> Option<Ping> {
        None
    }
}

pub async fn send(flow: &Flow, spec: &AmqpStep, destination: Destination<'_>, message: &Message) -> CallResult {
    let broker = broker_of(flow, spec);
    let message = outgoing(broker, spec, destination, message)?;
    let connection = broker.connection().await?;
    connection.check_scheduling(destination, &message).await?;
    connection.send(destination, &message).await.map(|()| None).map_err(|fault| failure_of(fault, spec, destination))
}

/// All of the sends go to one broker.
async fn commit(flow: &Flow, changes: &[Held]) -> Result<(), Failure> {
    let send_at = |index: usize| match changes[index].request() {
        Request::Amqp { spec, destination, message } => (spec, destination, message),
        _ => unreachable!("not an amqp step"),
    };
    let broker = broker_of(flow, send_at(0).0);
    let (connection, mut sends) = (broker.connection().await?, Vec::new());
    for (index, Held { step, .. }) in changes.iter().enumerate() {
        let (spec, destination, message) = send_at(index);
        let message = outgoing(broker, spec, destination, message).map_err(|failure| failure.in_step(&step.name))?;
        let checked = connection.check_scheduling(destination, &message).await;
        checked.map_err(|fault| Failure::from(fault).in_step(&step.name))?;
        sends.push((destination, message));
    }
    connection.commit(&sends).await.map_err(|(index, fault)| {
        let (spec, destination, _) = send_at(index);
        failure_of(fault, spec, destination).in_step(&changes[index].step.name)
    })
}

fn broker_of<'a>(flow: &'a Flow, spec: &AmqpStep) -> &'a Broker {
    flow.adapters.brokers.target(&spec.broker).expect("the plan has every broker that a step names")
}

fn outgoing(
    broker: &Broker,
    spec: &AmqpStep,
    destination: Destination<'_>,
    message: &Message,
) -> Result<Message, Failure> {
    if let Some(written) = written_destination(spec).filter(|written| written.name() != destination.name())
        && let Some(syntax) = broker.profile.syntax_gained(written.name(), destination.name())
    {
        let cause = format!("a value puts \"{syntax}\" into {written}, which broker {} reads as syntax", broker.name);
        return Err(Failure::permanent(cause));
    }
    let sending = Sending { durable: spec.durable, ttl: spec.ttl.map(|ttl| ttl.0) };
    Ok(message.for_broker(broker.profile, sending, Timestamp::now())?)
}

fn failure_of(fault: AmqpFault, spec: &AmqpStep, destination: Destination<'_>) -> Failure {
    if fixed_destination(spec).is_some() {
        return fault.into();
    }
    // A computed name is this message's trouble, not an outage. It is also the message's content.
    let AmqpFault { kind, cause, words } = fault;
    let kind =
        if matches!(kind, AmqpFaultKind::Missing | AmqpFaultKind::Forbidden) { AmqpFaultKind::Declined } else { kind };
    let template = written_destination(spec).map(|written| written.to_string()).unwrap_or_default();
    let fault = AmqpFault { kind, cause: cause.replacen(&destination.to_string(), &template, 1), words };
    Failure { is_doubtful: true, ..fault.into() }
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
