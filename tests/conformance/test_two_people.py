"""Two people change the same dead letters at once."""

import signal
import subprocess

import pytest

from conformance.test_mending import BLOCKED, CHANGE, Failed
from support import eventually


@pytest.mark.not_on("brokers", reason="a broker gives a message to one of them only")
@pytest.mark.parametrize("fails_again", [False, True], ids=["waiting", "failed-again"])
def test_a_slow_delete_spares_what_someone_replays_meanwhile(source, backend, weir, fails_again):
    dead = Failed(source, backend, weir, BLOCKED, 3)
    dead.wait_listed("dead-letters", *dead.ids)
    assert dead.worker.stop() == 0
    slowly = ("dead-letters", "delete", *CHANGE, "--all", "--rate", "0.15")
    with dead.run.started(*slowly, stderr=subprocess.PIPE) as deleting:
        eventually(lambda: len(dead.listed("dead-letters")) == 2)
        deleting.send_signal(signal.SIGSTOP)
        left = dead.listed("dead-letters")
        dead.run("dead-letters", "replay", *CHANGE, "--all")
        if fails_again:
            dead.status = lambda item: BLOCKED
            dead.worker.start()
            dead.wait_calls(5)
            dead.wait_listed("dead-letters", *left)
        deleting.send_signal(signal.SIGCONT)
        said, complaint = deleting.communicate(timeout=60)
    assert (
        "deleted 1 dead letter" in said and "could not delete 2" in complaint and "someone else" in complaint
    )
    if fails_again:
        assert dead.listed("dead-letters") == left
    else:
        dead.worker.start()
        dead.wait_calls(5)
        assert sorted(request.headers["Id"] for _, request in dead.calls[3:]) == left
