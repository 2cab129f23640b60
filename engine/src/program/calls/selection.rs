//! `store.select`, and the record of what it gave, to which a later `delete` keeps.

use std::sync::{Arc, OnceLock};

use super::{Request, StoreRequest, Targets, store::TARGET};
use crate::{
    failure::Failure,
    message::{Message, Response},
    program::{Compiler, Exchange, StepContext, data, steps::Gather},
    spec::StoreStep,
};

const DEFAULT_LIMIT: u32 = 100;
const UNFIT: &str = "store.select cannot gather it: its body has another format, or it has attachments";

/// An entry as it was when it was selected. Writing it again gives it another version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub number: i64,
    pub written: i64,
}

pub struct Selected {
    pub version: Version,
    pub id: String,
    pub message: Message,
}

#[derive(Debug)]
pub struct Selection {
    store: String,
    id: Option<String>,
    /// Of the exchange that selected.
    depth: u8,
    pub entries: Vec<Version>,
}

pub struct Select {
    store: String,
    limit: u32,
    gather: Gather,
}

impl Select {
    pub fn compile(spec: &StoreStep, compiler: &mut Compiler<'_>) -> Option<Self> {
        Some(Self {
            store: spec.select.clone()?,
            limit: spec.limit.unwrap_or(DEFAULT_LIMIT),
            gather: Gather::or_json_list("store.gather", spec.gather.as_ref(), compiler),
        })
    }

    pub async fn run(
        &self,
        id: Option<&str>,
        exchange: &mut Exchange,
        context: &StepContext<'_, impl Targets>,
    ) -> Result<(), Failure> {
        let (store, found) = (&self.store, OnceLock::new());
        let request = StoreRequest::Select { store, id, limit: self.limit, found: &found };
        let mocked = context.call(&TARGET, Request::Store(request)).await?;
        let found = found.into_inner().unwrap_or_default();
        let entries = found.iter().map(|entry| entry.version).collect();
        exchange.set_response(match mocked {
            Some(response) => response,
            None => self.gathered(found, context).await?,
        });
        exchange.selections.retain(|earlier| (&earlier.store, earlier.id.as_deref()) != (store, id));
        let id = id.map(str::to_owned);
        exchange.selections.push(Arc::new(Selection { store: store.clone(), id, depth: exchange.depth, entries }));
        Ok(())
    }

    /// Entries that cannot be gathered fail this selection, and are set aside so that they do not fail every later one.
    async fn gathered(
        &self,
        found: Vec<Selected>,
        context: &StepContext<'_, impl Targets>,
    ) -> Result<Response, Failure> {
        let (mut gathering, count) = (self.gather.begin(), found.len());
        let (mut unfit, mut first_failure) = (Vec::new(), None);
        for Selected { id, message, version } in found {
            let entry = Exchange::new(message, 1);
            let piece = entry.attachments.refuse("store.select").and_then(|()| self.gather.piece(entry.content()));
            match piece {
                Ok(piece) => gathering.add(piece)?,
                Err(failure) => {
                    unfit.push(version);
                    first_failure.get_or_insert_with(|| failure.within(&format!("entry {id:?}")));
                }
            }
        }
        if let Some(failure) = first_failure {
            let request = StoreRequest::SetAside { entries: &unfit, error: UNFIT };
            context.call(&TARGET, Request::Store(request)).await?;
            let note = format!("entries of data store {} that are now set aside: {}", self.store, unfit.len());
            return Err(Failure::permanent(format!("{failure}; {note}")));
        }
        let mut all = Exchange::new(Message::default(), 1);
        gathering.finish(&mut all);
        all.message.set_application_header("EntryCount", data::to_header(&count.into()));
        Ok(Response { status: if count == 0 { 404 } else { 200 }, message: all.message })
    }
}

/// `None` stands for any ID.
pub fn ids_overlap(one: Option<&str>, other: Option<&str>) -> bool {
    one.zip(other).is_none_or(|(one, other)| one == other)
}

impl Exchange {
    /// What a `delete` may touch. `None` if no `select` has looked at this store and ID.
    pub(super) fn selected_in(&self, store: &str, id: Option<&str>) -> Result<Option<Vec<Version>>, Failure> {
        let own = self.selections.iter().filter(|it| it.store == store && ids_overlap(it.id.as_deref(), id));
        let own: Vec<_> = own.collect();
        if id.is_none() && own.iter().any(|selection| selection.depth < self.depth) {
            let cause = "a part would delete what was selected for all parts; give it an id, or delete after the split";
            return Err(Failure::permanent(cause));
        }
        Ok((!own.is_empty()).then(|| own.iter().flat_map(|selection| selection.entries.iter().copied()).collect()))
    }
}
