//! Reconciles one flow, and keeps the state that cannot be read back from the cluster.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use weir_crds::status::FlowStatus;
use weir_engine::{
    spec::{FlowSpec, Workers},
    validate::Problem,
};

use super::{
    rate_limiter::RateLimiter,
    validator::{Validation, Validator},
};
use crate::{
    allocate::{Demand, Grant, max_per_broker},
    apply::WriteError,
    build::{PodBuilder, Reconciler, Write},
    fetch::{
        Cache, CachedResource, Id, Pod,
        workers::{Poller, Report, WorkerWatches},
    },
    linking::Callers,
    metrics::Metrics,
    names::digest,
    report::{self, StatusBuilder, Worker},
    scale::{Autoscaler, is_worker_node},
    settings::Settings,
    validate::{self, ValidFlow, ValidationError},
};

/// A write is not repeated within this time, by which its watch event should have arrived.
const WATCH_DELAY: SignedDuration = SignedDuration::from_secs(2);
const MAX_BACKOFF: SignedDuration = SignedDuration::from_secs(30);
/// A write that fails this often in a row is no passing conflict.
const FAILURES_TO_SHOW: u32 = 3;
/// Resources arrive in any order. One that is still missing after this long is probably misspelt.
const TIME_TO_ARRIVE: SignedDuration = SignedDuration::from_secs(30);
/// How often to look at a flow that waits for something of which no watch tells.
const RECHECK: SignedDuration = SignedDuration::from_secs(5);

/// One flow and its pods, as the cache has them now.
pub struct FlowContext<'a> {
    pub cache: &'a Cache,
    pub settings: &'a Settings,
    pub id: &'a Id,
    pub flow: &'a CachedResource<FlowSpec>,
    pub now: Timestamp,
    pods: Vec<&'a Pod>,
    workers: Workers,
}

impl<'a> FlowContext<'a> {
    /// `None` if the flow is deleted, or being deleted.
    pub fn new(cache: &'a Cache, settings: &'a Settings, id: &'a Id, now: Timestamp) -> Option<Self> {
        let flow = cache.flows.get(id).filter(|flow| !flow.deleting)?;
        let pods = cache.pods.under(id).map(|(_, pod)| pod).collect();
        let workers = flow.spec.as_ref().ok().and_then(|spec| spec.workers.clone()).unwrap_or_default();
        let workers = workers.or(&settings.worker_defaults);
        Some(Self { cache, settings, id, flow, now, pods, workers })
    }

    fn suspended(&self) -> bool {
        self.flow.spec.as_ref().is_ok_and(|spec| spec.suspend)
    }

    fn is_called(&self) -> bool {
        self.flow.spec.as_ref().is_ok_and(|spec| spec.from.is_called())
    }

    pub fn idle_until(&self) -> Option<Timestamp> {
        self.flow.idle_worker_until.filter(|until| self.suspended() && self.now < *until)
    }

    fn builder(&'a self, valid: &'a ValidFlow) -> PodBuilder<'a> {
        let idle = self.idle_until().is_some();
        PodBuilder { flow: &self.id.name, valid, workers: &self.workers, settings: self.settings, idle }
    }
}

pub enum Action {
    Apply(Vec<Write>),
    Report(Box<FlowStatus>, Option<Condition>),
}

pub struct FlowState {
    pub uid: String,
    pub demand: Demand,
    pub grant: Grant,
    pub watches: WorkerWatches,
    /// An action is under way.
    pub busy: bool,
    /// The last result, which is for `inputs`.
    validated: Option<Result<ValidFlow, ValidationError>>,
    inputs: String,
    /// The inputs of the validation that is under way.
    validating: Option<String>,
    /// `validated` is for the flow as it is now. Until then, nothing is applied or reported.
    is_current: bool,
    /// The ConfigMaps that the last validation looked for.
    config_maps: BTreeSet<String>,
    /// When to repeat a validation that could not read one of them.
    reread_at: Option<Timestamp>,
    /// Since when validations have lacked something that the flow names.
    waiting_since: Option<Timestamp>,
    cycle: Option<Problem>,
    /// The cache's count of edits when `cycle` was looked for.
    cycle_as_of: Option<u64>,
    nodes: u32,
    autoscaler: Option<Autoscaler>,
    /// The digests of recent writes, each with when it may be repeated.
    recent: Vec<(String, Timestamp)>,
    backoff: Option<Backoff>,
    pub statuses: RateLimiter,
    events: RateLimiter,
}

struct Backoff {
    write_error: WriteError,
    failures: u32,
    wait: SignedDuration,
    retry_at: Timestamp,
}

impl Backoff {
    fn is_lasting(&self) -> bool {
        self.failures >= FAILURES_TO_SHOW || !matches!(self.write_error, WriteError::Transient(_))
    }
}

impl FlowState {
    pub fn new(uid: &str) -> Self {
        Self {
            uid: uid.to_owned(),
            demand: Demand::default(),
            grant: Grant::in_full(&Demand::default()),
            watches: WorkerWatches::default(),
            busy: false,
            validated: None,
            inputs: String::new(),
            validating: None,
            is_current: false,
            config_maps: BTreeSet::new(),
            reread_at: None,
            waiting_since: None,
            cycle: None,
            cycle_as_of: None,
            nodes: 0,
            autoscaler: None,
            recent: Vec::new(),
            backoff: None,
            statuses: RateLimiter::new(10, 2),
            events: RateLimiter::new(15, 60),
        }
    }

    pub fn is_in_cycle(&self) -> bool {
        self.cycle.is_some()
    }

    pub fn reads(&self, config_map: &str) -> bool {
        self.config_maps.contains(config_map)
    }

    pub fn was_validated(&self) -> bool {
        self.validated.is_some()
    }

    /// Starts a validation if the flow or anything that it names has changed. A flow has one under way at most.
    pub fn validate(&mut self, context: &FlowContext, validator: &mut Validator) {
        let FlowContext { cache, id, flow, now, .. } = *context;
        if self.reread_at.take_if(|time| *time <= now).is_some() {
            self.inputs.clear();
        }
        if self.cycle_as_of.replace(cache.edits) != Some(cache.edits) {
            self.cycle = validate::cycle(cache, id, flow);
        }
        let inputs = validate::inputs(cache, id, flow, self.cycle.as_ref(), &self.config_maps);
        if inputs != self.inputs && self.validating.is_none() {
            self.validating = Some(inputs.clone());
            let resolved = validate::resolve(cache, id, flow, self.cycle.clone());
            let (flow, inputs, reader) = (id.clone(), inputs.clone(), validator.reader.clone());
            let mut config_maps = BTreeSet::new();
            match resolved {
                Ok(resolved) => validator.start(move || {
                    let result = resolved.read_config_maps(&reader, &mut config_maps).and_then(validate::check);
                    Validation { flow, inputs, config_maps, result }
                }),
                Err(error) => {
                    config_maps.clone_from(&self.config_maps);
                    self.finish_validation(Validation { flow, inputs, config_maps, result: Err(error) });
                }
            }
        }
        self.is_current = inputs == self.inputs;
        let waits = matches!(self.validated, Some(Err(ValidationError::Missing(_) | ValidationError::Unreadable(_))));
        self.waiting_since = waits.then(|| self.waiting_since.unwrap_or(now));
        let is_unread = self.is_current && matches!(self.validated, Some(Err(ValidationError::Unreadable(_))));
        self.reread_at = is_unread.then(|| self.reread_at.unwrap_or(now + RECHECK));
    }

    pub fn finish_validation(&mut self, Validation { inputs, config_maps, result, .. }: Validation) {
        // Any other result is for a deleted flow of the same name.
        if self.validating.take_if(|awaited| *awaited == inputs).is_some() {
            (self.inputs, self.validated, self.backoff, self.is_current) = (inputs, Some(result), None, false);
            self.config_maps = config_maps;
        }
    }

    /// Works out the workers and connections that the flow asks for.
    pub fn assess(&mut self, context: &FlowContext, poller: &Poller) -> Demand {
        let FlowContext { cache, id, workers, .. } = context;
        self.watches.follow(poller, id, &context.pods, workers.autoscale.is_some() && !context.suspended());
        self.nodes =
            cache.nodes.in_namespace("").filter(|(_, node)| is_worker_node(node, workers, context.now)).count() as u32;

        if !self.is_current && self.validated.is_some() {
            return self.demand.clone();
        }

        let deployment = cache.deployments.get(id).filter(|deployment| deployment.replicas > 0);
        let live = || context.pods.iter().filter(|pod| pod.is_live());
        let holds = deployment.map(|deployment| {
            let running = live().filter(|pod| pod.holds_connections()).map(|pod| pod.info.connections.clone());
            running.fold(deployment.info.connections.clone(), |all, one| max_per_broker(all, &one))
        });
        let running = deployment.filter(|it| !it.info.idle && !context.suspended()).map_or(0, |it| it.replicas);
        // A flow that is invalid, or not yet validated since the operator started, keeps the workers that it has.
        let Some(Ok(valid)) = &self.validated else {
            let spare = deployment.is_some_and(|deployment| deployment.surges && deployment.rolling);
            return Demand { workers: running, needs: holds.clone().unwrap_or_default(), holds, spare };
        };

        if valid.is_called {
            return Demand { holds, ..Demand::default() };
        }
        let autoscale = workers.autoscale.as_ref().filter(|_| !context.suspended());
        self.autoscaler.take_if(|_| autoscale.is_none());
        let wanted = match autoscale {
            _ if context.suspended() => context.idle_until().is_some().into(),
            _ if valid.exclusive => 1,
            Some(spec) => {
                let autoscaler = self.autoscaler.get_or_insert_with(|| Autoscaler::new(running));
                autoscaler.wanted(spec, &self.watches.loads(), context.now)
            }
            // With no worker node, one pod waits for one: the scheduler says why, and a cluster autoscaler can act.
            None => workers.wanted(self.nodes, context.settings.max_workers).max(1),
        };
        let is_rolling = || {
            let revision = context.builder(valid).template(wanted).revision;
            deployment.is_some_and(|it| it.rolling || it.revision != revision)
                || live().any(|pod| pod.revision != revision)
        };
        // A surge pod beside an exclusive worker would stay gated, and the rollout would wait for it for ever.
        let never_admitted = valid.exclusive || valid.limited && live().any(|pod| pod.info.exclusive);
        let may_surge = !(never_admitted || valid.rate_limited || context.suspended());
        let spare = may_surge && (!valid.limited || is_rolling());
        Demand { workers: wanted, needs: valid.connections(), holds, spare }
    }

    /// What to do next, if anything, and when to look again even if nothing happens.
    pub fn decide(&mut self, context: &FlowContext, metrics: &Metrics) -> (Option<Action>, Option<Timestamp>) {
        let FlowContext { cache, id, now, .. } = *context;
        let Some(validated) = self.validated.as_ref().filter(|_| self.is_current) else { return (None, None) };
        let called = validated.as_ref().ok().filter(|valid| valid.is_called);
        let builder = validated.as_ref().ok().filter(|valid| !valid.is_called).map(|valid| context.builder(valid));
        let template = builder.as_ref().map(|builder| builder.template(self.grant.workers));
        let reconciler = Reconciler {
            cache,
            id,
            uid: &self.uid,
            now,
            pods: &context.pods,
            grant: &self.grant,
            target: builder.as_ref().zip(template.as_ref()),
            is_refused: self.backoff.as_ref().is_some_and(Backoff::is_lasting),
            says_ready: &|pod| matches!(self.watches.report(pod), Some(Report::Answered(status)) if status.ready),
            is_worker_node: &|name| {
                cache.nodes.get(&Id::new("", name)).is_none_or(|node| is_worker_node(node, &context.workers, now))
            },
        };
        let mut writes = reconciler.admissions();
        let mut wake = self.backoff.as_ref().map(|backoff| backoff.retry_at).filter(|retry_at| now < *retry_at);
        if wake.is_none() {
            writes.extend(called.map_or_else(|| reconciler.writes(), |valid| reconciler.removals(valid)));
            self.backoff.take_if(|_| writes.is_empty());
        }

        let overdue_at = self.waiting_since.map(|since| since + TIME_TO_ARRIVE).filter(|time| now < *time);
        // On a grid, so that reconciles in between add no timers.
        let next_recheck =
            || Timestamp::from_second((now.as_second() / RECHECK.as_secs() + 1) * RECHECK.as_secs()).ok();
        let login_due_at = context.pods.iter().any(|pod| pod.info.login.is_some()).then(next_recheck).flatten();
        wake = [wake, overdue_at, self.reread_at, login_due_at].into_iter().flatten().min();

        self.recent.retain(|(_, until)| now < *until);
        writes.retain(|write| {
            let write = digest(write);
            let sent_until = self.recent.iter().find(|(made, _)| *made == write).map(|(_, until)| *until);
            wake = wake.into_iter().chain(sent_until).min();
            self.recent.extend(sent_until.is_none().then(|| (write, now + WATCH_DELAY)));
            sent_until.is_none()
        });
        if !writes.is_empty() {
            return (Some(Action::Apply(writes)), wake);
        }

        let revision = template.as_ref().map_or("", |template| &template.revision);
        let Some(status) = self.status_builder(context, validated, revision).status(now) else { return (None, wake) };
        metrics.set_flow(id, &status);
        if status == context.flow.status {
            return (None, wake);
        }
        if let Err(allowed_at) = self.statuses.take(now) {
            return (None, wake.into_iter().chain([allowed_at]).min());
        }
        let event = report::event(&context.flow.status, &status).filter(|_| self.events.take(now).is_ok());
        (Some(Action::Report(Box::new(status), event)), wake)
    }

    pub fn applied(&mut self, outcome: Result<(), WriteError>, now: Timestamp) {
        let failures = self.backoff.as_ref().map_or(1, |backoff| backoff.failures + 1);
        let retrying = |backoff: &mut Backoff| backoff.retry_at <= now;
        let waited = self.backoff.take_if(retrying).map(|backoff| backoff.wait);
        if let Err(write_error) = outcome {
            let wait = waited.map_or(WATCH_DELAY, |waited| MAX_BACKOFF.min(waited * 2));
            self.backoff = Some(Backoff { write_error, failures, wait, retry_at: now + wait });
        }
    }

    fn status_builder<'a>(
        &'a self,
        context: &'a FlowContext,
        validated: &'a Result<ValidFlow, ValidationError>,
        revision: &'a str,
    ) -> StatusBuilder<'a> {
        let FlowContext { cache, id, .. } = *context;
        let worker = |&pod: &&'a Pod| {
            let failures = cache.mount_failures.under(&id.sibling(&pod.name)).map(|(_, failure)| failure);
            let missing = failures.max_by_key(|failure| &failure.last_seen).filter(|_| pod.address.is_none());
            let start_error = pod.start_error.as_deref().or(missing.map(|failure| failure.cause.as_str()));
            Worker { pod, report: self.watches.report(pod), start_error }
        };
        let version = validated.as_ref().ok().map(|valid| valid.version.as_str());
        StatusBuilder {
            generation: context.flow.generation,
            previous: &context.flow.status,
            validated,
            suspended: context.suspended(),
            callers: context.is_called().then(|| Callers::of(cache, id, context.flow.generation, version)),
            nodes: self.nodes,
            wanted: self.demand.workers,
            asks_for_several: context.workers.wanted(1, 1) > 1,
            grant: &self.grant,
            limit: self
                .grant
                .limited_by
                .as_ref()
                .and_then(|broker| cache.limit(&id.sibling(broker)))
                .unwrap_or_default(),
            revision,
            workers: context.pods.iter().map(worker).collect(),
            overdue: self.waiting_since.is_some_and(|since| since + TIME_TO_ARRIVE <= context.now),
            write_error: self
                .backoff
                .as_ref()
                .filter(|backoff| backoff.is_lasting())
                .map(|backoff| &backoff.write_error),
            deployment_error: cache.deployments.get(id).and_then(|deployment| deployment.start_error.as_deref()),
        }
    }
}
