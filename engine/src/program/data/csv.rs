//! CSV as spreadsheets save it. A file gives the right rows or an error, never a guess.

mod pieces;

use std::{collections::HashSet, io::Cursor, sync::Arc};

use csv::{Reader, ReaderBuilder, StringRecord, Terminator, WriterBuilder};
use encoding_rs::Encoding;
use indexmap::IndexSet;
use minijinja::{Value, value::ValueKind};
pub use pieces::Pieces;

use super::{decode, map, number::Number, text};
use crate::{message::Message, spec::Csv};

const DELIMITERS: [u8; 4] = *b",;\t|";

#[derive(Default)]
pub struct Dialect {
    delimiter: Option<u8>,
    headless: bool,
    charset: Option<&'static Encoding>,
    skip_lines: usize,
    columns: Vec<String>,
}

impl Dialect {
    pub fn new(spec: Option<&Csv>) -> Result<Self, String> {
        let Some(spec) = spec else { return Ok(Self::default()) };
        let delimiter = spec.delimiter.as_deref().map(|delimiter| match delimiter.as_bytes() {
            b"\\t" => Ok(b'\t'),
            &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
            _ => Err("delimiter must be one ASCII character, and not a quote or a line break"),
        });
        let charset = spec.charset.as_ref().map(|label| {
            Encoding::for_label(label.as_bytes())
                .ok_or_else(|| format!("there is no charset {label}; try windows-1252"))
        });
        Ok(Self {
            delimiter: delimiter.transpose()?,
            headless: spec.header == Some(false),
            charset: charset.transpose()?,
            skip_lines: spec.skip_lines.unwrap_or(0) as usize,
            columns: spec.columns.clone(),
        })
    }

    /// Checks the whole file, then gives its rows one by one. The error completes "the body ...".
    pub fn read(&self, message: &Message) -> Result<impl Iterator<Item = Value> + Send + use<>, String> {
        let text = decode(message, self.charset).map_err(|cause| format!("{cause}; set csv.charset"))?;
        let (file, delimiter) = self.open(text)?;
        self.table(&file, delimiter)
    }

    /// Finds where the table starts, and its delimiter.
    fn open(&self, text: Arc<str>) -> Result<(File, u8), String> {
        let mut start: usize = whole_lines(&text).take(self.skip_lines).map(str::len).sum();
        // Excel's own way to name the delimiter.
        let first_line = whole_lines(&text[start..]).next().unwrap_or_default();
        let named = match first_line.trim_end_matches(['\r', '\n']).as_bytes() {
            &[b's', b'e', b'p', b'=', delimiter] => Some(delimiter),
            _ => None,
        };
        start += named.map_or(0, |_| first_line.len());
        let file = File { skipped_lines: text[..start].lines().count() as u64, bytes: text.into(), start };
        let delimiter = self.delimiter.or(named).map_or_else(|| file.delimiter(), Ok)?;
        Ok((file, delimiter))
    }

    fn table(&self, file: &File, delimiter: u8) -> Result<impl Iterator<Item = Value> + Send + use<>, String> {
        file.check_quotes(delimiter)?;
        let names = self.check(file, delimiter).map_err(|cause| format!("is not a CSV table: {cause}"))?;
        // `a, b, c`: the space belongs to the delimiter.
        let spaced =
            file.rows(delimiter).next().is_some_and(|first| first.iter().skip(1).all(|it| it.starts_with(' ')));
        let tidy = move |row: StringRecord| {
            let cells = row.iter().enumerate();
            if spaced {
                cells.map(|(column, cell)| if column > 0 { unspaced(cell) } else { cell.into() }).collect()
            } else {
                row
            }
        };
        Ok(file.rows(delimiter).map(tidy).skip(usize::from(!self.headless)).map(move |row| match &names {
            Some(names) => {
                let named = names.iter().zip(&row).filter(|(name, _)| !name.is_empty());
                map(named.map(|(name, cell)| (name.clone(), cell.into())))
            }
            None => row.iter().map(Value::from).collect(),
        }))
    }

    /// Gives the columns' names, if they have any.
    fn check(&self, file: &File, delimiter: u8) -> Result<Option<Vec<String>>, String> {
        const TITLE: &str = "if a title stands above the header, set csv.skipLines";
        let Some(first) = file.rows(delimiter).next() else {
            return if self.headless { Ok(None) } else { Err("it is empty, without even a header".to_owned()) };
        };
        let spelt = |name: &str| {
            let expected = self.columns.iter().find(|column| column.to_lowercase() == name.to_lowercase());
            expected
                .filter(|_| !self.columns.iter().any(|column| column == name))
                .map_or(name, String::as_str)
                .to_owned()
        };
        let names: Option<Vec<String>> = match (self.headless, self.columns.is_empty()) {
            (true, true) => None,
            (true, false) => Some(self.columns.clone()),
            (false, _) => Some(first.iter().map(|name| spelt(name.trim())).collect()),
        };
        let mut distinct = HashSet::new();
        if let Some(repeat) = names.iter().flatten().position(|name| !name.is_empty() && !distinct.insert(name)) {
            return Err(format!("column {} has the same name as an earlier one", repeat + 1));
        }
        if let Some(missing) = self.columns.iter().find(|column| !distinct.contains(column)) {
            return Err(format!("the header has no column {missing}; {TITLE}"));
        }
        let width = names.as_ref().map_or(first.len(), Vec::len);
        let unnamed = |column: usize| names.as_ref().is_some_and(|names| names[column].is_empty());
        for row in file.rows(delimiter) {
            let line = || file.line_at(file.start + row.position().map_or(0, csv::Position::byte) as usize);
            if row.len() != width {
                return Err(format!("line {} has {} fields where {width} are expected; {TITLE}", line(), row.len()));
            }
            if let Some(column) = (0..width).find(|column| unnamed(*column) && !row[*column].trim().is_empty()) {
                return Err(format!(
                    "line {} has a value in column {}, which has no name; {TITLE}",
                    line(),
                    column + 1
                ));
            }
        }
        Ok(names)
    }

    /// Writes a list of objects or of lists, in UTF-8.
    pub fn write(&self, rows: &Value) -> Result<Vec<u8>, String> {
        let members = |of: &Value| of.try_iter().into_iter().flatten();
        let rows: Vec<Value> = if rows.kind() == ValueKind::Seq { members(rows).collect() } else { vec![rows.clone()] };
        let mut columns: IndexSet<Value> = self.columns.iter().map(Value::from).collect();
        if columns.is_empty() {
            columns.extend(rows.iter().filter(|row| row.kind() == ValueKind::Map).flat_map(members));
        }
        let mut writer = WriterBuilder::new()
            .delimiter(self.delimiter.unwrap_or(b','))
            .terminator(Terminator::CRLF)
            .from_writer(Vec::new());
        let header = (!self.headless && !columns.is_empty()).then(|| columns.iter().cloned().collect::<Value>());
        for row in header.iter().chain(&rows) {
            let cells: Vec<Value> = match row.kind() {
                ValueKind::Map => columns.iter().map(|column| row.get_item(column).unwrap_or_default()).collect(),
                ValueKind::Seq => members(row).collect(),
                _ => return Err("each row must be an object or a list".to_owned()),
            };
            writer.write_record(cells.iter().map(cell)).map_err(|_| "the rows differ in length")?;
        }
        writer.into_inner().map_err(|error| error.error().to_string())
    }
}

/// Each with its end, which is a lone CR in a spreadsheet's "CSV (Macintosh)".
fn whole_lines(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = text.find(['\r', '\n']).map_or(text.len(), |at| at + 1 + usize::from(text[at..].starts_with("\r\n")));
        let line;
        (line, text) = text.split_at(end);
        (!line.is_empty()).then_some(line)
    })
}

/// The reader takes no quote after a space for one.
fn unspaced(cell: &str) -> String {
    let cell = cell.strip_prefix(' ').unwrap_or(cell);
    let quoted = cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    quoted.map_or_else(|| cell.to_owned(), |inside| inside.replace("\"\"", "\""))
}

/// Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text.
fn cell(value: &Value) -> String {
    let text = text(value);
    let is_formula = text.starts_with(['=', '+', '-', '@', '\t', '\r']) && Number::of(value).is_none();
    if is_formula { format!("'{text}") } else { text.into_owned() }
}

struct File {
    bytes: Arc<[u8]>,
    start: usize,
    skipped_lines: u64,
}

/// Positions in a file.
struct Scan {
    open_quote: Option<usize>,
    /// After the last line break that is outside quotes.
    rows_end: usize,
}

impl File {
    /// The rows that hold anything.
    fn rows(&self, delimiter: u8) -> impl Iterator<Item = StringRecord> + Send + use<> {
        let mut input = Cursor::new(self.bytes.clone());
        input.set_position(self.start as u64);
        let reader: Reader<_> =
            ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(input);
        // Valid UTF-8 in memory, with any number of fields allowed, cannot fail to be read.
        reader.into_records().flatten().filter(|row| row.iter().any(|cell| !cell.trim().is_empty()))
    }

    /// The one usual delimiter that cuts the first rows into the same number of columns.
    fn delimiter(&self) -> Result<u8, String> {
        let widths = |delimiter: u8| self.rows(delimiter).take(100).map(|row| row.len());
        let in_first_row: Vec<u8> = DELIMITERS.into_iter().filter(|it| widths(*it).next() > Some(1)).collect();
        let even: Vec<u8> = in_first_row.iter().copied().filter(|it| widths(*it).min() == widths(*it).max()).collect();
        match (&even[..], &in_first_row[..]) {
            (&[only], _) | ([], &[only, ..]) => Ok(only),
            // One column, or a title: the second shows as uneven rows once they are cut.
            ([], []) => Ok(DELIMITERS.into_iter().find(|it| widths(*it).max() > Some(1)).unwrap_or(b',')),
            _ => Err("could be read with more than one delimiter; set csv.delimiter".to_owned()),
        }
    }

    /// The reader would take all the rest of the file as one field.
    fn check_quotes(&self, delimiter: u8) -> Result<(), String> {
        let Some(at) = self.scan(delimiter).open_quote else { return Ok(()) };
        Err(format!("is not a CSV table: the quote in line {} is never closed", self.line_at(at)))
    }

    /// The reader has a row begin with the line breaks before it, such as the second half of a CRLF.
    fn line_at(&self, position: usize) -> u64 {
        let breaks = self.bytes[position..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        self.bytes[self.start..position + breaks].split(|byte| *byte == b'\n').count() as u64 + self.skipped_lines
    }

    fn scan(&self, delimiter: u8) -> Scan {
        let (mut opened, mut may_open, mut rows_end) = (None, true, self.start);
        for (position, &byte) in self.bytes.iter().enumerate().skip(self.start) {
            match (byte, opened) {
                (b'"', Some(_)) => (opened, may_open) = (None, true),
                (b'"', None) if may_open => opened = Some(position),
                (b'\n' | b'\r', None) => (may_open, rows_end) = (true, position + 1),
                _ => may_open = byte == delimiter,
            }
        }
        Scan { open_quote: opened, rows_end }
    }
}
