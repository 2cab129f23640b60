//! Checks resources, and resolves their references to each other.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{Documents, Key, Mistake, Mistakes, Test, resource::Resource};
use crate::{
    plan::Plan,
    problem::{Problem, unknown},
    simulation,
    spec::{Directory, FlowSpec, TestSpec},
    validate::{self, Shape, Wiring},
};

pub fn assemble(resources: &[Resource], mistakes: &mut Mistakes) -> Documents {
    let mut assembly =
        Assembly { resources, all_read: mistakes.0.is_empty(), mistakes, documents: Documents::default() };
    let by_key = |resource: &Resource| resource.key.clone();
    let brokers = assembly.specs("MessageBroker", validate::broker);
    assembly.documents.brokers = brokers.into_iter().map(|(resource, spec)| (by_key(resource), spec)).collect();
    let policies = assembly.specs("RetryPolicy", validate::policy);
    assembly.documents.policies = policies.into_iter().map(|(resource, spec)| (by_key(resource), spec)).collect();
    let flawed_data = assembly.data();
    assembly.flows();
    assembly.cycles();
    for (resource, test) in assembly.specs("FlowTest", |_| Vec::new()) {
        assembly.test(resource, test);
    }
    // A Secret or ConfigMap that no flow names is somebody else's business.
    for (resource, problem) in flawed_data {
        let (namespace, name) = &resource.key;
        let names = if resource.kind == "Secret" { Plan::secret_names } else { Plan::config_map_names };
        if assembly.documents.plans.iter().any(|plan| plan.namespace == *namespace && names(plan).contains(name)) {
            assembly.mistakes.note(resource, [problem]);
        }
    }
    assembly.documents
}

struct Assembly<'a> {
    resources: &'a [Resource],
    /// With a file unread, every reference into it would be one more mistake.
    all_read: bool,
    mistakes: &'a mut Mistakes,
    documents: Documents,
}

impl<'a> Assembly<'a> {
    /// The valid resources of one kind.
    fn specs<T: DeserializeOwned + JsonSchema>(
        &mut self,
        kind: &str,
        check: fn(&T) -> Vec<Problem>,
    ) -> Vec<(&'a Resource, T)> {
        let (mut valid, mut seen, mut shape) = (Vec::new(), BTreeMap::<&Key, &Resource>::new(), None);
        for resource in self.resources.iter().filter(|resource| resource.kind == kind) {
            if let Some(other) = seen.insert(&resource.key, resource) {
                let cause = format!("{kind} {} is also defined in {}", resource.key.1, other.place("metadata.name"));
                self.mistakes.note(resource, [Problem::new("metadata.name", cause)]);
                continue;
            }
            let spec = resource.spec(shape.get_or_insert_with(Shape::of::<T>));
            let problems = spec.as_ref().map_or_else(Vec::clone, check);
            valid.extend(spec.ok().filter(|_| problems.is_empty()).map(|spec| (resource, spec)));
            self.mistakes.note(resource, problems);
        }
        valid
    }

    /// Takes in the Secrets and ConfigMaps, and gives back those that are flawed.
    fn data(&mut self) -> Vec<(&'a Resource, Problem)> {
        let take_in = |resource: &'a Resource| {
            let all = match resource.kind.as_str() {
                "Secret" => &mut self.documents.secrets,
                "ConfigMap" => &mut self.documents.config_maps,
                _ => return None,
            };
            let problem = match resource.data() {
                Ok(data) if *all.entry(resource.key.clone()).or_insert_with(|| data.clone()) == data => return None,
                Ok(_) => {
                    Problem::new("metadata.name", format!("another {} has this name, and other data", resource.kind))
                }
                Err(problem) => problem,
            };
            Some((resource, problem))
        };
        self.resources.iter().filter_map(take_in).collect()
    }

    /// A called flow's mistake shows again in each caller. Such echoes are told only if there is nothing else.
    fn flows(&mut self) {
        let earlier = self.mistakes.0.len();
        let flows: Vec<(_, FlowSpec)> = self.specs("IntegrationFlow", |_| Vec::new());
        let (are_all_known, mut echoes) = (self.all_read && self.mistakes.0.len() == earlier, Mistakes::default());
        for (resource, flow) in &flows {
            let (namespace, name) = &resource.key;
            let siblings = flows.iter().filter(|(other, _)| other.key.0 == *namespace);
            let directory = || Directory::of(siblings.map(|(other, flow)| (other.key.1.as_str(), flow)));
            let linked =
                flow.needs_linking().then(|| directory().link(name, flow)).transpose().unwrap_or_else(|error| {
                    let is_echo = error.is_further_in || error.is_missing && !are_all_known;
                    let told = if is_echo { &mut echoes } else { &mut *self.mistakes };
                    told.note(resource, [error.problem]);
                    None
                });
            let (flow, earlier) = (linked.unwrap_or_else(|| flow.clone()), self.mistakes.0.len());
            let prefixes = Vec::from_iter(flow.linked.keys().map(|name| format!("spec.{name}/")));
            self.flow(resource, flow);
            let is_echo = |mistake: &mut Mistake| prefixes.iter().any(|prefix| mistake.cause.starts_with(prefix));
            echoes.0.extend(self.mistakes.0.extract_if(earlier.., is_echo));
        }
        if self.mistakes.0.is_empty() {
            *self.mistakes = echoes;
        }
    }

    fn flow(&mut self, resource: &Resource, flow: FlowSpec) {
        let (namespace, name) = resource.key.clone();
        let key = |name: &str| (resource.key.0.clone(), name.to_owned());
        let find_policy = |name: &str| self.documents.policies.get(&key(name)).cloned();
        let find_broker = |name: &str| self.documents.brokers.get(&key(name)).cloned();
        let mut plan = Plan::resolve(&namespace, &name, &flow, find_policy, find_broker).unwrap_or_else(|problems| {
            for Problem { field, cause } in problems {
                let (kind, name) = cause.trim_end_matches(" does not exist").split_once(' ').unwrap_or_default();
                self.dangling(resource, &field, kind, name);
            }
            // Its steps can be checked all the same.
            Plan::unresolved(&namespace, &name, &flow)
        });
        plan.read_config_maps(|name| Some(self.documents.config_maps.get(&key(name))?.clone().into_iter().collect()));
        let problems = plan.fill_parameters().map_or_else(|problems| problems, |()| validate::plan(&plan));
        self.mistakes.note(resource, problems);
        self.documents.plans.push(plan);
    }

    /// Those of several flows. A flow that feeds itself has been told so.
    fn cycles(&mut self) {
        let mut namespaces = BTreeMap::<&str, Vec<Wiring>>::new();
        for plan in &self.documents.plans {
            namespaces.entry(&plan.namespace).or_default().push(validate::wiring(plan));
        }
        for resource in self.resources.iter().filter(|resource| resource.kind == "IntegrationFlow") {
            let (namespace, name) = &resource.key;
            let wiring = self.documents.plan(namespace, name).map(validate::wiring);
            let wiring = wiring.filter(|wiring| wiring.relays() && wiring.cycle(&[]).is_none());
            self.mistakes.note(resource, wiring.and_then(|wiring| wiring.cycle(&namespaces[namespace.as_str()])));
        }
    }

    fn test(&mut self, resource: &Resource, spec: TestSpec) {
        let namespace = resource.key.0.clone();
        match self.documents.plan(&namespace, &spec.flow) {
            Some(plan) => self.mistakes.note(resource, simulation::problems(&spec, &plan.flow)),
            None => self.dangling(resource, "spec.flow", "IntegrationFlow", &spec.flow),
        }
        let places = (0..spec.cases.len()).map(|index| resource.place(&format!("spec.cases[{index}]"))).collect();
        self.documents.tests.push(Test { namespace, spec, places });
    }

    /// Says nothing if the resource is there, with mistakes that are reported where they are.
    fn dangling(&mut self, from: &Resource, field: &str, kind: &str, name: &str) {
        let candidates = self.resources.iter().filter(|other| other.kind == kind && other.key.0 == from.key.0);
        let names = candidates.map(|other| other.key.1.as_str());
        if self.all_read && names.clone().all(|known| known != name) {
            let hint = unknown(kind, name, names);
            let hint = hint.split_once("; ").map_or("give its file too", |(_, hint)| hint);
            self.mistakes.note(from, [Problem::new(field, format!("{kind} {name} does not exist; {hint}"))]);
        }
    }
}
