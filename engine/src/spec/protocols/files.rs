//! Folders on SFTP and FTP servers.

use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{
    problem::{Problem, found},
    spec::{
        Channel, Context, Duration, Endpoint, Login, Proxy, Source, SourceMode, SourceSpec, Target, TargetSpec, Tls,
        UsedQueues, duration::is_zero, urls,
    },
    text::{fits_pattern, is_computed},
};

pub const POLL_INTERVAL: Duration = Duration::seconds(10);
const MIN_AGE: Duration = Duration::seconds(10);
pub(super) const IS_POLLED: &str = "is the folder that is polled, so everything in it would be taken again";
pub(super) const NEEDS_TLS: &str = "has no effect without TLS";
/// How common clients mark an upload that is under way.
const UNFINISHED: [&str; 7] = [".*", "~$*", "*.tmp", "*.part", "*.partial", "*.filepart", "*.crdownload"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FileSource {
    /// The folder: sftp://host/path; or ftp:// (AUTH TLS), ftps:// (implicit TLS), ftp+insecure://. /~/ is the home.
    #[schemars(length(max = 2048))]
    pub url: String,
    /// A Secret with username, and password or, for SFTP, privateKey and its passphrase.
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: String,
    /// Required for SFTP: the server's keys, as known_hosts lines or SHA256: fingerprints.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub known_hosts: Option<String>,
    /// For FTP: a private CA to trust.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// A proxy to connect through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<Proxy>,
    /// The names to take, with * and ?, in any letter case. Default: all but hidden and temporary files.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub pattern: Option<String>,
    /// How often to look. Default 10s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<Duration>,
    /// A file is taken once the worker has seen it unchanged for this long. Default 10s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_age: Option<Duration>,
    /// Where finished files go, seen from the folder. Default: archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive_to: Option<String>,
    /// Delete finished files instead.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub delete: bool,
    /// Where exhausted files go with their errors, seen from the folder. Default: error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_to: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FileStep {
    /// The folder, as in the source of the same name.
    pub url: String,
    /// A Secret with username, and password or privateKey.
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: String,
    /// Required for SFTP: known_hosts lines or SHA256: fingerprints.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub known_hosts: Option<String>,
    /// For FTP: a private CA to trust.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// A proxy to connect through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<Proxy>,
    /// May hold ${ } and subfolders; a value cannot leave its folder.
    pub file_name: String,
    /// Replace a file of that name that has other content, instead of failing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overwrite: bool,
}

impl Source {
    /// The `sftp` or `ftp` source.
    pub fn files(&self) -> Option<&FileSource> {
        self.sftp().or(self.ftp())
    }
}

impl Target {
    /// The `sftp` or `ftp` step.
    pub fn upload(&self) -> Option<&FileStep> {
        self.sftp().or(self.ftp())
    }
}

impl FileSource {
    pub fn endpoint(&self) -> Endpoint {
        Endpoint::new(&self.url, Login::of(Some(&self.secret_name), None), &self.tls, &self.proxy)
    }

    pub fn min_age(&self) -> Duration {
        self.min_age.unwrap_or(MIN_AGE)
    }

    /// `None` if finished files are deleted.
    pub fn archive_folder(&self) -> Option<String> {
        (!self.delete).then(|| join_path(&url_path(&self.url), self.archive_to.as_deref().unwrap_or("archive")))
    }

    pub fn error_folder(&self) -> String {
        join_path(&url_path(&self.url), self.error_to.as_deref().unwrap_or("error"))
    }

    /// A hidden or temporary name is taken only by a pattern that is such a name itself.
    pub fn takes(&self, name: &str) -> bool {
        let pattern = self.pattern.as_deref().unwrap_or("*");
        fits_pattern(pattern, name) && UNFINISHED.iter().all(|it| !fits_pattern(it, name) || fits_pattern(it, pattern))
    }
}

impl FileStep {
    pub fn endpoint(&self) -> Endpoint {
        Endpoint::new(&self.url, Login::of(Some(&self.secret_name), None), &self.tls, &self.proxy)
    }
}

/// The path that a URL names. It is relative, to the user's home, if the URL has none or it begins with `/~`.
pub fn url_path(url: &str) -> String {
    let path = Url::parse(url).map(|url| percent_decode_str(url.path()).decode_utf8_lossy().into_owned());
    let path = path.unwrap_or_default();
    let in_home = path.strip_prefix("/~").filter(|rest| rest.is_empty() || rest.starts_with('/'));
    join_path(".", in_home.map_or(&path, |rest| rest.trim_start_matches('/')))
}

/// `path` as seen from `folder`, without needless `.`, `..` and slashes.
pub fn join_path(folder: &str, path: &str) -> String {
    let whole = if path.starts_with('/') { path.to_owned() } else { format!("{folder}/{path}") };
    let absolute = whole.starts_with('/');
    let mut parts = Vec::new();
    for part in whole.split('/').filter(|part| !["", "."].contains(part)) {
        match (part, parts.last()) {
            ("..", Some(&last)) if last != ".." => drop(parts.pop()),
            ("..", None) if absolute => {}
            _ => parts.push(part),
        }
    }
    match (absolute, parts.join("/")) {
        (true, path) => format!("/{path}"),
        (false, path) if path.is_empty() => ".".to_owned(),
        (false, path) => path,
    }
}

impl SourceSpec for FileSource {
    fn mode(&self) -> SourceMode {
        SourceMode::Pulled
    }

    fn problems(&self, context: Context<'_>) -> Vec<Problem> {
        let polled = url_path(&self.url);
        let mut problems = server_problems(context.flow.from.key(), &self.endpoint(), self.known_hosts.as_deref());
        problems.extend(found([
            (self.delete && self.archive_to.is_some(), "archiveTo", "has no effect with delete: true"),
            (self.archive_folder().as_ref() == Some(&polled), "archiveTo", IS_POLLED),
            (self.error_folder() == polled, "errorTo", IS_POLLED),
            (self.pattern.as_ref().is_some_and(|it| it.contains('/')), "pattern", "is for names; put folders in url"),
            (is_zero(self.interval), "interval", "must be above 0"),
        ]));
        problems
    }

    fn channel(&self) -> Option<Channel<'_>> {
        // A pattern is a condition.
        self.pattern.is_none().then(|| folder_channel(&self.url, &self.secret_name))
    }

    fn queues(&self, _: Context<'_>) -> Option<UsedQueues> {
        Some(UsedQueues::in_place(urls::origin(&self.url), &self.url, &self.error_folder()))
    }

    fn can_stream(&self) -> bool {
        true
    }
}

impl TargetSpec for FileStep {
    fn problems(&self, key: &str, context: Context<'_>) -> Vec<Problem> {
        let is_taken_again = context.flow.from.files().is_some_and(|source| {
            let same_folder = source.url.trim_end_matches('/') == self.url.trim_end_matches('/');
            let may_fit = source.takes(&self.file_name) || self.file_name.ends_with('}');
            same_folder && source.secret_name == self.secret_name && !self.file_name.contains('/') && may_fit
        });
        let mut problems = server_problems(key, &self.endpoint(), self.known_hosts.as_deref());
        problems.extend(found([(is_taken_again, "url", IS_POLLED)]));
        problems
    }

    fn channel(&self) -> Option<(&'static str, Channel<'_>)> {
        let is_unfinished = UNFINISHED.iter().any(|pattern| fits_pattern(pattern, &self.file_name));
        let is_polled = !is_unfinished && !self.file_name.contains('/');
        is_polled.then(|| ("url", folder_channel(&self.url, &self.secret_name)))
    }

    fn is_computed(&self) -> bool {
        false
    }
}

/// One path may be another folder for each login.
fn folder_channel<'a>(url: &'a str, secret_name: &'a str) -> Channel<'a> {
    Channel::AtUrl { url: url.trim_end_matches('/'), name: secret_name }
}

fn server_problems(key: &str, endpoint: &Endpoint, known_hosts: Option<&str>) -> Vec<Problem> {
    let ssh = key == "sftp";
    let mut problems = folder_problems(endpoint, if ssh { &["sftp"] } else { &["ftp", "ftps", "ftp+insecure"] });
    problems.extend(found([
        (
            ssh && known_hosts.is_none_or(|keys| keys.trim().is_empty()),
            "knownHosts",
            "is required, so that the server can be verified; ssh-keyscan HOST prints its keys",
        ),
        (!ssh && known_hosts.is_some(), "knownHosts", "is for sftp; an FTP server shows a certificate"),
        (endpoint.tls.is_some() && (ssh || endpoint.url.starts_with("ftp+insecure")), "tls", NEEDS_TLS),
    ]));
    problems
}

/// For an endpoint whose URL names a folder, of files or of mails.
pub(super) fn folder_problems(endpoint: &Endpoint, schemes: &[&str]) -> Vec<Problem> {
    let url = &endpoint.url;
    let malformed = urls::server_url(url, schemes, "secretName").err().map(|cause| Problem::new("url", cause));
    let others = found([
        (is_computed(url), "url", "cannot hold ${ }"),
        (url.contains(['?', '#']), "url", "takes no options; write a ? in a name as %3F, and a # as %23"),
        (url_path(url).contains(char::is_control), "url", "has a control character"),
    ]);
    malformed.into_iter().chain(endpoint.problems("oauth2")).chain(others).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_absolute_unless_they_start_at_home() {
        for (url, path) in [
            ("sftp://host", "."),
            ("sftp://host/", "/"),
            ("sftp://host/~", "."),
            ("sftp://host/~/in/", "in"),
            ("sftp://host/~in", "/~in"),
            ("ftp+insecure://host/Eing%C3%A4nge/neue Dateien", "/Eingänge/neue Dateien"),
        ] {
            assert_eq!(url_path(url), path, "{url}");
        }
        assert_eq!(join_path("/in", "../done/"), "/done");
        assert_eq!(join_path(".", "../../done"), "../../done");
        assert_eq!(join_path("in", "/done"), "/done");
    }

    #[test]
    fn unfinished_files_are_taken_only_when_asked_for() {
        let takes = |pattern: &str, name| {
            let source = serde_json::json!({"url": "", "secretName": "", "pattern": pattern});
            serde_json::from_value::<FileSource>(source).unwrap().takes(name)
        };
        assert!(takes("*.csv", "ORDERS.CSV") && takes("a?c*b*", "abc.ab.b") && takes("*.tmp", "orders.tmp"));
        assert!(!takes("*.csv", "orders.csv.part") && !takes("*.csv", ".orders.csv") && !takes("a?c", "ac"));
        assert!(!takes("*", "orders.csv.filepart") && !takes("*.xlsx", "~$orders.xlsx"));
    }
}
