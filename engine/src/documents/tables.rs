//! Finds what kubectl would read otherwise than it is written, in a flow's parameters and value maps.
//!
//! Its YAML is version 1.1, in which `010` is the number 8 and `NO` is false.

use serde_json::Value;

use crate::{problem::Problem, program::data::yaml::Node};

pub fn misread(flow: &Node, file: &str) -> Vec<Problem> {
    let Some(spec) = field(flow, "spec") else { return Vec::new() };
    let mut tables = Vec::from_iter(field(spec, "parameters").map(|it| ("spec.parameters".to_owned(), it)));
    if let Some(Node::Map(maps)) = field(spec, "valueMaps") {
        tables.extend(maps.iter().map(|(name, map)| (format!("spec.valueMaps.{}", name.value), map)));
    }
    let mut problems = Vec::new();
    for (path, table) in tables {
        let Some(Node::Map(entries)) = field(table, "values") else { continue };
        for (key, value) in entries {
            let span = key.defined.span();
            let from = |offset: Option<_>| offset.and_then(|offset| file.get(offset as usize..)).unwrap_or_default();
            let after_key = from(span.byte_offset().zip(span.byte_len()).map(|(start, length)| start + length));
            let value = if let Node::Scalar(Value::String(text)) = value { text.as_str() } else { "" };
            let written = [(&*key.value, from(span.byte_offset())), (value, after_key.trim_start_matches([':', ' ']))];
            let changed = written.into_iter().filter(|(text, source)| source.starts_with(text) && changes(text));
            problems.extend(changed.map(|(text, _)| {
                let cause = format!("put {text} in quotes, or Kubernetes reads it as a number or a boolean");
                Problem::new(format!("{path}.values.{}", key.value), cause)
            }));
        }
    }
    problems
}

fn field<'a>(of: &'a Node, name: &str) -> Option<&'a Node> {
    let Node::Map(fields) = of else { return None };
    fields.iter().find(|(key, _)| key.value == name).map(|(_, node)| node)
}

/// Whether this, with no quotes around it, comes out of kubectl spelt differently.
fn changes(text: &str) -> bool {
    let is_boolean = ["y", "n", "yes", "no", "on", "off"].contains(&text.to_lowercase().as_str())
        || ["True", "TRUE", "False", "FALSE"].contains(&text);
    let is_respelt = |number: f64| number.is_finite() && number.to_string() != text;
    let is_whole = text.parse::<i64>().is_ok_and(|number| number.to_string() == text);
    is_boolean || !is_whole && text.parse().is_ok_and(is_respelt)
}
