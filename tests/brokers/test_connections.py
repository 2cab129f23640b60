"""Consuming resumes by itself, and the status says what is wrong meanwhile."""

import time

import pytest

from support import Artemis, Proxy, consistently, eventually, free_port, secret
from support.peer import EVENT_MESH, IBM_MQ
from support.rig import texts


def assert_consumes(rig, weir):
    weir.wait_poll("Successful")
    rig.send("afterwards")
    assert texts(rig.outputs()) == ["afterwards"]


def test_a_detached_link_is_attached_again(scripted, peer):
    weir = scripted.start()
    before = weir.status()["poll"]["since"]
    peer.detach(scripted.source)
    eventually(lambda: peer.attaches[scripted.source] == 2)
    assert_consumes(scripted, weir)
    assert weir.status()["poll"]["since"] != before


def test_a_deleted_queue_is_reported_until_it_is_back(rabbit, rabbitmq):
    weir = rabbit.start()
    rabbitmq.delete(rabbit.source)
    status = weir.wait_poll("Failed")
    assert rabbit.source in status["poll"]["error"] and not status["ready"]
    rabbitmq.declare(rabbit.source)
    assert_consumes(rabbit, weir)


def test_a_missing_queue_is_asked_for_ever_more_rarely_and_connections_do_not_pile_up(scripted, peer):
    peer.delete(scripted.source)
    weir = scripted.start(ready=False)
    error = weir.wait_poll("Failed")["poll"]["error"]
    assert f"queue {scripted.source} does not exist on broker main" in error
    began = time.monotonic()
    consistently(lambda: peer.connections() <= 3, 4)
    assert 2 <= peer.attaches[scripted.source] <= 5 + (time.monotonic() - began)
    peer.declare(scripted.source)
    assert_consumes(scripted, weir)


def test_a_silent_connection_is_replaced_within_40_seconds(rabbit, rabbitmq):
    with Proxy(rabbitmq.port) as proxy:
        weir = rabbit.start(broker={"url": proxy.url})
        # No message goes first: the silence could swallow its settlement, and it would rightly come twice.
        accepted, logged = proxy.accepted, len(weir.log())
        proxy.silence()
        rabbit.send("meanwhile")
        # The allowance beyond 40 s is for a loaded machine.
        eventually(lambda: proxy.accepted > accepted, 55, "a new connection")
        assert texts(rabbit.outputs()) == ["meanwhile"]
        assert "main" in weir.log()[logged:]


def test_a_broker_that_dies_is_reported_and_its_connections_are_counted_right(rig_on):
    with Artemis() as broker:
        rig = rig_on(broker)
        weir = rig.start()
        assert_consumes(rig, weir)
        eventually(lambda: broker.connections() == 2)
        broker.kill()
        assert "main" in weir.wait_poll("Failed")["poll"]["error"]
        assert "main" in weir.log()
        broker.start()
        weir.wait_poll("Successful")
        rig.send("again")
        eventually(lambda: "again" in texts(broker.drain(rig.out)))
        eventually(lambda: broker.connections() == 2)


def test_a_rotated_password_needs_no_restart(rabbit, rabbitmq, name):
    def documents(password):
        others = [each for each in rabbit.documents() if each["kind"] != "Secret"]
        return [secret("main", username=name, password=password), *others]

    rabbitmq.add_user(name, "first-secret")
    weir = rabbit.weir(documents("first-secret"))
    assert_consumes(rabbit, weir)
    rabbitmq.add_user(name, "second-secret")
    rabbitmq.api(f"connections/username/{name}", "DELETE")

    def refused():
        poll = weir.status()["poll"]
        return poll["status"] == "Failed" and "password" in poll["error"]

    eventually(refused)
    assert "-secret" not in weir.log() + str(weir.status())
    weir.write(documents("second-secret"))
    assert_consumes(rabbit, weir)


def test_failover_urls_are_tried_in_turn(rabbit, rabbitmq):
    with Proxy(rabbitmq.port) as first, Proxy(rabbitmq.port) as second:
        nobody = f"amqp://127.0.0.1:{free_port()}"
        weir = rabbit.start(broker={"url": nobody, "failoverUrls": [first.url, second.url]})
        assert_consumes(rabbit, weir)
        assert second.accepted == 0
        first.close()
        eventually(lambda: second.connections)
        rabbit.send("moved")
        eventually(lambda: "moved" in texts(rabbitmq.drain(rabbit.out)))


def test_a_virtual_host_has_its_own_queues(rabbit, rabbitmq, name):
    rabbitmq.api(f"vhosts/{name}", "PUT")
    rabbitmq.add_user(name, rabbitmq.password, name)
    rabbitmq.api(f"permissions/{name}/weir", "PUT", dict.fromkeys(("configure", "write", "read"), ".*"))
    rabbit.start(rabbit.call, broker={"virtualHost": name, "createQueues": True})
    rabbit.send("in the default host")
    publish = {
        "routing_key": rabbit.source,
        "payload": "ours",
        "payload_encoding": "string",
        "properties": {},
    }
    assert rabbitmq.api(f"exchanges/{name}/amq.default/publish", "POST", publish) == {"routed": True}
    assert [each.text for each in rabbit.backend.wait()] == ["ours"]
    assert rabbitmq.depth(rabbit.source) == 1


@pytest.mark.parametrize(
    ("forwards", "shared", "connections"), [(True, False, 2), (True, True, 1), (False, False, 1)]
)
def test_retries_and_dead_letters_add_no_connection(rabbit, rabbitmq, forwards, shared, connections):
    rabbit.backend.answer(lambda request: 500 if request.text == "bad" else 200)
    with Proxy(rabbitmq.port) as proxy:
        steps = (
            [rabbit.call, rabbit.forward, rabbit.forward | {"name": "again"}] if forwards else [rabbit.call]
        )
        rabbit.start(*steps, broker={"url": proxy.url, "connections": {"shared": shared}})
        rabbit.send("good", "bad")
        rabbit.dead_letters()
        if forwards:
            rabbit.outputs(2)
        assert proxy.accepted == connections


@pytest.mark.parametrize("peer", [EVENT_MESH], indirect=True, ids=lambda each: each.type)
def test_a_shared_connection_keeps_within_the_links_that_event_mesh_allows(scripted, peer):
    queues = [f"out.{number}" for number in range(4)]
    for queue in queues:
        peer.declare(queue)
    scripted.backend.answer(lambda request: 500 if request.text == "bad" else 200)
    scripted.start(scripted.call, scripted.to(queue="${ body }"), broker={"connections": {"shared": True}})
    scripted.send("bad", *queues, *queues)
    assert texts(scripted.dead_letters()) == ["bad"]
    eventually(lambda: all(len(peer.stored(queue)) == 2 for queue in queues))
    assert len(scripted.backend.requests) == 3 + 8


def assert_standby_takes_over(rig):
    active = rig.start(ordering="Queue")
    standby = rig.start(ordering="Queue")
    status = eventually(lambda: (status := standby.status())["standby"] and status)
    assert status["ready"] and status["poll"]["status"] != "Failed"
    assert active.stop() == 0
    rig.send("afterwards")
    assert texts(rig.outputs()) == ["afterwards"]
    eventually(lambda: not standby.status()["standby"])


@pytest.mark.parametrize("peer", [IBM_MQ], indirect=True, ids=lambda each: each.type)
def test_a_consumer_that_an_exclusive_queue_refuses_stands_by(rig_on, peer):
    assert_standby_takes_over(rig_on(peer, exclusive=True))


def test_a_consumer_that_artemis_has_no_room_for_stands_by(rig_on, artemis):
    assert_standby_takes_over(rig_on(artemis, maxConsumers=1))


def test_sigterm_under_load_repeats_nothing(broker, rig_on):
    rig = rig_on(broker)
    orders = [f"order {number:04}" for number in range(3000)]
    rig.send(*orders)
    weir = rig.start(rig.forward, concurrency=64, rateLimit={"perSecond": 2000})
    arrived = []
    for _ in range(3):
        arrived += texts(rig.outputs(500))
        assert weir.stop() == 0
        weir.start().wait_ready()
    arrived += texts(rig.outputs(len(orders) - len(arrived)))
    assert sorted(arrived) == orders
    rig.assert_nothing_left(weir)
