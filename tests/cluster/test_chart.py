"""What the chart renders. These need no cluster."""

import json
import tarfile

import pytest
import yaml

from support import ROOT, tool
from support.cluster import CHART, run


def template(values, *flags, check=True):
    command = [tool("helm"), "template", "weir", CHART, "--namespace=weir-system", "--kube-version=1.34.0"]
    return run(*command, "--values=-", *flags, input=json.dumps(values), check=check)


def render(values, kind):
    return [
        it for it in yaml.load_all(template(values).stdout, yaml.CSafeLoader) if it and it["kind"] == kind
    ]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"watchNamespace": ["a"]}, "watchNamespace"),
        ({"watchNamespaces": "a,b"}, "watchNamespaces"),
        ({"operator": {"replicas": "two"}}, "replicas"),
        ({"workers": {"max": 0}}, "max"),
        ({"workers": {"priorityClassName": "system-node-critical"}}, "priorityClassName"),
        ({"workers": {"proxy": {"noProxy": ["a.test"]}}}, "url"),
        ({"workers": {"zoneSpread": "Always"}}, "zoneSpread"),
        ({"rabbitmq": {"enabled": True}}, "either rabbitmq.secretName or rabbitmq.password"),
        ({"watchNamespaces": ["a"], "rabbitmq": {"enabled": True, "password": "p"}}, "rabbitmq.namespace"),
    ],
)
def test_a_wrong_value_is_refused_by_name(values, cause):
    done = template(values, check=False)
    assert done.returncode and cause in done.stderr


def test_the_crds_are_the_generated_ones():
    generated = [yaml.load(path.read_text(), yaml.CSafeLoader) for path in sorted(ROOT.glob("crds/*.yaml"))]
    rendered = render({}, "CustomResourceDefinition")
    assert len(rendered) == 3
    assert [crd["spec"] for crd in rendered] == [crd["spec"] for crd in generated]
    assert render({"crds": {"install": False}}, "CustomResourceDefinition") == []


def test_the_package_holds_the_crds_and_none_of_their_source(tmp_path):
    run(tool("helm"), "package", CHART, "--destination", tmp_path)
    with tarfile.open(next(tmp_path.glob("*.tgz"))) as package:
        found = {
            name.removeprefix("weir/definitions/") for name in package.getnames() if "definitions" in name
        }
    assert found == {path.name for path in ROOT.glob("crds/*.yaml")}


def test_it_renders_the_same_each_time():
    values = {"rabbitmq": {"enabled": True, "password": "p"}, "networkPolicy": {"enabled": True}}
    assert template(values).stdout == template(values).stdout


def test_the_operator_takes_an_affinity_and_spreads_by_its_own_labels():
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "a"}]}}
    zones = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    by_team = {**zones, "labelSelector": {"matchLabels": {"team": "a"}}}
    values = {"operator": {"affinity": affinity, "topologySpreadConstraints": [zones, by_team]}}
    (deployment,) = render(values, "Deployment")
    pod, own = deployment["spec"]["template"]["spec"], deployment["spec"]["selector"]
    assert pod["affinity"] == affinity
    assert pod["topologySpreadConstraints"] == [{**zones, "labelSelector": own}, by_team]


def test_pod_monitors_follow_the_watched_namespaces():
    values = {
        "watchNamespaces": ["a", "b"],
        "monitoring": {"podMonitor": {"enabled": True, "labels": {"x": "y"}}},
    }
    operator, workers = render(values, "PodMonitor")
    assert operator["metadata"]["labels"]["x"] == workers["metadata"]["labels"]["x"] == "y"
    assert workers["spec"]["namespaceSelector"] == {"matchNames": ["a", "b"]}
    assert render({}, "PodMonitor") == []


def test_network_policies_keep_the_status_port_for_the_operator_and_prometheus():
    prometheus = {"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}
    values = {"watchNamespaces": ["a", "b"], "networkPolicy": {"enabled": True, "metricsFrom": [prometheus]}}
    workers = [it for it in render(values, "NetworkPolicy") if it["metadata"]["name"] == "weir-workers"]
    assert [it["metadata"]["namespace"] for it in workers] == ["a", "b"]

    def admitted(port):
        rules = workers[0]["spec"]["ingress"]
        covers = [
            r for r in rules if any(p["port"] <= port <= p.get("endPort", p["port"]) for p in r["ports"])
        ]
        return [peer for rule in covers for peer in rule.get("from", ["anybody"])]

    operator, scraper = admitted(9090)
    assert operator["podSelector"]["matchLabels"]["app.kubernetes.io/name"] == "weir-operator"
    assert scraper == prometheus
    assert admitted(9091) == []
    assert admitted(8080) == ["anybody"]
