//! The error folder: exhausted mails, each after a report that replies to it.

use std::collections::{BTreeMap, HashMap};

use async_imap::imap_proto::{AttributeValue, Envelope};
use lettre::message::{
    Attachment, Body, MessageBuilder,
    header::{ContentTransferEncoding, ContentType},
};
use uuid::Uuid;
use weir_engine::message::{MAX_SIZE, Message};

use super::{Change, Mailbox, from_weir, size};
use crate::protocols::{
    polling::{Item, Report},
    remote::{RemoteFault, if_there},
};

/// How the subject of a report begins.
const REPORT_MARK: &str = "Failed: ";
const DOMAIN: &str = "weir.invalid";
/// Begins the ID of a report that was written after its mail had come here. The UIDVALIDITY and the UID follow.
const ABOUT: &str = "about.";

/// What tells reports from mails, and pairs them.
#[derive(Clone, Default)]
struct Heading {
    id: String,
    in_reply_to: String,
    subject: String,
    is_from_weir: bool,
}

#[derive(Clone)]
enum Fact {
    Heading(Heading),
    Size(u32),
}

impl Heading {
    fn of(mail: &Envelope<'_>) -> Self {
        let text = |field: Option<&[u8]>| String::from_utf8_lossy(field.unwrap_or_default()).trim().to_owned();
        let id = |field: Option<&[u8]>| text(field).trim_matches(['<', '>']).to_owned();
        Self {
            id: id(mail.message_id.as_deref()),
            in_reply_to: id(mail.in_reply_to.as_deref()),
            subject: text(mail.subject.as_deref()),
            is_from_weir: mail.from.iter().flatten().any(|from| text(from.host.as_deref()) == DOMAIN),
        }
    }

    /// Anyone can send a mail that looks like a report. If that fails, a real report on it comes just before it.
    fn is_report(&self, unpaired_before: Option<&Self>) -> bool {
        let is_about_this = |report: &Self| match report.in_reply_to.as_str() {
            "" => report.subject.strip_prefix(REPORT_MARK).is_some_and(|rest| rest.starts_with(REPORT_MARK)),
            id => id == self.id,
        };
        self.is_from_weir && self.subject.starts_with(REPORT_MARK) && !unpaired_before.is_some_and(is_about_this)
    }
}

/// By UID, each mail's report. Of reports that fit alike, a mail has the last one before it.
fn pair(validity: u32, headings: &BTreeMap<u32, Heading>) -> BTreeMap<u32, Option<u32>> {
    let (mut pairs, mut unpaired, mut previous) = (BTreeMap::new(), HashMap::<&str, Vec<u32>>::new(), None);
    let about = format!("{ABOUT}{validity}.");
    for (&uid, mail) in headings {
        if !mail.is_report(previous.take()) {
            let mut report_for = |id: &str| unpaired.get_mut(id)?.pop();
            pairs.insert(uid, report_for(&mail.id).or_else(|| report_for("")));
        } else if let Some(rest) = mail.id.strip_prefix(&about) {
            let named = rest.split('.').next().and_then(|named| pairs.get_mut(&named.parse::<u32>().ok()?));
            named.into_iter().for_each(|report| *report = Some(uid));
        } else {
            unpaired.entry(&mail.in_reply_to).or_default().push(uid);
            previous = Some(mail);
        }
    }
    pairs
}

fn exhausted_item(folder: &str, validity: u32, (uid, size): (u32, u32), report: Option<Item>) -> Item {
    Item::exhausted(folder, uid.to_string(), size.into(), Some(validity.into()), report)
}

fn subject_of(message: &Message, report: &Report) -> String {
    let subject = message.header_text("MailSubject").filter(|text| !text.is_empty());
    subject.unwrap_or_else(|| format!("mail {}", report.name)).replace(char::is_control, " ")
}

/// A reply, so that mail programs show it with its mail.
fn reply(message: &Message, report: &Report, id: Option<String>) -> MessageBuilder {
    let draft = MessageBuilder::new().subject(format!("{REPORT_MARK}{}", subject_of(message, report)));
    match id.filter(|id| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_graphic())) {
        Some(id) => draft.in_reply_to(format!("<{id}>")),
        None => draft,
    }
}

impl Mailbox {
    pub(super) async fn exhausted_mails(&self, folder: &str) -> Result<Vec<Item>, RemoteFault> {
        let fact = |value: &AttributeValue<'_>| match value {
            AttributeValue::Envelope(mail) => Some(Fact::Heading(Heading::of(mail))),
            other => size(other).map(Fact::Size),
        };
        let surveyed = self.survey(folder, ("UNDELETED", "ENVELOPE RFC822.SIZE"), fact).await;
        let (validity, facts) = if_there(surveyed)?.unwrap_or_default();
        let (mut headings, mut sizes) = (BTreeMap::new(), HashMap::new());
        for (uid, fact) in facts {
            match fact {
                Fact::Heading(heading) => _ = headings.insert(uid, heading),
                Fact::Size(size) => _ = sizes.insert(uid, size),
            }
        }
        let item = |uid, report| exhausted_item(folder, validity, (uid, sizes.get(&uid).copied().unwrap_or(0)), report);
        Ok(pair(validity, &headings)
            .into_iter()
            .map(|(uid, report)| item(uid, report.map(|it| item(it, None))))
            .collect())
    }

    pub(super) async fn move_with_report(
        &self,
        item: &Item,
        message: &Message,
        report: &Report,
    ) -> Result<(), RemoteFault> {
        let (folder, mut reported) = (self.spec.error_folder(), self.reported.lock().await);
        if !reported.contains(&item.id) {
            self.write(folder, reply(message, report, message.header_text("MailId")), report.to_json()).await?;
            reported.insert(item.id.clone());
        }
        self.change(&self.folder, &item.name, item.version, Change::MoveTo(folder)).await?;
        reported.remove(&item.id);
        Ok(())
    }

    pub(super) async fn replace_report(
        &self,
        item: &Item,
        message: &Message,
        report: &Report,
    ) -> Result<(), RemoteFault> {
        let id = format!("<{ABOUT}{}.{}.{}@{DOMAIN}>", item.version.unwrap_or(0), item.name, Uuid::new_v4().simple());
        let draft = reply(message, report, message.header_text("MailId")).message_id(Some(id));
        let _turn = self.reported.lock().await;
        self.write(self.folder_of(item), draft, report.to_json()).await?;
        self.remove_report(item).await
    }

    pub(super) async fn remove_report(&self, item: &Item) -> Result<(), RemoteFault> {
        let Some(report) = item.report() else { return Ok(()) };
        self.change(self.folder_of(item), &report.name, report.version, Change::Delete).await
    }

    /// A mail that has the body as its only part.
    pub(super) async fn add_mail(&self, message: &Message, report: &Report) -> Result<Item, RemoteFault> {
        let (folder, id) = (self.spec.error_folder(), format!("{}@{DOMAIN}", Uuid::new_v4().simple()));
        let body = Body::new_with_encoding(message.body().to_vec(), ContentTransferEncoding::Base64);
        let kind = ContentType::parse("application/octet-stream").expect("it is a content type");
        let part = Attachment::new("body".to_owned()).body(body.expect("base64 holds any bytes"), kind);
        let draft = MessageBuilder::new().subject(format!("To run: {}", subject_of(message, report)));
        let mail = from_weir(draft).message_id(Some(format!("<{id}>"))).singlepart(part);
        let mail = mail.expect("it has a sender and a recipient").formatted();
        if mail.len() > MAX_SIZE {
            return Err(RemoteFault::refused(format_args!("as a mail it would be larger than {} MiB", MAX_SIZE >> 20)));
        }
        let _turn = self.reported.lock().await;
        self.write(folder, reply(message, report, Some(id.clone())), report.to_json()).await?;
        self.append(folder, &mail).await?;
        let search = format!("HEADER Message-ID \"{id}\"");
        let (validity, mut found) = self.survey(folder, (&search, "RFC822.SIZE"), size).await?;
        let unseen =
            || RemoteFault::refused(format_args!("it is in folder {folder}, but does not show yet; replay it"));
        Ok(exhausted_item(folder, validity, found.pop().ok_or_else(unseen)?, None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mail(id: &str) -> Heading {
        Heading { id: id.into(), ..Heading::default() }
    }

    fn report(id: &str, in_reply_to: &str) -> Heading {
        Heading { in_reply_to: in_reply_to.into(), subject: "Failed: x".into(), is_from_weir: true, ..mail(id) }
    }

    fn paired<const N: usize>(headings: [Heading; N]) -> Vec<(u32, Option<u32>)> {
        pair(7, &(1..).zip(headings).collect()).into_iter().collect()
    }

    #[test]
    fn a_mail_has_its_latest_report() {
        assert_eq!(paired([report("", "a"), report("", "b"), mail("a"), mail("b")]), [(3, Some(1)), (4, Some(2))]);
        assert_eq!(paired([report("", "a"), report("", "a"), mail("a"), mail("c")]), [(3, Some(2)), (4, None)]);
        assert_eq!(paired([report("", ""), mail("a"), report("about.7.2.x", "a")]), [(2, Some(3))]);
    }

    #[test]
    fn a_mail_that_looks_like_a_report_is_none() {
        let forged = [report("", "a"), mail("a"), report("", "about.7.2.x"), report("about.7.2.x", "a")];
        assert_eq!(paired(forged), [(2, Some(1)), (4, Some(3))]);
    }
}
