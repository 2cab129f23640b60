"""The status names whatever holds a flow up, and keeps what the next worker needs."""

import os
import signal
from pathlib import Path

from cluster.flows import ONE, caller, relay, replaced, shows, workers
from files.ticks import tick, ticking
from support import consistently, eventually, flow, policy
from support.rig import backoff


def degraded(ns, name):
    """The reason, if the flow is Degraded."""
    found = [it for it in ns.status(name).get("conditions", []) if it["type"] == "Degraded"]
    return next((it["reason"] for it in found if it["status"] == "True"), None)


def listener(name, port=8080):
    return flow(
        name, {"http": {"port": port, "auth": {"none": {}}}}, [{"setBody": {"text": "hi"}}], workers=ONE
    )


def test_one_bad_message_does_not_degrade_a_flow_but_a_run_of_them_does(ns, rabbitmq, backend, name):
    backend.answer(422)
    ns.apply(rabbitmq.documents(createQueues=True), caller("orders", name, backend.url, workers=ONE))
    ns.wait("orders")
    rabbitmq.send(name, "bad")
    shows(ns, "orders", "True Successful 1/1 1 step erp:", "422")
    consistently(lambda: not degraded(ns, "orders"), 2)
    rabbitmq.send(name, "bad", "bad")
    eventually(lambda: degraded(ns, "orders") == "StepFailing")


def test_mistakes_that_only_the_operator_can_find_are_named(ns, rabbitmq, name):
    def passes_on(source, target):
        steps = [{"amqp": {"broker": "main", "queue": f"{name}.{target}"}}]
        return flow(source, {"amqp": {"broker": "main", "queue": f"{name}.{source}"}}, steps, workers=ONE)

    ns.apply(
        rabbitmq.documents(),
        relay("misspelt", name, retryPolicy="patinet"),
        listener("listener", 9090),
        passes_on("ping", "pong"),
        passes_on("pong", "ping"),
    )
    shows(ns, "listener", "spec.from.http.port: 9090 is taken")
    for each in ("ping", "pong"):
        shows(ns, each, "leads back to this flow")
    ns.apply(passes_on("pong", "end"))
    for each in ("ping", "pong"):
        ns.wait(each, "Stalled", "False")
    shows(ns, "misspelt", "RetryPolicy patinet does not exist")
    eventually(lambda: degraded(ns, "misspelt") == "MissingReference", 120)


def test_a_refused_write_and_a_pod_that_cannot_be_created_show(ns):
    """A webhook that cannot be reached makes the API server answer 500."""
    webhook = {
        "name": "down.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": ns.name, "name": "absent"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
        "rules": [
            {
                "apiGroups": ["apps"],
                "apiVersions": ["v1"],
                "operations": ["CREATE"],
                "resources": ["deployments"],
            }
        ],
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    ns.kubectl("create", "quota", "none", "--hard=pods=0")
    ns.apply(kind | {"metadata": {"name": ns.name}, "webhooks": [webhook]})
    try:
        attempt = ("create", "deployment", "any", "--image=any", "--dry-run=server")
        eventually(lambda: ns.run(*attempt, check=False).returncode)
        ns.apply(listener("listener"))
        shows(ns, "listener", "False Failed 0/1", "down.example.com")
        assert degraded(ns, "listener") == "ApiError"
    finally:
        ns.kubectl("delete", kind["kind"], ns.name)
    shows(ns, "listener", "a worker cannot start", "exceeded quota")


def test_a_flow_can_be_suspended_while_its_change_is_refused(ns):
    ns.apply(listener("listener"))
    ns.wait("listener")
    ns.patch("iflow", "listener", {"spec": {"workers": {"podLabels": {"team": "not a label"}}}})
    shows(ns, "listener", "not a label", "the last good workers keep running")
    ns.patch("iflow", "listener", {"spec": {"suspend": True}})
    eventually(lambda: not ns.pods("listener"), 120)


def test_the_trial_of_an_earlier_change_does_not_hold_the_quota_against_the_next(ns):
    def change(**settings):
        ns.apply(flow("clock", {"timer": {"interval": "1h"}}, [{"stop": {}}], workers=ONE | settings))

    ns.kubectl("create", "quota", "two", "--hard=pods=2")
    change()
    before = ns.wait("clock") and workers(ns, "clock")
    change(nodeSelector={"pool": "none"})
    shows(ns, "clock", "no node can take it")
    change(podLabels={"team": "billing"})
    replaced(ns, "clock", before)


def test_a_worker_that_hangs_is_named_before_its_probes_fail(ns):
    ns.apply(listener("listener"))
    ns.wait("listener")
    (pod,) = ns.pods("listener")
    container = pod["status"]["containerStatuses"][0]["containerID"].split("://")[1]
    (process,) = [it for it in Path("/proc").glob("[0-9]*") if is_worker_in(container, it)]
    os.kill(int(process.name), signal.SIGSTOP)
    try:
        shows(ns, "listener", "Unknown", "does not answer")
        assert ns.pods("listener")[0]["status"]["containerStatuses"][0]["ready"]
    finally:
        os.kill(int(process.name), signal.SIGCONT)
    ns.wait("listener")


def is_worker_in(container, process):
    try:
        is_worker = (process / "comm").read_text() == "weir-worker\n"
        return is_worker and container in (process / "cgroup").read_text()
    except OSError:
        return False


def test_the_status_keeps_former_queues_and_the_ticks_that_wait(ns, rabbitmq, backend, name):
    backend.answer(500, 200)
    ns.apply(
        rabbitmq.documents(createQueues=True),
        relay("orders", f"{name}.old", suspend=True),
        policy("slow", backoff=backoff("1h")),
        ticking(backend, {"interval": "1s"}, retryPolicy="slow"),
    )

    def dead_letter_queues():
        return [it["deadLetter"] for it in ns.status("orders").get("queues", [])]

    eventually(lambda: dead_letter_queues() == [f"DLQ.{name}.old"])
    ns.apply(relay("orders", f"{name}.new", suspend=True))
    eventually(lambda: dead_letter_queues() == [f"DLQ.{name}.new", f"DLQ.{name}.old"])

    waiting = round(tick(backend.wait(1, 120)[0]) * 1000)
    eventually(lambda: str(waiting) in ns.status("clock").get("timer", ""))
