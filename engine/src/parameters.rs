//! The step between reading a plan's ConfigMaps and checking it: writing parameters into text fields.

use std::collections::BTreeSet;

use crate::{plan::Plan, problem::Problem, program::Compiler, spec::FlowSpec, validate::Shape};

/// A field in which a ConfigMap decides the server that a Secret is sent to.
#[derive(Debug)]
pub struct Redirection {
    pub field: String,
    /// Those that the field may read, and that are not guarded.
    pub config_maps: Vec<String>,
}

/// `flow` with its parameters written into its text fields, which are then held to their schema again.
/// `plan` gives the ConfigMaps and `flow.name`.
pub fn with_parameters(flow: &FlowSpec, plan: &Plan) -> Result<FlowSpec, Vec<Problem>> {
    let Some(mut filled) = Compiler::fill_parameters(flow, plan)? else { return Ok(flow.clone()) };
    let mut problems = Shape::of::<FlowSpec>().check(&mut filled);
    // Linking has added that field, which no schema has.
    problems.retain(|problem| !problem.field.ends_with(".direct.linked"));
    if !problems.is_empty() {
        return Err(problems);
    }
    serde_json::from_value(filled).map_err(|error| vec![Problem::new("spec", error.to_string())])
}

impl Plan {
    /// Where a login goes to another server than the flow and the `guarded` ConfigMaps alone would send it to.
    /// Call it before [`Self::fill_parameters`].
    pub fn redirections(&self, guarded: &BTreeSet<String>) -> Vec<Redirection> {
        if self.config_maps.keys().all(|name| guarded.contains(name)) {
            return Vec::new();
        }
        let mut trusted = self.clone();
        trusted.config_maps.iter_mut().filter(|(name, _)| !guarded.contains(*name)).for_each(|(_, it)| it.0.clear());
        let own = FlowSpec { linked: Default::default(), ..self.flow.clone() };
        let linked = self.flow.linked.iter().map(|(name, flow)| (Some(name), flow));
        let mut found = Vec::new();
        for (name, flow) in [(None, &own)].into_iter().chain(linked) {
            for (field, text) in Compiler::redirected_logins(flow, self, &trusted) {
                let mut problem = Problem::new(field, "");
                name.into_iter().for_each(|name| problem.move_into_linked(name));
                let tables = flow.value_maps.values().filter(|_| text.contains("lookup")).map(|it| &it.config_map);
                let read = flow.parameters.iter().map(|it| &it.config_map).chain(tables).flatten();
                let config_maps = BTreeSet::from_iter(read.cloned()).difference(guarded).cloned().collect();
                found.push(Redirection { field: problem.field, config_maps });
            }
        }
        found
    }

    /// Call it once, after [`Self::read_config_maps`]. A plan's JSON holds the result, so a worker does not.
    pub fn fill_parameters(&mut self) -> Result<(), Vec<Problem>> {
        // A caller's parameters must not reach the flows that it calls, whose URLs say where their Secrets go.
        let mut flow = with_parameters(&FlowSpec { linked: Default::default(), ..self.flow.clone() }, self)?;
        for (name, called) in &self.flow.linked {
            let filled = with_parameters(called, self).map_err(|mut problems| {
                problems.iter_mut().for_each(|problem| problem.move_into_linked(name));
                problems
            })?;
            flow.linked.insert(name.clone(), filled);
        }
        self.flow = flow;
        Ok(())
    }
}
