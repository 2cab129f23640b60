//! The run loop and the circuit breaker, with a source that only records what it is told.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU16, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{Router, http::StatusCode, routing::post};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::mpsc, time::timeout};
use tokio_util::sync::CancellationToken;
use weir_engine::{
    failure::Failure,
    message::{FailureRecord, Message, Progress},
    plan::Plan,
    spec::Fate,
    status::PollStatus,
};
use weir_worker::{
    Flow, Secrets, Settings,
    run::{Command, Delivery, History, Reason, Receipt, dispatch},
    runtime::{self, Limits},
};

const PATIENCE: Duration = Duration::from_secs(60);

/// How a message left the worker.
#[derive(Debug, PartialEq)]
enum End {
    Finished,
    Deferred(Progress),
    GivenUp {
        attempts: u32,
    },
    /// Unsettled, so its source delivers it again.
    Dropped,
}

/// A message's body, and its end.
type Ended = (&'static str, End);

struct Recorder {
    body: &'static str,
    /// Whether the source takes copies, for retries and as dead letters.
    takes_copies: Arc<AtomicBool>,
    lost: CancellationToken,
    end: End,
    ends: mpsc::UnboundedSender<Ended>,
}

impl Recorder {
    fn copy(&mut self, end: End) -> Result<(), Failure> {
        self.end = self.takes_copies.load(Relaxed).then_some(end).ok_or_else(|| Failure::outage("it is full"))?;
        Ok(())
    }
}

impl Receipt for Recorder {
    fn lost(&self) -> &CancellationToken {
        &self.lost
    }

    async fn finish(&mut self) -> Result<(), Failure> {
        self.end = End::Finished;
        Ok(())
    }

    async fn defer(&mut self, _: &Message, progress: &Progress) -> Result<bool, Failure> {
        self.copy(End::Deferred(progress.clone())).map(|()| true)
    }

    async fn give_up(&mut self, _: &Message, record: &FailureRecord, _: Fate) -> Result<(), Failure> {
        self.copy(End::GivenUp { attempts: record.attempts })
    }

    fn source(&self) -> &str {
        "test"
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let _ = self.ends.send((self.body, std::mem::replace(&mut self.end, End::Dropped)));
    }
}

struct Rig {
    flow: Arc<Flow>,
    takes_copies: Arc<AtomicBool>,
    lost: CancellationToken,
    ends: (mpsc::UnboundedSender<Ended>, mpsc::UnboundedReceiver<Ended>),
}

impl Rig {
    /// Retries are an hour apart, so nothing happens by itself.
    fn new(mut spec: Value) -> Self {
        spec["from"] = json!({"timer": {"interval": "1h"}});
        spec["retryPolicy"] = "slow".into();
        let policy =
            json!({"maxRetries": 1, "backoff": {"initial": "1h"}, "outage": {"after": 2, "maxProbeInterval": "1h"}});
        let find_policy = |_: &str| serde_json::from_value(policy.clone()).ok();
        let plan =
            Plan::resolve("shop", "orders", &serde_json::from_value(spec).unwrap(), find_policy, |_| None).unwrap();
        let settings = Settings {
            worker: "test".to_owned(),
            workers: 1,
            state: env!("CARGO_TARGET_TMPDIR").into(),
            local: false,
            idle: true,
            secrets: Secrets::new(|_, _| None),
            succession: Default::default(),
        };
        let flow = Flow::new(plan, settings).unwrap();
        flow.health.source(weir_worker::health::SourceState::Consuming);
        Self {
            flow,
            takes_copies: Arc::new(true.into()),
            lost: CancellationToken::new(),
            ends: mpsc::unbounded_channel(),
        }
    }

    fn deliver(&self, body: &'static str, progress: Progress) {
        let (takes_copies, lost, ends) = (self.takes_copies.clone(), self.lost.clone(), self.ends.0.clone());
        let receipt = Recorder { body, takes_copies, lost, end: End::Dropped, ends };
        let mut message = Message::new(body);
        message.set_header("JMSMessageID", body).unwrap();
        dispatch(&self.flow, Delivery { message, progress, fate: None, history: History::New, receipt });
    }

    async fn next_end(&mut self) -> Ended {
        timeout(PATIENCE, self.ends.1.recv()).await.unwrap().unwrap()
    }

    async fn run(&mut self, body: &'static str, progress: Progress) -> End {
        self.deliver(body, progress);
        self.next_end().await.1
    }

    async fn deferred(&mut self, body: &'static str) -> Progress {
        match self.run(body, Progress::default()).await {
            End::Deferred(progress) => progress,
            end => panic!("{body} ended as {end:?}"),
        }
    }

    /// The key of a message that is held for this reason, once there is one.
    async fn held(&self, reason: Reason) -> u64 {
        let look = async {
            loop {
                if let Some(held) = self.flow.runner.held.messages().iter().find(|held| held.reason == reason) {
                    return held.key;
                }
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        timeout(PATIENCE, look).await.unwrap()
    }

    fn state(&self) -> (PollStatus, Option<String>) {
        let status = self.flow.health.status();
        (status.poll.status, status.degraded.map(|degraded| degraded.reason))
    }
}

fn within_runtime(test: impl Future<Output = ()>) {
    runtime::block_on(Limits { memory: 512 << 20, compute_timeout: PATIENCE }, test);
}

fn failing() -> Value {
    json!([{"when": "body is startingwith('bad')", "fail": {}}])
}

/// A back end's URL, and the status that it answers with.
async fn back_end() -> (String, Arc<AtomicU16>) {
    let (listener, status) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicU16::new(503)));
    let (url, own) = (format!("http://{}", listener.local_addr().unwrap()), status.clone());
    let answer = move || std::future::ready(StatusCode::from_u16(own.load(Relaxed)).unwrap());
    tokio::spawn(async { axum::serve(listener, Router::new().route("/", post(answer))).await });
    (url, status)
}

#[test]
fn a_message_is_finished_or_retried_until_no_attempt_is_left() {
    within_runtime(async {
        let mut rig = Rig::new(json!({"steps": failing()}));
        assert_eq!(rig.run("good", Progress::default()).await, End::Finished);
        let progress = rig.deferred("bad").await;
        assert_eq!((progress.attempts, progress.step.as_str()), (1, "steps[0]"));
        assert_eq!(rig.run("bad", progress.clone()).await, End::Deferred(progress.clone()), "it came early");
        assert_eq!(rig.run("bad", Progress { due: None, ..progress }).await, End::GivenUp { attempts: 2 });
    });
}

#[test]
fn a_message_whose_copy_is_refused_is_held_and_never_settled() {
    within_runtime(async {
        let mut rig = Rig::new(json!({"steps": failing()}));
        rig.takes_copies.store(false, Relaxed);
        rig.deliver("bad", Progress { attempts: 1, ..Progress::default() });
        rig.held(Reason::Unsettled).await;
        assert_eq!(rig.state().1.as_deref(), Some("DeadLetterUnavailable"));
        rig.takes_copies.store(true, Relaxed);
        assert_eq!(rig.next_end().await.1, End::GivenUp { attempts: 2 });

        rig.takes_copies.store(false, Relaxed);
        rig.deliver("bad too", Progress::default());
        rig.held(Reason::Retry).await;
        rig.lost.cancel();
        assert_eq!(rig.next_end().await.1, End::Dropped);
    });
}

#[test]
fn a_group_waits_behind_its_failed_message_until_that_is_skipped() {
    within_runtime(async {
        let mut rig = Rig::new(json!({"steps": failing(), "ordering": "Group", "orderingKey": "body | last"}));
        ["bad 1", "good 1", "good 2"].into_iter().for_each(|body| rig.deliver(body, Progress::default()));
        assert_eq!(rig.next_end().await, ("good 2", End::Finished));
        let skipped = rig.flow.runner.held.order(rig.held(Reason::Retry).await, Command::Skip).unwrap();
        assert!(skipped.await.unwrap().is_ok());
        assert_eq!(rig.next_end().await, ("bad 1", End::GivenUp { attempts: 1 }));
        assert_eq!(rig.next_end().await, ("good 1", End::Finished));
    });
}

#[test]
fn a_flow_is_paused_until_a_message_gets_past_its_target_and_degraded_after_that() {
    within_runtime(async {
        let (url, _) = back_end().await;
        let mut rig = Rig::new(json!({"steps": [{"when": "body != 'other'", "http": {"url": url}}]}));
        assert_eq!((rig.deferred("first").await.attempts, rig.state()), (1, (PollStatus::Successful, None)));
        for body in ["second", "third"] {
            let progress = rig.deferred(body).await;
            assert_eq!((progress.attempts, format!("http://{}", progress.waits_for)), (0, url.clone()));
        }
        assert_eq!(rig.state(), (PollStatus::Paused, None));
        assert_eq!(rig.run("other", Progress::default()).await, End::Finished);
        assert_eq!(rig.state(), (PollStatus::Successful, Some("TargetDown".to_owned())));
    });
}

#[test]
fn a_held_message_goes_on_as_soon_as_its_target_has_answered_another() {
    within_runtime(async {
        let (url, status) = back_end().await;
        let mut rig = Rig::new(json!({"steps": [{"http": {"url": url}}], "ordering": "Group"}));
        status.store(504, Relaxed);
        rig.deliver("first", Progress::default());
        rig.held(Reason::Outage).await;
        status.store(200, Relaxed);
        rig.deliver("second", Progress::default());
        assert_eq!([rig.next_end().await.1, rig.next_end().await.1], [End::Finished, End::Finished]);
        assert_eq!(rig.state(), (PollStatus::Successful, None));
    });
}
