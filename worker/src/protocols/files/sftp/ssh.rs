//! An SSH connection to a verified server, logged in.

use std::{sync::Arc, time::Duration};

use russh::{
    client::{self, Config, Handle, KeyboardInteractiveAuthResponse as Dialogue},
    keys::{Algorithm, HashAlg, PrivateKeyWithHashAlg, PublicKeyOrCertificate, decode_secret_key},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::host_keys::HostKeys;
use crate::{
    net::{self, Stage},
    protocols::{
        files::FileConnector,
        remote::{RemoteFault, in_time},
    },
};

/// Keeps firewalls from forgetting the connection between polls.
const KEEPALIVE: Duration = Duration::from_secs(30);
/// A server that asks more often than this wants more than a password.
const ROUNDS_OF_QUESTIONS: usize = 3;

pub type Ssh = Handle<Guard>;

/// Lives as long as the connection does.
pub struct Guard {
    keys: HostKeys,
    _alive: DropGuard,
}

impl client::Handler for Guard {
    type Error = RemoteFault;

    async fn check_server_key(&mut self, key: &PublicKeyOrCertificate) -> Result<bool, RemoteFault> {
        self.keys.check(&key.public_key()).map(|()| true).map_err(RemoteFault::refused)
    }
}

impl From<russh::Error> for RemoteFault {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::IO(error) => Self::broken(net::describe(&error)),
            other => Self::broken(other),
        }
    }
}

/// `closed` is cancelled when the connection ends.
pub async fn connect(login: &FileConnector, closed: CancellationToken) -> Result<Ssh, RemoteFault> {
    let to = &login.address;
    let stream = login.dialer().connect(to, false).await?;
    let known = login.known_hosts.as_str();
    let keys = HostKeys::parse(known, to).map_err(|cause| RemoteFault::at(Stage::Tls, cause))?;
    let mut config = Config::default();
    config.keepalive_interval = Some(KEEPALIVE);
    let algorithms = config.preferred.key.to_mut();
    // With no hash named, RSA signs with SHA-1.
    algorithms.retain(|algorithm| *algorithm != Algorithm::Rsa { hash: None });
    algorithms.sort_by_key(|algorithm| !keys.has_kind(algorithm));

    let guard = Guard { keys, _alive: closed.drop_guard() };
    let handshake = in_time(client::connect_stream(Arc::new(config), stream, guard)).await;
    let mut ssh = handshake.map_err(|fault| fault.during(Stage::Tls, format_args!("SSH with {to}")))?;
    match in_time(log_in(&mut ssh, login)).await {
        Ok(true) => Ok(ssh),
        Ok(false) => Err(login.refused()),
        Err(fault) => Err(fault.during(Stage::Login, format_args!("logging in to {to}"))),
    }
}

/// The key first, then the password: some servers want both.
async fn log_in(ssh: &mut Ssh, login: &FileConnector) -> Result<bool, RemoteFault> {
    let (secrets, name) = (&login.secrets, login.secret_name());
    let user = secrets.text(name, "username")?;
    let password = secrets.text(name, "password");
    if let Ok(key) = secrets.text(name, "privateKey") {
        let passphrase = secrets.text(name, "passphrase").ok();
        let key = decode_secret_key(key.trim_start_matches('\u{feff}'), passphrase.as_deref()).map_err(|_| {
            RemoteFault::refused(format_args!(
                "privateKey in Secret {name} is not a key, or its passphrase is missing or wrong"
            ))
        })?;
        let hash = match key.algorithm().is_rsa() {
            true => ssh.best_supported_rsa_hash().await?.flatten().or(Some(HashAlg::Sha256)),
            false => None,
        };
        let accepted = ssh.authenticate_publickey(&user, PrivateKeyWithHashAlg::new(key.into(), hash)).await?.success();
        if accepted || password.is_err() {
            return Ok(accepted);
        }
    }
    let password = password?;
    // Asked first, so that a wrong password counts once towards a lockout.
    let takes_password = match ssh.authenticate_none(&user).await? {
        client::AuthResult::Success => return Ok(true),
        client::AuthResult::Failure { remaining_methods, .. } => {
            remaining_methods.contains(&russh::MethodKind::Password)
        }
    };
    if takes_password {
        return Ok(ssh.authenticate_password(&user, password).await?.success());
    }
    let mut dialogue = ssh.authenticate_keyboard_interactive_start(&user, None).await?;
    for _ in 0..ROUNDS_OF_QUESTIONS {
        let Dialogue::InfoRequest { prompts, .. } = &dialogue else { break };
        dialogue = ssh.authenticate_keyboard_interactive_respond(vec![password.clone(); prompts.len()]).await?;
    }
    Ok(matches!(dialogue, Dialogue::Success))
}
