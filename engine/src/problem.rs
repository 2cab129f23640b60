//! Mistakes in what users write.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The path from the resource's root: `spec.steps[0].http.url`.
    pub field: String,
    pub cause: String,
}

impl Problem {
    pub fn new(field: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { field: field.into(), cause: cause.into() }
    }

    /// Gives a problem of the flow `name` the path that it has in a flow that calls it: `spec.errors/steps[0]`.
    pub fn move_into_linked(&mut self, name: &str) {
        let field = self.field.trim_start_matches("spec.");
        self.field = format!("spec.{name}/{}", field.strip_prefix(&format!("processes.{name}/")).unwrap_or(field));
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.field, self.cause)
    }
}

/// Problems whose paths start inside the object at `parent`, with their paths from there.
pub fn within(parent: &str, problems: impl IntoIterator<Item = Problem>) -> impl Iterator<Item = Problem> {
    problems.into_iter().map(move |Problem { field, cause }| Problem { field: format!("{parent}.{field}"), cause })
}

/// The problems among `(mistaken, field, cause)`.
pub fn found<const N: usize>(checks: [(bool, &str, &str); N]) -> impl Iterator<Item = Problem> {
    checks.into_iter().filter(|(mistaken, ..)| *mistaken).map(|(_, field, cause)| Problem::new(field, cause))
}

pub const FILE_NAME_RULE: &str = "may hold only letters, digits, -, _ and ., and may not be . or begin with ..";

/// A worker reads Secrets and ConfigMaps as files, so a name or key must not lead to another one's.
pub fn is_file_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    !matches!(name, "" | ".") && !name.starts_with("..") && name.bytes().all(is_allowed)
}

/// `there is no filter uper; did you mean upper?`
pub fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let distance = |other: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
    let nearest = known.iter().min_by_key(|other| distance(other));
    match nearest.filter(|other| distance(other) <= (name.len() / 3).max(1)) {
        Some(nearest) => format!("there is no {kind} {name}; did you mean {nearest}?"),
        None if (1..=25).contains(&known.len()) => {
            format!("there is no {kind} {name}; choose from {}", known.join(", "))
        }
        None => format!("there is no {kind} {name}"),
    }
}
