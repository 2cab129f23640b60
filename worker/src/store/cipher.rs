//! A message's stored form: its AMQP sections, encrypted if the flow has a key.
//!
//! An encrypted one is a random salt, then AES-256-GCM under a key that HKDF derives from the Secret and that salt.
//! Each entry thus has a key of its own, so AES-GCM's limit on messages for each key is never reached.

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey},
    hkdf::{HKDF_SHA256, Prk, Salt},
    rand,
};
use bytes::Bytes;
use weir_engine::{failure::Failure, message::Message};

use crate::{
    Secrets,
    digest::{digest, hex},
};

const SHORTEST_KEY: usize = 32;
const SALT: usize = 24;

pub struct Cipher {
    pub secret: Option<String>,
    pub secrets: Secrets,
}

pub struct Sealed {
    pub message: Vec<u8>,
    pub key_id: Option<String>,
    /// The same for each delivery of a message.
    pub digest: [u8; 32],
}

struct Key(Prk);

impl Key {
    fn new(text: &str) -> Self {
        Self(Salt::new(HKDF_SHA256, b"weir store").extract(text.trim().as_bytes()))
    }

    fn derive(&self, purpose: &[u8], input: &[u8]) -> [u8; 32] {
        let (mut derived, info) = ([0; 32], [purpose, input]);
        self.0.expand(&info, HKDF_SHA256).and_then(|key| key.fill(&mut derived)).expect("HKDF gives 32 bytes");
        derived
    }

    fn id(&self) -> String {
        hex(&self.derive(b"id", &[])[..8])
    }

    fn for_entry(&self, salt: &[u8]) -> (LessSafeKey, Nonce) {
        let key = UnboundKey::new(&AES_256_GCM, &self.derive(b"entry", salt)).expect("AES-256 takes 32 bytes");
        (LessSafeKey::new(key), Nonce::assume_unique_for_key([0; 12]))
    }
}

impl Cipher {
    /// `place` is the namespace, the store and the ID. A message that is copied elsewhere cannot be decrypted.
    pub fn seal(&self, place: [&str; 3], message: &Message) -> Result<Sealed, Failure> {
        let (mut encoded, content) = (message.encode(), content_digest(message));
        let Some(secret) = &self.secret else { return Ok(Sealed { message: encoded, key_id: None, digest: content }) };
        let text = self.secrets.text(secret, "key")?;
        if text.trim().len() < SHORTEST_KEY || text.trim().contains('\n') {
            let cure = "make one with: openssl rand -base64 32";
            let cause = format!("key in Secret {secret} is not one line of {SHORTEST_KEY} characters or more; {cure}");
            return Err(Failure::outage(cause));
        }
        let (key, mut salt) = (Key::new(&text), [0; SALT]);
        let failed = |_| Failure::ordinary("the entry cannot be encrypted");
        rand::fill(&mut salt).map_err(failed)?;
        let (entry_key, nonce) = key.for_entry(&salt);
        entry_key.seal_in_place_append_tag(nonce, Aad::from(digest(place)), &mut encoded).map_err(failed)?;
        encoded.splice(..0, salt);
        // A plain digest would let a reader of the database test guesses at the content.
        Ok(Sealed { message: encoded, key_id: Some(key.id()), digest: key.derive(b"digest", &content) })
    }

    /// Fails for good only if the entry is damaged; a missing key can be mended.
    pub fn open(&self, place: [&str; 3], key_id: Option<&str>, mut stored: Vec<u8>) -> Result<Message, Failure> {
        let damaged = || Failure::permanent(format!("an entry of data store {} is damaged", place[1]));
        let encoded = match key_id {
            None => Bytes::from(stored),
            Some(id) => {
                let key = self.key(place[1], id)?;
                let (salt, sealed) = stored.split_at_mut_checked(SALT).ok_or_else(damaged)?;
                let (key, nonce) = key.for_entry(salt);
                let length = key.open_in_place(nonce, Aad::from(digest(place)), sealed).map_err(|_| damaged())?.len();
                Bytes::from(stored).slice(SALT..SALT + length)
            }
        };
        Message::decode(&encoded).map_err(|_| damaged())
    }

    fn key(&self, store: &str, id: &str) -> Result<Key, Failure> {
        let locked = |cure| Failure::ordinary(format!("an entry of data store {store} needs key {id}; {cure}"));
        let secret = self.secret.as_ref().ok_or_else(|| locked("set store.encryption".to_owned()))?;
        let texts = ["key", "otherKeys"].map(|field| self.secrets.text(secret, field).unwrap_or_default());
        let key = texts.iter().flat_map(|text| text.lines()).map(Key::new).find(|key| key.id() == id);
        key.ok_or_else(|| locked(format!("add it to otherKeys in Secret {secret}")))
    }
}

/// Leaves out what changes from one delivery to the next: counts, times, the trace, and an ID that the source made up.
fn content_digest(message: &Message) -> [u8; 32] {
    let own = ["JMSType", "JMSXGroupID", "JMSReplyTo"].map(|name| Some((name.to_owned(), message.header(name)?)));
    let changes = |name: &str| ["traceparent", "tracestate", "kafka_timestamp"].contains(&name);
    let named = message.application_headers().filter(|(name, _)| !changes(name));
    let headers = own.into_iter().flatten().chain(named);
    let parts = headers.flat_map(|(name, value)| [Bytes::from(name), value.encode().into()]);
    digest(parts.chain([message.body()]))
}

#[cfg(test)]
mod tests {
    use weir_engine::failure::FailureKind;

    use super::*;

    const PLACE: [&str; 3] = ["shop", "parked", "1"];
    const OLD: &str = "an old key, of thirty-two characters";
    const NEW: &str = "a new key, of thirty-two characters";

    fn cipher(key: &'static str, others: &'static str) -> Cipher {
        let secrets = Secrets::new(move |_, field| Some(if field == "key" { key } else { others }.into()));
        Cipher { secret: Some("keys".into()), secrets }
    }

    #[test]
    fn an_entry_opens_only_whole_in_its_place_and_with_its_key() {
        let sealed = cipher(OLD, "").seal(PLACE, &Message::new("body")).unwrap();
        let open = |cipher: Cipher, place, stored: &[u8]| {
            let opened = cipher.open(place, sealed.key_id.as_deref(), stored.to_vec());
            opened.map(|message| message.body()).map_err(|failure| failure.kind)
        };
        assert_eq!(open(cipher(NEW, OLD), PLACE, &sealed.message), Ok("body".into()));
        assert_eq!(open(cipher(NEW, ""), PLACE, &sealed.message), Err(FailureKind::Ordinary));
        assert_eq!(open(cipher(OLD, ""), ["shop", "parked", "2"], &sealed.message), Err(FailureKind::Permanent));
        for length in 0..sealed.message.len() {
            assert_eq!(open(cipher(OLD, ""), PLACE, &sealed.message[..length]), Err(FailureKind::Permanent));
        }
    }

    #[test]
    fn a_short_key_encrypts_nothing() {
        assert!(cipher("secret", "").seal(PLACE, &Message::new("body")).is_err());
    }
}
