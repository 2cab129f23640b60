//! Which requests a source takes, and the message that it makes of each.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method, header::CONTENT_TYPE, request::Parts};
use percent_encoding::percent_decode_str;

use super::Protocol;
use crate::{
    message::{Message, joined},
    program::{
        Compiler,
        calls::{
            http::{
                headers::{CROSSING, HOPS, IDEMPOTENCY_KEY},
                parse_method,
            },
            soap::{enclose, mime, set_payload},
        },
        data::{
            self,
            soap::{Element, Envelope, FaultCode},
            xml,
        },
    },
    spec::{HttpSource, SoapVersion},
};

const LONGEST_ID: usize = 255;
/// Requests get this many more hops than queued messages, so that a loop ends at a flow with a dead-letter queue.
const GRACE_HOPS: u32 = 100;
/// Among `allowedHeaders`: the entries of the envelope's Header, as XML.
const SOAP_HEADER: &str = "SoapHeader";

#[derive(Default)]
pub struct Intake {
    is_soap: bool,
    /// `None` takes every path.
    path: Option<Vec<Segment>>,
    pub methods: Vec<Method>,
    named: Vec<(HeaderName, String)>,
    /// In lower case.
    prefixes: Vec<String>,
    query: Vec<String>,
    max_hops: u32,
}

enum Segment {
    Fixed(String),
    Header(String),
}

/// Why a request is not a message. It may go to the caller, and quotes nothing.
pub type Refusal = (FaultCode, String);

impl Intake {
    pub(super) fn compile(object: &str, source: &HttpSource, compiler: &mut Compiler<'_>) -> Self {
        let field = |name| format!("{object}.{name}");
        let methods = source.methods.iter().map(|method| parse_method(method)).collect();
        let methods: Vec<Method> = compiler.or_note(&field("methods"), methods);
        let mut intake = Self {
            is_soap: compiler.plan.flow.from.soap().is_some(),
            path: compiler.or_note(&field("path"), source.path.as_deref().map(pattern).transpose()),
            methods: if methods.is_empty() { vec![Method::POST] } else { methods },
            query: source.allowed_query.clone(),
            max_hops: compiler.plan.flow.max_hops().saturating_add(GRACE_HOPS),
            ..Self::default()
        };
        for name in &source.allowed_headers {
            match (name.strip_suffix('*'), HeaderName::try_from(name)) {
                (Some(prefix), Ok(_)) => intake.prefixes.push(prefix.to_ascii_lowercase()),
                (None, Ok(known)) => intake.named.push((known, name.clone())),
                _ => compiler.problem(&field("allowedHeaders"), format!("{name:?} is not a name that HTTP allows")),
            }
        }
        intake
    }

    pub fn takes_path(&self, path: &str) -> bool {
        self.path.as_ref().is_none_or(|pattern| {
            let fits = |(wanted, given): (&Segment, &str)| match wanted {
                Segment::Fixed(wanted) => percent_decode_str(given).eq(wanted.bytes()),
                Segment::Header(_) => true,
            };
            segments(path).count() == pattern.len() && pattern.iter().zip(segments(path)).all(fits)
        })
    }

    /// Whether some request would fit both.
    pub fn overlaps(&self, other: &Self) -> bool {
        let differ =
            |pair: (&Segment, &Segment)| matches!(pair, (Segment::Fixed(one), Segment::Fixed(other)) if one != other);
        let apart = |(one, other): (&Vec<_>, &Vec<_>)| one.len() != other.len() || one.iter().zip(other).any(differ);
        self.methods.iter().any(|method| other.methods.contains(method))
            && !self.path.as_ref().zip(other.path.as_ref()).is_some_and(apart)
    }

    /// What to answer in, as far as the headers tell.
    pub fn protocol(&self, headers: &HeaderMap) -> Protocol {
        let is_new = |content_type: &str| content_type.to_ascii_lowercase().contains("soap+xml");
        match self.is_soap {
            false => Protocol::Http,
            true if text(headers, &CONTENT_TYPE).is_some_and(is_new) => Protocol::Soap(SoapVersion::V12),
            true => Protocol::Soap(SoapVersion::V11),
        }
    }

    pub fn message(&self, request: &Parts, body: Bytes) -> Result<(Message, Protocol), Refusal> {
        let mut message = Message::new(body);
        self.take_headers(request, &mut message).map_err(|cause| (FaultCode::Client, cause))?;
        let protocol = match self.is_soap {
            true => Protocol::Soap(self.unwrap(&request.headers, &mut message)?),
            false => Protocol::Http,
        };
        Ok((message, protocol))
    }

    /// For a message that a person sends with no request. A SOAP flow takes an envelope, or only what that would hold.
    pub fn sent_by_hand(&self, mut message: Message) -> Result<(Message, SoapVersion), String> {
        if !self.is_soap {
            return Ok((message, SoapVersion::default()));
        }
        let refused = |cause: String| format!("the body {cause}");
        let body = mime::text(&message).map_err(refused)?;
        let (_, envelope) = enclose(&body, "", None).map_err(refused)?;
        let action = message.header_text("SOAPAction").and_then(|action| http::HeaderValue::try_from(action).ok());
        let headers = HeaderMap::from_iter(action.map(|action| (HeaderName::from_static("soapaction"), action)));
        set_payload(&mut message, envelope);
        let version = self.unwrap(&headers, &mut message).map_err(|(_, cause)| cause)?;
        Ok((message, version))
    }

    fn take_headers(&self, Parts { method, uri, headers, .. }: &Parts, message: &mut Message) -> Result<(), String> {
        for name in headers.keys() {
            let by_prefix = || self.prefixes.iter().any(|prefix| name.as_str().starts_with(prefix));
            if matches!(name.as_str(), "content-type" | "content-encoding") || by_prefix() && !needs_naming(name) {
                message.set_http_header(name.as_str(), headers.get_all(name));
            }
        }
        let mut set = |name: &str, value: &str| message.set_header(name, value).map_err(|error| error.to_string());
        let crossing = CROSSING;
        let named = self.named.iter().map(|(name, own)| (name, own.as_str()));
        for (name, own) in crossing.iter().map(|(name, own)| (name, *own)).chain(named) {
            if headers.contains_key(name) {
                set(own, &joined(headers.get_all(name)))?;
            }
        }
        if let Some(key) = headers.get(IDEMPOTENCY_KEY) {
            let id = key.to_str().ok().map(|key| key.trim_matches('"'));
            let id = id.filter(|id| (1..=LONGEST_ID).contains(&id.len()));
            set(
                "JMSMessageID",
                id.ok_or_else(|| format!("Idempotency-Key must be 1 to {LONGEST_ID} ASCII characters"))?,
            )?;
        }
        for (name, value) in url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
            if self.query.iter().any(|allowed| *allowed == name) {
                set(&name, &value)?;
            }
        }
        for (wanted, given) in self.path.iter().flatten().zip(segments(uri.path())) {
            if let Segment::Header(name) = wanted {
                set(name, &percent_decode_str(given).decode_utf8().map_err(|_| "the path is not UTF-8")?)?;
            }
        }
        if self.methods.len() > 1 {
            set("HttpMethod", method.as_str())?;
        }
        message.set_hops(text(headers, &HOPS).and_then(|hops| hops.parse().ok()).unwrap_or(0));
        message.loops(self.max_hops).map_or(Ok(()), Err)
    }

    fn unwrap(&self, headers: &HeaderMap, message: &mut Message) -> Result<SoapVersion, Refusal> {
        let refused = |cause: String| (FaultCode::Client, format!("the body {cause}"));
        let body = mime::text(message).map_err(refused)?;
        let document = xml::parse(data::from_declaration(&body)).map_err(refused)?;
        let envelope = Element::root(&document).and_then(Envelope::open);
        let envelope = envelope.ok_or_else(|| refused("is not a SOAP 1.1 or 1.2 envelope with a Body".to_owned()))?;
        if self.named.iter().any(|(_, name)| name.eq_ignore_ascii_case(SOAP_HEADER)) {
            message.set_application_header(SOAP_HEADER, envelope.header().map_err(refused)?);
        } else if envelope.has_mandatory_header() {
            return Err((FaultCode::MustUnderstand, "this service understands no SOAP header".to_owned()));
        }
        let in_type = || text(headers, &CONTENT_TYPE)?.split(';').find_map(|it| it.trim().strip_prefix("action="));
        let action = text(headers, &HeaderName::from_static("soapaction")).or_else(in_type).unwrap_or_default();
        message.set_application_header("SOAPAction", action.trim_matches('"'));
        set_payload(message, envelope.payload().map_err(refused)?);
        Ok(envelope.version)
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Credentials, and headers that Weir or a broker would act on, are not matched by a `*` in `allowedHeaders`.
fn needs_naming(name: &HeaderName) -> bool {
    let starts = ["authorization", "proxy-authorization", "cookie", "weir_", "weir-hops", "jms", "_amq", "amq_"];
    starts.iter().any(|start| name.as_str().starts_with(start))
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|segment| !segment.is_empty())
}

fn pattern(path: &str) -> Result<Vec<Segment>, String> {
    const FORM: &str = "must be a path like /orders or /orders/{id}; leave it out to take every path";
    let segment = |text: &str| {
        let name = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).filter(|name| !name.is_empty());
        match name {
            _ if name.unwrap_or(text).contains(['{', '}', '*', '?', '#']) => Err(FORM.to_owned()),
            Some(name) => Ok(Segment::Header(name.to_owned())),
            None => Ok(Segment::Fixed(percent_decode_str(text).decode_utf8_lossy().into_owned())),
        }
    };
    segments(path.strip_prefix('/').ok_or(FORM)?).map(segment).collect()
}
