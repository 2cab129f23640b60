//! The protocols. Each has one file, with its fields and what the rest of Weir needs to know of them.

mod amqp;
mod direct;
mod files;
mod http;
mod kafka;
mod mail;
mod store;
mod timer;

use std::marker::PhantomData;

pub use amqp::*;
pub use direct::*;
pub use files::*;
pub use http::*;
pub use kafka::*;
pub use mail::*;
use serde::{Deserialize, Deserializer};
pub use store::*;
pub use timer::*;

use super::{
    SourceSpec, TargetSpec,
    one_of::{OneOf, OneOfVisitor, one_of, schema_of_choice},
};

/// A [`one_of!`] with a getter for each row, which derefs to the trait that every row's type implements.
macro_rules! protocols {
    (
        $(#[doc = $enum_doc:literal])*
        pub enum $name:ident: $facts:ident { $($(#[doc = $doc:literal])* $key:ident: $variant:ident($fields:ty),)* }
    ) => {
        one_of! { $(#[doc = $enum_doc])* pub enum $name { $($(#[doc = $doc])* $key: $variant($fields),)* } }

        impl $name {
            $(pub fn $key(&self) -> Option<&$fields> {
                if let Self::$variant(fields) = self { Some(fields) } else { None }
            })*
        }

        impl std::ops::Deref for $name {
            type Target = dyn $facts;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$variant(fields) => fields,)*
                }
            }
        }
    };
}

protocols! {
    /// Where a flow's messages come from.
    pub enum Source: SourceSpec {
        /// A queue on a MessageBroker.
        amqp: Amqp(AmqpSource),
        /// A Kafka topic.
        kafka: Kafka(KafkaSource),
        /// HTTP requests, answered once the steps are done.
        http: Http(HttpSource),
        /// SOAP requests, answered once the steps are done.
        soap: Soap(SoapSource),
        /// The entries of a data store, oldest first.
        store: Store(StoreSource),
        /// The files in a folder of an SFTP server, oldest first.
        sftp: Sftp(FileSource),
        /// The files in a folder of an FTP or FTPS server, oldest first.
        ftp: Ftp(FileSource),
        /// The mails in a folder of an IMAP mailbox, oldest first.
        mail: Mail(MailSource),
        /// An empty message at set times.
        timer: Timer(TimerSource),
        /// The direct steps of other flows. This flow has no workers, and runs within theirs.
        direct: Direct(DirectSource),
    }
}

protocols! {
    /// What a step calls or sends to.
    pub enum Target: TargetSpec {
        /// Send the message to a queue or topic.
        amqp: Amqp(AmqpStep),
        /// Send the message to a Kafka topic.
        kafka: Kafka(KafkaStep),
        /// Call an HTTP service.
        http: Http(HttpStep),
        /// Call a SOAP service.
        soap: Soap(SoapStep),
        /// Send a mail.
        mail: Mail(MailStep),
        /// Upload the body to an SFTP server.
        sftp: Sftp(FileStep),
        /// Upload the body to an FTP or FTPS server.
        ftp: Ftp(FileStep),
        /// Write, get, select or delete entries of a data store.
        store: Store(StoreStep),
    }
}

schema_of_choice!(Source, &[], {
    #[serde(flatten)]
    source: <Source as OneOf>::Fields,
});

impl<'de> Deserialize<'de> for Source {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(OneOfVisitor(PhantomData))
    }
}
