//! `encode` and `decode` as PGP. They are calls because only a worker has the keys, and a key that is missing is an outage.

use std::sync::Arc;

use crate::{
    failure::{Failure, FailureKind},
    message::Message,
    program::{
        Exchange, StepContext,
        calls::{Request, Targets},
        data::{self, file::BINARY_TYPE},
        steps::{of_body, within_limit},
    },
    spec::{DecodeStep, EncodeStep, SecretRef},
};

/// With the names of Secrets.
pub enum PgpTask {
    Seal { encrypt: Option<String>, sign: Option<String>, armor: bool },
    Open { decrypt: Option<String>, verify: Option<String>, limit: usize },
}

pub struct PgpCall {
    task: PgpTask,
    target: Arc<str>,
}

impl PgpCall {
    pub fn seal(spec: &EncodeStep) -> Self {
        let (target, [encrypt, sign]) = names([&spec.encrypt, &spec.sign]);
        Self { task: PgpTask::Seal { encrypt, sign, armor: spec.armor }, target }
    }

    pub fn open(spec: &DecodeStep, limit: usize) -> Self {
        let (target, [decrypt, verify]) = names([&spec.decrypt, &spec.verify]);
        Self { task: PgpTask::Open { decrypt, verify, limit }, target }
    }

    /// The result is never the exchange's `response`: later idempotency keys may rest on that, and it is random.
    pub async fn run(&self, exchange: &mut Exchange, context: &StepContext<'_, impl Targets>) -> Result<(), Failure> {
        exchange.attachments.refuse("PGP")?;
        let message = Message::new(data::unpacked(&exchange.message).map_err(of_body)?);
        let answer = context.call(&self.target, Request::Pgp { task: &self.task, message: &message }).await;
        let answer = answer.map_err(|failure| match failure.kind {
            FailureKind::Outage => failure,
            _ => Failure { target: None, ..failure },
        })?;
        // With no mock, `weir test` leaves the body as it is.
        let body = within_limit(answer.map_or(message, |answer| answer.message).body()).map_err(of_body)?;
        let content_type = match self.task {
            PgpTask::Seal { armor: true, .. } => "text/plain",
            PgpTask::Seal { .. } => BINARY_TYPE,
            PgpTask::Open { .. } => "",
        };
        exchange.set_body(body, content_type);
        Ok(())
    }
}

fn names(secrets: [&Option<SecretRef>; 2]) -> (Arc<str>, [Option<String>; 2]) {
    let names = secrets.map(|secret| secret.as_ref().map(|it| it.secret_name.clone()));
    let listed: Vec<&str> = names.iter().flatten().map(String::as_str).collect();
    (format!("the PGP keys in {}", listed.join(" and ")).into(), names)
}
