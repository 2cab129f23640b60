//! Runs an attempt as a task of its own, so that a step that never ends costs only its message.

use std::sync::{Arc, OnceLock};

use weir_engine::{
    attempt::{Attempt, Outcome},
    failure::Failure,
    message::{Message, Progress},
    outage::Target,
    program::{
        Exchange,
        calls::{Call, Response, Targets},
        data::Parsed,
        trace::Recorder,
    },
    streaming::LargeBody,
    verdict::Verdict,
};

use super::{bulkhead::Seat, tracers};
use crate::{
    Flow,
    observe::CallSpans,
    runtime::{Abandoned, supervise},
};

/// All that one attempt needs. Its task may outlive the message's.
pub struct Job {
    pub flow: Arc<Flow>,
    pub message: Message,
    pub progress: Progress,
    pub seat: Seat,
    is_batch: bool,
    spans: OnceLock<Option<CallSpans>>,
    recorder: OnceLock<Recorder>,
}

impl Job {
    pub fn new(flow: Arc<Flow>, message: Message, progress: Progress, seat: Seat, is_batch: bool) -> Arc<Self> {
        Arc::new(Self { flow, message, progress, seat, is_batch, spans: OnceLock::new(), recorder: OnceLock::new() })
    }

    pub fn attempt(&self) -> Attempt<'_, Self> {
        let Self { flow, message, progress, .. } = self;
        let outages = (self.is_batch || !flow.plan.flow.from.is_synchronous()).then_some(&flow.runner.gate.outages);
        Attempt::new(&flow.program, self, outages, message, progress)
    }

    /// Tells the status, the metrics and the message log of what `steps` makes of the message, and frees the slot.
    pub async fn observed(&self, steps: impl AsyncFnOnce(&Message, Parsed) -> Outcome) -> Outcome {
        let Self { flow, message, progress, seat, spans, recorder, .. } = self;
        let readers = flow.runner.tracers.wanting(message);
        if !readers.is_empty() {
            recorder.get_or_init(|| Recorder::new(tracers::LIMITS));
        }
        let parsed = Parsed::default();
        let observed = flow.observer.begin(&flow.program, message, &parsed, progress.attempts.saturating_add(1));
        spans.get_or_init(|| observed.call_spans());
        let outcome = steps(observed.traced().unwrap_or(message), parsed).await;
        seat.leave();
        if outcome.failure.is_none() {
            flow.health.succeeded(None);
        }
        let failures = outcome.failure.iter().chain(&outcome.handler_failure);
        failures.filter(|failure| failure.was_tried).for_each(|failure| flow.health.step_failed(failure));
        flow.runner.gate.show(&flow.program);
        flow.observer.end(observed, message, &outcome);
        if let Some(trace) = recorder.get().map(|recorder| recorder.finish(message, &outcome)) {
            readers.into_iter().for_each(|reader| drop(reader.send(trace.clone())));
        }
        outcome
    }

    pub async fn run(self: &Arc<Self>, traced: &Message, parsed: Parsed, probes: Vec<Target>) -> Outcome {
        let (job, traced) = (self.clone(), traced.clone());
        match supervise(async move { job.attempt().probing(probes).run(&traced, parsed).await }).await {
            Ok(outcome) => outcome,
            Err(abandoned) => Box::pin(self.give_up(abandoned)).await,
        }
    }

    /// The handlers run as after any permanent failure, and may never end either.
    async fn give_up(self: &Arc<Self>, abandoned: Abandoned) -> Outcome {
        let spec = &self.flow.plan.flow;
        let may_be_in_part = spec.all_steps().any(|(_, step)| step.action.has_parts());
        let (number, failure) = (self.attempt().number(), self.failure_of(abandoned));
        let exchange = Exchange::new(self.message.clone(), number);
        let own = (self.clone(), exchange.clone(), failure.clone());
        let handlers = async move {
            let (job, exchange, failure) = own;
            match may_be_in_part {
                true => job.attempt().fail_for_good(exchange, failure).await,
                false => job.attempt().fail(exchange, failure).await,
            }
        };
        supervise(handlers).await.unwrap_or_else(|abandoned| {
            let (step, error) = (failure.step.clone(), failure.message.clone());
            Outcome {
                verdict: Verdict::Exhausted,
                exchange,
                failure: Some(failure),
                handler_failure: Some(self.failure_of(abandoned)),
                duplicate: false,
                progress: Some(Progress { attempts: number, step, error, ..Progress::default() }.into()),
            }
        })
    }

    fn failure_of(&self, Abandoned { cause, step }: Abandoned) -> Failure {
        let step = step.and_then(|index| self.flow.plan.flow.all_steps().nth(index));
        Failure::permanent(cause)
            .in_step(&step.map(|(path, step)| step.name.clone().unwrap_or(path)).unwrap_or_default())
    }
}

impl Targets for Job {
    async fn call(&self, call: Call<'_>) -> Result<Option<Response>, Failure> {
        let Self { flow, seat, .. } = self;
        let spans = self.spans.get().and_then(Option::as_ref);
        let step = call.step;
        // While one parallel part is parked, the others of its message have no slot either.
        match flow.program.is_avoidable(&step.name) || flow.program.width(step.index) > 1 {
            true => {
                Box::pin(seat.call(flow, step, Target::new(&step.name, &call.target), flow.call(call, spans))).await
            }
            false => flow.call(call, spans).await,
        }
    }

    fn recorder(&self) -> Option<&Recorder> {
        self.recorder.get()
    }

    fn is_batch(&self) -> bool {
        self.is_batch
    }

    fn large_body(&self, id: &str) -> Option<Arc<dyn LargeBody>> {
        self.flow.adapters.large_body(id)
    }
}
