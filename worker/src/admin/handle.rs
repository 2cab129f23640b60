//! A name for exactly one message, which its ID need not be.

use std::{
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    str::FromStr,
};

use serde::{Deserialize, Serialize};
use weir_engine::message::Message;

const OF_CONTENT: u64 = 1;

/// Written as `@` and 16 hexadecimal digits. It is taken wherever an ID is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Handle(u64);

impl Handle {
    /// `identity` must be the same each time that the message is seen.
    pub fn of(identity: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        identity.hash(&mut hasher);
        Self(hasher.finish() & !OF_CONTENT)
    }

    /// The same in a queue and in a worker.
    pub fn of_content(original: &Message) -> Self {
        Self(Self::of(original.fingerprint()).0 | OF_CONTENT)
    }

    /// If not, the same message has another handle while a worker has it.
    pub fn is_of_content(self) -> bool {
        self.0 & OF_CONTENT != 0
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "@{:016x}", self.0)
    }
}

impl FromStr for Handle {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let handle = text.strip_prefix('@').and_then(|digits| u64::from_str_radix(digits, 16).ok()).map(Self);
        handle.filter(|handle| handle.to_string() == text).ok_or("a handle is @ and 16 hexadecimal digits")
    }
}

impl From<Handle> for String {
    fn from(handle: Handle) -> Self {
        handle.to_string()
    }
}

impl TryFrom<String> for Handle {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
