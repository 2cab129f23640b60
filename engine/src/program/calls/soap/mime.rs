//! The XML of a SOAP message, which MTOM and some servers put into a MIME wrapper.

use std::{collections::HashMap, sync::Arc};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;

use crate::{
    message::{MAX_SIZE, Message},
    program::data::{
        self,
        multipart::{self, Part, is_type},
        xml,
    },
};

const XOP: &str = "http://www.w3.org/2004/08/xop/include";

/// Errors complete "the body ...".
pub fn text(message: &Message) -> Result<Arc<str>, String> {
    let content_type = message.header_text("Content-Type").unwrap_or_default();
    if !is_type(&content_type, "multipart/related") {
        return data::decode(message, None);
    }
    let mut parts = multipart::parts(&content_type, &data::unpacked(message)?)?;
    let root = multipart::take_root(&mut parts, &content_type)?;
    let mut inner = Message::new(root.content.clone());
    if let Some(content_type) = root.header("Content-Type") {
        inner.set_header("Content-Type", content_type).map_err(|_| "has a MIME part with a malformed type")?;
    }
    include(&data::decode(&inner, None)?, &parts).map(Arc::from)
}

/// Puts each part where its `xop:Include` stands, as the base64 that it replaced.
fn include(text: &str, parts: &[Part]) -> Result<String, String> {
    let text = text.trim_start();
    let document = xml::parse(text)?;
    let mut by_id: HashMap<&str, (&Part, bool)> = parts.iter().map(|part| (part.id(), (part, false))).collect();
    let (mut out, mut copied) = (String::new(), 0);
    for node in document.get_elements_by_tag_name_ns(XOP, "Include") {
        let href = document.get_attribute(node, "href").and_then(|href| href.strip_prefix("cid:")).unwrap_or_default();
        let range = document.node_range(node).filter(|range| range.start >= copied);
        let found = by_id.get_mut(&*percent_decode_str(href).decode_utf8_lossy()).zip(range);
        let ((part, is_used), range) = found.ok_or("refers to a MIME part that it lacks")?;
        out.push_str(&text[copied..range.start]);
        BASE64_STANDARD.encode_string(&part.content, &mut out);
        (copied, *is_used) = (range.end, true);
        if out.len() > MAX_SIZE {
            return Err(format!("has more than {MAX_SIZE} bytes once it is unwrapped"));
        }
    }
    if by_id.values().filter(|(_, is_used)| *is_used).count() < parts.len() {
        return Err("has attachments that are not MTOM's, and would be lost".to_owned());
    }
    Ok(out + &text[copied..])
}
