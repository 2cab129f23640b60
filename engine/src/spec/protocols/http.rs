//! HTTP and SOAP, as sources and as steps.

mod logins;

use std::{collections::BTreeMap, net::IpAddr, time};

pub use logins::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    message::MAX_SIZE,
    problem::{Problem, found, within},
    spec::{
        Channel, Chosen, Context, Duration, Endpoint, Login, OAuth2, Proxy, SecretRef, SourceMode, SourceSpec,
        TargetSpec, Tls, UsedQueues, duration::is_zero, schema::exactly_one, urls::fixed_url,
    },
};

const DEFAULT_TIMEOUT: Duration = Duration::seconds(30);
const DEFAULT_BODY_BYTES: u32 = 16 << 20;

/// Declares a step with the fields that `http` and `soap` share. Serde's `flatten` would let misspelt ones pass.
macro_rules! call_step {
    ($name:ident { $($own:tt)* }) => {
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {
            /// Where to call. May hold ${ }.
            pub url: String,
            $($own)*
            /// Query parameters. Values may hold ${ }.
            #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
            pub query: BTreeMap<String, String>,
            /// Headers to send. Values may hold ${ }.
            #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
            pub headers: BTreeMap<String, String>,
            /// How to log in.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub auth: Option<HttpAuth>,
            /// A private CA to trust.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub tls: Option<Tls>,
            /// A proxy to connect through.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub proxy: Option<Proxy>,
            /// Fetch and send a CSRF token and its cookies.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub csrf: Option<Csrf>,
            /// For the whole call. Default 30s.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub timeout: Option<Duration>,
            /// The largest answer. Default 16 MiB.
            #[serde(skip_serializing_if = "Option::is_none")]
            #[schemars(range(max = 67_108_864))]
            pub max_response_bytes: Option<u32>,
            /// Statuses to judge differently.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub status_codes: Option<StatusCodes>,
            /// What ${ } in the URL's host may give: host, host:port or *.domain.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            pub allowed_hosts: Vec<String>,
        }
    };
}

call_step!(HttpStep {
    /// Default POST. May hold ${ }.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
});

call_step!(SoapStep {
    /// The SOAP action. May hold ${ }.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
    /// "1.1" (the default) or "1.2".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<SoapVersion>,
    /// XML for the envelope's Header. May hold ${ }.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soap_header: Option<String>,
});

impl HttpStep {
    pub fn endpoint(&self) -> Endpoint {
        let HttpAuth { basic, bearer, api_key, oauth2, saml_bearer, client_certificate } =
            self.auth.clone().unwrap_or_default();
        let login = match (bearer, api_key, saml_bearer) {
            (Some(SecretRef { secret_name }), ..) => Login::Bearer { secret_name },
            (_, Some(key), _) => Login::ApiKey(key),
            (.., Some(grant)) => Login::SamlBearer(grant),
            _ => Login::of(basic.as_ref().map(|secret| &secret.secret_name), oauth2.as_ref()),
        };
        Endpoint { client_certificate, ..Endpoint::new(&self.url, login, &self.tls, &self.proxy) }
    }

    pub fn timeout(&self) -> time::Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT).0
    }

    pub fn response_limit(&self) -> usize {
        self.max_response_bytes.unwrap_or(DEFAULT_BODY_BYTES) as usize
    }
}

impl SoapStep {
    /// The POST that carries the envelope.
    pub fn transport(&self) -> HttpStep {
        let step = self.clone();
        HttpStep {
            url: step.url,
            method: None,
            query: step.query,
            headers: step.headers,
            auth: step.auth,
            tls: step.tls,
            proxy: step.proxy,
            csrf: step.csrf,
            timeout: step.timeout,
            max_response_bytes: step.max_response_bytes,
            status_codes: step.status_codes,
            allowed_hosts: step.allowed_hosts,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SoapVersion {
    #[default]
    #[serde(rename = "1.1")]
    V11,
    #[serde(rename = "1.2")]
    V12,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = exactly_one(&[]))]
pub struct HttpAuth {
    /// The Secret's username and password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub basic: Option<SecretRef>,
    /// The Secret's token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bearer: Option<SecretRef>,
    /// A key in a header or the query.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key: Option<ApiKey>,
    /// OAuth2 client credentials.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oauth2: Option<OAuth2>,
    /// An OAuth2 token for a signed SAML assertion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saml_bearer: Option<SamlBearer>,
    /// A TLS Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_certificate: Option<SecretRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Csrf {
    /// A URL, or a path on the step's host. Default: the URL called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fetch_url: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StatusCodes {
    /// Succeed, as 2xx do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ok: Vec<u16>,
    /// Never retried, like 400, 413, 415 and 422.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub permanent: Vec<u16>,
    /// The target is down, like 401, 403, 429 and 502 to 504.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outage: Vec<u16>,
    /// Retried, like the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ordinary: Vec<u16>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HttpSource {
    /// The port to listen on, and of the flow's Service.
    #[schemars(range(min = 1, max = 65_535))]
    pub port: u16,
    /// The address to listen on. Default: all of a pod's, and 127.0.0.1 in weir run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// The path. A segment like {id} matches any, and becomes the header of that name. Default: every path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The methods to accept. Default POST. With several, the header HttpMethod tells which was used.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub methods: Vec<String>,
    /// Who may call. Write none: {} to let in anyone.
    pub auth: SourceAuth,
    /// Serve HTTPS with the certificate in this TLS Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<SecretRef>,
    /// The request's headers that become the message's. A name may end in *.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed_headers: Vec<String>,
    /// The query parameters that become headers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed_query: Vec<String>,
    /// The largest request body. Default 16 MiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 67_108_864))]
    pub max_body_bytes: Option<u32>,
    /// How long a caller may take over its headers, wait for its turn, or take over its body. Default 30s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// The answer once the steps are done. Default: 202 and no body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub respond: Option<Respond>,
}

/// A SOAP source is set up like an HTTP one. It accepts both versions of SOAP, and answers in the caller's.
pub type SoapSource = HttpSource;

impl HttpSource {
    pub fn timeout(&self) -> time::Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT).0
    }

    pub fn body_limit(&self) -> usize {
        self.max_body_bytes.unwrap_or(DEFAULT_BODY_BYTES) as usize
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = exactly_one(&[]))]
pub struct SourceAuth {
    /// Callers give the Secret's username and password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub basic: Option<SecretRef>,
    /// Callers give the Secret's token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bearer: Option<SecretRef>,
    /// Callers give the Secret's key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key: Option<ApiKey>,
    /// Callers sign the body, as webhooks do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hmac: Option<Hmac>,
    /// Callers give a signed token that has not expired.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jwt: Option<Jwt>,
    /// Callers give a certificate. Needs tls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_certificate: Option<CallerCertificate>,
    /// Anyone who can reach the port may call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub none: Option<Chosen>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = exactly_one(&["issuer", "audience", "scopes", "tls"]))]
pub struct Jwt {
    /// What the token's iss must be.
    pub issuer: String,
    /// What the token's aud must include.
    pub audience: String,
    /// What the token's scope, or if it has none its roles, must include.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// Where the issuer publishes its keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jwks_url: Option<String>,
    /// A private CA to trust for jwksUrl.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// Instead of jwksUrl: a Secret whose key publicKey holds the issuer's, as PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CallerCertificate {
    /// A Secret whose ca.crt must have signed the certificate. The system's roots do not count.
    #[schemars(length(min = 1, max = 253))]
    pub ca_secret_name: String,
    /// DNS names, of which the certificate must have one. Default: any that the CA signed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Respond {
    /// A number, or text with ${ }. Default 200.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<RespondStatus>,
    /// Headers to send. Values may hold ${ }.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// May hold ${ }; values are escaped for the Content-Type. Default: the message's body as the steps left it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a status like 201, or text with ${ }")]
pub enum RespondStatus {
    Fixed(u16),
    Computed(String),
}

impl JsonSchema for RespondStatus {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "RespondStatus".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"x-kubernetes-int-or-string": true})
    }
}

impl SourceSpec for HttpSource {
    fn mode(&self) -> SourceMode {
        SourceMode::Listening { port: self.port }
    }

    fn problems(&self, _: Context<'_>) -> Vec<Problem> {
        let mut problems = limit_problems(self.timeout, "maxBodyBytes", self.body_limit());
        let jwt = self.auth.jwt.as_ref();
        problems.extend(found([
            (
                self.address.as_ref().is_some_and(|address| address.parse::<IpAddr>().is_err()),
                "address",
                "must be an IP address, like 0.0.0.0",
            ),
            (
                self.auth.client_certificate.is_some() && self.tls.is_none(),
                "auth.clientCertificate",
                "needs tls, with the source's own certificate",
            ),
            (jwt.is_some_and(|jwt| jwt.tls.is_some() && jwt.jwks_url.is_none()), "auth.jwt.tls", "is only for jwksUrl"),
        ]));
        let key = self.auth.api_key.as_ref();
        problems.extend(within("auth.apiKey", key.into_iter().flat_map(ApiKey::problems)));
        problems.extend(within("auth.hmac", self.auth.hmac.iter().flat_map(Hmac::problems)));
        let names_key = |name: &String| key.and_then(ApiKey::header).is_some_and(|it| it.eq_ignore_ascii_case(name));
        let in_query = key.and_then(|key| key.query.as_ref()).is_some_and(|name| self.allowed_query.contains(name));
        problems.extend(found([
            (self.allowed_headers.iter().any(names_key), "allowedHeaders", "would put the API key into the message"),
            (in_query, "allowedQuery", "would put the API key into the message"),
        ]));
        let bad_url = jwt.and_then(|jwt| fixed_url(jwt.jwks_url.as_ref()?).err());
        problems.extend(bad_url.map(|cause| Problem::new("auth.jwt.jwksUrl", cause)));
        problems
    }

    fn channel(&self) -> Option<Channel<'_>> {
        None
    }

    fn queues(&self, _: Context<'_>) -> Option<UsedQueues> {
        None
    }
}

impl TargetSpec for HttpStep {
    fn problems(&self, _: &str, _: Context<'_>) -> Vec<Problem> {
        let endpoint = self.endpoint();
        let mut problems = endpoint.problems("auth.oauth2");
        problems.extend(limit_problems(self.timeout, "maxResponseBytes", self.response_limit()));
        match &endpoint.login {
            Login::ApiKey(key) => problems.extend(within("auth.apiKey", key.problems())),
            Login::SamlBearer(grant) => problems.extend(within("auth.samlBearer", grant.problems())),
            _ => {}
        }
        let in_the_clear = endpoint.client_certificate.is_some() && self.url.starts_with("http://");
        problems.extend(found([(in_the_clear, "auth.clientCertificate", "needs a URL with https://")]));
        if let Some(url) = self.csrf.as_ref().and_then(|csrf| csrf.fetch_url.as_ref()) {
            let whole = if url.starts_with('/') { &format!("https://host{url}") } else { url };
            problems.extend(fixed_url(whole).err().map(|cause| Problem::new("csrf.fetchUrl", cause)));
        }
        problems
    }

    fn channel(&self) -> Option<(&'static str, Channel<'_>)> {
        None
    }

    fn is_computed(&self) -> bool {
        !self.allowed_hosts.is_empty()
    }

    fn identity(&self) -> Option<String> {
        Some(format!("http {} {}", self.method.as_deref().unwrap_or("POST"), self.url))
    }

    fn body_headers(&self) -> Option<&BTreeMap<String, String>> {
        Some(&self.headers)
    }
}

impl TargetSpec for SoapStep {
    fn problems(&self, key: &str, context: Context<'_>) -> Vec<Problem> {
        self.transport().problems(key, context)
    }

    fn channel(&self) -> Option<(&'static str, Channel<'_>)> {
        None
    }

    fn is_computed(&self) -> bool {
        self.transport().is_computed()
    }

    fn identity(&self) -> Option<String> {
        Some(format!("soap {}", self.url))
    }
}

fn limit_problems(timeout: Option<Duration>, size_field: &str, bytes: usize) -> Vec<Problem> {
    let too_large = format!("may be at most {MAX_SIZE}");
    found([(is_zero(timeout), "timeout", "must be more than 0s"), (bytes > MAX_SIZE, size_field, &too_large)]).collect()
}
