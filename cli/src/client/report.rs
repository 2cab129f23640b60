//! A flow's status, checked against what its workers and its source say now.

use futures::future::join;
use serde::Serialize;
use weir_engine::status::WorkerStatus;

use super::{AdminClient, Backend, Doubt, Flow, Summary, Vitals};

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub summary: Summary,
    pub live: Vitals,
}

impl AdminClient {
    pub async fn report(&self, flow: &Flow) -> Report {
        let (live, absence) = join(self.vitals(flow), self.operator_absence()).await;
        let mut summary = flow.summary.clone();
        let needs_worker = !flow.spec.suspend && !flow.spec.from.is_called();
        // The summary of a flow in files is already its workers' word.
        if matches!(self.backend, Backend::Cluster(_)) && needs_worker && !live.is_barred {
            summary.check(&live, absence.is_some());
        }
        if !live.silent.is_empty() && summary.ready == Some(true) {
            summary.doubt_workers(&live.silent);
        }
        if live.is_source_silent && summary.ready == Some(true) {
            summary.doubt(Doubt::SilentSource, "a broker or the source does not answer".to_owned());
        }
        if let Some(absence) = absence {
            summary.without_operator(&absence);
        }
        Report { summary, live }
    }

    /// A sentence that says that no operator leads, if that is known to be so.
    pub async fn operator_absence(&self) -> Option<String> {
        match &self.backend {
            Backend::Cluster(cluster) => cluster.operator_absence().await,
            Backend::Files(_) => None,
        }
    }
}

impl Summary {
    /// Replaces what the operator wrote wherever the workers contradict it, and all of it if it is `abandoned`.
    fn check(&mut self, live: &Vitals, abandoned: bool) {
        let statuses: Vec<&WorkerStatus> = live.workers.iter().map(|pulse| &pulse.status).collect();
        let (claimed, desired) = self.workers.split_once('/').unwrap_or(("0", "-"));
        let workers = format!("{}/{desired}", statuses.len());
        // The operator knows why a flow is not ready, which a missing worker cannot say.
        let is_current =
            !abandoned && self.doubt.is_none() && claimed.parse().is_ok_and(|it: usize| it <= statuses.len());
        let is_explained = is_current && self.ready != Some(true);
        if !statuses.is_empty() {
            let first_hand = Self::of_workers(&self.name, &statuses);
            if abandoned || self.ready == Some(true) && first_hand.ready == Some(false) {
                *self = Self { workers: workers.clone(), ..first_hand };
            }
        } else if !is_explained {
            let ready = live.silent.is_empty().then_some(false);
            *self = Self { ready, workers, ..Self::unobserved(&self.name) };
            return self.doubt(Doubt::NoWorker, "no worker answers".to_owned());
        }
        if !live.silent.is_empty() && !is_explained {
            self.workers = workers;
            self.doubt_workers(&live.silent);
        }
    }
}
