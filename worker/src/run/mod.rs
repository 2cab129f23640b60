//! The run loop: takes each message from its source to its verdict, the same way for every source.

mod bulkhead;
mod crashes;
mod gate;
mod grouping;
mod held;
mod item;
mod lanes;
mod pace;
mod passing;
mod supervised;
mod tracers;
mod window;

use std::sync::Arc;

pub use crashes::fingerprint;
pub use held::{Command, Ending, HeldMessage, Reason};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use weir_engine::{
    attempt::Outcome,
    failure::Failure,
    message::{FailureRecord, LOOPS, Message, Progress},
    plan::Plan,
    spec::{Fate, Ordering},
};
pub(crate) use window::{Usage, Window};

use crate::{Flow, Settings, health::Health};

/// A message that is still at its source.
pub struct Delivery<R> {
    pub message: Message,
    pub progress: Progress,
    /// It is not to be run, but to meet this fate once it is due, for the reason in `progress`.
    pub fate: Option<Fate>,
    pub history: History,
    pub receipt: R,
}

impl<R> Delivery<R> {
    fn cut_loop(&mut self, max_hops: u32) {
        self.message.take_hops_from_header();
        let Some(cause) = self.message.loops(max_hops).filter(|_| self.fate.is_none()) else { return };
        // A store entry that a person has retried is the same message as before, and still has its last error.
        if self.progress.error.starts_with(LOOPS) {
            return self.message.set_hops(0);
        }
        (self.progress.error, self.fate) = (cause, Some(Fate::DeadLetter));
    }
}

/// Whether a message may have been in a worker that crashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum History {
    New,
    Redelivered,
    /// The source does not say.
    Unknown,
}

/// A source's claim on one message. Dropping it unsettled leaves the message to be delivered again.
///
/// A method that fails is called again later, so it must leave the message where it was.
pub trait Receipt: Send + Sync + 'static {
    /// Cancelled once the source has taken the message back.
    fn lost(&self) -> &CancellationToken;

    /// The key that orders the message, if the source has its own, such as a partition.
    fn lane(&self) -> Option<String> {
        None
    }

    /// Whether the message is a batch of an `aggregate` step, and not from the flow's source.
    fn is_batch(&self) -> bool {
        false
    }

    /// Whether [`Self::lost`] also ends an attempt that is running, with no verdict.
    fn interrupts(&self) -> bool {
        false
    }

    /// The message is held on the allowance now, so the source may fetch another in its place.
    fn make_room(&mut self) {}

    /// Answers the sender, where the source does that. A failure counts as one of the steps.
    fn reply(&self, _arrived: &Message, _result: &Message) -> impl Future<Output = Result<(), Failure>> + Send {
        async { Ok(()) }
    }

    /// The flow is done with the message.
    fn finish(&mut self) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Leaves the message with the source until it is due. `false`: it has to wait in the worker.
    fn defer(&mut self, message: &Message, progress: &Progress) -> impl Future<Output = Result<bool, Failure>> + Send;

    /// The message waits in the worker to keep its order. A source that can, keeps its count across restarts.
    fn note(&mut self, _progress: &Progress) -> impl Future<Output = Result<(), Failure>> + Send {
        async { Ok(()) }
    }

    /// A person has corrected the held message. `true`: the source has the correction in place of the original.
    /// Otherwise it gets it only from [`Self::defer`] or [`Self::give_up`]. After a failure the original stands.
    fn correct(&mut self, _corrected: &Message) -> impl Future<Output = Result<bool, Failure>> + Send {
        async { Ok(false) }
    }

    /// Sets the message aside for good. `fate` is never `Block`.
    fn give_up(
        &mut self,
        message: &Message,
        failure_record: &FailureRecord,
        fate: Fate,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// After `finish` or `give_up`, for a person who waits to hear: fails unless the source is known to have that.
    fn confirm(&self) -> impl Future<Output = Result<(), Failure>> + Send {
        async { Ok(()) }
    }

    /// The source's name, for dead letters.
    fn source(&self) -> &str;
}

/// What the messages of one flow share.
pub struct Runner {
    pub held: held::Held,
    pub passing: passing::Passing,
    /// Has a token out for each caller that waits to be let in.
    pub(crate) callers: TaskTracker,
    pub(crate) gate: gate::Gate,
    pub(crate) tracers: tracers::Tracers,
    pace: Arc<pace::Pace>,
    bulkheads: bulkhead::Bulkheads,
    lanes: lanes::Lanes,
    grouping: grouping::Grouping,
    crashes: Option<crashes::Crashes>,
    tasks: TaskTracker,
}

impl Runner {
    pub fn new(plan: &Plan, settings: &Settings, health: &Health) -> anyhow::Result<Self> {
        let redelivers = !settings.idle && plan.flow.retries();
        Ok(Self {
            held: held::Held::default(),
            passing: passing::Passing::default(),
            callers: TaskTracker::new(),
            gate: gate::Gate::new(plan, health.clone()),
            tracers: tracers::Tracers::default(),
            pace: pace::Pace::new(&plan.flow, settings.workers).into(),
            bulkheads: bulkhead::Bulkheads::default(),
            lanes: lanes::Lanes::default(),
            grouping: grouping::Grouping::default(),
            crashes: redelivers.then(|| crashes::Crashes::open(plan, &settings.state)).transpose()?,
            tasks: TaskTracker::new(),
        })
    }

    /// The share of the concurrency in use since the last time of asking.
    pub fn busy(&self) -> f64 {
        self.pace.busy()
    }

    pub fn in_progress(&self) -> usize {
        self.pace.in_progress()
    }

    /// All that it has, running or waiting.
    pub fn messages(&self) -> usize {
        self.tasks.len()
    }

    /// It has no message at all, running or waiting.
    pub fn is_idle(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Waits until every message is settled or let go. For a flow that is stopping.
    pub async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn spawn(&self, message: impl Future<Output = ()> + Send + 'static) {
        crate::runtime::spawn(self.tasks.track_future(message)).detach();
    }

    pub(crate) async fn close(&self) {
        self.drain().await;
        self.crashes.iter().for_each(crashes::Crashes::stopped_cleanly);
    }
}

/// Starts a message's task. An ordered flow keeps the order of these calls. The source bounds how many it hands over.
pub fn dispatch(flow: &Arc<Flow>, mut delivery: Delivery<impl Receipt>) {
    let runner = &flow.runner;
    delivery.message.forget_answer();
    delivery.cut_loop(flow.plan.flow.max_hops());
    let suspect = runner.crashes.as_ref().and_then(|crashes| crashes.suspect(&delivery.message, delivery.history));
    if delivery.fate.is_none() {
        delivery.message.ensure_id();
    }
    let group = match flow.plan.flow.ordering {
        _ if delivery.receipt.is_batch() => None,
        Ordering::None => None,
        Ordering::Queue => Some(delivery.receipt.lane().unwrap_or_default()),
        Ordering::Group if flow.plan.flow.ordering_key.is_none() => {
            delivery.receipt.lane().or_else(|| flow.program.group(&delivery.message).ok()?)
        }
        Ordering::Group => {
            let (turn, flow) = (runner.grouping.join(flow.clone(), delivery.message.clone()), flow.clone());
            return runner.spawn(async move { item::Item::new(flow, delivery, suspect, turn.await).run().await });
        }
    };
    let turn = group.map(|group| runner.lanes.join(&group));
    runner.spawn(item::Item::new(flow.clone(), delivery, suspect, Ok(turn)).run());
}

/// Runs a message whose sender waits for the result: one attempt, within the flow's concurrency and rate.
/// It succeeded if the verdict is `Done`. Do not drop the future while it runs.
pub async fn answer(flow: &Arc<Flow>, mut message: Message) -> Outcome {
    let _counted = flow.runner.tasks.token();
    message.ensure_id();
    let seat = bulkhead::Seat::new(Some(message.size()), false);
    let job = supervised::Job::new(flow.clone(), message, Progress::default(), seat, false);
    job.seat.take(flow.runner.pace.slot(false).await);
    job.observed(async |message, parsed| job.run(message, parsed, Vec::new()).await).await
}
