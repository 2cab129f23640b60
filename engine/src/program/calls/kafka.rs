//! The `kafka` step.

use std::sync::Arc;

use crate::{
    failure::Failure,
    message::{Message, Value},
    program::{
        Compiler, Escape, Exchange, StepContext, Template,
        calls::{Request, Targets},
        key::Key,
    },
    spec::KafkaStep,
};

pub struct KafkaRequest<'a> {
    pub spec: &'a KafkaStep,
    pub topic: &'a str,
    pub key: Option<&'a str>,
    pub message: &'a Message,
}

pub struct KafkaCall {
    spec: KafkaStep,
    target: Arc<str>,
    topic: Template,
    key: Option<Key>,
}

impl KafkaCall {
    pub fn compile(spec: &KafkaStep, compiler: &mut Compiler<'_>) -> Self {
        Self {
            spec: spec.clone(),
            target: format!("Kafka at {}", spec.cluster.servers()).into(),
            topic: compiler.template("kafka.topic", &spec.topic, Escape::Key),
            key: spec.key.as_ref().map(|key| Key::compile("kafka.key", key, compiler)),
        }
    }

    pub async fn run(&self, exchange: &Exchange, context: &StepContext<'_, impl Targets>) -> Result<(), Failure> {
        let topic = self.topic.render(exchange)?;
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if !(1..=249).contains(&topic.len()) || !topic.bytes().all(allowed) {
            return Err(Failure::permanent("a topic's name has 1 to 249 letters, digits, dots, dashes or underscores"));
        }
        let (mut message, mut key) = (exchange.bundled()?, None);
        if let Some(named) = &self.key {
            match named.binary(exchange)? {
                Some(bytes) => message.to_mut().set_application_header("kafka_key", Value::Binary(bytes)),
                None => key = Some(named.render(exchange)?),
            }
        }
        let request = KafkaRequest { spec: &self.spec, topic: &topic, key: key.as_deref(), message: &message };
        context.call(&self.target, Request::Kafka(request)).await.map(drop)
    }
}
