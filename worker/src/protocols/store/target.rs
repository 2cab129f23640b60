//! The calls of a flow's steps to its database.

use async_trait::async_trait;
use weir_engine::{
    failure::Failure,
    message::Message,
    program::calls::{Held, Request, Response, StepRef, StoreRequest},
};

use crate::{
    Flow,
    admin::Ping,
    protocols::{CallResult, Target},
};

pub struct StoreTarget;

fn of_store(request: Request<'_>) -> StoreRequest<'_> {
    let Request::Store(request) = request else { unreachable!("not a step that uses the store") };
    request
}

fn change_of(held: &Held) -> StoreRequest<'_> {
    of_store(held.request())
}

#[async_trait]
impl Target for StoreTarget {
    async fn call(&self, flow: &Flow, step: &StepRef, request: Request<'_>) -> CallResult {
        let database = flow.store.as_ref().ok_or_else(|| Failure::outage(crate::store::MISSING))?;
        let request = match request {
            Request::Commit(changes) => {
                return database.apply(changes.iter().map(change_of).collect::<Vec<_>>()).await.map(|()| None);
            }
            request => of_store(request),
        };
        let found = |entry: Option<Message>| {
            Some(Response { status: if entry.is_some() { 200 } else { 404 }, message: entry.unwrap_or_default() })
        };
        match request {
            StoreRequest::Write { .. }
            | StoreRequest::Delete { .. }
            | StoreRequest::DeleteSelected { .. }
            | StoreRequest::Collect(_) => database.apply([request]).await?,
            StoreRequest::Select { store, id, limit, found } => {
                let selected = database.select(store, id, limit).await?;
                found.get_or_init(|| selected);
            }
            StoreRequest::SetAside { entries, error } => database.set_aside_selected(step, entries, error).await?,
            StoreRequest::Next { counter, key } => {
                return Ok(found(Some(Message::new(database.next_number(counter, key).await?.to_string()))));
            }
            StoreRequest::Get { store, id } => return Ok(found(database.get(store, id).await?)),
            StoreRequest::Seen { key } => return Ok(found(database.seen(step, key).await?)),
            StoreRequest::Remember { key, ttl, answer } => database.remember(step, key, ttl, answer).await?,
            StoreRequest::Release { key } => database.release(step, key).await?,
        }
        Ok(None)
    }

    /// The database is pinged once for the whole flow.
    async fn ping(&self) -> Option<Ping> {
        None
    }
}
