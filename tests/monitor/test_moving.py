"""`weir retries` on messages that move while it looks, and on those in line behind a failed one."""

import time

import pytest

from monitor.helpers import Commands, documents, order
from support import Proxy, eventually

LIST = ("retries", "list", "orders")
RESTLESS = {"maxRetries": 100_000, "backoff": {"initial": "1s", "multiplier": 1}}


@pytest.fixture(params=["rabbitmq", "artemis"])
def broker(request):
    return request.getfixturevalue(request.param)


def states(cli):
    return {it["id"]: it["state"] for it in cli.json(*LIST)}


@pytest.mark.parametrize("status", [500, 503])
def test_messages_that_keep_moving_are_each_listed_once(weir, broker, backend, name, status):
    backend.answer(status)
    cli, ids = (
        Commands(weir(documents(broker, name, backend.url, RESTLESS))),
        [f"m{n:03}" for n in range(200)],
    )
    broker.send(name, *map(order, ids))
    eventually(lambda: sorted(cli.ids(*LIST)) == ids)
    for _ in range(8):
        assert sorted(cli.ids(*LIST)) == ids
    assert sum(it["count"] for it in cli.json(*LIST, "--by-error")) == 200
    assert cli.ids(*LIST, "--page", "1") + cli.ids(*LIST, "--page", "2") == ids


@pytest.mark.parametrize("by", ["id", "handle"])
def test_a_change_waits_for_chosen_messages_that_move_or_are_being_tried(weir, broker, backend, name, by):
    # Each spends half of its time in an attempt.
    backend.answer(lambda _: time.sleep(1) or 500)
    cli = Commands(weir(documents(broker, name, backend.url, RESTLESS, concurrency=30)))
    ids = [f"m{n:02}" for n in range(30)]
    broker.send(name, *map(order, ids))
    eventually(lambda: sorted(cli.ids(*LIST)) == ids)
    names = [it[by] for it in sorted(cli.json(*LIST), key=lambda it: it["id"])]
    for action, chosen in (("delete", names[:10]), ("skip", names[10:20])):
        assert cli.json("retries", action, "orders", *chosen, "--yes")["changed"] == 10
    assert sorted(cli.ids(*LIST)) == ids[20:]
    assert sorted(cli.ids("dead-letters", "list", "orders")) == ids[10:20]


@pytest.fixture
def in_line(weir, broker, backend, name):
    """`a` is blocked, and `b`, `c` and `d` are behind it."""
    backend.answer(lambda request: 400 if request.text == "a" else 200)
    with Proxy(broker.port) as proxy:
        given = documents(broker, name, backend.url, ordering="Group")
        given[0] = broker.documents(createQueues=True, url=proxy.url)
        cli = Commands(weir(given))
        broker.send(name, *(order(it, group_id="g") for it in "abcd"))
        eventually(lambda: states(cli) == {"a": "Blocked"} | dict.fromkeys("bcd", "Behind"))
        yield cli, proxy


def test_one_that_is_skipped_or_deleted_in_line_stays_so_after_a_reconnect(in_line, backend):
    cli, proxy = in_line
    assert "cannot go first" in cli("retries", "now", "orders", "b", "--yes", code=1).stderr
    cli("retries", "delete", "orders", "b", "--yes")
    cli("retries", "skip", "orders", "c", "--yes")
    proxy.cut()
    backend.wait(2)
    eventually(lambda: states(cli) == {"a": "Blocked", "d": "Behind"})
    cli("retries", "delete", "orders", "a", "--yes")
    assert [it.text for it in backend.wait(3)] == ["a", "a", "d"]
    (skipped,) = cli.json("dead-letters", "list", "orders")
    assert (skipped["id"], skipped["error"]) == ("c", "skipped while in line behind a failed message")
