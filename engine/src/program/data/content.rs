//! A body as text, JSON, XML or a form, each worked out at most once and only if it is asked for.

use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use minijinja::Value;

use super::{form, json, unpacked, xml};
use crate::{
    message::Message,
    work::{Reservation, footprint, reserve},
};

/// How files that are no text begin.
const SIGNATURES: [(&[u8], &str); 7] = [
    (b"\x1f\x8b", "a gzip file"),
    (b"PK\x03\x04", "a zip file or an Excel workbook"),
    (b"PK\x05\x06", "a zip file"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook"),
    (b"\x28\xb5\x2f\xfd", "a zstd file"),
    (b"7z\xbc\xaf", "a 7z file"),
    (b"%PDF-", "a PDF file"),
];

/// What is known of one body.
#[derive(Clone, Debug, Default)]
pub struct Parsed(OnceLock<Arc<Views>>);

impl Parsed {
    /// Unlike a clone, it also shares what is worked out later.
    pub fn share(&self) -> Self {
        Self(self.0.get_or_init(Arc::default).clone().into())
    }
}

#[derive(Debug, Default)]
struct Views {
    text: OnceLock<Result<Arc<str>, String>>,
    json: OnceLock<Result<Value, String>>,
    tree: OnceLock<Result<Arc<xml::Tree>, String>>,
    form: OnceLock<Result<Value, String>>,
    /// The memory of the text or the form. The others keep their own.
    room: OnceLock<Result<Reservation, String>>,
}

/// Errors complete "the body ...", and never quote it.
#[derive(Clone, Copy)]
pub struct Content<'a> {
    pub message: &'a Message,
    pub parsed: &'a Parsed,
}

impl<'a> Content<'a> {
    fn views(self) -> &'a Views {
        self.parsed.0.get_or_init(Arc::default)
    }

    fn make_room(self) -> Result<(), String> {
        self.views()
            .room
            .get_or_init(|| reserve(footprint::text(self.message)))
            .as_ref()
            .map(drop)
            .map_err(String::clone)
    }

    pub fn text(self) -> Result<&'a Arc<str>, String> {
        self.views()
            .text
            .get_or_init(|| self.make_room().and_then(|()| decode(self.message, None)))
            .as_ref()
            .map_err(String::clone)
    }

    pub fn lossy_text(self) -> Arc<str> {
        self.text().cloned().unwrap_or_else(|_| lossy_text(self.message))
    }

    pub fn headers(self) -> Value {
        super::map(self.message.headers().map(|(name, value)| (name, super::from_header(value))))
    }

    pub fn json(self) -> Result<Value, String> {
        self.views().json.get_or_init(|| json::parse(self.text()?)).clone()
    }

    pub fn form(self) -> Result<Value, String> {
        self.views().form.get_or_init(|| self.make_room().and_then(|()| form::read(self.message))).clone()
    }

    pub fn tree(self) -> Result<&'a Arc<xml::Tree>, String> {
        self.views().tree.get_or_init(|| xml::Tree::parse(self.text()?)).as_ref().map_err(String::clone)
    }

    pub fn xml(self) -> Result<Value, String> {
        let tree = self.tree()?;
        Ok(xml::Nodes::value(tree, [tree.document().root()].into(), xml::Origin::Path))
    }
}

/// For a body that must be shown whatever it holds.
pub fn lossy_text(message: &Message) -> Arc<str> {
    let lossy = |_| String::from_utf8_lossy(&unpacked(message).unwrap_or_else(|_| message.body())).into();
    decode(message, None).unwrap_or_else(lossy)
}

/// XML allows nothing before its declaration, but servers that fill in templates often write a line break there.
pub fn from_declaration(text: &str) -> &str {
    Some(text.trim_start_matches([' ', '\t', '\r', '\n', '\u{feff}']))
        .filter(|it| it.starts_with("<?xml"))
        .unwrap_or(text)
}

/// The body as text, unpacked if it is compressed. Its charset is the first that is given by: a BOM, `charset`, the
/// content type, an XML declaration. Otherwise it is UTF-8.
pub fn decode(message: &Message, charset: Option<&'static Encoding>) -> Result<Arc<str>, String> {
    decode_bytes(message, &unpacked(message)?, charset)
}

pub(super) fn decode_bytes(
    message: &Message,
    body: &[u8],
    charset: Option<&'static Encoding>,
) -> Result<Arc<str>, String> {
    let (encoding, start) = match (Encoding::for_bom(body), charset) {
        (Some(marked), _) => marked,
        _ if message.body_is_text() => (UTF_8, 0),
        (None, Some(chosen)) => (chosen, 0),
        (None, None) => (declared(message, body.trim_ascii_start())?, 0),
    };
    let text = encoding.decode_without_bom_handling_and_without_replacement(&body[start..]);
    text.map(Arc::from).ok_or_else(|| match binary_format(body) {
        Some(what) => format!("is not {} text, but {what}", encoding.name()),
        None => format!("is not {} text, and declares no other charset", encoding.name()),
    })
}

pub(super) fn binary_format(start: &[u8]) -> Option<&'static str> {
    SIGNATURES.iter().find(|(signature, _)| start.starts_with(signature)).map(|(_, what)| *what)
}

/// The charset that the content type or an XML declaration gives this body, which has no BOM.
pub fn declared(message: &Message, body: &[u8]) -> Result<&'static Encoding, String> {
    // XML's first letter shows whether it is UTF-16. Its label does not: .NET says so of whatever it writes to a string.
    match body {
        [b'<', 0, ..] => return Ok(UTF_16LE),
        [0, b'<', ..] => return Ok(UTF_16BE),
        _ => {}
    }
    let content_type = message.header_text("Content-Type").unwrap_or_default();
    let declaration = match body.starts_with(b"<?xml") {
        true => String::from_utf8_lossy(body.split(|byte| *byte == b'>').next().unwrap_or_default()),
        false => Cow::Borrowed(""),
    };
    let Some(label) = parameter(&content_type, "charset").or_else(|| parameter(&declaration, "encoding")) else {
        return Ok(UTF_8);
    };
    let encoding = Encoding::for_label(label.as_bytes()).ok_or("declares a charset that is not known")?;
    let is_mislabelled = [UTF_16LE, UTF_16BE].contains(&encoding)
        && body.starts_with(b"<")
        && body.trim_ascii_end().ends_with(b">")
        && !body.contains(&0);
    Ok(if is_mislabelled { UTF_8 } else { encoding })
}

fn parameter<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut words = text.split([';', ' ', '\t', '\r', '\n', '=', '"', '\'']).filter(|word| !word.is_empty());
    words.find(|word| word.eq_ignore_ascii_case(name))?;
    words.next()
}
