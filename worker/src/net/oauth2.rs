//! OAuth2 client credentials (RFC 6749, section 4.4) or assertions: one token for all who ask, renewed before it expires.

use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{
    Request, Response,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE},
};
use parking_lot::Mutex;
use serde_json::Value;
use url::{Url, form_urlencoded};
use weir_engine::{
    failure::Failure,
    spec::{OAuth2, Proxy, SamlBearer, Tls},
};

use super::{Dialer, HttpClient, STAGE_DEADLINE, saml};
use crate::Secrets;

const LARGEST_ANSWER: usize = 1 << 20;
/// For a token whose issuer does not say.
const ASSUMED_LIFE: u64 = 300;
const LONGEST_LIFE: u64 = 86_400;
/// After a failure, everyone gets that failure for this long instead of asking again.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Token {
    pub value: String,
    /// Well before it expires. From then on, asking again gives a new one.
    pub renew_at: Instant,
}

pub struct Tokens {
    spec: OAuth2,
    /// With this, the credentials are the client's ID and its private key.
    saml: Option<Box<SamlBearer>>,
    client: HttpClient,
    secrets: Secrets,
    known: Mutex<Option<Known>>,
    /// Held by the one who asks the issuer, with the style that worked last.
    asking: tokio::sync::Mutex<Style>,
}

/// How the client's credentials are sent. Issuers differ in which they take.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Style {
    /// In a Basic header as they are, for issuers that do not decode them, such as SAP's.
    #[default]
    Basic,
    Form,
    /// In a Basic header and form-encoded, as section 2.3.1 has it.
    EncodedBasic,
}

struct Known {
    credentials: (String, String),
    answer: Result<Token, Failure>,
    expires: Instant,
}

impl Tokens {
    /// The issuer is reached as its service is, but not through SAP's proxy, which leads only to on-premise hosts.
    pub fn new(spec: &OAuth2, tls: Option<&Tls>, proxy: Option<&Proxy>, secrets: &Secrets) -> Self {
        Self {
            spec: spec.clone(),
            saml: None,
            client: HttpClient::new(Dialer::new(tls, None, proxy.filter(|proxy| proxy.oauth2.is_none()), secrets)),
            secrets: secrets.clone(),
            known: Mutex::default(),
            asking: tokio::sync::Mutex::default(),
        }
    }

    pub fn for_assertions(grant: &SamlBearer, tls: Option<&Tls>, proxy: Option<&Proxy>, secrets: &Secrets) -> Self {
        let SamlBearer { secret_name, token_url, scopes, .. } = grant.clone();
        let client = OAuth2 { secret_name, token_url, scopes, audience: None };
        Self { saml: Some(grant.clone().into()), ..Self::new(&client, tls, proxy, secrets) }
    }

    /// Every failure is an outage.
    pub async fn get(&self) -> Result<Token, Failure> {
        let secret = |key| self.secrets.text(&self.spec.secret_name, key);
        let credentials =
            (secret("clientId")?, secret(if self.saml.is_some() { "privateKey" } else { "clientSecret" })?);
        match self.fresh(&credentials) {
            Some(answer) => answer,
            None => Box::pin(self.renew(credentials)).await,
        }
    }

    /// The token was refused. Naming it keeps a late refusal from discarding its successor.
    pub fn forget(&self, refused: Option<&str>) {
        let is_refused = |token: &Token| refused.is_none_or(|refused| refused == token.value);
        self.known.lock().take_if(|known| known.answer.as_ref().is_ok_and(is_refused));
    }

    fn fresh(&self, credentials: &(String, String)) -> Option<Result<Token, Failure>> {
        let known = self.known.lock();
        let known = known.as_ref().filter(|known| known.credentials == *credentials)?;
        let until = known.answer.as_ref().map_or(known.expires, |token| token.renew_at);
        (Instant::now() < until).then(|| known.answer.clone())
    }

    async fn renew(&self, credentials: (String, String)) -> Result<Token, Failure> {
        let mut style = self.asking.lock().await;
        if let Some(answer) = self.fresh(&credentials) {
            return answer;
        }
        let asked = Instant::now();
        let issued = self.ask(&credentials, &mut style).await;
        issued.iter().for_each(|(token, _)| self.secrets.note_token(token));
        let (mut known, again) = (self.known.lock(), Instant::now() + PAUSE);
        let (answer, expires) = match (issued, known.take()) {
            (Ok((value, life)), _) => (Ok(Token { value, renew_at: asked + life * 3 / 4 }), asked + life),
            // The old token serves while it lasts, which bridges a short outage of the issuer.
            (Err(_), Some(Known { answer: Ok(old), expires, .. })) if again < expires => {
                (Ok(Token { renew_at: again + (expires - again) / 4, ..old }), expires)
            }
            (Err(cause), _) => (Err(Failure::outage(format!("no OAuth2 token: {cause}"))), again),
        };
        *known = Some(Known { credentials, answer: answer.clone(), expires });
        answer
    }

    async fn ask(&self, credentials: &(String, String), style: &mut Style) -> Result<(String, Duration), String> {
        let url = Url::parse(&self.spec.token_url).map_err(|error| format!("tokenUrl is not a URL: {error}"))?;
        let mut response = self.post(&url, credentials, *style).await?;
        let (tried, encoding_matters) = (*style, encoded(credentials) != *credentials);
        let others = [Style::Basic, Style::Form].into_iter().chain(encoding_matters.then_some(Style::EncodedBasic));
        for other in others.filter(|other| *other != tried) {
            // An issuer that gets as far as the scopes has taken the credentials.
            let is_refused =
                matches!(response.status().as_u16(), 400 | 401) && json(&response)["error"] != "invalid_scope";
            if !is_refused || self.saml.is_some() {
                break;
            }
            response = self.post(&url, credentials, other).await?;
            if response.status().is_success() {
                *style = other;
            }
        }
        let (host, status) = (url.authority(), response.status().as_u16());
        let answer = json(&response);
        match (status, answer["access_token"].as_str(), answer["error"].as_str()) {
            (200..300, Some(token), _) => {
                let life = &answer["expires_in"];
                let life = life.as_u64().or_else(|| life.as_str()?.parse().ok()).unwrap_or(ASSUMED_LIFE);
                Ok((token.to_owned(), Duration::from_secs(life.clamp(1, LONGEST_LIFE))))
            }
            (200..300, None, _) => Err(format!("the answer of {host} has no access_token")),
            (_, _, Some("invalid_scope")) => Err(format!("{host} refused the scopes")),
            (400 | 401, ..) => {
                Err(format!("{host} refused the credentials in Secret {} (HTTP {status})", self.spec.secret_name))
            }
            _ => Err(format!("HTTP {status} from {host}")),
        }
    }

    async fn post(&self, url: &Url, credentials: &(String, String), style: Style) -> Result<Response<Bytes>, String> {
        let grant = match &self.saml {
            Some(spec) => saml::grant(spec, credentials, &self.secrets)?,
            None => vec![("grant_type", "client_credentials".to_owned())],
        };
        let mut request = Request::post(url.as_str());
        let mut fields: Vec<(&str, &str)> = grant.iter().map(|(name, value)| (*name, value.as_str())).collect();
        fields.extend(self.spec.audience.as_deref().map(|audience| ("audience", audience)));
        let scopes = self.spec.scopes.join(" ");
        if !scopes.is_empty() {
            fields.push(("scope", &scopes));
        }
        match style {
            _ if self.saml.is_some() => {}
            Style::Basic => request = request.header(AUTHORIZATION, super::basic(&credentials.0, &credentials.1)),
            Style::Form => fields.extend([("client_id", credentials.0.as_str()), ("client_secret", &credentials.1)]),
            Style::EncodedBasic => {
                let (id, secret) = encoded(credentials);
                request = request.header(AUTHORIZATION, super::basic(&id, &secret));
            }
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let request =
            request.header(ACCEPT, "application/json").body(form.into()).map_err(|error| error.to_string())?;
        let deadline = tokio::time::Instant::now() + STAGE_DEADLINE;
        self.client.send(request, LARGEST_ANSWER, deadline).await.map_err(|failure| failure.message)
    }
}

fn encoded((id, secret): &(String, String)) -> (String, String) {
    let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect();
    (encode(id), encode(secret))
}

fn json(response: &Response<Bytes>) -> Value {
    serde_json::from_slice(response.body()).unwrap_or_default()
}
