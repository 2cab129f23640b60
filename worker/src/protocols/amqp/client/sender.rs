//! A sending link. Any number of sends are under way on it at once.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use fe2o3_amqp::{
    link::{SendError, delivery::DeliveryFut},
    session::SessionHandle,
    types::{
        definitions::SenderSettleMode,
        messaging::{Data, Outcome, Source, Target},
        primitives::Symbol,
    },
};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use weir_engine::{message::Encoded, profile::Address};

use super::{ANSWER_DEADLINE, AmqpFault, AmqpFaultKind, Connection, connection::link_name, frames::Outbox};

pub const SEND_DEADLINE: Duration = Duration::from_secs(30);

/// Artemis reports a failure as the default outcome unless `rejected` is listed.
pub const OUTCOMES: [&str; 4] =
    ["amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"];

type Confirmation = DeliveryFut<Result<Outcome, SendError>>;
type Request = (Encoded, oneshot::Sender<Confirmation>);

/// The link closes when this is dropped.
pub struct Sender {
    /// Unbounded, but each caller waits for its one request.
    requests: mpsc::UnboundedSender<Request>,
    /// The size of the largest message that the broker takes.
    largest: u64,
    /// Cancelled to give the link up, and when it has failed.
    failed: CancellationToken,
    why_failed: Arc<OnceLock<AmqpFault>>,
    ended: CancellationToken,
}

impl Sender {
    pub async fn attach(connection: &Connection, address: Address) -> Result<Self, AmqpFault> {
        let attaching = async {
            let mut session = connection.session().await?;
            Ok::<_, AmqpFault>((attach_link(&mut session, address).await?, session))
        };
        let (mut link, mut session) = timeout(ANSWER_DEADLINE, attaching).await??;

        let (requests, mut queue) = mpsc::unbounded_channel();
        let (failed, ended) = (connection.ended().child_token(), connection.ended().child_token());
        let (largest, outbox) = (link.max_message_size().unwrap_or(u64::MAX), connection.parcels.outbox());
        let sender =
            Self { requests, largest, failed: failed.clone(), why_failed: Arc::default(), ended: ended.clone() };
        let why_failed = sender.why_failed.clone();
        tokio::spawn(async move {
            let _ended = ended.drop_guard();
            if let Some(Err(fault)) = failed.run_until_cancelled(serve(&mut link, &outbox, &mut queue)).await {
                why_failed.get_or_init(|| fault);
            }
            failed.cancel();
            let _ = timeout(ANSWER_DEADLINE, async { (link.close().await, session.end().await) }).await;
        });
        Ok(sender)
    }

    /// Cancelled once the broker no longer counts the link.
    pub fn ended(&self) -> &CancellationToken {
        &self.ended
    }

    pub fn largest(&self) -> u64 {
        self.largest
    }

    pub async fn send(&self, encoded: Encoded) -> Result<(), AmqpFault> {
        check_size(&encoded, self.largest)?;
        let (reply, sent) = oneshot::channel();
        self.requests.send((encoded, reply)).map_err(|_| self.failure())?;
        let answered = async { Ok::<_, AmqpFault>(sent.await.map_err(|_| self.failure())?.await?) };
        // The library leaves a send pending for ever when its link goes.
        let outcome = tokio::select! {
            biased;
            outcome = answered => outcome?,
            () = self.failed.cancelled() => return Err(self.failure()),
            () = tokio::time::sleep(SEND_DEADLINE) => {
                self.why_failed.get_or_init(|| AmqpFault::unavailable("the broker confirms nothing; it may be full"));
                self.failed.cancel();
                return Err(self.failure());
            }
        };
        confirmed(outcome)
    }

    fn failure(&self) -> AmqpFault {
        let fault = self.why_failed.get().cloned().unwrap_or_else(|| AmqpFault::unavailable("the link is gone"));
        // What ended the link may have been another message's size.
        if fault.kind == AmqpFaultKind::TooLarge { AmqpFault { kind: AmqpFaultKind::Declined, ..fault } } else { fault }
    }
}

pub async fn attach_link(session: &mut SessionHandle<()>, address: Address) -> Result<fe2o3_amqp::Sender, AmqpFault> {
    let mut target = Target::builder().address(address.address).build();
    target.capabilities = address.capability.map(|capability| vec![Symbol::from(capability)].into());
    let link = fe2o3_amqp::Sender::builder()
        .name(link_name())
        .source(Source::builder().outcomes(OUTCOMES.map(Symbol::from).to_vec()).build())
        .target(target)
        .sender_settle_mode(SenderSettleMode::Unsettled);
    Ok(link.attach(session).await?)
}

pub fn check_size(encoded: &Encoded, largest: u64) -> Result<(), AmqpFault> {
    if encoded.size() as u64 > largest {
        let cause = format!("the message is larger than the {largest} bytes it takes");
        return Err(AmqpFault::new(AmqpFaultKind::TooLarge, cause));
    }
    Ok(())
}

pub fn confirmed(outcome: Outcome) -> Result<(), AmqpFault> {
    match outcome {
        Outcome::Accepted(_) => Ok(()),
        Outcome::Rejected(rejected) => Err(match &rejected.error {
            Some(error) => AmqpFault::from_remote(error, AmqpFaultKind::Declined),
            None => AmqpFault::unavailable("the broker rejected the message; the queue may be full"),
        }),
        Outcome::Released(_) => {
            Err(AmqpFault::new(AmqpFaultKind::Declined, "the broker had nowhere to put the message"))
        }
        _ => Err(AmqpFault::new(AmqpFaultKind::Declined, "the broker handed the message back")),
    }
}

async fn serve(
    link: &mut fe2o3_amqp::Sender,
    outbox: &Outbox,
    queue: &mut mpsc::UnboundedReceiver<Request>,
) -> Result<(), AmqpFault> {
    loop {
        let request = tokio::select! {
            biased;
            request = queue.recv() => request,
            detached = link.on_detach() => return Err(detached.into()),
        };
        let Some((encoded, reply)) = request else { return Ok(()) };
        drop(reply.send(link.send_batchable(Data::from(outbox.post(encoded))).await?));
    }
}
