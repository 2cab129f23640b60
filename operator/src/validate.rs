//! Step two: turns a flow, its policy, its brokers and its ConfigMaps into what building needs, or says what is wrong.

use std::collections::{BTreeMap, BTreeSet};

use weir_crds::Kind;
use weir_engine::{
    parameters::Redirection,
    plan::{ConnectionUse, Plan, broker_references},
    queue_history::UsedQueues,
    spec::{Expose, FlowSpec},
    validate::{self, Problem, Wiring},
};

use crate::{
    copies::{ConfigMapCopy, Reader},
    fetch::{Cache, CachedResource, Id},
    linking,
    names::{Connections, GUARDED_LABEL, digest},
};

const LISTED_PROBLEMS: usize = 5;

/// What building a flow's objects and its status needs of it.
#[derive(Debug, Default)]
pub struct ValidFlow {
    /// The name of the plan's ConfigMap.
    pub plan_name: String,
    pub plan_json: String,
    pub secrets: BTreeSet<String>,
    pub copies: Vec<ConfigMapCopy>,
    pub uses: BTreeMap<String, ConnectionUse>,
    /// A digest of its brokers, logins and queues.
    pub route: String,
    /// For the status, which is where the next plan finds its former queues.
    pub queues: Vec<UsedQueues>,
    /// It has no workers, and runs within those of its callers.
    pub is_called: bool,
    /// Its [`linking::version`].
    pub version: String,
    /// The version of each flow that its workers run for it.
    pub calls: BTreeMap<String, String>,
    pub exclusive: bool,
    /// It has a timer and no database.
    pub hands_over: bool,
    pub rate_limited: bool,
    /// One of its brokers has a connection limit.
    pub limited: bool,
    pub port: Option<u16>,
    pub expose: Expose,
}

impl ValidFlow {
    /// The connections that each worker holds.
    pub fn connections(&self) -> Connections {
        self.uses.iter().map(|(broker, used)| (broker.clone(), used.count())).collect()
    }
}

#[derive(Debug, PartialEq)]
pub enum ValidationError {
    /// A broker, policy or ConfigMap does not exist, and may be applied next.
    Missing(String),
    /// The API server did not hand out a ConfigMap.
    Unreadable(String),
    /// Only an edit helps.
    Invalid(String),
}

/// A digest that changes whenever the result of a validation could. `config_maps` are those that the last one looked for.
pub fn inputs(
    cache: &Cache,
    id: &Id,
    flow: &CachedResource<FlowSpec>,
    cycle: Option<&Problem>,
    config_maps: &BTreeSet<String>,
) -> String {
    fn version<S: Kind>(found: Option<&CachedResource<S>>) -> Option<(&str, i64)> {
        found.map(|found| (found.uid.as_str(), found.generation))
    }
    let mut versions = vec![version(Some(flow))];
    if let Ok(spec) = &flow.spec {
        versions.extend(spec.retry_policy.iter().map(|name| version(cache.policies.get(&id.sibling(name)))));
        let broker = |(_, name): (String, &str)| version(cache.brokers.get(&id.sibling(name)));
        versions.extend(broker_references(spec).map(broker));
        // Any called flow may be linked next, or come to have the same address as one that is.
        for (_, called, spec) in
            spec.needs_linking().then(|| linking::called(cache, &id.namespace)).into_iter().flatten()
        {
            versions.push(version(Some(called)));
            versions.extend(broker_references(spec).map(broker));
        }
    }
    let config_maps = Vec::from_iter(config_maps.iter().map(|name| cache.config_maps.get(&id.sibling(name))));
    digest(&(versions, config_maps, &flow.status.queues, cycle.map(Problem::to_string)))
}

/// Whether the flow and others of its namespace would pass every message round for ever.
pub fn cycle(cache: &Cache, id: &Id, flow: &CachedResource<FlowSpec>) -> Option<Problem> {
    fn wiring<'a>(cache: &'a Cache, id: &'a Id, flow: &'a CachedResource<FlowSpec>) -> Option<Wiring<'a>> {
        let broker = |name: &str| cache.brokers.get(&id.sibling(name))?.spec.as_deref().ok();
        Some(Wiring::of(&id.name, flow.spec.as_deref().ok()?, &broker)).filter(Wiring::relays)
    }
    let own = wiring(cache, id, flow)?;
    own.cycle(&Vec::from_iter(cache.flows.in_namespace(&id.namespace).filter_map(|(id, it)| wiring(cache, id, it))))
}

/// A flow with all that its validation needs from the cache.
pub struct ResolvedFlow {
    plan: Plan,
    cycle: Option<Problem>,
    used_queues: Vec<UsedQueues>,
    generation: i64,
    /// The generation of each flow that it calls.
    calls: BTreeMap<String, i64>,
    /// Those of its ConfigMaps that have the [`GUARDED_LABEL`].
    guarded: BTreeSet<String>,
}

/// The quick half of validation: looks up the flow's policy and brokers.
pub fn resolve(
    cache: &Cache,
    id: &Id,
    flow: &CachedResource<FlowSpec>,
    cycle: Option<Problem>,
) -> Result<ResolvedFlow, ValidationError> {
    if let Some(problems) = summarize(&flow.malformed) {
        return Err(ValidationError::Invalid(problems));
    }
    let spec = flow.spec.as_ref().map_err(|problem| ValidationError::Invalid(problem.to_string()))?;
    let spec = &*linking::link(cache, id, spec)?;
    let policy = |name: &str| cache.policies.get(&id.sibling(name));
    let broker = |name: &str| cache.brokers.get(&id.sibling(name));
    if let Some(name) = &spec.retry_policy {
        check_reference(name, policy(name), validate::policy)?;
    }
    for name in broker_references(spec).map(|(_, name)| name).collect::<BTreeSet<_>>() {
        check_reference(name, broker(name), validate::broker)?;
    }
    let plan = Plan::resolve(&id.namespace, &id.name, spec, |name| spec_of(policy(name)), |name| spec_of(broker(name)));
    let plan = plan.map_err(|problems| {
        let causes: BTreeSet<String> = problems.into_iter().map(|problem| problem.cause).collect();
        ValidationError::Missing(Vec::from_iter(causes).join("; "))
    })?;
    Ok(ResolvedFlow {
        plan,
        cycle,
        used_queues: flow.status.queues.clone(),
        generation: flow.generation,
        calls: linking::generations(cache, id, spec),
        guarded: BTreeSet::new(),
    })
}

impl ResolvedFlow {
    /// Notes in `names` every ConfigMap that it looks for, found or not.
    pub fn read_config_maps(mut self, reader: &Reader, names: &mut BTreeSet<String>) -> Result<Self, ValidationError> {
        let (namespace, mut error) = (self.plan.namespace.clone(), None);
        self.plan.read_config_maps(|name| {
            names.insert(name.to_owned());
            if error.is_some() {
                return None;
            }
            error = Some(match reader(Id::new(&namespace, name)) {
                Ok(Some(found)) => {
                    self.guarded.extend(found.is_guarded.then(|| name.to_owned()));
                    return Some(found.content);
                }
                Ok(None) => ValidationError::Missing(format!("ConfigMap {name} does not exist")),
                Err(cause) => ValidationError::Unreadable(format!("cannot read ConfigMap {name}: {cause}")),
            });
            None
        });
        error.map_or(Ok(self), Err)
    }
}

/// The slow half of validation: compiles the flow's scripts, schemas and expressions.
pub fn check(flow: ResolvedFlow) -> Result<ValidFlow, ValidationError> {
    let ResolvedFlow { mut plan, cycle, used_queues, generation, calls, guarded } = flow;
    let version = linking::version(&plan, &plan.flow, generation);
    let with_version = |(name, generation): (String, i64)| {
        let version = linking::version(&plan, &plan.flow.linked[&name], generation);
        (name, version)
    };
    let calls = calls.into_iter().map(with_version).collect();
    let unguarded = Vec::from_iter(plan.redirections(&guarded).into_iter().map(needs_guard));
    let problems = plan.fill_parameters().err();
    let problems =
        problems.unwrap_or_else(|| [validate::plan(&plan), plan.problems_in_a_cluster(), unguarded].concat());
    if let Some(problems) = summarize(&problems) {
        return Err(ValidationError::Invalid(problems));
    }
    if let Some(problem) = cycle {
        return Err(ValidationError::Invalid(problem.to_string()));
    }
    plan.recall_queues(&used_queues);
    let spec = &plan.flow;
    Ok(ValidFlow {
        plan_name: format!("{}-plan-{}", plan.name, plan.hash()),
        plan_json: serde_json::json!(plan.for_workers()).to_string(),
        secrets: plan.secret_names(),
        copies: plan.config_maps.iter().map(|(name, content)| ConfigMapCopy::of(&plan.name, name, content)).collect(),
        uses: plan.connections().into_iter().map(|(broker, used)| (broker.to_owned(), used)).collect(),
        route: digest(&(serde_json::json!(plan.for_workers().brokers), Vec::from_iter(spec.named_queues()))),
        queues: plan.queue_history(),
        is_called: spec.from.is_called(),
        version,
        calls,
        exclusive: plan.needs_single_worker(),
        hands_over: spec.from.keeps_state() && spec.database_secret().is_none(),
        rate_limited: spec.rate_limit.is_some(),
        limited: plan.brokers.values().any(|broker| broker.connection_limit().is_some()),
        port: spec.from.port(),
        expose: spec.expose.clone().unwrap_or_default(),
    })
}

fn needs_guard(Redirection { field, config_maps }: Redirection) -> Problem {
    let names = config_maps.join(" and ");
    Problem::new(
        field,
        format!("a Secret goes to this server, so ConfigMap {names} needs the label {GUARDED_LABEL}=true"),
    )
}

/// What is wrong with a broker or a policy, if anything.
pub fn problems_of<S: Kind>(resource: &CachedResource<S>, validate: fn(&S) -> Vec<Problem>) -> Option<String> {
    match &resource.spec {
        Ok(spec) => summarize(&validate(spec)),
        Err(problem) => Some(problem.to_string()),
    }
}

fn check_reference<S: Kind>(
    name: &str,
    found: Option<&CachedResource<S>>,
    validate: fn(&S) -> Vec<Problem>,
) -> Result<(), ValidationError> {
    match found.and_then(|found| problems_of(found, validate)) {
        Some(problems) => Err(ValidationError::Invalid(format!("{} {name} is invalid: {problems}", S::KIND))),
        None => Ok(()),
    }
}

fn spec_of<S: Kind>(found: Option<&CachedResource<S>>) -> Option<S> {
    found?.spec.as_deref().ok().cloned()
}

fn summarize(problems: &[Problem]) -> Option<String> {
    let mut words: Vec<String> = problems.iter().take(LISTED_PROBLEMS).map(Problem::to_string).collect();
    if problems.len() > LISTED_PROBLEMS {
        words.push(format!("and {} more", problems.len() - LISTED_PROBLEMS));
    }
    (!words.is_empty()).then(|| words.join("; "))
}
