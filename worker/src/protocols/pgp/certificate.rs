//! What each key of a certificate may be used for, and until when. The library leaves that to its user.

use pgp::{
    composed::{SignedPublicKey, SignedPublicSubKey},
    packet::{PublicKey, PublicSubkey, Signature, SignatureType},
    types::{Fingerprint, Tag, Timestamp, VerifyingKey},
};

/// The keys that are bound to it and not revoked, oldest first.
pub struct Certificate(Vec<Key>);

pub struct Key {
    pub packet: Packet,
    pub signs: bool,
    pub encrypts: bool,
    /// In seconds since 1970.
    expires: u64,
}

pub enum Packet {
    Primary(PublicKey),
    Sub(PublicSubkey),
}

impl Certificate {
    pub fn new(certificate: &SignedPublicKey) -> Self {
        let SignedPublicKey { primary_key: primary, details, public_subkeys } = certificate;
        let is_own = |signature: &&Signature| signature.verify_key(primary).is_ok();
        let on_users = details.users.iter().flat_map(|user| {
            let is_own =
                |signature: &&Signature| signature.verify_certification(primary, Tag::UserId, &user.id).is_ok();
            user.signatures.iter().filter(|it| it.typ() != Some(SignatureType::CertRevocation)).filter(is_own)
        });
        // A direct signature may do no more than name a revoker, so one on a user ID comes first.
        let binding = newest(on_users).or_else(|| newest(details.direct_signatures.iter().filter(is_own)));
        let Some(binding) = binding.filter(|_| !details.revocation_signatures.iter().any(|it| is_own(&it))) else {
            return Self(Vec::new());
        };
        let first = Key::new(Packet::Primary(primary.clone()), binding, u64::MAX);
        let mut keys: Vec<Key> =
            public_subkeys.iter().filter_map(|sub| Key::bound(sub, primary, first.expires)).collect();
        keys.sort_by_key(|key| key.public().created_at().as_secs());
        keys.insert(0, first);
        Self(keys)
    }

    /// Those that have not expired, newest first.
    pub fn current(&self) -> impl Iterator<Item = &Key> {
        let now = u64::from(Timestamp::now().as_secs());
        self.0.iter().rev().filter(move |key| now < key.expires)
    }
}

impl Key {
    fn new(packet: Packet, binding: &Signature, latest: u64) -> Self {
        let flags = binding.key_flags();
        let (signs, encrypts) = (flags.sign(), flags.encrypt_comms() || flags.encrypt_storage());
        // Keys from old programs name no use.
        let is_open = !(signs || encrypts || flags.certify() || flags.authentication());
        let mut key = Self { packet, signs, encrypts, expires: latest };
        let (algorithm, created) = (key.public().algorithm(), u64::from(key.public().created_at().as_secs()));
        key.signs |= is_open && algorithm.can_sign() && matches!(key.packet, Packet::Primary(_));
        key.encrypts |= is_open && algorithm.can_encrypt();
        if let Some(life) = binding.key_expiration_time().and_then(|life| life.as_secs()) {
            key.expires = latest.min(created + u64::from(life));
        }
        key
    }

    fn bound(sub: &SignedPublicSubKey, primary: &PublicKey, latest: u64) -> Option<Self> {
        let own = sub.signatures.iter().filter(|it| it.verify_subkey_binding(primary, &sub.key).is_ok());
        let (revocations, bindings): (Vec<_>, Vec<_>) =
            own.partition(|it| it.typ() == Some(SignatureType::SubkeyRevocation));
        let binding = newest(bindings.into_iter()).filter(|_| revocations.is_empty())?;
        let mut key = Self::new(Packet::Sub(sub.key.clone()), binding, latest);
        key.signs &=
            binding.embedded_signature().is_some_and(|it| it.verify_primary_key_binding(&sub.key, primary).is_ok());
        Some(key)
    }

    pub fn public(&self) -> &dyn VerifyingKey {
        match &self.packet {
            Packet::Primary(key) => key,
            Packet::Sub(key) => key,
        }
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.public().fingerprint()
    }
}

fn newest<'a>(signatures: impl Iterator<Item = &'a Signature>) -> Option<&'a Signature> {
    signatures.max_by_key(|signature| signature.created().map(Timestamp::as_secs))
}
