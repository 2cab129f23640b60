//! Kafka, as a source and as a step.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    problem::{Problem, found},
    spec::{
        Channel, Context, Endpoint, Login, SecretRef, SourceMode, SourceSpec, TargetSpec, Tls, UsedQueues, schema::rule,
    },
    text::is_computed,
};

const ONLY_PARAMETERS: &str = "may hold parameters, but nothing of a message";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KafkaSource {
    /// Where Kafka is, and how to log in.
    pub cluster: KafkaCluster,
    /// The topic. A group that is new starts at its oldest record.
    #[schemars(length(max = 200), pattern(r"^[A-Za-z0-9._-]+$|\$\{"))]
    pub topic: String,
    /// The consumer group. Default: the flow's namespace and name, joined by a dot.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 200), pattern(r"^[A-Za-z0-9._-]+$|\$\{"))]
    pub group: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KafkaStep {
    /// Where Kafka is, and how to log in.
    pub cluster: KafkaCluster,
    /// The topic. May hold ${ }.
    pub topic: String,
    /// The record's key. May hold ${ }. Default: the header kafka_key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = rule(
    "!self.url.startsWith('kafka:') || !has(self.tls) && !has(self.clientCertificate)",
    "tls and clientCertificate need kafkas://"
))]
pub struct KafkaCluster {
    /// kafkas://host:port,host:port, or kafka:// for no TLS.
    #[schemars(length(max = 2048), pattern(r"^kafkas?://[^/@]+$|^\$\{"))]
    pub url: String,
    /// A SASL login.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sasl: Option<KafkaSasl>,
    /// Whom to trust.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// A TLS Secret to log in with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_certificate: Option<SecretRef>,
}

impl KafkaSource {
    pub fn group<'a>(&self, context: impl Into<Context<'a>>) -> String {
        let Context { namespace, name, .. } = context.into();
        self.group.clone().unwrap_or_else(|| format!("{namespace}.{name}"))
    }

    pub fn retry_topic<'a>(&self, context: impl Into<Context<'a>>) -> String {
        format!("{}.{}.retry", self.topic, self.group(context))
    }
}

impl KafkaCluster {
    pub fn endpoint(&self) -> Endpoint {
        let login = Login::of(self.sasl.as_ref().map(|sasl| &sasl.secret_name), None);
        Endpoint {
            client_certificate: self.client_certificate.clone(),
            ..Endpoint::new(&self.url, login, &self.tls, &None)
        }
    }

    /// The URL without its scheme.
    pub fn servers(&self) -> &str {
        self.url.split_once("://").map_or(&self.url, |(_, servers)| servers)
    }

    pub fn uses_tls(&self) -> bool {
        self.url.starts_with("kafkas:")
    }

    /// The schema has this rule too, but only the API server applies it, and not to processes and handlers.
    fn problems(&self) -> Vec<Problem> {
        let has_tls_settings = self.tls.is_some() || self.client_certificate.is_some();
        found([
            (has_tls_settings && !self.uses_tls(), "cluster", "tls and clientCertificate need kafkas://"),
            (is_computed(&self.url), "cluster.url", ONLY_PARAMETERS),
        ])
        .collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KafkaSasl {
    /// A Secret with username and password.
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: String,
    /// PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
    #[schemars(extend("enum" = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]))]
    pub mechanism: String,
}

impl SourceSpec for KafkaSource {
    fn mode(&self) -> SourceMode {
        SourceMode::Consumed
    }

    fn problems(&self, _: Context<'_>) -> Vec<Problem> {
        let computed = found([
            (is_computed(&self.topic), "topic", ONLY_PARAMETERS),
            (self.group.as_deref().is_some_and(is_computed), "group", ONLY_PARAMETERS),
        ]);
        computed.chain(self.cluster.problems()).collect()
    }

    fn channel(&self) -> Option<Channel<'_>> {
        Some(Channel::AtUrl { url: &self.cluster.url, name: &self.topic })
    }

    fn queues(&self, context: Context<'_>) -> Option<UsedQueues> {
        Some(UsedQueues {
            broker: self.cluster.url.clone(),
            source: self.topic.clone(),
            retry: self.retry_topic(context),
            dead_letter: context.policy.dead_letter_queue(&self.topic),
        })
    }

    /// A partition has one consumer, and a record's key one partition.
    fn keeps_order_across_workers(&self, context: Context<'_>) -> bool {
        context.flow.ordering_key.is_none()
    }
}

impl TargetSpec for KafkaStep {
    fn problems(&self, _: &str, _: Context<'_>) -> Vec<Problem> {
        self.cluster.problems()
    }

    fn channel(&self) -> Option<(&'static str, Channel<'_>)> {
        Some(("topic", Channel::AtUrl { url: &self.cluster.url, name: &self.topic }))
    }

    fn is_computed(&self) -> bool {
        is_computed(&self.topic)
    }
}
