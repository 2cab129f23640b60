"""`weir trace`, and the same in the console."""

import contextlib
import json
import subprocess

from playwright.sync_api import expect

from monitor.helpers import Commands, browsing, documents, order
from support import Reply, eventually, flow, message

MARKUP = "<b>Customer 10005 is blocked</b>"


@contextlib.contextmanager
def tracing(cli, *arguments):
    eventually(lambda: cli.json("status", "orders")["live"]["workers"])
    with cli.started("trace", "orders", *arguments, stderr=subprocess.PIPE) as process:
        assert "waiting for the next" in process.stderr.readline()
        yield process


def test_it_shows_the_next_attempts_and_ends(weir, rabbitmq, backend, name):
    backend.answer(Reply(422, MARKUP.encode()))
    running = weir(documents(rabbitmq, name, backend.url))
    with tracing(Commands(running), "--count", "2") as process:
        rabbitmq.send(name, *(order(f"order-{number}") for number in range(20)))
        shown = process.communicate(timeout=60)[0]
    assert process.returncode == 0
    assert shown.count(f"answer 422: {MARKUP}") == shown.count("=> exhausted; erp failed: HTTP 422") == 2
    eventually(lambda: rabbitmq.depth(f"DLQ.{name}") == 20)
    assert "Customer" not in running.log()


def test_it_waits_for_one_message_and_cuts_what_is_long(weir, rabbitmq, backend, name):
    given = documents(rabbitmq, name)
    steps = [{"split": {"over": "json", "call": "one"}}]
    one = [{"when": "json == 2999", "fail": {"permanent": True, "message": "the last"}}]
    given[-1] = flow("orders", given[-1]["spec"]["from"], steps, retryPolicy="p", processes={"one": one})
    with tracing(Commands(weir(given)), "wanted", "-o", "json") as process:
        body = json.dumps(list(range(3000))).encode()
        rabbitmq.send(name, message(b"[]", id="other"), message(body, id="wanted"))
        trace = json.loads(process.communicate(timeout=60)[0])
    assert trace["id"] == "wanted"
    assert trace["arrived"]["body"] == {"text": body[:4096].decode(), "size": len(body), "cut": True}
    assert (len(trace["steps"]), trace["steps"][-1]["error"]) == (201, "the last")
    assert trace["leftOut"] >= 2799


def test_it_hides_what_looks_like_a_credential(weir, rabbitmq, backend, name):
    backend.answer(Reply(200, b'{"access_token": "s3cret-value", "user": "ann"}'))
    given = documents(rabbitmq, name, backend.url)
    given[-1]["spec"]["steps"].append({"setProperties": {"token": "${ response.json.access_token }"}})
    with tracing(Commands(weir(given)), "--count", "1") as process:
        rabbitmq.send(name, order("first"))
        shown = process.communicate(timeout=60)[0]
    assert "s3cret" not in shown and '"user": "ann"' in shown and "property token: [hidden]" in shown


def test_it_says_why_nothing_will_come(weir, rabbitmq, name, tmp_path):
    refused = Commands.on(tmp_path, documents(rabbitmq, name))("trace", "orders", code=1)
    assert "no `weir run` of flow orders answers" in refused.stderr
    running = weir(documents(rabbitmq, name))
    with tracing(Commands(running)) as process:
        running.stop()
        assert "has stopped" in process.communicate(timeout=60)[1]
    assert process.returncode == 1


def test_the_console_shows_it_as_text(weir, rabbitmq, backend, name):
    backend.answer(Reply(422, MARKUP.encode()))
    cli = Commands(weir(documents(rabbitmq, name, backend.url)))
    with cli.started("console") as process, browsing(process) as page:
        page.get_by_role("link", name="orders").click()
        page.get_by_role("button", name="Trace").click()
        dialog = page.get_by_role("dialog")
        dialog.get_by_role("button", name="Start").click()
        expect(dialog).to_contain_text("Waiting for messages")
        rabbitmq.send(name, order("first"))
        expect(dialog.locator("li.bad pre")).to_have_text(MARKUP)
        dialog.get_by_role("button", name="Stop").click()
        expect(dialog).not_to_contain_text("Waiting for messages")
        expect(dialog).to_contain_text("first, attempt 1")


def test_it_says_which_of_the_parallel_parts_a_step_ran_on(weir, rabbitmq, backend, name):
    backend.answer(lambda request: Reply(422 if request.text == "bad" else 200, request.text, delay=0.2))
    given = documents(rabbitmq, name, backend.url)
    spec = given[-1]["spec"]
    spec["processes"] = {"one": spec["steps"]}
    spec["steps"] = [{"setHeaders": {"A": "1"}}, {"split": {"over": "json", "call": "one", "parallel": 2}}]
    with tracing(Commands(weir(given)), "--count", "1") as process:
        rabbitmq.send(name, message(b'["good", "bad"]', id="order"))
        shown = process.communicate(timeout=60)[0]
    assert "  steps[0]\n" in shown
    assert "erp, part #1\n    answer 200: good" in shown and "erp, part #2\n    answer 422: bad" in shown
