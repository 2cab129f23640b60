//! Sends that take effect together.
//!
//! A transaction has a session to itself, with its own links. After any fault that session is dropped, which makes the
//! broker roll back.

use std::collections::HashMap;

use fe2o3_amqp::{
    session::SessionHandle,
    transaction::{Controller, Transaction, TransactionDischarge, TransactionPosting},
    types::messaging::Data,
};
use tokio::time::timeout;
use weir_engine::{
    message::Message,
    profile::{Address, Destination},
};

use super::{
    AmqpFault, Connection, QueueKind,
    connection::{check_name, link_name},
    frames::Outbox,
    sender::{SEND_DEADLINE, attach_link, check_size, confirmed},
};

pub struct Coordinator {
    controller: Controller,
    links: HashMap<Address, fe2o3_amqp::Sender>,
    outbox: Outbox,
    session: SessionHandle<()>,
}

impl Connection {
    /// Succeeds only once the broker has committed all of them. A fault comes with the index of the send that met it.
    pub async fn commit(&self, sends: &[(Destination<'_>, Message)]) -> Result<(), (usize, AmqpFault)> {
        let mut at = 0;
        // The library leaves a send pending for ever when its connection goes.
        let result = self.ended().run_until_cancelled(self.send_together(sends, &mut at)).await;
        let result = result.unwrap_or_else(|| Err(AmqpFault::unavailable("the connection was lost")));
        result.map_err(|fault| (at, self.explain(fault, sends[at].0)))
    }

    async fn send_together(&self, sends: &[(Destination<'_>, Message)], at: &mut usize) -> Result<(), AmqpFault> {
        let idle = self.coordinators.lock().pop();
        let mut coordinator = match idle {
            Some(coordinator) => coordinator,
            None => within_deadline(Coordinator::attach(self)).await?,
        };
        for (index, (destination, _)) in sends.iter().enumerate() {
            *at = index;
            within_deadline(coordinator.link_to(self, *destination)).await?;
        }
        coordinator.transact(self, sends, at).await?;
        if coordinator.links.len() <= self.profile.senders_per_connection {
            self.coordinators.lock().push(coordinator);
        }
        Ok(())
    }
}

impl Coordinator {
    async fn attach(connection: &Connection) -> Result<Self, AmqpFault> {
        let mut session = connection.session().await?;
        let controller = Controller::attach(&mut session, link_name()).await?;
        Ok(Self { controller, links: HashMap::new(), outbox: connection.parcels.outbox(), session })
    }

    async fn link_to(&mut self, connection: &Connection, destination: Destination<'_>) -> Result<(), AmqpFault> {
        let address = connection.profile.address(destination);
        if !self.links.contains_key(&address) {
            check_name(destination)?;
            if let Destination::Queue(queue) = destination {
                connection.provide(queue, QueueKind::Named).await?;
            }
            self.links.insert(address.clone(), attach_link(&mut self.session, address).await?);
        }
        Ok(())
    }

    async fn transact(
        &mut self,
        connection: &Connection,
        sends: &[(Destination<'_>, Message)],
        at: &mut usize,
    ) -> Result<(), AmqpFault> {
        *at = 0;
        let mut transaction = within_deadline(Transaction::declare(&self.controller, None)).await?;
        // The library would block the thread while it tries.
        transaction.set_rollback_on_drop_trials(0);
        let mut outcomes = Vec::new();
        for (index, (destination, message)) in sends.iter().enumerate() {
            *at = index;
            let link = self.links.get_mut(&connection.profile.address(*destination)).expect("each link was attached");
            let encoded = message.encoded();
            check_size(&encoded, link.max_message_size().unwrap_or(u64::MAX))?;
            let ticket = Data::from(self.outbox.post(encoded));
            outcomes.push(within_deadline(transaction.post_batchable(link, ticket)).await?);
        }
        for (index, outcome) in outcomes.into_iter().enumerate() {
            *at = index;
            confirmed(within_deadline(outcome).await?)?;
        }
        *at = 0;
        within_deadline(transaction.commit()).await
    }
}

async fn within_deadline<T, E: Into<AmqpFault>>(work: impl Future<Output = Result<T, E>>) -> Result<T, AmqpFault> {
    timeout(SEND_DEADLINE, work).await?.map_err(Into::into)
}
