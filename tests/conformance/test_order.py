"""Order, when asked for, holds through failures."""

import threading

import pytest

from support import eventually, message
from support.rig import texts


def test_a_group_waits_behind_a_failed_message_while_the_others_go_on(rig):
    mended = threading.Event()
    rig.backend.answer(lambda request: 500 if request.text == "a1" and not mended.is_set() else 200)
    weir = rig.start(ordering="Group", retries={"maxRetries": -1})
    rig.send(*(message(f"{group}{n}".encode(), group_id=group) for n in range(4) for group in "abc"))

    early = texts(rig.outputs(9))
    eventually(lambda: len(rig.attempts("a1")) > 1)
    assert not rig.attempts("a2")
    mended.set()
    arrived = early + texts(rig.outputs(3))
    for group in "abc":
        assert [each for each in arrived if each[0] == group] == [f"{group}{n}" for n in range(4)]
    rig.assert_nothing_left(weir)


@pytest.mark.parametrize("total", [25, 30], ids=["all returned", "some new"])
def test_order_holds_after_consumers_took_messages_and_went_away(rig, total):
    numbers = [str(number) for number in range(total)]
    rig.send(*numbers)
    for count in (25, 5, 8):
        with rig.broker.client() as client:
            link = client.receiver(rig.broker.address(rig.source), rig.broker.queue_capabilities)
            assert all(client.take(link, 60) for _ in range(count))
    rig.start(rig.forward, ordering="Queue", concurrency=2)
    assert texts(rig.outputs(total)) == numbers
