//! Text with `${ }` and `{% %}` in it.

mod parameters;
mod parse;
mod places;
mod sample;
pub(super) mod tokens;

use std::borrow::Cow;

use minijinja::Value;
use places::Places;

use super::{
    Escape, Exchange, Expression,
    data::xml,
    escape::{EscapeContext, leaves_its_segment},
    expression::{ForEach, Frame, Reads, Scope},
};
use crate::failure::Failure;

#[derive(Default)]
pub struct Template {
    pieces: Vec<Piece>,
    escape: Escape,
    reads: Reads,
    chooses_host: bool,
    /// The position of the first variable that is the template's own.
    first_local: usize,
}

enum Piece {
    Text(String),
    Value(Expression, EscapeContext),
    /// With the variable's position.
    Set(usize, Expression),
    /// The branches, and the `else`.
    If(Vec<(Expression, Vec<Piece>)>, Vec<Piece>),
    /// One round, and what stands in for none.
    For(Box<ForEach>, Vec<Piece>, Vec<Piece>),
}

/// A template's text, while it is written.
struct Output<'a> {
    text: String,
    /// Where values in a URL's path begin that are short enough to be `..`.
    in_path: Vec<(usize, &'a Expression)>,
    /// Also refuses a null that an expression has turned into text.
    is_key: bool,
}

impl Template {
    pub(super) fn compile(text: &str, escape: Escape, scope: &Scope) -> Result<Self, String> {
        let corrected = xml::declared_as_utf8(text);
        let (pieces, reads) = parse::parse(corrected.as_deref().unwrap_or(text), escape, scope)?;
        let mut template = Self { pieces, escape, reads, chooses_host: false, first_local: scope.locals.len() };
        if escape == Escape::Body {
            template.escape = template.format()?;
        }
        let mut places = Places { escape: template.escape, chooses_host: false };
        places.assign(&mut template.pieces, &mut String::new(), false)?;
        template.chooses_host = places.chooses_host;
        Ok(template)
    }

    /// The text, if it holds no value and no tag.
    pub fn constant(&self) -> Option<&str> {
        match &self.pieces[..] {
            [] => Some(""),
            [Piece::Text(text)] => Some(text),
            _ => None,
        }
    }

    pub fn has_tags(&self) -> bool {
        self.pieces.iter().any(|piece| !matches!(piece, Piece::Text(_) | Piece::Value(..)))
    }

    /// Whether a block begins or ends the text, so that in XML it may stand outside the root element.
    pub fn has_outer_block(&self) -> bool {
        let mut written = self.pieces.iter().filter(|piece| match piece {
            Piece::Text(text) => !text.trim().is_empty(),
            other => !matches!(other, Piece::Set(..)),
        });
        [written.next(), written.next_back()].iter().any(|end| matches!(end, Some(Piece::If(..) | Piece::For(..))))
    }

    /// What the text turned out to be. Never [`Escape::Body`].
    pub fn escape(&self) -> Escape {
        self.escape
    }

    pub(super) fn reads(&self) -> Reads {
        self.reads
    }

    pub(super) fn reads_body(&self) -> bool {
        self.reads.body
    }

    /// Whether a message has a say in this URL's scheme, host or port.
    pub fn chooses_host(&self) -> bool {
        self.chooses_host
    }

    /// The expression, if the text is one `${ }` and nothing else.
    pub fn lone_expression(&self) -> Option<&Expression> {
        if let [Piece::Value(only, _)] = &self.pieces[..] { Some(only) } else { None }
    }

    pub fn render(&self, exchange: &Exchange) -> Result<Cow<'_, str>, Failure> {
        self.render_in(&mut Frame::new(exchange))
    }

    /// For text that tells messages apart: fails on a null even where an expression has turned it into text.
    pub(super) fn render_key(&self, exchange: &Exchange) -> Result<Cow<'_, str>, Failure> {
        self.text(&mut Frame::new(exchange), true)
    }

    pub(super) fn render_in(&self, frame: &mut Frame<'_>) -> Result<Cow<'_, str>, Failure> {
        self.text(frame, false)
    }

    /// Like [`Self::render`], but a lone `${ }` keeps its type.
    pub fn value(&self, exchange: &Exchange) -> Result<Value, Failure> {
        match self.lone_expression() {
            Some(expression) => expression.value(exchange),
            None => self.render(exchange).map(|text| Value::from(&*text)),
        }
    }

    fn text(&self, frame: &mut Frame<'_>, is_key: bool) -> Result<Cow<'_, str>, Failure> {
        if let Some(constant) = self.constant() {
            frame.grow(constant.len(), 0)?;
            return Ok(constant.into());
        }
        let start = if let Some(Piece::Text(start)) = self.pieces.first() { start.len() } else { 0 };
        let mut out = Output { text: String::with_capacity(start + 64), in_path: Vec::new(), is_key };
        out.write(&self.pieces, frame)?;
        frame.forget_from(self.first_local);
        let Output { text, in_path, .. } = out;
        // After a block, only the finished URL tells whether a value is in its path.
        let query = if in_path.is_empty() { None } else { text.find(['?', '#']) };
        let leaves = |at: usize| query.is_none_or(|query| at <= query) && leaves_its_segment(&text, at);
        match in_path.into_iter().find(|(position, _)| leaves(*position)) {
            Some((_, expression)) => Err(expression.failed("a part of a URL's path may not be empty, . or ..")),
            None => Ok(xml::declared_as_utf8(&text).unwrap_or(text).into()),
        }
    }
}

impl<'a> Output<'a> {
    fn write(&mut self, pieces: &'a [Piece], frame: &mut Frame<'_>) -> Result<(), Failure> {
        for piece in pieces {
            match piece {
                Piece::Text(text) => {
                    frame.grow(text.len(), 0)?;
                    self.text.push_str(text);
                }
                Piece::Value(expression, place) => self.value(expression, *place, frame)?,
                Piece::Set(position, expression) => frame.set(*position, expression.value_or_undefined(frame)?),
                Piece::If(branches, otherwise) => self.write(chosen(branches, frame)?.unwrap_or(otherwise), frame)?,
                Piece::For(each, round, otherwise) => {
                    if each.run(frame, |frame| self.write(round, frame))? == 0 {
                        self.write(otherwise, frame)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn value(
        &mut self,
        expression: &'a Expression,
        place: EscapeContext,
        frame: &mut Frame<'_>,
    ) -> Result<(), Failure> {
        let position = self.text.len();
        place.write(&expression.value_in(frame)?, &mut self.text).map_err(|cause| expression.failed(cause))?;
        if self.is_key && expression.hides_null(frame) {
            return Err(expression.failed("a value is null, so other messages would get the same key or name"));
        }
        if place == EscapeContext::UrlPath && self.text.len() - position <= 2 {
            self.in_path.push((position, expression));
        }
        frame.grow(self.text.len() - position, 0)
    }
}

fn chosen<'a>(branches: &'a [(Expression, Vec<Piece>)], frame: &Frame<'_>) -> Result<Option<&'a [Piece]>, Failure> {
    for (condition, pieces) in branches {
        if condition.holds_in(frame)? {
            return Ok(Some(pieces));
        }
    }
    Ok(None)
}
