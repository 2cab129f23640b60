//! Mail: read over IMAP, and sent over SMTP.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::files::{IS_POLLED, NEEDS_TLS, folder_problems};
use crate::{
    problem::{Problem, found},
    spec::{
        Channel, Context, Duration, Endpoint, Login, OAuth2, Proxy, SourceMode, SourceSpec, TargetSpec, Tls,
        UsedQueues,
        duration::is_zero,
        url_path,
        urls::{self, has_login, is_loopback},
    },
    text::is_computed,
};

const DEFAULT_TIMEOUT: Duration = Duration::seconds(30);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MailSource {
    /// imaps://host/folder, imap:// (STARTTLS) or imap+insecure:// (no TLS). Default folder: INBOX.
    #[schemars(length(max = 2048))]
    pub url: String,
    /// A Secret with username and, unless oauth2 is set, password.
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: String,
    /// Log in with a token (XOAUTH2) instead of a password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oauth2: Option<OAuth2>,
    /// A private CA to trust.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// A proxy to connect through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<Proxy>,
    /// How often to look. Default 10s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<Duration>,
    /// The folder for finished mails. Default: archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub archive_to: Option<String>,
    /// Take only unread mails, and mark finished ones as read instead of moving them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mark_read: bool,
    /// Delete finished mails instead of moving them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub delete: bool,
    /// The folder for exhausted mails and their errors. Default: error.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 240))]
    pub error_to: Option<String>,
}

impl MailSource {
    pub fn endpoint(&self) -> Endpoint {
        Endpoint::new(&self.url, Login::of(Some(&self.secret_name), self.oauth2.as_ref()), &self.tls, &self.proxy)
    }

    pub fn folder(&self) -> String {
        match url_path(&self.url).trim_start_matches('/') {
            "" | "." => "INBOX".to_owned(),
            named => named.to_owned(),
        }
    }

    /// `None` if finished mails are not moved.
    pub fn archive_folder(&self) -> Option<&str> {
        (!self.mark_read && !self.delete).then(|| self.archive_to.as_deref().unwrap_or("archive"))
    }

    pub fn error_folder(&self) -> &str {
        self.error_to.as_deref().unwrap_or("error")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MailStep {
    /// smtps://host, smtp://host (STARTTLS) or smtp+insecure://host (no TLS).
    pub url: String,
    /// A Secret with username and, unless oauth2 is set, password.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: Option<String>,
    /// Log in with a token (XOAUTH2), as that username or else as the sender.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oauth2: Option<OAuth2>,
    /// A private CA to trust.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// A proxy to connect through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<Proxy>,
    /// For the whole sending. Default 30s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// The sender. This and all below may hold ${ }.
    pub from: String,
    /// Recipients, one address each.
    pub to: Vec<String>,
    /// Recipients of a copy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cc: Vec<String>,
    /// Recipients whom the others do not see.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bcc: Vec<String>,
    /// Where replies go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<String>,
    /// The subject.
    pub subject: String,
    /// Plain text. With no text, html or attachments: the message's body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// HTML; values are escaped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub html: Option<String>,
    /// Files to attach.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
}

impl MailStep {
    pub fn endpoint(&self) -> Endpoint {
        Endpoint::new(&self.url, Login::of(self.secret_name.as_ref(), self.oauth2.as_ref()), &self.tls, &self.proxy)
    }

    pub fn timeout(&self) -> std::time::Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT).0
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Attachment {
    /// The file's name.
    pub name: String,
    /// The content. Default: the message's body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Default: the message's, or text/plain with text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Security {
    Tls,
    StartTls,
    None,
}

pub struct MailServer {
    pub host: String,
    pub port: u16,
    pub security: Security,
}

impl MailServer {
    pub fn of(step: &MailStep) -> Result<Self, String> {
        const FORM: &str = "must be smtps://host, smtp://host or smtp+insecure://host, with credentials in secretName";
        let is_bare = |url: &Url| !has_login(url) && url.path().len() <= 1 && url.query().is_none();
        let url = Url::parse(&step.url).ok().filter(|url| is_bare(url) && !is_computed(&step.url)).ok_or(FORM)?;
        let (security, port) = match url.scheme() {
            "smtps" => (Security::Tls, 465),
            "smtp" if is_loopback(&url) && step.tls.is_none() && step.proxy.is_none() => (Security::None, 25),
            "smtp" => (Security::StartTls, 587),
            "smtp+insecure" if step.tls.is_none() => (Security::None, 25),
            "smtp+insecure" => return Err("smtp+insecure:// has no TLS, but tls is set".to_owned()),
            _ => return Err(FORM.to_owned()),
        };
        Ok(Self { host: url.host_str().ok_or(FORM)?.to_owned(), port: url.port().unwrap_or(port), security })
    }
}

impl SourceSpec for MailSource {
    fn mode(&self) -> SourceMode {
        SourceMode::Pulled
    }

    fn problems(&self, _: Context<'_>) -> Vec<Problem> {
        let is_polled = |folder: &str| folder.eq_ignore_ascii_case(&self.folder());
        let endings = [self.archive_to.is_some(), self.mark_read, self.delete].into_iter().filter(|set| *set).count();
        let mut problems = folder_problems(&self.endpoint(), &["imaps", "imap", "imap+insecure"]);
        problems.extend(found([
            (endings > 1, "archiveTo", "set at most one of archiveTo, markRead, delete"),
            (self.archive_folder().is_some_and(is_polled), "archiveTo", IS_POLLED),
            (is_polled(self.error_folder()), "errorTo", IS_POLLED),
            (self.tls.is_some() && self.oauth2.is_none() && self.url.starts_with("imap+insecure"), "tls", NEEDS_TLS),
            (is_zero(self.interval), "interval", "must be above 0"),
        ]));
        problems
    }

    fn channel(&self) -> Option<Channel<'_>> {
        None
    }

    fn queues(&self, _: Context<'_>) -> Option<UsedQueues> {
        Some(UsedQueues::in_place(urls::origin(&self.url), &self.url, self.error_folder()))
    }
}

impl TargetSpec for MailStep {
    fn problems(&self, _: &str, _: Context<'_>) -> Vec<Problem> {
        let mut problems = Vec::from_iter(MailServer::of(self).err().map(|cause| Problem::new("url", cause)));
        problems.extend(self.endpoint().problems("oauth2"));
        problems.extend(found([
            (is_zero(self.timeout), "timeout", "must be more than 0s"),
            (self.to.is_empty() && self.cc.is_empty() && self.bcc.is_empty(), "to", "names nobody"),
        ]));
        problems
    }

    fn channel(&self) -> Option<(&'static str, Channel<'_>)> {
        None
    }

    fn is_computed(&self) -> bool {
        false
    }

    fn identity(&self) -> Option<String> {
        Some(format!("mail {} {}", self.to.join(","), self.subject))
    }

    fn sends_body(&self) -> bool {
        self.text.is_none() && self.html.is_none() || self.attachments.iter().any(|file| file.text.is_none())
    }
}
