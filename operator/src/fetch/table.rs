//! The cached objects of one kind, and which of them have changed.

use std::collections::BTreeMap;

use kube::api::{ApiResource, DynamicObject};

use super::Cache;

/// A flow, a broker or a policy. Nodes have an empty namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub namespace: String,
    pub name: String,
}

impl Id {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn sibling(&self, name: &str) -> Self {
        Self::new(&self.namespace, name)
    }
}

/// What an object is indexed by, such as its flow, and its own name.
pub type Key = (Id, String);

/// The fields of an object that the operator needs.
pub trait Row: PartialEq + Send + Sized + 'static {
    const LABELS: &str = "app.kubernetes.io/managed-by=weir-operator";
    const FIELDS: &str = "";
    /// The row needs nothing else, and the objects may be large.
    const METADATA_ONLY: bool = false;
    /// A cluster may lack the kind, and then has no such objects.
    const OPTIONAL: bool = false;

    fn resource() -> ApiResource;

    fn table(cache: &mut Cache) -> &mut Table<Self>;

    /// The name to index it by, and the row. `None` if the object is of no interest.
    fn read(object: &DynamicObject) -> Option<(String, Self)>;

    /// Keeps the fields that the operator has set, which a watch event does not have.
    fn inherit(&mut self, _previous: &Self) {}

    /// Saves what must outlast the object, which may be deleted before its flow is next reconciled.
    fn on_event(&self, _filed_under: &Id, _world: &mut Cache) {}

    /// Whether the difference can matter to anything but the object itself.
    fn affects_others(&self, _previous: &Self) -> bool {
        true
    }
}

pub struct Table<R> {
    rows: BTreeMap<Key, R>,
    /// The changed rows, each with whether its change affects other objects.
    changed: BTreeMap<Id, bool>,
}

impl<R> Default for Table<R> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), changed: BTreeMap::new() }
    }
}

impl<R: Row> Table<R> {
    pub fn get(&self, id: &Id) -> Option<&R> {
        self.under(id).next().map(|(_, row)| row)
    }

    /// The rows indexed by `id`, with their names.
    pub fn under<'a>(&'a self, id: &Id) -> impl Iterator<Item = (&'a str, &'a R)> + use<'a, R> {
        let after = Id { namespace: id.namespace.clone(), name: format!("{}\0", id.name) };
        let rows = self.rows.range((id.clone(), String::new())..(after, String::new()));
        rows.map(|((_, name), row)| (name.as_str(), row))
    }

    pub fn in_namespace<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = (&'a Id, &'a R)> {
        let rows = self.rows.range((Id::new(namespace, ""), String::new())..);
        rows.map(|((id, _), row)| (id, row)).take_while(move |(id, _)| id.namespace == namespace)
    }

    /// A change made through this triggers no reconcile.
    pub fn get_mut(&mut self, id: &Id, name: &str) -> Option<&mut R> {
        self.rows.get_mut(&(id.clone(), name.to_owned()))
    }

    pub fn put(&mut self, key: Key, mut row: R) {
        let affects_others = match self.rows.get(&key) {
            Some(previous) => {
                row.inherit(previous);
                if row == *previous {
                    return;
                }
                row.affects_others(previous)
            }
            None => true,
        };
        *self.changed.entry(key.0.clone()).or_default() |= affects_others;
        self.rows.insert(key, row);
    }

    pub fn remove(&mut self, key: &Key) {
        if self.rows.remove(key).is_some() {
            self.changed.insert(key.0.clone(), true);
        }
    }

    /// Takes a fresh listing of one namespace, or of all if `scope` is empty.
    pub fn replace(&mut self, scope: &str, listed: BTreeMap<Key, R>) {
        let in_scope = |key: &&Key| scope.is_empty() || key.0.namespace == scope;
        let gone: Vec<Key> =
            self.rows.keys().filter(in_scope).filter(|key| !listed.contains_key(key)).cloned().collect();
        gone.iter().for_each(|key| self.remove(key));
        listed.into_iter().for_each(|(key, row)| self.put(key, row));
    }

    pub fn take_changes(&mut self) -> BTreeMap<Id, bool> {
        std::mem::take(&mut self.changed)
    }
}
