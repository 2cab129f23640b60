//! Works out an expression's value for one message.

use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::{
    Value,
    value::{Kwargs, ValueKind},
};

use super::{EvalError, Frame, Node, Subject, View, filters, mapping::HASHES, operators::holds, predicates};
use crate::program::{
    Exchange,
    data::{
        self, Content,
        xml::{self, Nodes},
    },
};

type Evaluated<T = Value> = Result<T, EvalError>;

impl Node {
    pub(super) fn value(&self, frame: &Frame<'_>) -> Evaluated {
        Ok(match self {
            Self::Constant(value) => value.clone(),
            Self::Named(name, node) => match node.value(frame)? {
                value if value.is_undefined() => return Err(EvalError::Undefined(name.clone())),
                value => value,
            },
            Self::Attempt => frame.attempt.into(),
            Self::Local(position) => frame.local(*position),
            Self::Properties => data::map(frame.properties.clone()),
            Self::Property(name) => {
                frame.properties.get(&*data::text(&single(name.value(frame)?)?)).cloned().unwrap_or_default()
            }
            Self::View(subject, view) => look(*subject, *view, frame)?,
            Self::Header(subject, name) => {
                let name = single(name.value(frame)?)?;
                let header = content(*subject, frame).and_then(|it| it.message.header(&data::text(&name)));
                header.map(data::from_header).unwrap_or_default()
            }
            Self::Member(of, key) => {
                let (of, key) = (of.value(frame)?, key.value(frame)?);
                let key = if of.kind() == ValueKind::Map { single(key)? } else { position(key)? };
                of.get_item(&key).unwrap_or_default()
            }
            Self::Slice(parts) => {
                slice(&parts[0].value(frame)?, &position(parts[1].value(frame)?)?, &position(parts[2].value(frame)?)?)?
            }
            Self::List(items) => items.iter().map(|item| item.value(frame)).collect::<Evaluated>()?,
            Self::Map(pairs) => {
                let pair = |(key, value): &(Node, Node)| {
                    Ok((data::text(&single(key.value(frame)?)?).into_owned(), value.value(frame)?))
                };
                data::map(pairs.iter().map(pair).collect::<Evaluated<Vec<_>>>()?)
            }
            Self::Not(node) => (!holds(&node.value(frame)?)).into(),
            Self::And(sides) | Self::Or(sides) => {
                let left = sides[0].value(frame)?;
                if holds(&left) == matches!(self, Self::Or(_)) { left } else { sides[1].value(frame)? }
            }
            Self::Binary(operator, sides) => {
                operator.apply(&sides[0].value(frame)?, &sides[1].value(frame)?).map_err(EvalError::Other)?
            }
            Self::Choice(parts) => parts[if holds(&parts[0].value(frame)?) { 1 } else { 2 }].value(frame)?,
            Self::Filter("default" | "d", arguments) => {
                let argument = |index: usize| arguments.get(index).map(|(_, node)| node.value(frame)).transpose();
                let also_if_empty = argument(2)?.is_some_and(|flag| flag.is_true());
                match arguments[0].1.if_defined(frame)? {
                    Some(value) if !(also_if_empty && is_empty(&value)) => value,
                    _ => argument(1)?.unwrap_or_else(|| "".into()),
                }
            }
            // The bytes as they are, which need not be text.
            Self::Filter("b64encode", arguments) if let Self::View(subject, View::Body) = arguments[0].1.unnamed() => {
                let bytes = content(*subject, frame).map(|content| BASE64_STANDARD.encode(content.message.body()));
                bytes.map(Value::from).unwrap_or_default()
            }
            Self::Filter(name, arguments)
                if HASHES.contains(name)
                    && let Self::View(subject, View::Body) = arguments[0].1.unnamed()
                    && let Some(content) = content(*subject, frame) =>
            {
                let bytes = Value::from_bytes(content.message.body().to_vec());
                filters::apply(name, &[vec![bytes], values(&arguments[1..], frame)?].concat())
                    .map_err(EvalError::Other)?
            }
            Self::Test(name @ ("defined" | "undefined"), arguments) => {
                (arguments[0].1.if_defined(frame)?.is_some() == (*name == "defined")).into()
            }
            Self::Filter(name, arguments) => {
                filters::apply(name, &values(arguments, frame)?).map_err(EvalError::Other)?
            }
            Self::Test(name, arguments) => {
                predicates::test(name, &values(arguments, frame)?).map_err(EvalError::Other)?.into()
            }
            Self::XPath(evaluator, subject, path) => {
                let content = content(*subject, frame).ok_or_else(|| EvalError::Undefined("the answer".into()))?;
                let tree = content.tree().map_err(|cause| EvalError::Body(*subject, cause))?;
                let value = evaluator.value(tree, tree.document().root(), &data::text(&single(path.value(frame)?)?));
                value.map_err(|cause| EvalError::Other(cause.to_owned()))?
            }
            Self::XPathFrom(evaluator, parts) => {
                let (path, start) = (single(parts[0].value(frame)?)?, parts[1].value(frame)?);
                let start = Nodes::of(&start).and_then(Nodes::only).ok_or("xpath() can start only at one XML node");
                let value = start.and_then(|(tree, node)| evaluator.value(tree, node, &data::text(&path)));
                value.map_err(|cause| EvalError::Other(cause.to_owned()))?
            }
            Self::Lookup(maps, parts, default) => {
                let (map, key) = (single(parts[0].value(frame)?)?, single(parts[1].value(frame)?)?);
                match (maps.lookup(&data::text(&map), &key).map_err(EvalError::Other)?, default) {
                    (Some(value), _) => value.clone(),
                    (None, Some(default)) => default.value(frame)?,
                    (None, None) => {
                        return Err(EvalError::Other(format!("value map {map} lacks the key; add it, or default=...")));
                    }
                }
            }
            Self::Now => format!("{:.3}", jiff::Timestamp::now()).into(),
            Self::Uuid => uuid::Uuid::new_v4().to_string().into(),
        })
    }

    fn if_defined(&self, frame: &Frame<'_>) -> Evaluated<Option<Value>> {
        match self.value(frame) {
            Err(EvalError::Undefined(_)) => Ok(None),
            other => other.map(Some),
        }
    }
}

/// An XML node as its text.
fn single(value: Value) -> Evaluated {
    if Nodes::of(&value).is_none() {
        return Ok(value);
    }
    xml::single(&value).map(|text| text.into_owned()).map_err(|cause| EvalError::Other(cause.to_owned()))
}

/// An XML node as the whole number that it holds, or else as its text.
fn position(value: Value) -> Evaluated {
    let number = Nodes::of(&value).and_then(|_| data::text(&value).trim().parse::<i64>().ok());
    number.map_or_else(|| single(value), |number| Ok(number.into()))
}

fn is_empty(value: &Value) -> bool {
    Nodes::of(value).map_or_else(|| !value.is_true(), Nodes::are_empty)
}

fn values(arguments: &[(Option<String>, Node)], frame: &Frame<'_>) -> Evaluated<Vec<Value>> {
    let (mut values, mut named) = (Vec::new(), Vec::new());
    for (name, node) in arguments {
        match name {
            Some(name) => named.push((name.clone(), node.value(frame)?)),
            None => values.push(node.value(frame)?),
        }
    }
    if !named.is_empty() {
        values.push(Kwargs::from_iter(named).into());
    }
    Ok(values)
}

fn content(subject: Subject, exchange: &Exchange) -> Option<Content<'_>> {
    match subject {
        Subject::Message => Some(exchange.content()),
        Subject::Response => exchange.answer.as_ref().map(|answer| answer.content()),
        Subject::Error => exchange.error.as_ref()?.answer.as_ref().map(|answer| answer.content()),
    }
}

fn look(subject: Subject, view: View, exchange: &Exchange) -> Evaluated {
    let answer = match (subject, &exchange.error) {
        (Subject::Error, None) => return Ok(Value::UNDEFINED),
        (Subject::Error, Some(error)) => error.answer.as_ref(),
        _ => exchange.answer.as_ref(),
    };
    let status = answer.map(|answer| Value::from(answer.response.status));
    let read = match (subject, view, content(subject, exchange)) {
        (Subject::Error, View::Whole, _) => Ok(exchange.error.as_ref().map(|it| it.fields()).unwrap_or_default()),
        // A handler must be able to report any failure, with or without an answer, readable or not.
        (Subject::Error, View::Status, _) => Ok(status.unwrap_or(().into())),
        (Subject::Error, View::Body, content) => Ok(content.map_or("".into(), |content| content.lossy_text().into())),
        (_, _, None) => Ok(Value::UNDEFINED),
        (_, View::Whole, _) => Ok(data::map(status.map(|status| ("status".to_owned(), status)))),
        (_, View::Status, _) => Ok(status.unwrap_or_default()),
        (_, View::Body, Some(content)) => content.text().map(|text| text.clone().into()),
        (_, View::Json, Some(content)) => content.json(),
        (_, View::Xml, Some(content)) => content.xml(),
        (_, View::Form, Some(content)) => content.form(),
        (Subject::Message, View::Attachments, _) => Ok(exchange.attachments.value()),
        (_, View::Attachments, _) => Ok(answer.map(|answer| answer.attachments.value()).unwrap_or_default()),
        (_, View::Headers, Some(content)) => Ok(content.headers()),
    };
    read.map_err(|cause| EvalError::Body(subject, cause))
}

fn slice(whole: &Value, start: &Value, stop: &Value) -> Evaluated {
    let length = Nodes::of(whole)
        .map(Nodes::count)
        .or_else(|| whole.len())
        .ok_or_else(|| EvalError::Other(format!("{} cannot be sliced", data::kind(whole))))?;
    let position = |bound: &Value, default| match bound.as_i64() {
        Some(back @ ..0) => Ok(length.saturating_sub(back.unsigned_abs() as usize)),
        Some(forward) => Ok(forward as usize),
        None if bound.is_none() => Ok(default),
        None => Err(EvalError::Other("a slice's bounds must be whole numbers".to_owned())),
    };
    let (start, stop) = (position(start, 0)?, position(stop, length)?);
    Ok(match whole.as_str() {
        Some(text) => text.chars().take(stop).skip(start).collect::<String>().into(),
        None if let Some(nodes) = Nodes::of(whole) => nodes.each().take(stop).skip(start).collect(),
        None => whole.try_iter().into_iter().flatten().take(stop).skip(start).collect(),
    })
}
