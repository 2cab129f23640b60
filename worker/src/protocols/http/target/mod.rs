//! The calls of a flow's `http` and `soap` steps.

mod caller;
mod csrf;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use caller::{Caller, Limits};
use csrf::Sessions;
use tokio::time::Instant;
use weir_engine::{
    answer::names_credential,
    program::calls::{Request, Response, StepRef, TimeSpent},
    spec::{Endpoint, HttpStep},
};

use crate::{
    Flow, Secrets,
    protocols::{CallResult, Target},
};

/// Lets the steps that connect and log in alike share their connections and their token.
#[derive(Default)]
pub struct Callers(Vec<(Endpoint, Arc<Caller>)>);

pub struct HttpTarget {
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
}
