//! Files as the parts of a split: those of a zip, or the attachments.

use bytes::Bytes;
use encoding_rs::Encoding;

use super::parts::Items;
use crate::{
    message::{MAX_SIZE, Message},
    program::{
        Compiler, Exchange,
        data::{
            self, archive,
            file::{NamedFile, base_name},
        },
    },
    spec::SplitZip,
    text::fits_pattern,
};

/// Errors complete "the body ...".
pub struct Unzip {
    pattern: String,
    limit: usize,
    charset: Option<&'static Encoding>,
}

impl Unzip {
    pub fn compile(field: &str, spec: &SplitZip, compiler: &mut Compiler<'_>) -> Self {
        let known = |label: &String| Encoding::for_label(label.as_bytes()).ok_or("is not a known charset".to_owned());
        Self {
            pattern: spec.pattern.clone().unwrap_or_else(|| "*".to_owned()),
            limit: spec.max_bytes.map_or(MAX_SIZE, |most| MAX_SIZE.min(most as usize)),
            charset: compiler
                .or_note(&format!("{field}.nameCharset"), spec.name_charset.as_ref().map(known).transpose()),
        }
    }

    /// A pattern with no folder fits a file in any.
    fn fits(&self, path: &str) -> bool {
        fits_pattern(&self.pattern, if self.pattern.contains('/') { path } else { base_name(path) })
    }

    pub fn fitting(&self, message: &Message) -> Result<Vec<NamedFile>, String> {
        archive::read(&data::unpacked(message)?, self.limit, self.charset, |path| self.fits(path))
    }

    pub fn one_and_others(&self, message: &Message) -> Result<(NamedFile, Vec<NamedFile>), String> {
        let all = archive::read(&data::unpacked(message)?, self.limit, self.charset, |_| true)?;
        let (mut fitting, others): (Vec<_>, _) = all.into_iter().partition(|file| self.fits(&file.name));
        match fitting.len() {
            0 => Err("is a zip file with no file that fits the pattern".to_owned()),
            1 => Ok((fitting.remove(0), others)),
            count => Err(format!("is a zip file with {count} files; choose one with pattern, or use split.zip")),
        }
    }
}

/// A part's bytes hold its file's name and type too, so that a retry tells two files with the same content apart.
pub fn items(files: Vec<NamedFile>) -> Items {
    let item = |file: NamedFile| [file.name.as_bytes(), file.content_type.as_bytes(), &file.content].join(&0);
    Box::new(files.into_iter().map(move |file| (item(file), "")))
}

/// Of one of [`items`].
pub fn file_of(item: Bytes) -> NamedFile {
    let mut pieces = item.splitn(3, |byte| *byte == 0);
    let [name, content_type, content] = [(); 3].map(|()| pieces.next().unwrap_or_default());
    let [name, content_type] = [name, content_type].map(|text| String::from_utf8_lossy(text).into_owned());
    NamedFile { name, content_type, content: item.slice_ref(content) }
}

impl Exchange {
    /// Makes it the body, and names it in the headers.
    pub(super) fn set_file(&mut self, file: NamedFile) {
        self.set_body(file.content, &file.content_type);
        self.headers_mut().set_application_header("FileName", base_name(&file.name));
        self.headers_mut().set_application_header("FilePath", file.name);
    }
}
