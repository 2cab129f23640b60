//! The objects that a flow owns. Each is indexed by the flow's name.

use k8s_openapi::api::{apps, core, policy};
use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject},
};

use super::{Cache, Row, Table, condition, items, number, text};
use crate::names::{
    APPLIED_ANNOTATION, GATE, RESTARTED_ANNOTATION, REVISION_LABEL, WORKER_INFO_ANNOTATION, WorkerInfo,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Deployment {
    pub generation: i64,
    /// The digest of what the operator applied. `None` if anyone has edited it since.
    pub applied: Option<String>,
    pub replicas: u32,
    pub revision: String,
    pub info: WorkerInfo,
    pub surges: bool,
    /// Its pods are created with the gate.
    pub gates: bool,
    /// Left by `kubectl rollout restart`.
    pub restarted_at: Option<String>,
    /// Some of its pods are from an earlier template.
    pub rolling: bool,
    /// All its pods are up, and from the current template.
    pub settled: bool,
    /// Why its pods cannot be created: a quota, an admission policy.
    pub start_error: Option<String>,
}

impl Row for Deployment {
    fn resource() -> ApiResource {
        ApiResource::erase::<apps::v1::Deployment>(&())
    }

    fn table(cache: &mut Cache) -> &mut Table<Self> {
        &mut cache.deployments
    }

    fn read(deployment: &DynamicObject) -> Option<(String, Self)> {
        let (spec, status) = (&deployment.data["spec"], &deployment.data["status"]);
        let pod = &spec["template"]["metadata"];
        let generation = deployment.metadata.generation?;
        let applied = deployment.annotations().get(APPLIED_ANNOTATION);
        let replicas = number(&spec["replicas"]);
        let counts = ["replicas", "updatedReplicas", "availableReplicas"].map(|count| number(&status[count]));
        let row = Self {
            generation,
            applied: applied.and_then(|mark| mark.strip_suffix(&format!("/{generation}"))).map(str::to_owned),
            replicas,
            revision: text(&pod["labels"][REVISION_LABEL]),
            info: serde_json::from_str(&text(&pod["annotations"][WORKER_INFO_ANNOTATION])).unwrap_or_default(),
            surges: spec["strategy"]["rollingUpdate"]["maxUnavailable"] == 0,
            gates: items(&spec["template"]["spec"]["schedulingGates"]).any(|gate| gate["name"] == GATE),
            restarted_at: pod["annotations"][RESTARTED_ANNOTATION].as_str().map(str::to_owned),
            rolling: counts[1] < counts[0],
            settled: status["observedGeneration"] == generation && counts == [replicas; 3],
            start_error: condition(deployment, "ReplicaFailure")["message"].as_str().map(str::to_owned),
        };
        Some((deployment.name_any(), row))
    }
}

/// A plan, or a copy that belongs to one: `FLOW-plan-HASH` or `FLOW-copy-HASH`. It cannot be edited.
#[derive(Debug, PartialEq)]
pub struct PlanConfigMap {
    pub owner: String,
}

impl Row for PlanConfigMap {
    const METADATA_ONLY: bool = true;

    fn resource() -> ApiResource {
        ApiResource::erase::<core::v1::ConfigMap>(&())
    }

    fn table(cache: &mut Cache) -> &mut Table<Self> {
        &mut cache.plans
    }

    fn read(map: &DynamicObject) -> Option<(String, Self)> {
        Some((map.name_any().rsplitn(3, '-').nth(2)?.to_owned(), Self { owner: owner(map) }))
    }
}

#[derive(Debug, PartialEq)]
pub struct DisruptionBudget {
    pub owner: String,
    pub max_unavailable: u32,
}

impl Row for DisruptionBudget {
    fn resource() -> ApiResource {
        ApiResource::erase::<policy::v1::PodDisruptionBudget>(&())
    }

    fn table(cache: &mut Cache) -> &mut Table<Self> {
        &mut cache.budgets
    }

    fn read(budget: &DynamicObject) -> Option<(String, Self)> {
        let max_unavailable = number(&budget.data["spec"]["maxUnavailable"]);
        Some((budget.name_any(), Self { owner: owner(budget), max_unavailable }))
    }
}

fn owner(object: &DynamicObject) -> String {
    let controller = object.owner_references().iter().find(|owner| owner.controller == Some(true));
    controller.map(|owner| owner.uid.clone()).unwrap_or_default()
}
