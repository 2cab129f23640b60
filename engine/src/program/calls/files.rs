//! The `sftp` and `ftp` steps.

use std::sync::Arc;

use url::Url;

use crate::{
    failure::Failure,
    program::{
        Compiler, Exchange, StepContext,
        calls::{Request, Targets},
        data,
        key::Key,
    },
    spec::FileStep,
};

/// In bytes, on most file systems.
const LONGEST_NAME: usize = 255;

pub struct UploadCall {
    target: Arc<str>,
    name: Key,
    /// The subfolders that the author wrote. A value may add none.
    depth: usize,
}

impl UploadCall {
    pub fn compile(action: &str, spec: &FileStep, compiler: &mut Compiler<'_>) -> Self {
        let field = format!("{action}.fileName");
        let name = Key::compile(&field, &spec.file_name, compiler);
        let sample = name.template.sample("x");
        let depth = sample.matches('/').count();
        // A template that did not compile is empty, and has been reported.
        if let Some(flaw) = flaw(&sample, depth).filter(|_| !sample.is_empty() || spec.file_name.is_empty()) {
            compiler.problem(&field, flaw);
        }
        let target = Url::parse(&spec.url).map(|url| url.authority().into()).unwrap_or_default();
        Self { target, name, depth }
    }

    pub async fn run(&self, exchange: &Exchange, context: &StepContext<'_, impl Targets>) -> Result<(), Failure> {
        exchange.attachments.refuse("a file")?;
        let name = self.name.render(exchange)?;
        if let Some(flaw) = flaw(&name, self.depth) {
            return Err(Failure::permanent(format!("the file's name {flaw}")));
        }
        let unpacked = data::unpacked_file(&exchange.message, &name)?;
        let message = unpacked.as_ref().unwrap_or(&exchange.message);
        context.call(&self.target, Request::Upload { name: &name, message }).await.map(drop)
    }
}

fn flaw(name: &str, depth: usize) -> Option<&'static str> {
    let any_part = |is_bad: fn(&str) -> bool| name.split('/').any(is_bad);
    if name.matches('/').count() != depth {
        Some("has a value with a / in it, which would leave its folder")
    } else if name.contains(|letter: char| letter == '\\' || letter.is_control()) {
        Some("has a backslash or a control character")
    // Windows drops dots and spaces at the end of a name.
    } else if any_part(|part| part.trim_matches(['.', ' ']).is_empty()) {
        Some("has a part that is empty, . or .., which would leave its folder")
    } else if any_part(|part| part.len() > LONGEST_NAME) {
        Some("is longer than 255 bytes")
    } else {
        None
    }
}
