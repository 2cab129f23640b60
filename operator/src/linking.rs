//! Flows that call flows: what goes into a caller's plan, and who runs a called flow.

use std::{borrow::Cow, collections::BTreeMap};

use weir_engine::{
    plan::Plan,
    spec::{Directory, FlowSpec},
};

use crate::{
    fetch::{Cache, CachedResource, Id},
    names::digest,
    validate::ValidationError,
};

/// The flows whose workers run a called flow.
#[derive(Debug, Default)]
pub struct Callers {
    pub all: Vec<String>,
    /// Those that still run an earlier version of it.
    pub behind: Vec<String>,
}

impl Callers {
    /// `version` is unknown while the flow is invalid.
    pub fn of(cache: &Cache, id: &Id, generation: i64, version: Option<&str>) -> Self {
        let mut callers = Self::default();
        for (caller, flow) in cache.flows.in_namespace(&id.namespace) {
            let Some(running) = flow.status.calls.get(&id.name) else { continue };
            callers.all.push(caller.name.clone());
            let is_current = match version {
                Some(version) => running == version,
                // If a ConfigMap is at fault, the caller has that fault too.
                None => {
                    running.split('-').next() == Some(generation.to_string().as_str())
                        && flow.status.conditions.iter().any(|it| it.type_ == "Ready" && it.status == "True")
                }
            };
            callers.behind.extend((!is_current).then(|| caller.name.clone()));
        }
        callers
    }
}

/// The flows of a namespace that others can call.
pub fn called<'a>(
    cache: &'a Cache,
    namespace: &'a str,
) -> impl Iterator<Item = (&'a Id, &'a CachedResource<FlowSpec>, &'a FlowSpec)> {
    let flows = cache.flows.in_namespace(namespace);
    flows.filter_map(|(id, flow)| Some((id, flow, flow.spec.as_deref().ok().filter(|spec| spec.from.is_called())?)))
}

/// `spec` with all the flows that it calls.
pub fn link<'a>(cache: &Cache, id: &Id, spec: &'a FlowSpec) -> Result<Cow<'a, FlowSpec>, ValidationError> {
    if !spec.needs_linking() {
        return Ok(Cow::Borrowed(spec));
    }
    let directory = Directory::of(called(cache, &id.namespace).map(|(id, _, spec)| (id.name.as_str(), spec)));
    let linked = directory.link(&id.name, spec).map_err(|error| match error.is_missing {
        true => ValidationError::Missing(error.problem.to_string()),
        false => ValidationError::Invalid(error.problem.to_string()),
    })?;
    // Such a flow was read without its malformed steps, and must not run without them.
    let malformed = |name: &String| {
        let problem = cache.flows.get(&id.sibling(name))?.malformed.first()?;
        Some(ValidationError::Invalid(format!("flow {name} is invalid: {problem}")))
    };
    let error = linked.linked.keys().find_map(malformed);
    error.map_or(Ok(Cow::Owned(linked)), Err)
}

/// Of each flow that the workers of `spec` would run for it.
pub fn generations(cache: &Cache, id: &Id, spec: &FlowSpec) -> BTreeMap<String, i64> {
    let generation = |name: &String| Some((name.clone(), cache.flows.get(&id.sibling(name))?.generation));
    spec.linked.keys().filter(|_| !spec.from.is_called()).filter_map(generation).collect()
}

/// The generation of `flow`, which is `plan`'s own or a linked one, and a digest of what it reads from ConfigMaps.
pub fn version(plan: &Plan, flow: &FlowSpec, generation: i64) -> String {
    let mut alone = Plan::unresolved("", "", &FlowSpec { linked: BTreeMap::new(), ..flow.clone() });
    alone.read_config_maps(|name| plan.config_maps.get(name).cloned());
    match alone.config_maps.is_empty() {
        true => generation.to_string(),
        false => format!("{generation}-{}", digest(&alone.config_maps)),
    }
}

/// The flows to look at again when one of their namespace has changed: called flows report on their callers' statuses,
/// and an edit may change what any caller links.
pub fn affected<'a>(cache: &'a Cache, namespace: &'a str, is_edit: bool) -> impl Iterator<Item = Id> {
    let is_affected = move |spec: &FlowSpec| spec.from.is_called() || is_edit && spec.needs_linking();
    let flows =
        cache.flows.in_namespace(namespace).filter(move |(_, flow)| flow.spec.as_deref().is_ok_and(is_affected));
    flows.map(|(id, _)| id.clone())
}
