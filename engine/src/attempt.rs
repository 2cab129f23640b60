//! One attempt at one message: the steps, the verdict, and the handlers that the verdict calls for.
//! Workers and `weir test` both go through here.

use std::sync::{Arc, OnceLock};

use futures::future::BoxFuture;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};

pub use crate::program::Outcome;
use crate::{
    failure::{Failure, FailureKind},
    message::{Fingerprint, Message, Progress, short},
    outage::{Admission, Caller, Outages, Standing, Target},
    program::{Ending, Exchange, Part, Program, Resume, Supervisor, calls::Targets, data::Parsed},
    verdict::{Verdict, verdict},
};

pub struct Attempt<'a, T> {
    program: &'a Program,
    targets: &'a T,
    /// Holds the retry policy. `None` for a synchronous source, which retries nothing.
    outages: Option<&'a Outages>,
    arrived: &'a Message,
    progress: &'a Progress,
    /// Boxed, like all that a healthy message does not need, to keep its future small.
    fingerprint: OnceLock<Box<Fingerprint>>,
    state: OnceLock<Box<Mutex<State>>>,
}

#[derive(Default)]
struct State {
    resume: Resume,
    /// The paused targets that this attempt may call.
    probes: Vec<Target>,
    /// The verdict on the failure that ends the attempt, and when the next attempt is due.
    verdict: Option<(Verdict, Option<Timestamp>)>,
    /// The failure of a part, if the verdict is on that.
    failed_part: Option<Failure>,
    /// Held while a part's handlers run, so that parts that run side by side reach only one verdict.
    judging: Arc<futures::lock::Mutex<()>>,
    /// The last failure for which a handler reached `stop`.
    handled: Option<Failure>,
    handler_failure: Option<Failure>,
}

impl<'a, T: Targets> Attempt<'a, T> {
    pub fn new(
        program: &'a Program,
        targets: &'a T,
        outages: Option<&'a Outages>,
        arrived: &'a Message,
        progress: &'a Progress,
    ) -> Self {
        Self { program, targets, outages, arrived, progress, fingerprint: OnceLock::new(), state: OnceLock::new() }
    }

    /// From 1. Each part of a split has attempts of its own.
    pub fn number(&self) -> u32 {
        if self.has_advanced() { 1 } else { self.progress.attempts.saturating_add(1) }
    }

    /// The message's new progress if the target that it waits for is still paused, in which case no step needs to run.
    pub fn turn_away(&self) -> Option<Box<Progress>> {
        let outages = self.outages?;
        let Progress { step, waits_for, .. } = self.progress;
        let refusal = |step: &str, host: &str| self.admit(step, host).err().map(|failure| failure.in_step(step));
        let failure = if !waits_for.is_empty() {
            refusal(step, waits_for)?
        } else if outages.is_troubled() && !self.targets.is_batch() {
            let unavoidable = outages.paused(|step| !self.program.is_avoidable(step));
            unavoidable.iter().find_map(|(step, host)| refusal(step, host))?
        } else {
            return None;
        };
        let Standing::Waits { until, .. } = self.standing(&failure) else { return None };
        Some(self.next(&failure, Verdict::Pause, Some(until)))
    }

    /// The paused targets that this attempt may probe, for as long as it is not dropped.
    pub fn probes(&self) -> Vec<Target> {
        self.state.get().map(|state| state.lock().probes.clone()).unwrap_or_default()
    }

    /// Takes over the [`Self::probes`] of another attempt at the same message.
    pub fn probing(self, probes: Vec<Target>) -> Self {
        if !probes.is_empty() {
            self.state().probes = probes;
        }
        self
    }

    /// Runs the steps on `message`, which is the one that arrived, perhaps with a header for tracing.
    pub async fn run(&self, message: &Message, parsed: Parsed) -> Outcome {
        let mut exchange = Exchange::knowing(message.clone(), self.number(), parsed);
        if let Some(recorder) = self.targets.recorder() {
            recorder.follow(&mut exchange);
        }
        match self.program.run(Part::Steps, &mut exchange, self.targets, self).await {
            Ok(ending) => self.done(exchange, ending == Ending::Duplicate),
            Err(failure) => Box::pin(self.fail(exchange, failure)).await,
        }
    }

    /// The verdict on a failure, and the handlers for it.
    pub async fn fail(&self, mut exchange: Exchange, failure: Failure) -> Outcome {
        // A split's failed part already got its verdict, and ran the handlers.
        let failed_part = self.state().failed_part.take();
        match failed_part {
            // Another part that ran beside it failed too.
            Some(part) if (&part.step, &part.message) != (&failure.step, &failure.message) => {
                self.judged(exchange, part)
            }
            None if self.handle(&mut exchange, &failure).await => self.done(exchange, false),
            _ => self.judged(exchange, failure),
        }
    }

    /// For a failure that cut the steps off. A handler's `stop` would also end the parts of a split that have yet to run.
    pub async fn fail_for_good(&self, mut exchange: Exchange, failure: Failure) -> Outcome {
        self.handle(&mut exchange, &failure).await;
        self.state().verdict = Some((Verdict::Exhausted, None));
        self.judged(exchange, failure)
    }

    fn judged(&self, exchange: Exchange, failure: Failure) -> Outcome {
        let (judged, handler_failure) = {
            let mut state = self.state();
            (state.verdict.take(), state.handler_failure.take())
        };
        let (verdict, due) = judged.expect("a failure that no handler ended has a verdict");
        let progress = Some(self.next(&failure, verdict, due));
        Outcome { verdict, exchange, failure: Some(failure), handler_failure, duplicate: false, progress }
    }

    fn done(&self, exchange: Exchange, duplicate: bool) -> Outcome {
        let (failure, handler_failure) = self.state.get().map_or((None, None), |state| {
            let mut state = state.lock();
            (state.handled.take(), state.handler_failure.take())
        });
        self.outages.filter(|outages| outages.is_troubled()).inspect(|outages| outages.done());
        Outcome { verdict: Verdict::Done, exchange, failure, handler_failure, duplicate, progress: None }
    }

    /// True if a handler reached `stop`. Otherwise the verdict is noted.
    async fn handle(&self, exchange: &mut Exchange, failure: &Failure) -> bool {
        let standing = self.standing(failure);
        let verdict = self.outages.map_or(Verdict::Exhausted, |outages| {
            verdict(outages.policy(), failure, self.number(), standing != Standing::Counted, fastrand::f64())
        });
        let handlers: &[Part] = match (verdict, standing) {
            (Verdict::Pause, Standing::Waits { begins_pause: true, .. }) => &[Part::OnPause],
            (Verdict::Pause | Verdict::Done, _) => &[],
            (Verdict::Retry { .. }, _) => &[Part::OnError],
            (Verdict::Exhausted, _) => &[Part::OnError, Part::OnExhausted],
        };
        for &handler in handlers {
            exchange.rewind(self.arrived, failure);
            match self.program.run(handler, exchange, self.targets, self).await {
                Ok(Ending::Stopped) => {
                    self.state().handled = Some(failure.clone());
                    return true;
                }
                Ok(Ending::Completed | Ending::Duplicate) => {}
                Err(failure) => self.state().handler_failure = Some(failure),
            }
        }
        let due = match (verdict, standing) {
            (Verdict::Retry { after }, _) => self.targets.now().saturating_add(after).ok(),
            (Verdict::Pause, Standing::Waits { until, .. }) => Some(until),
            _ => None,
        };
        self.state().verdict = Some((verdict, due));
        false
    }

    fn standing(&self, failure: &Failure) -> Standing {
        let Some(outages) = self.outages.filter(|_| failure.kind == FailureKind::Outage) else {
            return Standing::Counted;
        };
        let Progress { step, waits_for, .. } = self.progress;
        let caller = Caller {
            message: short(self.fingerprint()),
            attempt: self.number(),
            has_waited: *step == failure.step && failure.target.as_deref() == Some(waits_for),
            is_new_part: self.has_advanced(),
        };
        outages.failed(failure, caller, self.targets.now())
    }

    fn next(&self, failure: &Failure, verdict: Verdict, due: Option<Timestamp>) -> Box<Progress> {
        let waits = verdict == Verdict::Pause;
        Box::new(Progress {
            attempts: self.number() - u32::from(waits),
            due,
            step: failure.step.clone(),
            error: failure.to_string(),
            // The worker adds it, since only that knows the logins to hide.
            answer: String::new(),
            resume: self.state().resume.to_string(),
            waits_for: failure.target.as_deref().filter(|_| waits).unwrap_or_default().to_owned(),
        })
    }

    fn has_advanced(&self) -> bool {
        self.state.get().is_some_and(|state| state.lock().resume.advanced)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let new = || Mutex::new(State { resume: Resume::parse(&self.progress.resume), ..State::default() }).into();
        self.state.get_or_init(new).lock()
    }
}

impl<T: Targets> Supervisor for Attempt<'_, T> {
    fn fingerprint(&self) -> &Fingerprint {
        self.fingerprint.get_or_init(|| self.arrived.fingerprint().into())
    }

    fn attempt(&self) -> u32 {
        self.number()
    }

    fn admit(&self, step: &str, host: &str) -> Result<(), Failure> {
        let is_needed = |outages: &&Outages| outages.is_troubled() || !self.progress.waits_for.is_empty();
        let Some(outages) = self.outages.filter(is_needed) else { return Ok(()) };
        let target = Target::new(step, host);
        if self.state.get().is_some_and(|state| state.lock().probes.contains(&target)) {
            return Ok(());
        }
        match outages.admit(target, || short(self.fingerprint()), self.targets.now()) {
            Ok(Admission::Open) => {}
            Ok(Admission::Probe) => self.state().probes.push(target),
            Err(cause) => return Err(Failure { target: Some(Arc::from(host)), ..Failure::untried(cause) }),
        }
        Ok(())
    }

    fn answered(&self, step: &str, host: &str) {
        if let Some(outages) = self.outages.filter(|outages| outages.is_troubled()) {
            let target = Target::new(step, host);
            outages.answered(target);
            if self.progress.step == step {
                outages.answered_again(target, short(self.fingerprint()));
            }
        }
    }

    fn is_probing(&self) -> bool {
        let is_paused = |target: &Target| self.outages.is_some_and(|outages| outages.waiting(*target).is_some());
        self.probes().iter().any(is_paused)
    }

    fn resume(&self, change: &mut dyn FnMut(&mut Resume)) {
        change(&mut self.state().resume);
    }

    fn part_failed<'b>(&'b self, part: &'b mut Exchange, failure: &'b Failure) -> BoxFuture<'b, bool> {
        Box::pin(async move {
            let judging = self.state().judging.clone();
            let _turn = judging.lock().await;
            if self.state().failed_part.is_some() {
                return false;
            }
            let is_handled = self.handle(part, failure).await;
            self.state().failed_part = (!is_handled).then(|| failure.clone());
            is_handled
        })
    }
}

impl<T> Drop for Attempt<'_, T> {
    fn drop(&mut self) {
        if let (Some(outages), Some(state), Some(message)) = (self.outages, self.state.get(), self.fingerprint.get()) {
            state.lock().probes.iter().for_each(|target| outages.leave(*target, short(**message)));
        }
    }
}
