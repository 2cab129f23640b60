//! XML Schema.

mod compose;
mod facets;

use std::collections::{BTreeMap, HashSet};

use uppsala::{ValidationError, XsdValidator};

use super::{from_declaration, xml};
use crate::work::{footprint, reserve};

/// The validator finds each error's line by counting from the start. This bounds errors times bytes.
const MOST_BYTES_TO_LOCATE: usize = 1 << 30;

/// Its errors begin with the value and go on with one of these.
const AFTER_VALUE: [&str; 4] = ["' is not ", "' does not match pattern ", "' exceeds ", "' is less than "];
/// Its errors go on with a value after one of these.
const BEFORE_VALUE: [(&str, &str); 4] = [
    (" but content is ", " but holds another"),
    (": duplicate value", ": a value is there twice"),
    (": no matching key value", ": a value matches no key"),
    ("Cannot compare value", "a value cannot be compared with its bounds"),
];

pub struct Schema {
    validator: XsdValidator,
    /// All that the schemas have in quotes. An error repeats nothing else, since even a body's names are its content.
    words: HashSet<String>,
}

impl Schema {
    /// `others` are the files that it may include or import, by name.
    pub fn compile(text: &str, others: &BTreeMap<String, String>) -> Result<Self, String> {
        let texts = others.values().map(String::as_str).chain([text]);
        let words = texts.flat_map(|text| text.split(['"', '\''])).flat_map(|word| [word, local_name(word)]);
        let words = words.filter(|word| !word.contains('<')).map(str::to_owned).collect();
        Ok(Self { validator: compose::validator(text, others)?, words })
    }

    /// The error completes "the body ...".
    pub fn validate(&self, text: &str) -> Result<(), String> {
        let text = from_declaration(text);
        // The validator builds a whole tree of a document that it walks.
        let _room = reserve(footprint::converted_xml(text.as_bytes()))?;
        let document = xml::parse(text)?;
        // A copy has no lines to count.
        let mut errors = self.validator.validate(&document.clone_as_static());
        let count = errors.len();
        let can_locate = count > 0 && count.saturating_mul(text.len()) <= MOST_BYTES_TO_LOCATE;
        if can_locate {
            errors = self.validator.validate(&document);
        }
        let Some(first) = errors.first() else { return Ok(()) };
        let place = self.place(first, text).filter(|_| can_locate).unwrap_or_default();
        let more = if count > 1 { format!(" (and {} more)", count - 1) } else { String::new() };
        Err(format!("breaks its XML Schema{place}: {}{more}", self.without_content(&first.message)))
    }

    fn place(&self, error: &ValidationError, text: &str) -> Option<String> {
        let (line, column) = (error.line?, error.column?);
        let tag = text.split('\n').nth(line.checked_sub(1)?)?.get(column.checked_sub(1)?..)?.strip_prefix('<');
        let name = tag.and_then(|tag| tag.split(|c: char| c.is_whitespace() || "/>".contains(c)).next());
        let name = name.map(local_name).filter(|name| self.words.contains(*name));
        Some(format!("{} at line {line}, column {column}", name.map(|name| format!(" in {name}")).unwrap_or_default()))
    }

    fn without_content(&self, message: &str) -> String {
        if message.starts_with('\'') || message.starts_with("Value '") {
            if let Some(facet) = facets::broken_facet(message) {
                return format!("a value does not keep to {facet}");
            }
            // The last match, since the value may hold one too.
            let rule = AFTER_VALUE.iter().filter_map(|words| message.rfind(words)).max();
            return format!("a value{}", rule.map_or(" is not valid", |at| &message[at + 1..]));
        }
        let cut = BEFORE_VALUE.iter().filter_map(|(words, instead)| Some((message.find(words)?, *instead))).min();
        let (kept, ending) = cut.map_or((message, ""), |(at, instead)| (&message[..at], instead));
        // With an odd quote in a name, it is no longer known which pieces are quoted.
        let pieces = kept.split('\'').take(if kept.matches('\'').count() > 4 { 1 } else { 5 }).enumerate();
        let shown = pieces.map(|(index, it)| if index % 2 == 0 || self.words.contains(it) { it } else { "…" });
        shown.collect::<Vec<_>>().join("'") + ending
    }
}

fn local_name(name: &str) -> &str {
    name.rsplit(':').next().unwrap_or(name)
}
