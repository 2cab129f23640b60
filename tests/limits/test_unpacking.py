"""Small bodies that unpack to large ones stay within a worker's memory limit."""

import gzip

import pytest

from language.test_packing import zipped
from limits.test_memory import LIMIT, MIB, ask, memory
from support import Reply, message


@pytest.mark.parametrize("packing", ["gzip", "zip"])
def test_many_at_once_take_turns(rig_on, rabbitmq, packing):
    rig, content = rig_on(rabbitmq), bytes(50 * MIB)
    packed = gzip.compress(content) if packing == "gzip" else zipped({"a": content})
    rig.backend.answer(Reply(delay=0.3))
    weir = rig.start({"decode": {"as": packing}}, ask(rig, "any"), concurrency=16)
    rig.send(*[message(packed) for _ in range(12)])
    rig.backend.wait(12, timeout=180)
    assert memory(weir) < LIMIT // 2
