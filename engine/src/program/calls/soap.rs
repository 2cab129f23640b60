//! The `soap` step.

pub mod mime;

use http::{HeaderMap, Method, header::CONTENT_TYPE};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::http::{HttpCall, failure, headers::value_of, is_web_page};
use crate::{
    failure::{Failure, FailureKind},
    message::Message,
    program::{
        Compiler, Escape, Exchange, StepContext, Template,
        calls::Targets,
        data::{
            self,
            soap::{Element, Envelope, Fault, FaultCode},
            xml,
        },
    },
    spec::{SoapStep, SoapVersion},
};

/// An action is a URI between quotes.
const IN_ACTION: &AsciiSet = &CONTROLS.add(b'"').add(b'\\');

pub struct SoapCall {
    http: HttpCall,
    action: Template,
    version: Option<SoapVersion>,
    header: Template,
}

impl SoapCall {
    pub fn compile(step: &SoapStep, compiler: &mut Compiler<'_>) -> Self {
        let header = step.soap_header.as_deref().unwrap_or_default();
        let header = compiler.template("soap.soapHeader", header.trim(), Escape::Xml);
        if let Err(cause) = xml::parse(&SoapVersion::V11.wrap(&header.sample("x"), "")) {
            compiler.problem("soap.soapHeader", cause);
        }
        let action = step.action.as_deref().unwrap_or_default().trim_matches('"');
        Self {
            http: HttpCall::compile("soap", &step.transport(), compiler),
            action: compiler.template("soap.action", action, Escape::Plain),
            version: step.version,
            header,
        }
    }

    pub async fn run(&self, exchange: &mut Exchange, context: &StepContext<'_, impl Targets>) -> Result<(), Failure> {
        exchange.attachments.refuse("SOAP")?;
        let text = match exchange.message.body().is_empty() {
            true => Ok("".into()),
            false => exchange.content().text().cloned(),
        };
        let header = self.header.render(exchange)?;
        let (version, envelope) = text
            .and_then(|text| enclose(&text, &header, self.version))
            .map_err(|cause| Failure::permanent(format!("the body {cause}")))?;
        let headers = headers(version, &self.action.render(exchange)?)?;
        let (host, mut response) = self.http.send(Method::POST, headers, envelope.into(), exchange, context).await?;

        let (status, answer) = (response.status, unwrap(&mut response.message));
        let by_status = self.http.judge(status);
        let status_decides = self.http.chosen(status).is_some() || by_status == Some(FailureKind::Outage);
        let (kind, what) = match answer {
            Answer::Fault(FaultCode::Client) => (Some(FailureKind::Permanent), " with a SOAP client fault"),
            Answer::Fault(_) => (Some(FailureKind::Ordinary), " with a SOAP server fault"),
            Answer::Unreadable(cause) if by_status.is_none() && !status_decides => {
                let message = format!("HTTP {status} from {host} with an answer that {cause}");
                return Err(failure(FailureKind::Ordinary, message, host, response).of_bad_answer().after_effect());
            }
            Answer::Page | Answer::Unreadable(_) => {
                (by_status.or(Some(FailureKind::Ordinary)), " with an answer that is not SOAP")
            }
            Answer::Payload => (by_status, ""),
        };
        match if status_decides { by_status } else { kind } {
            Some(kind) => Err(failure(kind, format!("HTTP {status} from {host}{what}"), host, response)),
            None => {
                exchange.set_http_response(response, &Method::POST);
                Ok(())
            }
        }
    }
}

/// Puts XML into an envelope, unless it is one that fits. Errors complete "the body ...".
pub fn enclose(text: &str, header: &str, version: Option<SoapVersion>) -> Result<(SoapVersion, String), String> {
    let document = (!text.trim().is_empty()).then(|| xml::parse(data::from_declaration(text))).transpose()?;
    let root = document.as_ref().and_then(Element::root);
    let own = root.and_then(Envelope::open_any);
    let version = version.or(own.as_ref().map(|own| own.version)).unwrap_or_default();
    let whole = || root.map(Element::to_xml).unwrap_or_default();
    Ok((
        version,
        match own {
            Some(own)
                if own.version == version && header.is_empty() && root.is_some_and(|it| it.name() == "Envelope") =>
            {
                whole()
            }
            Some(own) => version.wrap(&(own.header()? + header), &own.entries()?),
            None => version.wrap(header, &whole()),
        },
    ))
}

fn headers(version: SoapVersion, action: &str) -> Result<HeaderMap, Failure> {
    let (mut headers, mut content_type) = (HeaderMap::new(), version.content_type().to_owned());
    let quoted = format!("\"{}\"", utf8_percent_encode(action, IN_ACTION));
    match version {
        SoapVersion::V11 => drop(headers.insert("soapaction", value_of("SOAPAction", &quoted)?)),
        SoapVersion::V12 if action.is_empty() => {}
        SoapVersion::V12 => content_type.extend(["; action=", &quoted]),
    }
    headers.insert(CONTENT_TYPE, value_of("Content-Type", &content_type)?);
    Ok(headers)
}

enum Answer {
    Payload,
    Fault(FaultCode),
    Page,
    /// With a cause that completes "the answer ...".
    Unreadable(String),
}

/// Leaves the payload as the body, where there is an envelope.
fn unwrap(message: &mut Message) -> Answer {
    let text = mime::text(message);
    if text.as_ref().is_ok_and(|text| text.trim().is_empty()) {
        return Answer::Payload;
    }
    let parsed = text.as_ref().map_err(String::clone).and_then(|text| xml::parse(data::from_declaration(text)));
    let root = parsed.as_ref().ok().and_then(Element::root);
    let fault = match (root, root.and_then(Envelope::open)) {
        (_, Some(envelope)) => {
            match envelope.payload() {
                Ok(payload) => set_payload(message, payload),
                Err(cause) => return Answer::Unreadable(cause),
            }
            envelope.fault()
        }
        _ if is_web_page(message) || root.is_some_and(|it| it.name().eq_ignore_ascii_case("html")) => {
            return Answer::Page;
        }
        (Some(root), None) if root.name() == "Envelope" => {
            return Answer::Unreadable("is not a SOAP 1.1 or 1.2 envelope with a Body".to_owned());
        }
        (Some(root), None) => Fault::read(root),
        (None, _) if text.as_ref().is_ok_and(|text| !text.contains('<')) => None,
        (None, _) => return Answer::Unreadable(parsed.as_ref().err().cloned().unwrap_or_default()),
    };
    fault.map_or(Answer::Payload, |fault| Answer::Fault(fault.blame))
}

pub fn set_payload(message: &mut Message, payload: String) {
    message.set_body(payload);
    message.remove_header("Content-Encoding");
    message.set_header("Content-Type", data::XML_TYPE).expect("the type is ASCII");
}
