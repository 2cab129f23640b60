//! The attachments that a test gives a message, and those that it expects.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;

use crate::{
    message::Message,
    program::{Exchange, data::file::NamedFile},
    spec::TestAttachment,
};

impl TestAttachment {
    fn content(&self) -> Result<Option<Bytes>, &'static str> {
        match (&self.body, &self.base64) {
            (Some(_), Some(_)) => Err("an attachment has both body and base64"),
            (_, Some(encoded)) => Ok(Some(BASE64_STANDARD.decode(encoded).map_err(|_| "base64 is not valid")?.into())),
            (body, None) => Ok(body.clone().map(Bytes::from)),
        }
    }
}

/// The message as it would come from a queue.
pub fn attach(message: Message, given: &[TestAttachment]) -> Result<Message, String> {
    if given.is_empty() {
        return Ok(message);
    }
    let file = |it: &TestAttachment| {
        Ok(NamedFile::new(it.name.clone(), it.content_type.clone(), it.content()?.unwrap_or_default()))
    };
    let (files, mut exchange) =
        (given.iter().map(file).collect::<Result<Vec<_>, String>>()?, Exchange::new(message, 1));
    let bundled = exchange.attachments.set(files).and_then(|()| Ok(exchange.bundled()?.into_owned()));
    bundled.map_err(|failure| failure.message)
}

/// What differs, what was expected, and what is there.
pub fn differences(expected: &[TestAttachment], actual: &[NamedFile]) -> Vec<[String; 3]> {
    let wanted: Vec<&str> = expected.iter().map(|it| it.name.as_str()).collect();
    let found: Vec<&str> = actual.iter().map(|it| it.name.as_str()).collect();
    if wanted != found {
        return vec![["attachments".to_owned(), format!("{wanted:?}"), format!("{found:?}")]];
    }
    let shown =
        |bytes: &Bytes| str::from_utf8(bytes).map_or_else(|_| BASE64_STANDARD.encode(bytes), |it| format!("{it:?}"));
    let mut all = Vec::new();
    for (expected, file) in expected.iter().zip(actual) {
        let mut differ = |wanted, found| all.push([format!("attachment {}", file.name), wanted, found]);
        match expected.content() {
            Ok(Some(content)) if content != file.content => differ(shown(&content), shown(&file.content)),
            Ok(_) => {}
            Err(cause) => differ(format!("content ({cause})"), shown(&file.content)),
        }
        if let Some(wanted) = expected.content_type.clone().filter(|wanted| *wanted != file.content_type) {
            differ(wanted, file.content_type.clone());
        }
    }
    all
}
