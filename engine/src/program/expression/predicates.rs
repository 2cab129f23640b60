//! The tests that follow `is`, and that `select` and `reject` name.

use minijinja::Value;

use super::{
    filters,
    operators::{Operator, operand},
};
use crate::program::data::{
    number::{self, Number},
    xml::{self, Nodes},
};

#[rustfmt::skip]
pub const TESTS: &[&str] = &[
    "boolean", "defined", "divisibleby", "endingwith", "eq", "equalto", "even", "false", "ge", "gt", "in", "integer",
    "iterable", "le", "lower", "lt", "mapping", "matching", "ne", "none", "number", "odd", "sequence", "startingwith",
    "string", "true", "undefined", "upper",
];

/// The value before the `is` comes first.
pub fn test(name: &str, arguments: &[Value]) -> Result<bool, String> {
    let explained = |cause: String| format!("{name}: {cause}");
    match (name, arguments) {
        (_, [left, right]) if let Some(operator) = comparison(name) => {
            operator.apply(left, right).map(|result| result.is_true()).map_err(explained)
        }
        ("odd" | "even" | "divisibleby", [value, ..]) if value.is_none() || value.is_undefined() => Ok(false),
        ("odd", [value]) => leaves(value, &2.into(), 1).map_err(explained),
        ("even", [value]) => leaves(value, &2.into(), 0).map_err(explained),
        ("divisibleby", [value, divisor]) => leaves(value, divisor, 0).map_err(explained),
        (_, [value]) if let Some(answer) = Nodes::of(value).and_then(|nodes| is_of_kind(name, nodes)) => Ok(answer),
        ("number", [value]) => Ok(number::is_number(value)),
        _ => {
            let singles = arguments.iter().map(|value| xml::single(value).map(|it| it.into_owned()));
            filters::builtin_test(name, &singles.collect::<Result<Vec<_>, _>>().map_err(|it| explained(it.into()))?)
        }
    }
}

fn comparison(name: &str) -> Option<Operator> {
    Some(match name {
        "eq" | "equalto" | "==" => Operator::Equal,
        "ne" | "!=" => Operator::Unequal,
        "lt" | "lessthan" | "<" => Operator::Less,
        "le" | "<=" => Operator::AtMost,
        "gt" | "greaterthan" | ">" => Operator::Greater,
        "ge" | ">=" => Operator::AtLeast,
        "in" => Operator::In,
        _ => return None,
    })
}

fn leaves(value: &Value, divisor: &Value, remainder: i128) -> Result<bool, String> {
    Ok(operand(value)?.remainder(operand(divisor)?).and_then(Number::whole) == Some(remainder))
}

/// Nodes are always a list, and of another kind if each of them is. `None` if the test does not ask for a kind.
fn is_of_kind(name: &str, nodes: &Nodes) -> Option<bool> {
    let all_texts = |fits: fn(&str) -> bool| {
        nodes.each().all(|node| {
            Nodes::of(&node).is_some_and(|it| !it.is_nil() && !it.are_records()) && fits(node.to_string().trim())
        })
    };
    Some(match name {
        "defined" | "sequence" | "iterable" => true,
        "undefined" => false,
        "none" => nodes.is_nil(),
        "mapping" => nodes.are_records(),
        "string" => all_texts(|_| true),
        "number" => all_texts(|text| Number::parse(text).is_some()),
        "integer" => all_texts(|text| text.parse::<i128>().is_ok()),
        "boolean" => all_texts(|text| xml::boolean(text).is_some()),
        "true" => all_texts(|text| xml::boolean(text) == Some(true)),
        "false" => all_texts(|text| xml::boolean(text) == Some(false)),
        _ => return None,
    })
}
