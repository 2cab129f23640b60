//! Webhooks that are signed with an HMAC of their body.

use aws_lc_rs::{constant_time::verify_slices_are_equal, hmac};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;
use weir_engine::spec::{Hmac, HmacAlgorithm};

/// What a request's header claims.
pub struct Signed {
    algorithm: hmac::Algorithm,
    /// What is signed before the body.
    prefix: String,
    tags: Vec<Vec<u8>>,
}

impl Signed {
    /// `None` if there is no signature, or its time is too far from now.
    pub fn of(spec: &Hmac, headers: &HeaderMap) -> Option<Self> {
        let (name, algorithm) = match spec.algorithm.unwrap_or(HmacAlgorithm::Sha256) {
            HmacAlgorithm::Sha1 => ("sha1=", hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY),
            HmacAlgorithm::Sha256 => ("sha256=", hmac::HMAC_SHA256),
            HmacAlgorithm::Sha512 => ("sha512=", hmac::HMAC_SHA512),
        };
        let header = headers.get(spec.header())?.to_str().ok()?.trim();
        let (prefix, written) = match spec.tolerance() {
            None => (String::new(), vec![header.strip_prefix(name).unwrap_or(header)]),
            Some(tolerance) => {
                let fields = |name: &'static str| header.split(',').filter_map(move |it| it.trim().strip_prefix(name));
                let time = fields("t=").next()?;
                if jiff::Timestamp::now().as_second().abs_diff(time.parse().ok()?) > tolerance.as_secs() {
                    return None;
                }
                (format!("{time}."), fields("v1=").collect())
            }
        };
        let decoded = written.into_iter().filter_map(|tag| from_hex(tag).or_else(|| BASE64_STANDARD.decode(tag).ok()));
        let tags: Vec<Vec<u8>> = decoded.collect();
        (!tags.is_empty()).then_some(Self { algorithm, prefix, tags })
    }

    /// Whether one of its tags is the body's with this secret. The time that this takes does not tell how near it came.
    pub fn fits(&self, secret: &str, body: &[u8]) -> bool {
        let mut context = hmac::Context::with_key(&hmac::Key::new(self.algorithm, secret.as_bytes()));
        context.update(self.prefix.as_bytes());
        context.update(body);
        let expected = context.sign();
        self.tags.iter().any(|tag| verify_slices_are_equal(expected.as_ref(), tag).is_ok())
    }
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |letter: &u8| char::from(*letter).to_digit(16);
    text.as_bytes().chunks(2).map(|pair| Some((digit(pair.first()?)? * 16 + digit(pair.get(1)?)?) as u8)).collect()
}
