//! Runs a split's parts in turn, from the first that is not done yet.

use futures::future::BoxFuture;
use sha2::{Digest, Sha256};

use super::{
    Exchange,
    resume::{Mark, Resume},
    run::Run,
    steps::{Body, Claim, Parts, Split, Step},
};
use crate::{
    failure::Failure,
    message::{hash_piece, short},
    program::calls::Targets,
    streaming::LargeBody,
};

/// The parts of one split, and how many of them are done.
struct Cursor<'a> {
    parts: Parts<'a>,
    done: u64,
    /// A hash of the finished parts, and of the headers and properties that they inherit.
    digest: Sha256,
    /// The part that failed in the last attempt, if this one goes on there.
    resumes_at: Option<u64>,
}

impl<'a, T: Targets> Run<'a, T> {
    pub(super) fn split<'b>(
        &'b self,
        step: &'a Step,
        split: &'a Split,
        whole: &'b mut Exchange,
        claims: &'b mut Vec<Claim<'a>>,
    ) -> BoxFuture<'b, Result<(), Failure>> {
        Box::pin(self.each_part(step, split, whole, claims))
    }

    async fn each_part(
        &self,
        step: &'a Step,
        split: &'a Split,
        whole: &mut Exchange,
        claims: &mut Vec<Claim<'a>>,
    ) -> Result<(), Failure> {
        let large = split.streams.then(|| self.targets.large_body(&whole.arrival_id())).flatten();
        let mut trail = whole.trail.clone();
        trail.push(self.program.identities[step.id.index]);
        let mut cursor = self.open(split, &trail, whole, large.as_deref()).await?;
        // Parts that come from an answer may differ on a retry, and one must not get the key that another had.
        let may_differ = whole.response().is_some();
        while let Some((index, body)) = cursor.parts.next().await? {
            let content = content(&body);
            let mut part = split.part(whole, index, body);
            (part.part, part.depth) = (Some(part.message.body()), whole.depth + 1);
            part.trail = [&trail[..], &[index as u64, if may_differ { content } else { 0 }]].concat();
            if let Err(failure) = self.whole(&self.program.processes[split.process], &mut part, claims).await
                && (self.is_handler || self.is_caught || !self.supervisor.part_failed(&mut part, &failure).await)
            {
                *whole = part;
                return Err(failure);
            }
            cursor.pass(content);
            if let Some(large) = &large {
                large.finish_part().await;
            }
            self.note(|resume| {
                resume.set(&trail, cursor.mark());
                resume.advanced |= cursor.resumes_at.is_some_and(|failed| cursor.done > failed);
            });
            whole.attempt = self.supervisor.attempt();
            share_thread(index).await;
        }
        Ok(())
    }

    async fn open<'b>(
        &self,
        split: &'b Split,
        trail: &[u64],
        whole: &Exchange,
        large: Option<&'b dyn LargeBody>,
    ) -> Result<Cursor<'b>, Failure> {
        let start = async || {
            let (parts, done) = (split.parts(whole, large).await?, large.map_or(0, LargeBody::parts_done) as u64);
            Ok::<_, Failure>(Cursor { parts, done, digest: inherited(whole), resumes_at: None })
        };
        let (mut cursor, mut earlier) = (start().await?, None);
        self.note(|resume| earlier = resume.get(trail).filter(|_| !whole.has_reset));
        match earlier {
            // A file that is read piece by piece keeps its own count, which also outlives a crash.
            Some(mark) if large.is_some() || cursor.skip_to(mark).await? => cursor.resumes_at = Some(mark.parts),
            Some(_) => cursor = start().await?,
            None => {}
        }
        if cursor.resumes_at.is_none() {
            self.note(|resume| resume.set(trail, cursor.mark()));
        }
        Ok(cursor)
    }

    /// A handler runs anew for each failure, so its splits leave no mark.
    fn note(&self, mut change: impl FnMut(&mut Resume)) {
        if !self.is_handler {
            self.supervisor.resume(&mut change);
        }
    }
}

impl Cursor<'_> {
    fn pass(&mut self, content: u64) {
        self.digest.update(content.to_be_bytes());
        self.done += 1;
    }

    fn mark(&self) -> Mark {
        Mark { parts: self.done, digest: short(self.digest.clone().finalize()) }
    }

    /// False if the parts before the mark are not those that were done.
    async fn skip_to(&mut self, mark: Mark) -> Result<bool, Failure> {
        while self.done < mark.parts
            && let Some((index, body)) = self.parts.next().await?
        {
            self.pass(content(&body));
            share_thread(index).await;
        }
        Ok(self.mark() == mark)
    }
}

fn content((bytes, _): &Body) -> u64 {
    short(Sha256::digest(bytes))
}

/// If the steps before a split give its parts something new, such as the number of an order that they have just
/// created, then the parts that went with the old one do not count.
fn inherited(whole: &Exchange) -> Sha256 {
    let mut hash = Sha256::new();
    whole.message.hash_headers(&mut hash);
    hash_piece(&mut hash, whole.properties_json());
    hash_piece(&mut hash, whole.response().map(|response| response.message.body()).unwrap_or_default());
    hash
}

/// Parts that make no call would otherwise hold the thread until the last is done.
async fn share_thread(index: usize) {
    let mut is_ready = index % 64 != 63;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut is_ready, true) {
            return std::task::Poll::Ready(());
        }
        context.waker().wake_by_ref();
        std::task::Poll::Pending
    })
    .await;
}
