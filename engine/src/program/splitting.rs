//! Runs the parts of a split or the branches of a multicast, from the first that is not done yet.

use std::collections::BTreeMap;

use futures::future::BoxFuture;
use sha2::{Digest, Sha256};

use super::{
    Ending, Exchange,
    cursor::Cursor,
    flight::{Flight, share_thread},
    resume::Resume,
    run::Run,
    steps::{Body, Claim, Gather, Gathering, Piece, Split, Step},
};
use crate::{
    failure::Failure,
    message::hash_piece,
    program::calls::Targets,
    streaming::LargeBody,
    work::{Reservation, reserve},
};

/// After a split's trail, it names the mark of the parts that were done beyond one that failed.
const AHEAD: u64 = u64::MAX;

/// A part's index, and what it has to gather or else how it failed.
type Landed = (usize, Result<Option<Piece>, Box<(Exchange, Failure)>>);

/// One run of a split.
struct Splitting<'a, 'b, T> {
    run: &'b Run<'a, T>,
    split: &'a Split,
    claims: &'b [Claim<'a>],
    large: Option<&'b dyn LargeBody>,
    trail: Vec<u64>,
    /// The part that failed in the last attempt, if this one goes on there.
    resumes_at: Option<u64>,
    gathering: Option<Gathering<'a>>,
    flight: Flight<'b, Landed>,
}

impl<'a, T: Targets> Run<'a, T> {
    pub(super) fn split<'b>(
        &'b self,
        step: &'a Step,
        split: &'a Split,
        whole: &'b mut Exchange,
        claims: &'b [Claim<'a>],
    ) -> BoxFuture<'b, Result<(), Failure>> {
        Box::pin(async move {
            let large = split.streams.then(|| self.targets.large_body(&whole.arrival_id())).flatten();
            let mut splitting = Splitting {
                run: self,
                split,
                claims,
                large: large.as_deref(),
                trail: [&whole.trail[..], &[self.program.identities[step.id.index]]].concat(),
                resumes_at: None,
                gathering: split.gather.as_ref().map(Gather::begin),
                flight: Flight::new(),
            };
            let ended = splitting.each_part(whole).await;
            // A part is never cut off, which would leave its keys reserved and its call in doubt.
            while splitting.flight.wait().await {}
            if let (Ok(()), Some(gathering)) = (&ended, splitting.gathering.take()) {
                gathering.finish(whole);
                // Its parts may have made calls.
                whole.follows_answer = true;
            }
            ended
        })
    }

    fn part<'b>(
        &'b self,
        split: &'a Split,
        index: usize,
        mut part: Exchange,
        mut claims: Vec<Claim<'a>>,
        room: Reservation,
    ) -> BoxFuture<'b, Landed> {
        Box::pin(async move {
            let ended = self.whole(&self.program.processes[split.process(index)], &mut part, &mut claims).await;
            drop(room);
            let result = ended.and_then(|ending| {
                let gather = split.gather.as_ref().filter(|_| ending == Ending::Completed);
                gather.map(|gather| gather.piece_of_part(&part)).transpose()
            });
            (index, result.map_err(|failure| Box::new((part, failure.within(&split.label(index))))))
        })
    }
}

impl<'a: 'b, 'b, T: Targets> Splitting<'a, 'b, T> {
    async fn each_part(&mut self, whole: &mut Exchange) -> Result<(), Failure> {
        let mut cursor = self.open(whole).await?;
        let mut failed = BTreeMap::new();
        loop {
            for (index, result) in self.flight.ended.drain(..) {
                match result {
                    Ok(piece) => cursor.finish(index, piece),
                    Err(failure) => drop(failed.insert(index, failure)),
                }
            }
            self.advance(&mut cursor).await?;
            whole.attempt = self.run.supervisor.attempt();
            if !self.flight.ended.is_empty() {
                continue;
            }
            if failed.is_empty()
                && self.has_room()
                && let Some(next) = self.flight.beside(cursor.next()).await?
            {
                self.start(whole, next).await?;
            } else if self.flight.ended.is_empty() && !self.flight.wait().await {
                // Judged in order once all have ended, so that a part's verdict does not depend on its neighbours' speed.
                let Some((index, part_and_failure)) = failed.pop_first() else { return Ok(()) };
                let (part, failure) = *part_and_failure;
                if let Err(failure) = self.judge(whole, part, failure).await {
                    if let Some(ahead) = cursor.mark_ahead() {
                        self.note(|resume| resume.set(&self.below(AHEAD), ahead));
                    }
                    return Err(failure);
                }
                cursor.finish(index, None);
            }
        }
    }

    /// A paused target is probed with one call, and not with one for each part.
    fn has_room(&self) -> bool {
        let running = self.flight.running();
        running == 0 || running < self.split.parallel && !self.run.supervisor.is_probing()
    }

    async fn start(&mut self, whole: &Exchange, (index, content, body): (usize, u64, Body)) -> Result<(), Failure> {
        let Self { run, split, .. } = *self;
        let room = reserve(if split.parallel > 1 { body.0.len() } else { 0 });
        let room = room.map_err(|cause| Failure::permanent(format!("the body {cause}")).within(&split.label(index)))?;
        // Parts that come from an answer may differ on a retry, and so may those of a `size` that was edited. One must not
        // get the key that another had.
        let may_differ = !split.is_multicast() && (whole.follows_answer || split.size.is_some());
        let mut part = split.part(whole, index, body);
        part.is_in_round &= split.is_multicast();
        part.trail = [&self.trail[..], &[self.place(index, content), if may_differ { content } else { 0 }]].concat();
        self.flight.start(run.part(split, index, part, self.claims.to_vec(), room)).await;
        Ok(())
    }

    /// Moves past the parts that are done without a gap.
    async fn advance(&mut self, cursor: &mut Cursor<'b>) -> Result<(), Failure> {
        while let Some(slot) = cursor.pass() {
            let index = cursor.done - 1;
            if let (Some(gathering), Some(piece)) = (&mut self.gathering, slot.result) {
                gathering.add(piece)?;
            }
            if let Some(large) = self.large {
                self.flight.beside(large.finish_rows(slot.items)).await;
            }
            self.note(|resume| {
                resume.forget(&self.below(self.place(index, slot.content)));
                resume.set(&self.trail, cursor.mark());
                resume.advanced |= self.resumes_at.is_some_and(|failed| index as u64 >= failed);
            });
            share_thread(index).await;
        }
        Ok(())
    }

    /// Succeeds if a handler reached `stop`. A gathered body or a transaction would lack such a part, so there the whole
    /// message fails.
    async fn judge(&mut self, whole: &mut Exchange, mut part: Exchange, failure: Failure) -> Result<(), Failure> {
        if self.gathering.is_some() || self.run.transaction.is_some() {
            return Err(failure);
        }
        let Run { supervisor, is_handler, is_caught, .. } = *self.run;
        if !is_handler && !is_caught && supervisor.part_failed(&mut part, &failure).await {
            return Ok(());
        }
        *whole = part;
        Err(failure)
    }

    async fn open(&mut self, whole: &Exchange) -> Result<Cursor<'b>, Failure> {
        let Self { split, large, .. } = *self;
        let done = large.map_or(0, LargeBody::rows_done).div_ceil(split.size.unwrap_or(1));
        let inherited = inherited(split, whole);
        let mut cursor = Cursor::new(split.parts(whole, large).await?, done, inherited.clone());
        let (mut earlier, mut ahead) = (None, None);
        self.note(|resume| {
            (earlier, ahead) = (resume.get(&self.trail), resume.get(&self.below(AHEAD)));
            resume.forget(&self.below(AHEAD));
        });
        match earlier.filter(|_| !whole.has_reset) {
            // A file that is read piece by piece keeps its own count, which also outlives a crash.
            Some(mark) if large.is_some() || cursor.skip_to(mark).await? => self.resumes_at = Some(mark.parts),
            Some(_) => cursor = Cursor::new(split.parts(whole, large).await?, done, inherited),
            None => {}
        }
        match (self.resumes_at, ahead) {
            (Some(_), Some(ahead)) => cursor.skip_ahead(ahead).await?,
            (Some(_), None) => {}
            (None, _) => self.note(|resume| {
                resume.forget(&self.trail);
                resume.set(&self.trail, cursor.mark());
            }),
        }
        Ok(cursor)
    }

    /// What tells a part from the others in a trail. A branch keeps its keys if others are put before it.
    fn place(&self, index: usize, content: u64) -> u64 {
        if self.split.is_multicast() { content } else { index as u64 }
    }

    fn below(&self, place: u64) -> Vec<u64> {
        [&self.trail[..], &[place]].concat()
    }

    /// A handler runs anew for each failure, and a gather or a transaction needs every part again, so they leave no mark.
    fn note(&self, mut change: impl FnMut(&mut Resume)) {
        if !self.run.is_handler && self.split.gather.is_none() && self.run.transaction.is_none() {
            self.run.supervisor.resume(&mut change);
        }
    }
}

/// If the steps before a split give its parts something new, such as the number of an order that they have just
/// created, then the parts that went with the old one do not count.
fn inherited(split: &Split, whole: &Exchange) -> Sha256 {
    let mut hash = Sha256::new();
    whole.message.hash_headers(&mut hash);
    hash_piece(&mut hash, whole.properties_json());
    hash_piece(&mut hash, whole.response().map(|response| response.message.body()).unwrap_or_default());
    if split.is_multicast() {
        hash_piece(&mut hash, whole.message.body());
    }
    hash
}
