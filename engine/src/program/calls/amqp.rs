//! The `amqp` step.

use std::sync::Arc;

use crate::{
    failure::Failure,
    program::{
        Compiler, Escape, Exchange, StepContext, Template,
        calls::{Destination, Request, Targets},
        data,
    },
    spec::{AmqpStep, TargetSpec},
};

pub struct AmqpCall {
    spec: AmqpStep,
    target: Arc<str>,
    name: Template,
}

impl AmqpCall {
    pub fn compile(spec: &AmqpStep, compiler: &mut Compiler<'_>) -> Self {
        let (field, name) = spec.routing_name().unwrap_or(("topic", ""));
        // A name that starts with a slash goes to the broker as it is, so a value must not be able to add a slash.
        let escape = if name.starts_with('/') { Escape::Url } else { Escape::Key };
        let name = compiler.template(&format!("amqp.{field}"), name, escape);
        Self { spec: spec.clone(), target: format!("broker {}", spec.broker).into(), name }
    }

    pub async fn run(&self, exchange: &Exchange, context: &StepContext<'_, impl Targets>) -> Result<(), Failure> {
        let name = self.name.render(exchange)?;
        if name.is_empty() {
            return Err(Failure::permanent("the name of the queue or topic is empty"));
        }
        let destination = if self.spec.queue.is_some() { Destination::Queue(&name) } else { Destination::Topic(&name) };
        let bundled = (!exchange.attachments.files().is_empty()).then(|| exchange.bundled()).transpose()?.map(Box::new);
        let message = bundled.as_ref().map_or(&exchange.message, |bundled| bundled);
        let with_properties = self.spec.transfer_properties.then(|| {
            let mut message = Box::new(message.clone());
            exchange.properties.iter().for_each(|(name, it)| message.set_application_header(name, data::to_header(it)));
            message
        });
        let message = with_properties.as_deref().unwrap_or(message);
        context.call(&self.target, Request::Amqp { spec: &self.spec, destination, message }).await.map(drop)
    }
}
