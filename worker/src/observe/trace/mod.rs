//! Traces: a span for each attempt and one for each of its calls, sent as OTLP's JSON over HTTP.

mod context;
mod settings;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use context::Context;
use http::{HeaderValue, Method, Request, header::CONTENT_TYPE};
use parking_lot::Mutex;
use serde_json::{Value, json};
use settings::TraceSettings;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use weir_engine::{failure::Failure, message::Message, plan::Plan, program::calls::StepRef};

use super::{log::now, tally::Ending};
use crate::{
    Backoff, Settings,
    digest::digest,
    health::Health,
    net::{Dialer, HttpClient},
    store::sql::{indexable, micros},
};

const EXPORT_EVERY: Duration = Duration::from_millis(250);
const EXPORT_DEADLINE: Duration = Duration::from_secs(10);
const WAITING_SPANS: usize = 16_384;
const SPANS_IN_A_REQUEST: usize = 512;
/// A large split would otherwise make a span for each part.
const CALLS_IN_AN_ATTEMPT: usize = 128;

// The values of OTLP's enums.
const SERVER: u8 = 2;
const CLIENT: u8 = 3;
const CONSUMER: u8 = 5;
const ERROR: u8 = 2;

pub struct Tracer {
    settings: TraceSettings,
    client: HttpClient,
    flow: String,
    kind: u8,
    resource: Value,
    waiting: Mutex<Vec<Span>>,
    dropped: AtomicU64,
}

/// Times are microseconds since 1970.
struct Timing {
    name: String,
    start: i64,
    end: i64,
    error: Option<String>,
}

struct Span {
    trace: u128,
    id: u64,
    parent: Option<u64>,
    timing: Timing,
    /// Of an attempt: the message's ID, the attempt's number and its ending.
    attempt: Option<(String, u32, Ending)>,
}

/// A recorded attempt in progress.
pub struct Traced<'a> {
    tracer: &'a Tracer,
    /// With this attempt as its `traceparent`.
    pub message: Message,
    context: Context,
    parent: Option<u64>,
    pub calls: CallSpans,
}

/// The calls of one recorded attempt, which runs in a task of its own.
#[derive(Clone, Default)]
pub struct CallSpans(Arc<Mutex<Vec<Timing>>>);

impl CallSpans {
    pub fn add(&self, step: &StepRef, took: Duration, failure: Option<&Failure>) {
        let mut calls = self.0.lock();
        if calls.len() < CALLS_IN_AN_ATTEMPT {
            let (end, error) = (now(), failure.map(|failure| failure.message.clone()));
            calls.push(Timing { name: step.name.clone(), start: end - micros(took), end, error });
        }
    }
}

impl Tracer {
    pub fn from_environment(plan: &Plan, worker: &Settings) -> Option<Self> {
        let settings = TraceSettings::read(|name| std::env::var(name).ok());
        let settings = settings.inspect_err(|cause| tracing::warn!(flow = plan.name, "no traces: {cause}")).ok()??;
        let mut resource = BTreeMap::from([
            ("service.name", &plan.name),
            ("service.namespace", &plan.namespace),
            ("service.instance.id", &worker.worker),
        ]);
        resource.extend(settings.resource.iter().map(|(name, value)| (name.as_str(), value)));
        Some(Self {
            resource: resource.into_iter().map(|(name, value)| attribute(name, value)).collect(),
            settings,
            client: HttpClient::new(Dialer::new(None, None, None, &worker.secrets)),
            flow: plan.name.clone(),
            kind: if plan.flow.from.port().is_some() { SERVER } else { CONSUMER },
            waiting: Mutex::default(),
            dropped: AtomicU64::new(0),
        })
    }

    /// `None` if the attempt is not sampled. Its `traceparent` then goes on as it came.
    pub fn begin(&self, message: &Message, id: &str) -> Option<Traced<'_>> {
        let parent = message.header_text("traceparent").and_then(|header| Context::parse(&header));
        // A trace that starts here is named after the message, so that its retries join it on any worker.
        let of_message = || u128::from_be_bytes(*digest([id]).first_chunk().expect("a digest has 32 bytes"));
        let trace = parent.map_or_else(of_message, |parent| parent.trace);
        let by_ratio = (trace % (1 << 53)) as f64 / ((1u64 << 53) as f64) < self.settings.ratio;
        if !parent.filter(|_| self.settings.obeys_parent).map_or(by_ratio, |parent| parent.sampled) {
            return None;
        }
        let context = Context { trace, span: fastrand::u64(1..), sampled: true };
        let mut message = message.clone();
        message.set_application_header("traceparent", context.to_string());
        Some(Traced {
            tracer: self,
            message,
            context,
            parent: parent.map(|parent| parent.span),
            calls: CallSpans::default(),
        })
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    /// Exports once more after `closed`. A request is never cut short for that, or its spans could be sent twice.
    pub async fn export_until(&self, closed: &CancellationToken, health: &Health) {
        let (mut backoff, mut pause, mut open) = (Backoff::default(), EXPORT_EVERY, true);
        while open {
            open = closed.run_until_cancelled(sleep(pause)).await.is_some();
            if self.waiting.lock().is_empty() {
                continue;
            }
            let failure = self.export().await.err();
            health.note("traces", failure.as_ref().map(|cause| format!("traces cannot be sent: {cause}")));
            pause = if failure.is_some() {
                backoff.next_pause()
            } else {
                backoff.reset();
                EXPORT_EVERY
            };
        }
    }

    /// Sends the buffered spans. They are kept if the collector is unreachable, and dropped if it refuses them.
    async fn export(&self) -> Result<(), String> {
        loop {
            let spans: Vec<Value> =
                self.waiting.lock().iter().take(SPANS_IN_A_REQUEST).map(|it| self.json(it)).collect();
            let count = spans.len();
            if count == 0 {
                return Ok(());
            }
            let answer = self.client.send(self.request(spans), 1 << 20, Instant::now() + EXPORT_DEADLINE).await;
            let status = answer.map_err(|failure| failure.message)?.status().as_u16();
            if !matches!(status, 429 | 502..=504) {
                self.waiting.lock().drain(..count);
                self.dropped.fetch_add(if status < 300 { 0 } else { count as u64 }, Relaxed);
            }
            if status >= 300 {
                return Err(format!("the collector answers HTTP {status}"));
            } else if count < SPANS_IN_A_REQUEST {
                return Ok(());
            }
        }
    }

    fn request(&self, spans: Vec<Value>) -> Request<Bytes> {
        let scope = json!({"name": "weir", "version": env!("CARGO_PKG_VERSION")});
        let resource = json!({"attributes": self.resource});
        let body = json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": scope, "spans": spans}]}]});
        let mut request = Request::new(Bytes::from(body.to_string()));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.settings.endpoint.clone();
        *request.headers_mut() = self.settings.headers.clone();
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        request
    }

    fn json(&self, Span { trace, id, parent, timing, attempt }: &Span) -> Value {
        let attributes = attempt.as_ref().map(|(message, number, ending)| {
            vec![
                attribute("messaging.message.id", message),
                attribute("weir.flow", &self.flow),
                attribute("weir.outcome", Ending::LABELS[*ending as usize]),
                json!({"key": "weir.attempt", "value": {"intValue": number.to_string()}}),
            ]
        });
        json!({
            "traceId": format!("{trace:032x}"),
            "spanId": format!("{id:016x}"),
            "parentSpanId": parent.map(|parent| format!("{parent:016x}")).unwrap_or_default(),
            "name": timing.name,
            "kind": if attempt.is_some() { self.kind } else { CLIENT },
            "startTimeUnixNano": format!("{}000", timing.start),
            "endTimeUnixNano": format!("{}000", timing.end),
            "attributes": attributes.unwrap_or_default(),
            "status": timing.error.as_ref().map_or(json!({}), |error| json!({"code": ERROR, "message": error})),
        })
    }
}

fn attribute(name: &str, value: &str) -> Value {
    json!({"key": name, "value": {"stringValue": value}})
}

impl Traced<'_> {
    pub fn end(
        &self,
        message: &Message,
        number: u32,
        (start, end): (i64, i64),
        ending: Ending,
        failure: Option<&Failure>,
    ) {
        let (tracer, Context { trace, span: id, .. }) = (self.tracer, self.context);
        let mut calls = std::mem::take(&mut *self.calls.0.lock());
        let error = failure.map(|failure| failure.message.clone());
        // A call that got an answer fails only when its step judges the answer.
        if let Some(call) = calls.iter_mut().rfind(|call| failure.is_some_and(|failure| failure.step == call.name)) {
            call.error.clone_from(&error);
        }
        let mut waiting = tracer.waiting.lock();
        if waiting.len() + calls.len() >= WAITING_SPANS {
            tracer.dropped.fetch_add(calls.len() as u64 + 1, Relaxed);
            return;
        }
        let timing = Timing { name: tracer.flow.clone(), start, end, error };
        let attempt = Some((indexable(message.id()), number, ending));
        waiting.push(Span { trace, id, parent: self.parent, timing, attempt });
        let child = |timing| Span { trace, id: fastrand::u64(1..), parent: Some(id), timing, attempt: None };
        waiting.extend(calls.into_iter().map(child));
    }
}
