//! Cuts a template into text, values and tags.

use crate::text::find_tag;

pub const LITERAL_TAG: &str = "for the two characters, write ${ '{%' }";

#[derive(Clone, Copy)]
pub enum Token<'a> {
    Text(&'a str),
    /// What is between `${` and `}`.
    Value(&'a str),
    /// What is between `{%` and `%}`.
    Tag(&'a str),
}

/// Nothing is left out: the tokens spell the text.
pub fn tokens(mut text: &str) -> Result<Vec<Token<'_>>, String> {
    let mut tokens = Vec::new();
    // Searching again after each tag would take quadratic time.
    let mut from_value = text.find("${").map(|at| text.len() - at);
    loop {
        if from_value.is_some_and(|length| length > text.len()) {
            from_value = text.find("${").map(|at| text.len() - at);
        }
        let value = text.len() - from_value.unwrap_or(0);
        let tag = find_tag(&text[..value]);
        let (before, rest) = text.split_at(tag.unwrap_or(value));
        tokens.extend(before.split_inclusive('\n').map(Token::Text));
        let Some(inside) = rest.get(2..) else { return Ok(tokens) };
        if tag.is_some() {
            let end = find_outside(inside, "%}").ok_or_else(|| format!("a {{% is not closed; {LITERAL_TAG}"))?;
            tokens.push(Token::Tag(&inside[..end]));
            text = &inside[end + 2..];
        } else {
            let end = find_outside(inside, "}").ok_or("a ${ is not closed; for the two characters, write ${ '${' }")?;
            tokens.push(Token::Value(&inside[..end]));
            text = &inside[end + 1..];
        }
    }
}

/// Takes out the lines that hold only tags, and the white space beside `{%-` and `-%}`.
pub fn trim(tokens: &mut [Token<'_>]) {
    for line in tokens.split_inclusive_mut(|token| matches!(token, Token::Text(text) if text.ends_with('\n'))) {
        let is_tag = |token: &Token<'_>| matches!(token, Token::Tag(_));
        let is_blank = |token: &Token<'_>| matches!(token, Token::Text(text) if text.trim().is_empty());
        if line.iter().any(is_tag) && line.iter().all(|token| is_tag(token) || is_blank(token)) {
            for edge in [0, line.len() - 1] {
                if is_blank(&line[edge]) {
                    line[edge] = Token::Text("");
                }
            }
        }
    }
    for index in 0..tokens.len() {
        let Token::Tag(tag) = tokens[index] else { continue };
        if tag.starts_with('-') {
            trim_texts(tokens[..index].iter_mut().rev(), str::trim_end);
        }
        if tag.ends_with('-') {
            trim_texts(tokens[index + 1..].iter_mut(), str::trim_start);
        }
        tokens[index] = Token::Tag(tag.trim_matches('-').trim());
    }
}

fn trim_texts<'a: 'b, 'b>(neighbours: impl Iterator<Item = &'b mut Token<'a>>, trim: fn(&str) -> &str) {
    for token in neighbours {
        let Token::Text(text) = token else { return };
        *text = trim(text);
        if !text.is_empty() {
            return;
        }
    }
}

/// Where `wanted` first stands in an expression, outside its quotes and braces.
pub fn find_outside(source: &str, wanted: &str) -> Option<usize> {
    find_nested(source, wanted, b"{", b"}")
}

/// Where `wanted` first stands outside quotes and all kinds of brackets.
pub fn find_at_top(source: &str, wanted: &str) -> Option<usize> {
    find_nested(source, wanted, b"{[(", b"}])")
}

fn find_nested(source: &str, wanted: &str, opening: &[u8], closing: &[u8]) -> Option<usize> {
    let (mut depth, mut quote, mut escaped) = (0_usize, None, false);
    for (at, byte) in source.bytes().enumerate() {
        match (byte, quote) {
            _ if escaped => escaped = false,
            (b'\\', Some(_)) => escaped = true,
            (_, Some(open)) => quote = quote.filter(|_| byte != open),
            _ if depth == 0 && source.as_bytes()[at..].starts_with(wanted.as_bytes()) => return Some(at),
            (b'"' | b'\'', None) => quote = Some(byte),
            _ if opening.contains(&byte) => depth += 1,
            _ if closing.contains(&byte) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}
