//! Decrypts and verifies. No byte is given before the whole message has passed.
//!
//! The library's errors are never passed on: they may quote the message, or tell a sender how far a forgery got.

use bytes::Bytes;
use pgp::{
    composed::{CleartextSignedMessage, DecryptionOptions, Message, TheRing, VerificationResult},
    crypto::hash::HashAlgorithm,
    errors::Error,
    packet::Signature,
    types::{Password, Timestamp},
};
use weir_engine::{
    failure::Failure,
    panics,
    program::data::file::{read_within, too_large},
    work::reserve,
};

use super::{
    certificate::{Key, Packet},
    keys::{PrivateKeys, PublicKeys},
    trimmed,
};

const DAMAGED: &str = "is a PGP message that is damaged, has no integrity check, or is compressed with BZip2";
const NOT_ENCRYPTED: &str = "is a PGP message that is not encrypted";

/// The keys whose signature is demanded, and their Secret.
type Signers<'a> = (Vec<&'a Key>, &'a str);

pub fn open(body: &[u8], own: Option<&PrivateKeys>, from: Option<&PublicKeys>, limit: usize) -> Result<Bytes, Failure> {
    let signers = from.map(|keys| keys.signers().map(|all| (all, keys.secret.as_str()))).transpose()?;
    let body = trimmed(body);
    if has_second_armor(body) {
        return Err(Failure::permanent("the body holds more than one PGP message"));
    }
    // The library holds all of the plaintext until it has checked its integrity.
    let opened = reserve(2 * body.len()).and_then(|_room| {
        let opened = panics::contain(|| match (body.starts_with(b"-----BEGIN PGP SIGNED MESSAGE"), own, &signers) {
            (true, None, Some(signers)) => clear_signed(body, signers, limit),
            (true, ..) => Err(NOT_ENCRYPTED.to_owned()),
            (false, ..) => packets(body, own, signers.as_ref(), limit),
        });
        opened.unwrap_or_else(|| Err(DAMAGED.to_owned()))
    });
    opened.map_err(|cause| Failure::permanent(format!("the body {cause}")))
}

/// The library would read the first armored message, and pass over the rest.
fn has_second_armor(body: &[u8]) -> bool {
    // A binary message begins with a packet's tag, and what it signs may be armored itself.
    let is_binary = body.first().is_some_and(|byte| !byte.is_ascii());
    !is_binary && find(body, b"\n-----END PGP ").is_some_and(|end| find(&body[end..], b"-----BEGIN PGP ").is_some())
}

fn find(bytes: &[u8], wanted: &[u8]) -> Option<usize> {
    bytes.windows(wanted.len()).position(|window| window == wanted)
}

fn packets(
    body: &[u8],
    own: Option<&PrivateKeys>,
    signers: Option<&Signers<'_>>,
    limit: usize,
) -> Result<Bytes, String> {
    let (message, _) = Message::from_reader(body).map_err(|_| "is not a PGP message")?;
    let mut message = match (own, message.is_encrypted()) {
        (Some(keys), true) => decrypt(message, keys)?,
        (Some(_), false) => return Err(NOT_ENCRYPTED.to_owned()),
        (None, true) => return Err("is an encrypted PGP message; set decode.decrypt".to_owned()),
        (None, false) => message,
    };
    // Compression may be around the signature, or inside it.
    for _ in 0..2 {
        message = message.decompress().map_err(|_| DAMAGED)?;
    }
    let content = read_within(&mut message, limit, DAMAGED)?;
    if !matches!(message.literal_data_header(), Ok(Some(_))) {
        return Err("is a PGP message with more than one layer of encryption or compression".to_owned());
    }
    if let Some((keys, secret)) = signers {
        if !message.is_signed() {
            return Err("is a PGP message that is not signed".to_owned());
        }
        let keys: Vec<_> = keys.iter().map(|key| key.public()).collect();
        let results = message.verify_nested(&keys).map_err(|_| DAMAGED)?;
        let valid = results.iter().filter_map(|result| match result {
            VerificationResult::Valid(signature) => Some(signature),
            VerificationResult::Invalid => None,
        });
        accept(valid.collect(), secret)?;
    }
    Ok(content)
}

fn decrypt<'a>(message: Message<'a>, keys: &PrivateKeys) -> Result<Message<'a>, String> {
    let password = Password::empty();
    let ring = TheRing {
        secret_keys: keys.unlocked.iter().collect(),
        key_passwords: vec![&password],
        // GnuPG 2.3 and later write their own authenticated format for keys that they made.
        decrypt_options: DecryptionOptions::new().enable_gnupg_aead(),
        ..TheRing::default()
    };
    match message.decrypt_the_ring(ring, true) {
        Ok((message, _)) => Ok(message),
        Err(Error::MissingKey) => Err(format!("is a PGP message for no key in Secret {}", keys.secret)),
        Err(_) => Err(DAMAGED.to_owned()),
    }
}

fn clear_signed(body: &[u8], (keys, secret): &Signers<'_>, limit: usize) -> Result<Bytes, String> {
    let (message, _) = CleartextSignedMessage::from_armor(body.trim_ascii_end()).map_err(|_| DAMAGED)?;
    let valid = keys.iter().filter_map(|key| match &key.packet {
        Packet::Primary(key) => message.verify(key).ok(),
        Packet::Sub(key) => message.verify(key).ok(),
    });
    accept(valid.collect(), secret)?;
    // What is signed has CRLF, and lacks the last line's end. Like GnuPG, give the lines as the file ends them.
    let mut text = message.signed_text() + "\r\n";
    if find(body, b"\r\n-----BEGIN PGP SIGNATURE").is_none() {
        text = text.replace("\r\n", "\n");
    }
    if text.len() > limit { Err(too_large(limit)) } else { Ok(text.into()) }
}

/// `valid` are the signatures that fit the content and a key.
fn accept(mut valid: Vec<&Signature>, secret: &str) -> Result<(), String> {
    if valid.is_empty() {
        return Err(format!("has no valid PGP signature by a current key in Secret {secret}"));
    }
    valid.retain(|it| {
        !matches!(it.hash_alg(), Some(HashAlgorithm::Md5 | HashAlgorithm::Sha1 | HashAlgorithm::Ripemd160))
    });
    if valid.is_empty() {
        return Err("is signed with MD5, SHA-1 or RIPEMD-160, which are too weak; ask for SHA-256".to_owned());
    }
    let has_expired = |signature: &&Signature| {
        let (created, life) = (signature.created(), signature.signature_expiration_time().and_then(|it| it.as_secs()));
        created.zip(life).is_some_and(|(at, life)| at.as_secs().saturating_add(life) <= Timestamp::now().as_secs())
    };
    if valid.iter().all(has_expired) { Err("has a PGP signature that has expired".to_owned()) } else { Ok(()) }
}
