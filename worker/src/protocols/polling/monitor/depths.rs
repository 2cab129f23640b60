//! How many items are new, wait and are exhausted.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use futures::future::join_all;

use super::{
    super::{Inbox, Item, shared::Shared},
    AT_ONCE, untaken,
};
use crate::{
    Flow,
    admin::{Queue, Role},
    protocols::remote::{RemoteFault, if_there},
};

/// Reports are read for this long. Until all are, the number of dead letters is unknown.
const PATIENCE: Duration = Duration::from_secs(2);
/// A listing that takes longer is used again for a few times as long, since the flow needs the connection too.
const SLOW: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Depths {
    /// By the ID of a report, whether it is this flow's.
    is_own: HashMap<String, bool>,
    kept: Option<(Instant, Vec<Queue>)>,
}

impl Depths {
    pub async fn queues<P: Inbox>(&mut self, flow: &Flow, shared: &Shared<P>) -> Result<Vec<Queue>, RemoteFault> {
        let began = Instant::now();
        if let Some((_, queues)) = self.kept.as_ref().filter(|(until, _)| began < *until) {
            return Ok(queues.clone());
        }
        let listing = untaken(shared, true).await?;
        let (took, waiting) = (began.elapsed(), listing.items.iter().filter(|it| listing.is_waiting(it)).count());
        let exhausted = self.count_own(flow, shared, &listing.exhausted).await?;
        let url = &shared.settings.url;
        let queues = vec![
            Queue::at_source(url, Role::Source, Some((listing.items.len() - waiting) as u64)),
            Queue::at_source(url, Role::Retry, Some(waiting as u64)),
            Queue::at_source(&shared.error_folders[0], Role::DeadLetter, exhausted),
        ];
        self.kept = (took > SLOW && exhausted.is_some()).then(|| (Instant::now() + took * 3, queues.clone()));
        Ok(queues)
    }

    async fn count_own<P: Inbox>(
        &mut self,
        flow: &Flow,
        shared: &Shared<P>,
        items: &[Item],
    ) -> Result<Option<u64>, RemoteFault> {
        let (began, reports) =
            (Instant::now(), Vec::from_iter(items.iter().filter_map(|it| Some((it, &it.report()?.id)))));
        let ids: HashSet<&String> = reports.iter().map(|(_, id)| *id).collect();
        self.is_own.retain(|id, _| ids.contains(id));
        let unread: Vec<_> = reports.iter().copied().filter(|(_, id)| !self.is_own.contains_key(*id)).collect();
        for some in unread.chunks(AT_ONCE) {
            if began.elapsed() > PATIENCE {
                return Ok(None);
            }
            let mut reading = Vec::new();
            for (item, _) in some {
                reading.push(shared.report(item));
            }
            for ((_, id), report) in some.iter().zip(join_all(reading).await) {
                let is_own = if_there(report)?.is_none_or(|it| it.flow.is_empty() || it.flow == flow.plan.name);
                self.is_own.insert(id.to_string(), is_own);
            }
        }
        Ok(Some((items.len() - self.is_own.values().filter(|is_own| !**is_own).count()) as u64))
    }
}
