"""What holds alike for every source."""

import random
import signal

import pytest

from conformance.trial import FLOW, Trial, items
from store.databases import ask
from support import Weir, consistently, eventually, resource, run_weir
from support.rig import assert_waited, backoff


@pytest.fixture
def trial(source, backend, weir):
    made = Trial(source, backend, weir)
    yield made
    made.opened.set()


@pytest.mark.not_on("timer", reason="a tick has no content")
def test_an_item_arrives_whole(trial, source):
    contents = [random.Random(8).randbytes(200_000), "Größe\r\n\n".encode()]
    source.put(*contents)
    trial.start()
    trial.wait_finished(*contents)
    assert sorted(trial.called()) == sorted(contents)


def test_an_item_stays_until_it_is_done_so_a_killed_worker_loses_nothing(trial, source):
    trial.opened.clear()
    source.put(*items(12))
    first = trial.start(concurrency=4, retries={"maxRetries": 0})
    trial.wait_calls(4)
    consistently(lambda: not source.finished(), 0.6, "every item staying")
    first.kill()
    interrupted = trial.called()
    trial.opened.set()
    trial.start(concurrency=4, retries={"maxRetries": 0})
    trial.wait_finished(*items(12))
    assert all(len(trial.attempts(item)) == 2 for item in interrupted)
    assert not source.set_aside()


def test_sigterm_finishes_what_is_in_progress_and_runs_nothing_twice(trial, source):
    trial.opened.clear()
    source.put(*items(12))
    worker = trial.start(concurrency=4, retries={"maxRetries": 0})
    trial.wait_calls(4)
    worker.signal(signal.SIGTERM)
    consistently(lambda: worker.process.poll() is None, 0.3, "the worker waiting for its calls")
    trial.opened.set()
    assert worker.wait() == 0
    assert len(trial.calls) < 12
    trial.wait_finished(*trial.called())

    worker.start()
    trial.wait_finished(*items(12))
    assert worker.stop() == 0
    assert sorted(trial.called()) == sorted(source.finished()) == items(12)


def test_a_failing_item_blocks_no_other_and_is_set_aside_whole_after_its_retries(trial, source):
    bad, invalid, good = b"bad \x00\xff", b"invalid", b"good"
    trial.status = {bad: 500, invalid: 422, good: 200}.get
    # On RabbitMQ, the first dead letter waits a moment for its new queue.
    source.put(bad, good, invalid)
    worker = trial.start(retries={"backoff": backoff("500ms", 2)}, concurrency=1)

    eventually(lambda: len(source.set_aside()) == 2)
    trial.wait_finished(good)
    assert trial.called()[-1] == bad
    assert_waited(trial.attempts(bad), 0.5, 1)
    assert [request.headers["Attempt"] for request in trial.attempts(bad)] == ["1", "2", "3"]
    aside = {each.content: each for each in source.set_aside()}
    assert [(aside[item].attempts, aside[item].step) for item in (bad, invalid)] == [(3, "erp"), (1, "erp")]
    assert "HTTP 500" in aside[bad].error and "HTTP 422" in aside[invalid].error

    def logged(item):
        entries = ask(worker, "messages", "--id", trial.attempts(item)[0].headers["Id"])
        return [(entry["status"], entry["attempts"]) for entry in entries if entry["flow"] == FLOW]

    eventually(lambda: logged(bad) == [("Failed", 3)] and logged(good) == [("Completed", 1)])


def test_a_wait_and_its_count_outlive_the_worker_and_its_disk(trial, source):
    order, marker = b"order", b"marker"
    trial.status = {order: 500, marker: 200}.get
    settings = {"retries": {"maxRetries": 1, "backoff": backoff("3s")}, "concurrency": 1}
    source.put(order, marker)
    first = trial.start(**settings)
    # The worker has room for the marker only once it has put the order aside.
    trial.wait_finished(marker)
    eventually(source.keeps_a_retry)
    first.kill()
    trial.start(**settings)

    dead = eventually(source.set_aside)[0]
    assert (dead.content, dead.attempts) == (order, 2)
    attempts = trial.attempts(order)
    assert [request.headers["Attempt"] for request in attempts[:2]] == ["1", "2"]
    assert len({request.headers["Idempotency-Key"] for request in attempts}) == 1
    assert_waited(attempts[:2], 3)


def test_an_outage_pauses_the_flow_and_costs_no_item_its_attempts(trial, source):
    trial.status = lambda _: 503
    source.put(*items(12))
    retries = {"backoff": backoff("500ms"), "outage": {"after": 2, "maxProbeInterval": "200ms"}}
    worker = trial.start(ready=False, retries=retries, concurrency=2)
    assert "503" in worker.wait_poll("Paused")["poll"]["error"]
    trial.wait_calls(len(trial.calls) + 4)

    trial.status = lambda _: 200
    trial.wait_finished(*items(12))
    worker.wait_ready()
    assert not source.set_aside()


@pytest.mark.not_on("timer", "store", reason="ticks and entries cannot be ordered")
def test_in_an_ordered_flow_all_wait_behind_a_failed_item(trial, source):
    orders = items(6)
    trial.status = lambda item: 500 if item == orders[2] and len(trial.attempts(item)) < 3 else 200
    source.put(*orders)
    trial.start(ordering="Queue")
    trial.wait_finished(*orders)
    assert trial.called() == [orders[number] for number in (0, 1, 2, 2, 2, 3, 4, 5)]
    assert_waited(trial.attempts(orders[2]), 0.2, 0.2)


@pytest.mark.local
def test_the_status_tells_of_a_server_that_is_away_and_no_item_is_lost_to_it(trial, source):
    with source.proxied() as proxy:
        trial.opened.clear()
        source.put(*items(12))
        worker = trial.start(concurrency=4)
        trial.wait_calls(4)
        proxy.refusing = True
        proxy.cut()
        trial.opened.set()
        status = worker.wait_poll("Failed")
        assert status["poll"]["error"] and not status["ready"]
        proxy.refusing = False
        worker.wait_ready()
        trial.wait_finished(*items(12))


@pytest.mark.local
@pytest.mark.not_on("timer", reason="it has no server")
def test_ping_tells_whether_the_server_can_be_reached_and_takes_nothing(trial, source, tmp_path):
    source.put(b"order")
    with source.proxied() as proxy:
        ping = ("ping", *source.pinged_as(FLOW), "-f", Weir(tmp_path / "ping", trial.documents()).file)
        assert run_weir(*ping).returncode == 0
        proxy.refusing = True
        assert run_weir(*ping).returncode == 1
    assert not trial.calls and not source.finished()


def test_weir_test_plays_the_retries_from_mocks(trial, tmp_path):
    given = {"json": {"attachments": [{"content": "b3JkZXI="}]}, "headers": {"TickTime": "noon"}}
    case = {
        "name": "the third attempt gets through",
        "messages": [{**given, "expect": {"attempts": 3, "at": "400ms"}}],
        "mocks": {"erp": [{"status": 500, "times": 2}, {"status": 200}]},
    }
    test = resource("FlowTest", FLOW, {"flow": FLOW, "cases": [case]})
    done = run_weir("test", Weir(tmp_path / "test", trial.documents(), test).file)
    assert "1 passed, 0 failed" in done.stdout, done.stdout + done.stderr
    assert not trial.calls
