//! What every step is compiled with. Mistakes are collected, so that an author sees them all at once.

use std::collections::BTreeMap;

use super::{Escape, Expression, Template, data, expression::Scope, sap_condition::sap_condition};
use crate::{
    message::Message,
    plan::{ConfigMap, Plan},
    problem::{FILE_NAME_RULE, Problem, is_file_name, unknown},
    spec::{ConfigMapFiles, FlowSpec},
};

/// Fields are named from [`Self::path`] on: `http.url` in a step.
pub struct Compiler<'a> {
    pub plan: &'a Plan,
    /// The flow that the step was written in: the plan's, or one that is linked into it.
    pub flow: &'a FlowSpec,
    /// `spec.steps[0]`, or `spec` outside steps.
    pub(super) path: String,
    pub(super) problems: Vec<Problem>,
    /// Whether an expression compiled since this was last cleared reads the body.
    pub(super) reads_body: bool,
    /// A flow that is only checked may lack its ConfigMaps.
    will_run: bool,
    pub(super) scope: Scope,
}

impl<'a> Compiler<'a> {
    pub(super) fn new(plan: &'a Plan, will_run: bool) -> Self {
        let (path, scope) = ("spec".to_owned(), Scope::default());
        let mut compiler =
            Self { plan, flow: &plan.flow, path, problems: Vec::new(), reads_body: false, will_run, scope };
        compiler.use_names_of(&plan.flow);
        compiler
    }

    /// From here on, expressions see this flow's namespaces, parameters and value maps.
    fn use_names_of(&mut self, flow: &'a FlowSpec) {
        self.flow = flow;
        let problems;
        (self.scope, problems) = Scope::of(flow, self.plan);
        self.problems.extend(problems);
        if let Some(name) = flow.parameters.as_ref().and_then(|parameters| parameters.config_map.as_ref()) {
            self.whole_config_map("parameters.configMap", name);
        }
        for (map, name) in flow.value_maps.iter().filter_map(|(map, spec)| Some((map, spec.config_map.as_ref()?))) {
            self.whole_config_map(&format!("valueMaps.{map}.configMap"), name);
        }
    }

    /// Goes on to the step with this path. A linked flow's steps come last, and all together.
    pub(super) fn enter(&mut self, path: &str) {
        let owner = self.plan.flow.linked_owner(path).filter(|(_, called)| !std::ptr::eq(*called, self.flow));
        if let Some((name, called)) = owner {
            let earlier = self.problems.len();
            "spec".clone_into(&mut self.path);
            self.use_names_of(called);
            self.problems[earlier..].iter_mut().for_each(|problem| problem.move_into_linked(name));
        }
        self.path = format!("spec.{path}");
    }

    pub fn problem(&mut self, field: &str, cause: impl Into<String>) {
        self.problems.push(Problem::new(format!("{}.{field}", self.path), cause));
    }

    /// Notes an error. A program with problems never runs, so nothing will use what stands in for the result.
    pub fn or_note<T: Default>(&mut self, field: &str, result: Result<T, String>) -> T {
        result.map_err(|cause| self.problem(field, cause)).unwrap_or_default()
    }

    pub fn template(&mut self, field: &str, text: &str, escape: Escape) -> Template {
        let template = self.or_note(field, Template::compile(text, escape, &self.scope));
        self.reads_body |= template.reads_body();
        template
    }

    pub fn expression(&mut self, field: &str, source: &str) -> Expression {
        let compiled = Expression::compile(source, &self.scope).map_err(|cause| {
            let rewritten = sap_condition(source).filter(|it| Expression::compile(it, &self.scope).is_ok());
            rewritten.map_or(cause, |it| format!("this is a bare expression, not text with ${{ }}; write: {it}"))
        });
        let expression = self.or_note(field, compiled);
        self.reads_body |= expression.reads_body();
        expression
    }

    /// The position of a process among all of the plan's. A step can name only those of its own flow.
    pub(super) fn process(&mut self, field: &str, name: &str) -> usize {
        let names = self.flow.processes.keys().map(String::as_str);
        let found = self.plan.flow.all_processes().position(|(known, _)| known == name);
        let found = found.filter(|_| self.flow.processes.contains_key(name));
        self.or_note(field, found.ok_or_else(|| unknown("process", name, names)))
    }

    /// The ConfigMap that `field` names. `None` after a problem, or where the flow is checked without it.
    pub(super) fn whole_config_map(&mut self, field: &str, name: &str) -> Option<&'a ConfigMap> {
        let plan = self.plan;
        let found = plan.config_maps.get(name);
        if !is_file_name(name) {
            self.problem(field, format!("a ConfigMap's name {FILE_NAME_RULE}"));
        } else if found.is_none() && self.will_run {
            self.problem(field, format!("ConfigMap {name} is in none of the files"));
        }
        found
    }

    /// The text of `configMap` and `key` in this action. `None` if there is none, or it cannot be read here.
    pub(super) fn config_map(&mut self, action: &str, name: Option<&str>, key: Option<&str>) -> Option<String> {
        let field = format!("{action}.configMap");
        let read = match (name, key) {
            (None, None) => return None,
            (Some(_), Some(key)) if !is_file_name(key) => Err(format!("a ConfigMap's key {FILE_NAME_RULE}")),
            (Some(name), Some(key)) => file_text(self.whole_config_map(&field, name)?, key),
            _ => Err("configMap and key go together".to_owned()),
        };
        self.or_note(&field, read.map(Some))
    }

    /// Texts by key. Of a whole ConfigMap, those whose keys have one of the `endings`. `None` if one cannot be read here.
    pub(super) fn config_map_files(
        &mut self,
        field: &str,
        list: &[ConfigMapFiles],
        endings: &[&str],
    ) -> Option<BTreeMap<String, String>> {
        let mut files = BTreeMap::new();
        for (index, ConfigMapFiles { config_map, key }) in list.iter().enumerate() {
            let field = format!("{field}[{index}]");
            let stored = self.whole_config_map(&field, config_map)?;
            let fits = |key: &&String| endings.iter().any(|ending| key.to_lowercase().ends_with(ending));
            for key in key.iter().chain(stored.0.keys().filter(|_| key.is_none()).filter(fits)) {
                let text = self.or_note(&field, file_text(stored, key).map(Some))?;
                if *files.entry(key.clone()).or_insert_with(|| text.clone()) != text {
                    self.problem(&field, format!("an earlier ConfigMap has the key {key} too"));
                }
            }
        }
        Some(files)
    }
}

/// UTF-8, unless a BOM or an XML declaration says otherwise.
fn file_text(stored: &ConfigMap, key: &str) -> Result<String, String> {
    stored.text(key).map(str::to_owned).or_else(|cause| {
        let text = data::decode(&Message::new(stored.bytes(key)?.clone()), None).map_err(|_| cause)?;
        Ok(data::xml::declared_as_utf8(&text).unwrap_or_else(|| text.to_string()))
    })
}
