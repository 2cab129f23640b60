//! One flow's requests: login, room, body, turn, steps, answer.

use std::sync::Arc;

use bytes::Bytes;
use http::{
    HeaderValue, Response,
    header::{CONTENT_ENCODING, RETRY_AFTER, WWW_AUTHENTICATE},
    request::Parts,
};
use hyper::body::{Body, Incoming};
use rustls::pki_types::CertificateDer;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
    time::timeout,
};
use tokio_util::task::TaskTracker;
use weir_engine::{
    message::MAX_SIZE,
    program::{
        calls::joined,
        data::{Compression, soap::FaultCode},
        listener::{Intake, Protocol},
    },
    spec::{HttpSource, SoapVersion},
    work,
};

use super::{
    auth::{Authenticator, Denial},
    closing,
};
use crate::{Flow, net::read_body, run, runtime};

/// A body up to this size never waits behind a large one. The limit on connections bounds them all.
const SMALL_BODY: usize = 32 << 10;

pub struct Endpoint {
    pub flow: Arc<Flow>,
    pub source: HttpSource,
    pub auth: Authenticator,
    /// The bytes of the large bodies that are being read, wait or run. One is not read until there is room for it.
    room: Arc<Semaphore>,
    /// Waiting here, unlike in the runner, can end in a 503 or with the caller hanging up.
    turns: Arc<Semaphore>,
    running: TaskTracker,
}

async fn run_request(flow: &Arc<Flow>, head: Parts, body: Bytes) -> Result<Response<Bytes>, Refusal> {
    let received = flow.program.respond.intake.message(&head, body);
    let (message, protocol) = received.map_err(|(blame, cause)| Refusal::Unreadable(blame, cause))?;
    let version = if let Protocol::Soap(version) = protocol { version } else { SoapVersion::default() };
    let response = flow.program.respond.answer(&run::answer(flow, message).await, version);
    response.extensions().get().inspect(|failure| flow.health.step_failed(failure));
    // The answer's templates may have read a body that memory did not allow.
    work::check().inspect_err(|failure| flow.health.step_failed(failure)).map_err(|_| Refusal::Crashed)?;
    Ok(response)
}

enum Refusal {
    Denied(Denial),
    TooLarge,
    TooSlow,
    Busy,
    Unreadable(FaultCode, String),
    Crashed,
}

impl Endpoint {
    pub fn new(flow: &Arc<Flow>, source: &HttpSource) -> Self {
        Self {
            auth: Authenticator::new(&source.auth, &flow.settings.secrets),
            room: Semaphore::new(MAX_SIZE).into(),
            turns: Semaphore::new(flow.plan.flow.concurrency as usize).into(),
            running: TaskTracker::new(),
            flow: flow.clone(),
            source: source.clone(),
        }
    }

    pub fn intake(&self) -> &Intake {
        &self.flow.program.respond.intake
    }

    pub async fn answer(
        &self,
        head: Parts,
        body: Incoming,
        certificate: Option<&CertificateDer<'_>>,
    ) -> Response<Bytes> {
        let protocol = self.intake().protocol(&head.headers);
        self.take(head, body, certificate).await.unwrap_or_else(|refusal| self.refuse(refusal, protocol))
    }

    /// Waits for the steps of callers who have hung up.
    pub async fn drain(&self) {
        self.running.close();
        self.running.wait().await;
    }

    async fn take(
        &self,
        mut head: Parts,
        body: Incoming,
        certificate: Option<&CertificateDer<'_>>,
    ) -> Result<Response<Bytes>, Refusal> {
        self.auth.admit(&mut head, certificate).await.map_err(Refusal::Denied)?;
        let (body, room) = self.read(&head, body).await?;
        self.auth.admit_body(&head.headers, &body).map_err(Refusal::Denied)?;
        let turn = self.wait_for(&self.turns, 1).await?;
        let (flow, (answered, answer)) = (self.flow.clone(), oneshot::channel());
        // A task of its own, since this future is dropped if the caller hangs up.
        let steps = self.running.track_future(async move {
            let _ = answered.send(run_request(&flow, head, body).await);
            drop((room, turn));
        });
        runtime::spawn(steps).detach();
        answer.await.map_err(|_| Refusal::Crashed)?
    }

    async fn read(&self, head: &Parts, mut body: Incoming) -> Result<(Bytes, Option<OwnedSemaphorePermit>), Refusal> {
        let limit = self.source.body_limit();
        let announced = body.size_hint().exact().map(|size| usize::try_from(size).unwrap_or(usize::MAX));
        let encoding =
            head.headers.contains_key(CONTENT_ENCODING).then(|| joined(head.headers.get_all(CONTENT_ENCODING)));
        let compression = encoding.and_then(|encoding| Compression::named(&encoding));
        let (mut bytes, mut room) = (Vec::new(), None);
        if announced.is_none_or(|size| size <= SMALL_BODY) {
            self.read_on(&mut body, &mut bytes, SMALL_BODY.min(limit)).await?;
        }
        if (SMALL_BODY + 1..=limit).contains(&announced.unwrap_or(bytes.len())) {
            let most = announced.filter(|_| compression.is_none()).unwrap_or(limit);
            room = Some(self.wait_for(&self.room, most as u32).await?);
            bytes.reserve_exact(announced.unwrap_or_default());
            self.read_on(&mut body, &mut bytes, limit).await?;
        }
        if announced.unwrap_or(bytes.len()) > limit {
            return Err(Refusal::TooLarge);
        }
        // A compressed body counts with what it unpacks to, since a step may read it.
        let size = compression.map_or(Some(0), |it| it.size(&bytes, limit)).ok_or(Refusal::TooLarge)?.max(bytes.len());
        match &mut room {
            Some(taken) => drop(taken.split(taken.num_permits().saturating_sub(size))),
            None if size > SMALL_BODY => room = Some(self.wait_for(&self.room, size as u32).await?),
            None => {}
        }
        Ok((bytes.into(), room))
    }

    async fn read_on(&self, body: &mut Incoming, into: &mut Vec<u8>, limit: usize) -> Result<(), Refusal> {
        let read = timeout(self.source.timeout(), read_body(body, into, limit)).await.map_err(|_| Refusal::TooSlow)?;
        read.map_err(|_| Refusal::Unreadable(FaultCode::Client, "the body broke off".to_owned()))
    }

    async fn wait_for(&self, what: &Arc<Semaphore>, count: u32) -> Result<OwnedSemaphorePermit, Refusal> {
        let _counted = (what.available_permits() < count as usize).then(|| self.flow.runner.callers.token());
        tokio::select! {
            biased;
            permit = what.clone().acquire_many_owned(count) => permit.map_err(|_| Refusal::Busy),
            () = tokio::time::sleep(self.source.timeout()) => Err(Refusal::Busy),
            () = closing(&self.flow.stop) => Err(Refusal::Busy),
        }
    }

    fn refuse(&self, refusal: Refusal, protocol: Protocol) -> Response<Bytes> {
        let (status, blame, reason) = match refusal {
            Refusal::Denied(Denial::Unknown) => (401, FaultCode::Client, "the login is missing or wrong".to_owned()),
            Refusal::Denied(Denial::Forbidden) => {
                (403, FaultCode::Client, "this caller may not use this flow".to_owned())
            }
            Refusal::Denied(Denial::Unavailable) => (503, FaultCode::Server, "logins cannot be checked now".to_owned()),
            Refusal::TooLarge => {
                (413, FaultCode::Client, format!("the body is larger than {} bytes", self.source.body_limit()))
            }
            Refusal::TooSlow => (408, FaultCode::Client, "the body did not arrive in time".to_owned()),
            Refusal::Busy => (503, FaultCode::Server, "the flow is busy, and has not run this request".to_owned()),
            Refusal::Unreadable(blame @ FaultCode::Client, cause) => (400, blame, cause),
            Refusal::Unreadable(blame, cause) => (500, blame, cause),
            Refusal::Crashed => (500, FaultCode::Server, "the flow failed".to_owned()),
        };
        let mut response = protocol.error(status, blame, &reason);
        response.headers_mut().extend(match status {
            401 => Some((WWW_AUTHENTICATE, HeaderValue::from_static(self.auth.challenge()))),
            503 => Some((RETRY_AFTER, HeaderValue::from_static("1"))),
            _ => None,
        });
        response
    }
}
