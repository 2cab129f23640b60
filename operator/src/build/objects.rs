//! The objects that a flow owns, apart from the pod template.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment},
        core::v1::{ConfigMap, Pod, PodTemplateSpec},
        policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    },
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference},
        util::intstr::IntOrString,
    },
};
use weir_crds::{FLOW_LABEL, GROUP, Kind, VERSION};
use weir_engine::spec::FlowSpec;

use crate::names::{MANAGED_BY_LABEL, MANAGER};

/// The flow that the objects belong to.
pub struct Owner<'a> {
    pub name: &'a str,
    pub uid: &'a str,
}

impl Owner<'_> {
    /// With `surge`, a new worker starts before an old one stops.
    pub fn deployment(&self, template: PodTemplateSpec, replicas: u32, surge: bool) -> Deployment {
        let spec = DeploymentSpec {
            replicas: Some(replicas.try_into().unwrap_or(i32::MAX)),
            revision_history_limit: Some(0),
            selector: self.label_selector(),
            strategy: Some(DeploymentStrategy {
                type_: Some("RollingUpdate".into()),
                rolling_update: Some(RollingUpdateDeployment {
                    max_surge: Some(IntOrString::Int(surge.into())),
                    max_unavailable: Some(IntOrString::Int((!surge).into())),
                }),
            }),
            template,
            ..DeploymentSpec::default()
        };
        Deployment { metadata: self.metadata(self.name), spec: Some(spec), status: None }
    }

    /// It has the template's labels in place of the flow's.
    pub fn pod(&self, name: &str, template: PodTemplateSpec) -> Pod {
        let ObjectMeta { labels, annotations, .. } = template.metadata.unwrap_or_default();
        Pod { metadata: ObjectMeta { labels, annotations, ..self.metadata(name) }, spec: template.spec, status: None }
    }

    /// With no content yet.
    pub fn copy(&self, name: &str) -> ConfigMap {
        ConfigMap { metadata: self.metadata(name), immutable: Some(true), ..ConfigMap::default() }
    }

    pub fn plan(&self, name: &str, plan_json: &str) -> ConfigMap {
        ConfigMap {
            metadata: self.metadata(name),
            immutable: Some(true),
            data: Some([("plan.json".into(), plan_json.into())].into()),
            binary_data: None,
        }
    }

    pub fn disruption_budget(&self) -> PodDisruptionBudget {
        let spec = PodDisruptionBudgetSpec {
            max_unavailable: Some(IntOrString::Int(1)),
            min_available: None,
            unhealthy_pod_eviction_policy: Some("AlwaysAllow".into()),
            selector: Some(self.label_selector()),
        };
        PodDisruptionBudget { metadata: self.metadata(self.name), spec: Some(spec), status: None }
    }

    /// The labels that select the flow's workers.
    pub fn selector(&self) -> BTreeMap<String, String> {
        [(FLOW_LABEL.into(), self.name.into())].into()
    }

    fn label_selector(&self) -> LabelSelector {
        LabelSelector { match_labels: Some(self.selector()), match_expressions: None }
    }

    pub fn metadata(&self, name: &str) -> ObjectMeta {
        let owner = OwnerReference {
            api_version: format!("{GROUP}/{VERSION}"),
            kind: FlowSpec::KIND.into(),
            name: self.name.into(),
            uid: self.uid.into(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        };
        ObjectMeta {
            name: Some(name.into()),
            labels: Some([(MANAGED_BY_LABEL.into(), MANAGER.into()), (FLOW_LABEL.into(), self.name.into())].into()),
            owner_references: Some(vec![owner]),
            ..ObjectMeta::default()
        }
    }
}
