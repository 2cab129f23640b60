//! `setAttachments`, `removeAttachments` and `setBody.attachment`.

use super::{Pure, body::file_content};
use crate::{
    failure::Failure,
    program::{Compiler, Escape, Exchange, Template, data::file::NamedFile},
    spec::SetAttachment,
    text::fits_pattern,
};

pub struct Set(Vec<Attachment>);

struct Attachment {
    name: Template,
    content: Template,
    content_type: Option<Template>,
}

impl Set {
    pub fn compile(spec: &[SetAttachment], compiler: &mut Compiler<'_>) -> Self {
        let compile = |(index, spec): (usize, &SetAttachment)| {
            let mut template = |field, text: &str, escape| {
                compiler.template(&format!("setAttachments[{index}].{field}"), text, escape)
            };
            Attachment {
                name: template("name", &spec.name, Escape::Plain),
                content: template("content", spec.content.as_deref().unwrap_or("${ body }"), Escape::Body),
                content_type: spec.content_type.as_ref().map(|text| template("contentType", text, Escape::Plain)),
            }
        };
        Self(spec.iter().enumerate().map(compile).collect())
    }
}

impl Pure for Set {
    fn apply(&self, exchange: &mut Exchange) -> Result<(), Failure> {
        let mut files = Vec::new();
        for Attachment { name, content, content_type } in &self.0 {
            let (content, implied) = file_content(content, exchange)?;
            let content_type = content_type.as_ref().map(|it| it.render(exchange).map(String::from)).transpose()?;
            files.push(NamedFile::new(name.render(exchange)?.into_owned(), content_type.or(implied), content));
        }
        exchange.attachments.set(files)
    }
}

pub struct Remove(pub Vec<String>);

impl Pure for Remove {
    fn apply(&self, exchange: &mut Exchange) -> Result<(), Failure> {
        exchange.attachments.remove(|name| self.0.iter().any(|pattern| fits_pattern(pattern, name)));
        Ok(())
    }
}

/// The attachment of this name becomes the body, and is no longer an attachment.
pub fn move_to_body(name: &Template, exchange: &mut Exchange) -> Result<(), Failure> {
    let file = exchange.attachments.get(&name.render(exchange)?).cloned();
    let file = file.ok_or_else(|| Failure::permanent("there is no attachment of the name in setBody.attachment"))?;
    exchange.attachments.remove(|name| name == file.name);
    exchange.set_body(file.content, &file.content_type);
    Ok(())
}
