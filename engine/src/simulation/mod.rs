//! `weir test`: a flow's real steps, verdicts and outage rules, with mocks for targets and a clock that jumps.

mod expect;
mod mocks;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use mocks::Mocks;

use crate::{
    attempt::{Attempt, Outcome},
    failure::{Failure, FailureKind},
    message::Message,
    outage::Outages,
    plan::Plan,
    program::{
        Program,
        data::{self, json},
    },
    spec::{Case, Fate, FlowSpec, Ordering, TestMessage, TestOutcome, TestSpec, Tree, Values},
    validate::{Problem, unknown},
    verdict::Verdict,
};

/// A message that has run this often is left waiting, so that a policy of for ever ends.
const MOST_RUNS: u32 = 1000;

/// One message's way through a case.
struct Journey {
    message: Message,
    group: Option<String>,
    outcome: TestOutcome,
    attempts: u32,
    runs: u32,
    /// When it runs next, or when it ended.
    time: Duration,
    error: Option<Failure>,
    last: Option<Outcome>,
}

/// How the case's results differ from what it expects. Empty if it passes.
pub async fn run(plan: &Plan, program: &Program, case: &Case) -> Vec<String> {
    let mut policy = plan.policy.clone();
    policy.backoff.jitter_percent = 0;
    let retries = plan.flow.from.port().is_none();
    let mocks = Mocks::new(case);
    let mut outages = Outages::new(&policy, plan.flow.is_ordered());
    let mut journeys: Vec<Journey> = case.messages.iter().enumerate().map(Journey::new).collect();
    let mut now = Duration::ZERO;
    for journey in &mut journeys {
        match (plan.flow.ordering, program.group(&journey.message)) {
            (Ordering::Queue, _) => journey.group = Some(String::new()),
            (Ordering::Group, Ok(group)) => journey.group = group,
            (Ordering::Group, Err(failure)) => {
                (journey.outcome, journey.error) = (TestOutcome::Exhausted, Some(failure))
            }
            (Ordering::None, _) => {}
        }
    }
    while let Some(index) = next(&journeys, plan.fate() == Fate::Block) {
        let journey = &mut journeys[index];
        let probe_at = outages.pause().map(|pause| pause.next_probe.as_duration().unsigned_abs());
        now = now.max(journey.time).max(probe_at.unwrap_or_default());
        mocks.set_time(now);
        journey.message.count_retries(journey.attempts);
        let attempt = Attempt {
            program,
            policy: retries.then_some(&policy),
            targets: &mocks,
            number: journey.attempts + 1,
            parsed: Default::default(),
        };
        let standing = |failure: &Failure| match retries {
            true => outages.failed(failure, &journey.message.id(), probe_at.is_some(), Timestamp::UNIX_EPOCH + now),
            false => crate::outage::Standing::Counted,
        };
        let outcome = attempt.run(&journey.message, standing).await;
        let down =
            outcome.failure.as_ref().filter(|it| it.kind == FailureKind::Outage).and_then(|it| it.target.as_ref());
        mocks.take_targets().iter().filter(|target| Some(*target) != down).for_each(|target| outages.answered(target));
        journey.advance(outcome, now);
    }
    expect::differences(case, plan, program, &journeys, &mocks.into_calls())
}

/// The message that is due first and waits behind no other.
fn next(journeys: &[Journey], exhausted_blocks: bool) -> Option<usize> {
    let holds_up =
        |it: &Journey| it.outcome == TestOutcome::Waiting || exhausted_blocks && it.outcome == TestOutcome::Exhausted;
    let ready = journeys.iter().enumerate().filter(|(index, journey)| {
        let is_behind =
            journeys[..*index].iter().any(|it| it.group.is_some() && it.group == journey.group && holds_up(it));
        journey.outcome == TestOutcome::Waiting && journey.runs < MOST_RUNS && !is_behind
    });
    ready.min_by_key(|(_, journey)| (journey.time, journey.runs)).map(|(index, _)| index)
}

impl Journey {
    fn new((index, given): (usize, &TestMessage)) -> Self {
        let mut message = given.message().unwrap_or_default();
        if message.id().is_empty() {
            message.set_header("JMSMessageID", format!("message-{}", index + 1)).expect("any text makes an ID");
        }
        let (outcome, time) = (TestOutcome::Waiting, Duration::ZERO);
        Self { message, group: None, outcome, attempts: 0, runs: 0, time, error: None, last: None }
    }

    fn advance(&mut self, outcome: Outcome, now: Duration) {
        self.runs += 1;
        self.attempts += u32::from(outcome.verdict != Verdict::Pause);
        (self.outcome, self.time) = match outcome.verdict {
            Verdict::Done if outcome.duplicate => (TestOutcome::Duplicate, now),
            Verdict::Done if outcome.failure.is_some() => (TestOutcome::Handled, now),
            Verdict::Done => (TestOutcome::Done, now),
            Verdict::Exhausted => (TestOutcome::Exhausted, now),
            // Endless retries stop short of where a Timestamp ends.
            Verdict::Retry { after } => (TestOutcome::Waiting, (now + after).min(Duration::from_secs(100_000_000_000))),
            Verdict::Pause => (TestOutcome::Waiting, now),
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
        Ok(message)
    }
}

const ONE_BODY: &str = "has more than one body";

fn message(body: Option<&str>, json: Option<&Tree>, headers: &Values) -> Result<Message, String> {
    let mut message = match (body, json) {
        (Some(_), Some(_)) => return Err(ONE_BODY.to_owned()),
        (_, Some(json)) => Message::new(json.0.to_string()),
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
            let has_no_status = given.expect.status.is_some() && flow.from.port().is_none();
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
