//! The `mail` step.

use std::sync::Arc;

use bytes::Bytes;
use sha2::Sha256;

use super::{Description, http::headers::describe_body};
use crate::{
    failure::Failure,
    message::{Message, hash_piece},
    program::{
        Compiler, Escape, Exchange, StepContext, Template,
        calls::{Request, Targets},
        data::{self, file::NamedFile},
    },
    spec::{self, MailServer, MailStep},
};

#[derive(Clone, Debug, Default)]
pub struct Mail {
    /// The same on every retry, so that mail systems can tell a repeat.
    pub id: String,
    pub from: Mailbox,
    pub to: Vec<Mailbox>,
    pub cc: Vec<Mailbox>,
    pub bcc: Vec<Mailbox>,
    pub reply_to: Option<Mailbox>,
    pub subject: String,
    pub text: Option<String>,
    pub html: Option<String>,
    pub attachments: Vec<NamedFile>,
}

#[derive(Clone, Debug, Default)]
pub struct Mailbox {
    pub name: Option<String>,
    pub address: String,
}

pub struct MailCall {
    host: Arc<str>,
    from: MailboxTemplate,
    /// To, cc and bcc.
    recipients: [Vec<MailboxTemplate>; 3],
    reply_to: Option<MailboxTemplate>,
    subject: Template,
    text: Option<Template>,
    html: Option<Template>,
    attachments: Vec<Attachment>,
}

/// Name and address are separated before any value is filled in, so a value in the name stays in the name.
struct MailboxTemplate {
    field: String,
    name: Option<Template>,
    address: Template,
}

struct Attachment {
    name: Template,
    text: Option<Template>,
    content_type: Option<Template>,
}

impl Mail {
    fn hash_content(&self, hash: &mut Sha256) {
        let recipients = self.to.iter().chain(&self.cc).chain(&self.bcc).map(|mailbox| &mailbox.address);
        recipients.chain([&self.subject]).chain(&self.text).chain(&self.html).for_each(|text| hash_piece(hash, text));
        self.attachments.iter().for_each(|attached| hash_piece(hash, &attached.content));
    }
}

impl MailCall {
    pub fn compile(step: &MailStep, compiler: &mut Compiler<'_>) -> Self {
        let host = MailServer::of(step).map(|server| server.host).unwrap_or_default();
        let recipients = [("to", &step.to), ("cc", &step.cc), ("bcc", &step.bcc)].map(|(field, list)| {
            let mailboxes = list.iter().enumerate();
            mailboxes
                .map(|(index, text)| MailboxTemplate::compile(format!("mail.{field}[{index}]"), text, compiler))
                .collect()
        });
        let attachments = step.attachments.iter().enumerate();
        Self {
            host: host.into(),
            from: MailboxTemplate::compile("mail.from".to_owned(), &step.from, compiler),
            recipients,
            reply_to: step
                .reply_to
                .as_ref()
                .map(|text| MailboxTemplate::compile("mail.replyTo".to_owned(), text, compiler)),
            subject: compiler.template("mail.subject", step.subject.trim(), Escape::Plain),
            text: step.text.as_ref().map(|text| compiler.template("mail.text", text, Escape::Plain)),
            html: step.html.as_ref().map(|html| compiler.template("mail.html", html, Escape::Xml)),
            attachments: attachments.map(|(index, spec)| Attachment::compile(index, spec, compiler)).collect(),
        }
    }

    pub async fn run(&self, exchange: &Exchange, context: &StepContext<'_, impl Targets>) -> Result<(), Failure> {
        let [to, cc, bcc] = self
            .recipients
            .each_ref()
            .map(|list| list.iter().map(|mailbox| mailbox.render(exchange)).collect::<Result<Vec<_>, _>>());
        let mut mail = Mail {
            id: String::new(),
            from: self.from.render(exchange)?,
            to: to?,
            cc: cc?,
            bcc: bcc?,
            reply_to: self.reply_to.as_ref().map(|mailbox| mailbox.render(exchange)).transpose()?,
            subject: line(&self.subject, exchange)?,
            text: optional(&self.text, exchange)?,
            html: optional(&self.html, exchange)?,
            attachments: self.attachments.iter().map(|it| it.render(exchange)).collect::<Result<_, _>>()?,
        };
        if mail.text.is_none() && mail.html.is_none() && mail.attachments.is_empty() {
            let body = exchange.content().text().map_err(|cause| Failure::permanent(format!("the body {cause}")))?;
            mail.text = Some(body.to_string());
        }
        let of_message = |file: &NamedFile| NamedFile { name: file.name.replace(['/', '\\'], "_"), ..file.clone() };
        mail.attachments.extend(exchange.attachments.files().iter().map(of_message));
        mail.id = context.key_of_request(exchange, |hash| mail.hash_content(hash));
        context.call(&self.host, Request::Mail(mail.into())).await.map(drop)
    }
}

fn optional(template: &Option<Template>, exchange: &Exchange) -> Result<Option<String>, Failure> {
    template.as_ref().map(|template| Ok(template.render(exchange)?.into_owned())).transpose()
}

/// For a mail header, where a line break would start another.
fn line(template: &Template, exchange: &Exchange) -> Result<String, Failure> {
    Ok(template.render(exchange)?.replace(char::is_control, " "))
}

impl MailboxTemplate {
    fn compile(field: String, text: &str, compiler: &mut Compiler<'_>) -> Self {
        let named = text.trim().strip_suffix('>').and_then(|rest| rest.rsplit_once('<'));
        let (name, address) = named.unwrap_or(("", text));
        let name = Some(name.trim().trim_matches('"')).filter(|name| !name.is_empty());
        let name = name.map(|name| compiler.template(&field, name, Escape::Plain));
        let address = compiler.template(&field, address, Escape::Plain);
        if address.constant().is_some_and(|address| !is_address(address.trim())) {
            compiler.problem(&field, "must be one address, like a@example.com or Name <a@example.com>");
        }
        Self { field, name, address }
    }

    fn render(&self, exchange: &Exchange) -> Result<Mailbox, Failure> {
        let address = self.address.render(exchange)?.trim().to_owned();
        if !is_address(&address) {
            return Err(Failure::permanent(format!("the value in {} is not one mail address", self.field)));
        }
        Ok(Mailbox { name: self.name.as_ref().map(|name| line(name, exchange)).transpose()?, address })
    }
}

fn is_address(text: &str) -> bool {
    let is_special = |c: char| c.is_whitespace() || c.is_control() || "@<>()[],;:\\\"".contains(c);
    let is_plain = |part: &str| !part.is_empty() && !part.contains(is_special);
    text.split_once('@').is_some_and(|(user, domain)| is_plain(user) && is_plain(domain))
}

impl Attachment {
    fn compile(index: usize, spec: &spec::Attachment, compiler: &mut Compiler<'_>) -> Self {
        let mut template =
            |field, text: &str, escape| compiler.template(&format!("mail.attachments[{index}].{field}"), text, escape);
        Self {
            name: template("name", &spec.name, Escape::Plain),
            text: spec.text.as_ref().map(|text| template("text", text, Escape::Body)),
            content_type: spec.content_type.as_ref().map(|text| template("contentType", text, Escape::Header)),
        }
    }

    fn render(&self, exchange: &Exchange) -> Result<NamedFile, Failure> {
        let mut of_body = http::HeaderMap::new();
        describe_body(&exchange.message, &mut of_body);
        let name = line(&self.name, exchange)?.replace(['/', '\\'], "_");
        let (content, implied) = match optional(&self.text, exchange)? {
            Some(text) => (Bytes::from(text), Some(data::TEXT_TYPE)),
            None => {
                let unpacked = data::unpacked_file(&exchange.message, &name)?;
                let content = unpacked.as_ref().unwrap_or(&exchange.message).body();
                (content, of_body.get("content-type").and_then(|it| it.to_str().ok()))
            }
        };
        let implied = || implied.unwrap_or("application/octet-stream").to_owned();
        Ok(NamedFile { name, content_type: optional(&self.content_type, exchange)?.unwrap_or_else(implied), content })
    }
}

impl Mail {
    pub(super) fn describe(&self) -> Description {
        let to: Vec<&str> = self.to.iter().chain(&self.cc).chain(&self.bcc).map(|to| to.address.as_str()).collect();
        let body = self.text.clone().or(self.html.clone()).unwrap_or_default();
        let mut shown = Exchange::new(Message::new(body), 1);
        let bundled = shown.attachments.set(self.attachments.clone()).and_then(|()| Ok(shown.bundled()?.into_owned()));
        let message = bundled.unwrap_or(shown.message);
        Description { subject: self.subject.clone(), ..Description::new(to.join(", "), &message) }
    }
}
