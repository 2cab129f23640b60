//! Finds the fields in which a ConfigMap decides the server that a Secret is sent to.

use std::cell::LazyCell;

use serde_json::{Map, Value as Json};

use super::{NAMED, NOT_TEXT, TEMPLATES, Walk};
use crate::{
    plan::Plan,
    program::{Compiler, expression::Scope},
    spec::FlowSpec,
    text::is_computed,
};

/// Beside a login or below it, these say which server gets it. `host` is the HTTP header.
const SERVER_FIELDS: &[&str] = &["url", "tokenUrl", "fetchUrl", "allowedHosts", "knownHosts", "locationId", "host"];
/// A URL's host ends at its third slash, and expressions before that may hold more.
const MOST_SLASHES: usize = 16;

impl Compiler<'_> {
    /// The path and text of each field that names another server for a login with the ConfigMaps of `plan` than with
    /// those of `trusted`.
    pub fn redirected_logins(flow: &FlowSpec, plan: &Plan, trusted: &Plan) -> Vec<(String, String)> {
        let spec = serde_json::to_value(flow).expect("a flow's maps have text keys");
        let mut fields = Vec::new();
        server_fields(&spec, "", "spec", false, &mut fields);
        let scopes = [plan, trusted].map(|plan| LazyCell::new(move || Scope::of(flow, plan).0));
        let fill = |scope: &Scope, text: &str| {
            let walk = Walk { scope: &|| scope, problems: Vec::new(), has_filled: false };
            walk.text(text, false).ok().map(|filled| filled.unwrap_or_else(|| text.to_owned()))
        };
        fields.retain(|(path, text)| {
            // A field that cannot be filled is reported when the plan is.
            let Some(actual) = fill(&scopes[0], text) else { return false };
            let whole = fill(&scopes[1], text);
            if whole.as_ref() == Some(&actual) || path.ends_with(".fetchUrl") && is_path(&actual) {
                return false;
            }
            // The path may need a parameter that only the ConfigMap has, so the URL's beginnings are tried too.
            let slashes = text.match_indices(['/', '?']).take(MOST_SLASHES);
            let mut known = whole.into_iter().chain(slashes.filter_map(|(at, _)| fill(&scopes[1], &text[..=at])));
            server(&actual).is_none_or(|actual| !known.any(|known| server(&known) == Some(actual)))
        });
        fields
    }
}

/// Collects those that hold `${ }`, with their paths.
fn server_fields(value: &Json, field: &str, path: &str, has_login: bool, found: &mut Vec<(String, String)>) {
    match value {
        Json::String(text) if has_login && SERVER_FIELDS.contains(&field) && is_computed(text) => {
            found.push((path.to_owned(), text.clone()));
        }
        Json::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                server_fields(item, field, &format!("{path}[{index}]"), has_login, found);
            }
        }
        Json::Object(fields) => {
            let is_named = NAMED.contains(&field);
            let has_login = has_login || !is_named && fields.contains_key("url") && names_login(fields);
            for (name, inner) in fields {
                let known = match is_named {
                    true if field == "headers" && name.eq_ignore_ascii_case("host") => "host",
                    true => "",
                    false => name.as_str(),
                };
                if !TEMPLATES.contains(&known) && !NOT_TEXT.contains(&known) {
                    server_fields(inner, known, &format!("{path}.{name}"), has_login, found);
                }
            }
        }
        _ => {}
    }
}

/// A proxy's login goes to the proxy's own `url`, and a CA is sent nowhere.
fn names_login(fields: &Map<String, Json>) -> bool {
    fields.iter().any(|(name, inner)| {
        let is_own = name != "proxy" && !NAMED.contains(&name.as_str());
        name == "secretName" || is_own && inner.as_object().is_some_and(names_login)
    })
}

/// The scheme, host and port, if a path or a query follows them, so that no more text could extend them.
fn server(url: &str) -> Option<&str> {
    let (scheme, rest) = url.split_once("://")?;
    let length = rest.find(['/', '?']).filter(|length| *length > 0)?;
    Some(&url[..scheme.len() + "://".len() + length])
}

/// A path on the step's own host. After a second slash, another host would follow.
fn is_path(url: &str) -> bool {
    url.strip_prefix('/').is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_alphanumeric()))
}
