//! Workers mount copies of what they read from ConfigMaps, so neither an edit nor a prune reaches a running plan.
//!
//! The operator keeps no content. It reads a ConfigMap to validate a flow, and again to copy it.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::{ByteString, api::core::v1};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::{runtime::Handle, sync::oneshot};
use weir_engine::plan::ConfigMap;

use crate::{
    apply::{WriteError, with_timeout},
    fetch::Id,
    names::GUARDED_LABEL,
};

#[derive(Clone, Debug, Hash, PartialEq)]
pub struct ConfigMapCopy {
    /// The ConfigMap that the flow names.
    pub source: String,
    pub keys: Vec<String>,
    /// It ends in a digest of the content, so plans that read the same share one copy.
    pub name: String,
}

/// A ConfigMap that a flow names. One request gives both fields, so the label vouches for this very content.
#[derive(Default)]
pub struct Source {
    pub content: ConfigMap,
    pub is_guarded: bool,
}

/// Blocks until it has the ConfigMap, or knows that there is none.
pub type Reader = Arc<dyn Fn(Id) -> Result<Option<Source>, String> + Send + Sync>;

impl ConfigMapCopy {
    pub fn of(flow: &str, source: &str, content: &ConfigMap) -> Self {
        let digest: String = content.digest()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        Self {
            source: source.to_owned(),
            keys: content.0.keys().cloned().collect(),
            name: format!("{flow}-copy-{digest}"),
        }
    }

    /// The copy's `binaryData`, if the source still has what was validated.
    pub async fn binary_data(&self, client: &Client, flow: &Id) -> Result<Value, WriteError> {
        let mut content = read(client, &flow.sibling(&self.source)).await?.unwrap_or_default().content;
        content.0.retain(|key, _| self.keys.binary_search(key).is_ok());
        if Self::of(&flow.name, &self.source, &content) != *self {
            return Err(WriteError::Transient(format!("ConfigMap {} has changed since it was checked", self.source)));
        }
        Ok(json!(BTreeMap::from_iter(content.0.into_iter().map(|(key, value)| (key, ByteString(value.into()))))))
    }
}

/// For the threads that validate.
pub fn reader(client: Client) -> Reader {
    let runtime = Handle::current();
    Arc::new(move |id: Id| {
        let (client, (sender, result)) = (client.clone(), oneshot::channel());
        runtime.spawn(async move { drop(sender.send(read(&client, &id).await)) });
        let result = result.blocking_recv().map_err(|_| "the operator is stopping".to_owned())?;
        result.map_err(|error| error.message().to_owned())
    })
}

async fn read(client: &Client, id: &Id) -> Result<Option<Source>, WriteError> {
    let api = Api::<v1::ConfigMap>::namespaced(client.clone(), &id.namespace);
    Ok(with_timeout(api.get_opt(&id.name)).await?.map(|found| {
        let is_guarded = found.labels().get(GUARDED_LABEL).is_some_and(|value| value == "true");
        let text = found.data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
        let binary = found.binary_data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
        Source { content: text.chain(binary).collect(), is_guarded }
    }))
}
