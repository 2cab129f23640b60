//! Reads resources from YAML files, as `weir run`, `weir check` and `weir test` take them.

mod assemble;
mod files;
mod resource;
mod tables;

use std::{collections::BTreeMap, fmt, path::PathBuf};

use resource::Resource;

use crate::{
    plan::Plan,
    problem::Problem,
    spec::{BrokerSpec, PolicySpec, TestSpec},
};

pub const API_VERSION: &str = "weir.dev/v1alpha1";

/// A namespace and a name. A resource that names no namespace is in `default`.
pub type Key = (String, String);

pub type Keyed = BTreeMap<Key, BTreeMap<String, Vec<u8>>>;

#[derive(Default)]
pub struct Documents {
    /// One for each flow, resolved and valid.
    pub plans: Vec<Plan>,
    pub policies: BTreeMap<Key, PolicySpec>,
    pub brokers: BTreeMap<Key, BrokerSpec>,
    pub secrets: Keyed,
    pub config_maps: Keyed,
    pub tests: Vec<Test>,
}

pub struct Test {
    pub namespace: String,
    pub spec: TestSpec,
    /// The file and line of each case.
    pub places: Vec<String>,
}

impl Documents {
    pub fn plan(&self, namespace: &str, name: &str) -> Option<&Plan> {
        self.plans.iter().find(|plan| plan.namespace == namespace && plan.name == name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mistake {
    pub file: String,
    pub line: Option<u64>,
    pub cause: String,
}

/// Displays as one line for each mistake: file, line and cause.
#[derive(Debug, Default, thiserror::Error)]
pub struct Mistakes(pub Vec<Mistake>);

impl fmt::Display for Mistakes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |Mistake { file, line, cause }: &Mistake| match line {
            Some(line) => format!("{file}:{line}: {cause}"),
            None => format!("{file}: {cause}"),
        };
        out.write_str(&self.0.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

impl Mistakes {
    fn note(&mut self, resource: &Resource, problems: impl IntoIterator<Item = Problem>) {
        self.0.extend(problems.into_iter().map(|problem| resource.mistake(&problem)));
    }
}

/// Reads files and folders.
pub fn load(paths: &[PathBuf]) -> Result<Documents, Mistakes> {
    from_files(files::read(paths))
}

/// Reads the text of one file.
pub fn parse(file: &str, text: &str) -> Result<Documents, Mistakes> {
    from_files(vec![files::File { name: file.to_owned(), found: false, bytes: Ok(text.into()) }])
}

fn from_files(files: Vec<files::File>) -> Result<Documents, Mistakes> {
    let mut mistakes = Mistakes::default();
    let resources: Vec<Resource> = files.into_iter().flat_map(|file| resource::read(file, &mut mistakes)).collect();
    let documents = assemble::assemble(&resources, &mut mistakes);
    mistakes.0.sort();
    if mistakes.0.is_empty() { Ok(documents) } else { Err(mistakes) }
}
