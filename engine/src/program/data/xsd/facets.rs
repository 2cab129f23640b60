//! Rewrites the facets that the validator gets wrong as patterns, which it gets right.
//!
//! It counts a length in bytes, counts leading and trailing zeros in `totalDigits`, and asks a value to match every
//! pattern of a restriction rather than one.

use std::collections::HashSet;

use uppsala::{Document, NodeId, QName, XS_NAMESPACE};

use super::local_name;

/// Their length is a count of bytes or items.
const NOT_TEXT: [&str; 7] = ["hexBinary", "base64Binary", "QName", "NOTATION", "NMTOKENS", "IDREFS", "ENTITIES"];
/// Matching takes memory for each character, so a larger bound is left to count bytes.
const LONGEST: usize = 1_000_000;
/// Closes a group that matches nothing, and names the facet that a pattern stands for.
const LABEL_END: &str = "){0}";

/// The names of the types whose length is no count of characters.
pub struct NotText(HashSet<String>);

impl NotText {
    pub fn among(schemas: &[Document<'_>]) -> Self {
        let mut known = Self(NOT_TEXT.map(str::to_owned).into());
        let mut types = Vec::new();
        for schema in schemas {
            let all = elements(schema, &["simpleType", "complexType"]);
            types.extend(all.into_iter().filter_map(|node| Some((schema.get_attribute(node, "name")?, schema, node))));
        }
        loop {
            let before = known.0.len();
            for &(name, schema, node) in &types {
                if !known.0.contains(name) && known.covers(schema, node) {
                    known.0.insert(name.to_owned());
                }
            }
            if known.0.len() == before {
                return known;
            }
        }
    }

    /// Whether this type or restriction is a list, or rests on a type that is known to be no text.
    fn covers(&self, schema: &Document<'_>, node: NodeId) -> bool {
        let steps = ["simpleType", "simpleContent", "restriction", "extension", "list"];
        is_any(schema, node, &["list"])
            || schema.get_attribute(node, "base").is_some_and(|base| self.0.contains(local_name(base)))
            || schema.children_iter(node).any(|child| is_any(schema, child, &steps) && self.covers(schema, child))
    }
}

pub fn rewrite(schema: &mut Document<'_>, not_text: &NotText) {
    for restriction in elements(schema, &["restriction"]) {
        join_patterns(schema, restriction);
        let is_text = !not_text.covers(schema, restriction);
        for facet in schema.children_iter(restriction).collect::<Vec<_>>() {
            let Some((name, patterns)) = as_patterns(schema, facet, is_text) else { continue };
            for pattern in patterns {
                let node = schema.create_element(QName { local_name: "pattern".into(), ..name.clone() });
                set_value(schema, node, pattern);
                schema.append_child(restriction, node);
            }
            schema.detach(facet);
        }
    }
}

/// The facet behind an error that ends in one of the patterns from [`rewrite`], such as `maxLength 35`.
pub fn broken_facet(error: &str) -> Option<&str> {
    Some(error.strip_suffix('\'')?.strip_suffix(LABEL_END)?.rsplit_once('(')?.1)
}

fn join_patterns(schema: &mut Document<'_>, restriction: NodeId) {
    let patterns: Vec<_> = schema.children_iter(restriction).filter(|it| is_any(schema, *it, &["pattern"])).collect();
    let [first, others @ ..] = &patterns[..] else { return };
    let joined = Vec::from_iter(patterns.iter().filter_map(|it| schema.get_attribute(*it, "value"))).join("|");
    others.iter().for_each(|other| schema.detach(*other));
    set_value(schema, *first, joined);
}

fn set_value(schema: &mut Document<'_>, facet: NodeId, value: String) {
    if let Some(element) = schema.element_mut(facet) {
        element.set_attribute(QName::local("value"), value.into());
    }
}

/// The facet's name, and the patterns that a value must all match in its place.
fn as_patterns<'a>(schema: &Document<'a>, facet: NodeId, is_text: bool) -> Option<(QName<'a>, Vec<String>)> {
    let name = &schema.element(facet)?.name;
    let bound: usize = schema.get_attribute(facet, "value")?.trim().parse().ok()?;
    let patterns = match (&*name.local_name, bound) {
        // Only zeros follow so many digits, and none of those stands before the point.
        ("totalDigits", _) => {
            vec![format!(r"\s*[+\-]?0*(\.?\d){{0,{bound}}}\.?0*\s*"), format!(r"\s*[+\-]?0*\d{{0,{bound}}}(\.\d*)?\s*")]
        }
        ("length", ..=LONGEST) if is_text => vec![format!(r"[\s\S]{{{bound}}}")],
        ("maxLength", ..=LONGEST) if is_text => vec![format!(r"[\s\S]{{0,{bound}}}")],
        // One byte is as good as one character.
        ("minLength", 2..=LONGEST) if is_text => vec![format!(r"[\s\S]{{{bound},}}")],
        _ => return None,
    };
    let label = format!("({} {bound}{LABEL_END}", name.local_name);
    Some((name.clone(), patterns.into_iter().map(|pattern| pattern + &label).collect()))
}

fn elements(schema: &Document<'_>, kinds: &[&str]) -> Vec<NodeId> {
    schema.descendants(schema.root()).into_iter().filter(|node| is_any(schema, *node, kinds)).collect()
}

fn is_any(schema: &Document<'_>, node: NodeId, kinds: &[&str]) -> bool {
    schema.element(node).is_some_and(|element| {
        element.name.namespace_uri.as_deref() == Some(XS_NAMESPACE) && kinds.contains(&&*element.name.local_name)
    })
}
