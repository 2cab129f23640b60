//! The calls of a flow's `http` and `soap` steps.

mod caller;
mod csrf;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use caller::{Caller, Limits};
use csrf::Sessions;
use tokio::time::Instant;
use url::Url;
use weir_engine::{
    answer::names_credential,
    program::calls::{Request, Response, StepRef, TimeSpent},
    spec::{Endpoint, HttpStep},
    text::is_computed,
};

use crate::{
    Flow, Secrets,
    admin::{Identity, Ping},
    protocols::{CallResult, Target},
};

/// Lets the steps that connect and log in alike share their connections and their token.
#[derive(Default)]
pub struct Callers(Vec<(Endpoint, Arc<Caller>)>);

pub struct HttpTarget {
    endpoint: Endpoint,
    caller: Arc<Caller>,
    csrf: Option<Box<Sessions>>,
    timeout: Duration,
    response_limit: usize,
}

impl Callers {
    pub fn target(&mut self, step: &HttpStep, secrets: &Secrets) -> HttpTarget {
        for (_, value) in step.headers.iter().filter(|(name, _)| names_credential(name)) {
            // The last word, since a scheme such as Bearer may come first.
            value.split_whitespace().next_back().into_iter().for_each(|word| secrets.note_written(word));
        }
        let access = Endpoint { url: String::new(), ..step.endpoint() };
        let at = self.0.iter().position(|(known, _)| *known == access).unwrap_or_else(|| {
            let caller = Arc::new(Caller::new(&access, secrets));
            self.0.push((access, caller));
            self.0.len() - 1
        });
        HttpTarget {
            endpoint: step.endpoint(),
            caller: self.0[at].1.clone(),
            csrf: step.csrf.as_ref().map(|csrf| Sessions::new(csrf).into()),
            timeout: step.timeout(),
            response_limit: step.response_limit(),
        }
    }
}

#[async_trait]
impl Target for HttpTarget {
    async fn call(&self, _: &Flow, _: &StepRef, request: Request<'_>) -> CallResult {
        let Request::Http(request) = request else { unreachable!("not an http or soap step") };
        let spent = request.extensions().get().map_or(Duration::ZERO, |TimeSpent(spent)| *spent);
        let limits =
            Limits { deadline: Instant::now() + self.timeout.saturating_sub(spent), response: self.response_limit };
        let response = match &self.csrf {
            Some(sessions) => Box::pin(sessions.send(&self.caller, *request, limits)).await?,
            None => self.caller.send(*request, limits).await?,
        };
        Ok(Some(Response::from_http(response)))
    }

    async fn ping(&self) -> Option<Ping> {
        let Endpoint { url, proxy, .. } = &self.endpoint;
        let (scheme, rest) = url.trim().split_once("://")?;
        let written = format!("{scheme}://{}", rest.split(['/', '?']).next()?);
        // A host that a message chooses cannot be tested.
        let origin = Url::parse(&written).ok().filter(|_| !is_computed(&written))?.origin().ascii_serialization();
        let identity = if origin.starts_with("https:") { Identity::Certificate } else { Identity::Unchecked };
        let result = self.caller.ping(&origin.parse().ok()?).await.map(str::to_owned);
        Some(Ping::new(&origin, proxy.as_ref(), identity, result).ending_at_login())
    }
}
