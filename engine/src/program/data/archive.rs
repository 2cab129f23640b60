//! Zip files. Errors complete "the body ...", and know a file by its position, since its name is content.

use std::io::{Cursor, Read, Write};

use encoding_rs::Encoding;
use memchr::memmem;
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::file::{NamedFile, base_name, counted, too_large};
use crate::work::reserve;

const MOST_ENTRIES: usize = 10_000;
const BYTES_PER_ENTRY: usize = 512;
const METHODS: [CompressionMethod; 3] =
    [CompressionMethod::Stored, CompressionMethod::Deflated, CompressionMethod::Deflate64];
const FILE_START: &[u8] = b"PK\x03\x04";
const DIRECTORY_END: &[u8] = b"PK\x05\x06";
/// What macOS and Windows leave in a folder.
const LITTER: [&str; 3] = [".DS_Store", "Thumbs.db", "desktop.ini"];
/// How the names of macOS's resource forks and of Office's lock files begin.
const LITTER_PREFIXES: [&str; 2] = ["._", "~$"];

/// The files that are `wanted`, in the zip's order. All are checked before any is given.
pub fn read(
    body: &[u8],
    limit: usize,
    charset: Option<&'static Encoding>,
    wanted: impl Fn(&str) -> bool,
) -> Result<Vec<NamedFile>, String> {
    // The library reads the whole directory before it tells how long that is.
    let _directory = reserve(memmem::find_iter(body, b"PK\x01\x02").count() * BYTES_PER_ENTRY)?;
    let mut zip = ZipArchive::new(Cursor::new(body)).map_err(|_| match body.starts_with(b"PK") {
        true => "is a zip file that is damaged, cut off, or one of several volumes",
        false => "is not a zip file",
    })?;
    if has_unlisted_files(body, zip.offset()) {
        return Err("is a zip file that is cut off, or several zip files joined together".to_owned());
    } else if zip.len() > MOST_ENTRIES {
        return Err(format!("is a zip file with more than {MOST_ENTRIES} entries"));
    } else if zip.has_duplicate_names() {
        return Err("is a zip file in which two files have the same name".to_owned());
    }
    let flawed = |index: usize, flaw: &str| format!("is a zip file whose entry {} {flaw}", index + 1);
    let (mut chosen, mut total, mut has_files) = (Vec::new(), 0_u64, false);
    for index in 0..zip.len() {
        let entry = zip.by_index_data(index).map_err(|_| flawed(index, "is damaged"))?;
        let name = match (str::from_utf8(entry.name_raw()), charset) {
            (Ok(name), _) => Some(name.into()),
            (_, Some(charset)) => charset.decode_without_bom_handling_and_without_replacement(entry.name_raw()),
            (_, None) => entry.name().ok(),
        };
        let name = name.ok_or_else(|| flawed(index, "has a name in another charset; set nameCharset"))?;
        let name = name.replace('\\', "/");
        if name.ends_with('/') || is_litter(&name) {
            continue;
        }
        has_files = true;
        if !wanted(&name) {
            continue;
        } else if entry.encrypted() {
            return Err(flawed(index, "is encrypted with a password, which is not supported"));
        } else if !METHODS.contains(&entry.compression()) {
            return Err(flawed(index, "is compressed with a method other than Deflate or Deflate64"));
        } else if entry.is_symlink() {
            return Err(flawed(index, "is a symbolic link"));
        }
        total = total.saturating_add(entry.size());
        chosen.push((index, name, entry.size()));
    }
    if chosen.is_empty() {
        return Err(format!("is a zip file with no file{}", if has_files { " that fits the pattern" } else { "" }));
    } else if total > limit as u64 {
        return Err(too_large(limit));
    }
    let (room, mut all) = (reserve(total as usize)?, Vec::with_capacity(total as usize));
    for (index, _, size) in &chosen {
        let file = zip.by_index(*index).map_err(|_| flawed(*index, "is damaged"))?;
        // One byte more makes the library reach the checksum, and shows a size that was understated.
        if file.take(size + 1).read_to_end(&mut all).ok() != Some(*size as usize) {
            return Err(flawed(*index, "is damaged"));
        }
    }
    let mut all = counted(all, vec![room]);
    let file = |(index, name, size): (usize, String, u64)| {
        let file = NamedFile::new(name, None, all.split_to(size as usize));
        file.check().map(|()| file).map_err(|flaw| flawed(index, &flaw))
    };
    chosen.into_iter().map(file).collect()
}

/// The library takes the last directory that it finds, which may be that of a zip inside or behind another.
/// `offset` is where that zip begins. Other bytes around it, such as a self-extractor or padding, do no harm.
fn has_unlisted_files(body: &[u8], offset: u64) -> bool {
    let end = memmem::rfind(body, DIRECTORY_END).unwrap_or(body.len());
    (offset > 0 && body.starts_with(FILE_START)) || memmem::find(&body[end..], FILE_START).is_some()
}

fn is_litter(path: &str) -> bool {
    let name = base_name(path);
    path.split('/').any(|folder| folder == "__MACOSX")
        || LITTER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || LITTER.iter().any(|litter| litter.eq_ignore_ascii_case(name))
}

/// The files carry no time, so that a retry makes the same bytes.
pub fn write(files: &[NamedFile]) -> Result<Vec<u8>, String> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Deflated).unix_permissions(0o644);
    for file in files {
        file.check().map_err(|flaw| format!("cannot be zipped: a file {flaw}"))?;
        let has_drive = file.name.as_bytes().get(1) == Some(&b':');
        if has_drive || file.name.contains('\\') || file.name.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err("cannot be zipped: a file's name would lead out of the folder that it is unpacked in".into());
        }
        zip.start_file(&file.name, options).map_err(|_| "cannot be zipped: two files have the same name")?;
        zip.write_all(&file.content).map_err(|error| format!("cannot be zipped: {error}"))?;
    }
    zip.finish().map(Cursor::into_inner).map_err(|error| format!("cannot be zipped: {error}"))
}
