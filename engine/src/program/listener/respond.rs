//! What a synchronous source answers.

use bytes::Bytes;
use http::{
    HeaderValue, Response, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use serde_json::json;

use super::{Intake, first_answer};
use crate::{
    failure::{Failure, FailureKind},
    message::Message,
    program::{
        Compiler, Escape, Exchange, Outcome, Template,
        calls::{
            http::headers::{self, Headers},
            soap::enclose,
        },
        data::{
            self,
            soap::{Element, Envelope, Fault, FaultCode},
            xml,
        },
    },
    spec::{self, RespondStatus, SoapVersion, Source},
    text::is_computed,
    verdict::Verdict,
};

/// What a caller speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Http,
    Soap(SoapVersion),
}

/// How a synchronous source reads requests and answers them. Other sources get an unused default.
#[derive(Default)]
pub struct Respond {
    pub intake: Intake,
    success: Option<Success>,
}

struct Success {
    status: Template,
    headers: Headers,
    body: Body,
}

enum Body {
    Message,
    /// The last call's answer, byte for byte.
    Answer,
    Text(Template),
}

impl Respond {
    pub fn compile(from: &Source, compiler: &mut Compiler<'_>) -> Self {
        let (object, source) = match from {
            Source::Http(source) => ("from.http", source),
            Source::Soap(source) => ("from.soap", source),
            _ => return Self::default(),
        };
        let success = |spec| Success::compile(&format!("{object}.respond"), spec, from.soap().is_some(), compiler);
        Self { success: source.respond.as_ref().map(success), intake: Intake::compile(object, source, compiler) }
    }

    /// If `respond` itself fails, the answer is a 500 with that [`Failure`] among its extensions.
    pub fn answer(&self, outcome: &Outcome, version: SoapVersion) -> Response<Bytes> {
        let protocol = self.protocol(version);
        let mut response = match (outcome.verdict, &outcome.failure, &self.success) {
            (Verdict::Done, None, _) if let Some(fixed) = &outcome.exchange.reply => {
                protocol.repeat(fixed).unwrap_or_else(|| with_status(202, Response::default()))
            }
            (Verdict::Done, _, Some(success)) => {
                success.render(&outcome.exchange, protocol).unwrap_or_else(|failure| {
                    let reason = "the steps are done, but the answer could not be made";
                    let mut response = protocol.error(500, FaultCode::Server, reason);
                    response.extensions_mut().insert(failure.in_step("respond"));
                    response
                })
            }
            (Verdict::Done, ..) | (_, None, _) => with_status(202, Response::default()),
            (_, Some(failure), _) => protocol.hand_back(failure),
        };
        name_message(&outcome.exchange, &mut response);
        response
    }

    /// Makes the answer now, so that it can be kept with the keys. A split's parts and handlers have none to keep.
    pub(in crate::program) fn fix_answer(&self, exchange: &mut Exchange) {
        if exchange.reply.is_none()
            && exchange.trail.is_empty()
            && exchange.error.is_none()
            && let Some(success) = &self.success
            && let Ok(mut response) = success.render(exchange, self.protocol(SoapVersion::default()))
        {
            name_message(exchange, &mut response);
            exchange.reply = Some(first_answer::to_message(response).into());
        }
    }

    fn protocol(&self, version: SoapVersion) -> Protocol {
        match self.intake.protocol(&Default::default()) {
            Protocol::Http => Protocol::Http,
            Protocol::Soap(_) => Protocol::Soap(version),
        }
    }
}

impl Success {
    fn compile(object: &str, spec: &spec::Respond, is_soap: bool, compiler: &mut Compiler<'_>) -> Self {
        let status = match spec.status.clone().unwrap_or(RespondStatus::Fixed(200)) {
            RespondStatus::Fixed(status) => status.to_string(),
            RespondStatus::Computed(text) => text,
        };
        let field = format!("{object}.status");
        let template = compiler.template(&field, &status, Escape::Plain);
        if !is_computed(&status) {
            compiler.or_note(&field, parse_status(&status).map_err(|failure| failure.message));
        }
        let headers = Headers::compile(object, &spec.headers, compiler);
        let content_type = headers.get(&CONTENT_TYPE).map(|it| it.sample("").to_ascii_lowercase()).unwrap_or_default();
        let escape = match content_type {
            _ if is_soap || content_type.contains("xml") || content_type.contains("html") => Escape::Xml,
            _ if content_type.contains("json") => Escape::Json,
            _ if content_type.contains(data::form::FORM_TYPE) => Escape::Form,
            _ => Escape::Body,
        };
        let body = spec.body.as_ref().map_or(Body::Message, |text| {
            let template = compiler.template(&format!("{object}.body"), text, escape);
            match template.lone_expression().map(|whole| whole.source()) {
                Some("body") => Body::Message,
                Some("response.body") => Body::Answer,
                _ => Body::Text(template),
            }
        });
        Self { status: template, headers, body }
    }

    fn render(&self, exchange: &Exchange, protocol: Protocol) -> Result<Response<Bytes>, Failure> {
        let no_call = || Failure::ordinary("response is undefined: no call came before");
        let content = match &self.body {
            Body::Message => exchange.attachments.refuse("an answer").map(|()| exchange.message.clone())?,
            Body::Answer => exchange.response().ok_or_else(no_call)?.message.clone(),
            Body::Text(template) => {
                let mut text = Message::new(template.render(exchange)?.into_owned());
                let content_type = match template.escape() {
                    Escape::Json => data::JSON_TYPE,
                    Escape::Xml => data::XML_TYPE,
                    _ => data::TEXT_TYPE,
                };
                text.set_header("Content-Type", content_type).expect("the type is ASCII");
                text
            }
        };
        let mut response = match protocol {
            Protocol::Http => {
                let mut response = Response::new(content.body());
                headers::describe_body(&content, response.headers_mut());
                response
            }
            Protocol::Soap(version) => {
                let enclosed = data::decode(&content, None).and_then(|text| enclose(&text, "", Some(version)));
                let (_, envelope) = enclosed.map_err(|cause| Failure::ordinary(format!("the body {cause}")))?;
                typed(version.content_type(), envelope)
            }
        };
        *response.status_mut() = parse_status(&self.status.render(exchange)?)?;
        headers::cross(&exchange.message, response.headers_mut());
        self.headers.write(exchange, response.headers_mut())?;
        Ok(response)
    }
}

impl Protocol {
    /// A problem document (RFC 9457), or a fault.
    pub fn error(self, status: u16, blame: FaultCode, reason: &str) -> Response<Bytes> {
        let response = match self {
            Self::Http => typed("application/problem+json", json!({"status": status, "detail": reason}).to_string()),
            Self::Soap(version) => typed(version.content_type(), Fault::new(blame, reason).envelope(version)),
        };
        with_status(status, response)
    }

    /// An answer that was fixed earlier, in this caller's version of SOAP.
    fn repeat(self, fixed: &Message) -> Option<Response<Bytes>> {
        let mut response = first_answer::to_response(fixed)?;
        if let Self::Soap(version) = self
            && version != SoapVersion::default()
        {
            *response.body_mut() = enclose(str::from_utf8(response.body()).ok()?, "", Some(version)).ok()?.1.into();
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(version.content_type()));
        }
        Some(response)
    }

    fn hand_back(self, failure: &Failure) -> Response<Bytes> {
        let answered = failure.response.as_ref().map(|response| response.status);
        let (status, blame) = match (failure.kind, answered) {
            (FailureKind::Permanent, _) if failure.bad_answer => (500, FaultCode::Server),
            // These would ask the caller for a login that is not its own.
            (FailureKind::Permanent, Some(status @ 400..500)) if !matches!(status, 401 | 407) => {
                (status, FaultCode::Client)
            }
            (FailureKind::Permanent, _) => (400, FaultCode::Client),
            (FailureKind::Outage, _) => (503, FaultCode::Server),
            (FailureKind::Ordinary, _) => (500, FaultCode::Server),
        };
        if let Self::Soap(version) = self
            && failure.kind != FailureKind::Outage
            && let Some(fault) = back_end_fault(failure)
        {
            return with_status(fault.status(version), typed(version.content_type(), fault.envelope(version)));
        }
        // The hosts and Secrets behind a flow are not its callers' business.
        let cause = match (answered, failure.kind) {
            (Some(status @ 200..300), _) if failure.bad_answer => {
                format!("the service that it calls answered HTTP {status}, but the answer cannot be read")
            }
            (Some(status), _) if back_end_fault(failure).is_some() => {
                format!("the service that it calls answered HTTP {status} with a SOAP fault")
            }
            (Some(status), _) => format!("the service that it calls answered HTTP {status}"),
            (None, FailureKind::Outage) => "the service that it calls is unavailable".to_owned(),
            (None, _) if failure.target.is_some() => "the service that it calls did not take the message".to_owned(),
            (None, _) => failure.to_string(),
        };
        let mut response = self.error(status, blame, &format!("{} failed: {cause}", failure.step));
        if let Some(wait) = failure.retry_after.filter(|_| status == 503) {
            response.headers_mut().insert(RETRY_AFTER, wait.as_secs().into());
        }
        response
    }
}

fn name_message(exchange: &Exchange, response: &mut Response<Bytes>) {
    if let Ok(id) = HeaderValue::try_from(exchange.arrival_id().into_owned()) {
        response.headers_mut().entry("weir-message-id").or_insert(id);
    }
}

fn back_end_fault(failure: &Failure) -> Option<Fault> {
    let text = data::decode(&failure.response.as_ref()?.message, None).ok()?;
    let document = xml::parse(&text).ok()?;
    let root = Element::root(&document)?;
    // A soap step has taken the envelope off; an http step has not.
    Fault::read(root).or_else(|| Envelope::open_any(root)?.fault())
}

fn parse_status(text: &str) -> Result<StatusCode, Failure> {
    let status = text.parse::<StatusCode>().ok().filter(|status| (200..600).contains(&status.as_u16()));
    status.ok_or_else(|| Failure::ordinary("the status must be from 200 to 599"))
}

fn typed(content_type: &'static str, body: String) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn with_status(status: u16, mut response: Response<Bytes>) -> Response<Bytes> {
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response
}
