//! Where a server is and how to log in there. Each protocol spells this its own way, and lowers it to [`Endpoint`].

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{
    ApiKey, SamlBearer,
    urls::{fixed_url, has_login},
};
use crate::problem::{Problem, within};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Endpoint {
    /// As it was written. That of an `http` or `soap` step may hold `${ }`.
    pub url: String,
    pub login: Login,
    pub tls: Option<Tls>,
    /// A TLS Secret. Kafka takes one beside a login, so it is not a [`Login`].
    pub client_certificate: Option<SecretRef>,
    pub proxy: Option<Proxy>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Login {
    #[default]
    Anonymous,
    /// The Secret's `username` and `password`, or for SFTP its `privateKey`.
    Password { secret_name: String },
    /// The Secret's `token`.
    Bearer { secret_name: String },
    /// The Secret's `apiKey`.
    ApiKey(ApiKey),
    /// A token for an assertion.
    SamlBearer(SamlBearer),
    /// A token for this client. Mail also needs a user's name, which is the `username` of `user_secret_name`.
    OAuth2 { client: OAuth2, user_secret_name: Option<String> },
}

impl Endpoint {
    pub(super) fn new(url: &str, login: Login, tls: &Option<Tls>, proxy: &Option<Proxy>) -> Self {
        Self { url: url.to_owned(), login, tls: tls.clone(), client_certificate: None, proxy: proxy.clone() }
    }

    /// Those of the proxy, and of the OAuth2 client, which the protocol has at `oauth2_field`.
    pub(super) fn problems(&self, oauth2_field: &str) -> Vec<Problem> {
        let of_client = within(oauth2_field, self.login.oauth2().and_then(OAuth2::problem));
        of_client.chain(within("proxy", self.proxy.as_ref().and_then(Proxy::problem))).collect()
    }
}

impl Login {
    /// From the fields `secretName` and `oauth2`.
    pub(super) fn of(secret_name: Option<&String>, oauth2: Option<&OAuth2>) -> Self {
        match (secret_name.cloned(), oauth2.cloned()) {
            (user_secret_name, Some(client)) => Self::OAuth2 { client, user_secret_name },
            (Some(secret_name), None) => Self::Password { secret_name },
            (None, None) => Self::Anonymous,
        }
    }

    pub fn oauth2(&self) -> Option<&OAuth2> {
        if let Self::OAuth2 { client, .. } = self { Some(client) } else { None }
    }

    /// The Secret that holds `username`.
    pub fn user_secret_name(&self) -> Option<&str> {
        match self {
            Self::Password { secret_name } => Some(secret_name),
            Self::OAuth2 { user_secret_name, .. } => user_secret_name.as_deref(),
            Self::Anonymous | Self::Bearer { .. } | Self::ApiKey(_) | Self::SamlBearer(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SecretRef {
    /// A Secret in the same namespace.
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OAuth2 {
    /// A Secret with the keys clientId and clientSecret.
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: String,
    /// Where tokens are issued.
    pub token_url: String,
    /// The scopes to ask for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// The API to ask a token for, if the issuer needs that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tls {
    /// A Secret whose ca.crt is trusted beside the system's roots.
    #[schemars(length(min = 1, max = 253))]
    pub ca_secret_name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Proxy {
    /// socks5://host:port, or http://host:port for HTTP CONNECT.
    #[schemars(length(max = 2048), pattern("^(socks5|http)://[^/@]+/?$"))]
    pub url: String,
    /// A Secret with the proxy's username and password.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: Option<String>,
    /// Log in with a token instead, as SAP's connectivity proxy requires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oauth2: Option<OAuth2>,
    /// The SAP Cloud Connector to go through. Needs oauth2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location_id: Option<String>,
}

impl OAuth2 {
    fn problem(&self) -> Option<Problem> {
        fixed_url(&self.token_url).err().map(|cause| Problem::new("tokenUrl", cause))
    }
}

impl Proxy {
    pub fn login(&self) -> Login {
        Login::of(self.secret_name.as_ref(), self.oauth2.as_ref())
    }

    pub(super) fn problem(&self) -> Option<Problem> {
        let is_proxy = |url: Url| matches!(url.scheme(), "socks5" | "http") && url.has_host() && !has_login(&url);
        if !Url::parse(&self.url).is_ok_and(is_proxy) {
            Some(Problem::new("url", "must be socks5://host:port or http://host:port, with credentials in secretName"))
        } else if self.secret_name.is_some() && self.oauth2.is_some() {
            Some(Problem::new("oauth2", "set either this or secretName"))
        } else if self.location_id.is_some() && self.oauth2.is_none() {
            Some(Problem::new("locationId", "needs oauth2"))
        } else {
            within("oauth2", self.oauth2.as_ref()?.problem()).next()
        }
    }
}
