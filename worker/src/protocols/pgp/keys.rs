//! The keys in Secrets, parsed and unlocked once for each version of the Secret.

use std::sync::Arc;

use bytes::Bytes;
use pgp::{
    composed::{Deserializable, SignedPublicKey, SignedSecretKey},
    types::{Password, SigningKey},
};
use weir_engine::failure::Failure;

use super::{
    certificate::{Certificate, Key},
    trimmed,
};
use crate::{Secrets, net::Rotating};

const ARMOR: &str = "-----BEGIN PGP ";

#[derive(Default)]
pub struct Keys {
    public: Rotating<Bytes, Arc<PublicKeys>>,
    private: Rotating<(Bytes, String), Arc<PrivateKeys>>,
}

pub struct PublicKeys {
    pub secret: String,
    certificates: Vec<Certificate>,
}

pub struct PrivateKeys {
    pub secret: String,
    pub unlocked: Vec<SignedSecretKey>,
    certificates: Vec<Certificate>,
}

impl Keys {
    pub fn public(&self, secret: &str, secrets: &Secrets) -> Result<Arc<PublicKeys>, Failure> {
        self.public.get(secrets.bytes(secret, "publicKey")?, |bytes| {
            let keys: Vec<SignedPublicKey> = parse(bytes).ok_or_else(|| no_key("public", secret))?;
            Ok(Arc::new(PublicKeys {
                secret: secret.into(),
                certificates: keys.iter().map(Certificate::new).collect(),
            }))
        })
    }

    pub fn private(&self, secret: &str, secrets: &Secrets) -> Result<Arc<PrivateKeys>, Failure> {
        let passphrase = secrets.text(secret, "passphrase").unwrap_or_default();
        self.private.get((secrets.bytes(secret, "privateKey")?, passphrase), |(bytes, passphrase)| {
            let mut unlocked: Vec<SignedSecretKey> = parse(bytes).ok_or_else(|| no_key("private", secret))?;
            let password = Password::from(passphrase.as_str());
            if !unlocked.iter_mut().all(|key| unlock(key, &password)) {
                return Err(Failure::outage(format!("the passphrase in Secret {secret} is missing or wrong")));
            }
            let certificates = unlocked.iter().map(|key| Certificate::new(&key.to_public_key())).collect();
            Ok(Arc::new(PrivateKeys { secret: secret.into(), unlocked, certificates }))
        })
    }
}

impl PublicKeys {
    /// One key of each certificate, since a recipient must not be left out.
    pub fn recipients(&self) -> Result<Vec<&Key>, Failure> {
        let each = self.certificates.iter().map(|certificate| certificate.current().find(|key| key.encrypts));
        each.collect::<Option<_>>().ok_or_else(|| unusable("encrypt", &self.secret))
    }

    pub fn signers(&self) -> Result<Vec<&Key>, Failure> {
        let keys: Vec<&Key> = self.certificates.iter().flat_map(Certificate::current).filter(|key| key.signs).collect();
        if keys.is_empty() { Err(unusable("sign", &self.secret)) } else { Ok(keys) }
    }
}

impl PrivateKeys {
    /// The newest key that can sign, of the first certificate that has one.
    pub fn signer(&self) -> Result<&dyn SigningKey, Failure> {
        let mut held: Vec<&dyn SigningKey> = Vec::new();
        for key in &self.unlocked {
            if !key.primary_key.secret_params().is_encrypted() {
                held.push(&key.primary_key);
            }
            for sub in key.secret_subkeys.iter().filter(|sub| !sub.key.secret_params().is_encrypted()) {
                held.push(&sub.key);
            }
        }
        let mut able = self.certificates.iter().flat_map(Certificate::current).filter(|key| key.signs);
        let found = able.find_map(|key| held.iter().copied().find(|it| it.fingerprint() == key.fingerprint()));
        found.ok_or_else(|| unusable("sign", &self.secret))
    }
}

/// One unlocked key is enough, since an export of only the subkeys has a stub for the primary key.
fn unlock(key: &mut SignedSecretKey, password: &Password) -> bool {
    let subkeys = key.secret_subkeys.iter_mut().filter_map(|sub| sub.key.remove_password(password).ok()).count();
    key.primary_key.remove_password(password).is_ok() || subkeys > 0
}

/// Binary, or any number of armored blocks.
fn parse<T: Deserializable>(bytes: &[u8]) -> Option<Vec<T>> {
    let blocks: Vec<&[u8]> = match str::from_utf8(trimmed(bytes)) {
        Ok(text) => text.match_indices(ARMOR).map(|(at, _)| &text.as_bytes()[at..]).collect(),
        Err(_) => vec![bytes],
    };
    let mut keys = Vec::new();
    for (index, block) in blocks.iter().enumerate() {
        let own = &block[..block.len() - blocks.get(index + 1).map_or(0, |next| next.len())];
        for key in T::from_reader_many(own).ok()?.0 {
            keys.push(key.ok()?);
        }
    }
    (!keys.is_empty()).then_some(keys)
}

fn no_key(kind: &str, secret: &str) -> Failure {
    Failure::outage(format!("{kind}Key in Secret {secret} is not an OpenPGP {kind} key"))
}

fn unusable(purpose: &str, secret: &str) -> Failure {
    Failure::outage(format!("a PGP key in Secret {secret} has expired, is revoked, or is not meant to {purpose}"))
}
