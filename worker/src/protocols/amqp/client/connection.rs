//! An open connection, with its cache of sending links.

use std::{
    num::NonZeroUsize,
    sync::{Arc, OnceLock},
    time::Duration,
};

use fe2o3_amqp::{
    Session,
    connection::ConnectionHandle,
    session::SessionHandle,
    types::{definitions::Fields, primitives::Symbol},
};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};
use uuid::Uuid;
use weir_engine::{message::Message, profile::Profile, program::calls::Destination};

use super::{
    ANSWER_DEADLINE, AmqpFault, AmqpFaultKind, Broker, QueueKind,
    frames::{OFFERED_FRAME, Parcels, Payloads, RENEWED_AFTER, adapter},
    pump::{BUFFER, SILENCE, pump},
    rpc::Calls,
    sender::Sender,
    taken::Taken,
    transaction::Coordinator,
};
use crate::net::Stream;

/// The library spins for ever on an attach that is larger than a frame, and a message can have a say in the name.
const LONGEST_NAME: usize = 1024;

pub struct Connection {
    /// The MessageBroker's name.
    pub broker: String,
    pub profile: &'static Profile,
    creates_queues: bool,
    handle: tokio::sync::Mutex<ConnectionHandle<()>>,
    pub(super) payloads: Payloads,
    pub(super) parcels: Parcels,
    pub(super) calls: Calls,
    pub(super) taken: Taken,
    /// The broker's last word on a session was that it takes no transfer.
    pub(super) window_is_shut: watch::Receiver<bool>,
    /// Those that no transaction is using.
    pub(super) coordinators: Mutex<Vec<Coordinator>>,
    senders: Mutex<Senders>,
    young_queues: Mutex<Vec<(String, Instant)>>,
    /// Held while a sending link is attached, so that a burst of messages attaches one.
    attaching: tokio::sync::Mutex<()>,
    ended: CancellationToken,
    why_ended: Arc<OnceLock<String>>,
    _end_on_drop: DropGuard,
}

/// By name, with a mark that tells a topic from a queue.
type Senders = LruCache<String, (bool, Arc<Sender>)>;

impl Connection {
    pub(super) async fn open(
        stream: Box<dyn Stream>,
        broker: &Broker,
        client: &str,
        hostname: &str,
    ) -> Result<Arc<Self>, AmqpFault> {
        let (ended, why_ended) = (CancellationToken::new(), Arc::new(OnceLock::new()));
        let end_on_drop = ended.clone().drop_guard();
        let (ours, librarys) = tokio::io::duplex(BUFFER);
        let (inbound, outbound) = adapter();
        let (payloads, parcels) = (inbound.payloads.clone(), outbound.parcels.clone());
        let window_is_shut = inbound.window_is_shut.subscribe();
        tokio::spawn({
            let (ended, why_ended) = (ended.clone(), why_ended.clone());
            async move {
                if let Some(why) = ended.run_until_cancelled(pump(stream, ours, inbound, outbound)).await {
                    why_ended.get_or_init(|| why);
                }
                ended.cancel();
            }
        });

        let names = [("product", "Weir"), ("version", env!("CARGO_PKG_VERSION")), ("connection_name", client)];
        let opening = fe2o3_amqp::Connection::builder()
            // Unique, because some brokers evict a connection whose container comes a second time.
            .container_id(format!("{client}:{}", &Uuid::new_v4().simple().to_string()[..8]))
            .hostname(hostname)
            .max_frame_size(OFFERED_FRAME as u32)
            .idle_time_out(SILENCE.as_millis() as u32)
            .properties(Fields::from_iter(names.map(|(key, value)| (Symbol::from(key), value.into()))))
            .open_with_stream(librarys);
        let handle = timeout(ANSWER_DEADLINE, opening).await??;
        let most_senders = NonZeroUsize::new(broker.profile.senders_per_connection).unwrap_or(NonZeroUsize::MIN);
        Ok(Arc::new(Self {
            broker: broker.name.clone(),
            profile: broker.profile,
            creates_queues: broker.spec.create_queues,
            handle: handle.into(),
            payloads,
            parcels,
            calls: Calls::default(),
            taken: Taken::default(),
            window_is_shut,
            senders: LruCache::new(most_senders).into(),
            coordinators: Mutex::default(),
            young_queues: Mutex::default(),
            attaching: tokio::sync::Mutex::default(),
            ended,
            why_ended,
            _end_on_drop: end_on_drop,
        }))
    }

    /// Cancelled once the connection is gone.
    pub fn ended(&self) -> &CancellationToken {
        &self.ended
    }

    /// The messages that this connection has taken from a queue and not settled.
    pub fn unsettled(&self, queue: &str) -> u64 {
        self.taken.count(queue)
    }

    /// Words a link's fault for users: about the connection if that is gone, or else about the queue or topic.
    pub fn explain(&self, fault: AmqpFault, destination: Destination<'_>) -> AmqpFault {
        match self.why_ended.get() {
            Some(why) => AmqpFault::unavailable(format!("lost the connection to broker {}: {why}", self.broker)),
            None => fault.about(&destination.to_string(), &self.broker),
        }
    }

    /// Succeeds only once the broker has accepted the message.
    pub async fn send(&self, destination: Destination<'_>, message: &Message) -> Result<(), AmqpFault> {
        self.send_to(destination, QueueKind::Named, message).await
    }

    /// Like [`Self::send`], to a queue that is first created as `kind` where the broker allows.
    pub async fn send_to(
        &self,
        destination: Destination<'_>,
        kind: QueueKind<'_>,
        message: &Message,
    ) -> Result<(), AmqpFault> {
        let sender = self.sender(destination, kind).await?;
        let young = self.until_durable(destination.name());
        if !young.is_zero() && kind != QueueKind::Given {
            sleep(young).await;
        }
        sender.send(message.encoded()).await.map_err(|fault| self.explain(fault, destination))
    }

    /// Attaches the link that sends would use. The token is cancelled once that link is gone.
    pub async fn prepare(
        &self,
        destination: Destination<'_>,
        kind: QueueKind<'_>,
    ) -> Result<CancellationToken, AmqpFault> {
        Ok(self.sender(destination, kind).await?.ended().clone())
    }

    pub(super) async fn sender(
        &self,
        destination: Destination<'_>,
        kind: QueueKind<'_>,
    ) -> Result<Arc<Sender>, AmqpFault> {
        match self.cached_sender(destination) {
            Some(sender) => Ok(sender),
            None => Box::pin(self.attach_sender(destination, kind)).await,
        }
    }

    fn cached_sender(&self, destination: Destination<'_>) -> Option<Arc<Sender>> {
        let mut senders = self.senders.lock();
        let (is_topic, sender) = senders.get(destination.name())?;
        (*is_topic == destination.is_topic() && !sender.ended().is_cancelled()).then(|| sender.clone())
    }

    async fn attach_sender(&self, destination: Destination<'_>, kind: QueueKind<'_>) -> Result<Arc<Sender>, AmqpFault> {
        check_name(destination)?;
        let _attaching = self.attaching.lock().await;
        if let Some(sender) = self.cached_sender(destination) {
            return Ok(sender);
        }
        if let Destination::Queue(queue) = destination {
            self.provide(queue, kind).await?;
        }
        let evicted = {
            let mut senders = self.senders.lock();
            let full = senders.len() == senders.cap().get();
            senders.pop(destination.name()).or_else(|| full.then(|| senders.pop_lru())?.map(|(_, entry)| entry))
        };
        // It ends once its sends are confirmed. Waiting for that keeps the links within the broker's limit.
        if let Some(ended) = evicted.map(|(_, sender)| sender.ended().clone()) {
            ended.cancelled().await;
        }
        let attached = Sender::attach(self, self.profile.address(destination)).await;
        let sender = Arc::new(attached.map_err(|fault| self.explain(fault, destination))?);
        self.senders.lock().put(destination.name().to_owned(), (destination.is_topic(), sender.clone()));
        Ok(sender)
    }

    /// Creates a queue if Weir should, and otherwise keeps a broker from creating a mistyped one by itself.
    pub async fn provide(&self, queue: &str, kind: QueueKind<'_>) -> Result<(), AmqpFault> {
        let queue = &*self.profile.plain_name(queue);
        let result = match kind {
            QueueKind::Given => Ok(()),
            QueueKind::Named | QueueKind::NamedExclusive if !self.creates_queues => self.depth(queue).await.map(drop),
            _ => self.create_queue(queue, kind).await,
        };
        match result {
            Err(fault) if fault.kind == AmqpFaultKind::Missing => Err(self.explain(fault, Destination::Queue(queue))),
            // A login that may not manage can still use queues that exist; the attach will tell.
            Err(fault) => {
                tracing::debug!(broker = self.broker, queue, "cannot look for or create a queue: {fault}");
                Ok(())
            }
            Ok(()) => Ok(()),
        }
    }

    /// Sends to this queue wait until then.
    pub(super) fn note_durable_from(&self, queue: &str, time: Instant) {
        self.young_queues.lock().push((queue.to_owned(), time));
    }

    /// How long a send to this queue would wait, because it was only just created.
    pub fn until_durable(&self, queue: &str) -> Duration {
        let mut young = self.young_queues.lock();
        young.retain(|(_, time)| *time > Instant::now());
        let found = young.iter().find(|(name, _)| *name == self.profile.plain_name(queue));
        found.map_or(Duration::ZERO, |(_, time)| time.duration_since(Instant::now()))
    }

    /// Each link has a session of its own: a refused attach or a refused message can end the whole session.
    pub(super) async fn session(&self) -> Result<SessionHandle<()>, AmqpFault> {
        Ok(Session::builder().incoming_window(2 * RENEWED_AFTER).begin(&mut *self.handle.lock().await).await?)
    }

    pub async fn close(&self) {
        const GOODBYE: Duration = Duration::from_secs(2);
        let _ = timeout(GOODBYE, async { self.handle.lock().await.close().await }).await;
        self.ended.cancel();
    }
}

pub(super) fn check_name(destination: Destination<'_>) -> Result<(), AmqpFault> {
    if destination.name().len() > LONGEST_NAME {
        return Err(AmqpFault::new(
            AmqpFaultKind::TooLarge,
            format!("a queue's or topic's name may have {LONGEST_NAME} bytes"),
        ));
    }
    Ok(())
}

/// A name that no other link has.
pub(super) fn link_name() -> String {
    format!("weir-{}", Uuid::new_v4())
}
