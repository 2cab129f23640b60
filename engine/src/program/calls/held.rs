//! A request that a transaction holds back until the steps are done.

use std::{sync::Arc, time::Duration};

use super::{Destination, Request, StepRef, StoreRequest, Version};
use crate::{
    message::Message,
    program::batch::Member,
    spec::{AmqpStep, Transaction},
};

pub struct Held {
    pub step: StepRef,
    pub(in crate::program) target: Arc<str>,
    request: Owned,
}

enum Owned {
    Send { spec: AmqpStep, name: String, is_topic: bool, message: Message },
    Write { store: String, id: String, ttl: Option<Duration>, overwrites: bool, message: Message },
    Delete { store: String, id: String },
    DeleteSelected { store: String, id: Option<String>, entries: Vec<Version> },
    Collect(Member),
    Remember { key: String, ttl: Duration, answer: Option<Message> },
}

impl Held {
    /// `None` if a transaction of this kind lets the request through.
    pub(in crate::program) fn of(
        kind: Transaction,
        step: &StepRef,
        target: &Arc<str>,
        request: &Request<'_>,
    ) -> Option<Self> {
        let request = match (kind, request) {
            (_, &Request::Store(StoreRequest::Remember { key, ttl, answer })) => {
                Owned::Remember { key: key.to_owned(), ttl, answer: answer.cloned() }
            }
            (Transaction::Broker, &Request::Amqp { spec, destination, message }) => Owned::Send {
                spec: spec.clone(),
                name: destination.name().to_owned(),
                is_topic: destination.is_topic(),
                message: message.clone(),
            },
            (Transaction::Store, Request::Store(request)) => match *request {
                StoreRequest::Write { store, id, ttl, overwrites, message } => {
                    Owned::Write { store: store.into(), id: id.into(), ttl, overwrites, message: message.clone() }
                }
                StoreRequest::Delete { store, id } => Owned::Delete { store: store.into(), id: id.into() },
                StoreRequest::DeleteSelected { store, id, entries } => {
                    Owned::DeleteSelected { store: store.into(), id: id.map(Into::into), entries: entries.into() }
                }
                StoreRequest::Collect(member) => Owned::Collect(member.clone()),
                _ => return None,
            },
            _ => return None,
        };
        Some(Self { step: step.clone(), target: target.clone(), request })
    }

    pub fn request(&self) -> Request<'_> {
        Request::Store(match &self.request {
            Owned::Send { spec, name, is_topic, message } => {
                let destination = if *is_topic { Destination::Topic(name) } else { Destination::Queue(name) };
                return Request::Amqp { spec, destination, message };
            }
            Owned::Write { store, id, ttl, overwrites, message } => {
                StoreRequest::Write { store, id, ttl: *ttl, overwrites: *overwrites, message }
            }
            Owned::Delete { store, id } => StoreRequest::Delete { store, id },
            Owned::DeleteSelected { store, id, entries } => {
                StoreRequest::DeleteSelected { store, id: id.as_deref(), entries }
            }
            Owned::Collect(member) => StoreRequest::Collect(member),
            Owned::Remember { key, ttl, answer } => StoreRequest::Remember { key, ttl: *ttl, answer: answer.as_ref() },
        })
    }

    /// The bytes that it keeps in memory.
    pub(in crate::program) fn size(&self) -> usize {
        match &self.request {
            Owned::Send { message, .. } | Owned::Write { message, .. } => message.size(),
            Owned::Collect(member) => member.message.size(),
            Owned::DeleteSelected { entries, .. } => size_of_val(&entries[..]),
            Owned::Delete { id: text, .. } | Owned::Remember { key: text, .. } => text.len(),
        }
    }
}
