"""How callers reach a source that listens: its Service, Ingress and HTTPRoute, and all through a rollout."""

import contextlib
import http.client
import threading
from concurrent.futures import ThreadPoolExecutor

from cluster.flows import ONE, replaced, shows, workers
from support import consistently, eventually
from web.helpers import Door

DOOR = Door(port=8080)
ANYTHING = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
# The Gateway API's kind, without its schema.
HTTP_ROUTES = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {
        "name": "httproutes.gateway.networking.k8s.io",
        "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
    },
    "spec": {
        "group": "gateway.networking.k8s.io",
        "scope": "Namespaced",
        "names": {"kind": "HTTPRoute", "plural": "httproutes"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": ANYTHING}],
    },
}


def test_the_service_and_the_ingress_follow_the_flow(ns):
    service = {"type": "NodePort", "annotations": {"scheme": "internal"}}
    ingress = {
        "host": "shop.invalid",
        "path": "/orders",
        "className": "edge",
        "tlsSecretName": "not-issued-yet",
    }
    ns.apply(DOOR.flow(name="shop", workers=ONE, expose={"service": service, "ingress": ingress}))
    before = ns.wait("shop") and workers(ns, "shop")
    found = ns.get("service", "shop")
    assert (found["spec"]["type"], found["metadata"]["annotations"]["scheme"]) == ("NodePort", "internal")
    backend = {"service": {"name": "shop", "port": {"name": "http"}}}
    paths = [{"path": "/orders", "pathType": "Prefix", "backend": backend}]
    wanted = {
        "ingressClassName": "edge",
        "tls": [{"hosts": ["shop.invalid"], "secretName": "not-issued-yet"}],
        "rules": [{"host": "shop.invalid", "http": {"paths": paths}}],
    }
    assert ns.get("ingress", "shop")["spec"] == wanted

    ns.patch(
        "ingress", "shop", {"spec": {"ingressClassName": "other"}, "metadata": {"annotations": {"a": "b"}}}
    )
    eventually(lambda: ns.get("ingress", "shop")["spec"] == wanted, what="the edit to be undone")
    assert ns.get("ingress", "shop")["metadata"]["annotations"]["a"] == "b"

    ns.apply(DOOR.flow(name="shop", workers=ONE))
    ns.wait("shop")
    eventually(lambda: not ns.items("ingresses") and ns.get("service", "shop")["spec"]["type"] == "ClusterIP")
    assert "scheme" not in ns.get("service", "shop")["metadata"]["annotations"]
    consistently(lambda: workers(ns, "shop") == before)


def test_a_route_waits_for_the_gateway_api_and_goes_with_its_field(ns):
    route = {"parentRefs": [{"name": "public", "namespace": "edge"}], "hostnames": ["shop.invalid"]}
    ns.apply(DOOR.flow(name="shop", workers=ONE, expose={"httpRoute": route}))
    shows(ns, "shop", "False", "1/1", "the cluster has no HTTPRoute (gateway.networking.k8s.io/v1)")
    ns.apply(HTTP_ROUTES)
    try:
        ns.wait("shop")
        matches = [{"path": {"type": "PathPrefix", "value": "/"}}]
        rules = [{"matches": matches, "backendRefs": [{"name": "shop", "port": 8080}]}]
        assert ns.get("httproute", "shop")["spec"] == {**route, "rules": rules}
        ns.apply(DOOR.flow(name="shop", workers=ONE))
        eventually(lambda: not ns.items("httproutes"), 120)
    finally:
        ns.kubectl("delete", "crd", HTTP_ROUTES["metadata"]["name"])


def test_rollouts_break_no_request_on_kept_alive_connections(cluster, ns):
    ns.apply(DOOR.flow(name="shop", expose={"service": {"type": "NodePort"}}))
    ns.wait("shop")
    port = ns.get("service", "shop")["spec"]["ports"][0]["nodePort"]
    addresses = ns.get("node", cluster.node(1))["status"]["addresses"]
    host = next(each["address"] for each in addresses if each["type"] == "InternalIP")
    done = threading.Event()

    def call(limit):
        """Python's client repeats no request. It connects again only after `Connection: close`."""
        statuses = []
        with (
            cluster.network.entered(),
            contextlib.closing(http.client.HTTPConnection(host, port, timeout=60)) as client,
        ):
            while len(statuses) < limit and not done.wait(0.02):
                client.request("POST", "/", "order")
                response = client.getresponse()
                response.read()
                statuses.append(response.status)
        return statuses

    eventually(lambda: call(1), what="the node's port to open")
    with ThreadPoolExecutor(8) as pool:
        callers = [pool.submit(call, 20_000) for _ in range(8)]
        try:
            for concurrency in (2, 3):
                before = workers(ns, "shop")
                ns.patch("iflow", "shop", {"spec": {"concurrency": concurrency}})
                replaced(ns, "shop", before)
        finally:
            done.set()
    statuses = [status for caller in callers for status in caller.result()]
    print(len(statuses), "requests")
    assert set(statuses) == {202}
