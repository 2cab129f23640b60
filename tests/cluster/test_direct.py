"""Flows that call flows, under the operator."""

import json

from cluster.flows import ONE, config_map, relay, replaced, shows, workers
from cluster.test_security import grant, may_read, refusal
from support import eventually, flow, message, secret

CALL = {"direct": {"address": "stamp"}}


def stamp(steps, name="stamp", **spec):
    return flow(name, {"direct": {"address": "stamp"}}, steps, **spec)


def test_a_change_rolls_the_callers_and_a_bad_one_leaves_them_running(ns, rabbitmq, name):
    def version(text):
        send = {"amqp": {"broker": "main", "queue": f"{name}.out"}}
        return stamp([{"setBody": {"text": text + " in ${ flow.name }"}}, send])

    def stamped():
        rabbitmq.send(name, message(b"x"))
        return bytes(rabbitmq.receive(f"{name}.out", 1)[0].body).decode()

    source = {"amqp": {"broker": "main", "queue": name}}
    rabbitmq.declare(f"{name}.out")
    ns.apply(rabbitmq.documents(createQueues=True), flow("orders", source, [CALL], workers=ONE))
    shows(ns, "orders", "there is no flow with the address stamp")

    ns.apply(version("one"))
    ns.wait("orders")
    shows(ns, "stamp", "True", "0/0", "runs within orders")
    assert [it["metadata"]["name"] for it in ns.items("deployments")] == ["orders"]
    assert (stamped(), ns.status("orders")["connections"]["parallelProducers"]) == ("one in orders", 1)

    before = workers(ns, "orders")
    ns.apply(version("two"))
    ns.wait("stamp")
    assert not before.keys() & workers(ns, "orders").keys()
    replaced(ns, "orders", before)
    assert stamped() == "two in orders"

    ns.apply(version("three") | {"spec": version("three")["spec"] | {"processes": {"p": [{"stpo": {}}]}}})
    shows(ns, "stamp", "False", "its callers keep the last good version")
    shows(ns, "orders", "flow stamp is invalid", "the last good workers keep running")
    ns.apply(version("two"), stamp([CALL], "twin"))
    for each in ("orders", "stamp", "twin"):
        shows(ns, each, "flows stamp and twin have the same address")
    assert stamped() == "two in orders"
    ns.kubectl("delete", "iflow", "twin")
    shows(ns, "stamp", "True", "runs within orders")


def test_a_flow_that_becomes_a_called_one_loses_its_workers(ns, rabbitmq, name):
    ns.apply(rabbitmq.documents(createQueues=True), relay("stamp", name, workers=ONE))
    ns.wait("stamp")
    ns.apply(stamp([{"stop": {}}]))
    shows(ns, "stamp", "True", "no flow calls it")
    eventually(lambda: not ns.items("deployments,pods,configmaps", "weir.dev/flow=stamp"), 120)


def test_a_caller_gains_no_say_over_a_secret_that_its_author_may_not_read(ns):
    ann, timer = grant(ns, "ann", may_read("hers")), {"timer": {"interval": "1h"}}
    erp = {"http": {"url": "${ param.url }", "auth": {"basic": {"secretName": "theirs"}}}}
    theirs = stamp([erp], parameters={"values": {"url": "https://erp.invalid"}}, store={"secretName": "db"})
    ns.apply(secret("theirs", username="a", password="b"), theirs)
    assert "it names the Secret" in refusal(ann, stamp([erp], "copy"))
    assert "linked" in refusal(ann, flow("forged", timer, [CALL], linked={"stamp": theirs["spec"]}))

    own = {"parameters": {"values": {"url": "https://ann.invalid"}}, "suspend": True}
    ann.apply(flow("steers", timer, [CALL], **own), flow("reads", timer, [CALL, {"store": {"write": "x"}}]))

    (stored,) = eventually(lambda: ns.items("configmaps", "weir.dev/flow=steers"))
    (step,) = json.loads(stored["data"]["plan.json"])["flow"]["linked"]["stamp"]["processes"]["stamp/steps"]
    assert step["http"]["url"] == "https://erp.invalid"
    shows(ns, "reads", "spec.store: must be the same as that of flow stamp")


def test_a_called_flow_is_not_ready_while_a_caller_runs_its_earlier_config_map(ns):
    door = {"http": {"port": 8080, "auth": {"none": {}}}}
    called = stamp([{"script": {"configMap": "scripts", "key": "a.js"}}])
    ns.apply(config_map("scripts", {"a.js": "1"}), called, flow("orders", door, [CALL], workers=ONE))
    ns.wait("orders")
    shows(ns, "stamp", "True", "runs within orders")

    ns.apply(flow("orders", door, [CALL], workers=ONE | {"nodeSelector": {"pool": "none"}}))
    ns.apply(config_map("scripts", {"a.js": "2"}))
    shows(ns, "stamp", "False", "an earlier version still runs within orders")
    ns.apply(config_map("scripts", {"a.js": "("}))
    shows(ns, "stamp", "SyntaxError", "its callers keep the last good version")
    ns.apply(config_map("scripts", {"a.js": "2"}), flow("orders", door, [CALL], workers=ONE))
    shows(ns, "stamp", "True", "runs within orders")
