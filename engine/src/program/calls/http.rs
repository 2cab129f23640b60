//! The `http` step, and all of the `soap` step that is HTTP.

pub mod headers;
mod location;
mod redirect;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Uri, header::CONTENT_LENGTH};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};

use headers::{HOPS, Headers, IDEMPOTENCY_KEY};
use location::Location;
use redirect::{MOST_REDIRECTS, is_redirect};

use super::Description;
use crate::{
    failure::{Failure, FailureKind},
    message::{Message, Response, hash_piece},
    program::{
        Compiler, Escape, Exchange, StepContext, Template,
        calls::{Request, Targets},
        data::{self, Compression, multipart::is_type},
    },
    spec::{HttpStep, StatusCodes},
    verdict::LONGEST_RETRY_AFTER,
};

pub struct HttpCall {
    location: Location,
    method: Template,
    headers: Headers,
    /// What the step makes of a status. `None` is success.
    judged: Vec<(u16, Option<FailureKind>)>,
    response_limit: usize,
}

/// On a request that follows a redirect: how much of the step's timeout is gone.
#[derive(Clone, Copy)]
pub struct TimeSpent(pub Duration);

impl HttpCall {
    pub fn compile(action: &str, step: &HttpStep, compiler: &mut Compiler<'_>) -> Self {
        let field = format!("{action}.method");
        let method = compiler.template(&field, step.method.as_deref().unwrap_or("POST"), Escape::Plain);
        if let Some(constant) = method.constant() {
            compiler.or_note(&field, parse_method(constant));
        }
        let headers = Headers::compile(action, &step.headers, compiler);
        let login_header = step.auth.as_ref().and_then(|auth| match &auth.api_key {
            Some(key) => key.header(),
            None => auth.client_certificate.is_none().then_some("Authorization"),
        });
        if let Some(name) = login_header.filter(|name| step.headers.keys().any(|own| own.eq_ignore_ascii_case(name))) {
            compiler.problem(&format!("{action}.auth"), format!("set either this or an {name} header"));
        }
        let judged = step.status_codes.as_ref().map(judged).transpose();
        Self {
            location: Location::compile(action, step, compiler),
            judged: compiler.or_note(&format!("{action}.statusCodes"), judged).unwrap_or_default(),
            response_limit: step.response_limit(),
            method,
            headers,
        }
    }

    pub async fn run(&self, exchange: &mut Exchange, context: &StepContext<'_, impl Targets>) -> Result<(), Failure> {
        let method = parse_method(&self.method.render(exchange)?);
        let method = method.map_err(|cause| Failure::permanent(format!("the method {cause}")))?;
        let (mut headers, mut body) = (HeaderMap::new(), Bytes::new());
        if !matches!(method, Method::GET | Method::HEAD | Method::DELETE | Method::OPTIONS) {
            exchange.attachments.refuse("HTTP")?;
            headers::describe_body(&exchange.message, &mut headers);
            body = exchange.message.body();
            if body.is_empty() {
                headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
            }
        }
        let (host, response) = self.send(method.clone(), headers, body, exchange, context).await?;
        match self.judge(response.status) {
            Some(kind) => Err(failure(kind, format!("HTTP {} from {host}", response.status), host, response)),
            None => {
                exchange.set_http_response(response, &method);
                Ok(())
            }
        }
    }

    /// Adds the URL and the step's headers. Gives the host with its answer, which is readable and no redirect.
    pub async fn send(
        &self,
        method: Method,
        mut headers: HeaderMap,
        body: Bytes,
        exchange: &Exchange,
        context: &StepContext<'_, impl Targets>,
    ) -> Result<(Arc<str>, Response), Failure> {
        let (uri, host) = self.location.resolve(exchange)?;
        headers::cross(&exchange.message, &mut headers);
        let key = context.key_of_request(exchange, |hash| hash_piece(hash, uri.to_string()));
        headers.insert(IDEMPOTENCY_KEY, headers::value_of("Idempotency-Key", &key)?);
        headers.insert(HOPS, exchange.message.next_hop().into());
        self.headers.write(exchange, &mut headers)?;
        let follows = matches!(method, Method::GET | Method::HEAD).then(Instant::now);
        let (mut uri, mut redirects) = (uri, 0);
        loop {
            let mut request = Box::new(http::Request::new(body.clone()));
            (*request.method_mut(), *request.uri_mut()) = (method.clone(), uri.clone());
            *request.headers_mut() = if follows.is_some() { headers.clone() } else { std::mem::take(&mut headers) };
            if let Some(start) = follows.filter(|_| redirects > 0) {
                request.extensions_mut().insert(TimeSpent(start.elapsed()));
            }
            let answered = context.call(&host, Request::Http(request)).await;
            let response = answered.map_err(|failure| self.judge_unread(failure, &method, &uri))?;
            let response = response.unwrap_or_else(|| Response { status: 200, ..Response::default() });
            if !self.redirects(response.status) {
                let checked = self.check_unpacked_size(&host, response);
                return Ok((host, checked.map_err(|failure| self.judge_unread(failure, &method, &uri))?));
            }
            match follows.and_then(|_| redirect::follow(&uri, &response)) {
                Some(next) if redirects < MOST_REDIRECTS => (uri, redirects) = (next, redirects + 1),
                next => {
                    let why = if next.is_some() {
                        &format!("after {MOST_REDIRECTS} others")
                    } else {
                        "which is not followed"
                    };
                    let what = redirect::describe(&uri, &response);
                    let message = format!("HTTP {} from {host}, {what}, {why}", response.status);
                    return Err(failure(FailureKind::Permanent, message, host, response).of_bad_answer());
                }
            }
        }
    }

    fn redirects(&self, status: u16) -> bool {
        is_redirect(status) && self.chosen(status).is_none()
    }

    fn check_unpacked_size(&self, host: &Arc<str>, response: Response) -> Result<Response, Failure> {
        let limit = self.response_limit;
        if Compression::of(&response.message).is_none_or(|it| it.size(&response.message.body(), limit).is_some()) {
            return Ok(response);
        }
        let (message, mut head) = (format!("the answer of {host} unpacks to more than {limit} bytes"), response);
        head.message.set_body(Bytes::new());
        Err(failure(FailureKind::Ordinary, message, host.clone(), head).of_bad_answer())
    }

    /// If only the answer's body is missing, its status still says what became of the call.
    fn judge_unread(&self, failure: Failure, method: &Method, uri: &Uri) -> Failure {
        let Some(head) = failure.response.as_ref().filter(|_| failure.bad_answer) else { return failure };
        match self.judge(head.status) {
            _ if self.redirects(head.status) => {
                let message = format!("{}, and is {}", failure.message, redirect::describe(uri, head));
                Failure { kind: FailureKind::Permanent, message, ..failure }
            }
            Some(kind) => Failure { kind, bad_answer: false, ..failure },
            None if !method.is_safe() && !is_web_page(&head.message) => failure.after_effect(),
            None => failure,
        }
    }

    /// What the step's own `statusCodes` say, if they name this status.
    pub fn chosen(&self, status: u16) -> Option<Option<FailureKind>> {
        self.judged.iter().find(|(known, _)| *known == status).map(|(_, kind)| *kind)
    }

    /// `None` is success.
    pub fn judge(&self, status: u16) -> Option<FailureKind> {
        self.chosen(status).unwrap_or(match status {
            200..300 => None,
            400 | 413 | 415 | 422 => Some(FailureKind::Permanent),
            401 | 403 | 429 | 502..=504 => Some(FailureKind::Outage),
            _ => Some(FailureKind::Ordinary),
        })
    }
}

/// A login or maintenance page confirms nothing, whatever its status.
pub fn is_web_page(message: &Message) -> bool {
    let text = data::lossy_text(message);
    let start = text.trim_start().chars().take(512).collect::<String>().to_ascii_lowercase();
    let is_labelled = message.header_text("Content-Type").is_some_and(|it| is_type(&it, "text/html"));
    ["<!doctype html", "<html"]
        .iter()
        .any(|it| start.starts_with(it) || start.starts_with("<?xml") && start.contains(it))
        || is_labelled && !start.contains("envelope") && !start.starts_with(['{', '['])
}

/// A failure with the answer that caused it.
pub fn failure(kind: FailureKind, message: String, host: Arc<str>, response: Response) -> Failure {
    let retry_after = response.message.header_text("Retry-After").and_then(|text| retry_after(&text, Timestamp::now()));
    // Any other status may be about this one request.
    let is_doubtful = !matches!(response.status, 429 | 503);
    Failure {
        target: Some(host),
        response: Some(response.into()),
        retry_after,
        is_doubtful,
        ..Failure::new(kind, message)
    }
}

fn retry_after(text: &str, now: Timestamp) -> Option<Duration> {
    let until_date = || DateTimeParser::new().parse_timestamp(text).ok()?.duration_since(now).try_into().ok();
    let wait = text.trim().parse().ok().map(Duration::from_secs).or_else(until_date)?;
    Some(wait.min(LONGEST_RETRY_AFTER))
}

pub fn parse_method(text: &str) -> Result<Method, String> {
    // MERGE is OData 2's PATCH.
    const KNOWN: [&str; 8] = ["POST", "GET", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "MERGE"];
    let known = KNOWN.iter().find(|known| known.eq_ignore_ascii_case(text));
    known.and_then(|known| known.parse().ok()).ok_or_else(|| format!("must be one of {}", KNOWN.join(", ")))
}

fn judged(codes: &StatusCodes) -> Result<Vec<(u16, Option<FailureKind>)>, String> {
    let lists = [
        (&codes.ok, None),
        (&codes.permanent, Some(FailureKind::Permanent)),
        (&codes.outage, Some(FailureKind::Outage)),
        (&codes.ordinary, Some(FailureKind::Ordinary)),
    ];
    let mut judged = Vec::new();
    for (status, kind) in lists.into_iter().flat_map(|(list, kind)| list.iter().map(move |status| (*status, kind))) {
        if !(200..600).contains(&status) {
            return Err(format!("{status} is not from 200 to 599"));
        } else if judged.iter().any(|(known, other)| *known == status && *other != kind) {
            return Err(format!("{status} is in two lists"));
        }
        judged.push((status, kind));
    }
    Ok(judged)
}

pub(super) fn describe(request: &http::Request<Bytes>) -> Description {
    let mut message = Message::new(request.body().clone());
    for name in request.headers().keys() {
        message.set_http_header(name.as_str(), request.headers().get_all(name));
    }
    Description { method: request.method().to_string(), ..Description::new(request.uri(), &message) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2030-01-01T12:00:00Z".parse().unwrap();
        let seconds = |text| retry_after(text, now).map(|wait| wait.as_secs());
        assert_eq!(seconds("120"), Some(120));
        assert_eq!(seconds("Tue, 01 Jan 2030 12:01:30 GMT"), Some(90));
        assert_eq!(seconds("18446744073709551615"), Some(86_400));
        assert_eq!([seconds("Tue, 01 Jan 2030 11:00:00 GMT"), seconds("-1"), seconds("soon")], [None; 3]);
    }
}
