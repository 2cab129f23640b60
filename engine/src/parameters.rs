//! The step between reading a plan's ConfigMaps and checking it: writing parameters into text fields.

use crate::{plan::Plan, problem::Problem, program::Compiler, spec::FlowSpec, validate::Shape};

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
