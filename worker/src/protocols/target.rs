//! What the rest of the worker asks of a target.

use async_trait::async_trait;
use weir_engine::{
    failure::Failure,
    program::calls::{Request, Response, StepRef},
};

use crate::{Flow, admin::Ping};

/// `None` from a target that only takes messages.
pub type CallResult = Result<Option<Response>, Failure>;

/// What one step calls or sends to.
#[async_trait]
pub trait Target: Send + Sync {
    /// Makes one call. `request` is always the variant that this kind of step builds.
    async fn call(&self, flow: &Flow, step: &StepRef, request: Request<'_>) -> CallResult;

    /// Tests the way to the server, and changes nothing. `None` if `weir ping FLOW` has nothing to test.
    async fn ping(&self) -> Option<Ping>;
}
