//! What `xml` and `xpath()` give. XML cannot tell one element from a list of one, so one value is both: whoever wants
//! text calls [`single`], and whoever wants a list calls [`Nodes::each`].

use std::{borrow::Cow, fmt, sync::Arc};

use indexmap::IndexSet;
use minijinja::{
    Value,
    value::{Object, ObjectRepr},
};
use uppsala::NodeId;

use super::{Shape, Tree};
use crate::program::data::{self, json, number};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The `xml` variable.
    Path,
    XPath,
}

/// One or more nodes of a document.
#[derive(Clone, Debug)]
pub struct Nodes {
    tree: Arc<Tree>,
    ids: Ids,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
enum Ids {
    One([NodeId; 1]),
    Several(Arc<[NodeId]>),
}

/// The value for a place that takes only one: a node's text, or null for `xsi:nil`. Any other value stays as it is.
pub fn single(value: &Value) -> Result<Cow<'_, Value>, &'static str> {
    let Some(nodes) = Nodes::of(value) else { return Ok(Cow::Borrowed(value)) };
    match *nodes.ids() {
        [only] if nodes.tree.is_nil(only) => Ok(Cow::Owned(().into())),
        [only] => Ok(Cow::Owned((&*nodes.tree.text(only)).into())),
        _ => Err("several XML nodes match where one value is wanted; pick one with [0], or use join, map or in"),
    }
}

impl Nodes {
    /// Undefined if there are none.
    pub fn value(tree: &Arc<Tree>, ids: Arc<[NodeId]>, origin: Origin) -> Value {
        let ids = match *ids {
            [] => return Value::UNDEFINED,
            [only] => Ids::One([only]),
            _ => Ids::Several(ids),
        };
        Value::from_object(Self { tree: tree.clone(), ids, origin })
    }

    pub fn of(value: &Value) -> Option<&Self> {
        value.downcast_object_ref()
    }

    fn ids(&self) -> &[NodeId] {
        match &self.ids {
            Ids::One(only) => only,
            Ids::Several(all) => all,
        }
    }

    pub fn count(&self) -> usize {
        self.ids().len()
    }

    /// The node, if there is just one, with its document.
    pub fn only(&self) -> Option<(&Arc<Tree>, NodeId)> {
        if let [only] = self.ids() { Some((&self.tree, *only)) } else { None }
    }

    fn at(&self, index: usize) -> Option<Value> {
        let ids = Ids::One([*self.ids().get(index)?]);
        Some(Value::from_object(Self { tree: self.tree.clone(), ids, origin: self.origin }))
    }

    /// Each node as a value of its own.
    pub fn each(&self) -> impl Iterator<Item = Value> + Send + use<> {
        let all = self.clone();
        (0..self.count()).filter_map(move |index| all.at(index))
    }

    /// The children or attributes of this name, of all the nodes.
    fn named(&self, name: &str) -> Value {
        let ids = match self.ids() {
            [only] => self.tree.named(*only, name),
            all => all.iter().flat_map(|parent| self.tree.named(*parent, name).to_vec()).collect(),
        };
        Self::value(&self.tree, ids, self.origin)
    }

    /// The attributes and children, by name.
    pub fn fields(&self) -> Value {
        let mut names = IndexSet::new();
        for &node in self.ids() {
            names.extend(self.tree.attributes(node).into_iter().map(|(_, name, _)| Cow::from(format!("@{name}"))));
            names.extend(self.tree.elements(node).map(|(_, _, name)| Cow::from(name)));
        }
        data::map(names.into_iter().map(|name| (name.to_string(), self.named(&name))))
    }

    pub fn is_nil(&self) -> bool {
        self.ids().iter().all(|node| self.tree.is_nil(*node))
    }

    /// Whether every node holds elements and no text of its own.
    pub fn are_records(&self) -> bool {
        self.ids().iter().all(|node| self.tree.is_record(*node))
    }

    pub fn are_empty(&self) -> bool {
        self.ids().iter().all(|node| !self.tree.has_elements(*node) && self.tree.text(*node).trim().is_empty())
    }

    /// A node holds unless it is nil, or its text is false or zero. An empty one holds only as XPath's test of presence.
    fn holds(&self, node: NodeId) -> bool {
        if self.tree.has_elements(node) {
            return true;
        }
        match self.tree.text(node).trim() {
            _ if self.tree.is_nil(node) => false,
            "" => self.origin == Origin::XPath,
            text => !text.eq_ignore_ascii_case("false") && !number::is_zero(text),
        }
    }

    /// The markup of a lone element.
    pub fn element(&self) -> Option<Vec<u8>> {
        if let [only] = self.ids() { self.tree.markup(*only) } else { None }
    }

    /// Elements as they are, and attributes and texts escaped.
    pub fn write_markup(&self, out: &mut String) -> Result<(), &'static str> {
        for &node in self.ids() {
            match self.tree.markup(node) {
                Some(element) => out.push_str(&String::from_utf8_lossy(&element)),
                None => super::escape(&self.tree.text(node), false, out)?,
            }
        }
        Ok(())
    }

    /// Whether the JSON of these nodes is one string.
    pub fn is_text(&self) -> bool {
        matches!(*self.ids(), [only] if !self.tree.is_nil(only) && !self.is_object(only))
    }

    /// An empty element with attributes would lose all that it says if it were its text.
    fn is_object(&self, node: NodeId) -> bool {
        self.tree.is_record(node) || (self.tree.has_data_attributes(node) && self.tree.text(node).is_empty())
    }

    /// Several nodes make a list.
    pub fn write_json(&self, out: &mut String) {
        let write = |&node: &NodeId, out: &mut String| match node {
            _ if self.tree.is_nil(node) => out.push_str("null"),
            _ if self.is_object(node) => Shape::default().write(&self.tree, node, out),
            _ => json::quote(&self.tree.text(node), out),
        };
        match self.ids() {
            [only] => write(only, out),
            all => json::write_list(all, out, write),
        }
    }
}

impl Object for Nodes {
    /// Not a sequence to MiniJinja, which would recurse for ever into a node that is a list of itself.
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match (key.as_str(), key.as_i64()) {
            (Some("#text"), _) if self.count() == 1 => Some((&*self.tree.text(self.ids()[0])).into()),
            (Some("#text"), _) => Some(self.ids().iter().map(|node| Value::from(&*self.tree.text(*node))).collect()),
            (Some(name), _) => Some(self.named(name)),
            (_, Some(back @ ..0)) => self.at(self.count().checked_add_signed(back.try_into().ok()?)?),
            (_, forward) => self.at(forward?.try_into().ok()?),
        }
    }

    fn is_true(self: &Arc<Self>) -> bool {
        self.ids().iter().any(|node| self.holds(*node))
    }

    fn render(self: &Arc<Self>, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [only] = self.ids() {
            return out.write_str(&self.tree.text(*only));
        }
        let mut list = String::new();
        self.write_json(&mut list);
        out.write_str(&list)
    }
}
