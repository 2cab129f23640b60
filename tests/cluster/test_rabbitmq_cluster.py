"""The example of a RabbitMQ cluster for production."""

import json
import re
import shutil

import pytest

from cluster.test_install_rabbitmq import IMAGE, load_rabbitmq, provide_disk
from connect.pki import authority
from support import ROOT, eventually, flow, secret

PODS = ("rabbitmq-0", "rabbitmq-1", "rabbitmq-2")
ELECTED = re.compile(r"queue 'orders'.* -> leader in term: (\d+)")


def overlay(folder, storage_class):
    """As a user would write one: with the cluster's own image and disks, and requests that fit its nodes."""
    shutil.copytree(ROOT / "deploy/rabbitmq", folder / "base")
    requests = {"cpu": "10m", "memory": "128Mi"}
    changes = [
        {"op": "add", "path": "/spec/volumeClaimTemplates/0/spec/storageClassName", "value": storage_class},
        {"op": "add", "path": "/spec/template/spec/containers/0/resources/requests", "value": requests},
        {"op": "add", "path": "/spec/template/spec/containers/0/image", "value": IMAGE},
    ]
    patch = {"target": {"kind": "StatefulSet"}, "patch": json.dumps(changes)}
    (folder / "kustomization.yaml").write_text(json.dumps({"resources": ["base"], "patches": [patch]}))
    return folder


@pytest.mark.timeout(900)
def test_three_nodes_with_tls_keep_messages_and_serve_flows_while_the_leader_is_gone(
    nodes, ns, name, backend, tmp_path
):
    nodes.node_up(3)
    load_rabbitmq(nodes, tmp_path)
    for number in (1, 2, 3):
        provide_disk(nodes, name, number)
    ns.apply(
        authority().secret("rabbitmq-ca"),
        authority().issue("rabbitmq").secret("rabbitmq-tls"),
        secret("rabbitmq-login", username="weir", password="change-me"),
        secret("rabbitmq-cookie", cookie="NOTSECRETINATEST"),
    )
    ns.kubectl("apply", "-k", overlay(tmp_path / "overlay", name))
    ns.kubectl("wait", "statefulset/rabbitmq", "--for=jsonpath={.status.readyReplicas}=3", "--timeout=270s")

    orders = {"amqp": {"broker": "main", "queue": "orders"}}

    def report(path):
        return {"http": {"url": backend.url + path, "headers": {"Tick": "${ header.JMSMessageID }"}}}

    ns.apply(
        flow("sender", {"timer": {"interval": "200ms"}}, [orders, report("/sent")]),
        flow("receiver", orders, [report("/received")], workers={"count": 1}),
    )
    ns.wait("receiver")
    ns.patch("iflow", "receiver", {"spec": {"suspend": True}})
    eventually(lambda: not ns.pods("receiver"))
    backend.wait(len(backend.requests) + 20)

    def keys(path):
        return {it.headers["Tick"] for it in backend.requests if it.path == path}

    def leader():
        logs = {pod: ns.kubectl("logs", pod, errors="replace") for pod in PODS}
        terms = [(int(term), pod) for pod, log in logs.items() for term in ELECTED.findall(log)]
        assert terms, [line for log in logs.values() for line in log.splitlines() if "orders" in line]
        return max(terms)[1]

    # Its disk ties it to its node, so it stays away while that is cordoned.
    lost = eventually(leader)
    nodes.kubectl("cordon", ns.get("pod", lost)["spec"]["nodeName"])
    ns.kubectl("delete", "pod", lost, "--grace-period=1")
    ns.patch("iflow", "receiver", {"spec": {"suspend": False}})
    sent = len(keys("/sent"))
    eventually(lambda: len(keys("/sent")) > sent + 20, 120, "more messages to be sent")
    sent = keys("/sent")
    eventually(lambda: sent <= keys("/received"), 120, "every message to arrive")
    assert ns.get("pod", lost)["status"]["phase"] == "Pending"
