use clap::Parser;
use weir_engine::{plan::ConnectionUse, spec::Workers};

use super::*;
use crate::{
    fetch::CachedResource,
    names::{Login, WorkerInfo},
    settings::Settings,
    validate::ValidFlow,
};

/// A flow whose plan has just changed, with the Deployment and the one worker of the old plan.
struct Change {
    valid: ValidFlow,
    grant: Grant,
    deployment: Deployment,
    pods: Vec<Pod>,
    is_valid: bool,
    is_refused: bool,
    trial_passed: bool,
    says_ready: bool,
    limit: Option<u32>,
    now: i64,
}

impl Change {
    fn new() -> Self {
        let uses = [("main".into(), ConnectionUse { consuming: true, producing: false })].into();
        let info = WorkerInfo { plan: "f-plan-old".into(), ..WorkerInfo::default() };
        let worker = Pod { name: "w".into(), revision: "old".into(), started: true, ..Pod::default() };
        Self {
            valid: ValidFlow { plan_name: "f-plan-new".into(), uses, ..ValidFlow::default() },
            grant: Grant { workers: 1, spare: false, plan_fits: true, limited_by: None },
            pods: vec![Pod { info: info.clone(), ..worker }],
            deployment: Deployment { generation: 1, replicas: 1, settled: true, info, ..Deployment::default() },
            is_valid: true,
            is_refused: false,
            trial_passed: false,
            says_ready: false,
            limit: None,
            now: 0,
        }
    }

    /// The writes, in a few words each.
    fn writes(mut self) -> Vec<String> {
        let settings = Settings::parse_from(["", "--worker-image=weir", "--lease-namespace=n", "--identity=i"]);
        let (id, workers) = (Id::new("n", "f"), Workers::default());
        let builder = PodBuilder { flow: "f", valid: &self.valid, workers: &workers, settings: &settings, idle: false };
        let template = builder.template(self.grant.workers);
        if self.trial_passed {
            let name = format!("f-trial-{}", template.revision);
            self.pods.push(Pod { name, trial: true, started: true, ..Pod::default() });
        }
        let mut cache = Cache::default();
        if let Some(limit) = self.limit {
            let spec = json!({"type": "RabbitMQ", "url": "amqp://localhost", "connections": {"limit": limit}});
            let object = serde_json::from_value(json!({"metadata": {"name": "main"}, "spec": spec})).unwrap();
            cache.brokers.put((id.sibling("main"), "main".into()), CachedResource::from_object(&object));
        }
        for pod in &mut self.pods {
            if pod.info.login.is_some() {
                pod.revision.clone_from(&template.revision);
            }
            cache.pods.put((id.clone(), pod.name.clone()), pod.clone());
        }
        cache.deployments.put((id.clone(), "f".into()), self.deployment);
        for plan in ["f-plan-older", "f-plan-old", "f-plan-new"] {
            cache.plans.put((id.clone(), plan.into()), PlanConfigMap { owner: "uid".into() });
        }
        let reconciler = Reconciler {
            cache: &cache,
            id: &id,
            uid: "uid",
            now: Timestamp::from_second(self.now).unwrap(),
            pods: &Vec::from_iter(&self.pods),
            grant: &self.grant,
            target: self.is_valid.then_some((&builder, &template)),
            is_refused: self.is_refused,
            is_worker_node: &|node| node != "cordoned",
            says_ready: &|_| self.says_ready,
        };
        let words = |write: Write| match write {
            Write::Apply { kind, .. } => format!("apply {}", kind.kind),
            Write::Copy { copy, .. } => format!("copy {}", copy.source),
            Write::Deploy { object, .. } => {
                let spec = &object["spec"];
                format!("deploy {} surge {}", spec["replicas"], spec["strategy"]["rollingUpdate"]["maxSurge"])
            }
            Write::Scale { replicas } => format!("scale {replicas}"),
            Write::Admit { pod, .. } => format!("admit {pod}"),
            Write::Demote { pod } => format!("demote {pod}"),
            Write::Delete { name, .. } => format!("delete {name}"),
        };
        reconciler.admissions().into_iter().chain(reconciler.writes()).map(words).collect()
    }
}

#[test]
fn with_a_spare_worker_a_change_rolls_out_at_once_and_only_unused_plans_go() {
    let mut change = Change::new();
    change.grant.spare = true;
    assert_eq!(change.writes(), ["deploy 1 surge 1", "delete f-plan-older"]);
}

#[test]
fn without_one_it_must_pass_a_trial_first() {
    assert_eq!(Change::new().writes(), ["apply Pod", "delete f-plan-older"]);
    assert_eq!(Change { trial_passed: true, ..Change::new() }.writes()[0], "deploy 1 surge 0");
}

#[test]
fn a_worker_that_consumes_is_kept_even_before_its_first_probe() {
    let mut change = Change { says_ready: true, ..Change::new() };
    change.pods[0].started = false;
    assert_eq!(change.writes(), Change::new().writes());
}

#[test]
fn a_worker_that_never_started_is_not_worth_a_trial() {
    let mut change = Change::new();
    change.pods[0].started = false;
    assert_eq!(change.writes()[0], "deploy 1 surge 0");
}

#[test]
fn an_invalid_flow_is_left_alone_but_can_be_stopped() {
    assert!(Change { is_valid: false, ..Change::new() }.writes().is_empty());
    let mut suspended = Change { is_valid: false, ..Change::new() };
    suspended.grant.workers = 0;
    assert_eq!(suspended.writes(), ["scale 0"]);
}

#[test]
fn a_change_that_does_not_fit_the_limit_is_not_rolled_out() {
    let mut change = Change::new();
    change.grant.plan_fits = false;
    assert_eq!(change.writes(), ["delete f-plan-older"]);
}

#[test]
fn workers_are_added_only_after_one_with_the_whole_rate_or_the_whole_order_is_gone() {
    for info in [
        WorkerInfo { rate_divisor: Some(1), ..WorkerInfo::default() },
        WorkerInfo { exclusive: true, ..WorkerInfo::default() },
    ] {
        let mut change = Change { trial_passed: true, ..Change::new() };
        (change.grant.workers, change.pods[0].info) = (3, info);
        assert_eq!(change.writes()[0], "deploy 1 surge 0");
    }
}

#[test]
fn the_worker_on_a_cordoned_node_is_the_one_to_go() {
    for (demoted, write) in [(false, "demote x"), (true, "scale 1")] {
        let mut change = Change { is_valid: false, ..Change::new() };
        change.deployment.replicas = 2;
        change.pods.push(Pod { name: "x".into(), node: "cordoned".into(), demoted, ..change.pods[0].clone() });
        assert_eq!(change.writes(), [write]);
    }
}

#[test]
fn a_copy_is_made_before_the_deployment_that_mounts_it_and_kept_while_a_pod_does() {
    let mut change = Change::new();
    change.grant.spare = true;
    change.valid.copies = vec![ConfigMapCopy { source: "scripts".into(), keys: Vec::new(), name: "f-copy-new".into() }];
    change.pods[0].info.copies = vec!["f-plan-older".into()];
    assert_eq!(change.writes(), ["copy scripts", "deploy 1 surge 1"]);
}

/// The writes for a change of route on a broker with this limit, `now` seconds after its login was created.
fn with_login(limit: u32, now: i64, edit: impl FnOnce(&mut Pod, &mut Pod)) -> Vec<String> {
    let mut change = Change { trial_passed: true, limit: Some(limit), now, ..Change::new() };
    (change.valid.limited, change.valid.route) = (true, "new".into());
    (change.deployment.gates, change.deployment.settled) = (true, false);
    change.pods[0].info.connections = change.valid.connections();
    let info = WorkerInfo { login: Some(Login { attempt: 1, trial_restarts: 0 }), ..change.pods[0].info.clone() };
    let mut login = Pod { name: "login".into(), trial: true, gated: true, info, ..Pod::default() };
    edit(&mut change.pods[0], &mut login);
    change.pods.push(login);
    change.writes()
}

fn replace(worker: &mut Pod) {
    (worker.gated, worker.started) = (true, false);
}

fn end(login: &mut Pod, succeeded: bool) {
    (login.gated, login.finished, login.succeeded) = (false, true, succeeded);
}

#[test]
fn a_login_takes_a_free_connection_or_else_a_workers() {
    assert_eq!(with_login(2, 0, |_, _| {}), ["admit login"]);
    assert_eq!(with_login(1, 0, |_, _| {}), ["delete w"]);
    assert!(with_login(1, 0, |worker, _| worker.terminating = true).is_empty());
    assert_eq!(with_login(1, 0, |worker, _| replace(worker)), ["admit login"]);
}

#[test]
fn the_last_good_plan_runs_again_unless_the_login_passes() {
    let after = |succeeded| {
        with_login(1, 0, |worker, login| {
            replace(worker);
            end(login, succeeded);
        })
    };
    assert_eq!(after(false), ["admit w"]);
    assert_eq!(after(true), ["deploy 1 surge 0"]);
    assert_eq!(with_login(1, 1000, |worker, _| replace(worker)), ["admit w", "delete login"]);
}

#[test]
fn a_failed_login_is_tried_again_after_a_wait() {
    assert!(with_login(1, 59, |_, login| end(login, false)).is_empty());
    assert_eq!(with_login(1, 60, |_, login| end(login, false)), ["apply Pod"]);
}
