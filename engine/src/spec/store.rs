//! A flow's database, idempotence and the message log.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Duration, FlowSpec};
use crate::problem::Problem;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StoreConnection {
    /// A Secret whose key uri is a PostgreSQL URI. Without it, weir run uses a SQLite file.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: Option<String>,
    /// Encrypt the bodies and headers of the entries that this flow writes, and read encrypted ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encryption: Option<StoreEncryption>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StoreEncryption {
    /// A Secret with key (32 random characters or more) and, for rotation, otherKeys (one on each line).
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct IdempotentStep {
    /// What makes two messages the same. Text with ${ }.
    pub key: String,
    /// How long a key is remembered. Default 90d.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MessageLog {
    /// Business keys to search by, each an expression: order: json.id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub keys: BTreeMap<String, String>,
    /// How long entries stay. Default 30d.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Duration>,
}

impl FlowSpec {
    /// The Secret that names the flow's PostgreSQL database.
    pub fn database_secret(&self) -> Option<&str> {
        self.store.as_ref()?.secret_name.as_deref()
    }

    /// What a cluster must refuse, having no SQLite file to fall back on: the use of a store that is not named.
    pub fn missing_store(&self) -> Option<Problem> {
        // The author of a called flow may have no right to its caller's database.
        if let Some((name, _)) = self.linked.iter().find(|(_, called)| called.missing_store().is_some()) {
            return Some(Problem::new(
                format!("spec.{name}/store.secretName"),
                "must name the database that the flow uses",
            ));
        }
        let source = self.from.needs_store().then(|| format!("from.{}", self.from.key()));
        let step = || self.all_steps().find(|(_, step)| step.action.needs_store());
        let user = source.or_else(|| step().map(|(path, _)| path)).filter(|_| self.database_secret().is_none())?;
        let cause = format!("{user} needs a database; name a Secret whose key uri is a PostgreSQL URI");
        Some(Problem::new("spec.store.secretName", cause))
    }
}
