//! AMQP 1.0 queues and topics, on a MessageBroker.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    problem::{Problem, found},
    spec::{
        Channel, Context, Duration, Fate, Ordering, SourceMode, SourceQueue, SourceSpec, TargetSpec, UsedQueues,
        duration::is_zero, schema::exactly_one,
    },
    text::is_computed,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AmqpSource {
    /// The name of a MessageBroker.
    #[schemars(length(min = 1, max = 253))]
    pub broker: String,
    /// The queue, or a subscription: topic/Subscriptions/name on Azure, topic::name on Artemis.
    #[schemars(length(min = 1, max = 255))]
    pub queue: String,
    /// Messages that each worker fetches ahead of those in progress. Default: as many as concurrency.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 10_000))]
    pub prefetch: Option<u32>,
    /// Run expired messages instead of dead-lettering them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub consume_expired: bool,
    /// Once the steps are done, send the message to its JMSReplyTo, if it has one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reply: bool,
    /// Where failed messages wait. Default: the queue's name with .retry added.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 240))]
    pub retry_queue: Option<String>,
    /// Where dead letters go. Default: what the RetryPolicy says.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub dead_letter_queue: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = exactly_one(&["broker", "ttl", "durable", "transferProperties"]))]
pub struct AmqpStep {
    /// The name of a MessageBroker.
    pub broker: String,
    /// The queue. May hold ${ }.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    /// The topic; on RabbitMQ, a routing key of amq.topic, or /exchanges/NAME/KEY. May hold ${ }.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    /// The message expires this long after it is sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Duration>,
    /// Whether the message survives a restart of the broker. Default true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub durable: Option<bool>,
    /// Send the flow's properties too, as headers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub transfer_properties: bool,
}

impl SourceSpec for AmqpSource {
    fn mode(&self) -> SourceMode {
        SourceMode::Consumed
    }

    fn minds_expiry(&self) -> bool {
        !self.consume_expired
    }

    fn prefetch(&self) -> Option<u32> {
        self.prefetch
    }

    fn problems(&self, context: Context<'_>) -> Vec<Problem> {
        let Some(UsedQueues { source, retry, dead_letter, .. }) = self.queues(context) else { return Vec::new() };
        let is_consumed = format!("dead letters would go to {dead_letter}, which this flow consumes");
        found([
            (retry == source, "retryQueue", "must differ from the queue itself"),
            (dead_letter == source || dead_letter == retry, "deadLetterQueue", &is_consumed),
        ])
        .collect()
    }

    fn channel(&self) -> Option<Channel<'_>> {
        Some(Channel::OnBroker { broker: &self.broker, name: &self.queue })
    }

    fn broker_queue(&self) -> Option<SourceQueue> {
        Some(SourceQueue {
            broker: self.broker.clone(),
            name: self.queue.clone(),
            retry: self.retry_queue.clone().unwrap_or_else(|| format!("{}.retry", self.queue)),
            names_dead_letter_queue: self.dead_letter_queue.is_some(),
        })
    }

    fn queues(&self, context: Context<'_>) -> Option<UsedQueues> {
        let profile = context.brokers.get(&self.broker)?.kind.profile();
        let stem = profile.stem(&self.queue);
        let named = |queue: &Option<String>| queue.as_deref().map(|queue| profile.plain_name(queue).into_owned());
        Some(UsedQueues {
            broker: self.broker.clone(),
            source: profile.plain_name(&self.queue).into_owned(),
            retry: named(&self.retry_queue).unwrap_or_else(|| format!("{stem}.retry")),
            dead_letter: named(&self.dead_letter_queue).unwrap_or_else(|| context.policy.dead_letter_queue(&stem)),
        })
    }

    fn broker(&self) -> Option<&str> {
        Some(&self.broker)
    }

    fn keeps_order_across_workers(&self, Context { flow, brokers, .. }: Context<'_>) -> bool {
        let by_group_id = flow.ordering == Ordering::Group && flow.ordering_key.is_none();
        by_group_id && brokers.get(&self.broker).is_some_and(|broker| broker.kind.profile().pins_groups)
    }

    fn cannot_honour(&self, fate: Fate, context: Context<'_>) -> Option<String> {
        let kind = context.brokers.get(&self.broker)?.kind;
        let message = match fate {
            Fate::Reject if !kind.profile().reject => "a rejected message",
            Fate::Undeliverable if !kind.profile().undeliverable => "a message that is answered with undeliverable",
            _ => return None,
        };
        Some(format!("{kind:?} does not dead-letter {message}"))
    }
}

impl TargetSpec for AmqpStep {
    fn problems(&self, _: &str, context: Context<'_>) -> Vec<Problem> {
        let queue = self.queue.as_ref().zip(context.brokers.get(&self.broker));
        let is_subscription = queue.is_some_and(|(queue, broker)| !broker.kind.profile().can_send_to(queue));
        found([
            (is_zero(self.ttl), "ttl", "must be above 0"),
            (is_subscription, "queue", "a subscription can be read, not sent to; send to its topic"),
        ])
        .collect()
    }

    fn channel(&self) -> Option<(&'static str, Channel<'_>)> {
        Some(("queue", Channel::OnBroker { broker: &self.broker, name: self.queue.as_ref()? }))
    }

    fn is_computed(&self) -> bool {
        self.routing_name().is_some_and(|(_, name)| is_computed(name))
    }

    fn broker(&self) -> Option<&str> {
        Some(&self.broker)
    }

    fn routing_name(&self) -> Option<(&'static str, &str)> {
        self.queue.as_deref().map(|queue| ("queue", queue)).or_else(|| Some(("topic", self.topic.as_deref()?)))
    }
}
