//! From tokens to pieces, with each block's pieces inside it.

use super::{
    Piece,
    tokens::{self, LITERAL_TAG, Token, find_at_top},
};
use crate::{
    problem::unknown,
    program::{
        Escape, Expression,
        escape::EscapeContext,
        expression::{ForEach, Reads, Scope, check_variable_name},
    },
    text::TAGS,
};

/// Blocks are compiled and run by recursion.
const DEEPEST: usize = 16;

type Parsed<T> = Result<T, String>;

/// A tag's first word, and the rest.
type Tag<'a> = (&'a str, &'a str);

pub fn parse(text: &str, escape: Escape, scope: &Scope) -> Parsed<(Vec<Piece>, Reads)> {
    let mut tokens = tokens::tokens(text)?;
    tokens::trim(&mut tokens);
    let mut parser = Parser {
        tokens: tokens.into_iter(),
        escape,
        scope: scope.clone(),
        first_settable: scope.locals.len(),
        depth: 0,
        reads: Reads::default(),
    };
    Ok((parser.until(&[])?.0, parser.reads))
}

struct Parser<'a> {
    tokens: std::vec::IntoIter<Token<'a>>,
    escape: Escape,
    scope: Scope,
    /// The variables before this position are a loop's own, or from outside it.
    first_settable: usize,
    depth: usize,
    reads: Reads,
}

impl<'a> Parser<'a> {
    /// The pieces up to one of the tags in `ends`, and that tag. With no `ends`, up to the end of the text.
    fn until(&mut self, ends: &[&str]) -> Parsed<(Vec<Piece>, Tag<'a>)> {
        let mut pieces = Vec::new();
        while let Some(token) = self.tokens.next() {
            match (token, pieces.last_mut()) {
                (Token::Text(""), _) => {}
                (Token::Text(text), Some(Piece::Text(before))) => before.push_str(text),
                (Token::Text(text), _) => pieces.push(Piece::Text(text.to_owned())),
                (Token::Value(source), _) => pieces.push(Piece::Value(self.value(source)?, EscapeContext::Verbatim)),
                (Token::Tag(tag), _) => {
                    let (word, rest) = tag.split_at(tag.find(|c: char| !c.is_alphanumeric()).unwrap_or(tag.len()));
                    match (word, rest.trim()) {
                        ("else" | "endif" | "endfor", rest) if !rest.is_empty() => {
                            let hint = if word == "else" { "; for another condition, write elif" } else { "" };
                            return Err(format!("nothing may follow {word} in its tag{hint}"));
                        }
                        end if ends.contains(&word) => return Ok((pieces, end)),
                        tag => pieces.push(self.tag(tag, ends.last().copied())?),
                    }
                }
            }
        }
        match ends.last() {
            Some(end) => Err(format!("a block lacks its {{% {end} %}}")),
            None => Ok((pieces, ("", ""))),
        }
    }

    fn tag(&mut self, (word, rest): Tag<'a>, awaited: Option<&str>) -> Parsed<Piece> {
        self.depth += 1;
        let piece = match (word, awaited) {
            ("set", _) => self.set(rest),
            ("if" | "for", _) if self.depth > DEEPEST => Err(format!("blocks are nested more than {DEEPEST} deep")),
            ("if", _) => self.choice(rest),
            ("for", _) => self.for_each(rest),
            _ if !TAGS.contains(&word) => Err(format!("{}. Or, {LITERAL_TAG}", unknown("tag", word, TAGS))),
            (_, Some(end)) => Err(format!("{{% {word} %}} comes where {{% {end} %}} is due")),
            (_, None) => Err(format!("{{% {word} %}} belongs to no block")),
        };
        self.depth -= 1;
        piece
    }

    fn expression(&mut self, source: &str) -> Parsed<Expression> {
        if source.trim_start().starts_with("${") {
            return Err(format!("in a tag an expression stands bare, with no ${{ }}: {source}"));
        }
        Expression::compile(source, &self.scope).inspect(|expression| self.reads |= expression.reads())
    }

    fn value(&mut self, source: &str) -> Parsed<Expression> {
        let expression = self.expression(source)?;
        match expression.source().strip_suffix("urlencode") {
            // It will be encoded in any case, and must not be twice.
            Some(bare) if matches!(self.escape, Escape::Url | Escape::Form) => {
                Ok(Expression::compile(bare.trim_end().trim_end_matches('|'), &self.scope).unwrap_or(expression))
            }
            _ => Ok(expression),
        }
    }

    fn set(&mut self, assignment: &str) -> Parsed<Piece> {
        let (name, source) = assignment.split_once('=').ok_or("write {% set name = value %}")?;
        let (name, value) = (name.trim(), self.expression(source)?);
        check_variable_name(name)?;
        self.scope.locals_read_response |= value.reads().response;
        let position = match self.scope.locals.iter().rposition(|known| known == name) {
            Some(position) if position >= self.first_settable => position,
            Some(_) => {
                return Err(format!("{name} cannot be changed inside this loop; use another name, sum or loop.index"));
            }
            None => {
                self.scope.locals.push(name.to_owned());
                self.scope.locals.len() - 1
            }
        };
        Ok(Piece::Set(position, value))
    }

    fn choice(&mut self, condition: &'a str) -> Parsed<Piece> {
        let (mut branches, mut next) = (Vec::new(), ("elif", condition));
        while next.0 == "elif" {
            let condition = self.expression(next.1)?;
            let (pieces, end) = self.until(&["elif", "else", "endif"])?;
            branches.push((condition, pieces));
            next = end;
        }
        let otherwise = if next.0 == "else" { self.until(&["endif"])?.0 } else { Vec::new() };
        Ok(Piece::If(branches, otherwise))
    }

    fn for_each(&mut self, head: &str) -> Parsed<Piece> {
        let head = head.replace(['\n', '\r'], " ");
        let (names, source) = head.split_once(" in ").ok_or("write {% for name in list %}")?;
        let (over, condition) = match find_at_top(source, " if ") {
            Some(at) => (&source[..at], Some(&source[at + " if ".len()..])),
            None => (source, None),
        };
        let (names, outer): (Vec<&str>, _) = (names.split(',').map(str::trim).collect(), self.scope.locals.len());
        let read_response = self.scope.locals_read_response;
        let each = ForEach::compile(&names, over, condition, &mut self.scope)?;
        each.expressions().for_each(|expression| self.reads |= expression.reads());
        let settable = std::mem::replace(&mut self.first_settable, self.scope.locals.len());
        let (round, (end, _)) = self.until(&["else", "endfor"])?;
        self.first_settable = settable;
        self.scope.locals.truncate(outer);
        self.scope.locals_read_response = read_response;
        let otherwise = if end == "else" { self.until(&["endfor"])?.0 } else { Vec::new() };
        Ok(Piece::For(each.into(), round, otherwise))
    }
}
