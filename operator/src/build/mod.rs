//! Step three: compares what a flow should have with what it has, and lists the writes that close the gap.

mod exposure;
mod gates;
mod handover;
mod login;
mod objects;
mod placement;
mod pod;
mod removal;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use kube::{Resource, api::ApiResource};
use objects::Owner;
pub use pod::{PodBuilder, Template};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    allocate::{FreeConnections, Grant},
    copies::ConfigMapCopy,
    fetch::{Cache, Deployment, DisruptionBudget, Id, PlanConfigMap, Pod, Row},
    names::digest,
};

#[derive(Debug, Hash, PartialEq)]
pub enum Write {
    /// `new`: the operator has no object of this name, so somebody else's may be in the way.
    Apply {
        kind: ApiResource,
        object: Value,
        new: bool,
    },
    /// Applies a ConfigMap, once it is filled from the copy's source.
    Copy {
        object: Value,
        copy: ConfigMapCopy,
        new: bool,
    },
    /// `generation` is the one that it has now, or 0. `repair` removes what others have added.
    Deploy {
        object: Value,
        digest: String,
        generation: i64,
        repair: bool,
        restarted_at: Option<String>,
    },
    /// Leaves the last good template as it is.
    Scale {
        replicas: u32,
    },
    Admit {
        pod: String,
        handover: Option<String>,
    },
    /// Makes it the pod that its Deployment removes first.
    Demote {
        pod: String,
    },
    Delete {
        kind: ApiResource,
        name: String,
    },
}

/// Compares one flow's objects with its plan and its grant.
pub struct Reconciler<'a> {
    pub cache: &'a Cache,
    pub id: &'a Id,
    pub uid: &'a str,
    pub now: Timestamp,
    pub pods: &'a [&'a Pod],
    pub grant: &'a Grant,
    /// `None` if the flow is invalid.
    pub target: Option<(&'a PodBuilder<'a>, &'a Template)>,
    /// The API server has refused the last writes.
    pub is_refused: bool,
    pub is_worker_node: &'a dyn Fn(&str) -> bool,
    /// Whether the worker reports itself ready, which its pod shows only after the next probe.
    pub says_ready: &'a dyn Fn(&Pod) -> bool,
}

impl Reconciler<'_> {
    /// The writes that keep the flow's objects as they should be, in the order in which they must be made.
    pub fn writes(&self) -> Vec<Write> {
        let deployment = self.deployment();
        let mut writes = Vec::new();
        let mut trial = None;
        let mut deploy = None;
        let current = deployment.map_or(0, |deployment| deployment.replicas);
        // A change that is refused must not keep a flow from being suspended, or from giving up connections.
        let only_scales = self.is_refused && self.grant.workers < current;
        let target = self.target.filter(|_| !only_scales && (self.grant.plan_fits || self.grant.workers == 0));
        if let Some((builder, template)) = target {
            writes.extend(self.plan(builder));
            if self.needs_trial(builder, template) {
                let name = trial.insert(format!("{}-trial-{}", self.id.name, template.revision));
                match self.pods.iter().find(|pod| pod.name == *name) {
                    _ if self.login(&template.revision).is_some_and(|pod| pod.succeeded) => deploy = Some(template),
                    Some(pod) if pod.started && self.needs_login(builder, template) => {
                        writes.extend(self.next_login(builder, template, pod));
                    }
                    Some(pod) if pod.started => deploy = Some(template),
                    Some(_) => {}
                    None => {
                        let pod = builder.trial(&template.revision, self.route_is_proven(builder));
                        writes.push(apply(&self.owner().pod(name, pod), true));
                    }
                }
            } else {
                deploy = Some(template);
            }
        }

        let replicas = if deploy.is_some() { self.replicas() } else { self.grant.workers.min(current) };
        let misplaced = |pod: &&&Pod| pod.is_live() && !pod.demoted && !(self.is_worker_node)(&pod.node);
        if (1..current).contains(&replicas) && self.pods.iter().any(|pod| misplaced(&pod)) {
            // Scale down only once the watch shows the deletion costs, so that the ReplicaSet controller has seen them too.
            writes.extend(self.pods.iter().filter(misplaced).map(|pod| Write::Demote { pod: pod.name.clone() }));
            return writes;
        }
        match deploy {
            Some(template) => writes.extend(self.deploy(template, replicas)),
            None if replicas != current => writes.push(Write::Scale { replicas }),
            None => {}
        }
        writes.extend(self.budget(replicas));
        writes.extend(self.delete_unused(trial.as_deref()));
        writes.extend(target.iter().flat_map(|(builder, _)| self.exposure(builder.valid)));
        writes
    }

    /// The writes that lift scheduling gates, or delete a surge pod to free its connections.
    pub fn admissions(&self) -> Vec<Write> {
        if let Some(writes) = self.make_way_for_login() {
            return writes;
        }
        let revision = self.deployment().map_or("", |deployment| &deployment.revision);
        let max_pods = self.grant.workers + u32::from(self.grant.spare);
        let mut writes = Vec::new();
        if self.pods.iter().any(|pod| pod.gated) {
            let pods = Vec::from_iter(self.pods.iter().copied().filter(|pod| pod.admitted || !self.is_superseded(pod)));
            let admitted = gates::admit(&pods, revision, max_pods, self.free_connections());
            let handover = |pod: &Pod| pod.info.hands_over.then(|| handover::to(pod, self.cache, self.id).text());
            writes.extend(admitted.iter().map(|pod| Write::Admit { pod: pod.name.clone(), handover: handover(pod) }));
        }
        // Delete a surplus pod only if its replacement will be gated. Any other would connect again at once.
        let limited =
            |it: &Deployment| it.info.connections.keys().any(|name| self.cache.limit(&self.id.sibling(name)).is_some());
        if self.deployment().is_some_and(|it| it.surges && it.gates && it.replicas <= max_pods && limited(it)) {
            writes.extend(gates::surplus(self.pods, revision, max_pods).map(|pod| delete::<Pod>(&pod.name)));
        }
        writes
    }

    fn deployment(&self) -> Option<&Deployment> {
        self.cache.deployments.get(self.id)
    }

    fn free_connections(&self) -> FreeConnections {
        let neighbours = self.cache.pods.in_namespace(&self.id.namespace).map(|(_, pod)| pod);
        gates::free_connections(self.cache.limits(&self.id.namespace), neighbours)
    }

    fn route_is_proven(&self, builder: &PodBuilder) -> bool {
        self.pods.iter().any(|pod| self.has_worked(pod) && pod.info.route == builder.valid.route)
    }

    fn has_worked(&self, pod: &Pod) -> bool {
        pod.is_live() && !pod.info.idle && (pod.started || (self.says_ready)(pod))
    }

    /// With no surge, a working pod stops before its replacement starts. A trial pod first proves that the change can start.
    fn needs_trial(&self, builder: &PodBuilder, template: &Template) -> bool {
        let works = |pod: &&Pod| self.has_worked(pod) && pod.revision != template.revision;
        let under_way = self.deployment().is_some_and(|it| it.revision == template.revision && !it.surges);
        // The worker may have stopped only to lend its connections.
        let has_begun = builder.valid.limited && self.pods.iter().any(|pod| pod.trial && !pod.terminating);
        // A surge pod proves only its source, and may have a wrong login or queue for a target.
        let surge_will_do = self.grant.spare && (!builder.valid.limited || self.route_is_proven(builder));
        let is_at_stake = has_begun || self.pods.iter().any(works);
        !builder.idle && self.grant.workers > 0 && !surge_will_do && !under_way && is_at_stake
    }

    /// The granted workers, but no more than a running pod allows: one if it is exclusive, else its rate limit's divisor.
    fn replicas(&self) -> u32 {
        let max_workers = |pod: &&Pod| if pod.info.exclusive { Some(1) } else { pod.info.rate_divisor };
        self.pods.iter().filter(|pod| pod.is_live()).filter_map(max_workers).fold(self.grant.workers, u32::min)
    }

    fn deploy(&self, template: &Template, replicas: u32) -> Option<Write> {
        let object = json!(self.owner().deployment(template.pod.clone(), replicas, self.grant.spare));
        let digest = digest(&object);
        let found = self.deployment();
        (found.and_then(|found| found.applied.as_ref()) != Some(&digest)).then(|| Write::Deploy {
            object,
            digest,
            generation: found.map_or(0, |found| found.generation),
            repair: found.is_some_and(|found| found.applied.is_none()),
            restarted_at: found.and_then(|found| found.restarted_at.clone()),
        })
    }

    fn plan(&self, builder: &PodBuilder) -> Vec<Write> {
        // `Some` if the ConfigMap must be written, with whether it is new.
        let lacks = |name: &str| match self.cache.plans.under(self.id).find(|(found, _)| *found == name) {
            Some((_, found)) => (found.owner != self.uid).then_some(false),
            None => Some(true),
        };
        let (valid, owner) = (builder.valid, self.owner());
        let plan = lacks(&valid.plan_name).map(|new| apply(&owner.plan(&valid.plan_name, &valid.plan_json), new));
        let copies = valid.copies.iter().filter_map(|copy| {
            lacks(&copy.name).map(|new| Write::Copy { object: json!(owner.copy(&copy.name)), copy: copy.clone(), new })
        });
        copies.chain(plan).collect()
    }

    /// A budget for a lone worker could only block a drain, or do nothing.
    fn budget(&self, replicas: u32) -> Option<Write> {
        let found = self.cache.budgets.get(self.id);
        if replicas < 2 {
            return found.map(|_| delete::<DisruptionBudget>(&self.id.name));
        }
        let wanted = DisruptionBudget { owner: self.uid.to_owned(), max_unavailable: 1 };
        (found != Some(&wanted)).then(|| apply(&self.owner().disruption_budget(), found.is_none()))
    }

    /// Trial pods that have served their purpose, and plans and copies that no pod can need again.
    fn delete_unused(&self, trial: Option<&str>) -> Vec<Write> {
        let is_kept = |pod: &Pod| match pod.info.login {
            Some(_) => self.keeps_login(pod, trial.is_some()),
            None => !pod.finished && Some(pod.name.as_str()) == trial,
        };
        let is_obsolete = |pod: &&&Pod| pod.trial && !pod.terminating && !is_kept(pod);
        let mut writes: Vec<Write> = self.pods.iter().filter(is_obsolete).map(|pod| delete::<Pod>(&pod.name)).collect();
        if let (Some(deployment), Some((builder, _))) = (self.deployment().filter(|it| it.settled), self.target) {
            let mut needed = vec![builder.valid.plan_name.as_str()];
            needed.extend(builder.valid.copies.iter().map(|copy| copy.name.as_str()));
            for info in self.pods.iter().filter(|pod| !pod.finished).map(|pod| &pod.info).chain([&deployment.info]) {
                needed.extend(info.copies.iter().chain([&info.plan]).map(String::as_str));
            }
            let plans = self.cache.plans.under(self.id).map(|(name, _)| name);
            writes.extend(plans.filter(|name| !needed.contains(name)).map(delete::<PlanConfigMap>));
        }
        writes
    }

    fn owner(&self) -> Owner<'_> {
        Owner { name: &self.id.name, uid: self.uid }
    }
}

fn apply<K: Resource<DynamicType = ()> + Serialize>(object: &K, new: bool) -> Write {
    Write::Apply { kind: ApiResource::erase::<K>(&()), object: json!(object), new }
}

fn delete<R: Row>(name: &str) -> Write {
    Write::Delete { kind: R::resource(), name: name.to_owned() }
}
