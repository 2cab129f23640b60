//! Step five: works out each status, and writes it.

mod called;
mod diagnosis;
mod flow;
mod shared;
#[cfg(test)]
mod tests;

pub use flow::{StatusBuilder, Worker};
use jiff::Timestamp;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, ObjectMeta, Time},
};
use kube::{
    Api,
    api::{PatchParams, PostParams},
};
use serde_json::json;
pub use shared::{Usage, broker_status, policy_status};
use weir_crds::{GROUP, Kind, VERSION, status::FlowStatus};
use weir_engine::spec::FlowSpec;

use crate::{
    apply::{WriteError, Writer, json_patch},
    fetch::{CachedKind, CachedResource, Id, Row, Update},
    names::MANAGER,
};

/// An Event's note may have 1,024 bytes.
const MAX_MESSAGE_BYTES: usize = 1000;

pub fn find<'a>(conditions: &'a [Condition], name: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == name)
}

pub fn holds(conditions: &[Condition], name: &str) -> bool {
    find(conditions, name).is_some_and(|condition| condition.status == "True")
}

/// Makes conditions whose `lastTransitionTime` changes only with their status.
struct Conditions<'a> {
    previous: &'a [Condition],
    generation: i64,
    now: Timestamp,
}

impl Conditions<'_> {
    fn make(&self, name: &str, status: Option<bool>, reason: &str, message: &str) -> Condition {
        let status = status.map_or("Unknown", |status| if status { "True" } else { "False" });
        let unchanged = find(self.previous, name).filter(|previous| previous.status == status);
        Condition {
            type_: name.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: truncate_message(message),
            observed_generation: Some(self.generation),
            last_transition_time: unchanged.map_or_else(|| seconds(self.now), |it| it.last_transition_time.clone()),
        }
    }

    /// True with this reason and message, or else false.
    fn flag(&self, name: &str, raised: Option<(&str, &str)>) -> Condition {
        let (reason, message) = raised.unwrap_or(("AsExpected", ""));
        self.make(name, Some(raised.is_some()), reason, message)
    }
}

/// Truncated to seconds, as the API server stores it, so that what is read back compares equal.
fn seconds(time: Timestamp) -> Time {
    Time(k8s_openapi::jiff::Timestamp::from_second(time.as_second()).unwrap_or_default())
}

fn truncate_message(message: &str) -> String {
    message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].replace('\n', " ")
}

/// The condition that is worth an Event, if one has changed.
pub fn event(before: &FlowStatus, after: &FlowStatus) -> Option<Condition> {
    let is_new = |now: &&Condition| {
        find(&before.conditions, &now.type_).is_none_or(|was| (&was.status, &was.reason) != (&now.status, &now.reason))
    };
    let degraded = find(&after.conditions, "Degraded").filter(|degraded| degraded.status == "True");
    let ready = find(&after.conditions, "Ready").filter(|ready| ready.reason != "Starting");
    degraded.filter(is_new).or(ready.filter(is_new)).cloned()
}

impl Writer {
    /// Returns the update that puts the written status into the cache.
    pub async fn write_status<S: CachedKind>(
        &self,
        id: Id,
        uid: &str,
        status: &S::Status,
    ) -> Result<Update, WriteError> {
        let patch = json_patch(json!([
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "add", "path": "/status", "value": status},
        ]));
        let (api, params) = (self.api(&CachedResource::<S>::resource(), &id), PatchParams::apply(MANAGER));
        let written = CachedResource::<S>::from_object(
            &self.counted(S::KIND, api.patch_status(&id.name, &params, &patch)).await?,
        );
        Ok(Box::new(move |cache| {
            if let Some(row) = S::table(cache).get_mut(&id, &id.name) {
                row.note_written(written);
            }
        }))
    }

    /// A failure is only logged, since the status has the same condition.
    pub async fn publish(&self, flow: &Id, uid: &str, condition: Condition) {
        let Condition { type_, reason, message, .. } = condition;
        let normal = type_ == "Ready" && ["Consuming", "Linked", "RollingOut", "Suspended"].contains(&reason.as_str());
        tracing::info!(namespace = flow.namespace, flow = flow.name, reason, "{message}");
        let event = Event {
            metadata: ObjectMeta { generate_name: Some(format!("{}-", flow.name)), ..ObjectMeta::default() },
            event_time: Some(MicroTime(k8s_openapi::jiff::Timestamp::now())),
            type_: Some(if normal { "Normal" } else { "Warning" }.into()),
            action: Some("Report".into()),
            reason: Some(reason),
            note: Some(message),
            regarding: Some(ObjectReference {
                api_version: Some(format!("{GROUP}/{VERSION}")),
                kind: Some(FlowSpec::KIND.into()),
                namespace: Some(flow.namespace.clone()),
                name: Some(flow.name.clone()),
                uid: Some(uid.into()),
                ..ObjectReference::default()
            }),
            reporting_controller: Some(format!("{GROUP}/operator")),
            reporting_instance: Some(self.settings.identity.clone()),
            ..Event::default()
        };
        let events = Api::<Event>::namespaced(self.client.clone(), &flow.namespace);
        if let Err(write_error) = self.counted("Event", events.create(&PostParams::default(), &event)).await {
            tracing::warn!(namespace = flow.namespace, flow = flow.name, "cannot record an Event: {write_error:?}");
        }
    }
}
