//! Flows and brokers in brief, the same whether the operator reports on them or a `weir run`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde::Serialize;
use weir_crds::{IntegrationFlow, MessageBroker, status::Share};
use weir_engine::{
    spec::BrokerType,
    status::{PollStatus, StepError, WorkerStatus},
};

#[derive(Clone, Default, Serialize)]
pub struct Summary {
    pub name: String,
    /// `None` if it is unknown.
    pub ready: Option<bool>,
    pub doubt: Option<Doubt>,
    pub degraded: bool,
    pub poll: Option<PollStatus>,
    /// Ready and desired.
    pub workers: String,
    /// What most needs attention.
    pub message: String,
    pub errors: Vec<StepError>,
    pub notes: Vec<String>,
}

/// Why a flow's last status cannot be trusted.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Doubt {
    NoWorker,
    SilentWorker,
    SilentSource,
    NoOperator,
    /// It is about another version of the flow.
    Outdated,
}

#[derive(Serialize)]
pub struct Broker {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: BrokerType,
    pub required: u32,
    pub limit: Option<u32>,
    pub flows: Vec<Share>,
}

impl Summary {
    pub(super) fn unobserved(name: &str) -> Self {
        Self { name: name.to_owned(), workers: "-".to_owned(), ..Self::default() }
    }

    pub(super) fn of_resource(flow: &IntegrationFlow) -> Self {
        let Some(status) = flow.status.clone() else {
            let message = "the operator has not seen this flow yet".to_owned();
            return Self { message, ..Self::unobserved(&flow.name_any()) };
        };
        let condition = |name| status.conditions.iter().find(|it| it.type_ == name).map(|it| it.status.as_str());
        let since = |time: Time| Timestamp::from_second(time.0.as_second()).unwrap_or_default();
        let errors = status.errors.into_iter();
        let mut summary = Self {
            name: flow.name_any(),
            ready: condition("Ready").filter(|status| *status != "Unknown").map(|status| status == "True"),
            doubt: None,
            degraded: condition("Degraded") == Some("True"),
            poll: status.poll.map(|poll| poll.status),
            workers: status.summary.workers,
            message: status.summary.message,
            errors: errors.map(|it| StepError { step: it.step, message: it.message, since: since(it.since) }).collect(),
            notes: status.notes,
        };
        if flow.metadata.generation > Some(status.observed_generation) {
            summary.doubt(Doubt::Outdated, "the operator has not seen the last edit yet".to_owned());
        }
        summary
    }

    /// The worst that any of the workers reports.
    pub(super) fn of_workers(name: &str, statuses: &[&WorkerStatus]) -> Self {
        let poll = [PollStatus::Failed, PollStatus::Paused, PollStatus::Successful]
            .into_iter()
            .find_map(|worst| statuses.iter().find(|status| status.poll.status == worst))
            .or(statuses.first())
            .map(|status| &status.poll);
        let stopped = poll.and_then(|poll| poll.error.clone());
        let degraded = statuses.iter().find_map(|status| Some(status.degraded.as_ref()?.message.clone()));
        let mut errors: Vec<_> = statuses.iter().flat_map(|status| status.errors.clone()).collect();
        errors.sort_by_key(|error| (error.step.clone(), error.since));
        errors.dedup_by(|a, b| a.step == b.step);
        let failing = errors.first().map(|error| format!("{}: {}", error.step, error.message));
        let notes: BTreeSet<_> = statuses.iter().flat_map(|status| status.notes.clone()).collect();
        Self {
            name: name.to_owned(),
            ready: Some(stopped.is_none() && statuses.iter().any(|status| status.ready)),
            doubt: None,
            degraded: degraded.is_some(),
            poll: poll.map(|poll| poll.status),
            workers: format!("{0}/{0}", statuses.len()),
            message: stopped.or(degraded).or(failing).unwrap_or_default(),
            errors,
            notes: notes.into_iter().collect(),
        }
    }

    /// Makes good news unknown, and puts the cause first in the message. Bad news stays.
    pub(super) fn doubt(&mut self, doubt: Doubt, cause: String) {
        self.doubt = Some(doubt);
        self.ready = self.ready.filter(|ready| !ready);
        if matches!(doubt, Doubt::SilentWorker | Doubt::SilentSource) {
            self.poll = self.poll.filter(|poll| *poll != PollStatus::Successful);
        }
        self.message = if self.message.is_empty() { cause } else { format!("{cause}; {}", self.message) };
    }

    pub(super) fn doubt_workers(&mut self, silent: &[String]) {
        self.doubt(Doubt::SilentWorker, format!("worker {} does not answer", silent.join(", ")));
    }

    pub fn without_operator(&mut self, absence: &str) {
        let graver = self.doubt.filter(|doubt| *doubt != Doubt::Outdated);
        self.doubt(graver.unwrap_or(Doubt::NoOperator), absence.to_owned());
    }
}

impl Broker {
    pub(super) fn of_resource(broker: MessageBroker) -> Self {
        let name = broker.name_any();
        let status = broker.status.unwrap_or_default();
        let limit = broker.spec.connection_limit();
        Self { name, kind: broker.spec.kind, required: status.connections.required, limit, flows: status.flows }
    }
}
