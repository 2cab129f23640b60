"""The timer."""

import json
import time

import pytest

from files.ticks import assert_each_once, tick, ticking
from support import BIN, Reply, Weir, eventually, free_port, run_weir, secret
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
        plan = {"namespace": "default", "name": "clock", "flow": ticks["spec"], "brokers": {}}
        (folder / "plan.json").write_text(json.dumps(plan | {"policy": retries or {}}))
        self.env = {"WEIR_HANDOVER": (after.folder / "last-word").read_text() if after else ""}

    def start(self):
        self.kill()
        options = [f"--{folder}={self.folder}" for folder in ("secrets", "config-maps", "state")]
        options += [f"--listen=127.0.0.1:{self.port}", f"--admin=127.0.0.1:{free_port()}"]
        command = [BIN / "weir-worker", "--plan=plan.json", "--handover-file=last-word", *options]
        self.process = spawn(command, self.folder / "log", self.env)
        return self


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
