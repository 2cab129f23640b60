//! On a broker with a connection limit, a pod of its own tries a change's logins and queues.
//!
//! If no connection is free, it borrows a worker's: that worker is stopped, and its successor stays gated meanwhile.
//! The Deployment has the last good plan until a login has passed, so after a failure that plan simply runs again.

use super::{PodBuilder, Reconciler, Template, Write, apply, delete};
use crate::{fetch::Pod, names::Login};

/// The most seconds for which a login holds a worker back: enough for the last one to stop, and for its own deadline.
const TURN: i64 = 150;
/// A worker that does not start keeps its connections for this many seconds after a login has asked for them.
const TIME_TO_START: i64 = 30;
/// The seconds from one attempt to the next double between these, since each may restart a worker.
const WAITS: (i64, i64) = (30, 900);

impl<'a> Reconciler<'a> {
    /// The latest attempt for this revision.
    pub(super) fn login(&self, revision: &str) -> Option<&'a Pod> {
        let logins = self.pods.iter().copied().filter(|pod| pod.revision == revision && !pod.terminating);
        logins.filter(|pod| pod.info.login.is_some()).max_by_key(|pod| pod.info.login.map(|it| it.attempt))
    }

    pub(super) fn needs_login(&self, builder: &PodBuilder, template: &Template) -> bool {
        // A worker from before the limit has no gate, so its successor would take its connections back at once.
        let can_connect = || {
            self.login(&template.revision).is_some()
                || self.deployment().is_some_and(|it| it.gates)
                || self.free_connections().take(&builder.valid.connections()).is_ok()
        };
        builder.valid.limited && !self.route_is_proven(builder) && can_connect()
    }

    /// The first attempt, or the next once it is due. The trial pod restarts when one of the plan's Secrets changes.
    pub(super) fn next_login(&self, builder: &PodBuilder, template: &Template, trial: &Pod) -> Option<Write> {
        let attempt = match self.login(&template.revision) {
            None => 1,
            Some(pod) => {
                let Login { attempt, trial_restarts } = pod.info.login?;
                let wait = WAITS.1.min(WAITS.0 << attempt.min(10));
                let is_due = trial.restarts > trial_restarts || self.age(pod) >= wait;
                (pod.finished && is_due).then_some(attempt + 1)?
            }
        };
        let pod = builder.login(&template.revision, Login { attempt, trial_restarts: trial.restarts });
        Some(apply(&self.owner().pod(&format!("{}-login-{}-{attempt}", self.id.name, template.revision), pod), true))
    }

    /// Lifts the gate of a login that waits, or else stops a worker for it. While this is `Some`, no worker is admitted.
    pub(super) fn make_way_for_login(&self) -> Option<Vec<Write>> {
        let login = self.login_in_its_turn().filter(|pod| pod.gated)?;
        if login.admitted || self.free_connections().take(&login.info.connections).is_ok() {
            return Some(vec![Write::Admit { pod: login.name.clone(), handover: None }]);
        }
        let is_old = |pod: &&&Pod| !pod.trial && !pod.finished && pod.revision != login.revision;
        let is_making_way = self.pods.iter().filter(is_old).any(|pod| pod.terminating || !pod.holds_connections());
        let may_stop = |pod: &&&Pod| self.has_worked(pod) || self.age(login) >= TIME_TO_START;
        let stopped = self.pods.iter().filter(is_old).find(may_stop).filter(|_| !is_making_way);
        Some(stopped.map(|pod| delete::<Pod>(&pod.name)).into_iter().collect())
    }

    /// A worker of the last plan is about to be removed once the login has passed, and need not start first.
    pub(super) fn is_superseded(&self, pod: &Pod) -> bool {
        pod.gated && self.login_in_its_turn().is_some_and(|login| login.succeeded && login.revision != pod.revision)
    }

    pub(super) fn keeps_login(&self, pod: &Pod, is_on_trial: bool) -> bool {
        let Some(latest) = self.target.and_then(|(_, template)| self.login(&template.revision)) else { return false };
        if !is_on_trial {
            return pod.succeeded && self.pods.iter().any(|it| it.is_live() && self.is_superseded(it));
        }
        if pod.name == latest.name {
            return pod.finished || self.age(pod) < TURN;
        }
        // The status gives the cause of the last failure until the next attempt has ended.
        pod.revision == latest.revision && !latest.finished
    }

    fn login_in_its_turn(&self) -> Option<&'a Pod> {
        let (_, template) = self.target.filter(|_| self.grant.plan_fits)?;
        self.login(&template.revision).filter(|pod| self.age(pod) < TURN)
    }

    fn age(&self, pod: &Pod) -> i64 {
        self.now.as_second() - pod.created
    }
}
