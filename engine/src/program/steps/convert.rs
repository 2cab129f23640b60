//! `convert`, among JSON, XML and CSV.

use minijinja::{Value, value::ValueKind};

use super::Pure;
use crate::{
    failure::Failure,
    program::{
        Compiler, Exchange,
        data::{
            self,
            csv::{Dialect, Writer},
            json, xml,
        },
    },
    spec::{ConvertStep, Format},
    work::{footprint, reserve},
};

pub struct Convert {
    from: Format,
    to: Format,
    csv: Dialect,
    writer: Writer,
    shape: xml::Shape,
    root: Option<String>,
    /// The flow's namespaces: each prefix with its colon, and its attribute.
    declarations: Vec<(String, String)>,
}

impl Convert {
    pub fn compile(spec: &ConvertStep, compiler: &mut Compiler<'_>) -> Self {
        let (from, to) = (spec.from, spec.to);
        for (mistaken, field, cause) in [
            (from == to, "convert.to", "is the same as from"),
            (spec.csv.is_some() && ![from, to].contains(&Format::Csv), "convert.csv", "applies only to CSV"),
            (spec.root.is_some() && to != Format::Xml, "convert.root", "applies only to writing XML"),
            (!spec.lists.is_empty() && from != Format::Xml, "convert.lists", "applies only to reading XML"),
            (spec.keep_prefixes && from != Format::Xml, "convert.keepPrefixes", "applies only to reading XML"),
            (spec.root.as_ref().is_some_and(|it| xml::checked_name(it).is_err()), "convert.root", "is no XML name"),
        ] {
            if mistaken {
                compiler.problem(field, cause);
            }
        }
        let namespaces = &compiler.flow.namespaces;
        let shape = compiler.or_note("convert.lists", xml::Shape::new(namespaces, spec.keep_prefixes, &spec.lists));
        let declare = |(prefix, uri): (&String, &String)| {
            let mut attribute = format!(" xmlns:{prefix}=\"");
            xml::escape(uri, true, &mut attribute).ok()?;
            Some((format!("{prefix}:"), attribute + "\""))
        };
        let declarations = namespaces.iter().filter_map(declare).collect();
        let options = |format| spec.csv.as_ref().filter(|_| format == Format::Csv);
        let csv = compiler.or_note("convert.csv", Dialect::new(options(from)));
        let writer = compiler.or_note("convert.csv", Writer::new(options(to), from == Format::Xml));
        Self { from, to, csv, writer, shape, root: spec.root.clone(), declarations }
    }

    fn to_xml(&self, value: Value) -> Result<String, String> {
        let (name, content) = match (&self.root, only_member(&value)) {
            (root, _) if value.kind() == ValueKind::Seq => {
                (root.as_deref().unwrap_or("rows").to_owned(), data::map([("row".to_owned(), value)]))
            }
            (Some(root), _) => (root.clone(), value),
            (None, Some((name, content))) if content.kind() != ValueKind::Seq => (name, content),
            (None, _) => return Err("it has no single root; set convert.root".to_owned()),
        };
        let mut out = String::new();
        xml::write(&name, &content, &mut out)?;
        let used = |prefix: &str| out.contains(&format!("<{prefix}")) || out.contains(&format!(" {prefix}"));
        let declared: String = self.declarations.iter().filter(|it| used(&it.0)).map(|it| it.1.as_str()).collect();
        out.insert_str(1 + xml::element_name(&name).len(), &declared);
        xml::parse(&out).map_err(|_| "a prefix is not among the flow's namespaces, or is declared twice")?;
        Ok(out)
    }
}

impl Pure for Convert {
    fn apply(&self, exchange: &mut Exchange) -> Result<(), Failure> {
        let footprint = match self.from {
            Format::Json => footprint::converted_json,
            Format::Xml => footprint::converted_xml,
            Format::Csv => footprint::converted_table,
        };
        let room = data::unpacked(&exchange.message).and_then(|body| reserve(footprint(&body)));
        let _room = room.map_err(|cause| Failure::permanent(format!("the body {cause}")))?;
        let read = match self.from {
            Format::Json => exchange.content().json(),
            Format::Xml => exchange.content().tree().map(|tree| self.shape.read(tree)),
            Format::Csv => self.csv.read(&exchange.message).map(Iterator::collect),
        };
        let value = read.map_err(|cause| Failure::permanent(format!("the body {cause}")))?;
        let (written, content_type) = match self.to {
            Format::Json => (Ok(json::to_string(&value).into()), data::JSON_TYPE),
            Format::Xml => (self.to_xml(value).map(Vec::from), data::XML_TYPE),
            Format::Csv => (self.writer.write(value), &*self.writer.content_type()),
        };
        let body = written.map_err(|cause| Failure::permanent(format!("the body cannot be converted: {cause}")))?;
        exchange.set_body(body, content_type);
        Ok(())
    }
}

fn only_member(value: &Value) -> Option<(String, Value)> {
    let key = value.try_iter().ok().filter(|_| value.kind() == ValueKind::Map && value.len() == Some(1))?.next()?;
    Some((key.to_string(), value.get_item(&key).ok()?))
}
