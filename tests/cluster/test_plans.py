"""A plan holds what its flow reads from ConfigMaps, and a change that cannot connect is not rolled out."""

import base64

from cluster.flows import ONE, caller, config_map, own_login, relay, replaced, sampling, shows, workers
from support import consistently, eventually, flow, secret


def scripted(queue, url, *scripts, **spec):
    steps = [{"script": {"configMap": each, "key": "a.js"}} for each in scripts]
    source = {"amqp": {"broker": "main", "queue": queue}}
    return flow("orders", source, [*steps, {"http": {"url": url}}], workers=ONE, **spec)


def appends(word, padding=0):
    return f"message.body = message.body + ' {word}' // {'x' * padding}"


def test_an_edit_of_a_config_map_is_checked_and_rolled_out(ns, rabbitmq, backend, name):
    def result():
        count = len(backend.requests) + 1
        rabbitmq.send(name, "in")
        return backend.wait(count)[-1].text

    ns.apply(rabbitmq.documents(createQueues=True), scripted(name, backend.url, "scripts"))
    shows(ns, "orders", "ConfigMap scripts does not exist")
    ns.apply(config_map("scripts", {"a.js": appends("one")}))
    first = ns.wait("orders") and workers(ns, "orders")
    assert result() == "in one"

    ns.apply(config_map("scripts", {"a.js": appends("one"), "unread.js": "("}))
    consistently(lambda: workers(ns, "orders") == first, 3)
    ns.apply(config_map("scripts", {"a.js": appends("two")}))
    replaced(ns, "orders", first)
    assert result() == "in two"
    eventually(lambda: len(ns.items("configmaps", "weir.dev/flow")) == 2, what="the old plan and copy to go")

    ns.apply(config_map("scripts", {"a.js": "let a = ("}))
    shows(ns, "orders", "spec.steps[0].script.configMap", "the last good workers keep running")
    ns.apply(config_map("scripts", {"b.js": ""}))
    shows(ns, "orders", "there is no key a.js")
    ns.kubectl("delete", "configmap", "scripts")
    shows(ns, "orders", "ConfigMap scripts does not exist")
    ns.kubectl("delete", "pod", *workers(ns, "orders"))
    assert result() == "in two"


def test_a_plan_can_exceed_a_mebibyte(ns, rabbitmq, backend, name):
    binary = config_map("b", {}) | {
        "binaryData": {"a.js": base64.b64encode(appends("b", 10**6).encode()).decode()}
    }
    ns.apply(
        rabbitmq.documents(createQueues=True),
        config_map("a", {"a.js": appends("a", 10**6)}),
        binary,
        scripted(name, backend.url, "a", "b"),
        flags=("--server-side",),
    )
    ns.wait("orders")
    rabbitmq.send(name, "in")
    assert backend.wait()[0].text == "in a b"


def test_a_change_that_cannot_connect_leaves_a_limited_flow_its_only_worker(ns, rabbitmq, backend, name):
    def delivers(queue):
        count = len(backend.requests) + 1
        rabbitmq.send(queue, str(count))
        assert backend.wait(count, 120)[-1].text == str(count)

    def reason():
        return next(it["reason"] for it in ns.status("orders")["conditions"] if it["type"] == "Degraded")

    rabbitmq.declare(name)
    limited = own_login(rabbitmq, name, connections={"limit": 1})
    limited[1]["spec"]["createQueues"] = False
    with sampling(lambda: rabbitmq.connections(name)) as counts:
        ns.apply(limited, caller("orders", name, backend.url, workers=ONE))
        ns.wait("orders")

        ns.apply(secret("next", username=name, password="wrong"))
        ns.patch("mb", "main", {"spec": {"auth": {"sasl": {"secretName": "next"}}}})
        shows(
            ns, "orders", "False Successful 1/1 1 the change cannot connect", "last good workers keep running"
        )
        assert reason() == "CannotConnect"
        delivers(name)
        ns.apply(secret("next", username=name, password="password"))
        ns.wait("orders", timeout=240)

        ns.apply(caller("orders", f"{name}.new", backend.url, workers=ONE))
        shows(ns, "orders", "False Successful 1/1", f"queue {name}.new does not exist")
        delivers(name)
        rabbitmq.declare(f"{name}.new")
        ns.wait("orders", timeout=240)
        delivers(f"{name}.new")
    assert max(counts) == 1
    assert len(backend.requests) == 3
    eventually(lambda: not ns.items("pods", "weir.dev/trial"))


def test_a_login_that_finds_a_free_connection_stops_no_worker(ns, rabbitmq, name):
    for queue in (name, f"{name}.out"):
        rabbitmq.declare(queue)
    orders = relay("orders", name, workers=ONE)
    ns.apply(rabbitmq.documents(connections={"limit": 4}), orders)
    before = ns.wait("orders") and workers(ns, "orders")

    orders["spec"]["steps"][0]["amqp"]["queue"] = f"{name}.next"
    ns.apply(orders)
    shows(ns, "orders", "False Successful 1/1", f"queue {name}.next does not exist")
    assert workers(ns, "orders") == before

    rabbitmq.declare(f"{name}.next")
    pods = ns.kubectl("get", "pods", "-o", "name").split()
    ns.kubectl("delete", *(pod for pod in pods if "-login-" in pod))
    replaced(ns, "orders", before)
    rabbitmq.send(name, "passed on")
    rabbitmq.receive(f"{name}.next")
    eventually(lambda: not ns.items("pods", "weir.dev/trial"))
