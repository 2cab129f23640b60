//! A receiving link, with a window that bounds unsettled messages by number and by bytes.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use fe2o3_amqp::{
    link::{CreditMode, delivery::DeliveryInfo},
    types::{
        definitions::{self, ErrorCondition, SenderSettleMode},
        messaging::{Data, DistributionMode, Modified, Source},
        primitives::Symbol,
    },
};
use tokio::{sync::mpsc, task::JoinHandle, time::timeout};
use tokio_util::sync::CancellationToken;
use weir_engine::program::calls::Destination;

use super::{
    ANSWER_DEADLINE, AmqpFault, Connection,
    connection::link_name,
    credit::Credit,
    frames::{Gauge, Payloads},
    sender::OUTCOMES,
};

/// The silence after which a drained link is taken to have delivered all that it had credit for.
const DRAINED_AFTER: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Consume,
    /// As the only active consumer, where the broker lets a client ask for that.
    ConsumeAlone,
    /// Ask for copies. Only where the profile says that the broker browses: RabbitMQ ignores this and consumes.
    Browse,
    /// Ahead of the queue's other consumers, on Artemis.
    ConsumeFirst,
}

#[derive(Debug)]
pub enum Settlement {
    Accept,
    /// With an error text for the broker's own dead-letter queue.
    Reject(String),
    Undeliverable,
}

enum Order {
    Settle(DeliveryInfo, Settlement),
    /// A message of this size has left the window.
    Room(usize),
    StopFetching,
    Quota(u64),
    Drain,
    Release(Vec<DeliveryInfo>),
    Close,
}

/// Dropping it closes the link. The broker then takes back what is unsettled.
pub struct Receiver {
    /// The link's name.
    pub name: String,
    incoming: mpsc::UnboundedReceiver<Result<Incoming, AmqpFault>>,
    orders: mpsc::UnboundedSender<Order>,
    task: JoinHandle<()>,
    gauge: Arc<Gauge>,
}

pub struct Incoming {
    pub bytes: Bytes,
    pub unsettled: Unsettled,
}

/// The claim on one delivery. Dropping it makes room in the window, and leaves the message unsettled.
pub struct Unsettled {
    info: Option<DeliveryInfo>,
    /// The message's size, while it counts in the window.
    size: Option<usize>,
    orders: mpsc::UnboundedSender<Order>,
}

impl Unsettled {
    /// The settlement goes out with the next batch, and at the latest in [`Receiver::close`].
    pub fn settle(&mut self, settlement: Settlement) {
        if let Some(info) = self.info.take() {
            let _ = self.orders.send(Order::Settle(info, settlement));
        }
        self.make_room();
    }

    pub fn make_room(&mut self) {
        if let Some(size) = self.size.take() {
            let _ = self.orders.send(Order::Room(size));
        }
    }

    pub fn tag(&self) -> &[u8] {
        self.info.as_ref().map_or(&[], |info| info.delivery_tag())
    }
}

impl Drop for Unsettled {
    fn drop(&mut self) {
        self.make_room();
    }
}

impl Connection {
    /// At most `window` messages are out at once. `lost` is cancelled as soon as the link fails.
    pub async fn receive(
        &self,
        queue: &str,
        mode: Mode,
        window: u32,
        lost: CancellationToken,
    ) -> Result<Receiver, AmqpFault> {
        let address = self.profile.address(Destination::Queue(queue));
        let suffix = self.profile.exclusive_suffix.filter(|_| mode == Mode::ConsumeAlone).unwrap_or_default();
        let mut source =
            Source::builder().address(address.address + suffix).outcomes(OUTCOMES.map(Symbol::from).to_vec()).build();
        source.capabilities = address.capability.map(|capability| vec![Symbol::from(capability)].into());
        source.distribution_mode = (mode == Mode::Browse).then_some(DistributionMode::Copy);
        let name = link_name();
        let gauge = self.parcels.gauges.add(&name);
        let mut link = fe2o3_amqp::Receiver::builder()
            .name(&name)
            .source(source)
            .sender_settle_mode(SenderSettleMode::Unsettled)
            .credit_mode(CreditMode::Manual);
        link.properties = (mode == Mode::ConsumeFirst).then(|| [("priority".into(), 100.into())].into_iter().collect());
        if let Some((key, millis)) = self.longest_consumer_timeout(queue).await {
            link.properties.get_or_insert_default().insert(key.into(), millis.into());
        }
        let attaching = async {
            let mut session = self.session().await?;
            Ok::<_, AmqpFault>((link.attach(&mut session).await?, session))
        };
        let attached = timeout(ANSWER_DEADLINE, attaching).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let (link, mut session) = attached.map_err(|fault| self.explain(fault, Destination::Queue(queue)))?;

        let ((deliver, incoming), (orders, inbox)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let window = Credit::new(window);
        let locked = self.profile.locks.then(BTreeMap::new);
        let mut serving = Link {
            link,
            payloads: self.payloads.clone(),
            window,
            gauge: gauge.clone(),
            unsettled: if mode == Mode::Browse { Arc::default() } else { self.taken.counter(queue) },
            is_draining: false,
            locked,
            deliver,
            orders: orders.clone(),
            inbox,
        };
        let ended = self.ended().clone();
        let task = tokio::spawn(async move {
            let served = ended.run_until_cancelled(serving.serve()).await;
            serving.unsettled.store(0, Relaxed);
            if let Err(fault) = served.unwrap_or_else(|| Err(AmqpFault::unavailable("the connection was lost"))) {
                let _ = serving.deliver.send(Err(fault));
                lost.cancel();
            }
            let _ = timeout(ANSWER_DEADLINE, async { (serving.link.close().await, session.end().await) }).await;
        });
        Ok(Receiver { name, incoming, orders, task, gauge })
    }
}

impl Receiver {
    /// Cancel-safe. Word an error with [`Connection::explain`].
    pub async fn next(&mut self) -> Result<Incoming, AmqpFault> {
        self.incoming.recv().await.unwrap_or_else(|| Err(AmqpFault::unavailable("the link is gone")))
    }

    /// Whether the broker has more for this link, which is still coming in or waits for room.
    pub fn expects_more(&self) -> bool {
        self.gauge.expects_more()
    }

    /// Asks for no more than this many messages in all, counting those that have come.
    pub fn fetch_at_most(&self, count: u64) {
        let _ = self.orders.send(Order::Quota(count));
    }

    /// Gives no more credit. What the broker had credit for may still come.
    pub fn stop_fetching(&self) {
        let _ = self.orders.send(Order::StopFetching);
    }

    /// Hands messages back as not delivered, together with those that were fetched ahead.
    pub async fn release_and_close(mut self, mut kept: Vec<Unsettled>) {
        kept.iter_mut().for_each(Unsettled::make_room);
        // Credit that is left would bring the released ones straight back, so the link is drained first.
        let _ = self.orders.send(Order::Drain);
        while let Ok(Ok(mut incoming)) = timeout(DRAINED_AFTER, self.next()).await {
            incoming.unsettled.make_room();
            kept.push(incoming.unsettled);
        }
        let _ = self.orders.send(Order::Release(kept.iter_mut().filter_map(|it| it.info.take()).collect()));
        self.close().await;
    }

    /// Returns once the broker has every settlement so far, or the link has failed.
    pub async fn close(mut self) {
        let _ = self.orders.send(Order::Close);
        let _ = (&mut self.task).await;
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        let _ = self.orders.send(Order::Close);
    }
}

struct Link {
    link: fe2o3_amqp::Receiver,
    payloads: Payloads,
    window: Credit,
    gauge: Arc<Gauge>,
    unsettled: Arc<AtomicU64>,
    is_draining: bool,
    /// The unsettled deliveries, on a broker that keeps them locked when their link closes.
    locked: Option<BTreeMap<u32, DeliveryInfo>>,
    deliver: mpsc::UnboundedSender<Result<Incoming, AmqpFault>>,
    orders: mpsc::UnboundedSender<Order>,
    inbox: mpsc::UnboundedReceiver<Order>,
}

impl Link {
    async fn serve(&mut self) -> Result<(), AmqpFault> {
        let mut orders = Vec::new();
        loop {
            // Credit is only ever raised, and in steps: the library fails if a message comes after it was lowered.
            let credit = self.window.available(self.gauge.held());
            if credit > 0 && self.link.credit() <= credit / 2 {
                self.link.set_credit(credit).await.map_err(settling_failed)?;
            }
            tokio::select! {
                biased;
                _ = self.inbox.recv_many(&mut orders, usize::MAX) => {
                    if !self.obey(&mut orders).await? {
                        return self.unlock().await;
                    }
                }
                delivery = self.link.recv::<Data>() => {
                    let (info, ticket) = delivery?.into_parts();
                    let Some(bytes) = self.payloads.claim(&ticket.body.0) else { continue };
                    self.window.admit(bytes.len());
                    self.unsettled.fetch_add(1, Relaxed);
                    self.locked.iter_mut().for_each(|locked| drop(locked.insert(info.delivery_id(), info.clone())));
                    let unsettled = Unsettled { info: Some(info), size: Some(bytes.len()), orders: self.orders.clone() };
                    let _ = self.deliver.send(Ok(Incoming { bytes, unsettled }));
                }
            }
        }
    }

    /// Releases what is locked, together with what the broker still had credit for.
    async fn unlock(&mut self) -> Result<(), AmqpFault> {
        let Some(locked) = self.locked.take() else { return Ok(()) };
        let mut locked: Vec<_> = locked.into_values().collect();
        self.link.drain().await.map_err(settling_failed)?;
        while let Ok(delivery) = timeout(DRAINED_AFTER, self.link.recv::<Data>()).await {
            locked.push(delivery?.into_parts().0);
        }
        self.link.release_all(locked).await.map_err(settling_failed)
    }

    /// False once the link is to close.
    async fn obey(&mut self, orders: &mut Vec<Order>) -> Result<bool, AmqpFault> {
        let (mut accepted, mut open, mut widens) = (Vec::new(), true, false);
        let settled = orders.iter().filter(|order| matches!(order, Order::Settle(..))).count();
        self.unsettled.fetch_sub(settled as u64, Relaxed);
        for order in orders.drain(..) {
            if let (Order::Settle(info, _), Some(locked)) = (&order, &mut self.locked) {
                locked.remove(&info.delivery_id());
            }
            match order {
                Order::Settle(info, Settlement::Accept) => accepted.push(info),
                Order::Settle(info, Settlement::Reject(error)) => {
                    // Azure dead-letters only on its own condition, and keeps these notes; other brokers look at neither.
                    let condition = ErrorCondition::Custom("com.microsoft:dead-letter".into());
                    let notes = [("DeadLetterReason", "RejectedByWeir"), ("DeadLetterErrorDescription", &error)];
                    let notes = notes.into_iter().map(|(name, text)| (name.into(), text.into())).collect();
                    let error = definitions::Error::new(condition, Some(error), Some(notes));
                    self.link.reject(info, error).await.map_err(settling_failed)?;
                }
                Order::Settle(info, Settlement::Undeliverable) => {
                    let (delivery_failed, undeliverable_here) = (Some(true), Some(true));
                    let modified = Modified { delivery_failed, undeliverable_here, message_annotations: None };
                    self.link.modify(info, modified).await.map_err(settling_failed)?;
                }
                Order::Room(size) => {
                    self.window.messages -= 1;
                    widens |= self.gauge.release(size);
                }
                Order::Quota(count) => self.window.quota = count,
                Order::StopFetching => self.window.limit = 0,
                Order::Drain => {
                    (self.window.limit, self.is_draining) = (0, true);
                    self.link.drain().await.map_err(settling_failed)?;
                }
                Order::Release(infos) => self.link.release_all(infos).await.map_err(settling_failed)?,
                Order::Close => open = false,
            }
        }
        if !accepted.is_empty() {
            self.link.accept_all(accepted).await.map_err(settling_failed)?;
        }
        if widens && open && !self.is_draining {
            self.link.set_credit(self.link.credit()).await.map_err(settling_failed)?;
        }
        Ok(open)
    }
}

fn settling_failed(error: impl Into<fe2o3_amqp::link::LinkStateError>) -> AmqpFault {
    error.into().into()
}
