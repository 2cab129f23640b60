//! Step three: compares what a flow should have with what it has, and lists the writes that close the gap.

mod gates;
mod handover;
mod pod;
#[cfg(test)]
mod tests;

use kube::api::ApiResource;
pub use pod::{Recipe, Template};
use serde_json::{Value, json};
use weir_crds::{FLOW_LABEL, GROUP, Kind, VERSION};
use weir_engine::spec::FlowSpec;

use crate::{
    allocate::Grant,
    fetch::{Budget, Deployment, Id, PlanMap, Pod, Row, Service, World},
    names::{MANAGED_BY_LABEL, MANAGER, digest},
};

#[derive(Debug, Hash, PartialEq)]
pub enum Write {
    /// `new`: the operator has no object of this name, so somebody else's may be in the way.
    Apply {
        kind: ApiResource,
        object: Value,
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

/// A flow and all that has been worked out about it.
pub struct Situation<'a> {
    pub world: &'a World,
    pub id: &'a Id,
    pub uid: &'a str,
    pub pods: &'a [&'a Pod],
    pub grant: &'a Grant,
    /// `None` if the flow is invalid.
    pub target: Option<(&'a Recipe<'a>, &'a Template)>,
    pub is_worker_node: &'a dyn Fn(&str) -> bool,
    /// The worker itself says that it is ready, which its pod shows only after the next probe.
    pub says_ready: &'a dyn Fn(&Pod) -> bool,
}

impl Situation<'_> {
    /// The writes that keep the flow's objects as they should be, in the order in which they must be made.
    pub fn writes(&self) -> Vec<Write> {
        let deployment = self.deployment();
        let mut writes = Vec::new();
        let mut trial = None;
        let mut deploy = None;
        let target = self.target.filter(|_| self.grant.plan_fits || self.grant.workers == 0);
        if let Some((recipe, template)) = target {
            writes.extend(self.plan(recipe));
            if self.needs_trial(recipe, template) {
                let name = trial.insert(format!("{}-trial-{}", self.id.name, template.revision));
                match self.pods.iter().find(|pod| pod.name == *name) {
                    Some(pod) if pod.started => deploy = Some(template),
                    Some(_) => {}
                    None => {
                        let proves = |pod: &&Pod| self.has_worked(pod) && pod.traits.route == recipe.blueprint.route;
                        let pod = recipe.trial(&template.revision, self.pods.iter().any(proves));
                        writes.push(self.apply::<Pod>(name, pod, true));
                    }
                }
            } else {
                deploy = Some(template);
            }
        }

        let current = deployment.map_or(0, |deployment| deployment.replicas);
        let replicas = if deploy.is_some() { self.replicas() } else { self.grant.workers.min(current) };
        let misplaced = |pod: &&&Pod| pod.is_live() && !pod.first_to_go && !(self.is_worker_node)(&pod.node);
        if (1..current).contains(&replicas) && self.pods.iter().any(|pod| misplaced(&pod)) {
            // Scaling waits until the watch shows these marks, by when Kubernetes' controllers will have seen them too.
            writes.extend(self.pods.iter().filter(misplaced).map(|pod| Write::Demote { pod: pod.name.clone() }));
            return writes;
        }
        match deploy {
            Some(template) => writes.extend(self.deploy(template, replicas)),
            None if replicas != current => writes.push(Write::Scale { replicas }),
            None => {}
        }
        writes.extend(target.and_then(|(recipe, _)| self.service(recipe)));
        writes.extend(self.budget(replicas));
        writes.extend(self.leftovers(trial.as_deref()));
        writes
    }

    /// The writes that let pods start, or make one give its connections back.
    pub fn turns(&self) -> Vec<Write> {
        let revision = self.deployment().map_or("", |deployment| &deployment.revision);
        let places = self.grant.workers + u32::from(self.grant.spare);
        let mut writes = Vec::new();
        if self.pods.iter().any(|pod| pod.gated) {
            let neighbours = self.world.pods.in_namespace(&self.id.namespace).map(|(_, pod)| pod);
            let room = gates::room(self.world.limits(&self.id.namespace), neighbours);
            let admitted = gates::admit(self.pods, revision, places, room);
            let handover = |pod: &Pod| pod.traits.hands_over.then(|| handover::to(pod, self.world, self.id).text());
            writes.extend(admitted.iter().map(|pod| Write::Admit { pod: pod.name.clone(), handover: handover(pod) }));
        }
        // Only a pod whose replacement will be gated; any other would be back at once.
        let limited = |it: &Deployment| {
            it.traits.connections.keys().any(|name| self.world.limit(&self.id.sibling(name)).is_some())
        };
        if self.deployment().is_some_and(|it| it.surges && it.gates && it.replicas <= places && limited(it)) {
            writes.extend(gates::surplus(self.pods, revision, places).map(|pod| delete::<Pod>(&pod.name)));
        }
        writes
    }

    fn deployment(&self) -> Option<&Deployment> {
        self.world.deployments.get(self.id)
    }

    fn has_worked(&self, pod: &Pod) -> bool {
        pod.is_live() && !pod.traits.idle && (pod.started || (self.says_ready)(pod))
    }

    /// With no room for an extra worker, a working one must stop first. It does so only for a change that can start.
    fn needs_trial(&self, recipe: &Recipe, template: &Template) -> bool {
        let works = |pod: &&Pod| self.has_worked(pod) && pod.revision != template.revision;
        let under_way = self.deployment().is_some_and(|it| it.revision == template.revision && !it.surges);
        !recipe.idle && self.grant.workers > 0 && !self.grant.spare && !under_way && self.pods.iter().any(works)
    }

    /// Workers are added only once those are gone that must be alone, or have a larger share of the rate limit.
    fn replicas(&self) -> u32 {
        let company = |pod: &&Pod| if pod.traits.exclusive { Some(1) } else { pod.traits.rate_divisor };
        self.pods.iter().filter(|pod| pod.is_live()).filter_map(company).fold(self.grant.workers, u32::min)
    }

    fn deploy(&self, template: &Template, replicas: u32) -> Option<Write> {
        let surge = u32::from(self.grant.spare);
        let spec = json!({
            "replicas": replicas,
            "revisionHistoryLimit": 0,
            "selector": {"matchLabels": self.selector()},
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": 1 - surge}},
            "template": template.body,
        });
        let object = self.owned::<Deployment>(&self.id.name, json!({"spec": spec}));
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

    fn plan(&self, recipe: &Recipe) -> Option<Write> {
        let name = &recipe.blueprint.plan_name;
        let found = self.world.plans.under(self.id).find(|(found, _)| found == name);
        let map = || json!({"immutable": true, "data": {"plan.json": recipe.blueprint.plan_json}});
        found
            .is_none_or(|(_, found)| found.owner != self.uid)
            .then(|| self.apply::<PlanMap>(name, map(), found.is_none()))
    }

    fn service(&self, recipe: &Recipe) -> Option<Write> {
        let found = self.world.services.get(self.id);
        let Some(port) = recipe.blueprint.port else {
            let in_use =
                self.deployment().is_some_and(|it| !it.settled || it.traits.plan != recipe.blueprint.plan_name);
            return (found.is_some() && !in_use).then(|| delete::<Service>(&self.id.name));
        };
        let wanted = Service { owner: self.uid.to_owned(), selector: self.selector(), port: Some(port.into()) };
        let ports = json!([{"name": "http", "port": port, "targetPort": "http", "protocol": "TCP"}]);
        let service = json!({"spec": {"selector": self.selector(), "ports": ports}});
        (found != Some(&wanted)).then(|| self.apply::<Service>(&self.id.name, service, found.is_none()))
    }

    /// A budget for a lone worker could only block a drain, or do nothing.
    fn budget(&self, replicas: u32) -> Option<Write> {
        let found = self.world.budgets.get(self.id);
        if replicas < 2 {
            return found.map(|_| delete::<Budget>(&self.id.name));
        }
        let wanted = Budget { owner: self.uid.to_owned(), max_unavailable: 1 };
        let selector = json!({"matchLabels": self.selector()});
        let spec = json!({"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": selector});
        (found != Some(&wanted)).then(|| self.apply::<Budget>(&self.id.name, json!({"spec": spec}), found.is_none()))
    }

    /// Trial pods that have served their purpose, and plans that no pod can need again.
    fn leftovers(&self, trial: Option<&str>) -> Vec<Write> {
        let spent = |pod: &&&Pod| pod.trial && !pod.terminating && (pod.finished || Some(pod.name.as_str()) != trial);
        let mut writes: Vec<Write> = self.pods.iter().filter(spent).map(|pod| delete::<Pod>(&pod.name)).collect();
        if let (Some(deployment), Some((recipe, _))) = (self.deployment().filter(|it| it.settled), self.target) {
            let mut needed = vec![deployment.traits.plan.as_str(), recipe.blueprint.plan_name.as_str()];
            needed.extend(self.pods.iter().filter(|pod| !pod.finished).map(|pod| pod.traits.plan.as_str()));
            let plans = self.world.plans.under(self.id).map(|(name, _)| name);
            writes.extend(plans.filter(|name| !needed.contains(name)).map(delete::<PlanMap>));
        }
        writes
    }

    fn selector(&self) -> Value {
        json!({FLOW_LABEL: self.id.name})
    }

    fn apply<R: Row>(&self, name: &str, object: Value, new: bool) -> Write {
        Write::Apply { kind: R::resource(), object: self.owned::<R>(name, object), new }
    }

    fn owned<R: Row>(&self, name: &str, mut object: Value) -> Value {
        let kind = R::resource();
        object["apiVersion"] = json!(kind.api_version);
        object["kind"] = json!(kind.kind);
        let metadata = &mut object["metadata"];
        metadata["name"] = json!(name);
        if metadata["labels"].is_null() {
            metadata["labels"] = json!({MANAGED_BY_LABEL: MANAGER, FLOW_LABEL: self.id.name});
        }
        metadata["ownerReferences"] = json!([{
            "apiVersion": format!("{GROUP}/{VERSION}"),
            "kind": FlowSpec::KIND,
            "name": self.id.name,
            "uid": self.uid,
            "controller": true,
            "blockOwnerDeletion": true,
        }]);
        object
    }
}

fn delete<R: Row>(name: &str) -> Write {
    Write::Delete { kind: R::resource(), name: name.to_owned() }
}
