//! The Service of a flow that listens, and the Ingress and HTTPRoute that lead to it.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        core::v1::{ServicePort, ServiceSpec},
        networking::v1::{
            HTTPIngressPath, HTTPIngressRuleValue, IngressBackend, IngressRule, IngressServiceBackend, IngressSpec,
            IngressTLS, ServiceBackendPort,
        },
    },
    apimachinery::pkg::util::intstr::IntOrString,
};
use serde::Serialize;
use serde_json::{Value, json};
use weir_engine::spec::{HttpRouteSettings, IngressSettings, ServiceSettings};

use super::{Reconciler, Write, delete};
use crate::{
    fetch::{HttpRoute, Ingress, Row, Service},
    names::{APPLIED_ANNOTATION, digest},
    validate::ValidFlow,
};

/// An object's annotations and its `spec`.
type Wanted<'a, Spec> = (&'a BTreeMap<String, String>, Spec);

impl Reconciler<'_> {
    /// Deletions come first, so that a write that is refused leaves no way in open that the flow has given up.
    pub(super) fn exposure(&self, valid: &ValidFlow) -> Vec<Write> {
        let Self { cache, id, .. } = *self;
        let settings = valid.expose.service.clone().unwrap_or_default();
        let service = valid.port.map(|port| (&settings.annotations, service(&settings, port, self.owner().selector())));
        let ingress = valid.expose.ingress.as_ref().map(|it| (&it.annotations, ingress(it, &id.name)));
        let route = (valid.expose.http_route.as_ref().zip(valid.port))
            .map(|(it, port)| (&it.annotations, http_route(it, &id.name, port)));
        // The workers of an earlier plan may still listen.
        let is_rolling = self.deployment().is_some_and(|it| !it.settled || it.info.plan != valid.plan_name);
        let found_service = cache.services.get(id).filter(|_| service.is_some() || !is_rolling);
        let writes = [
            self.converge::<Service>(found_service.map(|it| &it.0), service),
            self.converge::<Ingress>(cache.ingresses.get(id).map(|it| &it.0), ingress),
            self.converge::<HttpRoute>(cache.http_routes.get(id).map(|it| &it.0), route),
        ];
        let mut writes = Vec::from_iter(writes.into_iter().flatten());
        writes.sort_by_key(|write| !matches!(write, Write::Delete { .. }));
        writes
    }

    fn converge<R: Row>(&self, found: Option<&Value>, wanted: Option<Wanted<impl Serialize>>) -> Option<Write> {
        let Some((annotations, spec)) = wanted else { return found.map(|_| delete::<R>(&self.id.name)) };
        let (kind, mut metadata) = (R::resource(), self.owner().metadata(&self.id.name));
        // The digest shows that a field was taken out of the flow, which comparing the others would not.
        let applied = digest(&json!([annotations, spec]));
        metadata.annotations.insert(annotations.clone()).insert(APPLIED_ANNOTATION.into(), applied);
        let object = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec});
        let parts = ["/metadata/annotations", "/metadata/ownerReferences", "/spec"];
        let is_current = found.is_some_and(|found| {
            found["spec"]["selector"] == object["spec"]["selector"]
                && parts.iter().all(|part| found.pointer(part).zip(object.pointer(part)).is_some_and(includes))
        });
        (!is_current).then_some(Write::Apply { kind, object, new: found.is_none() })
    }
}

/// The API server and other controllers add fields of their own, which are left alone.
fn includes((found, wanted): (&Value, &Value)) -> bool {
    match (found, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, field)| includes((&found[name], field))),
        (Value::Array(found), Value::Array(items)) => {
            items.iter().all(|item| found.iter().any(|candidate| includes((candidate, item))))
        }
        _ => found == wanted,
    }
}

fn service(settings: &ServiceSettings, port: u16, selector: BTreeMap<String, String>) -> ServiceSpec {
    let port = ServicePort {
        name: Some("http".into()),
        port: port.into(),
        target_port: Some(IntOrString::String("http".into())),
        protocol: Some("TCP".into()),
        ..ServicePort::default()
    };
    let type_ = json!(settings.kind).as_str().map(str::to_owned);
    ServiceSpec { type_, selector: Some(selector), ports: Some(vec![port]), ..ServiceSpec::default() }
}

fn ingress(settings: &IngressSettings, service: &str) -> IngressSpec {
    let port = Some(ServiceBackendPort { name: Some("http".into()), number: None });
    let path = HTTPIngressPath {
        path: Some(settings.path.as_deref().unwrap_or("/").into()),
        path_type: "Prefix".into(),
        backend: IngressBackend { service: Some(IngressServiceBackend { name: service.into(), port }), resource: None },
    };
    let rule =
        IngressRule { host: Some(settings.host.clone()), http: Some(HTTPIngressRuleValue { paths: vec![path] }) };
    let tls = |name| vec![IngressTLS { hosts: Some(vec![settings.host.clone()]), secret_name: Some(name) }];
    IngressSpec {
        ingress_class_name: settings.class_name.clone(),
        rules: Some(vec![rule]),
        tls: settings.tls_secret_name.clone().map(tls),
        default_backend: None,
    }
}

fn http_route(settings: &HttpRouteSettings, service: &str, port: u16) -> Value {
    let rule = json!({
        "matches": [{"path": {"type": "PathPrefix", "value": settings.path.as_deref().unwrap_or("/")}}],
        "backendRefs": [{"name": service, "port": port}],
    });
    let mut spec = json!({"parentRefs": settings.parent_refs, "rules": [rule]});
    if !settings.hostnames.is_empty() {
        spec["hostnames"] = json!(settings.hostnames);
    }
    spec
}
