"""Only `accepted` confirms a send, and a send never lands where nobody reads."""

import time

import pytest

from support import RabbitMQ, consistently, eventually, flow, message
from support.corpus import IDS
from support.peer import AZURE, EVENT_MESH, IBM_MQ, SOLACE
from support.rig import backoff, texts
from support.sections import DURABLE, PROPERTIES, section

ONCE = {"maxRetries": 0}


@pytest.mark.parametrize("answer", ["released", "rejected", "modified", "redirect"])
def test_any_other_answer_is_a_failure(scripted, peer, answer):
    peer.queues[scripted.out].answer = answer
    scripted.start(scripted.forward, retries={"maxRetries": 1}, ready=False)
    scripted.send("order")
    (dead,) = scripted.dead_letters()
    assert (dead.body, dead.properties["weir_step"], dead.properties["weir_attempts"]) == (
        b"order",
        "forward",
        2,
    )
    assert not peer.attaches["elsewhere"]


def test_no_answer_is_a_failure_once_the_deadline_passes(scripted, peer):
    out, source = peer.queues[scripted.out], peer.queues[scripted.source]
    out.answer = "nothing"
    scripted.start(scripted.forward)
    scripted.send("order")
    eventually(lambda: out.sends)
    out.answer = "accepted"
    consistently(lambda: not source.outcomes)
    eventually(lambda: peer.stored(scripted.out), 90)
    assert out.sends == 2


def test_a_message_is_settled_only_once_its_retry_copy_is_confirmed(scripted, peer):
    retry, source = peer.queues[scripted.retry], peer.queues[scripted.source]
    retry.answer = "nothing"
    scripted.backend.answer(500)
    weir = scripted.start()
    scripted.send("order")
    eventually(lambda: retry.sends)
    consistently(lambda: not source.outcomes, 0.5)
    weir.kill()
    eventually(lambda: len(peer.stored(scripted.source)) == 1)


def test_a_retry_queue_that_refuses_the_copy_costs_no_message_and_no_delay(scripted, peer):
    peer.queues[scripted.retry].answer = "rejected"
    scripted.backend.answer(500, 200)
    scripted.start(retries={"backoff": backoff("500ms")})
    scripted.send("order")
    assert texts(scripted.outputs()) == ["order"]
    first, second = scripted.backend.requests
    assert second.time - first.time >= 0.5


def test_a_mistyped_queue_is_an_error_and_is_not_created(rabbit, rabbitmq):
    typo = f"{rabbit.out}t"
    rabbit.start(rabbit.to(queue=typo), retries=ONCE, ready=False)
    rabbit.send("order")
    assert typo in rabbit.dead_letters()[0].properties["weir_error"]
    assert typo not in rabbitmq.queues()


def test_a_topic_that_routes_nowhere_on_rabbitmq_is_a_failure(rabbit, name):
    rabbit.start(rabbit.to(topic=f"{name}.nobody"), retries=ONCE)
    rabbit.send("order")
    assert texts(rabbit.dead_letters()) == ["order"]


def test_a_new_address_on_artemis_becomes_a_queue(rig_on, artemis):
    rig = rig_on(artemis)
    rig.start(rig.to(queue=f"{rig.out}.new"), broker={"createQueues": True})
    rig.send("order")
    eventually(lambda: artemis.depth(f"{rig.out}.new") == 1)


@pytest.mark.parametrize("peer", [SOLACE, EVENT_MESH], indirect=True, ids=lambda each: each.type)
def test_the_prefix_may_be_typed_too(scripted, peer):
    typed = {"queue": peer.address(scripted.source)}
    scripted.backend.answer(500, 200)
    scripted.start(scripted.call, scripted.to(queue=peer.address(scripted.out)), source=typed)
    scripted.send("order")
    assert texts(scripted.outputs()) == ["order"]
    assert (peer.queues[scripted.retry].sends, peer.unrouted) == (1, 0)


@pytest.mark.parametrize("peer", [IBM_MQ], indirect=True, ids=lambda each: each.type)
def test_ibm_mq_gets_no_annotation_and_no_id_that_it_rejects(rabbit, peer):
    peer.declare("out")
    rabbit.weir(rabbit.documents({"amqp": {"broker": "mq", "queue": "out"}}), peer.documents("mq"))
    rabbit.send(message(b"order", id=IDS["uuid"], correlation_id=7))
    (arrived,) = peer.receive("out")
    assert (arrived.id, arrived.correlation_id) == (str(IDS["uuid"]), "7")


@pytest.mark.parametrize("peer", [AZURE], indirect=True, ids=lambda each: each.type)
def test_a_message_too_large_for_the_target_is_dead_lettered_and_its_neighbours_are_not(rabbit, peer):
    peer.declare("out")
    rabbit.weir(rabbit.documents({"amqp": {"broker": "bus", "queue": "out"}}), peer.documents("bus"))
    rabbit.send("before", "x" * 300_000, "after")
    assert len(rabbit.dead_letters()[0].body) == 300_000
    assert sorted(texts(peer.receive("out", 2))) == ["after", "before"]


def test_a_message_without_a_body_does_not_cost_rabbitmq_its_link(scripted, rabbitmq):
    rabbitmq.declare(scripted.out)
    step = {"amqp": {"broker": "rabbit", "queue": scripted.out}}
    scripted.weir(scripted.documents(step, retries=ONCE), rabbitmq.documents("rabbit"))
    scripted.send(DURABLE + section(PROPERTIES, ["bare"]))
    assert rabbitmq.receive(scripted.out)[0].id == "bare"


def test_the_cache_of_links_is_bounded(scripted, peer):
    queues = [f"out.{number}" for number in range(150)]
    for queue in queues:
        peer.declare(queue)
    scripted.start(scripted.to(queue="${ body }"), retries=ONCE)
    scripted.send(*queues)
    eventually(lambda: all(peer.stored(queue) for queue in queues))
    eventually(lambda: len(peer.attachments) < 50)


def test_a_confirmed_send_survives_a_kill_of_the_broker(rig_on):
    with RabbitMQ() as broker:
        rig = rig_on(broker)
        rig.backend.answer(lambda request: 400 if request.text == "bad" else 200)
        # RabbitMQ loses a quorum queue that is under a second old when its only node is killed.
        # The test's own queues get that time here. Weir has to see to its dead-letter queue itself.
        time.sleep(3)
        rig.send(*(message(text, durable=False) for text in (b"good", b"bad", b"marker")))
        weir = rig.start(concurrency=1, source={"prefetch": 0})
        eventually(lambda: rig.attempts("marker"))
        broker.kill()
        assert weir.wait_poll("Failed")["ready"] is False
        broker.start()
        assert texts(rig.outputs() + rig.dead_letters()) == ["good", "bad"]

        weir.wait_poll("Successful")
        rig.send("afterwards")
        eventually(lambda: "afterwards" in texts(broker.drain(rig.out)))


@pytest.mark.parametrize(
    ("server", "field", "value"),
    [
        ("rabbitmq", "topic", "/exchanges/amq.fanout/x"),
        ("artemis", "queue", "{out}::other"),
        ("activemq", "queue", "{out},other"),
        ("activemq", "queue", "topic://other"),
    ],
)
def test_a_value_adds_no_broker_syntax_to_a_destination(request, rig_on, server, field, value):
    rig = rig_on(request.getfixturevalue(server))
    rig.start(rig.to(**{field: "${ body | replace('?', ',') }"}))
    rig.send(value.format(out=rig.out))
    notes = rig.dead_letters()[0].properties
    assert notes["weir_attempts"] == 1 and "reads as syntax" in notes["weir_error"]


def test_a_name_that_fits_no_frame_fails_only_its_message(rig_on, rabbitmq):
    rig = rig_on(rabbitmq)
    rig.start(rig.to(queue="${ body }"))
    rig.send("x" * 200_000, rig.out)
    assert texts(rig.outputs()) == [rig.out]
    notes = rig.dead_letters()[0].properties
    assert notes["weir_attempts"] == 1 and "name may have 1024 bytes" in notes["weir_error"]


def test_a_send_to_one_artemis_subscription_reaches_only_that(artemis, weir, name):
    wanted, other = (artemis.subscribe(f"{name}.topic", f"{name}.{each}") for each in ("wanted", "other"))
    artemis.declare(name)
    steps = [{"amqp": {"broker": "main", "queue": wanted}}]
    weir(artemis.documents(), flow("send", {"amqp": {"broker": "main", "queue": name}}, steps))
    artemis.send(name, "order")
    eventually(lambda: artemis.depth(f"{name}.wanted") == 1)
    assert artemis.depth(other.split("::")[1]) == 0
