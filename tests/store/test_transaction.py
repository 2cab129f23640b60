"""transaction: Store."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from store.databases import call, queue
from support import eventually, message
from web.helpers import Door


def test_writes_and_keys_take_effect_only_with_the_last_step(workers, database, rabbitmq, backend, name):
    is_killed = threading.Event()
    backend.answer(lambda request: is_killed.wait(60) and (400 if request.text == "[1,3]" else 200))
    part = [{"idempotent": {"key": "${ body }"}}, {"store": {"write": "items", "id": "${ body }"}}]
    steps = [{"split": {"over": "json", "call": "part"}}, call(backend)]
    process = workers(
        database.flow("f", queue(name), steps, transaction="Store", concurrency=1, processes={"part": part})
    )
    rabbitmq.send(name, message(b"[1,3]", id="refused"))
    backend.wait()
    assert database.ids() == []
    process.kill()
    is_killed.set()
    process.start()
    eventually(lambda: rabbitmq.receive(f"DLQ.{name}"))
    assert database.ids() == []

    rabbitmq.send(name, message(b"[1,2,2,3]", id="good"))

    eventually(lambda: database.ids() == ["1", "2", "3"])


@pytest.mark.parametrize(
    "change",
    [
        {"store": {"write": "stock", "id": "${ body }", "overwrite": True}},
        {"aggregate": {"key": "${ body }", "timeout": "1h", "call": "deliver"}},
    ],
    ids=["entries", "batches"],
)
def test_commits_in_opposite_orders_do_not_deadlock(workers, database, backend, change):
    door = Door()
    processes = {"part": [change]} | ({"deliver": [call(backend)]} if "aggregate" in change else {})
    spec = {"transaction": "Store", "processes": processes}
    store = {"store": database.connection} if database.connection else {}
    workers(door.flow({"split": {"over": "json", "call": "part"}}, **spec, **store))
    orders = [str(list(range(50))), str(list(reversed(range(50))))] * 4

    with ThreadPoolExecutor(len(orders)) as pool:
        assert [answer.status for answer in pool.map(door.call, orders)] == [202] * len(orders)
