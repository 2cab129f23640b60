//! Where a worker's pod may be scheduled.

use k8s_openapi::{
    api::core::v1::{Affinity, Toleration, TopologySpreadConstraint},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use serde_json::json;
use weir_crds::FLOW_LABEL;
use weir_engine::spec::{self, TolerationOperator, Workers, ZONE_LABEL, ZoneSpread};

use crate::{
    names::REVISION_LABEL,
    scale::{NODE_GRACE, OUTAGE_TAINTS},
};

pub fn affinity(workers: &Workers) -> Option<Affinity> {
    let affinity = workers.affinity.as_ref()?;
    Some(serde_json::from_value(json!(affinity)).expect("its fields are a subset of a pod's"))
}

/// Over nodes, and over zones if the flow asks for that.
pub fn spread(workers: &Workers, flow: &str, revision: &str) -> Vec<TopologySpreadConstraint> {
    // By revision, or a rollout would place the new workers by where the old ones are.
    let same_revision = [(FLOW_LABEL.to_owned(), flow.to_owned()), (REVISION_LABEL.to_owned(), revision.to_owned())];
    let over = |label: &str, when_unsatisfiable: &str| TopologySpreadConstraint {
        max_skew: 1,
        topology_key: label.into(),
        when_unsatisfiable: when_unsatisfiable.into(),
        node_taints_policy: Some("Honor".into()),
        label_selector: Some(LabelSelector {
            match_labels: Some(same_revision.clone().into()),
            match_expressions: None,
        }),
        ..TopologySpreadConstraint::default()
    };
    let zones = match workers.zone_spread {
        None | Some(ZoneSpread::None) => None,
        Some(ZoneSpread::Preferred) => Some(over(ZONE_LABEL, "ScheduleAnyway")),
        Some(ZoneSpread::Required) => Some(over(ZONE_LABEL, "DoNotSchedule")),
    };
    [over("kubernetes.io/hostname", "ScheduleAnyway")].into_iter().chain(zones).collect()
}

/// The flow's own, and short ones for a dead node, where Kubernetes would leave a worker for five minutes.
pub fn tolerations(workers: &Workers) -> Vec<Toleration> {
    let own = &workers.tolerations;
    let unmentioned = OUTAGE_TAINTS.iter().filter(|key| !own.iter().any(|it| it.tolerates(key, "", "NoExecute")));
    let short = unmentioned.map(|&key| Toleration {
        key: Some(key.into()),
        operator: Some("Exists".into()),
        value: None,
        effect: Some("NoExecute".into()),
        toleration_seconds: Some(NODE_GRACE.as_secs()),
    });
    own.iter().cloned().map(toleration).chain(short).collect()
}

fn toleration(spec::Toleration { key, operator, value, effect, toleration_seconds }: spec::Toleration) -> Toleration {
    let operator = operator.map(|operator| match operator {
        TolerationOperator::Equal => "Equal".into(),
        TolerationOperator::Exists => "Exists".into(),
    });
    Toleration { key, operator, value, effect, toleration_seconds }
}
