//! One connection's worth of access to a broker: it connects when needed, and again once the connection is gone.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use url::Url;
use weir_engine::{
    plan::Plan,
    profile::{Profile, Tokens},
    spec::{BrokerAuth, BrokerSpec},
};

use super::{
    ANSWER_DEADLINE, AmqpFault, BrokerDialer, Connection,
    sasl::{self, LoginError, SaslLogin},
};
use crate::{
    Backoff, Secrets, Settings,
    net::{DialError, Stage},
};

/// A flow's brokers: exactly one [`Broker`] for each connection that [`Plan::connections`] counts.
pub struct Brokers {
    consuming: Option<Arc<Broker>>,
    producing: BTreeMap<String, Arc<Broker>>,
}

impl Brokers {
    pub fn new(plan: &Plan, settings: &Settings) -> Self {
        let mut brokers = Self { consuming: None, producing: BTreeMap::new() };
        for (name, used) in plan.connections() {
            let Some(spec) = plan.brokers.get(name) else { continue };
            let new = |role| {
                let client = format!("weir:{}/{}:{}:{role}", plan.namespace, plan.name, settings.worker);
                Arc::new(Broker::new(name, spec, &settings.secrets, client))
            };
            if used.consuming {
                brokers.consuming = Some(new("consumer"));
            }
            let producer = if used.producing { Some(new("producer")) } else { brokers.consuming.clone() };
            brokers.producing.extend(producer.map(|producer| (name.to_owned(), producer)));
        }
        brokers
    }

    /// The source's broker. Retries, dead letters and the queue monitor use its connection too.
    pub fn source(&self) -> Option<&Arc<Broker>> {
        self.consuming.as_ref()
    }

    /// The broker of this name, as steps send to it.
    pub fn target(&self, name: &str) -> Option<&Arc<Broker>> {
        self.producing.get(name)
    }

    /// The connections that are open now, by broker.
    pub fn open(&self) -> BTreeMap<String, u32> {
        let is_own = |broker: &&Arc<Broker>| self.consuming.as_ref().is_none_or(|source| !Arc::ptr_eq(source, broker));
        let mut open = BTreeMap::new();
        for broker in self.consuming.iter().chain(self.producing.values().filter(is_own)) {
            *open.entry(broker.name.clone()).or_default() += u32::from(broker.live().is_some());
        }
        open
    }

    pub async fn close(&self) {
        let open =
            self.consuming.iter().chain(self.producing.values()).filter_map(|broker| broker.current.lock().take());
        futures::future::join_all(open.map(|connection| async move { connection.close().await })).await;
    }
}

pub struct Broker {
    pub name: String,
    pub spec: BrokerSpec,
    pub profile: &'static Profile,
    /// How the broker's own tools show this connection.
    client: String,
    secrets: Secrets,
    dialer: Arc<BrokerDialer>,
    current: Mutex<Option<Arc<Connection>>>,
    /// Held while connecting, so that there is never a second connection.
    setback: tokio::sync::Mutex<Setback>,
}

#[derive(Default)]
struct Setback {
    backoff: Backoff,
    /// The last error, which callers get until it is time to try again.
    last: Option<(Instant, DialError)>,
}

impl Broker {
    pub fn new(name: &str, spec: &BrokerSpec, secrets: &Secrets, client: String) -> Self {
        Self {
            name: name.to_owned(),
            spec: spec.clone(),
            profile: spec.kind.profile(),
            client,
            secrets: secrets.clone(),
            dialer: BrokerDialer::new(spec, secrets).into(),
            current: Mutex::default(),
            setback: tokio::sync::Mutex::default(),
        }
    }

    pub async fn connection(&self) -> Result<Arc<Connection>, AmqpFault> {
        if let Some(connection) = self.live() {
            return Ok(connection);
        }
        let failed = |error| AmqpFault::unavailable(format!("cannot connect to broker {}: {error}", self.name));
        Box::pin(self.connect()).await.map_err(failed)
    }

    /// Like [`Self::connection`], with the stage that failed.
    pub async fn connect(&self) -> Result<Arc<Connection>, DialError> {
        let mut setback = self.setback.lock().await;
        if let Some(connection) = self.live() {
            return Ok(connection);
        }
        if let Some((_, error)) = setback.last.as_ref().filter(|(until, _)| Instant::now() < *until) {
            return Err(error.clone());
        }
        let mut furthest: Option<DialError> = None;
        for url in self.spec.urls() {
            match self.open(url).await {
                Ok(connection) => {
                    *setback = Setback::default();
                    *self.current.lock() = Some(connection.clone());
                    return Ok(connection);
                }
                Err(error) => furthest = furthest.filter(|known| known.stage >= error.stage).or(Some(error)),
            }
        }
        let error = furthest.expect("a broker has at least one URL");
        // Half, so that a caller with a backoff of its own gets a fresh try each time.
        setback.last = Some((Instant::now() + setback.backoff.next_pause() / 2, error.clone()));
        Err(error)
    }

    /// The connection, if it is open.
    pub fn live(&self) -> Option<Arc<Connection>> {
        self.current.lock().as_ref().filter(|connection| !connection.ended().is_cancelled()).cloned()
    }

    async fn open(&self, url: &str) -> Result<Arc<Connection>, DialError> {
        let invalid = |error| DialError { stage: Stage::Name, cause: format!("the URL is not valid: {error}") };
        let url = Url::parse(url).map_err(invalid)?;
        let host = url.host_str().unwrap_or_default();
        let refused = |cause: String| DialError { stage: Stage::Login, cause };
        let (login, cure) = self.login(&url).await?;
        let virtual_host = self.spec.virtual_host.as_ref().zip(self.profile.virtual_host_prefix);
        let default = if self.profile.hostname_selects { "" } else { host };
        let hostname = virtual_host.map_or_else(|| default.to_owned(), |(name, prefix)| format!("{prefix}{name}"));

        let mut stream = self.dialer.open(&url).await?;
        match timeout(ANSWER_DEADLINE, sasl::log_in(&mut stream, &login, &hostname)).await {
            Ok(Ok(())) => {}
            Ok(Err(error @ LoginError::Refused)) => {
                self.dialer.forget_token();
                return Err(refused(format!("{error}; {cure}")));
            }
            Ok(Err(error @ LoginError::NotOffered(..))) if self.spec.auth.is_none() => {
                return Err(refused(format!("{error}; {cure}")));
            }
            Ok(Err(error @ LoginError::NotOffered(..))) => {
                return Err(refused(format!("{error}; it may offer more over TLS, or want another kind of auth")));
            }
            Ok(Err(error)) => return Err(refused(error.to_string())),
            Err(_) => return Err(refused(format!("{host} did not answer the login in time"))),
        }
        let opening = async {
            let connection = Connection::open(stream, self, &self.client, &hostname).await?;
            // Such a broker opens first, and only then closes for an unknown virtual host.
            if self.profile.hostname_selects {
                let _ = timeout(ANSWER_DEADLINE, connection.session()).await??;
            }
            Ok(connection)
        };
        let connection = opening.await.map_err(|fault: AmqpFault| {
            refused(match &self.spec.virtual_host {
                Some(name) => format!("{fault}; check that this login may use virtual host {name}"),
                None if self.profile.hostname_selects => format!("{fault}; it may need a virtualHost"),
                None => fault.cause,
            })
        })?;
        if let Some(token) = self.dialer.token().await? {
            if self.profile.tokens == Tokens::ClaimsNode {
                connection.put_token(host, &token.value).await.map_err(|fault| refused(format!("{fault}; {cure}")))?;
            }
            if self.profile.tokens != Tokens::AtLogin {
                let (weak, dialer, host) = (Arc::downgrade(&connection), self.dialer.clone(), host.to_owned());
                let renewal = renew_tokens(weak, dialer, host, token.renew_at.into());
                tokio::spawn(connection.ended().clone().run_until_cancelled_owned(renewal));
            }
        }
        Ok(connection)
    }

    /// How to log in, and what to check if that is refused.
    async fn login(&self, url: &Url) -> Result<(SaslLogin, String), DialError> {
        Ok(match &self.spec.auth {
            Some(BrokerAuth { sasl: Some(secret), .. }) => {
                let read = self.secrets.username_and_password(&secret.secret_name);
                let (username, password) = read.map_err(|failure| Stage::Login.error(failure))?;
                let login = SaslLogin::Password { username, password };
                (login, format!("check the username and password in Secret {}", secret.secret_name))
            }
            Some(BrokerAuth { client_certificate: Some(secret), .. }) => {
                (SaslLogin::Certificate, format!("check the certificate in Secret {}", secret.secret_name))
            }
            Some(BrokerAuth { oauth2: Some(oauth2), .. }) => {
                let elsewhere = match self.profile.tokens {
                    Tokens::AtLogin => url.scheme().starts_with("ws"),
                    Tokens::Refreshed => false,
                    Tokens::ClaimsNode => true,
                };
                let token = self.dialer.token().await?.filter(|_| !elsewhere);
                let login = token.map_or(SaslLogin::Anonymous, |token| SaslLogin::Token(token.value));
                (login, format!("check the scopes, and the client in Secret {}", oauth2.secret_name))
            }
            _ => (SaslLogin::Anonymous, "set auth in the MessageBroker".to_owned()),
        })
    }
}

/// Hands the broker each new token, so that the connection outlives the one that opened it.
async fn renew_tokens(connection: Weak<Connection>, dialer: Arc<BrokerDialer>, host: String, mut next: Instant) {
    const AFTER_FAILURE: Duration = Duration::from_secs(2);
    loop {
        tokio::time::sleep_until(next).await;
        let Some(connection) = connection.upgrade() else { return };
        next = Instant::now() + AFTER_FAILURE;
        let cause = match dialer.token().await {
            Ok(Some(token)) => match connection.put_token(&host, &token.value).await {
                Ok(()) => {
                    next = Instant::from(token.renew_at).max(Instant::now() + AFTER_FAILURE / 10);
                    continue;
                }
                Err(fault) => fault.cause,
            },
            Ok(None) => return,
            Err(error) => error.cause,
        };
        tracing::warn!(broker = connection.broker, "cannot renew the token: {cause}");
    }
}
