//! The message log, metrics and traces. None of them may slow or stop delivery.

mod log;
mod logging;
mod metrics;
mod tally;
mod trace;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::FutureExt;
use log::{Cause, Log, Record, Running};
pub use log::{FailedAttempt, LogCursor, LogEntry, LogPage, LogQuery, LogStatus, MessageHistory};
pub use logging::init_logging;
pub use metrics::metrics;
use parking_lot::Mutex;
pub use tally::{Counters, SAMPLE_SECONDS, Sample, StepCounters};
use tally::{Ending, Tally};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
pub use trace::CallSpans;
use trace::{Traced, Tracer};
use weir_engine::{
    attempt::Outcome,
    failure::Failure,
    message::{FailureRecord, Message, Progress},
    plan::Plan,
    program::{Program, calls::StepRef, data::Parsed},
    spec::Fate,
    verdict::Verdict,
};

use crate::{
    Flow, Settings,
    store::{Store, sql::micros},
};

/// How long a stopping worker waits for the store and the collector.
const LAST_FLUSH: Duration = Duration::from_secs(4);

pub struct Observer {
    log: Log,
    tally: Mutex<Tally>,
    tracer: Option<Box<Tracer>>,
    closed: CancellationToken,
}

/// One attempt, being observed.
pub struct Observed<'a> {
    running: Running<'a>,
    attempt: u32,
    /// In microseconds since 1970.
    started: i64,
    traced: Option<Box<Traced<'a>>>,
}

impl Observed<'_> {
    /// If the attempt is traced, the message to run instead: a copy with the new `traceparent`.
    pub fn traced(&self) -> Option<&Message> {
        self.traced.as_ref().map(|traced| &traced.message)
    }

    /// Collects the spans of the attempt's calls, if it is traced.
    pub fn call_spans(&self) -> Option<CallSpans> {
        self.traced.as_ref().map(|traced| traced.calls.clone())
    }
}

impl Observer {
    pub fn new(plan: &Plan, settings: &Settings, store: Option<Store>) -> Self {
        Self {
            log: Log::new(plan, settings, store),
            tally: Mutex::default(),
            tracer: Tracer::from_environment(plan, settings).map(Box::new),
            closed: CancellationToken::new(),
        }
    }

    /// Writes and sweeps the message log, and exports spans. After [`Self::close`] it flushes what it can, and returns.
    pub async fn run(flow: Arc<Flow>) {
        let (observer, health) = (&flow.observer, &flow.health);
        let upkeep = async {
            if flow.store.is_some() && !flow.settings.idle {
                observer.log.sweep_on().await;
            }
        };
        let write = async {
            observer.closed.run_until_cancelled(async { tokio::join!(observer.log.write_on(health), upkeep) }).await;
            observer.flush().await;
        };
        let export = async {
            let Some(tracer) = &observer.tracer else { return };
            tokio::select! {
                () = tracer.export_until(&observer.closed, health) => {}
                () = observer.closed.cancelled().then(|()| sleep(LAST_FLUSH)) => {}
            }
        };
        tokio::join!(write, export);
    }

    pub fn close(&self) {
        self.closed.cancel();
    }

    /// Writes what waits for the message log, for a few seconds at most.
    pub async fn flush(&self) {
        let _ = timeout(LAST_FLUSH, self.log.flush()).await;
        let lost = self.log.waiting();
        if lost > 0 {
            tracing::warn!(lost, "the store did not take the last changes to the message log");
        }
    }

    pub fn begin(&self, program: &Program, message: &Message, parsed: &Parsed, attempt: u32) -> Observed<'_> {
        let started = log::now();
        let record = Record::new(message, program.business_keys(message, parsed), LogStatus::Processing, Some(attempt));
        let traced = self.tracer.as_ref().and_then(|tracer| tracer.begin(message, &record.id).map(Box::new));
        Observed { running: self.log.begin(record, started), attempt, started, traced }
    }

    pub fn end(&self, observed: Observed<'_>, message: &Message, outcome: &Outcome) {
        let (Observed { running, attempt, started, traced }, now) = (observed, log::now());
        let (ending, status, wait) = match outcome.verdict {
            Verdict::Done if outcome.duplicate => (Ending::Discarded, LogStatus::Discarded, None),
            Verdict::Done if outcome.failure.is_some() => (Ending::Handled, LogStatus::Completed, None),
            Verdict::Done => (Ending::Completed, LogStatus::Completed, None),
            Verdict::Retry { after } => (Ending::Retry, LogStatus::Retry, Some(after)),
            Verdict::Pause => (Ending::Paused, LogStatus::Retry, None),
            Verdict::Exhausted => (Ending::Failed, LogStatus::Failed, None),
        };
        let counted = ending != Ending::Paused;
        let cause = match &outcome.failure {
            Some(Failure { step, message, .. }) => {
                let next_retry = wait.map(|wait| now.saturating_add(micros(wait)));
                Some(Cause { step: step.clone(), error: message.clone(), next_retry, counted })
            }
            None => outcome.duplicate.then(|| Cause::saying("a message with the same key was done before")),
        };
        running.end(now, |record| {
            (record.status, record.cause) = (status, cause.map(Box::new));
            record.attempts = Some(attempt - u32::from(!counted));
            if record.correlation_id.is_none() {
                record.correlation_id = log::correlation_id(&outcome.exchange.message);
            }
        });

        let mut tally = self.tally.lock();
        tally.attempt(ending, Duration::from_micros((now - started).max(0).unsigned_abs()), now / 1_000_000);
        for failure in outcome.failure.iter().chain(&outcome.handler_failure) {
            *tally.failures.entry(failure.step.clone()).or_default() += 1;
        }
        drop(tally);
        if let Some(traced) = traced {
            traced.end(message, attempt, (started, now), ending, outcome.failure.as_ref());
        }
    }

    pub fn called(&self, step: &StepRef, started: Instant, failure: Option<&Failure>, spans: Option<&CallSpans>) {
        let took = started.elapsed();
        self.tally.lock().call(step, took);
        if let Some(spans) = spans {
            spans.add(step, took, failure);
        }
    }

    /// Logs a message that waits for a paused target. That counts as no attempt.
    pub fn turned_away(&self, program: &Program, message: &Message, progress: &Progress) {
        let keys = program.business_keys(message, &Parsed::default());
        let cause = Cause { step: progress.step.clone(), ..Cause::saying(&progress.error) };
        let record = Record::new(message, keys, LogStatus::Retry, Some(progress.attempts));
        self.log.add(Record { cause: Some(cause.into()), ..record });
    }

    /// The message is dead-lettered, refused or blocked. It may never have been attempted.
    pub fn given_up(&self, program: &Program, message: &Message, failure_record: &FailureRecord, fate: Fate) {
        self.tally.lock().dead_letters += u64::from(fate != Fate::Block);
        let keys = program.business_keys(message, &Parsed::default());
        let mut record = Record::new(message, keys, LogStatus::Failed, Some(failure_record.attempts));
        record.cause =
            Some(Box::new(Cause { step: failure_record.step.clone(), ..Cause::saying(&failure_record.error) }));
        self.log.add(record);
    }

    /// Counts a dead letter that cannot be decoded, and so has no ID for the message log.
    pub fn set_aside_unread(&self) {
        self.tally.lock().dead_letters += 1;
    }

    /// A person deleted the message.
    pub fn discarded(&self, message: &Message) {
        let cause = Some(Box::new(Cause::saying("a person deleted the message")));
        self.log.add(Record { cause, ..Record::new(message, Vec::new(), LogStatus::Discarded, None) });
    }

    /// With a store, searches all the namespace's flows that share it; without, this worker's recent entries.
    pub async fn search(&self, query: &LogQuery) -> Result<LogPage, Failure> {
        self.log.search(query).await
    }

    pub async fn history(&self, flow: &str, id: &str) -> Result<Option<MessageHistory>, Failure> {
        self.log.history(flow, id).await
    }

    /// The attempts that have begun and not ended.
    pub fn in_progress(&self) -> usize {
        self.log.running()
    }

    pub fn counters(&self) -> Counters {
        let gaps = self.log.gaps();
        self.tally.lock().counters(gaps)
    }
}
