//! Secrets, read afresh when they are needed, so that a rotated one takes effect with no restart.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::Mutex;
use weir_engine::failure::Failure;

/// Long enough that a busy flow does not read a file for each message.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// How many tokens and rotated values are remembered, beside what the Secrets hold now.
const MOST_PASSING: usize = 64;
/// The keys that HTTP's Basic login joins.
const PAIRS: [(&str, &str); 2] = [("username", "password"), ("clientId", "clientSecret")];

type Lookup = dyn Fn(&str, &str) -> Option<Vec<u8>> + Send + Sync;
type Cache = HashMap<(String, String), (Instant, Option<Bytes>)>;

#[derive(Clone)]
pub struct Secrets {
    lookup: Arc<Lookup>,
    cache: Arc<Mutex<Cache>>,
    others: Arc<Mutex<Others>>,
}

/// Credentials that no Secret holds now.
#[derive(Default)]
struct Others {
    lasting: BTreeSet<String>,
    passing: VecDeque<String>,
}

impl Secrets {
    /// `lookup` takes a Secret's name and a key.
    pub fn new(lookup: impl Fn(&str, &str) -> Option<Vec<u8>> + Send + Sync + 'static) -> Self {
        Self { lookup: Arc::new(lookup), cache: Arc::default(), others: Arc::default() }
    }

    /// Secrets as Kubernetes mounts them: `folder/name/key`.
    pub fn mounted(folder: PathBuf) -> Self {
        Self::new(move |name, key| std::fs::read(folder.join(name).join(key)).ok())
    }

    /// Returns once one of the Secrets mounted in `folder` has changed. The kubelet then turns its link `..data`.
    pub async fn remounted(folder: &Path) {
        let versions = || {
            let secrets = folder.read_dir().into_iter().flatten().flatten();
            BTreeSet::from_iter(secrets.filter_map(|secret| secret.path().join("..data").read_link().ok()))
        };
        let first = versions();
        while versions() == first {
            tokio::time::sleep(FRESH_FOR).await;
        }
    }

    pub fn optional(&self, name: &str, key: &str) -> Option<Bytes> {
        let read = || (Instant::now(), (self.lookup)(name, key).map(Bytes::from));
        let mut cache = self.cache.lock();
        let entry = cache.entry((name.to_owned(), key.to_owned())).or_insert_with(read);
        if entry.0.elapsed() > FRESH_FOR {
            let (_, old) = std::mem::replace(entry, read());
            if let Some(rotated) = old.filter(|old| entry.1.as_ref() != Some(old)) {
                self.note_token(String::from_utf8_lossy(&rotated).trim());
            }
        }
        entry.1.clone()
    }

    /// A missing one is an outage: it would fail any message, and it can be mended.
    pub fn bytes(&self, name: &str, key: &str) -> Result<Bytes, Failure> {
        let missing = || Failure::outage(format!("Secret {name} does not exist, or has no key {key}"));
        self.optional(name, key).ok_or_else(missing)
    }

    /// Without the line break that an editor or `echo` leaves at the end.
    pub fn text(&self, name: &str, key: &str) -> Result<String, Failure> {
        let bytes = self.bytes(name, key)?;
        let text =
            str::from_utf8(&bytes).map_err(|_| Failure::outage(format!("{key} in Secret {name} is not text")))?;
        Ok(text.trim_end_matches(['\r', '\n']).to_owned())
    }

    pub fn username_and_password(&self, name: &str) -> Result<(String, String), Failure> {
        Ok((self.text(name, "username")?, self.text(name, "password")?))
    }

    /// A credential that was issued to this worker, for [`Self::logins`].
    pub fn note_token(&self, token: &str) {
        let passing = &mut self.others.lock().passing;
        passing.truncate(MOST_PASSING - 1);
        passing.push_front(token.to_owned());
    }

    /// A credential that the flow itself spells out, for [`Self::logins`].
    pub fn note_written(&self, credential: &str) {
        self.others.lock().lasting.insert(credential.to_owned());
    }

    /// All that this worker may have logged in with, to be hidden where a server echoes it.
    pub fn logins(&self) -> Vec<String> {
        let cache = self.cache.lock().clone();
        let text = |name: &str, key: &str| {
            let (_, value) = cache.get(&(name.to_owned(), key.to_owned()))?;
            Some(str::from_utf8(value.as_ref()?).ok()?.trim_end_matches(['\r', '\n']).to_owned())
        };
        let mut logins = Vec::new();
        for (name, key) in cache.keys() {
            let Some(value) = text(name, key) else { continue };
            let second = PAIRS.iter().find(|(first, _)| first == key).and_then(|(_, second)| text(name, second));
            logins.extend(second.map(|second| format!("{value}:{second}")));
            logins.push(value);
        }
        let others = self.others.lock();
        logins.extend(others.lasting.iter().chain(&others.passing).cloned());
        logins
    }
}
