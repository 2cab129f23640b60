//! What a flow reads from ConfigMaps. It is part of the plan, so an edit of it is checked and rolled out like any other.

use std::collections::BTreeMap;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::Plan;
use crate::problem::{Problem, is_file_name, unknown};

const MOST_MEBIBYTES: usize = 16;

/// The keys of one ConfigMap, text and binary alike.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct ConfigMap(pub BTreeMap<String, Bytes>);

impl ConfigMap {
    pub fn bytes(&self, key: &str) -> Result<&Bytes, String> {
        self.0.get(key).ok_or_else(|| unknown("key", key, self.0.keys().map(String::as_str)))
    }

    /// Without a byte order mark.
    pub fn text(&self, key: &str) -> Result<&str, String> {
        let text = std::str::from_utf8(self.bytes(key)?).map_err(|_| format!("key {key} is not UTF-8 text"))?;
        Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
    }

    pub fn size(&self) -> usize {
        self.0.values().map(Bytes::len).sum()
    }

    pub fn digest(&self) -> [u8; 32] {
        let mut digest = Sha256::new();
        for (key, value) in &self.0 {
            digest.update(format!("{key} {} ", value.len()));
            digest.update(value);
        }
        digest.finalize().into()
    }
}

impl<V: Into<Bytes>> FromIterator<(String, V)> for ConfigMap {
    fn from_iter<I: IntoIterator<Item = (String, V)>>(keys: I) -> Self {
        Self(keys.into_iter().map(|(key, value)| (key, value.into())).collect())
    }
}

impl Plan {
    /// Takes in the keys that the flow reads of each ConfigMap that `find` has.
    pub fn read_config_maps(&mut self, mut find: impl FnMut(&str) -> Option<ConfigMap>) {
        for (name, wanted) in self.config_map_uses() {
            let Some(mut found) = is_file_name(&name).then(|| find(&name)).flatten() else { continue };
            // If a key is missing, the error suggests one of the others.
            if wanted.iter().all(|key| key.as_ref().is_some_and(|key| found.0.contains_key(key))) {
                found.0.retain(|key, _| wanted.contains(&Some(key.clone())));
            }
            self.config_maps.insert(name, found);
            if self.config_maps_too_large().is_some() {
                return;
            }
        }
    }

    pub fn config_maps_too_large(&self) -> Option<Problem> {
        let size: usize = self.config_maps.values().map(ConfigMap::size).sum();
        let cause = format!("a flow may read at most {MOST_MEBIBYTES} MiB from ConfigMaps, and this one reads more");
        (size > MOST_MEBIBYTES << 20).then(|| Problem::new("spec", cause))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn plan(steps: &Value, keys: &[(&str, &'static str)]) -> Plan {
        let flow = from_value(json!({"from": {"timer": {"interval": "1s"}}, "steps": steps})).unwrap();
        let mut plan = Plan::resolve("shop", "orders", &flow, |_| None, |_| None).unwrap();
        plan.read_config_maps(|_| Some(keys.iter().map(|(key, text)| (key.to_string(), *text)).collect()));
        plan
    }

    #[test]
    fn only_a_key_that_the_flow_reads_changes_its_hash() {
        let steps = json!([{"script": {"configMap": "scripts", "key": "a.js"}}]);
        let hash = |a, b| plan(&steps, &[("a.js", a), ("b.js", b)]).hash();
        assert_eq!(hash("1", "1"), hash("1", "2"));
        assert_ne!(hash("1", "1"), hash("2", "1"));
    }

    #[test]
    fn a_name_with_no_key_beside_it_takes_in_every_key() {
        let plan = plan(&json!([{"script": {"configMap": "scripts"}}]), &[("a.js", "1"), ("b.js", "2")]);
        assert_eq!(plan.config_maps["scripts"].0.len(), 2);
    }

    #[test]
    fn a_body_that_has_a_field_of_that_name_reads_nothing() {
        assert!(plan(&json!([{"setBody": {"json": {"configMap": "a"}}}]), &[("a", "1")]).config_maps.is_empty());
    }
}
