//! The tables that `lookup()` reads.

use std::collections::{BTreeMap, HashMap};

use minijinja::Value;

use crate::{
    message::Message,
    plan::{ConfigMap, Plan},
    problem::{Problem, unknown},
    program::data::{self, csv::Dialect, json, yaml},
    spec::ValueMap,
};

type Table = HashMap<String, Value>;

/// A table is `None` if its ConfigMap is not at hand, or is flawed.
#[derive(Default)]
pub struct ValueMaps(BTreeMap<String, Option<Table>>);

impl ValueMaps {
    pub fn load(specs: &BTreeMap<String, ValueMap>, plan: &Plan, problems: &mut Vec<Problem>) -> Self {
        let load = |(name, spec): (&String, &ValueMap)| {
            let stored = spec.config_map.as_ref().and_then(|name| plan.config_maps.get(name));
            let note = |cause| problems.push(Problem::new(format!("spec.valueMaps.{name}"), cause));
            (name.clone(), table(spec, stored).map_err(note).ok().flatten())
        };
        Self(specs.iter().map(load).collect())
    }

    pub fn check(&self, map: &str) -> Result<(), String> {
        match self.0.contains_key(map) {
            true => Ok(()),
            false => Err(unknown("value map", map, self.0.keys().map(String::as_str))),
        }
    }

    /// A key is compared by its letters, so `007` is not `7`. No table has null.
    pub fn lookup(&self, map: &str, key: &Value) -> Result<Option<&Value>, String> {
        let table = self.0.get(map).ok_or("the flow has no value map of that name")?;
        let table =
            table.as_ref().ok_or_else(|| format!("the ConfigMap of value map {map} is in none of the files"))?;
        Ok(table.get(&*data::text(key)).filter(|_| !key.is_none()))
    }
}

fn table(spec: &ValueMap, stored: Option<&ConfigMap>) -> Result<Option<Table>, String> {
    let file = spec.key.as_deref().unwrap_or_default().to_lowercase();
    let has_csv_fields = spec.csv.is_some() || spec.from.is_some() || spec.to.is_some();
    let is_csv = file.ends_with(".csv") || file.ends_with(".tsv") || has_csv_fields;
    let is_yaml = spec.key.is_none() || [".yaml", ".yml", ".json"].iter().any(|ending| file.ends_with(ending));
    match (&spec.values, stored, &spec.key) {
        _ if has_csv_fields && is_yaml => Err("from, to and csv are for a ConfigMap's key that holds CSV".to_owned()),
        (Some(_), _, Some(_)) => Err("key goes with configMap, not with values".to_owned()),
        (Some(values), ..) => Ok(Some(values.0.iter().map(|(key, it)| (key.clone(), json::from_tree(it))).collect())),
        (None, None, _) => Ok(None),
        (None, Some(stored), None) => {
            let entry = |key: &String| Ok((key.clone(), stored.text(key)?.trim_end_matches(['\r', '\n']).into()));
            stored.0.keys().map(entry).collect::<Result<_, String>>().map(Some)
        }
        (None, Some(stored), Some(key)) => {
            let table = match is_csv {
                true => from_csv(spec, &Message::new(stored.bytes(key)?.clone())),
                false => yaml::parse_table(stored.text(key)?).map(Table::from_iter),
            };
            table.map(Some).map_err(|cause| format!("{key} {cause}"))
        }
    }
}

fn from_csv(spec: &ValueMap, file: &Message) -> Result<Table, String> {
    let mut table = Table::new();
    for (number, row) in (1..).zip(Dialect::new(spec.csv.as_ref())?.read(file)?) {
        let cells = cells(&row);
        let column = |wanted: &String| {
            let found = cells.iter().position(|(name, _)| name.to_lowercase() == wanted.to_lowercase());
            let names = cells.iter().map(|(name, _)| name.as_str());
            found.ok_or_else(|| format!("does not fit: {}", unknown("column", wanted, names)))
        };
        let from = spec.from.as_ref().map_or(Ok(0), column)?;
        let value = match (spec.to.as_ref().map(column).transpose()?, cells.len()) {
            (_, ..2) => return Err("needs a column of keys and one of values".to_owned()),
            (Some(to), _) => cells[to].1.clone(),
            (None, 2) => cells[1 - from].1.clone(),
            (None, _) => data::map(cells.clone()),
        };
        // A spreadsheet that serves both directions has rows with a value for only one.
        let Some(key) = cells[from].1.as_str().filter(|key| !key.is_empty()) else { continue };
        if table.insert(key.to_owned(), value.clone()).is_some_and(|it| data::text(&it) != data::text(&value)) {
            return Err(format!("gives the key {key} a second value, in row {number}"));
        }
    }
    Ok(table)
}

/// Without the spaces around them. With no header, columns are named by their numbers from 1.
fn cells(row: &Value) -> Vec<(String, Value)> {
    let trimmed = |cell: Value| Value::from(data::text(&cell).trim());
    match data::items(row) {
        Some(cells) => (1_usize..).zip(cells).map(|(number, cell)| (number.to_string(), trimmed(cell))).collect(),
        None => {
            let names = row.try_iter().into_iter().flatten();
            names.map(|name| (name.to_string(), trimmed(row.get_item(&name).unwrap_or_default()))).collect()
        }
    }
}
