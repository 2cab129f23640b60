"""From queue to queue, Weir changes nothing that the broker itself would not."""

import threading
import time
import uuid

import pytest

from support import consistently, decode, eventually, flow, message
from support.corpus import BODIES, JMS_VALUES, encoded, large_body
from support.rig import texts
from support.sections import body, typed


def new_id():
    """Some brokers drop an ID that they have seen, even in an earlier run."""
    return str(uuid.uuid4())


def test_every_body_arrives_whole(rig):
    bodies = {"many frames": large_body(200_000), **BODIES}

    def through(queue):
        rig.broker.send(queue, *(encoded(each, new_id(), kind) for kind, each in bodies.items()))
        return {decode(raw).correlation_id: body(raw) for raw in rig.broker.receive_raw(rig.out, len(bodies))}

    by_the_broker_alone = through(rig.out)
    weir = rig.start(rig.forward)
    assert through(rig.source) == by_the_broker_alone
    rig.assert_nothing_left(weir)


def test_fields_and_properties_arrive_with_their_types(rig):
    fields = {
        "id": new_id(),
        "correlation_id": "request-7",
        "subject": "order",
        "content_type": "application/json",
        "group_id": "partner-1",
        "group_sequence": 3,
        "priority": 7,
        "creation_time": 1_700_000_000,
    }
    rig.start(rig.forward)
    rig.send(message(b"{}", durable=False, properties=JMS_VALUES, **fields))
    (arrived,) = rig.outputs()
    assert {name: getattr(arrived, name) for name in fields} == fields
    assert typed({name: arrived.properties[name] for name in JMS_VALUES}) == typed(JMS_VALUES)
    assert arrived.durable


def test_a_ttl_sets_the_expiry(rig):
    rig.start(rig.to(queue=rig.out, ttl="1h"))
    sent = time.time()
    rig.send("short-lived")
    (arrived,) = rig.outputs()
    assert sent + 3599 <= arrived.expiry_time <= time.time() + 3601
    assert 3000 < arrived.ttl <= 3600


def test_a_reply_goes_to_the_reply_address_with_the_request_id(rig):
    weir = rig.start(rig.call, source={"reply": True})
    request_id = new_id()
    rig.send(
        message(b"no reply wanted"), message(b"ping", id=request_id, reply_to=rig.broker.address(rig.out))
    )
    (reply,) = rig.outputs()
    assert (reply.body, reply.correlation_id, reply.reply_to) == (b"ping", request_id, None)
    rig.backend.wait(2)
    rig.assert_nothing_left(weir)


@pytest.mark.local
def test_computed_destinations_outnumber_the_links_of_a_connection(rig):
    queues = [f"{rig.out}.{number}" for number in range(6)]
    for queue in queues:
        rig.broker.declare(queue)
    rig.start(rig.to(queue="${ body }"), retries={"maxRetries": 0})
    rig.send(*queues, *queues)
    for queue in queues:
        assert texts(rig.broker.receive(queue, 2)) == [queue, queue]


@pytest.mark.local
def test_a_topic_reaches_each_subscription_and_a_retry_only_its_own(rig, name):
    topic = f"VirtualTopic.{name}"
    ours, theirs = (rig.broker.subscribe(topic, f"{name}{side}") for side in ("ours", "theirs"))
    own_queues = {"retryQueue": rig.retry, "deadLetterQueue": rig.dead}
    publisher = {"broker": "main", "queue": rig.source, "retryQueue": f"{name}.unused"}
    rig.backend.answer(500, 200)
    rig.weir(
        rig.documents(source={"queue": ours, **own_queues}),
        flow("publisher", {"amqp": publisher}, [rig.to(topic=topic)]),
    )
    rig.send("news")
    assert texts(rig.outputs()) == ["news"]
    assert len(rig.backend.requests) == 2
    assert eventually(lambda: rig.broker.depth(theirs.rpartition("::")[2])) == 1


def test_a_slow_step_fetches_no_more_than_allowed(rig):
    orders, opened = [f"order {number:02}" for number in range(30)], threading.Event()
    rig.backend.answer(lambda _: 200 if opened.wait(120) else 500)
    rig.send(*orders)
    weir = rig.start(concurrency=3, source={"prefetch": 2})
    rig.backend.wait(3)
    consistently(lambda: len(rig.backend.requests) == 3, 0.3)
    left = texts(rig.broker.receive(rig.source, len(orders) - 5))
    opened.set()
    assert sorted(left + texts(rig.outputs(5))) == orders
    rig.assert_nothing_left(weir)
