//! `setHeaders`, `setProperties` and `removeHeaders`.

use super::{Pure, body::Tree};
use crate::{
    failure::Failure,
    message::Message,
    program::{Compiler, Exchange},
    spec::Values,
    text::{fits_stars, is_computed},
};

pub struct Set {
    values: Vec<(String, Tree)>,
    are_headers: bool,
}

impl Set {
    pub fn headers(values: &Values, compiler: &mut Compiler<'_>) -> Self {
        for (name, value) in &values.0 {
            let constant = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            // 1 fits every field that can be set at all.
            let sample =
                if is_computed(&constant) || value.is_null() || value.get("$if").is_some() { "1" } else { &constant };
            if let Err(error) = Message::default().set_header(name, sample) {
                compiler.problem(&format!("setHeaders.{name}"), error.to_string());
            }
        }
        Self { are_headers: true, ..Self::compile("setHeaders", values, compiler) }
    }

    pub fn properties(values: &Values, compiler: &mut Compiler<'_>) -> Self {
        Self::compile("setProperties", values, compiler)
    }

    fn compile(action: &str, values: &Values, compiler: &mut Compiler<'_>) -> Self {
        let compile =
            |(name, value): (&String, _)| (name.clone(), Tree::compile(&format!("{action}.{name}"), value, compiler));
        Self { values: values.0.iter().map(compile).collect(), are_headers: false }
    }
}

impl Pure for Set {
    fn apply(&self, exchange: &mut Exchange) -> Result<(), Failure> {
        // All are worked out before any is set, since a map has no order.
        let values = self.values.iter().map(|(_, tree)| tree.optional(exchange)).collect::<Result<Vec<_>, _>>()?;
        for ((name, _), value) in self.values.iter().zip(values) {
            let Some(value) = value else { continue };
            if self.are_headers {
                exchange.set_header(name, &value)?;
            } else {
                exchange.properties.insert(name.clone(), value);
            }
        }
        Ok(())
    }
}

pub struct Remove(Vec<String>);

impl Remove {
    pub fn compile(patterns: &[String]) -> Self {
        Self(patterns.iter().map(|pattern| pattern.to_ascii_lowercase()).collect())
    }
}

impl Pure for Remove {
    fn apply(&self, exchange: &mut Exchange) -> Result<(), Failure> {
        let message = exchange.headers_mut();
        for pattern in &self.0 {
            if !pattern.contains('*') {
                message.remove_header(pattern);
                continue;
            }
            let names: Vec<String> = message.application_headers().map(|(name, _)| name.to_ascii_lowercase()).collect();
            names.iter().filter(|name| fits_stars(pattern, name)).for_each(|name| message.remove_header(name));
        }
        Ok(())
    }
}
