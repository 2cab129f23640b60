//! Puts a person's message into a flow's queue.

use anyhow::Context;
use jiff::Timestamp;
use weir_engine::message::{Message, Sending};

use crate::{
    Flow,
    protocols::amqp::{client::QueueKind, source::owner},
};

pub async fn run(flow: &Flow, message: &Message) -> anyhow::Result<()> {
    let (broker, queues) = flow.adapters.brokers.source().zip(flow.plan.queues()).context("the flow has no queue")?;
    let profile = broker.profile;
    // A subscription cannot be sent to, and its topic feeds others too.
    let is_subscription = profile.subscription(&queues.source).is_some();
    let (queue, kind) = match is_subscription {
        true => (&queues.retry, QueueKind::retry(&queues, flow.plan.needs_single_worker())),
        false => (&queues.source, QueueKind::Named),
    };
    // A broker that has seen an imported message before would confirm it, and drop it.
    let may_seem_repeated = profile.drops_repeated_ids || message.header("_AMQ_DUPL_ID").is_some();
    let outgoing = if is_subscription || may_seem_repeated {
        message.safe_copy(profile).owned_by(&owner(flow))
    } else {
        let mut plain = message.for_broker(profile, Sending::default(), Timestamp::now())?;
        plain.set_hops(0);
        plain
    };
    Ok(broker.connection().await?.send_copy(queue, kind, &outgoing).await?)
}
