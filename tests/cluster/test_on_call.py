"""The console and `weir status` on a flow with several workers and a log in PostgreSQL."""

import contextlib
import json
import threading

import pytest
from playwright.sync_api import expect

from cluster.flows import shows, workers
from monitor.helpers import browsing, documents, order, started
from monitor.test_console import picture
from monitor.test_console_figures import tile
from support import BIN, eventually, secret
from support.cluster import OPERATOR

TWO = {"count": 2}


@contextlib.contextmanager
def console(ns):
    command, cluster = [BIN / "weir", "console", "-n", ns.name], ns.cluster
    with cluster.network.entered(), started(command, env=cluster.env) as process, browsing(process) as page:
        yield page


def status(ns, *flags):
    return json.loads(ns.weir("status", "orders", "-o", "json", *flags, check=False).stdout)


@pytest.mark.parametrize("kind", ["rabbitmq", "artemis"])
def test_two_workers_are_added_up_and_share_one_log(request, ns, postgres, backend, name, kind):
    broker, answer = request.getfixturevalue(kind), threading.Event()
    backend.answer(lambda request: answer.wait(120) and (400 if request.text == "m7" else 200))
    log = {"store": {"secretName": "log"}, "messageLog": {"keys": {"order": "body"}}}
    ns.apply(secret("log", uri=postgres.new_database()))
    ns.apply(documents(broker, name, backend.url, {"maxRetries": 10}, workers=TWO, concurrency=2, **log))
    ns.wait("orders")
    with console(ns) as page:
        page.get_by_role("link", name="orders").click()
        expect(tile(page, "Workers")).to_have_text("2/2")
        broker.send(name, *(order(f"m{n}") for n in range(120)))
        for label, value in {"In progress": "4", "Backlog": "116", "Waiting": "0"}.items():
            expect(tile(page, label)).to_have_text(value)
        answer.set()
        for label, value in {"Dead letters": "1", "Backlog": "0", "In progress": "0"}.items():
            expect(tile(page, label)).to_have_text(value)

        backend.stop()
        broker.send(name, *(order(f"late{n}") for n in range(40)))
        expect(tile(page, "Waiting")).to_have_text("40")
        expect(page.locator(".pill")).to_have_text("Paused")
        shows(ns, "orders", "False", "Paused", "2/2")
        live = status(ns)["live"]
        assert live["backlog"] + live["inProgress"] + live["waiting"] == 40
        picture(page, f"cluster-{kind}")

        page.keyboard.press("c")
        expect(page.locator("tbody .number")).to_have_text(["2", "2", "2"])

        # The log outlives the workers that wrote it.
        ns.kubectl("delete", "pods", *workers(ns, "orders"))
        eventually(lambda: len(status(ns)["live"]["workers"]) == 2, 120)
        page.keyboard.press("m")
        page.get_by_label("Status").select_option("Completed")
        page.get_by_role("button", name="Search").click()
        page.get_by_role("button", name="Next page").click()
        expect(page.locator("tbody tr")).to_have_count(119)
        expect(page.get_by_text("is complete only since")).to_have_count(0)
        page.get_by_label("Status").select_option("any")
        page.get_by_label("Business key").fill("order=m7")
        page.get_by_role("button", name="Search").click()
        page.get_by_role("button", name="m7", exact=True).click()
        expect(page.locator(".history b")).to_have_text(["Received", "Attempt 1 failed", "Failed"])


def test_with_no_operator_an_old_ready_is_not_shown(cluster, ns, rabbitmq, name):
    limited = rabbitmq.documents(createQueues=True, connections={"limit": 4})
    ns.apply(limited, documents(rabbitmq, name, workers=TWO)[1:])
    ns.wait("orders")
    ns.kubectl("create", "role", "look", "--verb=get,list", "--resource=integrationflows,messagebrokers,pods")
    ns.kubectl("create", "rolebinding", "look", "--role=look", "--user=bob")
    assert status(ns)["ready"]
    replicas = cluster.system.get("deployment", "weir-operator")["spec"]["replicas"]
    cluster.system.kubectl("scale", "deployment/weir-operator", "--replicas=0")
    try:
        eventually(lambda: not cluster.system.items("pods", OPERATOR), 120)
        with console(ns) as page:
            expect(page.locator(".pill")).to_have_text("No operator")
            assert (status(ns)["ready"], status(ns)["workers"]) == (None, "2/2")

            # Under a connection limit, only the operator lets their successors start.
            ns.kubectl("delete", "pods", *workers(ns, "orders"))
            expect(page.locator(".pill")).to_have_text("No worker")
            expect(page.locator("tbody tr")).to_contain_text("no operator leads")
            picture(page, "no-operator")
        shows(ns, "orders", "True", "2/2")
        found = status(ns)
        assert (found["ready"], found["workers"]) == (False, "0/2")
        assert "no operator leads" in found["message"]
        assert "no worker answers" in found["message"]
        # Bob may not read the Lease.
        found = status(ns, "--as=bob")
        assert (found["ready"], found["message"]) == (False, "no worker answers")
    finally:
        cluster.system.kubectl("scale", "deployment/weir-operator", f"--replicas={replicas}")
    eventually(lambda: status(ns)["ready"], 120)
