//! `setBody.form`.

use bytes::Bytes;
use minijinja::Value;
use serde_json::Value as Json;

use super::{Pure, Tree};
use crate::{
    failure::Failure,
    problem::unknown,
    program::{
        Compiler, Escape, Exchange, Template,
        data::{
            self,
            form::{self, FORM_TYPE, File},
        },
        steps::of_body,
    },
    spec::{Action, FlowSpec, Values},
};

pub struct SetForm(Vec<(Template, Field)>);

enum Field {
    Value(Tree),
    File { filename: Option<Template>, content_type: Option<Template>, content: Template },
}

impl SetForm {
    pub fn compile(spec: &Values, compiler: &mut Compiler<'_>) -> Self {
        let mut fields = Vec::new();
        for (name, value) in &spec.0 {
            let path = format!("setBody.form.{name}");
            let name = compiler.template(&path, name, Escape::Plain);
            fields.push((name, Field::compile(&path, value, compiler)));
        }
        Self(fields)
    }
}

impl Field {
    fn compile(path: &str, value: &Json, compiler: &mut Compiler<'_>) -> Self {
        let Some(file) = value.as_object().filter(|it| it.contains_key("content") || it.contains_key("filename"))
        else {
            return Self::Value(Tree::compile(path, value, compiler));
        };
        for (key, value) in file {
            if !File::FIELDS.contains(&key.as_str()) {
                compiler.problem(&format!("{path}.{key}"), unknown("field", key, File::FIELDS));
            } else if !value.is_string() {
                compiler.problem(&format!("{path}.{key}"), "must be text");
            }
        }
        if !file.contains_key("content") {
            compiler.problem(path, "a file needs content, such as ${ body }");
        }
        let [filename, content_type, content] = File::FIELDS.map(|key| {
            let escape = if key == "content" { Escape::Body } else { Escape::Plain };
            Some(compiler.template(&format!("{path}.{key}"), file.get(key)?.as_str()?, escape))
        });
        Self::File { filename, content_type, content: content.unwrap_or_default() }
    }

    fn value(&self, exchange: &Exchange) -> Result<Option<Value>, Failure> {
        let (filename, content_type, content) = match self {
            Self::Value(tree) => return tree.optional(exchange),
            Self::File { filename, content_type, content } => (filename, content_type, content),
        };
        let render =
            |text: &Option<Template>| text.as_ref().map(|it| it.render(exchange).map(String::from)).transpose();
        let (content, implied) = file_content(content, exchange)?;
        let content_type = render(content_type)?.or(implied);
        Ok(Some(Value::from_object(File { filename: render(filename)?, content_type, content })))
    }
}

/// A file's bytes, which need not be text, and their content type if they are a whole body.
pub fn file_content(content: &Template, exchange: &Exchange) -> Result<(Bytes, Option<String>), Failure> {
    let whole = match content.lone_expression().map(|whole| whole.source()) {
        Some("body") => Some(&exchange.message),
        Some("response.body") => exchange.response().map(|answer| &answer.message),
        _ => None,
    };
    if let Some(message) = whole {
        return Ok((data::unpacked(message).map_err(of_body)?, message.header_text("Content-Type")));
    }
    let value = content.value(exchange)?;
    Ok((value.as_bytes().map_or_else(|| data::text(&value).into_owned().into(), Bytes::copy_from_slice), None))
}

impl Pure for SetForm {
    fn apply(&self, exchange: &mut Exchange) -> Result<(), Failure> {
        let mut fields = Vec::new();
        for (name, field) in &self.0 {
            if let Some(value) = field.value(exchange)? {
                fields.push((name.render(exchange)?.into_owned(), value));
            }
        }
        let (body, content_type) = form::write(fields);
        exchange.set_body(body, &content_type);
        Ok(())
    }
}

/// Whether `setBody.text` with this sample is a form. One pair, as in `id=7`, is one only in a flow that sends forms.
pub fn is_written_as_form(sample: &str, flow: &FlowSpec) -> bool {
    let names_type = |text: &str| data::multipart::is_type(text, FORM_TYPE);
    let sends_forms = || {
        flow.all_steps().any(|(_, step)| match &step.action {
            Action::Target(target) => target.body_headers().into_iter().flatten().any(|(_, value)| names_type(value)),
            Action::SetHeaders(set) => set.0.values().filter_map(Json::as_str).any(names_type),
            _ => false,
        })
    };
    let sample = sample.trim_end();
    form::is_url_encoded(sample) && sample.contains('&')
        || form::is_url_encoded(&sample.replace(' ', "+")) && sends_forms()
}
