//! One running flow: its parts, and the order in which they start and stop.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, bail};
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;
use weir_engine::{
    handover::Handover,
    plan::Plan,
    program::{
        Program,
        calls::{Call, Request},
    },
    status::Load,
};

use crate::{
    Secrets,
    health::{Health, SourceState},
    net::DEFAULTS,
    observe::{CallSpans, Observer},
    protocols::{Adapters, CallResult},
    run::Runner,
    store::Store,
};

/// More than a call's default timeout, and less than the time that pods are given to stop.
const TIME_TO_STOP: Duration = Duration::from_secs(40);

/// What a worker is told besides its plan.
#[derive(Clone)]
pub struct Settings {
    /// How brokers and the message log know this worker.
    pub worker: String,
    /// The workers that share the flow's rate limit.
    pub workers: u32,
    /// A folder that outlives a crash of the process.
    pub state: PathBuf,
    /// A flow that names no store may use a SQLite file in `state`.
    pub local: bool,
    /// Consume nothing; only answer admin requests.
    pub idle: bool,
    pub secrets: Secrets,
    pub succession: Succession,
}

/// How a pod's worker follows on from the last pod's.
#[derive(Clone, Default)]
pub struct Succession {
    pub inherited: Option<Handover>,
    /// Where to leave the same for the next pod.
    pub leave_in: Option<PathBuf>,
}

pub struct Flow {
    pub plan: Plan,
    pub settings: Settings,
    pub program: Program,
    pub health: Health,
    pub store: Option<Store>,
    pub adapters: Adapters,
    pub observer: Observer,
    pub runner: Runner,
    /// Once cancelled: take no more, finish what is in progress.
    pub stop: CancellationToken,
}

impl Flow {
    /// Compiles the plan. Nothing connects until it is needed.
    pub fn new(plan: Plan, settings: Settings) -> anyhow::Result<Arc<Self>> {
        DEFAULTS.check()?;
        let program = Program::compile(&plan).map_err(|problems| {
            anyhow!("flow {}: {}", plan.name, problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))
        })?;
        crate::spool::FOLDER.get_or_init(|| settings.state.clone());
        let health = Health::new(&plan.name, plan.hash());
        let store = Store::of(&plan, &settings);
        Ok(Arc::new(Self {
            adapters: Adapters::new(&plan, &settings),
            observer: Observer::new(&plan, &settings, store.clone()),
            runner: Runner::new(&plan, &settings, &health)?,
            stop: CancellationToken::new(),
            plan,
            settings,
            program,
            health,
            store,
        }))
    }

    /// Runs until [`Self::stop`] is cancelled and everything in progress is settled.
    pub async fn run(self: Arc<Self>) {
        let mut background = JoinSet::new();
        let health = self.health.clone();
        background.spawn(async move { health.sweep().await });
        let flow = self.clone();
        background.spawn(async move { flow.runner.gate.sweep(&flow.program).await });
        if let Some(store) = self.store.clone().filter(|_| !self.settings.idle) {
            let health = self.health.clone();
            background.spawn(async move { store.upkeep(&health).await });
        }
        let observed = tokio::spawn(Observer::run(self.clone()));
        if self.settings.idle {
            self.health.source(SourceState::Idle);
            self.stop.cancelled().await;
        } else {
            self.adapters.run(&self, &mut background).await;
        }
        self.runner.close().await;
        background.shutdown().await;
        self.adapters.close().await;
        self.observer.close();
        let _ = observed.await;
    }

    pub async fn load(&self) -> Load {
        let source = self.adapters.source();
        Load { backlog: source.backlog(self).await, most_workers: source.most_workers(), busy: self.runner.busy() }
    }

    /// Makes a step's call, and records its result in the metrics and the status.
    pub(crate) async fn call(&self, Call { step, request, .. }: Call<'_>, spans: Option<&CallSpans>) -> CallResult {
        let started = Instant::now();
        let committed = if let Request::Commit(changes) = request { changes } else { &[] };
        let result = self.adapters.call(self, step, request).await;
        self.observer.called(step, started, result.as_ref().err(), spans);
        if result.as_ref().is_ok_and(|answer| answer.as_ref().is_none_or(|answer| answer.status < 300)) {
            self.health.succeeded(Some(&step.name));
            committed.iter().for_each(|held| self.health.succeeded(Some(&held.step.name)));
        }
        result
    }
}

/// Runs the flows until SIGTERM or SIGINT, then stops them cleanly.
pub async fn run_until_signal(flows: &[Arc<Flow>]) -> anyhow::Result<()> {
    weir_engine::panics::make_fatal();
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut running: JoinSet<()> = flows.iter().map(|flow| flow.clone().run()).collect();
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        Some(ended) = running.join_next() => {
            ended.context("a flow crashed")?;
            bail!("a flow ended by itself");
        }
    }
    tracing::info!("stopping: finishing what is in progress");
    flows.iter().for_each(|flow| flow.stop.cancel());
    tokio::select! {
        _ = running.join_all() => {}
        _ = interrupt.recv() => tracing::warn!("interrupted; unfinished messages stay at their source"),
        () = tokio::time::sleep(TIME_TO_STOP) => tracing::warn!("out of time; unfinished messages stay at their source"),
    }
    Ok(())
}
