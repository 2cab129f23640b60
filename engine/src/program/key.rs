//! Text that tells one message from another: an idempotency key, an entry's ID, a record's key, a file's name.

use std::borrow::Cow;

use minijinja::{Value, value::ValueKind};

use crate::{
    failure::Failure,
    program::{Compiler, Escape, Exchange, Template},
};

/// Fails where messages that lack a value would all get the same text.
pub struct Key {
    field: String,
    pub template: Template,
    /// The texts that are left if every value is empty. There are none if it holds no value, or names a default.
    bare: Vec<String>,
}

impl Key {
    pub fn compile(field: &str, text: &str, compiler: &mut Compiler<'_>) -> Self {
        let template = compiler.template(field, text, Escape::Key);
        let may_be_bare = template.constant().is_some() || text.replace(' ', "").contains("|default(");
        // Blocks may tell messages apart with no value at all.
        let with_values = template.samples("").zip(template.samples("x")).filter(|(bare, filled)| bare != filled);
        let bare = with_values.map(|(bare, _)| bare).chain(template.has_tags().then(String::new));
        let bare = bare.filter(|_| !may_be_bare).collect();
        Self { field: field.to_owned(), bare, template }
    }

    pub fn render(&self, exchange: &Exchange) -> Result<Cow<'_, str>, Failure> {
        let text = self.template.render_key(exchange)?;
        // Fixed-width exports fill an empty field with spaces.
        if self.bare.iter().any(|bare| visible(bare).eq(visible(&text))) {
            let field = &self.field;
            return Err(Failure::permanent(format!(
                "every value in {field} is empty, so other messages would share it"
            )));
        }
        Ok(text)
    }

    /// The binary data that is the whole key, which as text would be base64.
    pub fn binary(&self, exchange: &Exchange) -> Result<Option<Vec<u8>>, Failure> {
        let lone = self.template.lone_expression().map(|expression| expression.value(exchange)).transpose()?;
        Ok(lone.as_ref().filter(|value| value.kind() == ValueKind::Bytes).and_then(Value::as_bytes).map(Vec::from))
    }
}

fn visible(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|letter| *letter != ' ')
}
