//! The outside world, played from a case's mocks.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::{
    failure::{Failure, FailureKind},
    message::{Message, Response},
    program::{
        calls::{Call, Description, Mocking, Request, SimulatedStore, StepRef, Targets},
        trace::Recorder,
    },
    spec::{Case, Mock, MockFailure},
};

/// A call as a test sees it.
pub struct RecordedCall {
    pub step: String,
    pub at: Duration,
    pub request: Description,
}

pub struct Mocks<'a> {
    case: &'a Case,
    recorder: Option<Recorder>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    now: Duration,
    is_batch: bool,
    calls: Vec<RecordedCall>,
    /// For each step: which mock answers, and how often it has.
    turns: HashMap<String, (usize, u32)>,
    store: SimulatedStore,
}

impl<'a> Mocks<'a> {
    pub fn new(case: &'a Case, recorder: Option<Recorder>) -> Self {
        Self { case, recorder, state: Mutex::default() }
    }

    pub fn begin_attempt(&self, now: Duration, is_batch: bool) {
        let mut state = self.state.lock();
        (state.now, state.is_batch) = (now, is_batch);
    }

    /// The next batch that is complete by then, with the time at which it was.
    pub fn complete_batch(&self, until: Duration) -> Option<(Duration, Message)> {
        self.state.lock().store.complete_batch(until)
    }

    pub fn into_calls(self) -> Vec<RecordedCall> {
        self.state.into_inner().calls
    }
}

impl Targets for Mocks<'_> {
    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + self.state.lock().now
    }

    fn recorder(&self) -> Option<&Recorder> {
        self.recorder.as_ref()
    }

    fn is_batch(&self) -> bool {
        self.state.lock().is_batch
    }

    async fn call(&self, Call { step, target, request }: Call<'_>) -> Result<Option<Response>, Failure> {
        let state = &mut *self.state.lock();
        let Request::Commit(changes) = request else {
            state.record(step, &request);
            let answer = state.mocked(self.case, step, &target, &request)?;
            return Ok(answer.or_else(|| state.store.answer(&request, &step.name, state.now)));
        };
        // A transaction that fails has made no call.
        for held in changes {
            state.mocked(self.case, &held.step, &target, &held.request()).map_err(|it| it.in_step(&held.step.name))?;
        }
        for held in changes {
            state.record(&held.step, &held.request());
            state.store.answer(&held.request(), &held.step.name, state.now);
        }
        Ok(None)
    }
}

impl Mock {
    pub(super) fn response(&self) -> Result<Response, String> {
        if self.times.is_some() && self.until.is_some() {
            return Err("set only one of times, until".to_owned());
        }
        let message = super::message(self.body.as_deref(), self.json.as_ref(), &self.headers)?;
        Ok(Response { status: self.status.unwrap_or(200), message })
    }
}

impl State {
    fn record(&mut self, step: &StepRef, request: &Request<'_>) {
        self.calls.extend(request.describe().map(|request| RecordedCall {
            step: step.name.clone(),
            at: self.now,
            request,
        }));
    }

    /// `None` if the mocks leave the request to the store.
    fn mocked(
        &mut self,
        case: &Case,
        step: &StepRef,
        target: &str,
        request: &Request<'_>,
    ) -> Result<Option<Response>, Failure> {
        let mocking = request.mocking();
        let mocks = case.mocks.get(&step.name).filter(|_| mocking != Mocking::Exempt);
        let mock = mocks.and_then(|mocks| self.turn(&step.name, mocks));
        if let Some(failure) = mock.and_then(|mock| mock.fail) {
            let kind = match failure {
                MockFailure::Outage => FailureKind::Outage,
                MockFailure::Ordinary => FailureKind::Ordinary,
                MockFailure::Permanent => FailureKind::Permanent,
            };
            return Err(Failure::new(kind, format!("a mocked {} failure at {target}", kind.name())));
        }
        let answer = mock.filter(|mock| mock.status.is_some() || mock.body.is_some() || mock.json.is_some());
        match (mocking, answer) {
            (Mocking::Answers, _) | (Mocking::Overrides, Some(_)) => {
                mock.unwrap_or(&Mock::default()).response().map(Some).map_err(Failure::permanent)
            }
            (_, Some(_)) => Err(Failure::permanent("this step gets no answer; its mock may only say fail")),
            (_, None) => Ok(None),
        }
    }

    fn turn<'a>(&mut self, step: &str, mocks: &'a [Mock]) -> Option<&'a Mock> {
        let (index, used) = self.turns.entry(step.to_owned()).or_default();
        let is_spent =
            |mock: &Mock, used| mock.until.map_or(used >= mock.times.unwrap_or(1), |until| self.now >= until.0);
        while *index + 1 < mocks.len() && is_spent(&mocks[*index], *used) {
            (*index, *used) = (*index + 1, 0);
        }
        *used += 1;
        mocks.get(*index)
    }
}
