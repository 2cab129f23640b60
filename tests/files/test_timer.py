"""The timer."""

import base64
import contextlib
import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from files.ticks import assert_each_once, tick, ticking
from support import BIN, Reply, Weir, encode, eventually, free_port, message, run_weir, secret
from support.process import spawn
from support.rig import assert_waited, backoff


def test_ticks_that_fall_during_a_restart_are_made_up(weir, backend):
    process = weir(ticking(backend, {"interval": "250ms"}))
    backend.wait(2)
    assert process.stop() == 0
    time.sleep(1)
    process.start()
    assert_each_once(backend, 0.25)


def test_workers_that_share_a_database_run_each_tick_once(weir, backend, postgres):
    documents = [
        secret("postgres", uri=postgres.new_database()),
        ticking(backend, {"interval": "200ms"}, store={"secretName": "postgres"}),
    ]
    first, _ = weir(documents), weir(documents)
    backend.wait(len(backend.requests) + 8)
    assert first.stop() == 0
    assert_each_once(backend, 0.2)


def test_cron_ticks_in_its_zone(weir, backend):
    weir(ticking(backend, {"cron": "* * * * * *", "timeZone": "Asia/Kathmandu"}))
    assert backend.wait()[0].headers["Tick"].endswith("+05:45")


def test_an_exhausted_tick_can_be_replayed(weir, backend):
    backend.answer(400, 200)
    process = weir(ticking(backend, {"interval": "500ms"}))
    failed = backend.wait()[0].headers["Id"]
    site = ("clock", "-f", process.file, "--state", process.state)
    eventually(lambda: failed in run_weir("dead-letters", "list", *site, "-o", "json").stdout)
    assert run_weir("dead-letters", "replay", *site, "--all", "--yes").returncode == 0
    eventually(lambda: [request.headers["Id"] for request in backend.requests].count(failed) == 2)


class Pod(Weir):
    """A worker with no database, as the operator runs it. `after` is the pod that it follows."""

    def __init__(self, folder, ticks, retries=None, after=None):
        super().__init__(folder)
        self.admin_port = free_port()
        plan = {"namespace": "default", "name": "clock", "flow": ticks["spec"], "brokers": {}}
        (folder / "plan.json").write_text(json.dumps(plan | {"policy": retries or {}}))
        self.env = {"WEIR_HANDOVER": (after.folder / "last-word").read_text() if after else ""}

    def start(self):
        self.kill()
        options = [f"--{folder}={self.folder}" for folder in ("secrets", "config-maps", "state")]
        options += [f"--listen=127.0.0.1:{self.port}", f"--admin=127.0.0.1:{self.admin_port}"]
        command = [BIN / "weir-worker", "--plan=plan.json", "--handover-file=last-word", *options]
        self.process = spawn(command, self.folder / "log", self.env)
        return self

    def dead_letters(self, action):
        return self.ask({"job": ["deadLetters", {"action": action}]})

    def ask(self, ask):
        request = json.dumps({"namespace": "default", "flow": "clock", "who": "test", "ask": ask})
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.admin_port, timeout=60)
        ) as admin:
            admin.request("POST", "/v1/ask", request, {"Content-Type": "application/json"})
            return admin.getresponse().read().decode()


@pytest.fixture
def pod(tmp_path):
    started = []

    def start(*arguments, **settings):
        started.append(Pod(tmp_path / f"pod-{len(started)}", *arguments, **settings).start())
        return started[-1]

    yield start
    for each in started:
        each.kill()


def test_with_no_database_a_new_pod_goes_on_where_the_last_left_off(pod, backend):
    ticks = ticking(backend, {"interval": "200ms"})
    first = pod(ticks)
    backend.wait(3)
    assert "set store.secretName" in json.loads(first.get("/status"))["notes"][0]
    assert first.stop() == 0
    time.sleep(1)
    pod(ticks, after=first)
    assert_each_once(backend, 0.2)


def test_with_no_database_a_tick_that_a_crash_cut_short_runs_again(pod, backend):
    backend.answer(Reply(delay=30), 200)
    worker = pod(ticking(backend, {"interval": "200ms"}, concurrency=1))
    interrupted = tick(backend.wait()[0])
    worker.kill()
    backend.requests.clear()
    time.sleep(1)
    worker.start()
    assert tick(backend.wait()[0]) == interrupted
    assert_each_once(backend, 0.2)


def test_with_no_database_a_failed_tick_keeps_its_attempts_and_its_wait_in_a_new_pod(pod, backend):
    backend.answer(500, 200)
    settings = ticking(backend, {"interval": "500ms"}), {"backoff": backoff("3s")}
    first = pod(*settings)
    failed = backend.wait(2)[0].headers["Id"]
    assert first.stop() == 0
    pod(*settings, after=first)

    def attempts():
        return [request for request in backend.requests if request.headers["Id"] == failed]

    eventually(lambda: len(attempts()) == 2)
    assert attempts()[1].headers["Attempt"] == "2"
    assert_waited(attempts(), 3)


def test_with_no_database_waiting_and_exhausted_ticks_outlive_their_node(pod, backend):
    backend.answer(400, 500, 200)
    settings = ticking(backend, {"interval": "500ms"}, concurrency=1), {"backoff": backoff("5s")}
    first = pod(*settings)
    exhausted, waiting = (request.headers["Id"] for request in backend.wait(2)[:2])

    def reported():
        handover = json.loads(json.loads(first.get("/status")).get("handover") or "{}")
        return handover.get("exhausted") and handover["unfinished"] and handover

    # All that the operator has of a pod that dies with its node is its last status.
    last_status = eventually(reported)
    first.kill()
    (first.folder / "last-word").write_text(json.dumps(last_status))
    second = pod(*settings, after=first)

    def attempts(id):
        return [request.headers["Attempt"] for request in backend.requests if request.headers["Id"] == id]

    eventually(lambda: attempts(waiting) == ["1", "2"])
    assert attempts(exhausted) == ["1"]
    assert exhausted in second.dead_letters("list") and "HTTP 400" in second.dead_letters("list")
    second.dead_letters("retry")
    eventually(lambda: attempts(exhausted) == ["1", "1"])
    assert exhausted not in second.dead_letters("list")


def test_with_no_database_an_extra_tick_keeps_its_answer_out_of_every_status(pod, backend):
    backend.answer(Reply(422, "Customer 10005 is blocked"))
    only = pod(ticking(backend, {"interval": "1000h"}))
    eventually(lambda: '"end"' in only.dead_letters("list"))
    only.ask({"send": [base64.b64encode(encode(message(b""))).decode()]})
    eventually(lambda: "Customer 10005" in only.dead_letters("show"))
    eventually(lambda: "HTTP 422" in json.loads(only.get("/status")).get("handover", ""))
    assert "10005" not in only.get("/status") + (only.folder / "last-word").read_text() + only.log()
    only.start()
    eventually(lambda: "Customer 10005" in only.dead_letters("show"))


def test_with_no_database_a_slow_delete_spares_a_replayed_tick_and_an_export_can_be_imported(pod, backend):
    backend.answer(400, 400, 400, 200)
    only = pod(ticking(backend, {"interval": "1000h"}))
    eventually(lambda: '"end"' in only.dead_letters("list"))

    def exported():
        answers = map(json.loads, only.dead_letters("export").splitlines())
        return [answer["entry"] for answer in answers if isinstance(answer, dict) and "entry" in answer]

    for count in (1, 2):
        only.ask({"send": [base64.b64encode(encode(message(b""))).decode()]})
        eventually(lambda count=count: len(exported()) == count)
    first, second = exported()
    with ThreadPoolExecutor() as pool:
        deleting = pool.submit(only.ask, {"job": ["deadLetters", {"action": "delete", "rate": 0.15}]})
        eventually(lambda: len(exported()) == 1)
        only.dead_letters("retry")
        backend.wait(3)
        assert '"changed":1' in deleting.result()
    eventually(lambda: [entry["id"] for entry in exported()] == [second["id"]])
    only.ask({"send": [first["amqpBase64"]]})
    assert backend.wait(4)[3].headers["Id"] == first["id"]
