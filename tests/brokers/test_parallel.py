"""Parts and branches that run side by side, against a real broker and back end."""

import json
import threading
from collections import Counter

import pytest

from support import Backend, Reply, message
from support.rig import backoff

RESULT = {"setBody": {"json": "${ response.json }"}}
PATIENCE = 60


@pytest.fixture
def rig(rig_on, rabbitmq):
    return rig_on(rabbitmq)


def split(**more):
    return {"split": {"over": "json", "call": "part", "parallel": 4, **more}}


def numbers(count, first=0):
    return message(json.dumps(list(range(first, first + count))).encode(), id=f"from-{first}")


class Crowd:
    """Holds requests until `size` of them are there together, and notes the most that ever were."""

    def __init__(self, size):
        self.barrier, self.lock, self.now, self.most = threading.Barrier(size), threading.Lock(), 0, 0

    def gather(self):
        with self.lock:
            self.now += 1
            self.most = max(self.most, self.now)
        self.barrier.wait(PATIENCE)
        with self.lock:
            self.now -= 1

    def echo(self, request):
        """The later requests of a crowd are answered first."""
        self.gather()
        return Reply(body=request.body, delay=0.02 * (3 - request.json % 4))


@pytest.mark.parametrize("condition", [{}, {"when": "body"}], ids=["unavoidable", "avoidable"])
def test_four_run_at_once_on_one_slot_and_are_gathered_in_order(rig, condition):
    crowd = Crowd(4)
    rig.backend.answer(crowd.echo)
    part = [rig.call | condition, RESULT]
    weir = rig.start(split(gather={"as": "json"}), rig.forward, processes={"part": part}, concurrency=1)
    rig.send(numbers(12), numbers(12, 12))

    assert [json.loads(bytes(it.body)) for it in rig.outputs(2)] == [[*range(12)], [*range(12, 24)]]
    assert crowd.most == 4
    rig.assert_nothing_left(weir)


def test_a_slow_part_holds_up_no_other_and_a_retry_repeats_only_it(rig):
    def answer(request):
        if request.json != 1 or len(rig.attempts("1")) > 1:
            return 200
        rig.backend.wait(30)
        return 500

    rig.backend.answer(answer)
    rig.start(split(), rig.forward, processes={"part": [rig.call]})
    rig.send(numbers(30))

    rig.outputs()
    assert Counter(it.json for it in rig.backend.requests) == Counter([*range(30), 1])


def test_handlers_hear_of_each_failed_part_in_order(rig):
    rig.backend.answer(lambda it: Reply(400, delay=0.2 if it.json == 1 else 0) if it.json % 2 else 200)
    park = [{"setBody": {"text": "${ error.part }"}}, rig.forward, {"stop": {}}]
    weir = rig.start(split(), processes={"part": [rig.call]}, onExhausted=park)
    rig.send(numbers(10))

    assert [int(bytes(it.body)) for it in rig.outputs(5)] == [1, 3, 5, 7, 9]
    rig.assert_nothing_left(weir)
    assert sorted(it.json for it in rig.backend.requests) == [*range(10)]


def test_splits_inside_parallel_parts_reach_one_verdict(rig):
    rig.backend.answer(Reply(400, delay=0.1))
    processes = {"part": [split(over="[json]", call="inner")], "inner": [rig.call]}
    weir = rig.start(split(), processes=processes, onExhausted=[rig.forward])
    rig.send(numbers(4))

    (dead,) = rig.dead_letters()
    assert dead.properties["weir_error"].endswith("(part 1 of part 1)")
    rig.outputs()
    rig.assert_nothing_left(weir)


def test_a_kill_in_the_middle_gathers_nothing_partial_and_keeps_the_keys(rig):
    killed = threading.Event()

    def answer(request):
        if request.json == 5:
            killed.wait(PATIENCE)
        return Reply(body=request.body)

    rig.backend.answer(answer)
    weir = rig.start(split(gather={"as": "json"}), rig.forward, processes={"part": [rig.call, RESULT]})
    rig.send(numbers(10))
    rig.backend.wait(10)
    weir.kill()
    killed.set()
    weir.start()

    assert json.loads(bytes(rig.outputs()[0].body)) == [*range(10)]
    assert len({(it.json, it.headers["Idempotency-Key"]) for it in rig.backend.requests}) == 10
    rig.assert_nothing_left(weir)


def test_parts_that_were_parked_together_take_one_slot_again(rig):
    others_are_done = threading.Event()
    rig.backend.answer(lambda _: others_are_done.wait(PATIENCE) and 200)
    rig.start(split(), rig.forward, processes={"part": [rig.call | {"when": "json < 4"}]}, concurrency=1)
    rig.send(numbers(4), numbers(4, 4))

    assert rig.outputs()[0].id == "from-4"
    others_are_done.set()
    assert rig.outputs()[0].id == "from-0"


def test_a_paused_target_is_probed_with_one_call_and_no_attempt_is_spent(rig):
    rig.backend.answer(Reply(503, delay=0.05))
    retries = {"maxRetries": 0, "backoff": backoff("100ms"), "outage": {"after": 1}}
    rig.start(split(), rig.forward, processes={"part": [rig.call]}, retries=retries)
    rig.send(numbers(8))

    assert [it.json for it in rig.backend.wait(7)[4:7]] == [0, 0, 0]
    rig.backend.answer(200)
    rig.outputs()
    assert {it.json for it in rig.backend.requests} == {*range(8)}


def test_a_branch_is_not_held_up_or_repeated_by_one_that_fails(rig):
    with Backend() as other:
        rig.backend.answer(lambda _: other.wait() and 500, 200)
        processes = {"erp": [rig.call], "crm": [{"http": {"url": other.url}}]}
        rig.start({"multicast": {"calls": ["erp", "crm"], "parallel": 2}}, rig.forward, processes=processes)
        rig.send(numbers(1))

        rig.outputs()
        assert (len(rig.backend.requests), len(other.requests)) == (2, 1)


def test_a_gathered_body_that_outgrows_a_message_fails_for_good(rig):
    rig.backend.answer(Reply(body="x" * (4 << 20)))
    part = [rig.call, {"setBody": {"text": "${ response.body }"}}]
    rig.start(split(gather={"as": "text"}), rig.forward, processes={"part": part})
    rig.send(numbers(40))

    assert "the gathered body would be larger than 64 MiB" in rig.dead_letters()[0].properties["weir_error"]
    assert len(rig.backend.requests) < 40
