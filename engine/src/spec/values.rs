//! Parameters, value maps, and the files that steps take from ConfigMaps.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Csv, Values, schema::exactly_one};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Parameters {
    /// Values by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<Values>,
    /// A ConfigMap whose keys are parameters. It wins over values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<String>,
}

// A oneOf costs nothing of the budget for CEL rules, which a map of any size would use up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("oneOf" = [{"required": ["values"]}, {"required": ["configMap"]}]))]
pub struct ValueMap {
    /// The table: values by key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<Values>,
    /// A ConfigMap that holds it. With no key, its own keys are the table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<String>,
    /// The ConfigMap's key: CSV if it ends in .csv or .tsv, and else YAML or JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The CSV column of the keys. Default: the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The CSV column of the values. Default: the other of two, or else the whole row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// How the CSV is read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub csv: Option<Csv>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ConfigMapFiles {
    /// The ConfigMap.
    pub config_map: String,
    /// One of its keys. Default: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = exactly_one(&["key", "imports"]))]
pub struct Xsd {
    /// The schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// A ConfigMap that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<String>,
    /// The ConfigMap's key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The schemas that it may include or import, by file name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub imports: Vec<ConfigMapFiles>,
}
