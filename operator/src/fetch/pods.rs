//! Workers' pods, and why one does not run.

use std::net::IpAddr;

use k8s_openapi::api::core::v1;
use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject},
};
use serde_json::Value;
use weir_engine::handover::Handover;

use super::{Cache, Id, Row, Table, condition, items, number, text};
use crate::names::{
    DELETION_COST_ANNOTATION, GATE, HANDOVER_ANNOTATION, REVISION_LABEL, TRIAL_LABEL, WORKER_INFO_ANNOTATION,
    WorkerInfo,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    /// In seconds since 1970.
    pub created: i64,
    pub revision: String,
    pub info: WorkerInfo,
    pub trial: bool,
    pub node: String,
    /// Known while its container runs.
    pub address: Option<IpAddr>,
    pub restarts: u32,
    pub gated: bool,
    /// The operator has decided to lift the gate. It counts from then on, though the watch has yet to show it.
    pub admitted: bool,
    /// Its readiness probe passes, which it does once the worker has consumed.
    pub started: bool,
    pub terminating: bool,
    pub finished: bool,
    /// It is a login, and has passed.
    pub succeeded: bool,
    /// It has a low deletion cost, so a scale-down removes it first.
    pub demoted: bool,
    pub start_error: Option<String>,
    /// The timer's state for the next pod. Unknown while its container runs.
    pub handover: Option<Handover>,
}

impl Pod {
    /// Whether it counts against connection limits: it may be connected now, or connect at any moment.
    pub fn holds_connections(&self) -> bool {
        (!self.trial || self.info.login.is_some()) && !self.finished && (!self.gated || self.admitted)
    }

    /// Whether it is a worker that is neither stopping nor finished.
    pub fn is_live(&self) -> bool {
        !self.trial && !self.finished && !self.terminating
    }
}

impl Row for Pod {
    fn resource() -> ApiResource {
        ApiResource::erase::<v1::Pod>(&())
    }

    fn table(cache: &mut Cache) -> &mut Table<Self> {
        &mut cache.pods
    }

    fn read(pod: &DynamicObject) -> Option<(String, Self)> {
        let info: WorkerInfo = serde_json::from_str(pod.annotations().get(WORKER_INFO_ANNOTATION)?).ok()?;
        let (spec, status) = (&pod.data["spec"], &pod.data["status"]);
        let container = items(&status["containerStatuses"]).find(|it| it["name"] == "worker").unwrap_or(&Value::Null);
        // A login is over when its container is. The pod's phase follows seconds later, or never beside a sidecar.
        let login_end = container["state"].get("terminated").filter(|_| info.login.is_some());
        let row = Self {
            name: pod.name_any(),
            uid: pod.uid()?,
            created: pod.creation_timestamp().map(|time| time.0.as_second()).unwrap_or_default(),
            revision: pod.labels().get(REVISION_LABEL).cloned().unwrap_or_default(),
            trial: pod.labels().contains_key(TRIAL_LABEL),
            node: text(&spec["nodeName"]),
            address: text(&status["podIP"]).parse().ok().filter(|_| container["state"]["running"].is_object()),
            restarts: number(&container["restartCount"]),
            gated: items(&spec["schedulingGates"]).any(|gate| gate["name"] == GATE),
            admitted: false,
            started: condition(pod, "Ready")["status"] == "True",
            terminating: pod.metadata.deletion_timestamp.is_some(),
            finished: login_end.is_some() || status["phase"] == "Succeeded" || status["phase"] == "Failed",
            succeeded: login_end.is_some_and(|end| end["exitCode"] == 0),
            demoted: pod.annotations().contains_key(DELETION_COST_ANNOTATION),
            start_error: start_error(condition(pod, "PodScheduled"), container),
            handover: handover(pod, &info, container),
            info,
        };
        Some((row.info.flow.clone(), row))
    }

    fn inherit(&mut self, previous: &Self) {
        self.admitted = previous.admitted && previous.uid == self.uid;
    }

    fn on_event(&self, flow: &Id, cache: &mut Cache) {
        if !(self.gated || self.trial || self.info.idle) {
            let has_timer =
                cache.flows.get(flow).is_some_and(|it| it.spec.as_ref().is_ok_and(|spec| spec.from.keeps_state()));
            match self.handover.clone().filter(|_| has_timer) {
                Some(handover) => cache.handovers.insert(flow.clone(), handover),
                None => cache.handovers.remove(flow),
            };
        }
    }

    /// Other flows wait for connections to come free.
    fn affects_others(&self, previous: &Self) -> bool {
        previous.holds_connections() && !self.holds_connections()
    }
}

fn handover(pod: &DynamicObject, info: &WorkerInfo, container: &Value) -> Option<Handover> {
    let end = container["state"].get("terminated").unwrap_or(&container["lastState"]["terminated"]);
    if container["state"]["running"].is_object() || end["reason"] == "ContainerStatusUnknown" {
        return None;
    }
    if !info.hands_over {
        return end["finishedAt"].as_str()?.parse().ok().map(Handover::at);
    }
    // A worker that never got as far as its timer passes on what it was given.
    Handover::parse(&text(&end["message"])).or_else(|| Handover::parse(pod.annotations().get(HANDOVER_ANNOTATION)?))
}

/// Why the pod does not run. The text stays the same while the kubelet alternates between trying and backing off.
fn start_error(scheduled: &Value, container: &Value) -> Option<String> {
    if scheduled["reason"] == "Unschedulable" {
        let message = text(&scheduled["message"]);
        return Some(format!("no node can take it: {}", message.split(". ").next()?));
    }
    let state = &container["state"];
    match state["waiting"]["reason"].as_str() {
        Some("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName") => {
            Some(format!("the image {} cannot be pulled", text(&container["image"])))
        }
        Some("CreateContainerConfigError" | "CreateContainerError") => Some(text(&state["waiting"]["message"])),
        Some("CrashLoopBackOff" | "RunContainerError") => crash(&container["lastState"]["terminated"]),
        _ => state.get("terminated").and_then(crash),
    }
}

fn crash(end: &Value) -> Option<String> {
    // Of the log's tail, only the worker's own `Error:` line is known to hold no message content or credential.
    let error_line = end["message"].as_str().and_then(|log| log.lines().find_map(|line| line.strip_prefix("Error: ")));
    match error_line {
        _ if end["reason"] == "OOMKilled" => {
            Some("it ran out of memory; raise workers.resources.limits.memory".to_owned())
        }
        _ if end["exitCode"] == 0 => None,
        Some(cause) => Some(cause.to_owned()),
        None => Some(format!("it exits with code {}", end["exitCode"])),
    }
}

/// A Secret or ConfigMap that a pod waits for. Only an Event tells which. Indexed by the pod's name.
#[derive(Debug, PartialEq)]
pub struct MountFailure {
    pub cause: String,
    pub last_seen: String,
}

impl Row for MountFailure {
    const LABELS: &str = "";
    const FIELDS: &str = "reason=FailedMount,involvedObject.kind=Pod";

    fn resource() -> ApiResource {
        ApiResource::erase::<v1::Event>(&())
    }

    fn table(cache: &mut Cache) -> &mut Table<Self> {
        &mut cache.mount_failures
    }

    fn read(event: &DynamicObject) -> Option<(String, Self)> {
        let (_, missing) = event.data["message"].as_str()?.strip_suffix("\" not found")?.rsplit_once(": ")?;
        let cause = match missing.split_once(" \"")? {
            ("secret", name) => format!("Secret {name} does not exist"),
            ("configmap", name) => format!("ConfigMap {name} does not exist"),
            _ => return None,
        };
        let row = Self { cause, last_seen: text(&event.data["lastTimestamp"]) };
        Some((text(&event.data["involvedObject"]["name"]), row))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The second from which the next timer goes on, after a pod that was given second 1.
    fn goes_on_from(hands_over: bool, container: Value) -> Option<i64> {
        let pod = json!({"metadata": {"annotations": {HANDOVER_ANNOTATION: at(1)}}});
        let info = WorkerInfo { hands_over, ..WorkerInfo::default() };
        Some(handover(&serde_json::from_value(pod).unwrap(), &info, &container)?.ticked_until.as_second())
    }

    fn at(second: i64) -> String {
        Handover::at(jiff::Timestamp::from_second(second).unwrap()).text()
    }

    #[test]
    fn a_timer_goes_on_from_the_termination_message_of_a_worker_that_has_ended() {
        let end = json!({"terminated": {"message": at(2)}});
        assert_eq!(goes_on_from(true, json!({"state": end})), Some(2));
        assert_eq!(goes_on_from(true, json!({"state": {"waiting": {}}, "lastState": end})), Some(2));
        assert_eq!(goes_on_from(true, json!({"state": {"running": {}}, "lastState": end})), None);
        assert_eq!(goes_on_from(true, json!({"state": {"terminated": {"reason": "ContainerStatusUnknown"}}})), None);
    }

    #[test]
    fn a_worker_that_never_started_passes_on_what_it_was_given() {
        assert_eq!(goes_on_from(true, Value::Null), Some(1));
        assert_eq!(goes_on_from(true, json!({"state": {"terminated": {"message": "Error: no script"}}})), Some(1));
    }

    #[test]
    fn a_worker_that_leaves_no_handover_is_followed_from_its_end() {
        let end = json!({"terminated": {"finishedAt": "1970-01-01T00:00:03Z"}});
        assert_eq!(goes_on_from(false, json!({"state": end})), Some(3));
    }
}
