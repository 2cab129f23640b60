//! The variables and functions of an expression, resolved when it is compiled.

use minijinja::{
    Value,
    machinery::ast::{Call, Expr},
};

use super::{
    Node, Subject, View,
    for_each::ROUND_FIELDS,
    parse::{Parsed, Parser, known},
};
use crate::problem::unknown;

const VARIABLES: [&str; 12] = [
    "body",
    "json",
    "xml",
    "form",
    "attachments",
    "header",
    "property",
    "response",
    "attempt",
    "error",
    "param",
    "flow",
];
const VIEWS: [(&str, View); 7] = [
    ("body", View::Body),
    ("json", View::Json),
    ("xml", View::Xml),
    ("form", View::Form),
    ("attachments", View::Attachments),
    ("header", View::Headers),
    ("status", View::Status),
];
const ERROR_FIELDS: [&str; 4] = ["step", "message", "kind", "part"];
#[rustfmt::skip]
const KEYWORDS: [&str; 15] = [
    "loop", "null", "none", "None", "true", "True", "false", "False", "and", "or", "not", "in", "is", "if", "else",
];

/// For a variable that a template declares.
pub fn check_variable_name(name: &str) -> Result<(), String> {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    match VARIABLES.contains(&name) || KEYWORDS.contains(&name) {
        true => Err(format!("{name} has a meaning already; give the variable another name")),
        false if is_word => Ok(()),
        false => Err(format!("{name:?} is no name for a variable; use letters, digits and _")),
    }
}

impl Parser<'_> {
    /// SAP's `header.X-Partner`, which would otherwise be a subtraction.
    pub(super) fn hyphenated(&mut self) -> Option<Parsed> {
        let (variable, name) = self.source.split_once('.')?;
        let is_word =
            |word: &str| word.starts_with(char::is_alphabetic) && word.chars().all(|c| c.is_alphanumeric() || c == '_');
        let is_name = name.contains('-') && name.split('-').all(is_word);
        (is_name && ["header", "property", "param"].contains(&variable)).then(|| {
            let of = Node::Named(variable.into(), self.variable(variable)?.into());
            self.member(of, Node::Constant(name.into()))
        })
    }

    pub(super) fn variable(&mut self, name: &str) -> Parsed {
        if let Some(position) = self.scope.locals.iter().rposition(|local| local == name) {
            self.reads.response |= self.scope.locals_read_response;
            return Ok(Node::Local(position));
        }
        self.reads.response |= name == "response";
        self.reads.parameters |= matches!(name, "param" | "flow");
        self.reads.message |= !matches!(name, "param" | "flow" | "null");
        Ok(match name {
            "param" => Node::Constant(self.scope.parameters.clone()),
            "flow" => Node::Constant(self.scope.flow.clone()),
            "attempt" => Node::Attempt,
            "property" => Node::Properties,
            "response" => Node::View(Subject::Response, View::Whole),
            "error" => Node::View(Subject::Error, View::Whole),
            "null" => Node::default(),
            "exception" => return Err("there is no variable exception; use error.message".to_owned()),
            _ => match VIEWS[..6].iter().find(|(known, _)| *known == name) {
                Some(&(_, view)) => {
                    self.reads.body |= view != View::Headers;
                    Node::View(Subject::Message, view)
                }
                None if self.source.contains(&format!("-{name}")) => {
                    return Err(format!("there is no variable {name}; write a name with a hyphen as header['X-Name']"));
                }
                None => {
                    let locals = self.scope.locals.iter().map(String::as_str);
                    return Err(unknown("variable", name, locals.chain(VARIABLES)));
                }
            },
        })
    }

    pub(super) fn member(&self, of: Node, key: Node) -> Parsed {
        let variable = if let Node::Named(name, _) = &of { &**name } else { "" };
        Ok(match (of.unnamed(), &key) {
            (Node::Properties, _) => Node::Property(key.into()),
            (&Node::View(subject, View::Headers), _) => Node::Header(subject, key.into()),
            (&Node::View(subject, View::Whole), Node::Constant(name)) => {
                let name = name.to_string();
                let own = if subject == Subject::Error { &ERROR_FIELDS[..] } else { &[] };
                match VIEWS.iter().find(|(known, _)| *known == name) {
                    Some(&(_, view)) => Node::View(subject, view),
                    None if own.contains(&name.as_str()) => Node::Member(of.into(), key.into()),
                    None => {
                        return Err(unknown("field", &name, VIEWS.iter().map(|it| it.0).chain(own.iter().copied())));
                    }
                }
            }
            (Node::Constant(all), Node::Constant(name)) if matches!(variable, "param" | "flow") => {
                Node::Constant(self.fixed(if variable == "param" { "parameter" } else { "field" }, all, name)?)
            }
            (Node::Local(_), Node::Constant(name)) if variable == "loop" => {
                known("field", &name.to_string(), &ROUND_FIELDS)?;
                Node::Member(of.into(), key.into())
            }
            _ => Node::Member(of.into(), key.into()),
        })
    }

    /// A member of `param` or `flow`.
    fn fixed(&self, kind: &str, all: &Value, name: &Value) -> Parsed<Value> {
        let value = all.get_item(name).unwrap_or_default();
        if value.is_undefined() && !(self.may_be_undefined && kind == "parameter") {
            let names: Vec<Value> = all.try_iter().into_iter().flatten().collect();
            let cause = unknown(kind, &name.to_string(), names.iter().filter_map(Value::as_str));
            return Err(match self.scope.absent_parameters.as_ref().filter(|_| kind == "parameter") {
                Some(absent) => format!("{cause} (ConfigMap {absent} is in none of the files)"),
                None => cause,
            });
        }
        Ok(value)
    }

    pub(super) fn call(&mut self, call: &Call<'_>) -> Parsed {
        let Expr::Var(function) = &call.expr else {
            return Err("values have no methods; use a filter or a test, as in | upper or is startingwith('a')".into());
        };
        let name = known("function", function.id, &["xpath", "lookup", "now", "uuid"])?;
        let mut arguments = self.arguments(None, &call.args)?.into_iter();
        self.reads.message |= name != "lookup";
        match (name, [(); 4].map(|()| arguments.next())) {
            ("now", [None, ..]) => Ok(Node::Now),
            ("uuid", [None, ..]) => Ok(Node::Uuid),
            ("xpath", [Some((_, path)), start, None, _]) => self.xpath(path, start.map(|(_, node)| node)),
            ("lookup", [Some((None, map)), Some((None, key)), default, None])
                if default.as_ref().is_none_or(|(name, _)| name.as_deref().is_none_or(|name| name == "default")) =>
            {
                if let Node::Constant(name) = map.unnamed() {
                    self.scope.value_maps.check(&name.to_string())?;
                }
                let default = default.map(|(_, node)| node.into());
                Ok(Node::Lookup(self.scope.value_maps.clone(), [map, key].into(), default))
            }
            ("lookup", _) => Err("write lookup('map', key), or lookup('map', key, default=value)".to_owned()),
            _ => Err(format!("{name}() has the wrong number of arguments")),
        }
    }

    fn xpath(&mut self, path: Node, start: Option<Node>) -> Parsed {
        if let Node::Constant(path) = &path {
            self.scope.xpath.check(&path.to_string())?;
        }
        let subject = match start {
            None => Subject::Message,
            Some(start) => match *start.unnamed() {
                Node::View(subject, View::Whole | View::Body | View::Xml) => subject,
                Node::View(..) | Node::Constant(_) => {
                    return Err("after its path, xpath() takes only body, response, error or a node".to_owned());
                }
                _ => return Ok(Node::XPathFrom(self.scope.xpath.clone(), [path, start].into())),
            },
        };
        self.reads.body |= subject == Subject::Message;
        Ok(Node::XPath(self.scope.xpath.clone(), subject, path.into()))
    }
}
