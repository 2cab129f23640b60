//! Sources and targets. Each protocol has one folder with all of its network side, behind [`Source`] and [`Target`].
//!
//! This file picks the adapters for a plan. No other code outside a protocol's folder names that protocol.

pub mod amqp;
mod direct;
mod files;
mod former;
mod http;
mod kafka;
mod mail;
mod others;
mod pgp;
mod polling;
mod remote;
mod source;
mod store;
mod target;
mod timer;

use std::sync::Arc;

pub use amqp::monitor as brokers;
pub use former::recall_queues;
use futures::future::OptionFuture;
pub(crate) use source::Source;
pub(crate) use target::{CallResult, Target};
use tokio::task::JoinSet;
use weir_engine::{
    plan::Plan,
    program::calls::{Request, StepRef},
    spec::{self, Action},
    streaming::LargeBody,
};

use self::polling::{LargeBodies, Polled};
use crate::{Flow, Settings, admin::Queue};

/// The source and the targets of one flow. None of them connects before it is used.
pub struct Adapters {
    source: Box<dyn Source>,
    batches: Option<store::Batches>,
    /// By the step's index. `None` for a step that makes no calls.
    targets: Vec<Option<Box<dyn Target>>>,
    /// The connections to MessageBrokers, which the source, the steps and the queue monitor share.
    brokers: amqp::Brokers,
    large_bodies: LargeBodies,
}

fn source_of(spec: &spec::Source) -> Box<dyn Source> {
    match spec {
        spec::Source::Amqp(_) => Box::new(amqp::QueueSource),
        spec::Source::Kafka(spec) => Box::new(kafka::TopicSource::new(spec)),
        spec::Source::Http(spec) | spec::Source::Soap(spec) => Box::new(http::Listener(spec.clone())),
        spec::Source::Store(spec) => Box::new(store::EntrySource::new(&spec.name)),
        spec::Source::Sftp(spec) | spec::Source::Ftp(spec) => Box::new(Polled::new(spec.clone())),
        spec::Source::Mail(spec) => Box::new(Polled::new(spec.clone())),
        spec::Source::Direct(_) => Box::new(direct::Called),
        spec::Source::Timer(spec) => Box::new(timer::Timer::new(spec)),
    }
}

fn targets_of(plan: &Plan, settings: &Settings) -> Vec<Option<Box<dyn Target>>> {
    let (secrets, mut callers, mut accounts) = (&settings.secrets, http::Callers::default(), mail::Accounts::default());
    let mut target_of = |index, action: &Action| -> Option<Box<dyn Target>> {
        if action.packing() == Some(spec::Packing::Pgp) {
            return Some(Box::new(pgp::PgpTarget::default()));
        }
        let Action::Target(target) = action else {
            return action.needs_store().then(|| Box::new(store::StoreTarget) as _);
        };
        Some(match target {
            spec::Target::Amqp(_) => Box::new(amqp::QueueTarget),
            spec::Target::Kafka(spec) => Box::new(kafka::TopicTarget::new(spec, secrets)),
            spec::Target::Http(spec) => Box::new(callers.target(spec, secrets)),
            spec::Target::Soap(spec) => Box::new(callers.target(&spec.transport(), secrets)),
            spec::Target::Mail(spec) => Box::new(accounts.target(spec, secrets)?),
            spec::Target::Sftp(spec) | spec::Target::Ftp(spec) => {
                Box::new(files::FolderTarget::new(spec, index, plan, settings))
            }
            spec::Target::Store(_) => Box::new(store::StoreTarget),
        })
    };
    plan.flow.all_steps().enumerate().map(|(index, (_, step))| target_of(index, &step.action)).collect()
}

impl Adapters {
    pub(crate) fn new(plan: &Plan, settings: &Settings) -> Self {
        Self {
            source: source_of(&plan.flow.from),
            batches: plan.flow.has_batches().then(|| store::Batches::new(&plan.name)),
            targets: targets_of(plan, settings),
            brokers: amqp::Brokers::new(plan, settings),
            large_bodies: LargeBodies::default(),
        }
    }

    pub(crate) fn source(&self) -> &dyn Source {
        &*self.source
    }

    /// The complete batches of `aggregate` steps.
    pub(crate) fn batches(&self) -> Option<&dyn Source> {
        self.batches.as_ref().map(store::Batches::source)
    }

    /// Those of the source and of the batches, other than on a MessageBroker.
    pub(crate) async fn queues(&self, flow: &Flow) -> anyhow::Result<Vec<Queue>> {
        let mut queues = self.source.queues(flow).await?;
        if let Some(batches) = &self.batches {
            queues.extend(batches.queues(flow).await?);
        }
        Ok(queues)
    }

    pub(crate) fn targets(&self) -> &[Option<Box<dyn Target>>] {
        &self.targets
    }

    /// Runs the source until the flow stops. `background` gets the tasks that must last until all messages are settled.
    pub(crate) async fn run(&self, flow: &Arc<Flow>, background: &mut JoinSet<()>) {
        if flow.stop.run_until_cancelled(amqp::keep_targets_connected(flow, background)).await.is_none() {
            return;
        }
        // Both run for every source, since the flow may have had another kind before an edit.
        let mut watching = JoinSet::new();
        watching.spawn(amqp::watch_former_queues(flow.clone()));
        watching.spawn(former::watch(flow.clone()));
        tokio::join!(self.source.run(flow), OptionFuture::from(self.batches.as_ref().map(|batches| batches.run(flow))));
    }

    pub(crate) async fn call(&self, flow: &Flow, step: &StepRef, request: Request<'_>) -> CallResult {
        // The commonest call skips the trait, which allocates a future each time.
        if let Request::Amqp { spec, destination, message } = request {
            return amqp::send(flow, spec, destination, message).await;
        }
        let target = self.targets[step.index].as_ref().expect("each step that makes calls has a target");
        target.call(flow, step, request).await
    }

    /// The body of a message in progress that its source streams instead of loading it.
    pub(crate) fn large_body(&self, id: &str) -> Option<Arc<dyn LargeBody>> {
        self.large_bodies.lock().get(id).cloned()
    }

    pub async fn close(&self) {
        self.brokers.close().await;
    }
}
