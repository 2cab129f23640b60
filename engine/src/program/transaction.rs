//! `transaction`: an attempt's sends or writes are held, and made in one commit once its steps are done.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{
    Exchange,
    calls::{Call, Held, Request, StepRef, StoreRequest, Targets, ids_overlap},
    run::{Ended, Run},
    steps::Step,
};
use crate::{
    failure::{Failure, FailureKind},
    message::{MAX_SIZE, Message, Response},
    spec,
    work::{self, Reservation, UNCOUNTED, reserve},
};

const MOST_HELD: usize = 10_000;

#[derive(Clone, Copy)]
pub struct Transaction<'a> {
    kind: spec::Transaction,
    pending: &'a Mutex<Pending>,
    /// The innermost one around the running step. They count from 1, in the order in which they begin.
    savepoint: usize,
}

struct Entry {
    held: Held,
    savepoint: usize,
    /// How many savepoints had begun by then. With parallel parts, that may be more than its own.
    begun: usize,
}

#[derive(Default)]
struct Pending {
    changes: Vec<Entry>,
    /// The keys of `idempotent` steps, which are recorded only after the commit.
    keys: Vec<Entry>,
    /// For each savepoint, the one around it, or 0.
    outer: Vec<usize>,
    bytes: usize,
    reserved: usize,
    room: Vec<Reservation>,
}

#[expect(clippy::large_enum_variant, reason = "matched at once, and never kept")]
pub enum Intercepted {
    Answered(Option<Response>),
    /// The call is to be made now.
    No,
}

impl Transaction<'_> {
    /// For a step with a `catch`, so that what it holds can be dropped if it fails.
    pub fn savepoint(self) -> Self {
        let outer = &mut self.pending.lock().outer;
        outer.push(self.savepoint);
        Self { savepoint: outer.len(), ..self }
    }

    pub fn intercept(&self, step: &StepRef, target: &Arc<str>, request: &Request<'_>) -> Result<Intercepted, Failure> {
        let mut pending = self.pending.lock();
        if let Some(held) = Held::of(self.kind, step, target, request) {
            return pending.hold(held, self.savepoint).map(|()| Intercepted::Answered(None));
        }
        if let Request::Store(StoreRequest::Select { store, id, .. }) = *request
            && pending.has_deleted_selection(store, id)
        {
            let cause = "a transaction cannot select again after its delete, since it would get the same entries";
            return Err(Failure::permanent(cause));
        }
        Ok(pending.read(step, request).map_or(Intercepted::No, |answer| Intercepted::Answered(Some(answer))))
    }
}

impl Pending {
    fn hold(&mut self, held: Held, savepoint: usize) -> Result<(), Failure> {
        let entry = Entry { held, savepoint, begun: self.outer.len() };
        // The steps have had their effect by the time of a key, so that is never refused.
        if let Request::Store(StoreRequest::Remember { .. }) = entry.held.request() {
            self.keys.push(entry);
            return Ok(());
        }
        let bytes = self.bytes + entry.held.size();
        if self.changes.len() == MOST_HELD || bytes > MAX_SIZE {
            let most = format!("{MOST_HELD} sends or writes, of {} MiB in all", MAX_SIZE >> 20);
            return Err(Failure::permanent(format!("a transaction may hold at most {most}")));
        }
        if bytes >= self.reserved + UNCOUNTED {
            let room = reserve(bytes - self.reserved);
            self.room.push(room.map_err(|cause| Failure::permanent(format!("the transaction {cause}")))?);
            self.reserved = bytes;
        }
        self.bytes = bytes;
        self.changes.push(entry);
        Ok(())
    }

    /// Drops all that is held within the savepoint, and gives the keys among it.
    fn roll_back(&mut self, savepoint: usize) -> Vec<Held> {
        let outer = &self.outer;
        let is_within = |entry: &mut Entry| {
            let mut own = entry.savepoint;
            while own > savepoint {
                own = outer[own - 1];
            }
            own == savepoint
        };
        let take = |entries: &mut Vec<Entry>| -> Vec<Held> {
            let first = entries.partition_point(|entry| entry.begun < savepoint);
            entries.extract_if(first.., is_within).map(|entry| entry.held).collect()
        };
        self.bytes -= take(&mut self.changes).iter().map(Held::size).sum::<usize>();
        take(&mut self.keys)
    }

    fn has_deleted_selection(&self, wanted_store: &str, wanted_id: Option<&str>) -> bool {
        self.changes.iter().any(|Entry { held, .. }| {
            matches!(held.request(), Request::Store(StoreRequest::DeleteSelected { store, id, entries })
                if store == wanted_store && ids_overlap(id, wanted_id) && !entries.is_empty())
        })
    }

    /// Lets the steps see their own writes and keys.
    fn read(&self, step: &StepRef, request: &Request<'_>) -> Option<Response> {
        let answer =
            |status, message: Option<&Message>| Response { status, message: message.cloned().unwrap_or_default() };
        match *request {
            Request::Store(StoreRequest::Get { store: wanted_store, id: wanted_id }) => {
                let is_wanted = |store, id| (store, id) == (wanted_store, wanted_id);
                self.changes.iter().rev().find_map(|Entry { held, .. }| match held.request() {
                    Request::Store(StoreRequest::Write { store, id, message, .. }) if is_wanted(store, id) => {
                        Some(answer(200, Some(message)))
                    }
                    Request::Store(StoreRequest::Delete { store, id }) if is_wanted(store, id) => {
                        Some(answer(404, None))
                    }
                    _ => None,
                })
            }
            Request::Store(StoreRequest::Seen { key: wanted }) => {
                let own = self.keys.iter().map(|entry| &entry.held);
                own.filter(|held| held.step.index == step.index).find_map(|held| match held.request() {
                    Request::Store(StoreRequest::Remember { key, answer: first, .. }) if key == wanted => {
                        Some(answer(200, first))
                    }
                    _ => None,
                })
            }
            _ => None,
        }
    }
}

impl<T: Targets> Run<'_, T> {
    pub(super) async fn transacted(&self, kind: spec::Transaction, steps: &[Step], exchange: &mut Exchange) -> Ended {
        let pending = Mutex::default();
        let run = Run { transaction: Some(Transaction { kind, pending: &pending, savepoint: 0 }), ..*self };
        let mut ended = run.whole(steps, exchange, &mut Vec::new()).await;
        let pending = pending.into_inner();
        let changes: Vec<Held> = pending.changes.into_iter().map(|entry| entry.held).collect();
        if ended.is_ok() {
            ended = self.commit(&changes).await.and(ended);
        }
        let is_committed = ended.is_ok();
        for Entry { held, .. } in &pending.keys {
            if is_committed {
                let Err(failure) = self.call_for(held, held.request()).await else { continue };
                ended = Err(failure);
            }
            self.release(held).await;
        }
        ended
    }

    /// Undoes what the steps of this run's savepoint have held, if there is a transaction.
    pub(super) async fn roll_back(&self) {
        let keys = self.transaction.map(|it| it.pending.lock().roll_back(it.savepoint)).unwrap_or_default();
        for held in &keys {
            self.release(held).await;
        }
    }

    async fn release(&self, held: &Held) {
        let Request::Store(StoreRequest::Remember { key, .. }) = held.request() else { return };
        // A reservation also runs out by itself.
        drop(self.call_for(held, Request::Store(StoreRequest::Release { key })).await);
    }

    async fn commit(&self, changes: &[Held]) -> Result<(), Failure> {
        let Some(first) = changes.first() else { return Ok(()) };
        work::check()?;
        let result = self.call_for(first, Request::Commit(changes)).await;
        if !result.as_ref().is_err_and(|failure| failure.kind == FailureKind::Outage) {
            changes.iter().for_each(|held| self.supervisor.answered(&held.step.name, &held.target));
        }
        result
    }

    async fn call_for(&self, Held { step, target, .. }: &Held, request: Request<'_>) -> Result<(), Failure> {
        let result = self.targets.call(Call { step, target: target.clone(), request }).await;
        result.map(drop).map_err(|failure| Failure { target: Some(target.clone()), ..failure }.in_step(&step.name))
    }
}
