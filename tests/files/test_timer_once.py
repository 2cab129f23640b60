"""timer.once."""

import json

from files.test_timer import Pod
from files.ticks import ticking
from store.fixtures import database, workers  # noqa: F401
from support import consistently, eventually

ONCE = {"once": True}


def reported(pod):
    return json.loads(json.loads(pod.get("/status")).get("handover") or "{}")


def test_each_version_of_the_flow_ticks_once(workers, database, backend):  # noqa: F811
    store = {"store": database.connection} if database.connection else {}
    for ticks, concurrency in [(1, 1), (1, 1), (2, 2), (3, 1)]:
        process = workers(ticking(backend, ONCE, concurrency=concurrency, **store))
        backend.wait(ticks)
        consistently(lambda ticks=ticks: len(backend.requests) == ticks)
        assert process.stop() == 0


def test_pods_with_no_database_hand_the_tick_over(backend, tmp_path):
    last = None
    for index, (ticks, concurrency) in enumerate([(1, 1), (1, 1), (2, 2)]):
        last = Pod(tmp_path / str(index), ticking(backend, ONCE, concurrency=concurrency), after=last).start()
        try:
            backend.wait(ticks)
            # The operator keeps this in the status, for the pod that follows a dead node.
            eventually(lambda pod=last: reported(pod).get("unfinished") == [])
            consistently(lambda ticks=ticks: len(backend.requests) == ticks)
            assert last.stop() == 0
        finally:
            last.kill()
