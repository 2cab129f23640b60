//! MiniJinja's filters, with those that touch numbers replaced by exact ones, and XML nodes given as each needs them.

use std::{borrow::Cow, sync::LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::{
    Environment, Error, ErrorKind, UndefinedBehavior, Value,
    value::{Kwargs, Rest, ValueKind, ValueOrKwargs},
};

use super::{
    format, lists, mapping,
    operators::{holds, operand},
    patterns,
};
use crate::{
    message::MAX_SIZE,
    program::data::{
        self, date, json,
        number::Number,
        xml::{self, Nodes},
    },
};

#[rustfmt::skip]
pub const FILTERS: &[&str] = &[
    "abs", "add_zeros", "attr", "b64decode", "b64encode", "batch", "bool", "capitalize", "chain", "count", "d", "date",
    "date_add", "date_diff", "default", "dictsort", "e", "escape", "first", "float", "format", "format_number",
    "fromjson", "groupby", "indent", "int", "items", "join", "last", "length", "lines", "list", "lower", "lpad", "map",
    "max", "md5", "min", "number", "odata", "regex_findall", "regex_replace", "regex_search", "regex_split", "reject",
    "rejectattr", "replace", "reverse", "round", "rpad", "safe", "select", "selectattr", "sha1", "sha256", "sha512",
    "slice", "sort", "split", "string", "strip_zeros", "sum", "title", "tojson", "trim", "unique", "upper", "urlencode",
    "zip",
];

#[rustfmt::skip]
const LIST_FILTERS: &[&str] = &[
    "batch", "chain", "count", "first", "groupby", "join", "last", "length", "list", "map", "max", "min", "reject",
    "rejectattr", "reverse", "select", "selectattr", "slice", "sort", "sum", "unique", "zip",
];

/// Marks an error of ours, which unlike MiniJinja's never quotes a value.
const OURS: ErrorKind = ErrorKind::EvalBlock;

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut all = Environment::new();
    all.set_undefined_behavior(UndefinedBehavior::Strict);
    all.add_filter("number", number);
    all.add_filter("float", number);
    all.add_filter("int", |value: &Value| calculate(value, Number::truncated));
    all.add_filter("abs", |value: &Value| calculate(value, Number::abs));
    all.add_filter("round", |value: &Value, scale: Option<u32>| calculate(value, |it| it.rounded(scale.unwrap_or(0))));
    all.add_filter("bool", |value: &Value| holds(value));
    all.add_filter("string", |value: &Value| data::text(value).into_owned());
    all.add_filter("safe", safe);
    all.add_filter("format", |pattern: &str, values: Rest<ValueOrKwargs>| {
        format::format(pattern, &values.into_values()).map_err(ours)
    });
    all.add_filter("tojson", |value: &Value| json::to_string(value));
    all.add_filter("fromjson", |text: &str| {
        json::parse(&text.into()).map_err(|cause| ours(format!("the text {cause}")))
    });
    all.add_filter("odata", odata);
    all.add_filter("date", |value: &Value, format: &str, options: Kwargs| {
        let (from, zone) = (options.get("from")?, options.get("zone")?);
        options.assert_all_used()?;
        date::format(&data::text(value), format, from, zone).map_err(ours)
    });
    all.add_filter("b64encode", |value: &Value| match value.as_bytes() {
        Some(bytes) => BASE64_STANDARD.encode(bytes),
        None => BASE64_STANDARD.encode(&*data::text(value)),
    });
    all.add_filter("b64decode", |text: &str| {
        let bytes = BASE64_STANDARD
            .decode(text.replace(char::is_whitespace, ""))
            .map_err(|_| ours("the value is not base64"))?;
        Ok::<_, Error>(
            String::from_utf8(bytes).map_or_else(|binary| Value::from_bytes(binary.into_bytes()), Value::from),
        )
    });
    lists::add_to(&mut all);
    mapping::add_to(&mut all);
    patterns::add_to(&mut all);
    all
});

/// The value before the `|` comes first.
pub fn apply(name: &str, arguments: &[Value]) -> Result<Value, String> {
    if let ("length" | "count", [value]) = (name, arguments)
        && let Some(nodes) = Nodes::of(value)
    {
        return Ok(nodes.count().into());
    }
    let arguments = with_nodes_as_needed(name, arguments).map_err(|cause| format!("{name}: {cause}"))?;
    if growth(name, &arguments).is_some_and(|bytes| bytes > MAX_SIZE) {
        return Err(format!("{name}: the result would be larger than a message may be"));
    }
    ENVIRONMENT.empty_state().apply_filter(name, &arguments).map_err(|error| explain(name, &arguments, &error))
}

/// XML nodes become a list, an object or text, whichever the filter takes in that place.
fn with_nodes_as_needed<'a>(name: &str, arguments: &'a [Value]) -> Result<Cow<'a, [Value]>, &'static str> {
    if arguments.iter().all(|value| Nodes::of(value).is_none()) {
        return Ok(arguments.into());
    }
    let convert = |(position, value): (usize, &Value)| {
        let Some(nodes) = Nodes::of(value) else { return Ok(value.clone()) };
        Ok(match (name, position) {
            // Neither needs more than one node of a long list.
            ("first", 0) => nodes.each().take(1).collect(),
            ("last", 0) => value.get_item(&(-1).into()).into_iter().collect(),
            ("chain" | "zip", _) => nodes.each().collect(),
            (_, 0) if LIST_FILTERS.contains(&name) => nodes.each().collect(),
            ("items" | "dictsort", 0) => nodes.fields(),
            ("attr" | "bool" | "safe" | "tojson", 0)
            | ("format" | "map" | "select" | "selectattr" | "reject" | "rejectattr", 1..) => value.clone(),
            ("number" | "float" | "int" | "abs" | "round" | "odata", 0) => xml::single(value)?.into_owned(),
            // As text, a nil element is empty.
            (_, 0) => data::text(&*xml::single(value)?).into_owned().into(),
            ("round" | "batch" | "slice" | "indent", 1) => {
                let text = xml::single(value)?;
                Number::of(&text).map_or_else(|| text.clone().into_owned(), Value::from)
            }
            _ => xml::single(value)?.into_owned(),
        })
    };
    arguments.iter().enumerate().map(convert).collect()
}

/// At most how many bytes a filter adds, for those whose arguments multiply their input.
fn growth(name: &str, arguments: &[Value]) -> Option<usize> {
    let (input, others) = arguments.split_first()?;
    let largest_number = || {
        let named = others.iter().filter_map(|options| options.get_attr("width").ok());
        others.iter().cloned().chain(named).filter_map(|argument| argument.as_usize()).max()
    };
    let (places, each) = match name {
        "join" => (input.len()?, data::text(others.first()?).len()),
        "replace" => {
            (data::text(input).matches(&*data::text(others.first()?)).count(), data::text(others.get(1)?).len())
        }
        "indent" => (data::text(input).lines().count().max(1), largest_number()?),
        "batch" | "slice" => (128, largest_number()?),
        _ => return None,
    };
    Some(places.saturating_mul(each))
}

pub fn builtin_test(name: &str, arguments: &[Value]) -> Result<bool, String> {
    ENVIRONMENT.empty_state().perform_test(name, arguments).map_err(|error| explain(name, arguments, &error))
}

fn explain(name: &str, arguments: &[Value], error: &Error) -> String {
    match (error.kind(), error.detail()) {
        (OURS, Some(cause)) => format!("{name}: {cause}"),
        (kind, _) => format!("{name} failed on {}: {kind}", arguments.first().map_or("nothing", data::kind)),
    }
}

pub fn ours(cause: impl Into<String>) -> Error {
    Error::new(OURS, cause.into())
}

fn calculate(value: &Value, operation: impl FnOnce(Number) -> Option<Number>) -> Result<Value, Error> {
    let result = operation(operand(value).map_err(ours)?);
    result.map(Value::from).ok_or_else(|| ours("the result has more than 38 digits"))
}

/// Unlike arithmetic, it also reads `12.500-`, and with `decimal=','` `1.234,50`.
fn number(value: &Value, mark: Option<&str>, options: Kwargs) -> Result<Value, Error> {
    let mark = match options.get::<Option<&str>>("decimal")?.or(mark) {
        None => None,
        Some(mark @ ("," | ".")) => mark.chars().next(),
        Some(_) => return Err(ours("decimal must be ',' or '.'")),
    };
    options.assert_all_used()?;
    match (value.as_str().and_then(|text| Number::parse_local(text, mark)), mark) {
        (Some(number), _) => Ok(number.into()),
        (None, Some(mark)) if value.as_str().is_some() => {
            Err(ours(format!("text is not a number with '{mark}' as its decimal mark")))
        }
        _ => calculate(value, Some),
    }
}

/// XML nodes, or a list of them, become their markup. Any other value stays as it is.
fn safe(value: Value) -> Result<Value, Error> {
    let mut markup = String::new();
    for item in data::items(&value).into_iter().flatten() {
        let Some(nodes) = Nodes::of(&item) else { return Ok(value) };
        nodes.write_markup(&mut markup).map_err(ours)?;
    }
    Ok(if markup.is_empty() { value } else { markup.into() })
}

/// An OData literal: text in single quotes, with its own doubled.
fn odata(value: &Value) -> Result<String, Error> {
    match value.kind() {
        ValueKind::String => Ok(format!("'{}'", data::text(value).replace('\'', "''"))),
        ValueKind::Map | ValueKind::Seq | ValueKind::Iterable => Err(ours("a list or an object has no literal")),
        _ => Ok(json::to_string(value)),
    }
}
