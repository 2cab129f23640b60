//! Signs and encrypts, in the form that every OpenPGP program reads: AES-256 with an integrity check, not compressed.

use bytes::Bytes;
use pgp::{
    composed::{ArmorOptions, DummyReader, Encryption, MessageBuilder},
    crypto::sym::SymmetricKeyAlgorithm,
    types::{Password, SigningKey},
};
use weir_engine::{failure::Failure, program::data::file::counted, work::reserve};

use super::{
    certificate::Packet,
    keys::{PrivateKeys, PublicKeys},
};

pub fn seal(
    body: Bytes,
    recipients: Option<&PublicKeys>,
    own: Option<&PrivateKeys>,
    armor: bool,
) -> Result<Bytes, Failure> {
    let signer = own.map(PrivateKeys::signer).transpose()?;
    let room = reserve(body.len() / 2 * 3).map_err(|cause| Failure::permanent(format!("the body {cause}")))?;
    let (builder, rng) = (MessageBuilder::from_bytes("", body), &mut rand::rng());
    let sealed = match recipients {
        None => finish(builder, signer, armor),
        Some(keys) => {
            let mut builder = builder.seipd_v1(rng, SymmetricKeyAlgorithm::AES256);
            for key in keys.recipients()? {
                let added = match &key.packet {
                    Packet::Primary(key) => builder.encrypt_to_key(rng, key),
                    Packet::Sub(key) => builder.encrypt_to_key(rng, key),
                };
                let secret = &keys.secret;
                added.map_err(|error| {
                    Failure::outage(format!("a PGP key in Secret {secret} cannot encrypt: {error}"))
                })?;
            }
            finish(builder, signer, armor)
        }
    };
    let sealed = sealed.map_err(|error| Failure::outage(format!("the PGP keys cannot be used: {error}")))?;
    Ok(counted(sealed, vec![room]))
}

fn finish<'a>(
    mut builder: MessageBuilder<'a, DummyReader, impl Encryption>,
    signer: Option<&'a dyn SigningKey>,
    armor: bool,
) -> pgp::errors::Result<Vec<u8>> {
    if let Some(key) = signer {
        builder.sign(key, Password::empty(), key.hash_alg());
    }
    match armor {
        true => builder.to_armored_string(&mut rand::rng(), ArmorOptions::default()).map(String::into_bytes),
        false => builder.to_vec(&mut rand::rng()),
    }
}
