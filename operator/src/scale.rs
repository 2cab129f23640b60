//! How many workers a flow wants: by the nodes that can take them, or by its load.

use jiff::{SignedDuration, Timestamp};
use weir_engine::{
    spec::{Autoscale, Workers},
    status::Load,
};

use crate::fetch::{Health, Node};

/// A node that is down for less than this keeps its worker, so that a flapping one causes no churn.
pub const NODE_GRACE: SignedDuration = SignedDuration::from_secs(60);
pub const OUTAGE_TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// Long enough for the workers that were added to report, and to show in the others' load.
const SCALE_UP_INTERVAL: SignedDuration = SignedDuration::from_secs(10);
/// The share of their concurrency that workers are meant to use.
const BUSY_TARGET: f64 = 0.7;

pub fn is_worker_node(node: &Node, workers: &Workers, now: Timestamp) -> bool {
    let up = match node.health {
        Health::Up => true,
        Health::DownSince(since) => now < since + NODE_GRACE,
        Health::NotUpYet => false,
    };
    let selected = workers.may_run_on(&node.labels);
    let tolerated = node.taints.iter().all(|taint| {
        let value = taint.value.as_deref().unwrap_or_default();
        workers.tolerations.iter().any(|toleration| toleration.tolerates(&taint.key, value, &taint.effect))
    });
    up && !node.cordoned && selected && tolerated
}

#[derive(Debug)]
pub struct Autoscaler {
    workers: u32,
    next_scale_up: Timestamp,
    /// Since when fewer workers would have done, and the highest recommendation in that time.
    low_load: Option<(Timestamp, u32)>,
}

impl Autoscaler {
    /// Starts from the workers that run, so that a restart of the operator changes nothing.
    pub fn new(workers: u32) -> Self {
        Self { workers, next_scale_up: Timestamp::MIN, low_load: None }
    }

    /// `loads` has one entry for each worker that consumes. With none, nothing is known and nothing changes.
    pub fn wanted(&mut self, spec: &Autoscale, loads: &[&Load], now: Timestamp) -> u32 {
        let bounded = |workers: u32| workers.min(spec.max).max(spec.min);
        self.workers = bounded(self.workers);
        if loads.is_empty() {
            self.low_load = None;
            return self.workers;
        }
        let recommended = bounded(recommended(spec, loads));
        if recommended < self.workers {
            let (since, peak) = self.low_load.get_or_insert((now, recommended));
            *peak = recommended.max(*peak);
            if now.duration_since(*since).unsigned_abs() >= spec.scale_down_after.0 {
                (self.workers, self.low_load) = (self.workers.min(*peak), None);
            }
            return self.workers;
        }
        self.low_load = None;
        if recommended > self.workers && now >= self.next_scale_up {
            // At most twice those that consume, so that workers that cannot start do not cause further scale-ups.
            let doubled = u32::try_from(loads.len() * 2).unwrap_or(u32::MAX);
            self.workers = self.workers.max(recommended.min(doubled));
            self.next_scale_up = now + SCALE_UP_INTERVAL;
        }
        self.workers
    }
}

fn recommended(spec: &Autoscale, loads: &[&Load]) -> u32 {
    let kept_busy = (loads.iter().map(|load| load.busy).sum::<f64>() / BUSY_TARGET).ceil() as u64;
    let workers = match loads.iter().filter_map(|load| load.backlog).max() {
        // A queue may be empty only because every worker is busy emptying it.
        Some(backlog) => backlog.div_ceil(spec.backlog_per_worker.max(1).into()).max(kept_busy.min(loads.len() as u64)),
        None => kept_busy,
    };
    let useful = loads.iter().filter_map(|load| load.most_workers).max().unwrap_or(u32::MAX);
    workers.try_into().unwrap_or(u32::MAX).min(useful)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// What is wanted after each `(second, backlog, busy)`, with every wanted worker running by the next.
    fn run(start: u32, samples: &[(i64, Option<u64>, f64)]) -> Vec<u32> {
        let spec = from_value(json!({"max": 6, "backlogPerWorker": 10, "scaleDownAfter": "1m"})).unwrap();
        let mut scaler = Autoscaler::new(start);
        let step = |&(second, backlog, busy): &(i64, Option<u64>, f64)| {
            let load = Load { backlog, busy, most_workers: None };
            scaler.wanted(&spec, &vec![&load; scaler.workers as usize], at(second))
        };
        samples.iter().map(step).collect()
    }

    #[test]
    fn a_backlog_doubles_the_workers_step_by_step_up_to_the_most() {
        assert_eq!(run(1, &[0, 5, 10, 20, 30].map(|second| (second, Some(1000), 1.0))), [2, 2, 4, 6, 6]);
    }

    #[test]
    fn workers_go_only_after_a_whole_period_of_low_load_and_only_down_to_its_peak() {
        let backlogs = [(0, 0), (50, 40), (70, 0), (100, 15), (129, 0), (130, 0)];
        assert_eq!(run(4, &backlogs.map(|(second, backlog)| (second, Some(backlog), 0.0))), [4, 4, 4, 4, 4, 2]);
    }

    #[test]
    fn a_backlog_adds_no_worker_that_the_source_would_leave_idle() {
        let spec = from_value(json!({"max": 6, "backlogPerWorker": 10})).unwrap();
        let load = Load { backlog: Some(1000), most_workers: Some(3), busy: 1.0 };
        assert_eq!(Autoscaler::new(2).wanted(&spec, &[&load; 2], at(0)), 3);
    }

    #[test]
    fn busy_workers_stay_though_their_queue_is_empty() {
        assert_eq!(run(3, &[(0, Some(0), 0.9), (600, Some(0), 0.9)]), [3, 3]);
    }

    #[test]
    fn without_a_depth_it_goes_by_how_busy_the_workers_are() {
        assert_eq!(run(2, &[(0, None, 1.0), (10, None, 0.6), (20, None, 0.1), (80, None, 0.1)]), [3, 3, 3, 1]);
    }

    fn node(health: Health) -> Node {
        Node { labels: [("disk".into(), "fast".into())].into(), taints: Vec::new(), cordoned: false, health }
    }

    #[test]
    fn a_node_counts_through_a_short_outage_but_not_before_it_is_up() {
        let counts = |health, second| is_worker_node(&node(health), &Workers::default(), at(second));
        assert!(counts(Health::DownSince(at(0)), 59));
        assert!(!counts(Health::DownSince(at(0)), 60));
        assert!(!counts(Health::NotUpYet, 0));
    }

    #[test]
    fn a_node_must_be_selected_and_tolerated() {
        let taints = from_value(json!([{"key": "team", "value": "a", "effect": "NoSchedule"}])).unwrap();
        let node = Node { taints, ..node(Health::Up) };
        let counts = |workers| is_worker_node(&node, &from_value(workers).unwrap(), at(0));
        assert!(!counts(json!({})));
        assert!(!counts(json!({"tolerations": [{"key": "team", "value": "b"}]})));
        assert!(counts(json!({"tolerations": [{"key": "team", "value": "a"}], "nodeSelector": {"disk": "fast"}})));
        assert!(!counts(json!({"tolerations": [{"operator": "Exists"}], "nodeSelector": {"disk": "slow"}})));
    }
}
