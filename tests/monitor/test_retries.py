"""`weir retries`: messages that wait in the broker or in the worker, and a blocked ordered flow."""

import pytest

from monitor.helpers import Commands, documents, order
from support import eventually

LIST = ("retries", "list", "orders")
SLOW = {"maxRetries": 3, "backoff": {"initial": "1h", "max": "9h"}}


@pytest.fixture(params=["rabbitmq", "artemis"])
def broker(request):
    return request.getfixturevalue(request.param)


def waiting(cli):
    return {it["id"]: (it["state"], it["attempts"]) for it in cli.json(*LIST)}


def test_waiting_messages_are_retried_skipped_and_deleted_one_by_one(weir, broker, backend, name):
    backend.answer(500)
    cli = Commands(weir(documents(broker, name, backend.url, SLOW)))
    broker.send(name, *map(order, "abcd"))
    eventually(lambda: waiting(cli) == dict.fromkeys("abcd", ("Retry", 1)))
    assert all(it["due"] and "500" in it["error"] for it in cli.json(*LIST, "--since", "30m"))
    eventually(lambda: cli.json("status", "orders")["live"]["waiting"] == 4)

    cli("retries", "now", "orders", "a", "--yes")
    eventually(lambda: waiting(cli).get("a") == ("Retry", 2))
    cli("retries", "skip", "orders", "b", "--yes")
    cli("retries", "delete", "orders", "c", "--yes")
    assert sorted(waiting(cli)) == ["a", "d"]
    assert [it["body"] for it in cli.json("dead-letters", "show", "orders", "--all")] == ["b"]
    assert cli.json("messages", "--id", "c")[0]["status"] == "Discarded"

    backend.answer(200)
    assert cli.json("retries", "now", "orders", "--all", "--yes")["changed"] == 2
    assert sorted(it.text for it in backend.wait(7)[4:]) == ["a", "a", "d"]
    assert waiting(cli) == {}


def test_now_is_one_attempt_even_if_it_fails_into_a_longer_wait(weir, broker, backend, name):
    backend.answer(500)
    retries = {"maxRetries": 9, "backoff": {"initial": "2s", "multiplier": 100, "max": "99h"}}
    cli, ids = Commands(weir(documents(broker, name, backend.url, retries))), [f"m{n}" for n in range(20)]
    # The first retry has tied their group to the worker.
    broker.send(name, *(order(it, group_id="g") for it in ids))
    eventually(lambda: waiting(cli) == dict.fromkeys(ids, ("Retry", 2)))
    assert cli.json("retries", "now", "orders", "--all", "--yes", "--rate", "20")["changed"] == 20
    eventually(lambda: waiting(cli) == dict.fromkeys(ids, ("Retry", 3)))
    assert len(backend.requests) == 60


def test_a_retry_that_is_hurried_while_no_worker_runs_is_due_when_one_starts(weir, broker, backend, name):
    backend.answer(500, 200)
    running = weir(documents(broker, name, backend.url, SLOW))
    cli = Commands(running)
    broker.send(name, order("a"))
    eventually(lambda: waiting(cli))
    running.stop()
    assert "no `weir run`" in cli("retries", "now", "orders", "--all", "--yes").stderr
    assert cli.ids(*LIST) == ["a"]
    running.start()
    backend.wait(2)


def test_a_blocked_flow_goes_on_after_a_retry_or_a_skip(weir, broker, backend, name):
    backend.answer(lambda request: 400 if request.text == "a" else 200)
    running = weir(documents(broker, name, backend.url, ordering="Queue"))
    cli = Commands(running)
    broker.send(name, *map(order, "abc"))
    eventually(lambda: waiting(cli).get("a") == ("Blocked", 1))
    assert "blocked" in cli.json("status", "orders")["message"]

    cli("retries", "now", "orders", "a", "--yes")
    eventually(lambda: waiting(cli).get("a") == ("Blocked", 2))
    # Those that are only in line are not skipped with it.
    assert cli.json("retries", "skip", "orders", "--all", "--yes")["changed"] == 1
    assert [it.text for it in backend.wait(4)] == ["a", "a", "b", "c"]
    assert cli.ids("dead-letters", "list", "orders") == ["a"]
    running.wait_ready()


def test_a_running_flow_of_the_same_name_from_other_files_is_not_asked(weir, rabbitmq, tmp_path, name):
    running = weir(documents(rabbitmq, name))
    other = Commands.on(tmp_path, documents(rabbitmq, f"{name}.other"))
    other.where[-1] = str(running.state)
    assert other.json("status", "orders")["ready"] is None
    assert Commands(running).json("status", "orders")["ready"] is True
    assert (running.state / "admin").stat().st_mode & 0o777 == 0o700
