//! The logins of HTTP that have settings of their own: API keys, signed webhooks and SAML assertions.

use std::time;

use http::HeaderName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    problem::{Problem, found},
    spec::{Duration, duration::is_zero, urls::fixed_url},
};

const NO_HEADER: &str = "is not a name that HTTP allows";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApiKey {
    /// A Secret with the key apiKey.
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: String,
    /// The header that holds it. Default X-API-Key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    /// Instead of a header: the query parameter that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
}

impl ApiKey {
    /// `None` if the key is in the query.
    pub fn header(&self) -> Option<&str> {
        self.query.is_none().then(|| self.header.as_deref().unwrap_or("X-API-Key"))
    }

    pub(super) fn problems(&self) -> impl Iterator<Item = Problem> {
        found([
            (self.header.is_some() && self.query.is_some(), "query", "set either this or header"),
            (self.query.as_ref().is_some_and(String::is_empty), "query", "may not be empty"),
            (self.header().is_some_and(|name| HeaderName::try_from(name).is_err()), "header", NO_HEADER),
        ])
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Hmac {
    /// A Secret with the key secret and, while that is being changed, previousSecret.
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: String,
    /// Whose way of signing it is. Left out: the header holds the body's HMAC, in hex or base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub style: Option<HmacStyle>,
    /// The header with the signature. Default: the style's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    /// Default sha256.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub algorithm: Option<HmacAlgorithm>,
    /// Stripe: how far the signed time may be from now. Default 5m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HmacStyle {
    GitHub,
    Shopify,
    Stripe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HmacAlgorithm {
    Sha1,
    Sha256,
    Sha512,
}

impl Hmac {
    /// Empty if neither field names one.
    pub fn header(&self) -> &str {
        self.header.as_deref().unwrap_or(match self.style {
            Some(HmacStyle::GitHub) => "X-Hub-Signature-256",
            Some(HmacStyle::Shopify) => "X-Shopify-Hmac-Sha256",
            Some(HmacStyle::Stripe) => "Stripe-Signature",
            None => "",
        })
    }

    /// `None` if no time is signed.
    pub fn tolerance(&self) -> Option<time::Duration> {
        (self.style == Some(HmacStyle::Stripe)).then(|| self.tolerance.unwrap_or(Duration::seconds(300)).0)
    }

    pub(super) fn problems(&self) -> impl Iterator<Item = Problem> {
        let is_unnamed = self.header.is_none() && self.style.is_none();
        found([
            (is_unnamed, "header", "set this or style"),
            (!is_unnamed && HeaderName::try_from(self.header()).is_err(), "header", NO_HEADER),
            (self.tolerance.is_some() && self.tolerance().is_none(), "tolerance", "only style Stripe signs a time"),
            (is_zero(self.tolerance), "tolerance", "must be more than 0s"),
        ])
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SamlBearer {
    /// A Secret with clientId and privateKey (RSA, as PEM), and if needed certificate and clientSecret.
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: String,
    /// Where tokens are issued.
    pub token_url: String,
    /// The user that the assertion names.
    pub user: String,
    /// The company, for SAP SuccessFactors.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub company_id: Option<String>,
    /// The assertion's issuer. Default: the client's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    /// Default: tokenUrl, or with companyId www.successfactors.com.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
    /// The scopes to ask for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
}

impl SamlBearer {
    pub(super) fn problems(&self) -> impl Iterator<Item = Problem> {
        let is_odd = |text: &String| text.is_empty() || text.contains(char::is_control) || text.contains("${");
        let cause = "must be one line of text, the same for every message";
        let texts = found([
            (is_odd(&self.user), "user", cause),
            (self.company_id.as_ref().is_some_and(is_odd), "companyId", cause),
            (self.issuer.as_ref().is_some_and(is_odd), "issuer", cause),
            (self.audience.as_ref().is_some_and(is_odd), "audience", cause),
        ]);
        texts.chain(fixed_url(&self.token_url).err().map(|cause| Problem::new("tokenUrl", cause)))
    }
}
