//! `encode` and `decode` as OpenPGP, with keys from Secrets.
//!
//! What is wrong with a Secret is an outage, since it would fail every message. What is wrong with a message is permanent.

mod certificate;
mod keys;
mod open;
mod seal;

use async_trait::async_trait;
use bytes::Bytes;
use keys::Keys;
use weir_engine::{
    failure::Failure,
    message::Message,
    program::calls::{PgpTask, Request, Response, StepRef},
};

use crate::{
    Flow, Secrets,
    admin::Ping,
    protocols::{CallResult, Target},
};

#[derive(Default)]
pub struct PgpTarget(Keys);

#[async_trait]
impl Target for PgpTarget {
    async fn call(&self, flow: &Flow, _: &StepRef, request: Request<'_>) -> CallResult {
        let Request::Pgp { task, message } = request else { unreachable!("not a PGP step") };
        let body = self.run(task, message.body(), &flow.settings.secrets)?;
        Ok(Some(Response { status: 200, message: Message::new(body) }))
    }

    /// It has no server.
    async fn ping(&self) -> Option<Ping> {
        None
    }
}

impl PgpTarget {
    fn run(&self, task: &PgpTask, body: Bytes, secrets: &Secrets) -> Result<Bytes, Failure> {
        let public = |name: &Option<String>| name.as_ref().map(|name| self.0.public(name, secrets)).transpose();
        let private = |name: &Option<String>| name.as_ref().map(|name| self.0.private(name, secrets)).transpose();
        match task {
            PgpTask::Seal { encrypt, sign, armor } => {
                seal::seal(body, public(encrypt)?.as_deref(), private(sign)?.as_deref(), *armor)
            }
            PgpTask::Open { decrypt, verify, limit } => {
                open::open(&body, private(decrypt)?.as_deref(), public(verify)?.as_deref(), *limit)
            }
        }
    }
}

/// A file as an editor may have saved it: armor without a byte order mark or blank lines before it.
fn trimmed(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).trim_ascii_start()
}
