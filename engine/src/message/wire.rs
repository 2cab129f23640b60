//! Finds the boundaries of AMQP 1.0 values without decoding them, and writes maps and lists around such values.

use std::cmp::Ordering;

use bytes::BufMut;

/// Values nested deeper than this are not read.
pub const MAX_DEPTH: usize = 64;

pub const NULL: &[u8] = &[0x40];

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    #[error("the message is not valid AMQP: {0}")]
    Malformed(&'static str),
    #[error("the message is nested deeper than {MAX_DEPTH} levels")]
    TooDeep,
}

const CUT_SHORT: WireError = WireError::Malformed("a value is cut short");

/// Splits off the first value. Compound values carry their size, so their depth costs nothing here.
pub fn split(input: &[u8]) -> Result<(&[u8], &[u8]), WireError> {
    let (mut rest, mut pending) = (input, 1_usize);
    while pending > 0 {
        let (&code, after) = rest.split_first().ok_or(CUT_SHORT)?;
        if code == 0 {
            // A descriptor and a value stand in for one value.
            (rest, pending) = (after, pending + 1);
        } else {
            (rest, pending) = (content(code, after)?.1, pending - 1);
        }
    }
    Ok(input.split_at(input.len() - rest.len()))
}

/// What follows a type code, without its size prefix, and what comes after that.
pub fn content(code: u8, input: &[u8]) -> Result<(&[u8], &[u8]), WireError> {
    let (size, input) = match code >> 4 {
        0x4 => (0, input),
        width @ 0x5..=0x9 => (1 << (width - 5), input),
        0xa..=0xf => size_prefix(code, input)?,
        _ => return Err(WireError::Malformed("it has an unknown type code")),
    };
    input.split_at_checked(size).ok_or(CUT_SHORT)
}

/// A size or a count: one byte, or four for the odd rows of type codes.
fn size_prefix(code: u8, input: &[u8]) -> Result<(usize, &[u8]), WireError> {
    let (prefix, rest) = input.split_at_checked(if code & 0x10 == 0 { 1 } else { 4 }).ok_or(CUT_SHORT)?;
    Ok((prefix.iter().fold(0, |size, &byte| size << 8 | usize::from(byte)), rest))
}

/// A value's type code and content.
pub fn parts(value: &[u8]) -> Option<(u8, &[u8])> {
    let (&code, rest) = value.split_first()?;
    Some((code, content(code, rest).ok()?.0))
}

/// A described value's descriptor and value.
pub fn described(value: &[u8]) -> Option<(&[u8], &[u8])> {
    split(value.strip_prefix(&[0])?).ok()
}

/// The count and the encoded elements of a list, a map or an array.
pub fn elements(value: &[u8]) -> Option<(usize, &[u8])> {
    match parts(value)? {
        (code @ 0xc0.., content) => size_prefix(code, content).ok(),
        _ => None,
    }
}

/// The values in a run of bytes, up to the first that is broken.
pub fn values(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (value, rest) = split(input).ok()?;
        input = rest;
        Some(value)
    })
}

/// The items of a list, or the keys and values of a map in turn. Anything else has none.
pub fn items(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    let listed = elements(value).filter(|_| value[0] < 0xe0);
    values(listed.map_or(&[], |(_, elements)| elements))
}

pub fn entries(map: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut items = items(map);
    std::iter::from_fn(move || Some((items.next()?, items.next()?)))
}

/// The bytes of a string or a symbol.
pub fn text(value: &[u8]) -> Option<&[u8]> {
    match parts(value)? {
        (0xa1 | 0xb1 | 0xa3 | 0xb3, content) => Some(content),
        _ => None,
    }
}

/// Checks that everything inside a value is whole, and no deeper than [`MAX_DEPTH`].
pub fn check(value: &[u8], depth: usize) -> Result<(), WireError> {
    if depth > MAX_DEPTH {
        return Err(WireError::TooDeep);
    }
    match value.first() {
        Some(0) => {
            let (descriptor, inner) = described(value).ok_or(CUT_SHORT)?;
            check(descriptor, depth + 1).and_then(|()| check(inner, depth + 1))
        }
        Some(code @ 0xc0..0xe0) => {
            let (count, mut rest) = elements(value).ok_or(CUT_SHORT)?;
            for _ in 0..count {
                let (item, after) = split(rest)?;
                check(item, depth + 1)?;
                rest = after;
            }
            let fits = rest.is_empty() && (code & 1 == 0 || count % 2 == 0);
            if fits { Ok(()) } else { Err(WireError::Malformed("a list or a map has the wrong count")) }
        }
        _ => Ok(()),
    }
}

#[derive(Clone, Copy)]
pub enum Sized {
    Binary = 0xa0,
    String = 0xa1,
    Symbol = 0xa3,
}

/// What comes before the content of a value of this kind.
pub fn put_size(out: &mut Vec<u8>, kind: Sized, size: usize) {
    match u8::try_from(size) {
        Ok(size) => out.extend([kind as u8, size]),
        Err(_) => {
            out.push(kind as u8 | 0x10);
            out.put_u32(size as u32);
        }
    }
}

pub fn sized(kind: Sized, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    let mut out = Vec::with_capacity(content.len() + 5);
    put_size(&mut out, kind, content.len());
    out.extend_from_slice(content);
    out
}

pub fn uint(number: u32) -> Vec<u8> {
    [&[0x70], &number.to_be_bytes()[..]].concat()
}

/// The list with another item at `index`, and nulls before that if it was shorter.
pub fn with_item(old: &[u8], index: usize, item: &[u8]) -> Vec<u8> {
    let mut old = items(old);
    let mut position = 0..;
    list(std::iter::from_fn(|| match (position.next()?.cmp(&index), old.next()) {
        (Ordering::Less, known) => known.or(Some(NULL)),
        (Ordering::Equal, _) => Some(item),
        (Ordering::Greater, known) => known,
    }))
}

pub fn list<T: AsRef<[u8]>>(items: impl IntoIterator<Item = T>) -> Vec<u8> {
    compound(0xd0, items)
}

pub fn map<T: AsRef<[u8]>>(entries: impl IntoIterator<Item = (T, T)>) -> Vec<u8> {
    compound(0xd1, entries.into_iter().flat_map(<[T; 2]>::from))
}

fn compound<T: AsRef<[u8]>>(code: u8, items: impl IntoIterator<Item = T>) -> Vec<u8> {
    let mut out = Vec::with_capacity(128);
    out.extend([code, 0, 0, 0, 0, 0, 0, 0, 0]);
    let count = items.into_iter().map(|item| out.extend_from_slice(item.as_ref())).count() as u32;
    let size = out.len() as u32 - 5;
    out[1..5].copy_from_slice(&size.to_be_bytes());
    out[5..9].copy_from_slice(&count.to_be_bytes());
    out
}
