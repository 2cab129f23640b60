//! Named parts beside the body.
//!
//! They are apart only while steps run. In a queue, a topic or the store, the body and its attachments are one multipart
//! body of [`BUNDLE_TYPE`], so whatever keeps or moves a message keeps them. Users' queues hold that across releases.

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use minijinja::Value;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    Exchange,
    calls::http::headers::describe_body,
    data::{
        self,
        file::{NamedFile, counted},
        multipart::{self, Part, parameter},
    },
};
use crate::{
    failure::Failure,
    message::{MAX_SIZE, Message},
    work::reserve,
};

const BUNDLE_TYPE: &str = "multipart/vnd.weir.attachments";
const MOST: usize = 1000;
const IN_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const OF_BODY: [&str; 2] = ["Content-Type", "Content-Encoding"];

/// In the order in which they were added. `Err` if the message says that it has some, but they cannot be read.
#[derive(Clone, Debug, Default)]
pub struct Attachments(Option<Arc<Result<Vec<NamedFile>, String>>>);

impl Attachments {
    /// Leaves the message with its own body.
    pub fn take_from(message: &mut Message) -> Self {
        if !message.content_type_starts_with(BUNDLE_TYPE) {
            return Self::default();
        }
        Self(Some(Arc::new(unpack(message).map(|(_, files)| files))))
    }

    pub fn check(&self) -> Result<(), Failure> {
        match self.0.as_deref() {
            Some(Err(cause)) => Err(Failure::permanent(format!("the body {cause}")).in_step("attachments")),
            _ => Ok(()),
        }
    }

    pub fn files(&self) -> &[NamedFile] {
        self.0.as_deref().and_then(|files| files.as_deref().ok()).unwrap_or_default()
    }

    pub fn get(&self, name: &str) -> Option<&NamedFile> {
        self.files().iter().find(|file| file.name == name)
    }

    /// Each replaces one of the same name.
    pub fn set(&mut self, added: impl IntoIterator<Item = NamedFile>) -> Result<(), Failure> {
        let mut files = self.files().to_vec();
        for file in added {
            file.check().map_err(|flaw| Failure::permanent(format!("an attachment {flaw}")))?;
            match files.iter().position(|other| other.name == file.name) {
                Some(at) => files[at] = file,
                None if files.len() < MOST => files.push(file),
                None => return Err(Failure::permanent(format!("a message may have {MOST} attachments"))),
            }
        }
        if files.iter().map(|file| file.content.len()).sum::<usize>() > MAX_SIZE {
            return Err(Failure::permanent(format!("the attachments would be larger than {} MiB", MAX_SIZE >> 20)));
        }
        self.0 = Some(Arc::new(Ok(files)));
        Ok(())
    }

    /// For what a sender has named. It replaces none.
    pub fn add(&mut self, added: Vec<NamedFile>) -> Result<(), Failure> {
        if added.iter().any(|file| self.get(&file.name).is_some()) {
            return Err(Failure::permanent("the body holds a file with the name of an attachment that is there"));
        }
        self.set(added)
    }

    pub fn remove(&mut self, unwanted: impl Fn(&str) -> bool) {
        self.0 = Some(Arc::new(Ok(self.files().iter().filter(|file| !unwanted(&file.name)).cloned().collect())));
    }

    /// For expressions: a map by name.
    pub fn value(&self) -> Value {
        data::map(self.files().iter().map(|file| (file.name.clone(), Value::from_object(file.clone()))))
    }

    /// For a receiver that takes only a body. `who` starts a sentence.
    pub fn refuse(&self, who: &str) -> Result<(), Failure> {
        if self.files().is_empty() {
            return Ok(());
        }
        let cure = "pack them with encode as zip or multipart, or drop them with removeAttachments";
        Err(Failure::permanent(format!("{who} cannot carry attachments; {cure}")))
    }
}

impl Exchange {
    /// The message with its attachments, for a queue, a topic or the store.
    pub(crate) fn bundled(&self) -> Result<Cow<'_, Message>, Failure> {
        if self.attachments.files().is_empty() {
            return Ok(Cow::Borrowed(&self.message));
        }
        let packed = pack(&self.message, None, self.attachments.files());
        let (body, boundary) = packed.map_err(|cause| Failure::permanent(format!("the body {cause}")))?;
        let mut message = self.message.clone();
        message.set_body(body);
        message.remove_header("Content-Encoding");
        message.set_header("Content-Type", format!("{BUNDLE_TYPE}; boundary={boundary}")).expect("the type is ASCII");
        Ok(Cow::Owned(message))
    }
}

/// A multipart body and its boundary. The message's body is the first part. Errors complete "the body ...".
pub fn pack(message: &Message, name: Option<&str>, files: &[NamedFile]) -> Result<(Bytes, String), String> {
    let mut described = http::HeaderMap::new();
    describe_body(message, &mut described);
    let mut head = name.map(disposition).unwrap_or_default();
    for (name, value) in OF_BODY.iter().filter_map(|name| Some((name, described.get(*name)?.to_str().ok()?))) {
        // An AMQP string is UTF-8 whatever its XML declaration says, and a part must say so itself.
        let is_implied = *name == OF_BODY[0] && message.body_is_text() && parameter(value, "charset").is_none();
        head += &format!("{name}: {value}{}\r\n", if is_implied { "; charset=utf-8" } else { "" });
    }
    let attached = files.iter().map(|file| {
        (format!("{}Content-Type: {}\r\n", disposition(&file.name), file.content_type), file.content.clone())
    });
    let parts = std::iter::once((head, message.body())).chain(attached);
    let parts: Vec<[Bytes; 2]> = parts.map(|(head, content)| [(head + "\r\n").into(), content]).collect();
    let size = parts.iter().map(|[head, content]| head.len() + content.len() + 40).sum();
    if size > MAX_SIZE {
        return Err(format!("and its attachments are larger than {} MiB", MAX_SIZE >> 20));
    }
    let room = reserve(size)?;
    let (body, boundary) = multipart::write(&parts);
    Ok((counted(body, vec![room]), boundary))
}

fn disposition(name: &str) -> String {
    match name.bytes().all(|byte| matches!(byte, b' '..=b'~') && !b"\"\\%".contains(&byte)) {
        true => format!("Content-Disposition: attachment; filename=\"{name}\"\r\n"),
        false => {
            format!("Content-Disposition: attachment; filename*=UTF-8''{}\r\n", utf8_percent_encode(name, IN_NAME))
        }
    }
}

/// Makes the first part, or the one that `start` names, the body. Gives its file name, and the other parts.
pub fn unpack(message: &mut Message) -> Result<(Option<String>, Vec<NamedFile>), String> {
    let content_type = message.header_text("Content-Type").unwrap_or_default();
    if !content_type.trim_start().to_ascii_lowercase().starts_with("multipart/") {
        return Err("has no multipart Content-Type, which would name its boundary".to_owned());
    }
    let mut parts = multipart::parts(&content_type, &data::unpacked(message)?)?;
    let root = multipart::take_root(&mut parts, &content_type)?;
    if parts.len() > MOST {
        return Err(format!("has more than {MOST} attachments"));
    }
    let mut files: Vec<NamedFile> = Vec::new();
    for (index, part) in parts.into_iter().enumerate() {
        let name = name_of(&part).unwrap_or_else(|| format!("attachment-{}", index + 1));
        let is_free = |name: &String| files.iter().all(|file| file.name != *name);
        let mut names = std::iter::once(name.clone()).chain((index + 1..).map(|number| format!("{number}-{name}")));
        let content_type = part.header("Content-Type").and_then(ascii_type);
        let file = NamedFile::new(names.find(is_free).unwrap_or_default(), content_type, part.content);
        file.check().map_err(|flaw| format!("has a part that {flaw}"))?;
        files.push(file);
    }
    message.set_body(root.content.clone());
    for name in OF_BODY {
        message.remove_header(name);
        if let Some(value) = root.header(name).and_then(ascii_type) {
            message.set_header(name, value).expect("the value is ASCII");
        }
    }
    Ok((root.file_name(), files))
}

/// Without the parameters that are not ASCII, such as a file's name.
fn ascii_type(header: &str) -> Option<String> {
    let pieces: Vec<&str> = header.split(';').filter(|piece| piece.is_ascii()).collect();
    Some(pieces.join(";").replace(char::is_control, " ")).filter(|text| !text.is_empty())
}

fn name_of(part: &Part) -> Option<String> {
    let named = |header| parameter(part.header(header)?, "name");
    let names = [part.file_name(), named("Content-Type"), named("Content-Disposition"), Some(part.id().to_owned())];
    names.into_iter().flatten().find(|name| !name.is_empty())
}
