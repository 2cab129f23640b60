//! Where workers may run, and which hosts they reach through the default proxy.

use serde_json::{Value, from_value, json};
use weir_engine::spec::{DefaultProxy, Workers};

fn workers(fields: Value) -> Workers {
    from_value(fields).unwrap()
}

fn proxy(no_proxy: &[&str]) -> DefaultProxy {
    from_value(json!({"url": "http://proxy.test:3128", "noProxy": no_proxy})).unwrap()
}

#[test]
fn the_proxy_serves_all_but_the_cluster_and_the_listed_hosts() {
    let listed = proxy(&["Corp.test", "*.lab.test", ".old.test", "10.0.0.0/8", "192.0.2.7", "fd00::/8"]);
    let in_cluster = ["localhost", "127.0.0.2", "::1", "rabbit", "erp.sap.svc", "erp.sap.svc.cluster.local."];
    let in_list = ["corp.test", "ERP.corp.test", "a.lab.test", "old.test", "10.200.0.1", "192.0.2.7", "fd12::1"];
    for host in in_cluster.into_iter().chain(in_list) {
        assert!(!listed.serves(host), "{host}");
    }
    for host in ["notcorp.test", "corp.test.example", "11.0.0.1", "192.0.2.8", "a00::1", "2001:db8::1"] {
        assert!(listed.serves(host), "{host}");
    }
    assert!(!proxy(&["*"]).serves("partner.test"));
}

#[test]
fn an_entry_that_could_match_nothing_is_a_problem() {
    for entry in ["", "a.test,b.test", "a.test:443", "10.0.0.0/33", "10.*", "10.1.", "http://a.test"] {
        assert_eq!(proxy(&["a.test", entry]).problems()[0].field, "noProxy[1]", "{entry}");
    }
}

#[test]
fn a_node_must_meet_every_requirement_of_one_term() {
    let labels = from_value(json!({"pool": "a", "cores": "8"})).unwrap();
    let allows = |terms: &[&[(&str, &str, &[&str])]]| {
        let requirement = |(key, operator, values): &(&str, &str, &[&str])| json!({"key": key, "operator": operator, "values": values});
        let terms = Vec::from_iter(
            terms.iter().map(|all| json!({"matchExpressions": Vec::from_iter(all.iter().map(requirement))})),
        );
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        workers(json!({"affinity": {"nodeAffinity": required}})).may_run_on(&labels)
    };
    assert!(allows(&[&[("pool", "In", &["a", "b"]), ("cores", "Gt", &["4"]), ("spot", "NotIn", &["yes"])]]));
    assert!(allows(&[&[("spot", "Exists", &[])], &[("spot", "DoesNotExist", &[])]]));
    assert!(!allows(&[&[("pool", "In", &["a"]), ("cores", "Lt", &["8"])]]));
    assert!(!allows(&[&[("pool", "Gt", &["1"])]]));
    assert!(!workers(json!({"zoneSpread": "Required"})).may_run_on(&labels));
    assert!(workers(json!({"zoneSpread": "Preferred"})).may_run_on(&labels));
}

#[test]
fn a_flows_own_proxy_never_gets_the_login_of_the_default_one() {
    let defaults = workers(json!({
        "proxy": {"url": "http://company.test", "secretName": "company"},
        "podLabels": {"team": "platform", "cost": "shared"},
        "priorityClassName": "low",
    }));
    let own = workers(json!({"proxy": {"url": "http://own.test"}, "podLabels": {"team": "billing"}})).or(&defaults);
    assert_eq!(own.secret_names().count(), 0);
    assert_eq!(json!(own.pod_labels), json!({"team": "billing", "cost": "shared"}));
    assert_eq!(own.priority_class_name.as_deref(), Some("low"));
}
