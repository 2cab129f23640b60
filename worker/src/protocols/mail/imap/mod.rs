//! A mailbox as a source. Reading a mail changes none of its flags.

mod batch;
mod client;
mod content;
mod errors;
mod html;
mod parameters;
mod words;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use async_imap::imap_proto::AttributeValue;
use batch::Batches;
use bytes::Bytes;
use client::{Imap, ImapConnector};
use lettre::message::{MessageBuilder, header::ContentType};
use mail_parser::MessageParser;
use parking_lot::Mutex;
use weir_engine::{
    message::Message,
    spec::{MailSource, POLL_INTERVAL},
};

use crate::{
    Flow, Secrets,
    protocols::{
        polling::{Inbox, Item, PolledSpec, Polling, Report},
        remote::{KeptConnection, RemoteFault, Serial, if_there},
    },
};

/// Each stretch of this length has its own deadline.
const STRETCH: usize = 1 << 20;
const NOTE_TEXT: &str = "Weir counts the attempts at a failed mail here, and removes this when that mail is done.\n";

type Session = Arc<Serial<Imap>>;

pub struct Mailbox {
    server: KeptConnection<ImapConnector>,
    spec: MailSource,
    folder: String,
    /// Holds one short mail for each note. Keywords would be neater, but Exchange has none and Maildir only 26.
    notes: String,
    /// The UIDVALIDITY of that folder, and each note's UIDs, of which there are several if it was added twice.
    known_notes: Mutex<(u32, HashMap<String, Vec<String>>)>,
    /// Mails whose report is written, but which could not be moved yet. Its lock keeps each next to its report.
    reported: tokio::sync::Mutex<HashSet<String>>,
    done: Batches,
}

/// What is done to a mail, or to a set of them.
#[derive(Clone, Copy)]
enum Change<'a> {
    MoveTo(&'a str),
    MarkRead,
    Delete,
}

fn notes_folder(error_folder: &str) -> String {
    format!("{error_folder}-retries")
}

fn from_weir(draft: MessageBuilder) -> MessageBuilder {
    let weir: lettre::message::Mailbox = "Weir <weir@weir.invalid>".parse().expect("it is an address");
    draft.from(weir.clone()).to(weir)
}

fn size(value: &AttributeValue<'_>) -> Option<u32> {
    if let AttributeValue::Rfc822Size(size) = value { Some(*size) } else { None }
}

impl Mailbox {
    pub fn new(spec: &MailSource, secrets: &Secrets) -> Self {
        Self {
            server: KeptConnection::new(ImapConnector::new(spec, secrets)),
            spec: spec.clone(),
            folder: spec.folder(),
            notes: notes_folder(spec.error_folder()),
            known_notes: Mutex::default(),
            reported: Default::default(),
            done: Batches::default(),
        }
    }

    fn folder_of<'a>(&'a self, item: &'a Item) -> &'a str {
        item.aside.as_ref().map_or(&self.folder, |aside| &aside.folder)
    }

    /// The UIDVALIDITY of the folder, and for every mail that fits `search`, its UID and what `pick` finds.
    async fn survey<T: Send>(
        &self,
        folder: &str,
        (search, attribute): (&str, &str),
        pick: fn(&AttributeValue<'_>) -> Option<T>,
    ) -> Result<(u32, Vec<(u32, T)>), RemoteFault> {
        let work = |session: Session| async move {
            let mut imap = session.turn().await?;
            let surveyed = async {
                let (validity, mut found) = (imap.select(folder, true).await?, Vec::new());
                imap.survey(search, attribute, |uid, value| found.extend(pick(value).map(|it| (uid, it)))).await?;
                Ok((validity, found))
            }
            .await;
            imap.end(surveyed)
        };
        self.server.run(&format!("list folder {folder}"), work).await
    }

    /// The UIDVALIDITY, and each mail's UID and subject. None if the folder is missing.
    async fn subjects(&self, folder: &str) -> Result<(u32, Vec<(u32, String)>), RemoteFault> {
        let subject = |value: &AttributeValue<'_>| match value {
            AttributeValue::Envelope(mail) => {
                Some(String::from_utf8_lossy(mail.subject.as_deref().unwrap_or_default()).trim().to_owned())
            }
            _ => None,
        };
        Ok(if_there(self.survey(folder, ("UNDELETED", "ENVELOPE"), subject).await)?.unwrap_or_default())
    }

    async fn change(
        &self,
        folder: &str,
        uid: &str,
        validity: Option<i64>,
        change: Change<'_>,
    ) -> Result<(), RemoteFault> {
        let work = |session: Session| async move {
            let mut imap = session.turn().await?;
            let changed = async {
                // In a folder that was made anew, the UID is another mail's.
                if Some(imap.select(folder, false).await?.into()) != validity {
                    return Ok(());
                }
                match change {
                    Change::MoveTo(other) => imap.move_to(uid, other).await,
                    Change::MarkRead => imap.flag(uid, "\\Seen").await,
                    Change::Delete => imap.delete(uid).await,
                }
            }
            .await;
            imap.end(changed)
        };
        let what = match change {
            Change::MoveTo(other) => format!("move mail {uid} to folder {other}"),
            Change::MarkRead => format!("mark mail {uid} as read"),
            Change::Delete => format!("delete mail {uid} of folder {folder}"),
        };
        self.server.run(&what, work).await
    }

    async fn write(&self, folder: &str, draft: MessageBuilder, text: String) -> Result<(), RemoteFault> {
        let mail =
            from_weir(draft).header(ContentType::TEXT_PLAIN).body(text).expect("it has a sender and a recipient");
        self.append(folder, &mail.formatted()).await
    }

    async fn append(&self, folder: &str, mail: &[u8]) -> Result<(), RemoteFault> {
        let work = |session: Session| async move {
            let mut imap = session.turn().await?;
            let appended = imap.append(folder, mail).await;
            imap.end(appended)
        };
        self.server.run(&format!("write to folder {folder}"), work).await
    }

    /// Reads to the end whatever the listing said, since Exchange only estimates sizes.
    async fn read_in(&self, folder: &str, item: &Item, offset: u64, length: usize) -> Result<Bytes, RemoteFault> {
        let work = |session: Session| async move {
            let mut content = Vec::new();
            loop {
                let mut imap = session.turn().await?;
                let stretch =
                    self.stretch(&mut imap, folder, item, offset + content.len() as u64, length.min(STRETCH)).await;
                let stretch = imap.end(stretch)?;
                content.extend_from_slice(&stretch);
                if stretch.len() < STRETCH || content.len() >= length {
                    content.truncate(length);
                    return Ok(content.into());
                }
            }
        };
        self.server.run(&format!("read mail {}", item.name), work).await
    }

    async fn stretch(
        &self,
        imap: &mut Imap,
        folder: &str,
        item: &Item,
        offset: u64,
        length: usize,
    ) -> Result<Vec<u8>, RemoteFault> {
        let mut stretch = None;
        if Some(imap.select(folder, false).await?.into()) == item.version {
            let keep = |_, value: &AttributeValue<'_>| {
                if let AttributeValue::BodySection { data, .. } = value {
                    stretch = data.as_deref().map(<[u8]>::to_vec).or((offset > 0).then(Vec::new));
                }
            };
            imap.fetch(&item.name, &format!("BODY.PEEK[]<{offset}.{length}>"), keep).await?;
        }
        stretch.ok_or_else(|| RemoteFault::missing("it is gone"))
    }
}

impl Inbox for Mailbox {
    async fn list(&self) -> Result<Vec<Item>, RemoteFault> {
        let search = if self.spec.mark_read { "UNDELETED UNSEEN" } else { "UNDELETED" };
        let (validity, mut mails) = self.survey(&self.folder, (search, "RFC822.SIZE"), size).await?;
        mails.sort_unstable();
        let place = [self.spec.url.as_str(), &self.spec.secret_name];
        let item = |(uid, size): (u32, u32)| Item::new(place, uid.to_string(), size.into(), Some(validity.into()));
        Ok(mails.into_iter().map(item).collect())
    }

    async fn read(&self, item: &Item, offset: u64, length: usize) -> Result<Bytes, RemoteFault> {
        self.read_in(self.folder_of(item), item, offset, length).await
    }

    fn message(&self, _: &Item, content: Bytes) -> Result<Message, String> {
        content::message(&content)
    }

    fn body(&self, content: Bytes) -> Bytes {
        let mail = MessageParser::default().parse(&content[..]);
        mail.and_then(|mail| Some(Bytes::copy_from_slice(mail.part(0)?.contents()))).unwrap_or_default()
    }

    fn describe(&self, item: &Item) -> String {
        format!("mail {} in folder {}", item.name, self.folder_of(item))
    }

    async fn finish(&self, item: &Item) -> Result<(), RemoteFault> {
        let otherwise = if self.spec.mark_read { Change::MarkRead } else { Change::Delete };
        let (folder, change) = (self.folder_of(item), self.spec.archive_folder().map_or(otherwise, Change::MoveTo));
        if item.aside.is_none() {
            return self
                .done
                .run(item, |uids| async move { self.change(folder, &uids, item.version, change).await })
                .await;
        }
        self.change(folder, &item.name, item.version, change).await?;
        if self.spec.mark_read {
            self.change(folder, &item.name, item.version, Change::MoveTo(&self.folder)).await?;
        }
        self.remove_report(item).await
    }

    async fn delete(&self, item: &Item) -> Result<(), RemoteFault> {
        self.change(self.folder_of(item), &item.name, item.version, Change::Delete).await?;
        self.remove_report(item).await
    }

    async fn set_aside(&self, item: &Item, message: &Message, report: &Report) -> Result<(), RemoteFault> {
        match item.aside {
            Some(_) => self.replace_report(item, message, report).await,
            None => self.move_with_report(item, message, report).await,
        }
    }

    async fn exhausted(&self, folder: &str) -> Result<Vec<Item>, RemoteFault> {
        self.exhausted_mails(folder).await
    }

    async fn add(&self, message: &Message, report: &Report) -> Result<Item, RemoteFault> {
        self.add_mail(message, report).await
    }

    async fn left_in(&self, error_folder: &str) -> Result<(Vec<String>, usize), RemoteFault> {
        let exhausted = self.exhausted_mails(error_folder).await?.len();
        let (_, notes) = self.subjects(&notes_folder(error_folder)).await?;
        Ok((notes.into_iter().map(|(_, subject)| subject).collect(), exhausted))
    }

    async fn notes(&self) -> Result<Vec<String>, RemoteFault> {
        let (validity, mails) = self.subjects(&self.notes).await?;
        let mut uids = HashMap::<String, Vec<String>>::new();
        mails.into_iter().for_each(|(uid, subject)| uids.entry(subject).or_default().push(uid.to_string()));
        let notes = uids.keys().cloned().collect();
        *self.known_notes.lock() = (validity, uids);
        Ok(notes)
    }

    async fn add_note(&self, note: &str, content: Option<String>) -> Result<(), RemoteFault> {
        let text = NOTE_TEXT.to_owned() + &content.unwrap_or_default();
        self.write(&self.notes, MessageBuilder::new().subject(note), text).await
    }

    async fn has_note(&self, note: &str) -> Result<bool, RemoteFault> {
        let search = format!("UNDELETED SUBJECT \"{note}\"");
        let found = if_there(self.survey(&self.notes, (&search, "RFC822.SIZE"), size).await)?;
        Ok(found.is_some_and(|(_, mails)| !mails.is_empty()))
    }

    async fn read_note(&self, note: &str) -> Result<Vec<u8>, RemoteFault> {
        let (validity, uid) = {
            let known = self.known_notes.lock();
            (known.0, known.1.get(note).ok_or_else(|| RemoteFault::missing("it is gone"))?[0].clone())
        };
        let mail = Item::exhausted(&self.notes, uid, 0, Some(validity.into()), None);
        let raw = self.read_in(&self.notes, &mail, 0, STRETCH).await?;
        let text = MessageParser::default().parse(&raw[..]).and_then(|mail| Some(mail.body_text(0)?.into_owned()));
        Ok(text.unwrap_or_default().lines().nth(1).unwrap_or_default().into())
    }

    async fn remove_note(&self, note: &str) -> Result<(), RemoteFault> {
        let (validity, uid) = {
            let known = self.known_notes.lock();
            (known.0, known.1.get(note).map(|uids| uids.join(",")))
        };
        let Some(uid) = uid else { return Ok(()) };
        self.change(&self.notes, &uid, Some(validity.into()), Change::Delete).await?;
        self.known_notes.lock().1.remove(note);
        Ok(())
    }
}

impl PolledSpec for MailSource {
    type Inbox = Mailbox;

    fn inbox(&self, secrets: &Secrets) -> Mailbox {
        Mailbox::new(self, secrets)
    }

    fn polling(&self, _: &Flow) -> Polling {
        Polling {
            url: self.url.clone(),
            proxy: self.proxy.clone(),
            interval: self.interval.unwrap_or(POLL_INTERVAL).0,
            min_age: Duration::ZERO,
            streams: false,
        }
    }
}
