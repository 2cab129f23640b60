//! Commands look for a flow's queues and stores by their names, which may be parameters.

use std::collections::HashMap;

use k8s_openapi::api::core::v1;
use kube::{Api, ResourceExt};
use weir_crds::IntegrationFlow;
use weir_engine::plan::{ConfigMap, Plan};

use super::call;

/// A flow stays as it is written if its parameters cannot be read, or do not fit.
pub async fn fill(flows: &mut [IntegrationFlow], api: Api<v1::ConfigMap>) {
    let mut read = HashMap::<String, Option<ConfigMap>>::new();
    for flow in flows {
        let mut plan = Plan::unresolved(&flow.namespace().unwrap_or_default(), &flow.name_any(), &flow.spec);
        if let Some(name) = flow.spec.parameters.as_ref().and_then(|parameters| parameters.config_map.clone()) {
            if !read.contains_key(&name) {
                let found = call(api.get(&name)).await.ok();
                read.insert(name.clone(), found.map(|found| found.data.into_iter().flatten().collect()));
            }
            let Some(found) = read[&name].clone() else { continue };
            plan.config_maps.insert(name, found);
        }
        if plan.fill_parameters().is_ok() {
            flow.spec = plan.flow;
        }
    }
}
