"""store.select, as a buffer that is written, read and emptied at the same time."""

import threading

import pytest

from store.databases import ask, call, queue
from support import Reply, eventually, message, policy
from support.rig import backoff


def emptying(backend, **fields):
    return [
        {"store": {"select": "buffer", "limit": 7, **fields}},
        {"when": "response.status == 404", "stop": {}},
        {"setBody": {"json": "${ response.json }"}},
        call(backend),
        {"store": {"delete": "buffer", **fields}},
    ]


@pytest.mark.parametrize("fields", [{}, {"id": "all"}], ids=["own IDs", "one ID"])
def test_no_event_is_lost_between_select_and_delete(workers, database, rabbitmq, backend, name, fields):
    backend.answer(Reply(delay=0.1))
    workers(
        database.flow(
            "fill", queue(name), [{"store": {"write": "buffer", **fields}}], rateLimit={"perSecond": 40}
        ),
        database.flow("empty", {"timer": {"interval": "100ms"}}, emptying(backend, **fields), concurrency=1),
    )
    rabbitmq.send(name, *(str(n) for n in range(50)))

    eventually(lambda: sorted(n for it in backend.requests for n in it.json) == list(range(50)))
    eventually(lambda: database.ids("store = 'buffer'") == [])


def test_a_retry_that_selects_more_has_another_key(workers, database, rabbitmq, backend, name):
    has_more = threading.Event()
    backend.answer(lambda request: 200 if has_more.wait(60) and len(request.json) == 2 else 500)
    workers(
        policy("brief", backoff=backoff("50ms")),
        database.flow("fill", queue(name), [{"store": {"write": "buffer"}}]),
        database.flow("empty", queue(f"{name}.go"), emptying(backend), retryPolicy="brief"),
    )
    rabbitmq.send(name, message(b"1", id="a"))
    eventually(lambda: database.ids() == ["a"])
    rabbitmq.send(f"{name}.go", "go")
    backend.wait()
    rabbitmq.send(name, message(b"2", id="b"))
    eventually(lambda: database.ids() == ["a", "b"])
    has_more.set()

    first, second = backend.wait(2)
    assert (first.json, second.json) == ([1], [1, 2])
    assert first.headers["Idempotency-Key"] != second.headers["Idempotency-Key"]


def test_a_malformed_event_is_set_aside_and_stops_no_other(workers, database, rabbitmq, backend, name):
    process = workers(
        database.flow("fill", queue(name), [{"store": {"write": "buffer"}}]),
        database.flow("empty", {"timer": {"interval": "100ms"}}, emptying(backend), concurrency=1),
    )
    rabbitmq.send(name, "1", message(b"<a/>", id="bad"), "2")

    eventually(lambda: sorted(n for it in backend.requests for n in it.json) == [1, 2])
    eventually(lambda: database.ids("store = 'buffer' and set_aside is not null") == ["bad"])
    assert "cannot gather it" in str(ask(process, "store", "list", "buffer"))
