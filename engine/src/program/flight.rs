//! The parts of one split that are running side by side, all within their message's task.

use std::{future::poll_fn, pin::pin, task::Poll};

use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};

pub struct Flight<'a, T> {
    running: FuturesUnordered<BoxFuture<'a, T>>,
    pub ended: Vec<T>,
}

impl<'a, T> Flight<'a, T> {
    pub fn new() -> Self {
        Self { running: FuturesUnordered::new(), ended: Vec::new() }
    }

    pub fn running(&self) -> usize {
        self.running.len()
    }

    /// Runs the part as far as it gets without waiting, so that its first call is known before the next part starts.
    pub async fn start(&mut self, part: BoxFuture<'a, T>) {
        self.running.push(part);
        self.beside(std::future::ready(())).await;
    }

    /// Keeps the parts going while `task` is awaited, since it may need something that they hold.
    pub async fn beside<R>(&mut self, task: impl Future<Output = R>) -> R {
        let mut task = pin!(task);
        poll_fn(|context| {
            while let Poll::Ready(Some(ended)) = self.running.poll_next_unpin(context) {
                self.ended.push(ended);
            }
            task.as_mut().poll(context)
        })
        .await
    }

    /// Waits for one to end. False if none was running.
    pub async fn wait(&mut self) -> bool {
        self.running.next().await.map(|ended| self.ended.push(ended)).is_some()
    }
}

/// Parts and rounds that make no call would otherwise hold the thread until the last is done.
pub async fn share_thread(index: usize) {
    let mut is_ready = index % 64 != 63;
    poll_fn(|context| {
        if std::mem::replace(&mut is_ready, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
