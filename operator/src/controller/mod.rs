//! The loop that owns all state. It takes in updates, decides what to do, and hands I/O and validation to tasks.

mod flow;
mod namespace;
mod rate_limiter;
#[cfg(test)]
mod tests;
mod validator;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use flow::{Action, FlowContext, FlowState};
use jiff::Timestamp;
use kube::Client;
use tokio::{sync::mpsc, task::JoinSet};
use validator::{Validation, Validator};
use weir_engine::spec::FlowSpec;

use crate::{
    allocate::Grant,
    apply::{WriteError, Writer},
    build::Write,
    copies,
    fetch::{
        Cache, Health, Id, Update, Watches,
        workers::{Poller, WorkerUpdate},
    },
    metrics::Metrics,
    scale::NODE_GRACE,
    settings::Settings,
};

/// Bounds the load on the API server, and the memory that pending writes take.
const MAX_TASKS: usize = 16;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Flow(Id),
    Namespace(String),
    Nodes,
}

enum TaskResult {
    Applied(Id, Result<(), WriteError>),
    Reported(Id, Result<Update, WriteError>),
    ReportedShared(String, Vec<Result<Update, WriteError>>),
}

pub struct Controller {
    cache: Cache,
    writer: Writer,
    poller: Poller,
    validator: Validator,
    _watches: Watches,
    updates: mpsc::Receiver<Update>,
    worker_updates: mpsc::Receiver<WorkerUpdate>,
    tasks: JoinSet<TaskResult>,
    timers: BTreeSet<(Timestamp, Timer)>,
    flows: BTreeMap<Id, FlowState>,
    namespaces: BTreeMap<String, namespace::NamespaceState>,
    /// Flows to assess.
    stale: BTreeSet<Id>,
    /// Flows to act on, in turn.
    queue: VecDeque<Id>,
    queued: BTreeSet<Id>,
}

impl Controller {
    pub fn start(client: Client, settings: Arc<Settings>, metrics: Arc<Metrics>) -> Self {
        metrics.set_leading(true);
        let (watches, cache, updates) = Watches::start(client.clone(), &settings.namespaces, metrics.clone());
        let (poller, worker_updates) = Poller::new();
        let validator = Validator::new(copies::reader(client.clone()));
        Self {
            cache,
            writer: Writer { client, settings, metrics },
            poller,
            validator,
            _watches: watches,
            updates,
            worker_updates,
            tasks: JoinSet::new(),
            timers: BTreeSet::new(),
            flows: BTreeMap::new(),
            namespaces: BTreeMap::new(),
            stale: BTreeSet::new(),
            queue: VecDeque::new(),
            queued: BTreeSet::new(),
        }
    }

    /// Runs until it is dropped, which ends all its tasks.
    pub async fn run(mut self) {
        loop {
            self.receive_updates().await;
            let now = Timestamp::now();
            self.fire_timers(now);
            self.mark_stale(now);
            self.assess(now);
            self.allocate();
            self.report_shared(now);
            self.act(now);
        }
    }

    async fn receive_updates(&mut self) {
        let until =
            |(time, _): &(Timestamp, Timer)| Timestamp::now().duration_until(*time).try_into().unwrap_or_default();
        let next_timer = self.timers.first().map_or(Duration::MAX, until);
        tokio::select! {
            Some(update) = self.updates.recv() => update(&mut self.cache),
            Some(update) = self.worker_updates.recv() => self.record(update),
            Some(validation) = self.validator.next() => self.finish_validation(validation),
            Some(done) = self.tasks.join_next() => self.finish(done.expect("a task ends only by returning")),
            () = tokio::time::sleep(next_timer) => {}
        }
        for _ in 0..self.updates.len() {
            self.updates.try_recv().into_iter().for_each(|update| update(&mut self.cache));
        }
    }

    fn record(&mut self, update: WorkerUpdate) {
        if let Some(state) = self.flows.get_mut(&update.flow) {
            self.stale.insert(update.flow.clone());
            state.watches.record(update);
        }
    }

    fn finish_validation(&mut self, validation: Validation) {
        if let Some(state) = self.flows.get_mut(&validation.flow) {
            self.stale.insert(validation.flow.clone());
            state.finish_validation(validation);
        }
    }

    fn finish(&mut self, done: TaskResult) {
        let (id, applied) = match done {
            TaskResult::Applied(id, outcome) => {
                if let Err(write_error) = &outcome {
                    tracing::warn!(namespace = id.namespace, flow = id.name, "a write failed: {write_error:?}");
                }
                (id, Some(outcome))
            }
            TaskResult::Reported(id, outcome) => {
                self.flows.entry(id.clone()).and_modify(|it| it.statuses.note(outcome.is_ok(), Timestamp::now()));
                self.note_status(&id.namespace, outcome);
                (id, None)
            }
            TaskResult::ReportedShared(namespace, outcomes) => return self.finish_shared(&namespace, outcomes),
        };
        if let Some(state) = self.flows.get_mut(&id) {
            state.busy = false;
            applied.into_iter().for_each(|outcome| state.applied(outcome, Timestamp::now()));
            // The watch does not tell of a status that the cache has from the write.
            self.stale.extend(crate::linking::affected(&self.cache, &id.namespace, false).filter(|other| *other != id));
            self.stale.insert(id);
        }
    }

    fn note_status(&mut self, namespace: &str, outcome: Result<Update, WriteError>) {
        match outcome {
            Ok(update) => update(&mut self.cache),
            Err(write_error) => tracing::warn!(namespace, "cannot write a status: {write_error:?}"),
        }
    }

    fn fire_timers(&mut self, now: Timestamp) {
        while self.timers.first().is_some_and(|(time, _)| *time <= now) {
            match self.timers.pop_first() {
                Some((_, Timer::Flow(id))) => drop(self.stale.insert(id)),
                Some((_, Timer::Namespace(namespace))) => self.namespace(&namespace).report_due = true,
                _ => self.stale.extend(self.flows.keys().cloned()),
            }
        }
    }

    /// Marks whatever depends on an object that has changed.
    fn mark_stale(&mut self, now: Timestamp) {
        let cache = &mut self.cache;
        for node in cache.nodes.take_changes().keys() {
            if let Some(Health::DownSince(since)) = cache.nodes.get(node).map(|node| node.health) {
                self.timers.insert((since + NODE_GRACE, Timer::Nodes));
            }
            self.timers.insert((now, Timer::Nodes));
        }

        let flows = cache.flows.take_changes();
        let owned = [
            cache.deployments.take_changes(),
            cache.plans.take_changes(),
            cache.services.take_changes(),
            cache.ingresses.take_changes(),
            cache.http_routes.take_changes(),
            cache.budgets.take_changes(),
        ];
        self.stale.extend(owned.into_iter().flatten().map(|(id, _)| id).chain(flows.keys().cloned()));

        let changed = BTreeSet::from_iter(flows.iter().map(|(id, edited)| (id.namespace.as_str(), *edited)));
        for (namespace, is_edit) in changed {
            self.stale.extend(crate::linking::affected(cache, namespace, is_edit));
        }

        let pods = cache.pods.take_changes();
        let freed: BTreeSet<&str> = pods.iter().filter(|(_, freed)| **freed).map(|(id, _)| &*id.namespace).collect();
        let waiting =
            freed.into_iter().flat_map(|namespace| cache.pods.in_namespace(namespace)).filter(|(_, pod)| pod.gated);
        self.stale.extend(waiting.map(|(id, _)| id).chain(pods.keys()).cloned());
        for failed in cache.mount_failures.take_changes().keys() {
            let pod = cache.pods.in_namespace(&failed.namespace).find(|(_, pod)| pod.name == failed.name);
            self.stale.extend(pod.map(|(id, _)| id.clone()));
        }

        for changed in cache.config_maps.take_changes().keys() {
            let flows = cache.flows.in_namespace(&changed.namespace).map(|(id, _)| id);
            self.stale.extend(flows.filter(|id| self.flows.get(id).is_some_and(|it| it.reads(&changed.name))).cloned());
        }

        let brokers = cache.brokers.take_changes();
        cache.edits += u64::from(flows.values().chain(brokers.values()).any(|edited| *edited));
        for gone in brokers.keys().filter(|id| cache.brokers.get(id).is_none()) {
            self.writer.metrics.set_broker(gone, None);
        }
        for (id, edited) in brokers.into_iter().chain(cache.policies.take_changes()) {
            let namespace = self.namespace(&id.namespace);
            namespace.report_due = true;
            namespace.allocation_due |= edited;
            if edited {
                self.stale.extend(self.cache.flows.in_namespace(&id.namespace).map(|(id, _)| id.clone()));
            }
        }
        for (id, _) in flows.iter().filter(|(_, edited)| **edited) {
            self.namespace(&id.namespace).report_due = true;
            // An edit can close a cycle of flows, or open one.
            let closes =
                self.cache.flows.get(id).is_some_and(|flow| crate::validate::cycle(&self.cache, id, flow).is_some());
            let siblings = self.cache.flows.in_namespace(&id.namespace).map(|(id, _)| id);
            let affected = siblings.filter(|id| closes || self.flows.get(id).is_some_and(FlowState::is_in_cycle));
            self.stale.extend(affected.cloned());
        }
    }

    fn assess(&mut self, now: Timestamp) {
        let stale: Vec<Id> = self.stale.extract_if(.., |id| self.cache.is_synced(&id.namespace)).collect();
        for id in stale {
            let Some(context) = FlowContext::new(&self.cache, &self.writer.settings, &id, now) else {
                if self.flows.remove(&id).is_some() {
                    self.writer.metrics.forget_flow(&id);
                    self.cache.handovers.remove(&id);
                    self.namespace(&id.namespace).allocation_due = true;
                }
                continue;
            };
            let state = self.flows.entry(id.clone()).or_insert_with(|| FlowState::new(&context.flow.uid));
            let replaced = state.uid != context.flow.uid;
            if replaced {
                *state = FlowState::new(&context.flow.uid);
            }
            self.timers.extend(context.idle_until().map(|until| (until, Timer::Flow(id.clone()))));
            state.validate(&context, &mut self.validator);
            let demand = state.assess(&context, &self.poller);
            if replaced || demand != state.demand {
                let is_limited = |broker: &String| self.cache.limit(&id.sibling(broker)).is_some();
                let competes = replaced || demand.brokers().chain(state.demand.brokers()).any(is_limited);
                // If a limit applies, `allocate` lowers this grant before the flow is acted on.
                (state.grant, state.demand) = (Grant::in_full(&demand), demand);
                let namespace = self.namespace(&id.namespace);
                namespace.allocation_due |= competes;
                namespace.report_due = true;
            }
            self.enqueue(id);
        }
    }

    fn enqueue(&mut self, id: Id) {
        if self.queued.insert(id.clone()) {
            self.queue.push_back(id);
        }
    }

    fn act(&mut self, now: Timestamp) {
        while self.tasks.len() < MAX_TASKS {
            let Some(id) = self.queue.pop_front() else { return };
            self.queued.remove(&id);
            // A busy flow is looked at again when its task is done.
            let Some(state) = self.flows.get_mut(&id).filter(|state| !state.busy) else { continue };
            let Some(context) = FlowContext::new(&self.cache, &self.writer.settings, &id, now) else { continue };
            self.writer.metrics.reconciles.inc();
            let (action, wake) = state.decide(&context, &self.writer.metrics);
            self.timers.extend(wake.map(|time| (time, Timer::Flow(id.clone()))));
            if let Some(action) = action {
                state.busy = true;
                let uid = state.uid.clone();
                self.start_task(id, uid, action);
            }
        }
    }

    fn start_task(&mut self, id: Id, uid: String, action: Action) {
        let writer = self.writer.clone();
        match action {
            Action::Apply(writes) => {
                for write in &writes {
                    if let Write::Admit { pod, .. } = write
                        && let Some(pod) = self.cache.pods.get_mut(&id, pod)
                    {
                        pod.admitted = true;
                    }
                }
                self.tasks.spawn(async move {
                    let outcome = writer.apply(&id, writes).await;
                    TaskResult::Applied(id, outcome)
                });
            }
            Action::Report(status, event) => {
                self.tasks.spawn(async move {
                    let outcome = writer.write_status::<FlowSpec>(id.clone(), &uid, &status).await;
                    if let Some(event) = event.filter(|_| outcome.is_ok()) {
                        writer.publish(&id, &uid, event).await;
                    }
                    TaskResult::Reported(id, outcome)
                });
            }
        }
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.writer.metrics.set_leading(false);
    }
}
