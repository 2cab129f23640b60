//! Resolves a schema's includes and imports among the files that the flow names, and nowhere else.
//!
//! The validator reads them only from a folder, and passes over what it cannot find. So each reference is resolved here
//! first, and rewritten to name a file in a folder that exists while the validator is built.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    env, fs, io,
    path::{Path, PathBuf},
};

use uppsala::{Document, NodeId, QName, XsdValidator};

use super::{
    facets::{self, NotText},
    local_name,
};
use crate::program::data::{from_declaration, xml};

const XML_NAMESPACE: &str = "http://www.w3.org/XML/1998/namespace";
const MOST_FILES: usize = 500;
const DEEPEST: usize = 15;

pub fn validator(text: &str, others: &BTreeMap<String, String>) -> Result<XsdValidator, String> {
    // A file that does not parse is reported if it is used.
    let schemas = others.values().map(String::as_str).chain([text]).filter_map(|text| parse("", text).ok());
    let not_text = NotText::among(&schemas.collect::<Vec<_>>());
    let mut composer = Composer { others, not_text, files: Vec::new(), open: Vec::new(), shared: HashMap::new() };
    let name = others.iter().find(|(_, other)| *other == text).map_or("the schema", |(name, _)| name);
    composer.add(name, text)?;
    let (files, root) = (&composer.files, parse(name, &composer.files[0])?);
    let built = if files.len() == 1 {
        XsdValidator::from_schema(&root)
    } else {
        let folder = Folder::holding(files).map_err(|error| format!("its imports need a temporary folder: {error}"))?;
        XsdValidator::from_schema_with_base_path(&root, Some(&folder.0.join(file_name(0))))
    };
    built.map_err(|error| format!("is not a usable XML Schema: {error}"))
}

fn file_name(index: usize) -> String {
    format!("{index}.xsd")
}

fn parse<'a>(name: &str, text: &'a str) -> Result<Document<'a>, String> {
    uppsala::parse(from_declaration(text)).map_err(|error| format!("{name} is not well-formed XML: {error}"))
}

/// The elements directly under `schema` that are of one of these kinds.
fn top_level(schema: &Document<'_>, kinds: &[&str]) -> Vec<NodeId> {
    let children = schema.document_element().into_iter().flat_map(|root| schema.children_iter(root));
    children
        .filter(|child| schema.element_qname_parts(*child).is_some_and(|(.., kind)| kinds.contains(&kind)))
        .collect()
}

struct Composer<'a> {
    others: &'a BTreeMap<String, String>,
    not_text: NotText,
    files: Vec<String>,
    /// The chain of references that leads to the current file, with positions among `files`.
    open: Vec<(&'a str, usize)>,
    /// The files that are written once, however often they are named.
    shared: HashMap<&'a str, usize>,
}

impl<'a> Composer<'a> {
    /// The file's position, and whether it brings groups or attributes. The validator reads a file once, and knows
    /// those only in the schema that named it first, so such a file is written again for each reference.
    fn add(&mut self, name: &'a str, text: &str) -> Result<(usize, bool), String> {
        let open = self.open.iter().find(|(open, _)| *open == name).map(|(_, index)| index);
        if let Some(index) = open.or(self.shared.get(name)) {
            return Ok((*index, false));
        }
        if self.files.len() >= MOST_FILES || self.open.len() >= DEEPEST {
            return Err(format!("a schema may include and import {MOST_FILES} times, and {DEEPEST} deep"));
        }
        let (index, mut schema) = (self.files.len(), parse(name, text)?);
        self.files.push(String::new());
        self.open.push((name, index));
        let mut has_groups = !top_level(&schema, &["group", "attributeGroup", "attribute"]).is_empty();
        for reference in top_level(&schema, &["include", "import", "redefine"]) {
            let [location, namespace] = ["schemaLocation", "namespace"].map(|it| schema.get_attribute(reference, it));
            let found = self.find(name, location, namespace)?.map(|(name, text)| self.add(name, text)).transpose()?;
            let Some(element) = schema.element_mut(reference) else { continue };
            element.remove_attribute("schemaLocation");
            if let Some((other, brings_groups)) = found {
                element.set_attribute(QName::local("schemaLocation"), file_name(other).into());
                has_groups |= brings_groups;
            }
        }
        self.open.pop();
        define_groups_before_use(&mut schema);
        facets::rewrite(&mut schema, &self.not_text);
        let text = schema.to_xml();
        self.files[index] = xml::without_prolog(&text).to_owned();
        self.shared.extend((!has_groups).then_some((name, index)));
        Ok((index, has_groups))
    }

    /// By the last part of the location, or else by the namespace. `None` for an import that needs no file.
    fn find(
        &self,
        from: &str,
        location: Option<&str>,
        namespace: Option<&str>,
    ) -> Result<Option<(&'a str, &'a str)>, String> {
        let all = || self.others.iter().map(|(name, text)| (name.as_str(), text.as_str()));
        let file = location.and_then(|location| location.trim().rsplit(['/', '\\']).next());
        let defines_namespace = |(name, text): &(&str, &str)| {
            let target = |schema: Document<'_>| {
                schema.document_element().and_then(|root| schema.get_attribute(root, "targetNamespace")) == namespace
            };
            namespace.is_some_and(|namespace| text.contains(namespace)) && parse(name, text).is_ok_and(target)
        };
        let found = all().find(|(name, _)| Some(*name) == file);
        let found = found.or_else(|| all().find(|(name, _)| file.is_some_and(|file| file.eq_ignore_ascii_case(name))));
        match (found.or_else(|| all().find(defines_namespace)), file) {
            (None, Some(file)) if namespace != Some(XML_NAMESPACE) => {
                Err(format!("{from} refers to {file}; put that in a ConfigMap, and name it in xsd.imports"))
            }
            (found, _) => Ok(found),
        }
    }
}

/// The validator takes a group for empty if another group uses it before its definition.
fn define_groups_before_use(schema: &mut Document<'_>) {
    let Some(root) = schema.document_element() else { return };
    for kind in ["group", "attributeGroup"] {
        let groups = top_level(schema, &[kind]);
        let by_name: HashMap<&str, NodeId> =
            groups.iter().filter_map(|group| Some((schema.get_attribute(*group, "name")?, *group))).collect();
        let (mut order, mut seen) = (Vec::new(), HashSet::new());
        let mut pending: Vec<(NodeId, bool)> = groups.iter().map(|group| (*group, false)).collect();
        while let Some((group, is_ready)) = pending.pop() {
            if is_ready {
                order.push(group);
            } else if seen.insert(group) {
                pending.push((group, true));
                let is_use = |node: &NodeId| schema.element_qname_parts(*node).is_some_and(|(.., it)| it == kind);
                let uses = schema.descendants(group).into_iter().filter(is_use);
                let used = uses.filter_map(|node| by_name.get(local_name(schema.get_attribute(node, "ref")?)));
                pending.extend(used.map(|group| (*group, false)));
            }
        }
        order.into_iter().for_each(|group| schema.append_child(root, group));
    }
}

/// Removed when it is dropped.
struct Folder(PathBuf);

impl Folder {
    fn holding(files: &[String]) -> io::Result<Self> {
        let create = |parent: &Path| {
            let path = parent.join(format!("weir-xsd-{}", uuid::Uuid::new_v4()));
            fs::create_dir(&path).map(|()| Self(path))
        };
        // A container whose root is read-only can still write to /dev/shm.
        let folder = create(&env::temp_dir()).or_else(|_| create(Path::new("/dev/shm")))?;
        files.iter().enumerate().try_for_each(|(index, text)| fs::write(folder.0.join(file_name(index)), text))?;
        Ok(folder)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        drop(fs::remove_dir_all(&self.0));
    }
}
