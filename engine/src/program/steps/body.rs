//! `setBody`, and the trees of templates that it shares with other steps.

mod form;
mod tree;

pub use form::file_content;
use minijinja::value::ValueKind;
use serde_json::Value as Json;
pub use tree::Tree;

use super::{Pure, attach};
use crate::{
    failure::Failure,
    program::{
        Compiler, Escape, Exchange, Template,
        data::{self, json, xml},
    },
    spec,
};

pub enum SetBody {
    Json(Tree),
    /// JSON written out as text, in which blocks decide where commas and brackets go.
    JsonWithTags(Template),
    /// XML in which blocks decide how many root elements there are.
    XmlInBlock(Template),
    Text(Template),
    Form(form::SetForm),
    /// `${ response.body }` alone: the answer's bytes, content type and encoding, whatever they are.
    Answer,
    /// With its name.
    Attachment(Template),
}

impl SetBody {
    pub fn compile(spec: &spec::SetBody, compiler: &mut Compiler<'_>) -> Self {
        if let Some(name) = &spec.attachment {
            return Self::Attachment(compiler.template("setBody.attachment", name, Escape::Plain));
        }
        if let Some(fields) = &spec.form {
            return Self::Form(form::SetForm::compile(fields, compiler));
        }
        if let Some(xml) = &spec.xml {
            let template = compiler.template("setBody.xml", xml.trim(), Escape::Xml);
            let flaw = |sample: String| uppsala::parse(sample.trim()).err().filter(|_| !sample.trim().is_empty());
            if template.lone_expression().is_some_and(|whole| whole.last_filter() != Some("safe")) {
                compiler.problem("setBody.xml", "a value is escaped here; for a value that is XML, add | safe");
            } else if !xml.contains("safe")
                && let Some(error) = template.samples("x").find_map(flaw)
            {
                compiler.problem("setBody.xml", format!("is not well-formed XML: {error}"));
            }
            return if template.has_outer_block() { Self::XmlInBlock(template) } else { Self::Text(template) };
        }
        match (&spec.json, &spec.text) {
            // JSON written out as text, rather than as YAML.
            (Some(spec::Tree(Json::String(text))), _) if text.trim_start().starts_with(['{', '[']) => {
                let template = compiler.template("setBody.json", text, Escape::Json);
                if template.has_tags() { Self::JsonWithTags(template) } else { Self::Text(template) }
            }
            (Some(tree), _) => {
                let tree = Tree::compile("setBody.json", &tree.0, compiler);
                if tree.may_be_absent() {
                    compiler.problem("setBody.json", "needs $else, or a when on the step: a body cannot be left out");
                }
                Self::Json(tree)
            }
            (None, text) => {
                match compiler.template("setBody.text", text.as_deref().unwrap_or_default(), Escape::Body) {
                    text if text.lone_expression().is_some_and(|whole| whole.source() == "response.body") => {
                        Self::Answer
                    }
                    template if writes_form(&template, &compiler.plan.flow) => {
                        let text = text.as_deref().unwrap_or_default().trim_end();
                        Self::Text(compiler.template("setBody.text", text, Escape::Form))
                    }
                    text => Self::Text(text),
                }
            }
        }
    }
}

fn writes_form(template: &Template, flow: &spec::FlowSpec) -> bool {
    let is_form = |sample: String| match sample.trim_end() {
        // A block has put an & before or after its pairs, so there may be more of them.
        ends if template.has_tags() && (ends.starts_with('&') || ends.ends_with('&')) => {
            form::is_written_as_form(&[ends.trim_matches('&'); 2].join("&"), flow)
        }
        whole => form::is_written_as_form(whole, flow),
    };
    template.constant().is_none() && template.samples("x").any(is_form)
}

impl Pure for SetBody {
    fn apply(&self, exchange: &mut Exchange) -> Result<(), Failure> {
        match self {
            Self::Json(tree) => exchange.set_body(json::to_string(&tree.value(exchange)?), data::JSON_TYPE),
            Self::JsonWithTags(template) => {
                let text = template.render(exchange)?.into_owned();
                if !json::is_valid(&text) {
                    let hint = "between items, write {% if not loop.last %},{% endif %}";
                    return Err(Failure::permanent(format!("setBody.json gives no valid JSON; {hint}")));
                }
                exchange.set_body(text, data::JSON_TYPE);
            }
            Self::XmlInBlock(template) => {
                exchange.set_body(template.render(exchange)?.into_owned(), data::XML_TYPE);
                if let Err(cause) = exchange.content().tree() {
                    let hint = "XML has one root element, so put blocks inside it";
                    return Err(Failure::permanent(format!("the result of setBody.xml {cause}; {hint}")));
                }
            }
            Self::Text(template) if template.escape() == Escape::Plain => match template.value(exchange)? {
                value if value.kind() == ValueKind::Bytes => {
                    exchange.set_body(value.as_bytes().unwrap_or_default().to_vec(), "application/octet-stream");
                }
                value if matches!(value.kind(), ValueKind::Map | ValueKind::Seq) || xml::single(&value).is_err() => {
                    exchange.set_body(json::to_string(&value), data::JSON_TYPE);
                }
                value => {
                    let text = data::text(&value).into_owned();
                    exchange.set_body(xml::declared_as_utf8(&text).unwrap_or(text), data::TEXT_TYPE);
                }
            },
            Self::Text(template) => {
                let content_type = match template.escape() {
                    Escape::Json => data::JSON_TYPE,
                    Escape::Form => data::form::FORM_TYPE,
                    _ => data::XML_TYPE,
                };
                exchange.set_body(template.render(exchange)?.into_owned(), content_type);
            }
            Self::Form(form) => form.apply(exchange)?,
            Self::Attachment(name) => attach::move_to_body(name, exchange)?,
            Self::Answer => {
                let attached = exchange.answer.as_ref().map(|answer| answer.attachments.clone()).unwrap_or_default();
                if !attached.files().is_empty() {
                    exchange.attachments.set(attached.files().to_vec())?;
                }
                let answer = exchange.response().cloned();
                let answer = answer.ok_or_else(|| Failure::permanent("response is undefined: no call came before"))?;
                let content_type = answer.message.header_text("Content-Type").unwrap_or_default();
                exchange.set_body(answer.message.body(), &content_type);
                if let Some(encoding) = answer.message.header_text("Content-Encoding") {
                    exchange.set_header("Content-Encoding", &encoding.into())?;
                }
            }
        }
        Ok(())
    }
}
