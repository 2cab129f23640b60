"""A folder, a mailbox and a store take the correction of a message that a worker holds."""

import pytest

from conformance.trial import FLOW, Trial, items
from monitor.helpers import Commands
from support import Reply, eventually

BLOCKED = Reply(422, b"Customer 10005 is blocked")


@pytest.mark.not_on("brokers", "kafka", "timer", reason="a held message cannot be replaced there")
def test_a_blocked_item_keeps_its_correction_through_a_restart_and_a_skip(
    source, backend, weir, kind, tmp_path
):
    trial, orders = Trial(source, backend, weir), items(2)
    trial.status = lambda item: 200 if item == orders[1] else BLOCKED
    source.put(*orders)
    ordering = {} if kind == "store" else {"ordering": "Queue"}
    worker = trial.start(ready=False, retries={"exhausted": {"block": {}}}, **ordering)
    run = Commands(worker)

    def blocked():
        return eventually(
            lambda: [it["id"] for it in run.json("retries", "list", FLOW) if it["state"] == "Blocked"]
        )

    def correct(content):
        (tmp_path / "body").write_bytes(source.body_for(content))
        assert (
            "memory"
            not in run("retries", "now", FLOW, chosen, "--body", str(tmp_path / "body"), "--yes").stderr
        )
        eventually(lambda: trial.attempts(content))
        assert blocked() == [chosen]

    (chosen,) = blocked()
    correct(b"mended")
    assert worker.stop() == 0
    worker.start()
    first, again = eventually(lambda: trial.attempts(b"mended")[1:] and trial.attempts(b"mended"))
    assert (again.headers["Idempotency-Key"], blocked()) == (first.headers["Idempotency-Key"], [chosen])
    correct(b"mended again")
    assert kind == "store" or not trial.attempts(orders[1])

    run("retries", "skip", FLOW, chosen, "--yes")
    (dead,) = eventually(lambda: run.json("dead-letters", "show", FLOW, "--all"))
    assert (dead["id"], dead["answer"]) == (chosen, "Customer 10005 is blocked")
    assert source.is_shown(b"mended again", dead["body"])
    eventually(lambda: trial.attempts(orders[1]) and not run.json("retries", "list", FLOW))
    assert [len(trial.attempts(item)) for item in (orders[0], b"mended again")] == [1, 1]
