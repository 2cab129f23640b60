//! Who may call a source.

use aws_lc_rs::{
    constant_time::verify_slices_are_equal,
    digest::{SHA256, digest},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, header::AUTHORIZATION, request::Parts};
use rustls::{
    client::verify_server_name,
    pki_types::{CertificateDer, ServerName},
    server::ParsedCertificate,
};
use weir_engine::{
    failure::Failure,
    spec::{ApiKey, Hmac, SourceAuth},
};

use super::{jwt::Issuer, signature::Signed};
use crate::Secrets;

pub struct Authenticator {
    kind: Kind,
    secrets: Secrets,
}

enum Kind {
    Anyone,
    /// With the Secret's name.
    Basic(String),
    Bearer(String),
    ApiKey(ApiKey),
    Hmac(Hmac),
    Jwt(Box<Issuer>),
    /// TLS has checked the signature. With names, the certificate must have one of them.
    Certificate(Vec<String>),
}

pub enum Denial {
    Unknown,
    Forbidden,
    /// A Secret or the issuer's keys are missing. The flow's status says which.
    Unavailable,
}

impl From<Failure> for Denial {
    fn from(_: Failure) -> Self {
        Self::Unavailable
    }
}

impl Authenticator {
    pub fn new(auth: &SourceAuth, secrets: &Secrets) -> Self {
        let kind = match auth {
            SourceAuth { basic: Some(it), .. } => Kind::Basic(it.secret_name.clone()),
            SourceAuth { bearer: Some(it), .. } => Kind::Bearer(it.secret_name.clone()),
            SourceAuth { api_key: Some(it), .. } => Kind::ApiKey(it.clone()),
            SourceAuth { hmac: Some(it), .. } => Kind::Hmac(it.clone()),
            SourceAuth { jwt: Some(it), .. } => Kind::Jwt(Issuer::new(it, secrets).into()),
            SourceAuth { none: Some(_), client_certificate: None, .. } => Kind::Anyone,
            _ => Kind::Certificate(auth.client_certificate.iter().flat_map(|it| it.names.clone()).collect()),
        };
        Self { kind, secrets: secrets.clone() }
    }

    /// Whether a caller could log in now.
    pub async fn check(&self) -> Result<(), Failure> {
        match &self.kind {
            Kind::Anyone | Kind::Certificate(_) => Ok(()),
            Kind::Basic(secret) => self.pair(secret).map(drop),
            Kind::Bearer(secret) => self.value(secret, "token").map(drop),
            Kind::ApiKey(spec) => self.value(&spec.secret_name, "apiKey").map(drop),
            Kind::Hmac(spec) => self.value(&spec.secret_name, "secret").map(drop),
            Kind::Jwt(issuer) => Box::pin(issuer.check()).await,
        }
    }

    /// Before the body is read. It takes an API key out of the headers, so that none gets into the message.
    pub async fn admit(&self, head: &mut Parts, certificate: Option<&CertificateDer<'_>>) -> Result<(), Denial> {
        let given = |scheme: &str| {
            let header = head.headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok()?.split_once(' '));
            header.filter(|(used, _)| used.eq_ignore_ascii_case(scheme)).map(|(_, it)| it.trim()).ok_or(Denial::Unknown)
        };
        match &self.kind {
            Kind::Anyone => Ok(()),
            Kind::Basic(secret) => {
                compare(&self.pair(secret)?, &BASE64_STANDARD.decode(given("Basic")?).map_err(|_| Denial::Unknown)?)
            }
            Kind::Bearer(secret) => compare(&self.value(secret, "token")?, given("Bearer")?.as_bytes()),
            Kind::ApiKey(spec) => {
                let in_header = spec.header().and_then(|name| head.headers.remove(name));
                let mut query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
                let in_query = query.find(|(name, _)| Some(&**name) == spec.query.as_deref()).map(|(_, key)| key);
                let key = in_header.as_ref().map(|it| it.as_bytes()).or(in_query.as_deref().map(str::as_bytes));
                compare(&self.value(&spec.secret_name, "apiKey")?, key.ok_or(Denial::Unknown)?)
            }
            Kind::Hmac(spec) => Signed::of(spec, &head.headers).map(drop).ok_or(Denial::Unknown),
            Kind::Jwt(issuer) => Box::pin(issuer.admit(given("Bearer")?)).await,
            Kind::Certificate(names) => {
                let certificate = certificate.and_then(|it| ParsedCertificate::try_from(it).ok());
                let certificate = certificate.ok_or(Denial::Forbidden)?;
                let has = |name: &String| {
                    ServerName::try_from(name.as_str())
                        .is_ok_and(|name| verify_server_name(&certificate, &name).is_ok())
                };
                if names.is_empty() || names.iter().any(has) { Ok(()) } else { Err(Denial::Forbidden) }
            }
        }
    }

    /// With the body's bytes as they came.
    pub fn admit_body(&self, headers: &HeaderMap, body: &[u8]) -> Result<(), Denial> {
        let Kind::Hmac(spec) = &self.kind else { return Ok(()) };
        let signed = Signed::of(spec, headers).ok_or(Denial::Unknown)?;
        let previous = self.value(&spec.secret_name, "previousSecret").ok();
        let mut secrets = std::iter::once(self.value(&spec.secret_name, "secret")?).chain(previous);
        if secrets.any(|secret| signed.fits(&secret, body)) { Ok(()) } else { Err(Denial::Unknown) }
    }

    pub fn challenge(&self) -> &'static str {
        match self.kind {
            Kind::Basic(_) => r#"Basic realm="weir", charset="UTF-8""#,
            Kind::ApiKey(_) => "ApiKey",
            Kind::Hmac(_) => "Signature",
            _ => "Bearer",
        }
    }

    fn pair(&self, secret: &str) -> Result<String, Failure> {
        Ok(format!("{}:{}", self.value(secret, "username")?, self.value(secret, "password")?))
    }

    /// An empty one would let in anyone.
    fn value(&self, secret: &str, key: &str) -> Result<String, Failure> {
        let value = Some(self.secrets.text(secret, key)?).filter(|value| !value.is_empty());
        value.ok_or_else(|| Failure::outage(format!("{key} in Secret {secret} is empty")))
    }
}

/// By their digests, so that the time tells neither the content nor the length.
fn compare(expected: &str, given: &[u8]) -> Result<(), Denial> {
    let [expected, given] = [expected.as_bytes(), given].map(|bytes| digest(&SHA256, bytes));
    verify_slices_are_equal(expected.as_ref(), given.as_ref()).map_err(|_| Denial::Unknown)
}
