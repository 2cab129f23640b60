//! Requests to a broker's management nodes, over a pair of links.

use std::{collections::HashMap, time::Duration};

use fe2o3_amqp::{
    Receiver, Sender,
    link::CreditMode,
    session::SessionHandle,
    types::{
        definitions::{Fields, SenderSettleMode},
        messaging::{Data, Outcome, Source},
        primitives::Symbol,
    },
};
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};
use weir_engine::message::Message;

use super::{
    ANSWER_DEADLINE, AmqpFault, AmqpFaultKind, Connection,
    connection::link_name,
    frames::{Outbox, PAIR, PAIR_RECEIVER},
};

/// A link's task has sent a settlement by then.
const SENT_WITHIN: Duration = Duration::from_millis(100);

/// A node's address, and how its answers find their way back.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// On a link of the same name, as RabbitMQ has it.
    Paired(&'static str),
    /// Through a temporary queue, as Artemis has it.
    TemporaryQueue(&'static str),
    /// On a link from the node itself, as the AMQP management draft has it.
    Standard(String),
}

/// The links to each node, kept for the next call.
#[derive(Default)]
pub struct Calls(Mutex<HashMap<Node, Links>>);

struct Links {
    sender: Sender,
    outbox: Outbox,
    receiver: Receiver,
    reply_to: String,
    _session: SessionHandle<()>,
}

impl Connection {
    /// Whether the broker answers, which shows that it has read the settlements so far. It confirms none itself.
    pub async fn has_read_settlements(&self) -> bool {
        // Brokers limit the number of sessions.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
        sleep(SENT_WITHIN).await;
        let asking = async {
            let _turn = ONE_AT_A_TIME.lock().await;
            self.session().await.ok()?.end().await.ok()
        };
        matches!(timeout(ANSWER_DEADLINE, asking).await, Ok(Some(())))
    }

    /// Sends a request and returns the answer, whatever that says. Calls run one at a time.
    pub async fn call(&self, node: Node, request: Message) -> Result<Message, AmqpFault> {
        // Boxed, since its state of many kilobytes would be part of futures that are made for every message.
        Box::pin(self.ask(node, request)).await
    }

    async fn ask(&self, node: Node, mut request: Message) -> Result<Message, AmqpFault> {
        let mut calls = self.calls.0.lock().await;
        // Taken out meanwhile, so that a call that fails or is dropped leaves no stale answer for the next.
        let known = calls.remove(&node);
        let calling = async {
            let mut links = match known {
                Some(links) => links,
                None => self.attach(&node).await?,
            };
            // After the attach, since a new connection learns of an alarm with its first session.
            self.ensure_unblocked()?;
            request.ensure_id();
            request.set_header("JMSReplyTo", links.reply_to.as_str()).expect("any text is an address");
            let ticket = Data::from(links.outbox.post(request.encoded()));
            if !matches!(links.sender.send(ticket).await?, Outcome::Accepted(_)) {
                return Err(AmqpFault::new(AmqpFaultKind::Forbidden, "the broker refused a management call"));
            }
            let (info, ticket) = links.receiver.recv::<Data>().await?.into_parts();
            links.receiver.accept(info).await.map_err(|_| AmqpFault::no_answer())?;
            let answer = self.payloads.claim(&ticket.body.0).and_then(|bytes| Message::decode(&bytes).ok());
            Ok((answer.ok_or_else(AmqpFault::no_answer)?, links))
        };
        let answered = self.ended().run_until_cancelled(timeout(ANSWER_DEADLINE, calling)).await;
        // A missing node must not pass for a missing queue.
        let unmanaged = |fault: AmqpFault| {
            if fault.kind == AmqpFaultKind::Missing { AmqpFault::unavailable(fault.cause) } else { fault }
        };
        let (answer, links) = answered.ok_or_else(AmqpFault::no_answer)??.map_err(unmanaged)?;
        calls.insert(node, links);
        Ok(answer)
    }

    async fn attach(&self, node: &Node) -> Result<Links, AmqpFault> {
        let mut session = self.session().await?;
        let name = link_name();
        let receiver = Receiver::builder().credit_mode(CreditMode::Auto(8));
        let (sender, receiver, reply_to) = match node {
            Node::Paired(address) => {
                let paired = || Fields::from_iter([(Symbol::from("paired"), true.into())]);
                let sender = Sender::builder().name(PAIR).source(*address).target(*address).properties(paired());
                let receiver = receiver.name(PAIR_RECEIVER).source(*address).target(*address).properties(paired());
                let sender = sender.sender_settle_mode(SenderSettleMode::Settled).attach(&mut session).await?;
                let receiver = receiver.sender_settle_mode(SenderSettleMode::Settled).attach(&mut session).await?;
                (sender, receiver, "$me".to_owned())
            }
            Node::TemporaryQueue(address) => {
                let sender = Sender::attach(&mut session, link_name(), *address).await?;
                let source = Source::builder().dynamic(true).build();
                let receiver = receiver.name(name).source(source).attach(&mut session).await?;
                let reply_to = receiver.source().as_ref().and_then(|source| source.address.clone());
                (sender, receiver, reply_to.unwrap_or_default())
            }
            Node::Standard(address) => {
                let sender = Sender::attach(&mut session, link_name(), address).await?;
                let receiver = receiver.name(&name).source(address.as_str()).target(name.as_str());
                (sender, receiver.attach(&mut session).await?, name)
            }
        };
        Ok(Links { sender, outbox: self.parcels.outbox(), receiver, reply_to, _session: session })
    }
}
