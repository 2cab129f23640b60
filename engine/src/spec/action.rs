//! The actions that work on the message itself.

mod control;
mod packing;
mod state;

use std::{borrow::Cow, collections::BTreeMap};

pub use control::*;
pub use packing::*;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use state::*;

use super::{ConfigMapFiles, Duration, Xsd, schema::exactly_one};

/// Any YAML.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tree(pub Value);

/// Any YAML by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Values(pub BTreeMap<String, Value>);

impl JsonSchema for Tree {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Tree".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}

impl JsonSchema for Values {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Values".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

// CEL cannot see a field that has no type, so this choice is a oneOf.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("oneOf" = [{"required": ["text"]}, {"required": ["xml"]}, {"required": ["json"]}, {"required": ["form"]}, {"required": ["attachment"]}]))]
pub struct SetBody {
    /// Text with ${ }.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// XML with ${ }.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub xml: Option<String>,
    /// YAML that becomes JSON. A value that is one ${ } keeps its type. $each repeats, and $if chooses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub json: Option<Tree>,
    /// A form's fields. A file is {filename, contentType, content}.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub form: Option<Values>,
    /// The name of an attachment, with ${ }. It becomes the body, and is no longer an attachment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attachment: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ConvertStep {
    /// What the body is.
    pub from: Format,
    /// What it becomes.
    pub to: Format,
    /// How CSV is read or written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub csv: Option<Csv>,
    /// The root element of XML. Default: the JSON's only key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,
    /// XML elements, by name or path, that become a list even if single.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lists: Vec<String>,
    /// Name XML elements with the prefixes of the flow's namespaces.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep_prefixes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Xml,
    Csv,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Csv {
    /// Default: a comma, semicolon, tab or bar, whichever alone fits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<String>,
    /// Whether the first row names the columns. Default true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<bool>,
    /// Such as windows-1252. Default: the message's, or UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charset: Option<String>,
    /// Lines above the table, such as a title.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_lines: Option<u32>,
    /// The columns that must be there, or are written, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// Default escape: a formula is written with a leading '.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub formulas: Option<Formulas>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Formulas {
    Escape,
    Keep,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = exactly_one(&["key"]))]
pub struct ValidateStep {
    /// The JSON Schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<Values>,
    /// An XML Schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub xsd: Option<Xsd>,
    /// A ConfigMap that holds the JSON Schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<String>,
    /// The ConfigMap's key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = exactly_one(&["key", "modules", "timeout"]))]
pub struct ScriptStep {
    /// The code. It changes message, or defines processData(message).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// A ConfigMap that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<String>,
    /// The ConfigMap's key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The files that require() can load.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub modules: Vec<ConfigMapFiles>,
    /// The time for one message. Default 5s, at most 30s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Route {
    /// An expression. Left out: always.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// The process to run.
    pub call: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = exactly_one(&["call", "parallel", "size", "gather"]))]
pub struct SplitStep {
    /// An expression that gives a list, or xpath(); or attachments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub over: Option<String>,
    /// The body is CSV; each row becomes a JSON object of strings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub csv: Option<Csv>,
    /// The body is a zip; each file becomes a part, with the headers FileName and FilePath.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zip: Option<SplitZip>,
    /// The process to run for each part.
    pub call: String,
    /// How many parts run at once. Default 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 64))]
    pub parallel: Option<u32>,
    /// Make each part a list of up to this many items.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100_000))]
    pub size: Option<u32>,
    /// Make the parts' results the body, in their order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gather: Option<Gather>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LogStep {
    /// Text with ${ }.
    pub message: String,
    /// Default info.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub level: Option<LogLevel>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Debug,
    Info,
    Warning,
    Error,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FailStep {
    /// The error, with ${ }. It shows in the status and the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Do not retry.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub permanent: bool,
}
