//! JSON whose texts are templates, with `$each` for lists and `$if` for choices.

use minijinja::Value;
use serde_json::{Map, Value as Json};

use crate::{
    failure::Failure,
    problem::unknown,
    program::{
        Compiler, Escape, Exchange, Expression, Template,
        data::{self, json},
        expression::{ForEach, Frame},
        template::tokens::{Token, tokens},
    },
};

const EACH: [&str; 3] = ["$each", "$as", "$do"];
const IF: [&str; 3] = ["$if", "$then", "$else"];

/// A lone `${ }` keeps its type.
pub enum Tree {
    Constant(Value),
    Text(Template),
    List(Vec<Tree>),
    Map(Vec<(Template, Tree)>),
    Each(Box<(ForEach, Tree)>),
    If(Box<(Expression, Tree, Option<Tree>)>),
}

impl Tree {
    pub fn compile(field: &str, tree: &Json, compiler: &mut Compiler<'_>) -> Self {
        let has_any = |keys: [&str; 3]| keys.iter().any(|key| tree.get(key).is_some());
        match tree {
            Json::String(text) => Self::Text(compiler.template(field, text, Escape::Plain)),
            Json::Array(items) => {
                let item = |(index, item)| Self::compile(&format!("{field}[{index}]"), item, compiler);
                Self::List(items.iter().enumerate().map(item).collect())
            }
            Json::Object(fields) if has_any(EACH) => Self::each(field, fields, compiler),
            Json::Object(fields) if has_any(IF) => Self::choice(field, fields, compiler),
            Json::Object(fields) => {
                let member = |(key, value): (&String, _)| {
                    let field = format!("{field}.{key}");
                    (compiler.template(&field, key, Escape::Plain), Self::compile(&field, value, compiler))
                };
                Self::Map(fields.iter().map(member).collect())
            }
            scalar => Self::Constant(json::from_tree(scalar)),
        }
    }

    fn each(field: &str, fields: &Map<String, Json>, compiler: &mut Compiler<'_>) -> Self {
        let names = fields.get("$as").map_or("item", |names| names.as_str().unwrap_or_default());
        let names: Vec<&str> = names.split(',').map(str::trim).collect();
        let Some((over, round)) = required(field, fields, EACH, "$do", compiler) else { return Self::List(Vec::new()) };
        let outer = compiler.scope.clone();
        let each = ForEach::compile(&names, &over, None, &mut compiler.scope);
        let each = compiler.or_note(&format!("{field}.$each"), each);
        compiler.reads_body |= each.expressions().any(Expression::reads_body);
        let round = Self::compile(&format!("{field}.$do"), round, compiler);
        compiler.scope = outer;
        Self::Each((each, round).into())
    }

    fn choice(field: &str, fields: &Map<String, Json>, compiler: &mut Compiler<'_>) -> Self {
        let Some((condition, then)) = required(field, fields, IF, "$then", compiler) else {
            return Self::List(Vec::new());
        };
        let condition = compiler.expression(&format!("{field}.$if"), &condition);
        let then = Self::compile(&format!("{field}.$then"), then, compiler);
        let otherwise = fields.get("$else").map(|tree| Self::compile(&format!("{field}.$else"), tree, compiler));
        Self::If((condition, then, otherwise).into())
    }

    /// Whether a `$if` may leave the whole tree out.
    pub fn may_be_absent(&self) -> bool {
        let Self::If(choice) = self else { return false };
        choice.1.may_be_absent() || choice.2.as_ref().is_none_or(Self::may_be_absent)
    }

    /// Null if a `$if` leaves it out.
    pub fn value(&self, exchange: &Exchange) -> Result<Value, Failure> {
        Ok(self.optional(exchange)?.unwrap_or(().into()))
    }

    /// `None` if a `$if` leaves it out.
    pub fn optional(&self, exchange: &Exchange) -> Result<Option<Value>, Failure> {
        self.build(&mut Frame::new(exchange))
    }

    fn build(&self, frame: &mut Frame<'_>) -> Result<Option<Value>, Failure> {
        frame.grow(0, 1)?;
        Ok(Some(match self {
            Self::Constant(value) => value.clone(),
            Self::Text(template) if let Some(expression) = template.lone_expression() => {
                let value = expression.value_in(frame)?;
                if frame.has_looped() {
                    frame.grow(value.as_str().map_or_else(|| json::to_string(&value).len(), str::len), 0)?;
                }
                value
            }
            Self::Text(template) => Value::from(&*template.render_in(frame)?),
            Self::List(items) => {
                items.iter().filter_map(|item| item.build(frame).transpose()).collect::<Result<Value, _>>()?
            }
            Self::Map(fields) => {
                let mut members = Vec::with_capacity(fields.len());
                for (key, tree) in fields {
                    if let Some(value) = tree.build(frame)? {
                        members.push((key.render_in(frame)?.into_owned(), value));
                    }
                }
                let (count, map) = (members.len(), data::map(members));
                if map.len() != Some(count) {
                    return Err(Failure::permanent("two keys of one object are the same, so one value would be lost"));
                }
                map
            }
            Self::Each(each) => {
                let ((each, round), mut items) = (&**each, Vec::new());
                each.run(frame, |frame| round.build(frame).map(|item| items.extend(item)))?;
                items.into()
            }
            Self::If(choice) => {
                let (condition, then, otherwise) = &**choice;
                let chosen = if condition.holds_in(frame)? { Some(then) } else { otherwise.as_ref() };
                return chosen.map_or(Ok(None), |tree| tree.build(frame));
            }
        }))
    }
}

/// The expression under the first of `keys`, with or without its `${ }`, and the tree under `body`.
fn required<'a>(
    field: &str,
    fields: &'a Map<String, Json>,
    keys: [&str; 3],
    body: &str,
    compiler: &mut Compiler<'_>,
) -> Option<(String, &'a Json)> {
    for stray in fields.keys().filter(|key| !keys.contains(&key.as_str())) {
        compiler.problem(&format!("{field}.{stray}"), unknown("field", stray, keys));
    }
    let (Some(expression), Some(tree)) = (fields.get(keys[0]), fields.get(body)) else {
        let cause = format!("needs both {0} and {body}; for a key of such a name, write \"${{ '{0}' }}\"", keys[0]);
        compiler.problem(field, cause);
        return None;
    };
    let source = expression.as_str().map_or_else(|| expression.to_string(), |text| text.trim().to_owned());
    let bare = if let Ok([Token::Value(bare)]) = tokens(&source).as_deref() { Some((*bare).to_owned()) } else { None };
    Some((bare.unwrap_or(source), tree))
}
