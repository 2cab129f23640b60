use weir_engine::status::{Poll, PollStatus, StepError, WorkerStatus};

use super::*;
use crate::{
    allocate::Grant,
    fetch::{Pod, workers::Report},
    validate::ValidFlow,
};

fn answer(status: PollStatus, error: Option<&str>) -> WorkerStatus {
    let poll = Poll { status, since: Timestamp::UNIX_EPOCH, error: error.map(str::to_owned) };
    WorkerStatus { ready: status == PollStatus::Successful, poll, ..WorkerStatus::default() }
}

fn consuming() -> Report {
    Report::Answered(Box::new(answer(PollStatus::Successful, None)))
}

fn failed(error: &str) -> Report {
    Report::Answered(Box::new(answer(PollStatus::Failed, Some(error))))
}

/// The status of a flow that should have two workers of the revision "new".
fn fold(previous: &FlowStatus, reports: &[(&str, Report)], second: i64) -> Option<FlowStatus> {
    let pod = |(index, (revision, report)): (usize, &(&str, Report))| Pod {
        name: format!("w{index}"),
        node: "n".into(),
        revision: (*revision).into(),
        started: *report == consuming(),
        ..Pod::default()
    };
    let pods = Vec::from_iter(reports.iter().enumerate().map(pod));
    let workers =
        pods.iter().zip(reports).map(|(pod, (_, report))| Worker { pod, report: Some(report), start_error: None });
    let status_builder = StatusBuilder {
        generation: 1,
        previous,
        validated: &Ok(ValidFlow::default()),
        suspended: false,
        callers: None,
        nodes: 2,
        wanted: 2,
        asks_for_several: false,
        grant: &Grant { workers: 2, spare: true, plan_fits: true, limited_by: None },
        limit: 0,
        revision: "new",
        workers: workers.collect(),
        overdue: false,
        write_error: None,
        deployment_error: None,
    };
    status_builder.status(Timestamp::from_second(second).unwrap())
}

/// As `kubectl get` prints it.
fn line(previous: &FlowStatus, reports: &[(&str, Report)]) -> String {
    let FlowStatus { conditions, poll, summary, .. } = fold(previous, reports, 0).unwrap();
    let poll = poll.map_or("-".to_owned(), |poll| format!("{:?}", poll.status));
    format!("{} {poll} {} {}", conditions[0].status, summary.workers, summary.message).trim_end().to_owned()
}

#[test]
fn the_worst_report_decides() {
    let first = |reports: &[(&str, Report)]| line(&FlowStatus::default(), reports);
    assert_eq!(first(&[("new", consuming()), ("new", consuming())]), "True Successful 2/2");
    assert_eq!(first(&[("new", consuming()), ("new", failed("no queue"))]), "False Failed 2/2 no queue");
    assert_eq!(first(&[("new", Report::Silent)]), "Unknown - 0/2 worker w0 on node n does not answer");
}

#[test]
fn earlier_workers_consume_but_do_not_make_the_flow_ready() {
    let reports = [("old", consuming()), ("old", consuming()), ("new", failed("no queue"))];
    assert_eq!(
        line(&FlowStatus::default(), &reports),
        "False Successful 2/2 no queue; the last good workers keep running"
    );
}

#[test]
fn a_flow_becomes_ready_with_all_its_workers_and_stays_so_while_one_is_replaced() {
    let one = [("new", consuming())];
    assert_eq!(line(&FlowStatus::default(), &one), "False Successful 1/2 the workers are starting");
    let ready = fold(&FlowStatus::default(), &[("new", consuming()), ("new", consuming())], 0).unwrap();
    assert_eq!(line(&ready, &one), "True Successful 1/2");
}

#[test]
fn a_step_that_fails_on_every_worker_shows_once() {
    let error = StepError { step: "erp".into(), message: "HTTP 500".into(), since: Timestamp::UNIX_EPOCH };
    let failing =
        Report::Answered(Box::new(WorkerStatus { errors: vec![error], ..answer(PollStatus::Successful, None) }));
    let status = fold(&FlowStatus::default(), &[("new", failing.clone()), ("new", failing)], 0).unwrap();
    assert_eq!((status.errors.len(), status.summary.message.as_str()), (1, "step erp: HTTP 500"));
    assert!(holds(&status.conditions, "Degraded"));
}

#[test]
fn one_bad_message_is_shown_but_degrades_nothing() {
    let error = StepError { step: "erp".into(), message: "HTTP 422".into(), since: Timestamp::UNIX_EPOCH };
    let status =
        WorkerStatus { errors: vec![error], isolated: vec!["erp".into()], ..answer(PollStatus::Successful, None) };
    let reports = [("new", Report::Answered(Box::new(status))), ("new", consuming())];
    let status = fold(&FlowStatus::default(), &reports, 0).unwrap();
    assert_eq!(status.summary.message, "step erp: HTTP 422");
    assert!(!holds(&status.conditions, "Degraded"));
}

#[test]
fn time_alone_changes_nothing_and_nothing_is_said_before_the_workers_have_answered() {
    let reports = [("new", consuming()), ("new", failed("no queue"))];
    let before = fold(&FlowStatus::default(), &reports, 0).unwrap();
    assert_eq!(fold(&before, &reports, 1000).as_ref(), Some(&before));
    assert_eq!(fold(&before, &[("new", Report::Awaited)], 1000), None);
}
