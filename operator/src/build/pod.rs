//! A worker's pod template.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{
    api::core::v1::{
        Capabilities, ConfigMapVolumeSource, Container, ContainerPort, EmptyDirVolumeSource, EnvVar, EnvVarSource,
        HTTPGetAction, Lifecycle, LifecycleHandler, LocalObjectReference, ObjectFieldSelector, PodSchedulingGate,
        PodSecurityContext, PodSpec, PodTemplateSpec, Probe, ResourceFieldSelector, ResourceRequirements,
        SeccompProfile, SecretVolumeSource, SecurityContext, SleepAction, Volume, VolumeMount,
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta, util::intstr::IntOrString},
};
use serde_json::json;
use weir_crds::FLOW_LABEL;
use weir_engine::spec::{self, Workers};
use weir_engine::status::ADMIN_PORT;

use super::placement;
use crate::{
    names::{
        EVICTABLE_ANNOTATION, GATE, HANDOVER_ANNOTATION, Login, MANAGED_BY_LABEL, MANAGER, REVISION_LABEL, STATUS_PORT,
        TRIAL_LABEL, WORKER_INFO_ANNOTATION, WorkerInfo, digest,
    },
    settings::Settings,
    validate::ValidFlow,
};

/// A worker needs up to 45 s to finish the messages in progress.
const TERMINATION_GRACE_SECONDS: i64 = 50;
/// Time for a Service's endpoints to drop a pod before it stops listening.
const PRE_STOP_SECONDS: i64 = 3;
/// A login may keep a worker waiting.
const LOGIN_SECONDS: i64 = 60;

pub struct PodBuilder<'a> {
    pub flow: &'a str,
    pub valid: &'a ValidFlow,
    pub workers: &'a Workers,
    pub settings: &'a Settings,
    pub idle: bool,
}

pub struct Template {
    pub revision: String,
    pub pod: PodTemplateSpec,
}

impl PodBuilder<'_> {
    /// `count` is how many workers will run. It matters only to a rate limit.
    pub fn template(&self, count: u32) -> Template {
        let info = self.info(count);
        let metadata = self.metadata(&info, FLOW_LABEL);
        let mut spec = self.spec(&info, false);
        if self.valid.exclusive || self.valid.limited {
            spec.scheduling_gates = Some(vec![PodSchedulingGate { name: GATE.into() }]);
        }
        let revision = digest(&json!({"metadata": metadata, "spec": spec, "zones": self.workers.zone_spread}));
        spec.topology_spread_constraints = Some(placement::spread(self.workers, self.flow, &revision));
        Template { pod: with_revision(metadata, spec, &revision), revision }
    }

    /// A pod that mounts and compiles all that a worker of this revision would, and consumes nothing.
    /// It also logs in and looks for its queues if no worker has proven those, and no limit forbids the connection.
    pub fn trial(&self, revision: &str, route_is_proven: bool) -> PodTemplateSpec {
        let info = WorkerInfo { idle: true, hands_over: false, ..self.info(1) };
        let ping = !route_is_proven && !self.valid.limited;
        let mut spec = self.spec(&info, ping);
        if self.valid.limited {
            spec.containers[0].args.get_or_insert_default().push("--until-secrets-change".into());
        }
        self.lone_pod(&info, spec, revision)
    }

    /// A pod that waits for a worker's connections, logs in, looks for its queues and ends.
    pub fn login(&self, revision: &str, login: Login) -> PodTemplateSpec {
        let info = WorkerInfo { idle: true, hands_over: false, login: Some(login), ..self.info(1) };
        let mut spec = PodSpec {
            scheduling_gates: Some(vec![PodSchedulingGate { name: GATE.into() }]),
            restart_policy: Some("Never".into()),
            active_deadline_seconds: Some(LOGIN_SECONDS),
            ..self.spec(&info, false)
        };
        (spec.containers[0].readiness_probe, spec.containers[0].liveness_probe) = (None, None);
        self.lone_pod(&info, spec, revision)
    }

    fn lone_pod(&self, info: &WorkerInfo, mut spec: PodSpec, revision: &str) -> PodTemplateSpec {
        spec.topology_spread_constraints = Some(placement::spread(self.workers, self.flow, revision));
        with_revision(self.metadata(info, TRIAL_LABEL), spec, revision)
    }

    fn info(&self, count: u32) -> WorkerInfo {
        WorkerInfo {
            flow: self.flow.to_owned(),
            plan: self.valid.plan_name.clone(),
            copies: self.valid.copies.iter().map(|copy| copy.name.clone()).collect(),
            connections: self.valid.connections(),
            route: self.valid.route.clone(),
            exclusive: self.valid.exclusive,
            idle: self.idle,
            hands_over: self.valid.hands_over && !self.idle,
            rate_divisor: self.valid.rate_limited.then_some(count.max(1)),
            login: None,
        }
    }

    fn metadata(&self, info: &WorkerInfo, flow_label: &str) -> ObjectMeta {
        let mut labels = self.workers.pod_labels.clone();
        labels.entry("app.kubernetes.io/name".into()).or_insert("weir-worker".into());
        labels.extend([(MANAGED_BY_LABEL.into(), MANAGER.into()), (flow_label.into(), self.flow.into())]);
        let mut annotations = self.workers.pod_annotations.clone();
        annotations.entry(EVICTABLE_ANNOTATION.into()).or_insert("true".into());
        annotations.insert(WORKER_INFO_ANNOTATION.into(), json!(info).to_string());
        ObjectMeta { labels: Some(labels), annotations: Some(annotations), ..ObjectMeta::default() }
    }

    fn spec(&self, info: &WorkerInfo, ping: bool) -> PodSpec {
        let (volumes, mounts) = self.volumes();
        let pull_secrets = self.settings.worker_image_pull_secrets.iter().cloned();
        PodSpec {
            // Never left out: the API server would restore the last name from its alias `serviceAccount`.
            service_account_name: Some(self.workers.service_account_name.as_deref().unwrap_or("default").into()),
            automount_service_account_token: Some(false),
            enable_service_links: Some(false),
            termination_grace_period_seconds: Some(TERMINATION_GRACE_SECONDS),
            security_context: Some(PodSecurityContext {
                run_as_non_root: Some(true),
                seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
                ..PodSecurityContext::default()
            }),
            image_pull_secrets: Some(pull_secrets.map(|name| LocalObjectReference { name }).collect()),
            node_selector: Some(self.workers.node_selector.clone()),
            tolerations: Some(placement::tolerations(self.workers)),
            affinity: placement::affinity(self.workers),
            priority_class_name: self.workers.priority_class_name.clone(),
            containers: vec![self.container(info, ping, mounts)],
            volumes: Some(volumes),
            ..PodSpec::default()
        }
    }

    fn container(&self, info: &WorkerInfo, ping: bool, mounts: Vec<VolumeMount>) -> Container {
        let source_port = self.valid.port.filter(|_| !info.idle);
        let ports = [Some(port("status", STATUS_PORT)), source_port.map(|number| port("http", number))];
        let pre_stop =
            LifecycleHandler { sleep: Some(SleepAction { seconds: PRE_STOP_SECONDS }), ..LifecycleHandler::default() };
        let resources = self.workers.resources.as_ref().unwrap_or(&self.settings.worker_resources);
        Container {
            name: "worker".into(),
            image: Some(self.settings.worker_image.clone()),
            image_pull_policy: Some(self.settings.worker_image_pull_policy.clone()),
            command: Some(vec!["/usr/local/bin/weir-worker".into()]),
            args: Some(arguments(info, ping)),
            env: Some(self.environment(info)),
            ports: Some(ports.into_iter().flatten().collect()),
            readiness_probe: Some(probe("/readyz", 2)),
            liveness_probe: Some(probe("/healthz", 20)),
            lifecycle: source_port.map(|_| Lifecycle { pre_stop: Some(pre_stop), ..Lifecycle::default() }),
            resources: Some(ResourceRequirements {
                requests: quantities(&resources.requests),
                limits: quantities(&resources.limits),
                claims: None,
            }),
            termination_message_policy: Some("FallbackToLogsOnError".into()),
            security_context: Some(SecurityContext {
                allow_privilege_escalation: Some(false),
                read_only_root_filesystem: Some(true),
                capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
                ..SecurityContext::default()
            }),
            volume_mounts: Some(mounts),
            ..Container::default()
        }
    }

    fn environment(&self, info: &WorkerInfo) -> Vec<EnvVar> {
        let from = |name: &str, source| EnvVar { name: name.into(), value: None, value_from: Some(source) };
        let field = |field_path: String| EnvVarSource {
            field_ref: Some(ObjectFieldSelector { field_path, api_version: None }),
            ..EnvVarSource::default()
        };
        let memory = ResourceFieldSelector { resource: "limits.memory".into(), ..ResourceFieldSelector::default() };
        let proxy = self.workers.proxy.as_ref();
        let network = [
            ("WEIR_CA_SECRET", self.workers.tls.as_ref().map(|tls| tls.ca_secret_name.clone())),
            ("WEIR_PROXY", proxy.map(|proxy| proxy.url.clone())),
            ("WEIR_PROXY_SECRET", proxy.and_then(|proxy| proxy.secret_name.clone())),
            ("WEIR_NO_PROXY", proxy.map(|proxy| proxy.no_proxy.join(",")).filter(|hosts| !hosts.is_empty())),
        ];
        let network = network.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        let fixed = self.settings.worker_environment.clone().into_iter().chain(network);
        let mut variables =
            Vec::from_iter(fixed.map(|(name, value)| EnvVar { name, value: Some(value), value_from: None }));
        variables.push(from("WEIR_WORKER_NAME", field("metadata.name".into())));
        variables
            .push(from("WEIR_MEMORY", EnvVarSource { resource_field_ref: Some(memory), ..EnvVarSource::default() }));
        if info.hands_over {
            variables.push(from("WEIR_HANDOVER", field(format!("metadata.annotations['{HANDOVER_ANNOTATION}']"))));
        }
        variables
    }

    fn volumes(&self) -> (Vec<Volume>, Vec<VolumeMount>) {
        let config_map = |name: &str| Volume {
            config_map: Some(ConfigMapVolumeSource { name: name.into(), ..ConfigMapVolumeSource::default() }),
            ..Volume::default()
        };
        let secret = |name: &str| Volume {
            secret: Some(SecretVolumeSource { secret_name: Some(name.into()), ..SecretVolumeSource::default() }),
            ..Volume::default()
        };
        let empty_dir = Volume { empty_dir: Some(EmptyDirVolumeSource::default()), ..Volume::default() };
        let own = [
            ("plan".to_owned(), "/etc/weir/plan".to_owned(), config_map(&self.valid.plan_name)),
            ("state".to_owned(), "/var/run/weir".to_owned(), empty_dir),
        ];
        let secret_names = BTreeSet::from_iter(self.valid.secrets.iter().chain(self.workers.secret_names()));
        let secrets = (secret_names.into_iter().enumerate())
            .map(|(index, name)| (format!("secret-{index}"), format!("/etc/weir/secrets/{name}"), secret(name)));
        let config_maps = self.valid.copies.iter().enumerate().map(|(index, copy)| {
            (format!("config-map-{index}"), format!("/etc/weir/config-maps/{}", copy.source), config_map(&copy.name))
        });
        let with_mount = |(name, mount_path, volume): (String, String, Volume)| {
            let read_only = Some(volume.empty_dir.is_none());
            (
                Volume { name: name.clone(), ..volume },
                VolumeMount { name, mount_path, read_only, ..VolumeMount::default() },
            )
        };
        own.into_iter().chain(secrets).chain(config_maps).map(with_mount).unzip()
    }
}

fn with_revision(mut metadata: ObjectMeta, spec: PodSpec, revision: &str) -> PodTemplateSpec {
    metadata.labels.get_or_insert_default().insert(REVISION_LABEL.into(), revision.into());
    PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) }
}

fn arguments(info: &WorkerInfo, ping: bool) -> Vec<String> {
    let mut arguments = vec![
        "--plan=/etc/weir/plan/plan.json".to_owned(),
        "--secrets=/etc/weir/secrets".to_owned(),
        "--config-maps=/etc/weir/config-maps".to_owned(),
        "--state=/var/run/weir".to_owned(),
        format!("--listen=0.0.0.0:{STATUS_PORT}"),
        format!("--admin=127.0.0.1:{ADMIN_PORT}"),
    ];
    arguments.extend(info.rate_divisor.map(|count| format!("--workers={count}")));
    arguments.extend(info.idle.then(|| "--idle".to_owned()));
    arguments.extend(info.hands_over.then(|| "--handover-file=/dev/termination-log".to_owned()));
    arguments.extend(ping.then(|| "--ping".to_owned()));
    arguments.extend(info.login.map(|_| "--only-ping".to_owned()));
    arguments
}

fn port(name: &str, number: u16) -> ContainerPort {
    ContainerPort {
        name: Some(name.into()),
        container_port: number.into(),
        protocol: Some("TCP".into()),
        ..ContainerPort::default()
    }
}

fn probe(path: &str, period_seconds: i32) -> Probe {
    let port = IntOrString::String("status".into());
    Probe {
        http_get: Some(HTTPGetAction { path: Some(path.into()), port, ..HTTPGetAction::default() }),
        period_seconds: Some(period_seconds),
        timeout_seconds: Some(10),
        ..Probe::default()
    }
}

fn quantities(amounts: &BTreeMap<String, spec::Quantity>) -> Option<BTreeMap<String, Quantity>> {
    let quantity = |amount: &spec::Quantity| match amount {
        spec::Quantity::Whole(number) => Quantity(number.to_string()),
        spec::Quantity::Text(text) => Quantity(text.clone()),
    };
    (!amounts.is_empty()).then(|| amounts.iter().map(|(name, amount)| (name.clone(), quantity(amount))).collect())
}
