//! Sends requests with a step's login.

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Request, Response, StatusCode, Uri, header::AUTHORIZATION};
use tokio::time::{Instant, timeout_at};
use url::form_urlencoded;
use weir_engine::{
    failure::Failure,
    spec::{ApiKey, Endpoint, Login},
};

use crate::{
    Secrets,
    net::{self, Credential, Credentials, DialError, Dialer, HttpClient, Stage, Tokens},
};

pub struct Caller {
    client: HttpClient,
    credentials: Credentials,
    api_key: Option<ApiKey>,
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// For all that one step's call needs, tokens included.
    pub deadline: Instant,
    pub response: usize,
}

impl Caller {
    pub fn new(endpoint: &Endpoint, secrets: &Secrets) -> Self {
        Self {
            client: HttpClient::new(Dialer::to(endpoint, secrets)),
            credentials: Credentials::new(endpoint, secrets),
            api_key: if let Login::ApiKey(key) = &endpoint.login { Some(key.clone()) } else { None },
        }
    }

    pub async fn send(&self, mut request: Request<Bytes>, limits: Limits) -> Result<Response<Bytes>, Failure> {
        if let Some(tokens) = self.credentials.tokens() {
            return Box::pin(self.send_with_token(tokens, request, limits)).await;
        }
        let authorization = match self.credentials.get().await? {
            Credential::Anonymous => None,
            Credential::Password { username, password } => Some(net::basic(&username, &password)),
            Credential::Token(key) if let Some(spec) = &self.api_key => {
                let unusable =
                    || Failure::outage(format!("apiKey in Secret {} is empty or not one line", spec.secret_name));
                add_key(&mut request, spec, &key).ok_or_else(unusable)?;
                None
            }
            Credential::Token(token) => Some(net::bearer(&token)?),
        };
        if let Some(authorization) = authorization {
            request.headers_mut().insert(AUTHORIZATION, authorization);
        }
        self.client.send(request, limits.response, limits.deadline).await
    }

    /// What became of the login. Only a request could tell whether the server accepts it.
    pub async fn ping(&self, origin: &Uri) -> Result<&'static str, DialError> {
        self.client.reach(origin).await?;
        Ok(match self.credentials.get().await.map_err(|failure| Stage::Login.error(failure))? {
            Credential::Anonymous => "none is needed to connect; no request was sent",
            _ if self.credentials.tokens().is_some() => "the issuer gave a token; no request was sent",
            _ => "its Secret is there; no request was sent",
        })
    }

    /// A token can be revoked before its time, so a 401 is worth one more try with a new one.
    async fn send_with_token(
        &self,
        tokens: &Tokens,
        request: Request<Bytes>,
        limits: Limits,
    ) -> Result<Response<Bytes>, Failure> {
        let mut is_last_try = false;
        loop {
            let token = timeout_at(limits.deadline, tokens.get()).await;
            let token = token.map_err(|_| Failure::outage("no OAuth2 token: its issuer did not answer in time"))??;
            let mut request = request.clone();
            request.headers_mut().insert(AUTHORIZATION, net::bearer(&token.value)?);
            let response = self.client.send(request, limits.response, limits.deadline).await?;
            if response.status() != StatusCode::UNAUTHORIZED || is_last_try {
                return Ok(response);
            }
            tokens.forget(Some(&token.value));
            is_last_try = true;
        }
    }
}

fn add_key(request: &mut Request<Bytes>, spec: &ApiKey, key: &str) -> Option<()> {
    let value = HeaderValue::try_from(key).ok().filter(|value| !value.is_empty())?;
    match &spec.query {
        None => drop(request.headers_mut().insert(HeaderName::try_from(spec.header()?).ok()?, value)),
        Some(name) => {
            let pair = form_urlencoded::Serializer::new(String::new()).append_pair(name, key).finish();
            let mark = if request.uri().query().is_some() { '&' } else { '?' };
            *request.uri_mut() = format!("{}{mark}{pair}", request.uri()).parse().ok()?;
        }
    }
    Some(())
}
