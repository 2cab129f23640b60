//! Step four: makes the writes.

use std::{sync::Arc, time::Duration};

use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{
    build::Write,
    fetch::{Deployment, Id, PlanConfigMap, Pod, Row},
    leadership,
    metrics::Metrics,
    names::{
        APPLIED_ANNOTATION, DELETION_COST_ANNOTATION, GATE, HANDOVER_ANNOTATION, MANAGED_BY_LABEL, MANAGER,
        RESTARTED_ANNOTATION,
    },
    settings::Settings,
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, PartialEq)]
pub enum WriteError {
    /// The API server finds an object invalid, which comes from the flow's settings for its pods.
    Invalid(String),
    NameTaken(String),
    /// A quota, a policy or a missing right.
    Forbidden(String),
    /// The cluster does not have the kind of object.
    MissingApi(String),
    /// Any other, such as a conflict or a timeout. It shows in the status once it has happened several times in a row.
    Transient(String),
}

impl WriteError {
    pub fn message(&self) -> &str {
        match self {
            Self::Invalid(message)
            | Self::NameTaken(message)
            | Self::Forbidden(message)
            | Self::MissingApi(message)
            | Self::Transient(message) => message,
        }
    }
}

impl From<kube::Error> for WriteError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if matches!(status.code, 400 | 413 | 422) => Self::Invalid(status.message),
            kube::Error::Api(status) if status.code == 403 => Self::Forbidden(status.message),
            kube::Error::Api(status) => Self::Transient(status.message),
            error => Self::Transient(error.to_string()),
        }
    }
}

#[derive(Clone)]
pub struct Writer {
    pub client: Client,
    pub settings: Arc<Settings>,
    pub metrics: Arc<Metrics>,
}

impl Writer {
    /// Stops at the first error, since later writes build on earlier ones. But deletions go on after a refusal: what
    /// they remove may be what fills a quota.
    pub async fn apply(&self, flow: &Id, writes: Vec<Write>) -> Result<(), WriteError> {
        let mut writes = writes.into_iter();
        while let Some(write) = writes.next() {
            let Err(error) = self.write(flow, write).await else { continue };
            if matches!(error, WriteError::Forbidden(_)) {
                for deletion in writes.filter(|write| matches!(write, Write::Delete { .. })) {
                    // The first refusal is the one to report.
                    let _ = self.write(flow, deletion).await;
                }
            }
            return Err(error);
        }
        Ok(())
    }

    async fn write(&self, flow: &Id, write: Write) -> Result<(), WriteError> {
        match write {
            Write::Apply { kind, object, new } => {
                if !new || self.may_create(&kind, flow, &object).await? {
                    self.patch(&kind, flow, &name_of(&object), Patch::Apply(object)).await?;
                }
            }
            Write::Copy { mut object, copy, new } => {
                let kind = PlanConfigMap::resource();
                if !new || self.may_create(&kind, flow, &object).await? {
                    object["binaryData"] = copy.binary_data(&self.client, flow).await?;
                    self.patch(&kind, flow, &copy.name, Patch::Apply(object)).await?;
                }
            }
            Write::Deploy { mut object, digest, generation, repair, restarted_at } => {
                let kind = Deployment::resource();
                if generation == 0 && !self.may_create(&kind, flow, &object).await? {
                    return Ok(());
                }
                // Every edit of a Deployment's spec or annotations, this one included, adds one to its generation.
                let mark = |before: i64| json!(format!("{digest}/{}", before + 1));
                let mut spec = object["spec"].clone();
                object["metadata"]["annotations"][APPLIED_ANNOTATION] =
                    if repair { json!("") } else { mark(generation) };
                let applied = self.patch(&kind, flow, &flow.name, Patch::Apply(object)).await?;
                if repair {
                    // An apply takes changed fields back, but leaves those that others have added.
                    if let Some(time) = restarted_at {
                        spec["template"]["metadata"]["annotations"][RESTARTED_ANNOTATION] = json!(time);
                    }
                    let annotation = format!("/metadata/annotations/{}", APPLIED_ANNOTATION.replace('/', "~1"));
                    let replacement = json_patch(json!([
                        {"op": "replace", "path": "/spec", "value": spec},
                        {"op": "add", "path": annotation, "value": mark(applied.metadata.generation.unwrap_or_default())},
                    ]));
                    self.patch(&kind, flow, &flow.name, replacement).await?;
                }
            }
            Write::Scale { replicas } => {
                let scale = Patch::Merge(json!({"spec": {"replicas": replicas}}));
                self.patch(&Deployment::resource(), flow, &flow.name, scale).await?;
            }
            Write::Admit { pod, handover } => {
                if !with_timeout(leadership::still_leading(&self.client, &self.settings)).await? {
                    return Err(WriteError::Transient("another replica leads".to_owned()));
                }
                let lift = json!({
                    "metadata": {"annotations": {HANDOVER_ANNOTATION: handover}},
                    "spec": {"schedulingGates": [{"name": GATE, "$patch": "delete"}]},
                });
                self.patch(&Pod::resource(), flow, &pod, Patch::Strategic(lift)).await?;
            }
            Write::Demote { pod } => {
                let lowest_cost = json!({"metadata": {"annotations": {DELETION_COST_ANNOTATION: "-1"}}});
                self.patch(&Pod::resource(), flow, &pod, Patch::Merge(lowest_cost)).await?;
            }
            Write::Delete { kind, name } => {
                let (api, params) = (self.api(&kind, flow), DeleteParams::background());
                let delete = async {
                    match api.delete(&name, &params).await {
                        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
                        outcome => outcome.map(drop),
                    }
                };
                self.counted(&kind.kind, delete).await?;
            }
        }
        Ok(())
    }

    /// Refuses to take over another's object. A flow often has the name of the service that it calls.
    async fn may_create(&self, kind: &ApiResource, flow: &Id, object: &Value) -> Result<bool, WriteError> {
        let name = name_of(object);
        let Some(found) = with_timeout(self.api(kind, flow).get_opt(&name)).await? else { return Ok(true) };
        if found.labels().get(MANAGED_BY_LABEL).is_some_and(|manager| manager == MANAGER) {
            // The operator made it, and its watch event has yet to arrive.
            return Ok(false);
        }
        let flow_uid = &object["metadata"]["ownerReferences"][0]["uid"];
        if found.owner_references().iter().any(|owner| *flow_uid == owner.uid) {
            return Ok(true);
        }
        Err(WriteError::NameTaken(format!("{} {name} exists and is not Weir's; give the flow another name", kind.kind)))
    }

    async fn patch(
        &self,
        kind: &ApiResource,
        flow: &Id,
        name: &str,
        patch: Patch<Value>,
    ) -> Result<DynamicObject, WriteError> {
        let params = PatchParams { force: matches!(patch, Patch::Apply(_)), ..PatchParams::apply(MANAGER) };
        let api = self.api(kind, flow);
        let write = async {
            match api.patch(name, &params, &patch).await {
                // An apply creates what is missing, so it is the kind that was not found.
                Err(kube::Error::Api(status))
                    if params.force
                        && status.is_not_found()
                        && status.details.as_ref().is_none_or(|it| it.kind.is_empty()) =>
                {
                    Err(WriteError::MissingApi(format!(
                        "the cluster has no {} ({}); install its CRDs, or take it out of the flow",
                        kind.kind, kind.api_version
                    )))
                }
                outcome => Ok(outcome?),
            }
        };
        self.counted(&kind.kind, write).await
    }

    pub fn api(&self, kind: &ApiResource, beside: &Id) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &beside.namespace, kind)
    }

    pub async fn counted<T, E: Into<WriteError>>(
        &self,
        kind: &str,
        write: impl Future<Output = Result<T, E>>,
    ) -> Result<T, WriteError> {
        let outcome = with_timeout(write).await;
        self.metrics.count_write(kind, outcome.is_ok());
        outcome
    }
}

pub async fn with_timeout<T, E: Into<WriteError>>(
    request: impl Future<Output = Result<T, E>>,
) -> Result<T, WriteError> {
    let late = |_| WriteError::Transient("the API server does not answer".to_owned());
    tokio::time::timeout(REQUEST_TIMEOUT, request).await.map_err(late)?.map_err(Into::into)
}

pub fn json_patch(operations: Value) -> Patch<Value> {
    Patch::Json(serde_json::from_value(operations).expect("the operations are written out in the source"))
}

fn name_of(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap_or_default().to_owned()
}
