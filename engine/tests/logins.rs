//! A ConfigMap that is not guarded cannot choose the server that a Secret goes to.

use std::collections::BTreeSet;

use serde_json::{Value, from_value, json};
use weir_engine::{
    plan::Plan,
    spec::{Directory, FlowSpec},
};

type Keys<'a> = &'a [(&'a str, &'static str)];

fn flow(from: Value, step: &Value) -> FlowSpec {
    let values = json!({"erp": "https://erp.test", "tail": "/a", "stage": "test"});
    let maps = json!({"hosts": {"configMap": "hosts"}});
    let parameters = json!({"values": values, "configMap": "stage"});
    from_value(json!({"from": from, "steps": [step], "parameters": parameters, "valueMaps": maps})).unwrap()
}

fn timed(step: &Value) -> FlowSpec {
    flow(json!({"timer": {"interval": "1s"}}), step)
}

/// Each field that is redirected, with the ConfigMaps to blame. `stage` has these keys.
fn redirected(flow: &FlowSpec, keys: Keys, guarded: &[&str]) -> Vec<String> {
    let mut plan = Plan::unresolved("shop", "orders", flow);
    plan.read_config_maps(|name| {
        let keys: Keys = if name == "stage" { keys } else { &[("test", "other.test")] };
        Some(keys.iter().map(|(key, text)| (key.to_string(), *text)).collect())
    });
    let found = plan.redirections(&BTreeSet::from_iter(guarded.iter().map(ToString::to_string)));
    found.iter().map(|it| format!("{} {}", it.field, it.config_maps.join(","))).collect()
}

fn call(url: &str) -> Value {
    json!({"http": {"url": url, "auth": {"basic": {"secretName": "erp"}}}})
}

#[test]
fn a_scheme_host_or_port_from_a_config_map_needs_the_guard() {
    let cases: [(&str, Keys); 7] = [
        ("${ param.erp }/orders", &[("erp", "https://other.test")]),
        ("${ param.erp }/orders", &[("erp", "http://erp.test")]),
        ("${ param.erp }/orders", &[("erp", "https://erp.test:8443")]),
        ("https://${ param.host }/orders", &[("host", "erp.test")]),
        ("https://erp.test${ param.tail }", &[("tail", ".other.test/a")]),
        ("https://${ param.host | default('') }/orders", &[("host", "/other.test")]),
        ("https://{% if param.stage == 'test' %}a{% else %}b{% endif %}.test/", &[("stage", "prod")]),
    ];
    for (url, keys) in cases {
        assert_eq!(redirected(&timed(&call(url)), keys, &[]), ["spec.steps[0].http.url stage"], "{url}");
        assert!(redirected(&timed(&call(url)), keys, &["stage"]).is_empty(), "{url}");
    }
}

#[test]
fn a_plain_config_map_may_decide_all_else() {
    let keys: Keys = &[("path", "orders"), ("tail", "/b"), ("open", "https://other.test")];
    let proxy = json!({"url": "http://proxy.test:3128", "secretName": "proxy"});
    let mut csrf = call("https://erp.test/");
    csrf["http"]["csrf"] = json!({"fetchUrl": "/${ param.path }"});
    for step in [
        call("${ param.erp }"),
        call("${ param.erp }/${ param.path }/${ json.id }"),
        call("https://erp.test?from=${ param.path }"),
        call("https://erp.test${ param.tail }"),
        csrf,
        json!({"http": {"url": "${ param.open }", "tls": {"caSecretName": "ca"}, "proxy": proxy}}),
        json!({"setBody": {"json": {"url": "${ param.open }", "secretName": "a"}}}),
    ] {
        assert!(redirected(&timed(&step), keys, &[]).is_empty(), "{step}");
    }
}

#[test]
fn every_field_that_picks_a_logins_server_counts() {
    let (x, auth) = ("${ param.x }", json!({"bearer": {"secretName": "s"}}));
    let (url, oauth2) = ("https://erp.test/", json!({"secretName": "s", "tokenUrl": x}));
    for (field, step) in [
        ("http.auth.oauth2.tokenUrl", json!({"http": {"url": url, "auth": {"oauth2": oauth2}}})),
        ("http.proxy.url", json!({"http": {"url": url, "auth": auth, "proxy": {"url": x}}})),
        ("http.proxy.url", json!({"http": {"url": url, "proxy": {"url": x, "secretName": "s"}}})),
        ("http.csrf.fetchUrl", json!({"http": {"url": url, "auth": auth, "csrf": {"fetchUrl": x}}})),
        ("http.headers.Host", json!({"http": {"url": url, "auth": auth, "headers": {"Host": x, "url": x}}})),
        ("soap.allowedHosts[0]", json!({"soap": {"url": "${ json.url }", "auth": auth, "allowedHosts": [x]}})),
        ("sftp.url", json!({"sftp": {"url": x, "secretName": "s", "fileName": x}})),
        (
            "kafka.cluster.url",
            json!({"kafka": {"cluster": {"url": x, "clientCertificate": {"secretName": "s"}}, "topic": x}}),
        ),
    ] {
        assert_eq!(redirected(&timed(&step), &[("x", "other")], &[]), [format!("spec.steps[0].{field} stage")]);
    }
    let mailbox = flow(json!({"mail": {"url": x, "secretName": "s"}}), &json!({"stop": {}}));
    assert_eq!(redirected(&mailbox, &[("x", "other")], &[]), ["spec.from.mail.url stage"]);
}

#[test]
fn so_does_a_value_map() {
    let flow = timed(&call("https://${ lookup('hosts', param.stage) }/orders"));
    assert_eq!(redirected(&flow, &[], &["stage"]), ["spec.steps[0].http.url hosts"]);
    assert!(redirected(&flow, &[], &["hosts"]).is_empty());
}

#[test]
fn so_does_a_called_flow() {
    let direct = json!({"direct": {"address": "erp"}});
    let called = flow(direct.clone(), &call("${ param.erp }/orders"));
    let caller = Directory::of([("erp", &called)]).link("orders", &timed(&direct)).unwrap();
    assert_eq!(redirected(&caller, &[("erp", "https://other.test")], &[]), ["spec.erp/steps[0].http.url stage"]);
}
