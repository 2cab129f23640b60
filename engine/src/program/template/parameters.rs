//! Writes parameters into a flow's text fields, so that all that reads a plan sees plain queue names and URLs.

mod logins;

use std::cell::LazyCell;

use serde_json::Value as Json;

use super::{
    Template,
    tokens::{Token, tokens},
};
use crate::{
    message::Message,
    plan::Plan,
    problem::Problem,
    program::{Compiler, Escape, Exchange, Expression, data, expression::Scope},
    spec::FlowSpec,
    text::{find_tag, is_computed},
};

/// Bodies and the like, in which a parameter is a value like any other: it is escaped, and keeps its type.
const TEMPLATES: &[&str] = &["setBody", "setHeaders", "setProperties", "body", "html", "text", "soapHeader", "values"];
/// Bare expressions, code and tables, in which `${ }` is no placeholder, and addresses, which are linked as written.
const NOT_TEXT: &[&str] = &["when", "over", "while", "orderingKey", "keys", "source", "valueMaps", "direct"];
/// The admission policy and the operator read these from the flow as it is written. So they do every Secret's name.
const AS_WRITTEN: &[&str] = &["configMap", "broker", "retryPolicy", "workers"];
/// Their keys are the author's own, so the lists above do not apply to them.
const NAMED: &[&str] = &["processes", "headers", "query", "namespaces"];

impl Compiler<'_> {
    /// The flow as JSON, with each `${ }` that reads only `param` and `flow` replaced. `None` if it has none.
    pub fn fill_parameters(flow: &FlowSpec, plan: &Plan) -> Result<Option<Json>, Vec<Problem>> {
        let scope = LazyCell::new(|| Scope::of(flow, plan));
        let mut walk = Walk { scope: &|| &scope.0, problems: Vec::new(), has_filled: false };
        let mut spec = serde_json::to_value(flow).expect("a flow's maps have text keys");
        walk.value(&mut spec, "", "spec", false);
        match walk.problems.is_empty() {
            true => Ok(walk.has_filled.then_some(spec)),
            // A flawed table or parameter is the likelier cause.
            false => Err(if scope.1.is_empty() { walk.problems } else { scope.1.clone() }),
        }
    }
}

struct Walk<'a> {
    scope: &'a dyn Fn() -> &'a Scope,
    problems: Vec<Problem>,
    has_filled: bool,
}

impl Walk<'_> {
    fn value(&mut self, value: &mut Json, field: &str, path: &str, as_written: bool) {
        match value {
            Json::String(text) if is_computed(text) => match self.text(text, path.starts_with("spec.from.")) {
                Ok(None) => {}
                Ok(Some(_)) if as_written => {
                    let cause = "cannot hold a parameter: what a flow may use must show in the flow itself";
                    self.problems.push(Problem::new(path, cause));
                }
                Ok(Some(filled)) => (*text, self.has_filled) = (filled, true),
                Err(cause) => self.problems.push(Problem::new(path, cause)),
            },
            Json::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.value(item, "", &format!("{path}[{index}]"), as_written);
                }
            }
            Json::Object(fields) => {
                for (name, inner) in fields {
                    let known = if NAMED.contains(&field) { "" } else { name.as_str() };
                    if !TEMPLATES.contains(&known) && !NOT_TEXT.contains(&known) {
                        let names_secret = known == "secretName" || known.ends_with("SecretName");
                        let as_written = as_written || names_secret || AS_WRITTEN.contains(&known);
                        self.value(inner, known, &format!("{path}.{name}"), as_written);
                    }
                }
            }
            _ => {}
        }
    }

    /// Mistakes that have nothing to do with parameters are left to the compiler, which sees few of a source's fields.
    fn text(&self, text: &str, is_of_source: bool) -> Result<Option<String>, String> {
        if !is_of_source && !text.contains("param") && !text.contains("flow") {
            return Ok(None);
        }
        let (scope, no_message) = ((self.scope)(), Exchange::new(Message::default(), 1));
        if find_tag(text).is_some() {
            let whole = Template::compile(text, Escape::Plain, scope)?;
            if whole.reads().only_parameters() {
                return plain(&whole.render(&no_message).map_err(|failure| failure.message)?).map(Some);
            }
        }
        let mut filled = String::new();
        for token in tokens(text)? {
            match token {
                Token::Text(text) => filled.push_str(text),
                Token::Tag(tag) => filled.extend(["{%", tag, "%}"]),
                Token::Value(source) => match Expression::compile(source, scope) {
                    Ok(fixed) if fixed.reads().only_parameters() => {
                        filled += &plain(&data::text(&fixed.value(&no_message).map_err(|failure| failure.message)?))?;
                    }
                    // With tags the whole has compiled above, so this reads one of their variables.
                    Err(cause) if find_tag(text).is_none() => return Err(cause),
                    _ => filled.extend(["${", source, "}"]),
                },
            }
        }
        Ok((filled != text).then_some(filled))
    }
}

fn plain(value: &str) -> Result<String, String> {
    match is_computed(value) {
        true => Err("a parameter in this field may not hold ${ or {%, which would then be evaluated".to_owned()),
        false => Ok(value.to_owned()),
    }
}
