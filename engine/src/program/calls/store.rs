//! The `store` step, and what it, `idempotent`, `counter` and `aggregate` ask of the database.

use std::{
    borrow::Cow,
    sync::{Arc, LazyLock, OnceLock},
    time::Duration,
};

use super::{Description, Selected, Version, selection::Select};
use crate::{
    failure::Failure,
    message::Message,
    program::{
        Compiler, Exchange, StepContext,
        batch::Member,
        calls::{Request, Targets},
        key::Key,
    },
    spec::StoreStep,
};

/// One database serves all of a flow's stores, so they share their outages.
pub static TARGET: LazyLock<Arc<str>> = LazyLock::new(|| "the store".into());

/// `Get` and `Seen` answer with status 200 if there is an entry, and 404 if there is none.
pub enum StoreRequest<'a> {
    Write {
        store: &'a str,
        id: &'a str,
        /// `None`: it stays until it is taken or deleted.
        ttl: Option<Duration>,
        /// It replaces all else under its ID.
        overwrites: bool,
        message: &'a Message,
    },
    Get {
        store: &'a str,
        id: &'a str,
    },
    Delete {
        store: &'a str,
        id: &'a str,
    },
    /// Has no answer, and fills `found`.
    Select {
        store: &'a str,
        id: Option<&'a str>,
        limit: u32,
        found: &'a OnceLock<Vec<Selected>>,
    },
    /// Deletes those of `entries` that are unchanged, and have the ID if there is one.
    DeleteSelected {
        store: &'a str,
        id: Option<&'a str>,
        entries: &'a [Version],
    },
    /// Keeps those of `entries` that are unchanged out of later selections, until a person retries them.
    SetAside {
        entries: &'a [Version],
        error: &'a str,
    },
    /// Answers with a number as its body: the same for each request with this `key`.
    Next {
        counter: &'a str,
        key: &'a str,
    },
    Collect(&'a Member),
    /// Was a message with this key done before, at this step? If not, the key is reserved.
    Seen {
        key: &'a str,
    },
    /// Sent once the message is done.
    Remember {
        key: &'a str,
        ttl: Duration,
        /// What the caller is told. `Seen` gives it back.
        answer: Option<&'a Message>,
    },
    /// Sent instead if the message has failed.
    Release {
        key: &'a str,
    },
}

pub struct StoreCall {
    spec: StoreStep,
    id: Option<Key>,
    ttl: Option<Duration>,
    select: Option<Select>,
}

impl StoreCall {
    pub fn compile(spec: &StoreStep, compiler: &mut Compiler<'_>) -> Self {
        let id = spec.id.as_ref().map(|id| Key::compile("store.id", id, compiler));
        Self { spec: spec.clone(), id, ttl: spec.ttl.map(|ttl| ttl.0), select: Select::compile(spec, compiler) }
    }

    pub async fn run(&self, exchange: &mut Exchange, context: &StepContext<'_, impl Targets>) -> Result<(), Failure> {
        let given = self.id.as_ref().map(|id| id.render(exchange)).transpose()?;
        let id = &given.clone().unwrap_or_else(|| exchange.message.id().into());
        if id.is_empty() {
            return Err(Failure::permanent("the entry's ID is empty"));
        }
        if let Some(select) = &self.select {
            return select.run(given.as_deref(), exchange, context).await;
        }
        let StoreStep { write, get, delete, overwrite, .. } = &self.spec;
        let selected =
            delete.as_ref().map(|store| exchange.selected_in(store, given.as_deref())).transpose()?.flatten();
        let (ttl, overwrites, deleted) = (self.ttl, *overwrite == Some(true), delete.as_deref().unwrap_or_default());
        let message = if write.is_some() { exchange.bundled()? } else { Cow::Borrowed(&exchange.message) };
        let request = match (write, get, &selected) {
            (Some(store), ..) => StoreRequest::Write { store, id, ttl, overwrites, message: &message },
            (_, Some(store), _) => StoreRequest::Get { store, id },
            (.., Some(entries)) => StoreRequest::DeleteSelected { store: deleted, id: given.as_deref(), entries },
            _ => StoreRequest::Delete { store: deleted, id },
        };
        if let Some(response) = context.call(&TARGET, Request::Store(request)).await? {
            exchange.set_stored_response(response)?;
        }
        exchange.has_reset |= delete.is_some();
        Ok(())
    }
}

impl StoreRequest<'_> {
    /// `None` for what `idempotent`, `counter` and `aggregate` ask, which shows in a test's results instead.
    pub(super) fn describe(&self) -> Option<Description> {
        match self {
            Self::Write { store, id, message, .. } => Some(Description::new(format!("{store}/{id}"), message)),
            Self::Get { store, id } | Self::Delete { store, id } => {
                Some(Description::new(format!("{store}/{id}"), &Message::default()))
            }
            Self::Select { store, id, .. } | Self::DeleteSelected { store, id, .. } => Some(Description::new(
                id.map_or_else(|| (*store).to_owned(), |id| format!("{store}/{id}")),
                &Message::default(),
            )),
            Self::Next { .. } | Self::Collect(_) | Self::SetAside { .. } => None,
            Self::Seen { .. } | Self::Remember { .. } | Self::Release { .. } => None,
        }
    }
}
