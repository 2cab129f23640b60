//! Data stores, as a source and a target. The database itself is [`crate::store`].

mod batches;
mod source;
mod target;

pub use batches::Batches;
pub use source::EntrySource;
pub use target::StoreTarget;
