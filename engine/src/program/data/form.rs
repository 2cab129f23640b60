//! HTML forms, URL-encoded or multipart. A name that is repeated is a list.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use indexmap::IndexMap;
use minijinja::{
    Value,
    value::{Enumerator, Object},
};
use percent_encoding::percent_decode;

use super::{
    json, map,
    multipart::{self, Part, is_type, parameter},
    text, unpacked,
};
use crate::message::Message;

pub const FORM_TYPE: &str = "application/x-www-form-urlencoded";
const MOST_FIELDS: usize = 100_000;
/// A browser names its charset in a field of this name, and never in the content type.
const CHARSET_FIELD: &str = "_charset_";

/// A file in a form, or any part with a content type of its own.
#[derive(Debug)]
pub struct File {
    pub filename: Option<String>,
    pub content_type: Option<String>,
    pub content: Bytes,
}

impl File {
    pub const FIELDS: [&str; 3] = ["filename", "contentType", "content"];
}

impl Object for File {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let or_null = |text: &Option<String>| text.as_deref().map_or(().into(), Value::from);
        Some(match key.as_str()? {
            "filename" => or_null(&self.filename),
            "contentType" => or_null(&self.content_type),
            // Either way it keeps its bytes.
            "content" => {
                str::from_utf8(&self.content).map_or_else(|_| Value::from_bytes(self.content.to_vec()), Value::from)
            }
            _ => return None,
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(Self::FIELDS.map(Value::from).into())
    }

    fn render(self: &Arc<Self>, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&json::to_string(&Value::from_dyn_object(self.clone())))
    }
}

/// Errors complete "the body ...".
pub fn read(message: &Message) -> Result<Value, String> {
    let (content_type, body) = (message.header_text("Content-Type").unwrap_or_default(), unpacked(message)?);
    let declared = charset_of(&content_type)?;
    let charset = |named: Option<&[u8]>| {
        declared.or_else(|| named.and_then(Encoding::for_label).map(Encoding::output_encoding)).unwrap_or(UTF_8)
    };
    let fields: Vec<(String, Value)> = if is_type(&content_type, "multipart/form-data") {
        let parts = multipart::parts(&content_type, &body)?;
        let name = |part: &Part| parameter(part.header("Content-Disposition")?, "name");
        let named = parts.iter().find(|part| name(part).is_some_and(|name| name == CHARSET_FIELD));
        let charset = charset(named.map(|part| &part.content[..]));
        parts.into_iter().map(|part| field(part, charset)).collect::<Result<_, _>>()?
    } else if is_type(&content_type, FORM_TYPE) || str::from_utf8(body.trim_ascii_end()).is_ok_and(is_url_encoded) {
        let mut all = body.split(|byte| *byte == b'&');
        let named = all.find_map(|pair| pair.strip_prefix(CHARSET_FIELD.as_bytes())?.strip_prefix(b"="));
        pairs(body.trim_ascii_end(), charset(named))?
    } else {
        return Err("is not a URL-encoded or multipart form".to_owned());
    };
    let mut by_name = IndexMap::<String, Vec<Value>>::new();
    fields.into_iter().for_each(|(name, value)| by_name.entry(name).or_default().push(value));
    Ok(map(by_name.into_iter().map(|(name, mut all)| (name, if all.len() == 1 { all.remove(0) } else { all.into() }))))
}

/// Whether text has the look of `a=1&b=2`.
pub fn is_url_encoded(text: &str) -> bool {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-.[]%+$:".contains(c));
    text.split('&').all(|pair| pair.split_once('=').is_some_and(|(name, _)| is_name(name)))
        && !text.contains([' ', '\n'])
}

fn pairs(body: &[u8], charset: &'static Encoding) -> Result<Vec<(String, Value)>, String> {
    let pairs = body.split(|byte| *byte == b'&').filter(|pair| !pair.is_empty());
    if pairs.clone().nth(MOST_FIELDS).is_some() {
        return Err(format!("is a form with more than {MOST_FIELDS} fields"));
    }
    let pair = |pair: &[u8]| {
        let spaced: Vec<u8> = pair.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }).collect();
        let mut halves = spaced.splitn(2, |byte| *byte == b'=');
        let mut half = || decoded(&percent_decode(halves.next().unwrap_or_default()).collect::<Vec<_>>(), charset);
        Ok((half()?, half()?.into()))
    };
    pairs.map(pair).collect()
}

fn field(part: Part, charset: &'static Encoding) -> Result<(String, Value), String> {
    let disposition = part.header("Content-Disposition").unwrap_or_default();
    let name = parameter(disposition, "name").ok_or("is a form with a part that has no name")?.replace("%22", "\"");
    let content_type = part.header("Content-Type").map(str::to_owned);
    let value = match part.file_name() {
        // A sender chooses the name, and some programs send a whole path.
        Some(path) => {
            let filename = path.rsplit(['/', '\\']).next().map(str::to_owned);
            Value::from_object(File { filename, content_type, content: part.content })
        }
        None => {
            let content_type = content_type.unwrap_or_else(|| "text/plain".to_owned());
            match decoded(&part.content, charset_of(&content_type)?.unwrap_or(charset)) {
                Ok(text) => text.into(),
                Err(cause) if content_type.starts_with("text/") => return Err(cause),
                Err(_) => Value::from_bytes(part.content.to_vec()),
            }
        }
    };
    Ok((name, value))
}

fn charset_of(content_type: &str) -> Result<Option<&'static Encoding>, &'static str> {
    let known = |label: String| Encoding::for_label(label.as_bytes()).ok_or("declares a charset that is not known");
    parameter(content_type, "charset").map(known).transpose()
}

fn decoded(bytes: &[u8], charset: &'static Encoding) -> Result<String, String> {
    let text = charset.decode_without_bom_handling_and_without_replacement(bytes);
    text.map(String::from)
        .ok_or_else(|| format!("is a form that is not {} text, and declares no other charset", charset.name()))
}

/// The body and its content type. It is multipart if a value is a [`File`].
pub fn write(fields: Vec<(String, Value)>) -> (Vec<u8>, String) {
    let repeated = |(name, value): (String, Value)| match super::items(&value) {
        Some(items) => items.map(|it| (name.clone(), it)).collect(),
        None => vec![(name, value)],
    };
    let mut fields: Vec<(String, Value)> = fields.into_iter().flat_map(repeated).collect();
    let is_file = |value: &Value| value.downcast_object_ref::<File>().is_some();
    if !fields.iter().any(|(_, value)| is_file(value)) {
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(fields.iter().map(|(name, value)| (name, text(value))));
        return (form.finish().into(), FORM_TYPE.to_owned());
    }
    // A server that streams a file needs the other fields first.
    fields.sort_by_key(|(_, value)| is_file(value));
    let parts: Vec<[Bytes; 1]> = fields.iter().map(|(name, value)| [part(name, value).into()]).collect();
    let (body, boundary) = multipart::write(&parts);
    (body, format!("multipart/form-data; boundary={boundary}"))
}

fn part(name: &str, value: &Value) -> Vec<u8> {
    let one_line = |text: &str| text.replace('\r', "%0D").replace('\n', "%0A");
    let quoted = |text: &str| one_line(text).replace('"', "%22").replace('\\', "\\\\");
    let head = format!("Content-Disposition: form-data; name=\"{}\"", quoted(name));
    let Some(File { filename, content_type, content }) = value.downcast_object_ref() else {
        return format!("{head}\r\n\r\n{}", text(value)).into();
    };
    let content_type = content_type.as_deref().or(filename.as_ref().map(|_| "application/octet-stream"));
    let content_type = content_type.map(|it| format!("\r\nContent-Type: {}", one_line(it))).unwrap_or_default();
    let filename = filename.as_ref().map(|it| format!("; filename=\"{}\"", quoted(it))).unwrap_or_default();
    [format!("{head}{filename}{content_type}\r\n\r\n").as_bytes(), content].concat()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_form_reads_as_it_was_written(
            name in r#"[a-cé"\\;= &]{1,6}"#,
            value in r#"(--|%41|[aé"+&= \r\n]){0,8}"#,
            content in proptest::option::of(any::<Vec<u8>>()),
        ) {
            let file = |content: Vec<u8>| File { filename: Some("é \"x\";.pdf".into()), content_type: Some("a/b".into()), content: content.into() };
            let mut fields = vec![(name, Value::from(value)), ("list".to_owned(), ["1", ""].into_iter().collect())];
            fields.extend(content.map(|content| ("file".to_owned(), Value::from_object(file(content)))));
            let (body, content_type) = write(fields.clone());
            let mut message = Message::new(body);
            message.set_header("Content-Type", content_type).unwrap();
            prop_assert_eq!(json::to_string(&read(&message).unwrap()), json::to_string(&map(fields)));
        }
    }
}
