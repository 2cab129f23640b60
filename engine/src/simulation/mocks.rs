//! The outside world, played from a case's mocks.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::{
    failure::{Failure, FailureKind},
    message::Response,
    program::{
        calls::{Call, Description, Mocking, SimulatedStore, Targets},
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
    calls: Vec<RecordedCall>,
    /// For each step: which mock answers, and how often it has.
    turns: HashMap<String, (usize, u32)>,
    store: SimulatedStore,
}

impl<'a> Mocks<'a> {
    pub fn new(case: &'a Case, recorder: Option<Recorder>) -> Self {
        Self { case, recorder, state: Mutex::default() }
    }

    pub fn set_time(&self, now: Duration) {
        self.state.lock().now = now;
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

    async fn call(&self, Call { step, target, request }: Call<'_>) -> Result<Option<Response>, Failure> {
        let state = &mut *self.state.lock();
        state.calls.extend(request.describe().map(|request| RecordedCall {
            step: step.name.clone(),
            at: state.now,
            request,
        }));
        let mocking = request.mocking();
        let mocks = self.case.mocks.get(&step.name).filter(|_| mocking != Mocking::Exempt);
        let mock = mocks.and_then(|mocks| state.turn(&step.name, mocks));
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
            (_, None) => Ok(state.store.answer(&request, &step.name, state.now)),
        }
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
