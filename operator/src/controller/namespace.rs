//! What concerns all the flows of a namespace together: sharing out connections, and the shared statuses.

use std::collections::{BTreeMap, BTreeSet};

use futures::{FutureExt, future::BoxFuture};
use jiff::Timestamp;
use weir_engine::{
    plan::broker_references,
    spec::{BrokerSpec, PolicySpec},
};

use super::{Controller, TaskResult, Timer, flow, rate_limiter::RateLimiter};
use crate::{
    allocate::allocate,
    apply::WriteError,
    fetch::{CachedKind, CachedResource, Id, Update},
    report::{Usage, broker_status, policy_status},
};

type StatusWrite = BoxFuture<'static, Result<Update, WriteError>>;

pub struct NamespaceState {
    pub allocation_due: bool,
    pub report_due: bool,
    busy: bool,
    reports: RateLimiter,
}

impl Controller {
    pub(super) fn namespace(&mut self, name: &str) -> &mut NamespaceState {
        let new = || NamespaceState {
            allocation_due: false,
            report_due: false,
            busy: false,
            reports: RateLimiter::new(3, 1),
        };
        self.namespaces.entry(name.to_owned()).or_insert_with(new)
    }

    pub(super) fn allocate(&mut self) {
        for name in self.due(|namespace| namespace.allocation_due) {
            let namespace = self.namespace(&name);
            (namespace.allocation_due, namespace.report_due) = (false, true);
            let mut flows = Vec::from_iter(self.flows_in(&name));
            flows.sort_by_cached_key(|(id, _)| self.cache.flows.get(id).map(|flow| flow.created));
            let demands = Vec::from_iter(flows.iter().map(|(_, state)| &state.demand));
            let grants = flows.iter().zip(allocate(&self.cache.limits(&name), &demands));
            let changed = grants.filter(|((_, state), grant)| state.grant != *grant);
            for (id, grant) in Vec::from_iter(changed.map(|((id, _), grant)| ((*id).clone(), grant))) {
                self.flows.entry(id.clone()).and_modify(|state| state.grant = grant);
                self.enqueue(id);
            }
        }
    }

    pub(super) fn report_shared(&mut self, now: Timestamp) {
        for name in self.due(|namespace| namespace.report_due && !namespace.busy) {
            // Just after a start, the totals would leave out what the flows that await validation want.
            if !self.flows_in(&name).all(|(_, state)| state.was_validated()) {
                continue;
            }
            let namespace = self.namespace(&name);
            namespace.report_due = false;
            if let Err(allowed_at) = namespace.reports.take(now) {
                self.timers.insert((allowed_at, Timer::Namespace(name)));
                continue;
            }
            let writes = self.shared_statuses(&name, now);
            if !writes.is_empty() {
                self.namespace(&name).busy = true;
                self.tasks.spawn(async move {
                    let mut outcomes = Vec::new();
                    for write in writes {
                        outcomes.push(write.await);
                    }
                    TaskResult::ReportedShared(name, outcomes)
                });
            } else if self.cache.brokers.in_namespace(&name).next().is_none() && self.flows_in(&name).next().is_none() {
                self.namespaces.remove(&name);
            }
        }
    }

    pub(super) fn finish_shared(&mut self, name: &str, outcomes: Vec<Result<Update, WriteError>>) {
        let namespace = self.namespace(name);
        namespace.busy = false;
        let succeeded = outcomes.iter().all(Result::is_ok);
        namespace.report_due |= !succeeded;
        namespace.reports.note(succeeded, Timestamp::now());
        outcomes.into_iter().for_each(|outcome| self.note_status(name, outcome));
    }

    fn due(&self, is_due: fn(&NamespaceState) -> bool) -> Vec<String> {
        let due = self.namespaces.iter().filter(|(name, namespace)| is_due(namespace) && self.cache.is_synced(name));
        due.map(|(name, _)| name.clone()).collect()
    }

    fn flows_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = (&'a Id, &'a flow::FlowState)> {
        self.flows.range(Id::new(namespace, "")..).take_while(move |(id, _)| id.namespace == namespace)
    }

    fn shared_statuses(&self, namespace: &str, now: Timestamp) -> Vec<StatusWrite> {
        let mut usage = BTreeMap::<&str, Vec<Usage>>::new();
        let mut policy_users = BTreeMap::<&str, Vec<&str>>::new();
        for (id, flow::FlowState { demand, grant, .. }) in self.flows_in(namespace) {
            let spec = self.cache.flows.get(id).and_then(|flow| flow.spec.as_deref().ok());
            if let Some(policy) = spec.and_then(|spec| spec.retry_policy.as_deref()) {
                policy_users.entry(policy).or_default().push(&id.name);
            }
            let spec = spec.filter(|spec| !spec.from.is_called());
            let named = spec.into_iter().flat_map(broker_references).map(|(_, broker)| broker);
            let each = demand.holds.as_ref().filter(|_| !grant.plan_fits).unwrap_or(&demand.needs);
            for broker in named.chain(demand.brokers().map(String::as_str)).collect::<BTreeSet<_>>() {
                usage.entry(broker).or_default().push(Usage {
                    flow: &id.name,
                    granted: each.get(broker).unwrap_or(&0) * grant.workers,
                    wanted: demand.needs.get(broker).unwrap_or(&0) * demand.workers,
                    held_back: grant.limited_by.as_deref() == Some(broker),
                });
            }
        }
        let brokers = self.cache.brokers.in_namespace(namespace).filter_map(|(id, broker)| {
            let usage = usage.remove(id.name.as_str()).unwrap_or_default();
            let status = broker_status(broker, usage, now);
            self.writer.metrics.set_broker(id, Some(&status.connections));
            self.status_write::<BrokerSpec>(id, broker, status)
        });
        let policies = self.cache.policies.in_namespace(namespace).filter_map(|(id, policy)| {
            let flows = policy_users.remove(id.name.as_str()).unwrap_or_default();
            self.status_write::<PolicySpec>(id, policy, policy_status(policy, &flows, now))
        });
        brokers.chain(policies).collect()
    }

    fn status_write<S: CachedKind>(
        &self,
        id: &Id,
        found: &CachedResource<S>,
        status: S::Status,
    ) -> Option<StatusWrite> {
        (status != found.status).then(|| {
            let (writer, id, uid) = (self.writer.clone(), id.clone(), found.uid.clone());
            async move { writer.write_status::<S>(id, &uid, &status).await }.boxed()
        })
    }
}
