//! The steps that call a target. Each fills in a [`Request`], which a worker sends and `weir test` answers from mocks.

mod amqp;
mod files;
mod held;
pub(super) mod http;
mod kafka;
mod mail;
pub(super) mod pgp;
mod selection;
mod simulated_store;
pub(super) mod soap;
pub(super) mod store;

use std::sync::Arc;

use bytes::Bytes;
pub use held::Held;
use jiff::Timestamp;
pub use kafka::KafkaRequest;
pub use mail::{Mail, Mailbox};
pub use pgp::PgpTask;
pub use selection::{Selected, Version};
pub(super) use selection::{Selection, ids_overlap};
pub(crate) use simulated_store::SimulatedStore;
pub use store::StoreRequest;

pub use self::http::{TimeSpent, is_web_page};
use super::{Compiler, Exchange, StepContext, trace::Recorder};
use crate::{
    failure::Failure,
    message::Message,
    spec::{AmqpStep, Target},
    streaming::LargeBody,
};
pub use crate::{
    message::{Response, joined},
    profile::Destination,
};

/// A [`Target`], or another step that only a worker can do, compiled.
pub(super) enum CallStep {
    Amqp(Box<amqp::AmqpCall>),
    Kafka(Box<kafka::KafkaCall>),
    Http(Box<http::HttpCall>),
    Soap(Box<soap::SoapCall>),
    Mail(Box<mail::MailCall>),
    Upload(Box<files::UploadCall>),
    Store(Box<store::StoreCall>),
    Pgp(Box<pgp::PgpCall>),
}

impl CallStep {
    pub fn compile(target: &Target, compiler: &mut Compiler<'_>) -> Self {
        let key = target.key();
        match target {
            Target::Amqp(spec) => Self::Amqp(amqp::AmqpCall::compile(spec, compiler).into()),
            Target::Kafka(spec) => Self::Kafka(kafka::KafkaCall::compile(spec, compiler).into()),
            Target::Http(spec) => Self::Http(http::HttpCall::compile(key, spec, compiler).into()),
            Target::Soap(spec) => Self::Soap(soap::SoapCall::compile(spec, compiler).into()),
            Target::Mail(spec) => Self::Mail(mail::MailCall::compile(spec, compiler).into()),
            Target::Sftp(spec) | Target::Ftp(spec) => {
                Self::Upload(files::UploadCall::compile(key, spec, compiler).into())
            }
            Target::Store(spec) => Self::Store(store::StoreCall::compile(spec, compiler).into()),
        }
    }

    /// Calls other than `amqp` are boxed, so that their state does not make every message's future larger.
    pub async fn run(&self, exchange: &mut Exchange, context: &StepContext<'_, impl Targets>) -> Result<(), Failure> {
        match self {
            Self::Amqp(call) => call.run(exchange, context).await,
            Self::Kafka(call) => Box::pin(call.run(exchange, context)).await,
            Self::Http(call) => Box::pin(call.run(exchange, context)).await,
            Self::Soap(call) => Box::pin(call.run(exchange, context)).await,
            Self::Mail(call) => Box::pin(call.run(exchange, context)).await,
            Self::Upload(call) => Box::pin(call.run(exchange, context)).await,
            Self::Pgp(call) => Box::pin(call.run(exchange, context)).await,
            Self::Store(call) => Box::pin(call.run(exchange, context)).await,
        }
    }
}

/// A step as its calls and errors know it.
#[derive(Clone, Debug)]
pub struct StepRef {
    /// The step's position in [`crate::spec::FlowSpec::all_steps`].
    pub index: usize,
    pub name: String,
}

pub struct Call<'a> {
    pub step: &'a StepRef,
    /// Who is called: `broker main`, `erp.example.com`. Outages are counted for each target.
    pub target: Arc<str>,
    pub request: Request<'a>,
}

/// A request with every template filled in. The large ones are boxed, since each message's future holds several.
pub enum Request<'a> {
    Amqp {
        spec: &'a AmqpStep,
        destination: Destination<'a>,
        message: &'a Message,
    },
    /// From an `http` or `soap` step. Any status is an answer; the step judges it.
    Http(Box<::http::Request<Bytes>>),
    Kafka(KafkaRequest<'a>),
    Mail(Box<Mail>),
    Store(StoreRequest<'a>),
    /// The answer's body is the result.
    Pgp {
        task: &'a PgpTask,
        message: &'a Message,
    },
    /// A transaction's sends to one broker, or its changes to the store. There is at least one.
    Commit(&'a [Held]),
    /// From an `sftp` or `ftp` step. The name stays inside the step's folder.
    Upload {
        name: &'a str,
        message: &'a Message,
    },
}

pub trait Targets: Sync {
    /// Succeeds only once the target has confirmed. Requests that have no answer give `None`.
    fn call(&self, call: Call<'_>) -> impl Future<Output = Result<Option<Response>, Failure>> + Send;

    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    /// Whether the attempt is at a batch of an `aggregate` step, and not at a message from the flow's source.
    fn is_batch(&self) -> bool {
        false
    }

    /// Where to record the attempt's steps, if someone asks to see them.
    fn recorder(&self) -> Option<&Recorder> {
        None
    }

    /// The body of the message with this ID, if its source has not loaded it.
    fn large_body(&self, _id: &str) -> Option<Arc<dyn LargeBody>> {
        None
    }
}

/// A request as a test's `calls` see it.
#[derive(Default)]
pub(crate) struct Description {
    pub method: String,
    pub to: String,
    pub subject: String,
    pub message: Message,
}

impl Description {
    fn new(to: impl ToString, message: &Message) -> Self {
        Self { to: to.to_string(), message: message.clone(), ..Self::default() }
    }
}

/// What a test's mock may do to a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mocking {
    /// The request only settles an earlier one, and uses up no mock.
    Exempt,
    /// It has no answer, so a mock can only fail it.
    FailOnly,
    /// The mock answers, by default with an empty success.
    Answers,
    /// The [`SimulatedStore`] answers, unless the mock does.
    Overrides,
}

impl Request<'_> {
    /// `None` if a test does not count it as a call.
    pub(crate) fn describe(&self) -> Option<Description> {
        Some(match self {
            Self::Amqp { destination, message, .. } => Description::new(destination.name(), message),
            Self::Http(request) => http::describe(request),
            Self::Kafka(request) => Description::new(request.topic, request.message),
            Self::Mail(mail) => mail.describe(),
            Self::Pgp { message, .. } => Description::new("PGP", message),
            Self::Store(request) => request.describe()?,
            Self::Commit(_) => return None,
            Self::Upload { name, message } => Description::new(name, message),
        })
    }

    pub(crate) fn mocking(&self) -> Mocking {
        match self {
            Self::Amqp { .. } | Self::Kafka(_) | Self::Mail(_) | Self::Upload { .. } => Mocking::FailOnly,
            Self::Http(_) => Mocking::Answers,
            Self::Pgp { .. } => Mocking::Overrides,
            Self::Store(StoreRequest::Write { .. } | StoreRequest::Collect(_)) => Mocking::FailOnly,
            Self::Store(StoreRequest::Delete { .. } | StoreRequest::DeleteSelected { .. }) => Mocking::FailOnly,
            Self::Store(StoreRequest::Get { .. } | StoreRequest::Seen { .. }) => Mocking::Overrides,
            Self::Store(StoreRequest::Select { .. } | StoreRequest::Next { .. }) => Mocking::Overrides,
            Self::Commit(_) | Self::Store(StoreRequest::SetAside { .. }) => Mocking::Exempt,
            Self::Store(StoreRequest::Remember { .. } | StoreRequest::Release { .. }) => Mocking::Exempt,
        }
    }
}
