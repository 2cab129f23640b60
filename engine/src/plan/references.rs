//! The Secrets and ConfigMaps that a plan names. They are found by the field's name, so no new field can be forgotten.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::Plan;

/// Their keys are the author's own, and refer to nothing.
const FREE_FORM: &[&str] =
    &["setBody", "setHeaders", "setProperties", "headers", "query", "schema", "keys", "namespaces", "values"];

/// Their keys are the author's own, but their values have fields again.
const NAMED: &[&str] = &["processes", "brokers", "linked", "valueMaps"];

impl Plan {
    /// What every field names that is called `secretName`, or ends in `SecretName`.
    pub fn secret_names(&self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        self.each_text_field(|field, name, _| {
            if field == "secretName" || field.ends_with("SecretName") {
                names.insert(name.to_owned());
            }
        });
        names
    }

    pub fn config_map_names(&self) -> BTreeSet<String> {
        self.config_map_uses().into_keys().collect()
    }

    /// What every field names that is called `configMap`, with the `key` beside it. `None` stands for all keys.
    pub(super) fn config_map_uses(&self) -> BTreeMap<String, BTreeSet<Option<String>>> {
        let mut uses = BTreeMap::<_, BTreeSet<_>>::new();
        self.each_text_field(|field, name, beside| {
            if field == "configMap" {
                let key = beside.get("key").and_then(Value::as_str);
                uses.entry(name.to_owned()).or_default().insert(key.map(str::to_owned));
            }
        });
        uses
    }

    /// Gives each field's name, its text, and the object that it is in.
    fn each_text_field(&self, mut visit: impl FnMut(&str, &str, &Map<String, Value>)) {
        let plan = self.for_workers().to_json();
        let mut pending = vec![("", &plan)];
        while let Some((parent, value)) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items.iter().map(|item| ("", item))),
                Value::Object(named) if NAMED.contains(&parent) => {
                    pending.extend(named.values().map(|item| ("", item)));
                }
                Value::Object(fields) if !FREE_FORM.contains(&parent) => {
                    for (field, value) in fields {
                        match value {
                            Value::String(text) => visit(field, text, fields),
                            _ => pending.push((field.as_str(), value)),
                        }
                    }
                }
                _ => {}
            }
        }
    }
}
