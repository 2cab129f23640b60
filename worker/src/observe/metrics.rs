//! The page that Prometheus scrapes. Labels hold only names from the flow's specification, never a message's values.

use std::{fmt, sync::Arc};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text},
    metrics::MetricType,
    registry::Registry,
};
use weir_engine::status::{PollStatus, WorkerStatus};

use super::tally::{BUCKETS, Ending, Histogram, Tally};
use crate::{Flow, run::Reason};

const POLL_STATUSES: [PollStatus; 5] =
    [PollStatus::Starting, PollStatus::Successful, PollStatus::Failed, PollStatus::Paused, PollStatus::Suspended];
const REASONS: [(&str, Reason); 5] = [
    ("retry", Reason::Retry),
    ("outage", Reason::Outage),
    ("behind", Reason::Behind),
    ("blocked", Reason::Blocked),
    ("unsettled", Reason::Unsettled),
];

enum Value {
    Gauge(usize),
    Counter(u64),
    Histogram(Histogram),
}

/// A label beside the flow's, if there is one, and the value.
type Series = Vec<(Option<(&'static str, String)>, Value)>;
type Read = fn(&Flow, &WorkerStatus, &Tally) -> Series;

fn only(value: Value) -> Series {
    vec![(None, value)]
}

fn each<T: ToString>(label: &'static str, values: impl IntoIterator<Item = (T, Value)>) -> Series {
    values.into_iter().map(|(name, value)| (Some((label, name.to_string())), value)).collect()
}

fn flag(set: bool) -> Value {
    Value::Gauge(set.into())
}

const METRICS: [(&str, &str, Read); 15] = [
    ("weir_ready", "Whether the worker consumes, or stands by, and has room.", |_, status, _| only(flag(status.ready))),
    ("weir_poll_status", "1 for the worker's poll status.", |_, status, _| {
        each("status", POLL_STATUSES.map(|poll| (format!("{poll:?}"), flag(poll == status.poll.status))))
    }),
    ("weir_paused", "Whether an outage has paused a target of the flow.", |flow, _, _| {
        only(flag(flow.runner.gate.is_paused()))
    }),
    ("weir_degraded", "Whether a person should look.", |_, status, _| only(flag(status.degraded.is_some()))),
    ("weir_in_progress", "Messages being run.", |flow, _, _| only(Value::Gauge(flow.observer.in_progress()))),
    ("weir_prefetched_messages", "Messages in the worker that are in line to be run.", |flow, _, _| {
        only(Value::Gauge(crate::admin::prefetched(flow)))
    }),
    ("weir_held_messages", "Messages that wait unsettled in the worker.", |flow, _, _| {
        each("reason", REASONS.map(|(name, reason)| (name, Value::Gauge(flow.runner.held.count(reason)))))
    }),
    ("weir_attempts", "Attempts, by how they ended.", |_, _, tally| {
        each("outcome", Ending::LABELS.into_iter().zip(tally.endings.map(Value::Counter)))
    }),
    ("weir_attempt_duration_seconds", "The time of an attempt, with its handlers.", |_, _, tally| {
        only(Value::Histogram(tally.attempts.clone()))
    }),
    ("weir_dead_letters", "Messages dead-lettered, set aside or refused.", |_, _, tally| {
        only(Value::Counter(tally.dead_letters))
    }),
    ("weir_step_duration_seconds", "The time of a step's calls.", |_, _, tally| {
        each("step", tally.calls().into_iter().map(|(step, calls)| (step, Value::Histogram(calls))))
    }),
    ("weir_step_failures", "Failures of a step.", |_, _, tally| {
        each("step", tally.failures.iter().map(|(step, count)| (step, Value::Counter(*count))))
    }),
    ("weir_message_log_gaps", "Changes that the message log has lost.", |flow, _, _| {
        only(Value::Counter(flow.observer.log.gaps()))
    }),
    ("weir_message_log_waiting", "Changes that wait to be written to the store.", |flow, _, _| {
        only(Value::Gauge(flow.observer.log.waiting()))
    }),
    ("weir_dropped_spans", "Spans that did not reach the collector.", |flow, _, _| {
        flow.observer.tracer.as_ref().map_or_else(Vec::new, |tracer| only(Value::Counter(tracer.dropped())))
    }),
];

pub fn metrics(flows: &[Arc<Flow>]) -> String {
    let (mut registry, mut page) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Flows(flows.to_vec())));
    text::encode(&mut page, &registry).expect("a String takes any text");
    page
}

struct Flows(Vec<Arc<Flow>>);

impl fmt::Debug for Flows {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_list().entries(self.0.iter().map(|flow| &flow.plan.name)).finish()
    }
}

impl Collector for Flows {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        // In a cluster it is Prometheus that adds the namespace.
        let mixed = self.0.iter().any(|flow| flow.plan.namespace != self.0[0].plan.namespace);
        let flows: Vec<_> =
            self.0.iter().map(|it| (it, it.health.status(), it.observer.tally.lock().clone())).collect();
        for (name, help, read) in METRICS {
            let mut series = Vec::new();
            for (flow, status, tally) in &flows {
                for (label, value) in read(flow, status, tally) {
                    let namespace = mixed.then(|| ("namespace", flow.plan.namespace.clone()));
                    let labels = [namespace, Some(("flow", flow.plan.name.clone())), label];
                    series.push((labels.into_iter().flatten().collect::<Vec<_>>(), value));
                }
            }
            let Some((_, first)) = series.first() else { continue };
            let mut metric = encoder.encode_descriptor(name, help, None, first.kind())?;
            for (labels, value) in &series {
                value.encode(metric.encode_family(labels)?)?;
            }
        }
        Ok(())
    }
}

impl Value {
    fn kind(&self) -> MetricType {
        match self {
            Self::Gauge(_) => MetricType::Gauge,
            Self::Counter(_) => MetricType::Counter,
            Self::Histogram(_) => MetricType::Histogram,
        }
    }

    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        match self {
            Self::Gauge(value) => encoder.encode_gauge(value),
            Self::Counter(value) => encoder.encode_counter::<NoLabelSet, _, u64>(value, None),
            Self::Histogram(histogram) => {
                let buckets: Vec<_> = BUCKETS.into_iter().zip(histogram.counts).collect();
                encoder.encode_histogram::<NoLabelSet>(histogram.seconds, histogram.count(), &buckets, None)
            }
        }
    }
}
