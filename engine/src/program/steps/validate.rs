//! `validate`, against a JSON Schema or an XML Schema.

use jsonschema::{Validator, error::ValidationErrorKind};
use serde_json::Value as Json;

use super::Pure;
use crate::{
    failure::Failure,
    program::{
        Compiler, Exchange,
        data::{xsd, yaml::parse_yaml},
    },
    spec::{ValidateStep, Xsd},
    work::{footprint, reserve},
};

#[derive(Default)]
pub enum Validate {
    Json(Validator),
    Xml(Box<xsd::Schema>),
    /// In a flow that is checked without its ConfigMaps, and so never runs.
    #[default]
    Unread,
}

impl Validate {
    pub fn compile(spec: &ValidateStep, compiler: &mut Compiler<'_>) -> Self {
        if let Some(xsd) = &spec.xsd {
            if spec.key.is_some() {
                compiler.problem("validate.key", "belongs inside xsd, beside its configMap");
            }
            return Self::xml(xsd, compiler).unwrap_or_default();
        }
        let stored = compiler.config_map("validate", spec.config_map.as_deref(), spec.key.as_deref());
        let (field, schema) = match (&spec.schema, stored) {
            (Some(schema), _) => ("validate.schema", Ok(Json::from_iter(schema.0.clone()))),
            (None, Some(text)) => ("validate.configMap", parse_yaml(&text)),
            (None, None) => return Self::Unread,
        };
        let build = |schema: Json| {
            let built = jsonschema::options().should_validate_formats(true).build(&schema);
            built.map(Self::Json).map_err(|error| format!("is not a usable JSON Schema: {error}"))
        };
        compiler.or_note(field, schema.and_then(build))
    }

    fn xml(spec: &Xsd, compiler: &mut Compiler<'_>) -> Option<Self> {
        let imports = compiler.config_map_files("validate.xsd.imports", &spec.imports, &[".xsd"]);
        let stored = compiler.config_map("validate.xsd", spec.config_map.as_deref(), spec.key.as_deref());
        let schema = xsd::Schema::compile(stored.as_ref().or(spec.source.as_ref())?, &imports?);
        Some(compiler.or_note("validate.xsd", schema.map(Box::new).map(Self::Xml)))
    }
}

impl Pure for Validate {
    fn apply(&self, exchange: &mut Exchange) -> Result<(), Failure> {
        let failed = |cause: String| Failure::permanent(format!("the body {cause}"));
        let content = exchange.content();
        let validator = match self {
            Self::Json(validator) => validator,
            Self::Xml(schema) => return content.text().and_then(|text| schema.validate(text)).map_err(failed),
            Self::Unread => return Err(Failure::ordinary("the schema's ConfigMap was not read")),
        };
        let text = content.json().and_then(|_| content.text()).map_err(failed)?;
        let _room = reserve(footprint::json_tree(text)).map_err(failed)?;
        let body: Json = serde_json::from_str(text)
            .map_err(|error| failed(format!("has a value that cannot be validated, in line {}", error.line())))?;
        let Err(error) = validator.validate(&body) else { return Ok(()) };
        // Only the schema is quoted: even the body's keys are its content.
        let rule = error.schema_path();
        Err(failed(match error.kind() {
            ValidationErrorKind::Required { property } => {
                format!("lacks {property}, which the schema requires at {rule}")
            }
            _ => format!("breaks the schema's rule {rule}"),
        }))
    }
}
