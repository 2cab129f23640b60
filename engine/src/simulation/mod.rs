//! `weir test`: a flow's real steps, verdicts and outage rules, with mocks for targets and a clock that jumps.

mod attachments;
mod expect;
mod mocks;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use mocks::Mocks;

use crate::{
    attempt::{Attempt, Outcome},
    failure::Failure,
    message::{Message, Progress},
    outage::{Outages, Target},
    plan::Plan,
    problem::{Problem, unknown},
    program::{
        Program,
        calls::Targets,
        data::{self, json},
        trace::{Limits, Recorder, Trace},
    },
    spec::{Case, Fate, FlowSpec, JsonText, Ordering, TestMessage, TestOutcome, TestSpec, Values},
    verdict::Verdict,
};

/// A message that has come up this often is left waiting, so that a policy of for ever ends.
const MOST_RUNS: u32 = 1000;
const WHOLE: Limits = Limits { steps: usize::MAX, bytes: usize::MAX };

/// One message's way through a case.
struct TestedMessage {
    message: Message,
    group: Option<String>,
    is_batch: bool,
    outcome: TestOutcome,
    progress: Progress,
    /// Of all its parts.
    attempts: u32,
    runs: u32,
    /// When it runs next, or when it ended.
    time: Duration,
    error: Option<Failure>,
    last: Option<Outcome>,
}

/// Is told of each attempt, with the simulated time.
pub type OnAttempt<'a> = &'a mut dyn FnMut(Duration, Trace);

/// How the case's results differ from what it expects. Empty if it passes.
pub async fn run(plan: &Plan, program: &Program, case: &Case, mut on_attempt: Option<OnAttempt<'_>>) -> Vec<String> {
    let mut policy = plan.policy.clone();
    policy.backoff.jitter_percent = 0;
    let mocks = Mocks::new(case, on_attempt.is_some().then(|| Recorder::new(WHOLE)));
    let outages = plan.flow.retries().then(|| Outages::new(&policy, plan.flow.is_ordered()));
    let mut messages: Vec<TestedMessage> = case.messages.iter().enumerate().map(TestedMessage::given).collect();
    let mut now = Duration::ZERO;
    for tested in &mut messages {
        match (plan.flow.ordering, program.group(&tested.message)) {
            (Ordering::Queue, _) => tested.group = Some(String::new()),
            (Ordering::Group, Ok(group)) => tested.group = group,
            (Ordering::Group, Err(failure)) => (tested.outcome, tested.error) = (TestOutcome::Exhausted, Some(failure)),
            (Ordering::None, _) => {}
        }
    }
    loop {
        let first = next(&messages, plan.fate() == Fate::Block);
        if let Some((time, batch)) =
            mocks.complete_batch(first.map_or(Duration::MAX, |first| messages[first].time.max(now)))
        {
            messages.push(TestedMessage { is_batch: true, time, ..TestedMessage::new(batch) });
            continue;
        }
        let Some(index) = first else { break };
        let tested = &mut messages[index];
        now = now.max(tested.time);
        mocks.begin_attempt(now, tested.is_batch);
        outages.iter().for_each(|outages| outages.sweep(mocks.now()));
        tested.message.count_retries(tested.progress.attempts);
        let retried = outages.as_ref().filter(|_| tested.is_batch || !plan.flow.from.is_synchronous());
        let attempt = Attempt::new(program, &mocks, retried, &tested.message, &tested.progress);
        let result = match attempt.turn_away() {
            Some(progress) => Err(progress),
            None => Ok(attempt.run(&tested.message, Default::default()).await),
        };
        drop(attempt);
        tested.runs += 1;
        if let (Ok(outcome), Some(recorder), Some(tell)) = (&result, mocks.recorder(), &mut on_attempt) {
            tell(now, recorder.finish(&tested.message, outcome));
        }
        match result {
            Ok(outcome) => tested.advance(outcome, now),
            Err(progress) => tested.wait(*progress, now),
        }
        // An ordered flow keeps its waiting messages in the worker, where they learn at once that a target is back.
        for waiting in messages.iter_mut().filter(|it| plan.flow.is_ordered() && it.outcome == TestOutcome::Waiting) {
            let target = Target::new(&waiting.progress.step, &waiting.progress.waits_for);
            if outages.as_ref().is_some_and(|outages| outages.is_back(target)) {
                waiting.time = now;
            }
        }
    }
    expect::differences(case, plan, program, &messages, &mocks.into_calls())
}

/// The message that is due first and waits behind no other.
fn next(messages: &[TestedMessage], exhausted_blocks: bool) -> Option<usize> {
    let holds_up = |it: &TestedMessage| {
        it.outcome == TestOutcome::Waiting || exhausted_blocks && it.outcome == TestOutcome::Exhausted
    };
    let ready = messages.iter().enumerate().filter(|(index, tested)| {
        let is_behind =
            messages[..*index].iter().any(|it| it.group.is_some() && it.group == tested.group && holds_up(it));
        tested.outcome == TestOutcome::Waiting && tested.runs < MOST_RUNS && !is_behind
    });
    ready.min_by_key(|(_, tested)| (tested.time, tested.runs)).map(|(index, _)| index)
}

impl TestedMessage {
    fn given((index, given): (usize, &TestMessage)) -> Self {
        let mut message = given.message().unwrap_or_default();
        if message.id().is_empty() {
            message.set_header("JMSMessageID", format!("message-{}", index + 1)).expect("any text makes an ID");
        }
        Self::new(message)
    }

    fn new(message: Message) -> Self {
        let (outcome, time) = (TestOutcome::Waiting, Duration::ZERO);
        Self {
            message,
            group: None,
            is_batch: false,
            outcome,
            progress: Progress::default(),
            attempts: 0,
            runs: 0,
            time,
            error: None,
            last: None,
        }
    }

    fn wait(&mut self, progress: Progress, now: Duration) {
        // Endless retries stop short of where a Timestamp ends.
        let due = progress.due.map(|due| due.as_duration().unsigned_abs().min(Duration::from_secs(100_000_000_000)));
        (self.time, self.progress) = (due.unwrap_or(now), progress);
    }

    fn advance(&mut self, mut outcome: Outcome, now: Duration) {
        self.attempts += u32::from(outcome.verdict != Verdict::Pause);
        self.wait(*outcome.progress.take().unwrap_or_default(), now);
        self.outcome = match outcome.verdict {
            Verdict::Done if outcome.duplicate => TestOutcome::Duplicate,
            Verdict::Done if outcome.failure.is_some() => TestOutcome::Handled,
            Verdict::Done => TestOutcome::Done,
            Verdict::Exhausted => TestOutcome::Exhausted,
            Verdict::Retry { .. } | Verdict::Pause => TestOutcome::Waiting,
        };
        self.error = outcome.failure.clone().or(self.error.take());
        self.last = Some(outcome);
    }
}

impl TestMessage {
    fn message(&self) -> Result<Message, String> {
        let mut message = message(self.body.as_deref(), self.json.as_ref(), &self.headers)?;
        match &self.base64 {
            Some(_) if self.body.is_some() || self.json.is_some() => return Err(ONE_BODY.to_owned()),
            Some(encoded) => message.set_body(BASE64_STANDARD.decode(encoded).map_err(|_| "base64 is not valid")?),
            None => {}
        }
        attachments::attach(message, &self.attachments)
    }
}

const ONE_BODY: &str = "has more than one body";

fn message(body: Option<&str>, json: Option<&JsonText>, headers: &Values) -> Result<Message, String> {
    let mut message = match (body, json) {
        (Some(_), Some(_)) => return Err(ONE_BODY.to_owned()),
        (_, Some(json)) => Message::new(json.0.clone()),
        (body, None) => Message::new(body.unwrap_or_default().to_owned()),
    };
    let content_type = json.map(|_| ("Content-Type", data::JSON_TYPE.into()));
    let given = headers.0.iter().map(|(name, value)| {
        (name.as_str(), data::to_header(&json::parse(&value.to_string().into()).unwrap_or_default()))
    });
    for (name, value) in content_type.into_iter().chain(given) {
        message.set_header(name, value).map_err(|error| error.to_string())?;
    }
    Ok(message)
}

/// What is wrong with a test of this flow.
pub fn problems(test: &TestSpec, flow: &FlowSpec) -> Vec<Problem> {
    let steps: Vec<String> = flow.all_steps().map(|(path, step)| step.name.clone().unwrap_or(path)).collect();
    let no_step =
        |name: &String| (!steps.contains(name)).then(|| unknown("step", name, steps.iter().map(String::as_str)));
    let mut problems = Vec::new();
    for (index, case) in test.cases.iter().enumerate() {
        let mut note = |field: String, cause: Option<String>| {
            problems.extend(cause.map(|cause| Problem::new(format!("spec.cases[{index}].{field}"), cause)));
        };
        for (index, given) in case.messages.iter().enumerate() {
            note(format!("messages[{index}]"), given.message().err());
            let has_no_status = given.expect.status.is_some() && !flow.from.is_synchronous();
            note(
                format!("messages[{index}].expect.status"),
                has_no_status.then(|| "needs an http or soap source".into()),
            );
        }
        for (step, mocks) in &case.mocks {
            note(format!("mocks.{step}"), no_step(step));
            for (index, mock) in mocks.iter().enumerate() {
                note(format!("mocks.{step}[{index}]"), mock.response().err());
            }
        }
        for (index, call) in case.calls.iter().flatten().enumerate() {
            note(format!("calls[{index}].step"), no_step(&call.step));
        }
    }
    problems
}
