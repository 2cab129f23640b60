//! `gather`: several bodies as one.

use crate::{
    failure::Failure,
    message::MAX_SIZE,
    program::{
        Compiler, Exchange,
        data::{self, Content, json, xml},
    },
    spec::{self, GatherFormat},
    work::{Reservation, UNCOUNTED, reserve},
};

pub const DEFAULT_ROOT: &str = "items";

pub struct Gather {
    format: GatherFormat,
    opening: String,
    separator: String,
    closing: String,
}

/// One body, checked and ready to be added.
pub struct Piece {
    text: String,
    _room: Reservation,
}

/// The pieces so far.
pub struct Gathering<'a> {
    gather: &'a Gather,
    text: String,
    is_empty: bool,
    room: Vec<Reservation>,
    reserved: usize,
}

impl Gather {
    /// `field` is where the specification stands, such as `split.gather`.
    pub fn compile(field: &str, spec: &spec::Gather, compiler: &mut Compiler<'_>) -> Self {
        let (format, root, root_field) = (spec.format, spec.root.as_deref(), format!("{field}.root"));
        if spec.separator.is_some() && format != GatherFormat::Text {
            compiler.problem(&format!("{field}.separator"), "applies only to as: text");
        }
        if root.is_some() && format == GatherFormat::Text {
            compiler.problem(&root_field, "applies only to json and xml");
        }
        let (opening, separator, closing) = match (format, root) {
            (GatherFormat::Text, _) => (String::new(), spec.separator.as_deref().unwrap_or("\n"), String::new()),
            (GatherFormat::Json, None) => ("[".to_owned(), ",", "]".to_owned()),
            (GatherFormat::Json, Some(key)) => (format!("{{{}:[", json::to_string(&key.into())), ",", "]}".to_owned()),
            (GatherFormat::Xml, root) => {
                let root = root.unwrap_or(DEFAULT_ROOT);
                let tag = start_tag(root, compiler);
                (compiler.or_note(&root_field, tag), "", format!("</{root}>"))
            }
        };
        Self { format, opening, separator: separator.to_owned(), closing }
    }

    pub fn or_json_list(field: &str, spec: Option<&spec::Gather>, compiler: &mut Compiler<'_>) -> Self {
        let list = spec::Gather { format: GatherFormat::Json, root: None, separator: None };
        Self::compile(field, spec.unwrap_or(&list), compiler)
    }

    /// The opening, the separator, the closing and the content type.
    pub fn framing(&self) -> [&str; 4] {
        [&self.opening, &self.separator, &self.closing, self.content_type()]
    }

    fn content_type(&self) -> &'static str {
        match self.format {
            GatherFormat::Json => data::JSON_TYPE,
            GatherFormat::Xml => data::XML_TYPE,
            GatherFormat::Text => data::TEXT_TYPE,
        }
    }

    /// Fails for good if the body is not of the format.
    pub fn piece(&self, body: Content<'_>) -> Result<Piece, Failure> {
        let checked = || -> Result<Piece, String> {
            let text = match self.format {
                GatherFormat::Text => &**body.text()?,
                GatherFormat::Json => body.json().and_then(|_| body.text())?.trim(),
                GatherFormat::Xml => xml::without_prolog(body.tree().and_then(|_| body.text())?).trim(),
            };
            Ok(Piece { _room: reserve(text.len())?, text: text.to_owned() })
        };
        checked().map_err(|cause| Failure::permanent(format!("the body to gather {cause}")))
    }

    /// Like [`Self::piece`], but a text that no step has changed is the string that it was before the split: `007`, or `12`.
    pub fn piece_of_part(&self, part: &Exchange) -> Result<Piece, Failure> {
        if self.format == GatherFormat::Json
            && part.message.header_text("Content-Type").is_some_and(|it| it == data::TEXT_TYPE)
            && let Some(text) = part.part.as_ref().filter(|began| **began == part.message.body())
        {
            let mut quoted = String::new();
            json::quote(&String::from_utf8_lossy(text), &mut quoted);
            let room = reserve(quoted.len()).map_err(|cause| Failure::permanent(format!("the body to gather {cause}")));
            return Ok(Piece { text: quoted, _room: room? });
        }
        self.piece(part.content())
    }

    pub fn begin(&self) -> Gathering<'_> {
        Gathering { gather: self, text: self.opening.clone(), is_empty: true, room: Vec::new(), reserved: 0 }
    }
}

impl Piece {
    pub fn into_text(self) -> String {
        self.text
    }
}

impl Gathering<'_> {
    pub fn add(&mut self, piece: Piece) -> Result<(), Failure> {
        let separator = if std::mem::take(&mut self.is_empty) { "" } else { &self.gather.separator };
        let size = self.text.len() + separator.len() + piece.text.len() + self.gather.closing.len();
        if size > MAX_SIZE {
            return Err(Failure::permanent(format!("the gathered body would be larger than {} MiB", MAX_SIZE >> 20)));
        }
        // A text that grows takes up to twice its length.
        let lacking = (2 * size).saturating_sub(self.reserved);
        if lacking >= UNCOUNTED {
            self.room.push(reserve(lacking).map_err(|cause| Failure::permanent(format!("the gathered body {cause}")))?);
            self.reserved += lacking;
        }
        self.text.extend([separator, piece.text.as_str()]);
        Ok(())
    }

    /// Makes it the body.
    pub fn finish(mut self, exchange: &mut Exchange) {
        self.text.push_str(&self.gather.closing);
        self.text.shrink_to_fit();
        exchange.set_body(self.text, self.gather.content_type());
    }
}

fn start_tag(root: &str, compiler: &Compiler<'_>) -> Result<String, String> {
    let mut tag = format!("<{}", xml::checked_name(root).map_err(|_| "is no XML name")?);
    if let Some((prefix, _)) = root.split_once(':') {
        let uri = compiler.flow.namespaces.get(prefix).ok_or("its prefix is not among the flow's namespaces")?;
        tag += &format!(" xmlns:{prefix}=\"");
        xml::escape(uri, true, &mut tag)?;
        tag.push('"');
    }
    Ok(tag + ">")
}
