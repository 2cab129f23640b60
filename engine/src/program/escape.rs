//! Keeps a value a value: finds the place in a URL, JSON or XML where it lands, and escapes it for that place.

use minijinja::Value;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::data::{self, json, xml};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// What a template's text is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Escape {
    #[default]
    Plain,
    /// Plain text that tells messages apart, so no value may be null.
    Key,
    /// An HTTP or mail header. Control characters are percent-encoded.
    Header,
    Url,
    /// A URL-encoded form.
    Form,
    Json,
    /// XML or HTML.
    Xml,
    /// JSON or XML if the text around the values is that, and otherwise plain.
    Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EscapeContext {
    Verbatim,
    Key,
    Header,
    /// The value is the URL, or its beginning.
    UrlStart,
    UrlHost,
    UrlPath,
    UrlQuery,
    JsonString,
    JsonValue,
    XmlText,
    /// Between tags, with `| safe`.
    XmlMarkup,
    XmlAttribute,
    XmlName,
    XmlCData,
}

impl Escape {
    /// `before` is the template up to the value, with one letter for each earlier value.
    pub(super) fn place(self, before: &str, last_filter: Option<&str>) -> EscapeContext {
        let place = match self {
            Self::Plain | Self::Body => EscapeContext::Verbatim,
            Self::Key => EscapeContext::Key,
            Self::Header => EscapeContext::Header,
            Self::Url => url_place(before),
            Self::Form => EscapeContext::UrlQuery,
            Self::Json => json_place(before),
            Self::Xml => xml_place(before),
        };
        match (place, last_filter) {
            (EscapeContext::Header | EscapeContext::UrlStart | EscapeContext::UrlHost, _) => place,
            (EscapeContext::XmlText, Some("safe")) if !before.trim().is_empty() => EscapeContext::XmlMarkup,
            (_, Some("safe"))
            | (EscapeContext::JsonValue, Some("tojson"))
            | (EscapeContext::XmlText | EscapeContext::XmlAttribute, Some("e" | "escape")) => EscapeContext::Verbatim,
            _ => place,
        }
    }
}

fn url_place(before: &str) -> EscapeContext {
    match before.split_once("://").map_or(before, |(_, rest)| rest) {
        _ if before.is_empty() => EscapeContext::UrlStart,
        rest if rest.contains(['?', '#']) => EscapeContext::UrlQuery,
        rest if rest.contains('/') => EscapeContext::UrlPath,
        _ => EscapeContext::UrlHost,
    }
}

fn json_place(before: &str) -> EscapeContext {
    let quotes = before.replace("\\\\", "").replace("\\\"", "").matches('"').count();
    if quotes % 2 == 1 { EscapeContext::JsonString } else { EscapeContext::JsonValue }
}

fn xml_place(mut rest: &str) -> EscapeContext {
    while let Some((_, markup)) = rest.split_once('<') {
        rest = markup;
        let section = [("![CDATA[", "]]>", EscapeContext::XmlCData), ("!--", "-->", EscapeContext::XmlText)];
        if let Some((_, end, inside)) = section.into_iter().find(|(start, ..)| rest.starts_with(start)) {
            let Some((_, after)) = rest.split_once(end) else { return inside };
            rest = after;
            continue;
        }
        loop {
            let Some(at) = rest.find(['>', '"', '\'']) else { return EscapeContext::XmlName };
            let (found, after) = rest[at..].split_at(1);
            rest = after;
            if found == ">" {
                break;
            }
            let Some((_, after)) = rest.split_once(found) else { return EscapeContext::XmlAttribute };
            rest = after;
        }
    }
    EscapeContext::XmlText
}

impl EscapeContext {
    pub(super) fn write(self, value: &Value, out: &mut String) -> Result<(), &'static str> {
        if self == Self::JsonValue {
            json::write(value, out);
            return Ok(());
        }
        let value = &*xml::single(value)?;
        let text = data::text(value);
        match self {
            Self::Key if value.is_none() => {
                return Err("a value is null, so other messages would get the same key or name");
            }
            Self::Verbatim | Self::Key | Self::UrlStart | Self::JsonValue => out.push_str(&text),
            Self::Header => {
                for character in text.chars() {
                    match character.is_control() {
                        true => out.extend(utf8_percent_encode(character.encode_utf8(&mut [0; 4]), RESERVED)),
                        false => out.push(character),
                    }
                }
            }
            Self::UrlHost if text.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c)) => {
                out.push_str(&text)
            }
            Self::UrlHost => return Err("a value in a URL's host may hold only a name and a port"),
            Self::UrlPath | Self::UrlQuery => out.extend(utf8_percent_encode(&text, RESERVED)),
            Self::JsonString => json::escape(&text, out),
            Self::XmlText | Self::XmlAttribute => xml::write_text(value, self == Self::XmlAttribute, out)?,
            // A filter may have left no nodes to embed.
            Self::XmlMarkup if value.len() == Some(0) => {}
            Self::XmlMarkup => out.push_str(xml::without_prolog(&text)),
            // The value may go on with a name, as in `<Line${ loop.index }>`.
            Self::XmlName if out.ends_with(|last: char| last.is_alphanumeric() || "_-.".contains(last)) => {
                xml::checked_name(&format!("x{text}"))?;
                out.push_str(&text);
            }
            Self::XmlName => out.push_str(xml::checked_name(&text)?),
            Self::XmlCData => {
                xml::check_characters(&text)?;
                // Cut before every >, so that no run of values and text can spell the section's end.
                out.push_str(&text.replace('>', "]]><![CDATA[>").replace('\r', "]]>&#13;<![CDATA["));
            }
        }
        Ok(())
    }
}

/// Whether the path segment around this position is empty, `.` or `..`, any of which would name another resource.
pub(super) fn leaves_its_segment(url: &str, position: usize) -> bool {
    let start = url[..position].rfind('/').map_or(0, |slash| slash + 1);
    matches!(url[start..].split(['/', '?', '#']).next(), Some("" | "." | ".."))
}
