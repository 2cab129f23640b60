"""What a platform team sets on workers: placement, identity, a CA and a proxy; and draining their nodes."""

import pytest

from cluster.flows import ONE, caller, relay, shows, workers
from cluster.test_security import grant, may_read, refusal
from connect.pki import authority
from support import Backend, Reply, eventually, flow, secret
from web.helpers import Door

ZONE = "topology.kubernetes.io/zone"


def account(name):
    return {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}


def avoiding(node):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": [node]}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


def runs_on(ns, name, *nodes):
    eventually(lambda: sorted(workers(ns, name).values()) == sorted(nodes), 120, f"workers on {nodes}")
    assert ns.wait(name)["status"]["workers"]["nodes"] == len(nodes)


def test_the_charts_defaults_hold_until_a_flow_sets_its_own(release, ns, name):
    one, two = release.node(1), release.node(2)
    release.kubectl("create", "priorityclass", name, "--value=10")
    with release.network.entered():
        proxy = Backend(host=release.network.host).start()
    defaults = {
        "affinity": avoiding(one),
        "serviceAccountName": "integration",
        "priorityClassName": name,
        "podLabels": {"team": "platform", "cost": "shared"},
        "tls": {"caSecretName": "company"},
        "proxy": {"url": proxy.url, "secretName": "proxy", "noProxy": ["corp.invalid"]},
    }
    try:
        release.install({"workers": defaults})
        login = secret("proxy", username="me", password="word")
        ns.apply(account("integration"), authority().secret("company"), login)
        ns.apply(
            Door().flow(name="plain"),
            Door().flow(name="own", workers={"affinity": avoiding(two), "podLabels": {"team": "billing"}}),
            flow("clock", {"timer": {"interval": "1s"}}, [{"http": {"url": "http://erp.invalid/"}}]),
        )
        runs_on(ns, "plain", two)
        runs_on(ns, "own", one)
        request = proxy.wait(1, 120)[0]
        assert (request.path, request.headers["Proxy-Authorization"]) == (
            "http://erp.invalid/",
            "Basic bWU6d29yZA==",
        )
    finally:
        proxy.stop()
        release.kubectl("delete", "priorityclass", name)

    (pod,) = ns.items("pods", "team=billing,cost=shared")
    assert (pod["spec"]["serviceAccountName"], pod["spec"]["priority"]) == ("integration", 10)
    assert not [volume for volume in pod["spec"]["volumes"] if "kube-api-access" in volume["name"]]
    variables = {each["name"]: each.get("value") for each in pod["spec"]["containers"][0]["env"]}
    assert (variables["WEIR_CA_SECRET"], variables["WEIR_NO_PROXY"]) == ("company", "corp.invalid")


def test_a_service_account_that_is_taken_out_of_a_flow_leaves_its_pods(ns):
    def accounts():
        return [pod["spec"]["serviceAccountName"] for pod in ns.pods("f")]

    ns.apply(account("cloud"), Door().flow(name="f", workers={"count": 1, "serviceAccountName": "cloud"}))
    eventually(lambda: accounts() == ["cloud"], 120)
    ns.apply(Door().flow(name="f", workers={"count": 1}))
    eventually(lambda: accounts() == ["default"], 120)


def test_workers_that_must_spread_over_zones_count_only_nodes_in_one(cluster, ns):
    one, two = cluster.node(1), cluster.node(2)
    try:
        cluster.kubectl("label", "node", one, f"{ZONE}=a")
        ns.apply(Door().flow(name="f", workers={"zoneSpread": "Required"}))
        runs_on(ns, "f", one)
        cluster.kubectl("label", "node", two, f"{ZONE}=b")
        runs_on(ns, "f", one, two)
    finally:
        cluster.kubectl("label", "node", one, two, f"{ZONE}-")


def test_a_drain_moves_every_kind_of_worker_and_loses_nothing(nodes, ns, rabbitmq, backend, name):
    ns.apply(
        rabbitmq.documents(createQueues=True),
        relay("spread", name),
        caller("ordered", f"{name}.out", backend.url, ordering="Queue"),
        Door().flow(name="fixed", workers={"count": 2}),
    )
    for each in ("spread", "ordered", "fixed"):
        ns.wait(each)
    (pod,) = ns.pods("ordered")
    assert pod["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "true"
    drained = pod["spec"]["nodeName"]
    texts = [str(number) for number in range(200)]
    backend.answer(Reply(delay=0.1))
    rabbitmq.send(name, *texts)
    backend.wait(1)

    # Other tests leave pods that no controller owns.
    drain = ("drain", drained, "--pod-selector=app.kubernetes.io/name in (weir-worker,weir-operator)")
    assert "--delete-emptydir-data" in nodes.run("kubectl", *drain, check=False).stderr
    nodes.kubectl(*drain, "--delete-emptydir-data", "--timeout=240s")
    backend.answer(200)
    for each, count in (("spread", "1/1"), ("ordered", "1/1"), ("fixed", "2/2")):
        shows(ns, each, "True", count)
        assert drained not in workers(ns, each).values()
    assert sorted(request.text for request in backend.wait(len(texts))) == sorted(texts)


def suspended(**spec):
    return Door(port=8080).flow(name="f", suspend=True, **spec)


def may(verb, group, resource, *names):
    return {"apiGroups": [group], "resources": [resource], "verbs": [verb], "resourceNames": list(names)}


DEPLOYS = may("create", "apps", "deployments")
GUARDED = [
    (
        {"workers": {"serviceAccountName": "cloud"}},
        "ServiceAccount cloud",
        may("use", "", "serviceaccounts", "cloud"),
    ),
    (
        {"workers": {"priorityClassName": "high"}},
        "PriorityClass high",
        may("use", "scheduling.k8s.io", "priorityclasses", "high"),
    ),
    ({"workers": {"podLabels": {"app": "payments"}}}, "podLabels sets app", DEPLOYS),
    ({"workers": {"podAnnotations": {"role": "admin"}}}, "podAnnotations sets role", DEPLOYS),
    ({"workers": {"proxy": {"url": "http://proxy.invalid"}}}, "workers.proxy applies to brokers", may_read()),
    ({"workers": {"tls": {"caSecretName": "hers"}}}, "workers.tls applies to brokers", may_read()),
    ({"expose": {"service": {"type": "NodePort"}}}, "create services", may("create", "", "services")),
    (
        {"expose": {"ingress": {"host": "a.invalid"}}},
        "create ingresses",
        may("create", "networking.k8s.io", "ingresses"),
    ),
    (
        {"expose": {"httpRoute": {"parentRefs": [{"name": "public"}]}}},
        "create httproutes",
        may("create", "gateway.networking.k8s.io", "httproutes"),
    ),
]


@pytest.mark.parametrize(("spec", "cause", "right"), GUARDED, ids=[cause for _, cause, _ in GUARDED])
def test_a_setting_needs_the_right_that_it_stands_for(ns, spec, cause, right):
    ann = grant(ns, "ann", may_read("hers"))
    assert cause in refusal(ann, suspended(**spec))
    ann.apply(suspended(workers=ONE))
    assert cause in refusal(ann, suspended(**spec))
    grant(ns, "bob", may_read("hers"), right).apply(suspended(**spec))

    # What another has set may stay, but for an identity: an edit decides what is done with that.
    edit = ann.patch("iflow", "f", {"spec": {"concurrency": 2}}, check=False)
    assert bool(edit.returncode) == ("ServiceAccount" in cause), edit.stderr
    ann.patch("iflow", "f", {"spec": {"suspend": False}})


def test_the_chart_can_open_labels_to_every_author(release, ns):
    release.install({"admissionPolicy": {"allowedPodKeys": ["team"]}})
    ann = grant(ns, "ann", may_read("hers"))
    eventually(lambda: ann.apply(suspended(workers={"podLabels": {"team": "a"}})))
    assert "podLabels sets app" in refusal(ann, suspended(workers={"podLabels": {"team": "a", "app": "b"}}))
