//! One document of a file, if it is of a kind that Weir reads.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{API_VERSION, Key, Mistake, Mistakes, files::File, tables};
use crate::{
    problem::{Problem, unknown},
    program::data::yaml::{self, Node},
    validate::Shape,
};

const KINDS: [&str; 4] = ["IntegrationFlow", "MessageBroker", "RetryPolicy", "FlowTest"];
const FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

pub struct Resource {
    pub kind: String,
    pub key: Key,
    file: String,
    node: Node,
    json: Value,
}

pub fn read(file: File, mistakes: &mut Mistakes) -> Vec<Resource> {
    let mut fail = |line, cause| {
        mistakes.0.push(Mistake { file: file.name.clone(), line, cause });
        Vec::new()
    };
    let (text, _, malformed) = match &file.bytes {
        Ok(bytes) => encoding_rs::UTF_8.decode(bytes),
        Err(error) => return fail(None, format!("cannot be read: {error}")),
    };
    let parsed = match text.lines().position(|line| malformed && line.contains(char::REPLACEMENT_CHARACTER)) {
        Some(index) => Err((index as u64 + 1, "is not UTF-8; save the file in that encoding".to_owned())),
        None => yaml::documents(&text),
    };
    let mut pending = match parsed {
        Ok(documents) => documents,
        // Helm templates and the like.
        Err(_) if file.found && !text.contains(API_VERSION) => return Vec::new(),
        Err((line, cause)) => return fail(Some(line), cause),
    };
    pending.reverse();
    let mut resources = Vec::new();
    while let Some(mut node) = pending.pop() {
        let mut json = node.to_json();
        if json["kind"] == "FlowTest" {
            node.quote_json_fields(&text);
            json = node.to_json();
        }
        let misread = if json["kind"] == "IntegrationFlow" { tables::misread(&node, &text) } else { Vec::new() };
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let kind = text(&json["kind"]).unwrap_or_default();
        if kind == "List" {
            pending.extend(node.into_items().into_iter().rev());
            continue;
        }
        let namespace = text(&json["metadata"]["namespace"]).unwrap_or_else(|| "default".to_owned());
        let key = (namespace, text(&json["metadata"]["name"]).unwrap_or_default());
        let resource = Resource { kind, key, file: file.name.clone(), node, json };
        match resource.is_wanted() {
            Ok(false) => {}
            Ok(true) => {
                mistakes.note(&resource, misread);
                resources.push(resource);
            }
            Err(problem) => mistakes.note(&resource, [problem]),
        }
    }
    resources
}

impl Resource {
    fn is_wanted(&self) -> Result<bool, Problem> {
        let version = self.json["apiVersion"].as_str().unwrap_or_default();
        let (kind, name) = (self.kind.as_str(), &self.key.1);
        if ["Secret", "ConfigMap"].contains(&kind) {
            return Ok(["v1", ""].contains(&version) && self.json["sops"].is_null());
        }
        let group = version.split_once('/').map_or("", |(group, _)| group).to_lowercase();
        let nearly_ours = group.is_empty() || strsim::damerau_levenshtein(&group, "weir.dev") <= 2;
        if group != "weir.dev" && !(nearly_ours && KINDS.contains(&kind)) {
            return Ok(false);
        }
        let stray = self.json.as_object().into_iter().flatten().find(|(field, _)| !FIELDS.contains(&field.as_str()));
        let is_name = name.len() <= 253
            && name.split('.').all(|label| !label.is_empty() && label.trim_matches('-') == label)
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'));
        Err(match stray {
            Some((field, _)) => Problem::new(field, unknown("field", field, FIELDS)),
            None if version != API_VERSION => Problem::new("apiVersion", format!("must be {API_VERSION}")),
            None if !KINDS.contains(&kind) => Problem::new("kind", unknown("kind", kind, KINDS)),
            None if name.is_empty() => Problem::new("metadata.name", "is required, and must be text"),
            None if !is_name => Problem::new("metadata.name", "may hold only lower-case letters, digits, - and ."),
            None => return Ok(true),
        })
    }

    pub fn spec<T: DeserializeOwned>(&self, shape: &mut Shape) -> Result<T, Vec<Problem>> {
        let mut spec = Some(self.json["spec"].clone()).filter(|spec| !spec.is_null()).unwrap_or(json!({}));
        let problems = shape.check(&mut spec);
        if !problems.is_empty() {
            return Err(problems);
        }
        serde_path_to_error::deserialize(spec)
            .map_err(|error| vec![Problem::new(format!("spec.{}", error.path()), error.inner().to_string())])
    }

    /// A Secret's or ConfigMap's keys.
    pub fn data(&self) -> Result<BTreeMap<String, Vec<u8>>, Problem> {
        let (encoded, plain) = if self.kind == "Secret" { ("data", "stringData") } else { ("binaryData", "data") };
        let mut data = BTreeMap::new();
        for field in [encoded, plain] {
            for (key, value) in self.json[field].as_object().into_iter().flatten() {
                let problem = |cause: &str| Problem::new(format!("{field}.{key}"), cause);
                let text = value.as_str().ok_or_else(|| problem("must be text; put it in quotes"))?;
                let bytes =
                    if field == plain { Ok(text.into()) } else { BASE64_STANDARD.decode(text.replace('\n', "")) };
                data.insert(
                    key.clone(),
                    bytes.map_err(|_| problem(&format!("is not base64; plain text goes in {plain}")))?,
                );
            }
        }
        Ok(data)
    }

    pub fn mistake(&self, problem: &Problem) -> Mistake {
        let line = [&problem.field, "kind", "apiVersion"].into_iter().find_map(|field| self.node.line_of(field));
        Mistake { file: self.file.clone(), line, cause: problem.to_string() }
    }

    pub fn place(&self, field: &str) -> String {
        format!("{}:{}", self.file, self.node.line_of(field).unwrap_or(1))
    }
}
