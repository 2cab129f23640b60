//! What the Kafka source and step share: the settings, a producer, and errors in Weir's own words.

mod record;
mod topics;

use std::{env, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rdkafka::{
    ClientConfig, ClientContext,
    config::RDKafkaLogLevel,
    error::{KafkaError, RDKafkaErrorCode as Code},
    producer::{FutureProducer, Producer},
    util::Timeout,
};
pub use record::Record;
pub use topics::Keeping;
use weir_engine::{
    failure::{Failure, FailureKind},
    message::MAX_SIZE,
    spec::KafkaCluster,
};

use crate::{
    Secrets,
    admin::{Identity, Ping},
    net::{DEFAULTS, DialError, Stage, tls::SYSTEM_ROOTS_PEM},
};

/// For a question to the cluster.
pub const DEADLINE: Duration = Duration::from_secs(5);

/// Leaves room for the headers that Weir adds to a copy of the largest message.
const LARGEST_RECORD: usize = MAX_SIZE + (1 << 20);

/// Connects on first use, and again when a failure coincides with a change of its Secrets.
pub struct Cluster {
    spec: KafkaCluster,
    secrets: Secrets,
    client: Mutex<Option<Arc<Client>>>,
}

struct Client {
    config: ClientConfig,
    producer: FutureProducer<LastError>,
    last_error: LastError,
}

/// Keeps the reason for which connecting last failed. A call that fails says only that it timed out.
#[derive(Clone, Default)]
struct LastError(Arc<Mutex<Option<Code>>>);

impl ClientContext for LastError {
    fn error(&self, error: KafkaError, _reason: &str) {
        if let Some(code) = error.rdkafka_error_code().filter(|code| *code != Code::AllBrokersDown) {
            *self.0.lock() = Some(code);
        }
    }

    /// The library's lines can quote a login.
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}
}

impl Cluster {
    pub fn new(spec: &KafkaCluster, secrets: &Secrets) -> Self {
        Self { spec: spec.clone(), secrets: secrets.clone(), client: Mutex::default() }
    }

    pub async fn ping(&self, topic: &str) -> Ping {
        let found = self.partitions(topic).await.map(|count| format!("topic {topic} has {count} partitions"));
        let first_server = self.spec.url.split(',').next().unwrap_or_default();
        let identity = if first_server.starts_with("kafkas:") { Identity::Certificate } else { Identity::Unchecked };
        Ping::new(first_server, None, identity, found)
    }

    /// How to connect, with the Secrets as they are now.
    pub fn config(&self) -> Result<ClientConfig, Failure> {
        self.check_direct()?;
        let (spec, mut config) = (&self.spec, ClientConfig::new());
        let transport = if spec.uses_tls() { "ssl" } else { "plaintext" };
        config
            .set("bootstrap.servers", spec.servers())
            .set("security.protocol", if spec.sasl.is_some() { format!("sasl_{transport}") } else { transport.into() })
            .set("client.id", "weir")
            .set("allow.auto.create.topics", "false")
            .set("socket.nagle.disable", "true")
            .set("socket.timeout.ms", "30000")
            .set("reconnect.backoff.max.ms", "4000");
        if let Some(sasl) = &spec.sasl {
            let (username, password) = self.secrets.username_and_password(&sasl.secret_name)?;
            config.set("sasl.username", username).set("sasl.password", password);
        }
        let mut from_secret = |setting: &str, name: &str, key: &str| {
            self.secrets.text(name, key).map(|text| {
                config.set(setting, text);
            })
        };
        if let Some(tls) = &spec.tls {
            from_secret("ssl.ca.pem", &tls.ca_secret_name, "ca.crt")?;
        }
        if let Some(certificate) = &spec.client_certificate {
            from_secret("ssl.certificate.pem", &certificate.secret_name, "tls.crt")?;
            from_secret("ssl.key.pem", &certificate.secret_name, "tls.key")?;
        }
        if let Some(sasl) = &spec.sasl {
            config.set("sasl.mechanism", &sasl.mechanism);
        }
        let default_ca = DEFAULTS.tls.as_ref().filter(|_| spec.uses_tls() && spec.tls.is_none());
        if let Some(tls) = default_ca {
            let ca = self.secrets.text(&tls.ca_secret_name, "ca.crt")?;
            config.set("ssl.ca.pem", format!("{}{}", *SYSTEM_ROOTS_PEM, ca.trim_start_matches('\u{feff}')));
        }
        // The OpenSSL that is built in heeds these variables, but without them looks where no system keeps its roots.
        let has_ca = spec.tls.is_some() || default_ca.is_some();
        if !has_ca && ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().all(|name| env::var_os(name).is_none()) {
            config.set("ssl.ca.location", "probe");
        }
        Ok(config)
    }

    /// The library opens its own sockets and knows no proxy. It must not go round one unasked.
    fn check_direct(&self) -> Result<(), DialError> {
        let mut hosts =
            self.spec.servers().split(',').map(|it| it.rsplit_once(':').map_or(it, |(host, _)| host).trim());
        let Some(host) = hosts.find(|host| DEFAULTS.proxy_for(host).is_some()) else { return Ok(()) };
        Err(Stage::Name.error(format_args!("Kafka cannot be reached through a proxy; add {host} to noProxy")))
    }

    /// A Secret has changed since `config` was made.
    pub fn is_outdated(&self, config: &ClientConfig) -> bool {
        // The map itself has its passwords blanked out.
        self.config().is_ok_and(|now| now.config_map().keys().any(|key| now.get(key) != config.get(key)))
    }

    /// Succeeds once all in-sync replicas have the record. `shown_as` names the topic in an error.
    pub async fn send(&self, topic: &str, shown_as: &str, record: &Record) -> Result<(), Failure> {
        let client = self.client()?;
        let sent = client.producer.send(record.to_send(topic), Timeout::After(DEADLINE)).await;
        sent.map(drop).map_err(|(error, _)| {
            let kind = match error.rdkafka_error_code() {
                Some(Code::MessageSizeTooLarge | Code::InvalidRecord | Code::InvalidTopic | Code::InvalidTimestamp) => {
                    FailureKind::Permanent
                }
                // A computed name is this message's trouble.
                Some(Code::UnknownTopic | Code::UnknownTopicOrPartition | Code::TopicAuthorizationFailed)
                    if topic != shown_as =>
                {
                    FailureKind::Ordinary
                }
                _ => FailureKind::Outage,
            };
            Failure::new(kind, self.explain(&client, error.rdkafka_error_code(), shown_as).cause)
        })
    }

    /// The number of the topic's partitions, which shows that the cluster can be reached and the topic used.
    pub async fn partitions(&self, topic: &str) -> Result<usize, DialError> {
        self.check_direct()?;
        let client = self.client().map_err(|failure| DialError { stage: Stage::Login, cause: failure.message })?;
        let (asking, name) = (client.clone(), topic.to_owned());
        let asked = tokio::task::spawn_blocking(move || asking.partitions(&name));
        let partitions = asked.await.unwrap_or(Err(None)).map_err(|code| self.explain(&client, code, topic))?;
        client.last_error.0.lock().take();
        Ok(partitions)
    }

    fn client(&self) -> Result<Arc<Client>, Failure> {
        let mut current = self.client.lock();
        if let Some(client) = &*current {
            return Ok(client.clone());
        }
        let (config, last_error) = (self.config()?, LastError::default());
        let producer = (config.clone())
            .set("enable.idempotence", "true")
            .set("linger.ms", "0")
            // The same as Kafka's Java client, so that a key lands in the same partition from both.
            .set("partitioner", "murmur2_random")
            .set("message.timeout.ms", "15000")
            .set("message.max.bytes", LARGEST_RECORD.to_string())
            .set("topic.metadata.propagation.max.ms", "3000")
            .create_with_context(last_error.clone())
            .map_err(unusable)?;
        Ok(current.insert(Arc::new(Client { config, producer, last_error })).clone())
    }

    /// Also lets go of a client that cannot recover by itself.
    fn explain(&self, client: &Client, code: Option<Code>, topic: &str) -> DialError {
        if self.is_outdated(&client.config) || client.producer.client().fatal_error().is_some() {
            self.client.lock().take();
        }
        let timed_out =
            matches!(code, Some(Code::MessageTimedOut | Code::OperationTimedOut | Code::BrokerTransportFailure));
        describe(client.last_error.0.lock().filter(|_| timed_out).or(code), self.spec.servers(), topic)
    }
}

fn describe(code: Option<Code>, servers: &str, topic: &str) -> DialError {
    let (stage, cause) = match code.unwrap_or(Code::Unknown) {
        Code::UnknownTopic | Code::UnknownTopicOrPartition => (Stage::Queue, format!("topic {topic} does not exist")),
        Code::TopicAuthorizationFailed => (Stage::Queue, format!("this login may not use topic {topic}")),
        Code::GroupAuthorizationFailed => (Stage::Queue, "this login may not use the consumer group".to_owned()),
        Code::Authentication | Code::SaslAuthenticationFailed => {
            (Stage::Login, "the login was refused; check the mechanism and the Secret".to_owned())
        }
        Code::MessageSizeTooLarge => {
            (Stage::Queue, format!("the record is larger than topic {topic}'s max.message.bytes"))
        }
        Code::InvalidTimestamp => {
            (Stage::Queue, format!("topic {topic} refuses the record's timestamp; remove the header kafka_timestamp"))
        }
        Code::SSL => (Stage::Tls, "TLS failed; check the port, the CA and the certificate".to_owned()),
        Code::Resolve => (Stage::Name, "the name does not resolve".to_owned()),
        Code::BrokerTransportFailure | Code::AllBrokersDown | Code::MessageTimedOut | Code::OperationTimedOut => {
            (Stage::Tcp, "no broker answers".to_owned())
        }
        other => (Stage::Queue, format!("topic {topic}: {other}")),
    };
    DialError { stage, cause: format!("Kafka at {servers}: {cause}") }
}

/// The library's error would quote the setting's value.
pub fn unusable(_: KafkaError) -> Failure {
    Failure::outage("cannot set up a Kafka client; check that the certificates and the key in its Secrets are PEM")
}
