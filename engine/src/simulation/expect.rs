//! Compares what happened in a case with what it expects.

use std::fmt::Display;

use minijinja::value::ValueKind;
use serde_json::{Value, json};

use super::{TestedMessage, attachments, mocks::RecordedCall};
use crate::{
    message::{Message, Response},
    plan::Plan,
    program::{
        Exchange, Program,
        data::{self, json::parse, number},
    },
    spec::{self, Case, Expected, ExpectedCall, JsonText, TestAttachment, TestOutcome, Values},
};

/// The calls that a failed case lists.
const LISTED_CALLS: usize = 20;

pub fn differences(
    case: &Case,
    plan: &Plan,
    program: &Program,
    messages: &[TestedMessage],
    made: &[RecordedCall],
) -> Vec<String> {
    let mut report = Report::default();
    for (index, (given, tested)) in case.messages.iter().zip(messages).enumerate() {
        report.subject = format!("message {}", index + 1);
        let answer = tested.last.as_ref().filter(|_| plan.flow.from.is_synchronous());
        let answer = answer.map(|outcome| Response::from_http(program.respond.answer(outcome, Default::default())));
        report.tested(&given.expect, tested, answer.as_ref());
    }
    let batches = &messages[case.messages.len()..];
    "the case".clone_into(&mut report.subject);
    report.compare("batches", case.batches.as_ref().map(Vec::len), batches.len());
    for (index, tested) in batches.iter().enumerate() {
        report.subject = format!("batch {}", index + 1);
        let expected = case.batches.as_ref().and_then(|batches| batches.get(index));
        report.tested(expected.unwrap_or(&Expected::default()), tested, None);
    }
    if let Some(expected) = &case.calls {
        report.calls(expected, made);
    }
    report.lines
}

#[derive(Default)]
struct Report {
    subject: String,
    lines: Vec<String>,
}

impl Report {
    fn differ(&mut self, what: &str, expected: impl Display, actual: impl Display) {
        self.lines.push(format!("{}, {what}: expected {expected}, got {actual}", self.subject));
    }

    fn compare<T: PartialEq + Display>(&mut self, what: &str, expected: Option<T>, actual: T) {
        if let Some(expected) = expected.filter(|expected| *expected != actual) {
            self.differ(what, expected, actual);
        }
    }

    fn tested(&mut self, expected: &Expected, tested: &TestedMessage, answer: Option<&Response>) {
        let earlier = self.lines.len();
        let error = tested.error.as_ref().map_or("no error".to_owned(), |it| format!("{}: {it}", it.step));
        self.compare("outcome", Some(json!(expected.outcome.unwrap_or(TestOutcome::Done))), json!(tested.outcome));
        self.compare("attempts", expected.attempts, tested.attempts);
        self.compare("at", expected.at, spec::Duration(tested.time));
        self.compare("status", expected.status, answer.map_or(0, |answer| answer.status));
        if let Some(text) = expected.error.as_ref().filter(|text| !error.contains(*text)) {
            self.differ("error", format!("it to hold {text:?}"), &error);
        }
        let left = tested.last.as_ref().map_or(&tested.message, |outcome| &outcome.exchange.message);
        let Expected { body, json, headers, contains, .. } = expected;
        let answer = answer.filter(|_| expected.status.is_some());
        self.content(answer.map_or(left, |answer| &answer.message), body, json, headers, contains);
        self.attachments(&expected.attachments, tested.last.as_ref().map(|outcome| &outcome.exchange));
        self.properties(&expected.properties, tested.last.as_ref().map(|outcome| &outcome.exchange));
        if self.lines.len() > earlier {
            let in_handler = tested.last.as_ref().and_then(|outcome| outcome.handler_failure.as_ref());
            let failures = tested.error.iter().chain(in_handler);
            self.lines.extend(failures.map(|it| format!("{} failed in {}: {it}", self.subject, it.step)));
        }
    }

    fn attachments(&mut self, expected: &Option<Vec<TestAttachment>>, exchange: Option<&Exchange>) {
        let actual = exchange.map(|exchange| exchange.attachments.files()).unwrap_or_default();
        for [what, expected, actual] in expected.iter().flat_map(|it| attachments::differences(it, actual)) {
            self.differ(&what, expected, actual);
        }
    }

    fn properties(&mut self, expected: &Values, exchange: Option<&Exchange>) {
        for (name, expected) in &expected.0 {
            let actual = exchange.and_then(|exchange| exchange.property(name)).map(data::json::to_string);
            let actual = actual.unwrap_or_else(|| "null".to_owned());
            if !is_same_json(&expected.to_string(), &actual) {
                self.differ(&format!("property {name}"), expected, actual);
            }
        }
    }

    fn calls(&mut self, expected: &[ExpectedCall], made: &[RecordedCall]) {
        let each = expected.iter().flat_map(|call| (0..call.times.unwrap_or(1)).map(move |turn| (call, turn)));
        if !each.clone().map(|(call, _)| &call.step).eq(made.iter().map(|call| &call.step)) {
            let steps: Vec<&str> = each.clone().take(LISTED_CALLS).map(|(call, _)| call.step.as_str()).collect();
            self.lines.push(format!("expected {} calls ({}), got {}:", each.count(), steps.join(", "), made.len()));
            let line =
                |call: &RecordedCall| format!("  at {}: {} to {}", spec::Duration(call.at), call.step, call.request.to);
            return self.lines.extend(made.iter().take(LISTED_CALLS).map(line));
        }
        for (index, ((call, turn), made)) in each.zip(made).enumerate() {
            self.subject = format!("call {} ({})", index + 1, made.step);
            self.compare("at", call.at.filter(|_| turn == 0), spec::Duration(made.at));
            self.compare("method", call.method.as_ref(), &made.request.method);
            self.compare("to", call.to.as_ref(), &made.request.to);
            self.compare("subject", call.subject.as_ref(), &made.request.subject);
            let sent = Exchange::new(made.request.message.clone(), 1);
            self.attachments(&call.attachments, Some(&sent));
            self.content(&sent.message, &call.body, &call.json, &call.headers, &call.contains);
        }
    }

    fn content(
        &mut self,
        message: &Message,
        body: &Option<String>,
        json: &Option<JsonText>,
        headers: &Values,
        contains: &[String],
    ) {
        let text = data::lossy_text(message).to_string();
        self.compare("body", body.as_deref().map(Value::from), text.as_str().into());
        if let Some(JsonText(expected)) = json {
            let actual = parse(&text.as_str().into()).unwrap_or_else(|_| text.as_str().into());
            if !parse(&expected.as_str().into()).is_ok_and(|expected| is_same(&expected, &actual)) {
                self.differ("json", expected, data::json::to_string(&actual));
            }
        }
        for missing in contains.iter().filter(|piece| !text.contains(*piece)) {
            self.differ("body", format!("it to hold {missing:?}"), &text);
        }
        for (name, expected) in &headers.0 {
            let actual = message.header(name).map(|value| value.to_json()).unwrap_or_default();
            self.compare(&format!("header {name}"), Some(expected), &actual);
        }
    }
}

fn is_same_json(one: &str, other: &str) -> bool {
    parse(&one.into()).is_ok_and(|one| parse(&other.into()).is_ok_and(|other| is_same(&one, &other)))
}

/// Keys may be in any order, and numbers are compared exactly, as decimals.
fn is_same(one: &minijinja::Value, other: &minijinja::Value) -> bool {
    let at = |key: minijinja::Value| {
        one.get_item(&key).ok().zip(other.get_item(&key).ok()).is_some_and(|(one, other)| is_same(&one, &other))
    };
    match one.kind() {
        _ if number::is_number(one) && number::is_number(other) => {
            let (one, other) = (one.to_string(), other.to_string());
            one == other || number::compare(&one, &other).is_some_and(|order| order.is_eq())
        }
        kind if kind != other.kind() || one.len() != other.len() => false,
        ValueKind::Map => one.try_iter().is_ok_and(|mut keys| keys.all(at)),
        ValueKind::Seq => (0..one.len().unwrap_or(0)).map(Into::into).all(at),
        _ => one == other,
    }
}
