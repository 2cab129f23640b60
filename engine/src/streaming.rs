//! Files that are too large to load. A flow that only splits one into CSV rows reads it piece by piece.

use bytes::Bytes;
use futures::future::BoxFuture;

use crate::failure::Failure;

/// A body that is still at its source. Its message has an empty one.
pub trait LargeBody: Send + Sync {
    /// Some bytes from `offset` on; none at the end.
    fn read(&self, offset: u64) -> BoxFuture<'_, Result<Bytes, Failure>>;

    /// How many rows earlier attempts have finished, on any worker.
    fn rows_done(&self) -> usize;

    fn finish_rows(&self, count: usize) -> BoxFuture<'_, ()>;
}
