//! XPath 1.0, with a flow's namespaces.

use std::{collections::BTreeMap, sync::Arc};

use minijinja::Value;
use uppsala::{Document, NodeId, XPathEvaluator, XPathValue};

use super::{
    number::{self, Number},
    xml::{Nodes, Origin, Tree},
};

/// Bounds the time of one XPath on the largest message.
const MOST_NODE_VISITS: usize = 50_000_000;

#[derive(Default)]
pub struct XPath {
    evaluator: XPathEvaluator,
    prefixes: Vec<String>,
}

impl XPath {
    pub fn new(namespaces: &BTreeMap<String, String>) -> Self {
        let mut evaluator = XPathEvaluator::new().with_max_node_visits(MOST_NODE_VISITS);
        namespaces.iter().for_each(|(prefix, uri)| evaluator.add_namespace(prefix, uri));
        Self { evaluator, prefixes: namespaces.keys().cloned().collect() }
    }

    /// Finds syntax errors, and prefixes that would silently match nothing.
    pub fn check(&self, path: &str) -> Result<(), String> {
        let sample = Document::new();
        self.evaluator.evaluate(&sample, sample.root(), path).map_err(|error| format!("{error}, in {path}"))?;
        let mut unquoted = String::new();
        let mut rest = path;
        while let Some(at) = rest.find(['\'', '"']) {
            unquoted.extend([&rest[..at], " "]);
            rest = rest[at + 1..].split_once(&rest[at..=at]).map_or("", |(_, after)| after);
        }
        let unquoted = (unquoted + rest).replace("::", " ");
        let names = unquoted.split(|c: char| !c.is_alphanumeric() && !"_-.:".contains(c));
        let mut prefixes = names.filter_map(|name| Some(name.split_once(':')?.0));
        match prefixes.find(|prefix| *prefix != "xml" && !self.prefixes.iter().any(|known| known == prefix)) {
            Some(prefix) => Err(format!("the prefix {prefix} is not among the flow's namespaces")),
            None => Ok(()),
        }
    }

    /// Undefined if the path matches nothing. A relative one begins at `start`.
    pub fn value(&self, tree: &Arc<Tree>, start: NodeId, path: &str) -> Result<Value, &'static str> {
        let document = tree.document();
        match self.select(document, start, path).ok_or("the XPath is not valid, or visits too many nodes")? {
            XPathValue::String(text) => Ok(text.into()),
            XPathValue::Boolean(flag) => Ok(flag.into()),
            XPathValue::NodeSet(nodes) => Ok(Nodes::value(tree, nodes.into(), Origin::XPath)),
            XPathValue::Number(float) if float.is_finite() => {
                Ok(self.exact_sum(document, start, path).map_or_else(|| from_double(float), |sum| sum.trimmed().into()))
            }
            XPathValue::Number(_) => Err("the XPath calculates with a value that is not a number, or divides by zero"),
        }
    }

    fn select(&self, document: &Document<'_>, start: NodeId, path: &str) -> Option<XPathValue> {
        self.evaluator.evaluate(document, start, path).ok()
    }

    /// If the whole path is one `sum()`: that sum in decimal, since the errors of XPath's doubles add up.
    fn exact_sum(&self, document: &Document<'_>, start: NodeId, path: &str) -> Option<Number> {
        let terms = self.select(document, start, path.trim().strip_prefix("sum(")?.strip_suffix(')')?)?;
        terms.as_node_set().iter().try_fold(Number::default(), |sum, term| {
            sum.plus(Number::parse(&XPathValue::NodeSet(vec![*term]).to_string_value(document))?)
        })
    }
}

/// A fraction keeps the 15 digits that a double is sure of, so that `0.1 + 0.2` is `0.3`.
fn from_double(float: f64) -> Value {
    let rounded = (float.fract() != 0.0).then(|| Number::parse(&format!("{float:.14e}"))).flatten();
    rounded.map_or_else(|| number::from_literal(&float.to_string()), |number| number.trimmed().into())
}
