//! MIME multipart bodies, as forms and SOAP use them over HTTP.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use encoding_rs::Encoding;
use memchr::memmem;
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};

const MOST_PARTS: usize = 10_000;
const MOST_HEADERS: usize = 32;

pub struct Part {
    headers: Vec<(String, String)>,
    pub content: Bytes,
}

impl Part {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// Its `Content-ID`, or the empty text.
    pub fn id(&self) -> &str {
        bare(self.header("Content-ID").unwrap_or_default())
    }

    /// As its sender wrote it, which may be a whole path.
    pub fn file_name(&self) -> Option<String> {
        let disposition = self.header("Content-Disposition")?;
        let extended = parameter(disposition, "filename*").and_then(|value| {
            let (label, rest) = value.split_once('\'')?;
            let bytes: Vec<u8> = percent_decode_str(rest.split_once('\'')?.1).collect();
            let charset = Encoding::for_label(label.as_bytes())?;
            charset.decode_without_bom_handling_and_without_replacement(&bytes).map(String::from)
        });
        extended.or_else(|| Some(parameter(disposition, "filename")?.replace("%22", "\"")))
    }

    fn read(whole: Bytes) -> Result<Self, &'static str> {
        const MALFORMED: &str = "has a MIME part whose headers are malformed";
        let (mut slots, mut parser) = ([httparse::EMPTY_HEADER; MOST_HEADERS], httparse::ParserConfig::default());
        // Only as an answer does httparse take folded headers, which Java's mail library writes.
        let head = [b"HTTP/1.1 200\r\n", &whole[..whole.len().min(16 << 10)], b"\r\n"].concat();
        let mut parsed = httparse::Response::new(&mut slots);
        let status = parser.allow_obsolete_multiline_headers_in_responses(true).parse_response(&mut parsed, &head);
        let Ok(httparse::Status::Complete(end)) = status else { return Err(MALFORMED) };
        let header = |it: &httparse::Header<'_>| {
            let value = str::from_utf8(it.value).map_or_else(|_| encoding_rs::mem::decode_latin1(it.value), Cow::from);
            (it.name.to_owned(), value.replace(['\r', '\n'], ""))
        };
        let content = whole.slice((end - b"HTTP/1.1 200\r\n".len()).min(whole.len())..);
        let mut part = Self { headers: parsed.headers.iter().map(header).collect(), content };
        match part.header("Content-Transfer-Encoding").map(str::to_ascii_lowercase).as_deref() {
            None | Some("binary" | "8bit" | "7bit") => {}
            Some("base64") => {
                let letters: Vec<u8> = part.content.iter().copied().filter(|it| !it.is_ascii_whitespace()).collect();
                part.content =
                    BASE64_STANDARD.decode(letters).map_err(|_| "has a MIME part with damaged base64")?.into();
            }
            Some(_) => return Err("has a MIME part whose Content-Transfer-Encoding is neither binary nor base64"),
        }
        Ok(part)
    }
}

/// Errors complete "the body ...".
pub fn parts(content_type: &str, body: &Bytes) -> Result<Vec<Part>, String> {
    let boundary = parameter(content_type, "boundary").filter(|boundary| (1..=200).contains(&boundary.len()));
    let mark = format!("--{}", boundary.ok_or("is multipart, but its content type names no boundary")?);
    let (mut parts, mut start) = (Vec::new(), None);
    for at in memmem::find_iter(body, &mark).filter(|at| *at == 0 || body[at - 1] == b'\n') {
        let after = &body[at + mark.len()..];
        let padding = after.iter().take_while(|byte| b" \t\r".contains(byte)).count();
        let is_last = after.starts_with(b"--");
        if !is_last && after.get(padding) != Some(&b'\n') {
            continue;
        }
        if let Some(start) = start {
            // The line break before a boundary belongs to the boundary.
            let end = at - if body[..at].ends_with(b"\r\n") { 2 } else { 1 };
            parts.push(Part::read(body.slice(start..end.max(start)))?);
        }
        if is_last {
            return Ok(parts);
        } else if parts.len() == MOST_PARTS {
            return Err(format!("has more than {MOST_PARTS} MIME parts"));
        }
        start = Some(at + mark.len() + padding + 1);
    }
    Err("is multipart, but ends before its last boundary".to_owned())
}

/// Takes out the part that `start` names, or else the first. The error completes "the body ...".
pub fn take_root(parts: &mut Vec<Part>, content_type: &str) -> Result<Part, &'static str> {
    let start = parameter(content_type, "start");
    let root = parts.iter().position(|part| start.as_deref().is_none_or(|start| part.id() == bare(start)));
    Ok(parts.remove(root.ok_or("is multipart, but has no root part")?))
}

fn bare(id: &str) -> &str {
    id.trim().trim_start_matches('<').trim_end_matches('>')
}

/// The body and its boundary. Each part is given in pieces, which begin with its headers.
pub fn write<const N: usize>(parts: &[[Bytes; N]]) -> (Vec<u8>, String) {
    // No content can hold its own hash, and a retry sends the same bytes.
    let hash = parts.iter().flatten().fold(Sha256::new(), Digest::chain_update).finalize();
    let boundary: String = hash[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    let mut body = Vec::with_capacity(parts.iter().flatten().map(Bytes::len).sum::<usize>() + 40 * (parts.len() + 1));
    for part in parts {
        body.extend(format!("--{boundary}\r\n").bytes());
        part.iter().for_each(|piece| body.extend_from_slice(piece));
        body.extend(b"\r\n");
    }
    body.extend(format!("--{boundary}--\r\n").bytes());
    (body, boundary)
}

/// Whether a `Content-Type` is this one, with any parameters.
pub fn is_type(content_type: &str, wanted: &str) -> bool {
    content_type.split(';').next().is_some_and(|own| own.trim().eq_ignore_ascii_case(wanted))
}

/// A parameter of a header such as `Content-Type` or `Content-Disposition`.
pub fn parameter(header: &str, wanted: &str) -> Option<String> {
    let mut rest = header;
    loop {
        let (name, after) = rest.split_once(';')?.1.split_once('=')?;
        let mut value = String::new();
        if let Some(quoted) = after.trim_start().strip_prefix('"') {
            let mut letters = quoted.chars();
            while let Some(letter) = letters.next().filter(|letter| *letter != '"') {
                // Browsers do not escape the backslashes of a Windows path.
                let escapes = letter == '\\' && letters.as_str().starts_with(['"', '\\']);
                value.push(if escapes { letters.next()? } else { letter });
            }
            rest = letters.as_str();
        } else {
            let end = after.find(';').unwrap_or(after.len());
            value.push_str(after[..end].trim());
            rest = &after[end..];
        }
        if name.rsplit(';').next()?.trim().eq_ignore_ascii_case(wanted) {
            return Some(value);
        }
    }
}
