"""RabbitMQ's policies, limits and alarms, which no AMQP client can see or override."""

import os
import threading

import pytest

from monitor.helpers import Commands, dead_letter, documents, order
from support import RabbitMQ, Reply, consistently, eventually, message
from support.amqp import encode
from support.rig import Rig, backoff, texts

QUORUM = {"x-queue-type": "quorum"}
LIST = ("dead-letters", "list", "orders")
REPLAY = ("dead-letters", "replay", "orders", "--all", "--yes")
LARGEST = 1 << 16


@pytest.fixture
def policy(rabbitmq, name):
    """Sets a policy on the queues whose names match, by default all of this test's."""

    def put(definition, pattern=name):
        rabbitmq.api(f"policies/%2F/{name}", "PUT", {"pattern": pattern, "definition": definition})

    yield put
    rabbitmq.api(f"policies/%2F/{name}", "DELETE")


@pytest.fixture(scope="module")
def own_broker():
    """With a small size limit, and free to have an alarm."""
    with RabbitMQ(config=f"max_message_size = {LARGEST}") as broker:
        yield broker


def sized(size, **fields):
    """An encoded message of exactly this size, whose body does not compress."""
    spare = size - len(encode(message(b"x" * 1000, **fields))) + 1000
    body = os.urandom(spare)
    return body, encode(message(body, **fields))


def restart(rig, weir, times):
    for _ in range(times):
        seen = len(rig.backend.requests)
        assert weir.stop() == 0
        weir.start()
        rig.backend.wait(seen + 1)


@pytest.mark.parametrize("under", [0, 100])
def test_a_message_at_the_size_limit_is_retried_dead_lettered_and_replayed(own_broker, rig_on, under):
    rig = rig_on(own_broker, arguments=QUORUM)
    body, encoded = sized(LARGEST - under, properties={"region": "EU"})
    rig.backend.answer(500, 500, 500, 200)
    cli = Commands(rig.start(rig.call))
    rig.send(encoded)
    eventually(lambda: own_broker.depth(rig.dead) == 1)
    assert len(rig.backend.requests) == 3
    assert cli.json("dead-letters", "show", "orders", "--all")[0]["headers"]["region"] == "EU"
    assert cli.json(*REPLAY)["changed"] == 1
    assert rig.backend.wait(4)[-1].body == body


def test_a_copy_with_no_room_for_the_answer_waits_in_the_broker_with_its_error(own_broker, rig_on):
    rig = rig_on(own_broker, arguments=QUORUM)
    rig.backend.answer(Reply(500, "no " * 1300))
    weir = rig.start(rig.call, retries={"backoff": backoff("1h")})
    cli = Commands(weir)
    rig.send(sized(LARGEST - 2000)[1])
    eventually(lambda: any(it["place"].startswith(rig.retry) for it in cli.json("retries", "list", "orders")))
    eventually(lambda: cli.json("retries", "skip", "orders", "--all", "--yes")["changed"] == 1)
    (dead,) = cli.json("dead-letters", "show", "orders", "--all")
    assert (dead["attempts"], "HTTP 500" in dead["error"], dead.get("answer")) == (1, True, None)


def test_a_message_at_the_size_limit_outlasts_the_delivery_limit_and_can_be_skipped(own_broker, rig_on):
    rig = rig_on(own_broker, arguments=QUORUM | {"x-delivery-limit": 4})
    body, encoded = sized(LARGEST)
    rig.backend.answer(500)
    weir = rig.start(rig.call, retries={"backoff": backoff("1h")})
    rig.send(encoded)
    rig.backend.wait()
    restart(rig, weir, 6)
    cli = Commands(weir)
    eventually(lambda: cli.json("retries", "skip", "orders", "--all", "--yes")["changed"] == 1)
    assert rig.dead_letters()[0].body == body


def test_a_skip_that_the_broker_refuses_is_not_reported_as_done(weir, rabbitmq, backend, name):
    rabbitmq.declare(f"DLQ.{name}", {"x-max-length": 0, "x-overflow": "reject-publish"})
    backend.answer(400)
    cli = Commands(weir(documents(rabbitmq, name, backend.url, ordering="Queue")))
    rabbitmq.send(name, order("a"))
    eventually(lambda: [it["state"] for it in cli.json("retries", "list", "orders")] == ["Blocked"])
    done = cli("retries", "skip", "orders", "--all", "--yes", code=1)
    assert ("skipped" in done.stdout, "the broker rejected the message" in done.stderr) == (False, True)
    eventually(lambda: [it["state"] for it in cli.json("retries", "list", "orders")] == ["Unsettled"])


@pytest.mark.parametrize(
    ("arguments", "definition", "covers_own", "old_retry_queue"),
    [
        ({"x-max-length": 20}, {"max-length-bytes": 1 << 30}, False, False),
        ({}, {"max-length-bytes": 100}, False, False),
        ({}, {"max-length": 20}, True, False),
        ({}, {"max-length": 20, "overflow": "drop-head"}, True, False),
        ({}, {"max-length": 20}, True, True),
    ],
    ids=["argument", "bytes", "own queues too", "drop-head", "retry queue of 0.1.0"],
)
def test_a_replay_into_a_full_queue_loses_nothing_and_counts_truly(
    weir, rabbitmq, backend, name, policy, tmp_path, arguments, definition, covers_own, old_retry_queue
):
    policy(definition, f"^{name}" if covers_own else f"^{name}$")
    rabbitmq.declare(name, QUORUM | arguments)
    rabbitmq.declare(f"DLQ.{name}", QUORUM)
    if old_retry_queue:
        rabbitmq.declare(f"{name}.retry", QUORUM | {"x-delivery-limit": -1})
    ids = {f"m{n}" for n in range(600)}
    rabbitmq.send(f"DLQ.{name}", *(dead_letter(it, name) for it in ids))
    flow = documents(rabbitmq, name, backend.url)

    stopped = Commands.on(tmp_path, flow)
    changed = stopped.json(*REPLAY, code=int(covers_own))["changed"]
    eventually(lambda: rabbitmq.depth(f"DLQ.{name}") == 600 - changed)
    assert rabbitmq.depth(f"{name}.retry") == changed

    cli = Commands(weir(flow))

    def replayed():
        with cli.started(*REPLAY) as replay:
            replay.wait(60)
        return {it.text for it in backend.requests} == ids

    eventually(replayed, 120)


def test_a_policy_that_expires_unused_queues_spares_retries_and_dead_letters(rabbit, rabbitmq, policy):
    rabbit.backend.answer(lambda request: 400 if request.text == "dead" else 500)
    weir = rabbit.start(rabbit.call, retries={"backoff": backoff("10m")})
    rabbit.send("waits", "dead")
    eventually(lambda: rabbitmq.depth(f"{rabbit.retry}.5m") == rabbitmq.depth(rabbit.dead) == 1)
    # A new worker must find the queues too.
    assert weir.stop() == 0
    weir.start().wait_ready()
    eventually(lambda: rabbitmq.describe(f"{rabbit.retry}.5m")["consumer_count"] == 1)
    rabbitmq.declare(unused := f"{rabbit.source}.unused", QUORUM)
    policy({"expires": 1000})
    eventually(lambda: unused not in rabbitmq.queues())
    consistently(lambda: rabbitmq.depth(f"{rabbit.retry}.5m") == rabbitmq.depth(rabbit.dead) == 1, 5)
    assert "another consumer" not in Commands(weir)(*LIST).stderr


def test_a_retry_that_a_policy_expires_while_no_worker_runs_becomes_a_dead_letter(rabbit, policy):
    policy({"message-ttl": 1500}, f"^{rabbit.source}")
    rabbit.backend.answer(500)
    weir = rabbit.start(rabbit.call, retries={"backoff": backoff("10m")})
    rabbit.send(order("a"))
    cli = Commands(weir)
    eventually(lambda: rabbit.broker.depth(f"{rabbit.retry}.5m") == 1)
    assert weir.stop() == 0
    (dead,) = eventually(lambda: cli.json(*LIST))
    assert (dead["id"], dead["attempts"]) == ("a", 1)


def test_looking_outlasts_a_policys_delivery_limit(weir, rabbitmq, name, policy):
    policy({"delivery-limit": 0})
    cli = Commands(weir(documents(rabbitmq, name)))
    ids = [f"m{n}" for n in range(30)]
    letters = [dead_letter(it, name) for it in ids]
    letters[0].priority = letters[1].priority = 9
    letters[0].user_id = rabbitmq.username.encode()
    rabbitmq.send(f"DLQ.{name}", *letters, dead_letter("theirs", "refunds", weir_flow="refunds"))
    for _ in range(3):
        assert cli.ids(*LIST, "--limit", "3") == ids[:3]
        cli("dead-letters", "delete", "orders", "--error", "no such error", "--yes")
    assert cli.ids(*LIST) == ids
    assert [it.id for it in rabbitmq.drain(f"DLQ.{name}")] == [*ids, "theirs"]


def test_a_held_message_outlasts_a_policys_delivery_limit(rabbitmq, rig_on, policy):
    policy({"delivery-limit": 3})
    rig = rig_on(rabbitmq, arguments=QUORUM)
    rig.backend.answer(400)
    weir = rig.start(rig.call, retries={"exhausted": {"block": {}}})
    rig.send("order")
    rig.backend.wait()
    restart(rig, weir, 9)
    assert [int(it.headers["Deliveries"]) for it in rig.backend.requests] == list(range(1, 11))


def test_a_blocked_ordered_flow_outlasts_a_policys_delivery_limit_in_order(rabbitmq, rig_on, policy):
    policy({"delivery-limit": 3})
    rig = rig_on(rabbitmq, arguments=QUORUM)
    rig.backend.answer(400)
    weir = rig.start(ordering="Queue")
    orders = [f"order {n}" for n in range(6)]
    rig.send(*orders)
    rig.backend.wait()
    restart(rig, weir, 9)
    assert {it.text for it in rig.backend.requests} == {"order 0"}
    assert weir.stop() == 0
    rig.backend.answer(200)
    weir.start()
    assert texts(rig.outputs(6)) == orders
    rig.assert_nothing_left(weir)


def test_a_stream_is_refused_as_a_source(rabbitmq, rig_on):
    rig = rig_on(rabbitmq, arguments={"x-queue-type": "stream"})
    status = rig.start(ready=False).wait_poll("Failed")
    assert ("is a stream" in status["poll"]["error"], status["ready"]) == (True, False)


def test_the_first_retry_does_not_wait_for_a_new_queue(rabbit):
    rabbit.backend.answer(500, 200)
    rabbit.send("order")
    rabbit.start(retries={"backoff": backoff("1s")})
    # A new queue takes a copy only after two seconds, to which its delay would be added.
    assert texts(rabbit.outputs()) == ["order"]
    first, second = rabbit.backend.requests
    assert 0.99 < second.time - first.time < 2.9


@pytest.fixture
def alarm(own_broker):
    yield own_broker.set_alarm
    own_broker.set_alarm(False)


def test_in_an_alarm_failures_do_not_stop_the_flow(own_broker, rig_on, alarm):
    rig: Rig = rig_on(own_broker, arguments=QUORUM)
    in_alarm = threading.Event()
    codes = {"b": 500, "d": 400, "g": 200}
    rig.backend.answer(lambda request: in_alarm.wait(60) and codes[request.text[0]])
    weir = rig.start(rig.call, retries={"maxRetries": 1, "backoff": backoff("1s")}, concurrency=2)
    orders = [f"{'bdg'[n % 3]}{n}" for n in range(90)]
    rig.send(*orders)
    alarm(True)
    eventually(lambda: "BrokerBlocked" in str(weir.status().get("degraded")))
    in_alarm.set()
    eventually(lambda: {it.text for it in rig.backend.requests} == set(orders), 25)
    alarm(False)
    assert sorted(texts(rig.dead_letters(60))) == sorted(it for it in orders if it[0] != "g")
    eventually(lambda: "degraded" not in weir.status())


@pytest.mark.parametrize("has_run_before", [True, False])
def test_in_an_alarm_an_ordered_flow_starts(own_broker, rig_on, alarm, has_run_before):
    rig: Rig = rig_on(own_broker, arguments=QUORUM)
    if has_run_before:
        assert rig.start(rig.call, ordering="Queue").stop() == 0
        own_broker.send(rig.retry, "moved earlier")
    orders = [f"order {n}" for n in range(20)]
    rig.send(*orders)
    alarm(True)
    weir = rig.start(rig.call, ordering="Queue", ready=False)
    expected = ["moved earlier"] * has_run_before + orders
    assert [it.text for it in rig.backend.wait(len(expected), 25)] == expected
    alarm(False)
    eventually(lambda: own_broker.describe(rig.retry)["consumer_count"] == 1)
    rig.send("after")
    assert rig.backend.wait(len(expected) + 1)[-1].text == "after"
    weir.wait_ready()


def test_restarts_in_an_alarm_stop_short_of_the_delivery_limit(own_broker, rig_on, alarm):
    rig: Rig = rig_on(own_broker, arguments=QUORUM)
    rig.backend.answer(500)
    weir = rig.start(rig.call, retries={"backoff": backoff("1h")})
    assert weir.stop() == 0
    rig.send("order")
    alarm(True)

    def restart():
        calls = len(rig.backend.requests)
        weir.start()
        eventually(
            lambda: len(rig.backend.requests) > calls or "delivery limit" in str(weir.status()["poll"])
        )
        return len(rig.backend.requests) > calls and weir.stop() == 0

    assert not all(restart() for _ in range(20))
    rig.backend.answer(200)
    calls = len(rig.backend.requests)
    alarm(False)
    assert rig.backend.wait(calls + 1)[-1].text == "order"
