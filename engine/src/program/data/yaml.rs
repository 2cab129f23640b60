//! YAML that remembers its lines.

use std::{collections::BTreeMap, fmt, ops::Range};

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::{Options, Spanned};

use crate::{program::data::json, text::is_computed};

pub enum Node {
    Scalar(Value),
    /// With the place of its digits in the file.
    Decimal(f64, Range<usize>),
    List(Vec<Spanned<Node>>),
    Map(Vec<(Spanned<String>, Node)>),
}

/// A file's documents, or the line and cause of its mistake. No cause quotes the file, which may hold Secrets.
pub fn documents(text: &str) -> Result<Vec<Node>, (u64, String)> {
    let mut options = Options::default();
    options.with_snippet = false;
    options.strict_booleans = true;
    options.leading_zero_numbers_as_strings = true;
    options.budget.iter_mut().for_each(|budget| budget.max_documents = 100_000);
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line());
        let cause = error.to_string();
        let cause = cause.split(" at line ").next().unwrap_or_default();
        let cause = cause.trim_end_matches(", set DuplicateKeyPolicy in Options if acceptable");
        let has_template = text.lines().nth(line.saturating_sub(1) as usize).is_some_and(is_computed);
        (
            line,
            format!("is not valid YAML: {cause}{}", if has_template { "; put text with ${ } in quotes" } else { "" }),
        )
    })
}

fn one_document(text: &str) -> Result<Node, String> {
    let all = documents(text).map_err(|(line, cause)| format!("line {line} {cause}"))?;
    <[Node; 1]>::try_from(all).map(|[only]| only).map_err(|_| "must hold one document".to_owned())
}

/// One document, of YAML or JSON.
pub fn parse_yaml(text: &str) -> Result<Value, String> {
    Ok(one_document(text)?.to_json())
}

/// One document as a value of expressions, whose numbers keep their digits.
pub fn parse_value(text: &str) -> Result<minijinja::Value, String> {
    json::parse(&text.into()).or_else(|_| json::parse(&one_document(text)?.json_text(text).into()))
}

/// Like [`parse_value`], for each value of a map. The keys are spelt as in the file.
pub fn parse_table(text: &str) -> Result<Vec<(String, minijinja::Value)>, String> {
    let Node::Map(fields) = one_document(text)? else {
        return Err("must be a map of keys to values, or else CSV with a name that ends in .csv".to_owned());
    };
    fields.into_iter().map(|(key, value)| Ok((key.value, json::parse(&value.json_text(text).into())?))).collect()
}

impl Node {
    pub fn to_json(&self) -> Value {
        match self {
            Self::Scalar(value) => value.clone(),
            Self::Decimal(value, _) => (*value).into(),
            Self::List(items) => items.iter().map(|item| item.value.to_json()).collect(),
            Self::Map(fields) => fields.iter().map(|(name, field)| (&name.value, field.to_json())).collect(),
        }
    }

    /// For a FlowTest: each `json` field becomes JSON text, whose numbers have the digits that `file` gives them.
    pub fn quote_json_fields(&mut self, file: &str) {
        match self {
            Self::Scalar(_) | Self::Decimal(..) => {}
            Self::List(items) => items.iter_mut().for_each(|item| item.value.quote_json_fields(file)),
            Self::Map(fields) => {
                for (name, field) in fields {
                    match (name.value.as_str(), field) {
                        ("headers" | "metadata", _) | (_, Self::Scalar(Value::Null)) => {}
                        // Its keys are the names of steps.
                        ("mocks", Self::Map(steps)) => steps.iter_mut().for_each(|(_, it)| it.quote_json_fields(file)),
                        ("json", field) => *field = Self::Scalar(field.json_text(file).into()),
                        (_, field) => field.quote_json_fields(file),
                    }
                }
            }
        }
    }

    fn json_text(&self, file: &str) -> String {
        match self {
            Self::Scalar(value) => value.to_string(),
            Self::Decimal(value, place) => {
                let written = file.get(place.clone()).filter(|it| it.parse() == Ok(*value) && json::is_valid(it));
                written.map_or_else(|| Value::from(*value).to_string(), str::to_owned)
            }
            Self::List(items) => {
                format!("[{}]", items.iter().map(|item| item.value.json_text(file)).collect::<Vec<_>>().join(","))
            }
            Self::Map(fields) => {
                let sorted: BTreeMap<&str, &Self> = fields.iter().map(|(name, field)| (&*name.value, field)).collect();
                let member = |(name, field): (&str, &Self)| format!("{}:{}", Value::from(name), field.json_text(file));
                format!("{{{}}}", sorted.into_iter().map(member).collect::<Vec<_>>().join(","))
            }
        }
    }

    /// The line of a field such as `spec.steps[0].http`, or of the nearest one above it that is there.
    pub fn line_of(&self, path: &str) -> Option<u64> {
        let (line, inner, rest) = match self {
            Self::Scalar(_) | Self::Decimal(..) => return None,
            Self::List(items) => {
                let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
                let item = items.get(index.parse::<usize>().ok()?)?;
                (item.referenced.line(), &item.value, rest)
            }
            Self::Map(fields) => {
                let matches = fields.iter().filter_map(|(name, field)| {
                    let rest = path.trim_start_matches('.').strip_prefix(&name.value)?;
                    (rest.is_empty() || rest.starts_with(['.', '['])).then_some((name.referenced.line(), field, rest))
                });
                matches.min_by_key(|(.., rest)| rest.len())?
            }
        };
        inner.line_of(rest).or(Some(line))
    }

    /// The items of a `kind: List`, as `kubectl get -o yaml` writes it.
    pub fn into_items(self) -> Vec<Self> {
        let Self::Map(fields) = self else { return Vec::new() };
        match fields.into_iter().find(|(name, _)| name.value == "items") {
            Some((_, Self::List(items))) => items.into_iter().map(|item| item.value).collect(),
            _ => Vec::new(),
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! scalars {
    ($($visit:ident($kind:ty)),*) => {$(
        fn $visit<E: Error>(self, value: $kind) -> Result<Node, E> {
            Ok(Node::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("YAML that Kubernetes takes")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_str(&str));

    fn visit_f64<E: Error>(self, value: f64) -> Result<Node, E> {
        Ok(Node::Decimal(value, 0..0))
    }

    // Serde's own error would quote the number, which may be a password.
    fn visit_i128<E: Error>(self, _: i128) -> Result<Node, E> {
        self.visit_u128(0)
    }

    fn visit_u128<E: Error>(self, _: u128) -> Result<Node, E> {
        Err(E::custom("a number is too long for Kubernetes; put it in quotes"))
    }

    fn visit_unit<E: Error>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_none<E: Error>(self) -> Result<Node, E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .map(|item| item.map(placed))
            .collect::<Result<_, _>>()
            .map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Node, A::Error> {
        let entries = std::iter::from_fn(|| fields.next_entry().transpose());
        entries
            .map(|entry| entry.map(|(name, field)| (name, placed(field).value)))
            .collect::<Result<_, _>>()
            .map(Node::Map)
    }
}

fn placed(mut node: Spanned<Node>) -> Spanned<Node> {
    let span = node.defined.span();
    if let (Node::Decimal(_, place), Some(start), Some(length)) = (&mut node.value, span.byte_offset(), span.byte_len())
    {
        *place = start as usize..(start + length) as usize;
    }
    node
}
