//! The names that an expression may use besides the message's.

use std::{collections::BTreeMap, sync::Arc};

use minijinja::Value;
use serde_json::Value as Json;

use super::ValueMaps;
use crate::{
    plan::Plan,
    problem::Problem,
    program::data::{self, XPath, json},
    spec::{FlowSpec, Parameters},
};

#[derive(Clone, Default)]
pub struct Scope {
    pub xpath: Arc<XPath>,
    /// `param`, an object.
    pub parameters: Value,
    /// The ConfigMap that would give more parameters, if the flow is checked without it.
    pub absent_parameters: Option<String>,
    /// `flow`, an object.
    pub flow: Value,
    /// It is a flow that others call, checked on its own, so `flow.name` is not yet what it will be.
    pub lacks_caller: bool,
    pub value_maps: Arc<ValueMaps>,
    /// The variables of the loops and `set` tags around the expression, by their positions in a [`Frame`](super::Frame).
    pub locals: Vec<String>,
    /// One of those comes from `response`, so a failure to read it may be the answer's fault.
    pub locals_read_response: bool,
}

impl Scope {
    /// `plan` gives the ConfigMaps and `flow.name`. The problems do not include ConfigMaps that it lacks.
    pub fn of(flow: &FlowSpec, plan: &Plan) -> (Self, Vec<Problem>) {
        let mut problems = Vec::new();
        let parameters = flow.parameters.as_ref().map(|spec| parameters(spec, plan, &mut problems));
        let config_map = flow.parameters.as_ref().and_then(|spec| spec.config_map.clone());
        let own = [("name", &plan.name), ("namespace", &plan.namespace)];
        let scope = Self {
            xpath: XPath::new(&flow.namespaces).into(),
            parameters: data::map(parameters.unwrap_or_default()),
            absent_parameters: config_map.filter(|name| !plan.config_maps.contains_key(name)),
            flow: data::map(own.map(|(field, value)| (field.to_owned(), value.as_str().into()))),
            lacks_caller: plan.flow.from.is_called(),
            value_maps: ValueMaps::load(&flow.value_maps, plan, &mut problems).into(),
            locals: Vec::new(),
            locals_read_response: false,
        };
        (scope, problems)
    }
}

fn parameters(spec: &Parameters, plan: &Plan, problems: &mut Vec<Problem>) -> BTreeMap<String, Value> {
    let defaults = spec.values.iter().flat_map(|values| &values.0);
    let mut all: BTreeMap<_, _> = defaults.map(|(name, value)| (name.clone(), json::from_tree(value))).collect();
    let Some(stored) = spec.config_map.as_ref().and_then(|name| plan.config_maps.get(name)) else { return all };
    for name in stored.0.keys() {
        let default = spec.values.as_ref().and_then(|values| values.0.get(name));
        match stored.text(name).and_then(|text| typed_like(default, name, text)) {
            Ok(value) => drop(all.insert(name.clone(), value)),
            Err(cause) => problems.push(Problem::new("spec.parameters.configMap", cause)),
        }
    }
    all
}

/// A ConfigMap holds only text. A parameter keeps the type of its default, so that a flow means the same everywhere.
fn typed_like(default: Option<&Json>, name: &str, text: &str) -> Result<Value, String> {
    let default = match default {
        // A key that was made from a file ends in a line break.
        None | Some(Json::String(_) | Json::Null) => return Ok(text.trim_end_matches(['\r', '\n']).into()),
        Some(default) => json::from_tree(default),
    };
    let value = data::yaml::parse_value(text).ok().filter(|value| data::kind(value) == data::kind(&default));
    value.ok_or_else(|| format!("key {name} must be {}, like its value in parameters.values", data::kind(&default)))
}
