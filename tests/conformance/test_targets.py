"""What holds alike for every target. A RabbitMQ queue feeds it."""

import random
import re
import uuid

import pytest

from conformance.trial import FLOW, items
from support import Weir, consistently, eventually, flow, message, policy, run_weir
from support.rig import backoff


def gauge(worker, pattern):
    return sum(float(value) for value in re.findall(rf"^{pattern}.* (\S+)$", worker.metrics(), re.M))


def completed(worker):
    return gauge(worker, 'weir_attempts_total.*outcome="completed"')


class Sender:
    def __init__(self, target, weir, rabbitmq, name):
        self.target, self.weir, self.rabbitmq, self.queue = target, weir, rabbitmq, f"{name}.feed"
        self.arrived = []
        rabbitmq.declare(self.queue)

    def documents(self, **spec):
        outage = {"after": 1, "maxProbeInterval": "200ms"}
        source = {"amqp": {"broker": "feed", "queue": self.queue}}
        return [
            self.target.needs(),
            self.rabbitmq.documents("feed"),
            policy("brief", maxRetries=0, backoff=backoff("200ms"), outage=outage),
            flow(FLOW, source, self.target.steps(), retryPolicy="brief", **self.target.settings(), **spec),
        ]

    def start(self, **spec):
        return self.weir(self.documents(**spec))

    def send(self, *contents):
        self.rabbitmq.send(self.queue, *(message(content, id=uuid.uuid4().hex) for content in contents))

    def arrivals(self):
        self.arrived += self.target.take()
        return sorted(self.arrived)


@pytest.fixture
def sender(target, weir, rabbitmq, name):
    return Sender(target, weir, rabbitmq, name)


def test_a_message_arrives_whole_and_once_across_a_stop(sender, target):
    large = random.Random(8).randbytes(200_000)
    contents = [large if target.carries_bytes else large.hex().encode(), "Größe\r\n\n".encode(), *items(20)]
    worker = sender.start(rateLimit={"perSecond": 20})
    sender.send(*contents)
    eventually(sender.arrivals)
    assert worker.stop() == 0
    worker.start().wait_ready()
    eventually(lambda: set(sender.arrivals()) == set(contents))
    assert worker.stop() == 0
    assert sender.arrivals() == sorted(contents)


@pytest.mark.local
def test_a_server_that_is_away_pauses_the_flow_and_nothing_counts_as_sent(sender, target):
    with target.proxied() as proxy:
        worker = sender.start()
        proxy.refusing = True
        proxy.cut()
        sender.send(*items(4))
        assert worker.wait_poll("Paused", FLOW)["poll"]["error"]
        consistently(lambda: not sender.arrivals(), 0.3)
        assert not completed(worker)
        proxy.refusing = False
        eventually(lambda: set(sender.arrivals()) == set(items(4)))
        eventually(lambda: completed(worker) == 4)


@pytest.mark.local
def test_a_worker_that_is_killed_before_the_server_confirms_loses_nothing(sender, target):
    with target.proxied() as proxy:
        worker = sender.start()
        sender.send(b"first")
        eventually(lambda: completed(worker))
        proxy.hanging = True
        proxy.silence()
        sender.send(*items(4))
        eventually(lambda: gauge(worker, "weir_in_progress") == 4)
        worker.kill()
        proxy.hanging = False
        worker.start()
        eventually(lambda: set(sender.arrivals()) == {b"first", *items(4)})


@pytest.mark.local
def test_ping_tells_whether_the_server_can_be_reached_and_sends_nothing(sender, target, tmp_path):
    with target.proxied() as proxy:
        ping = ("ping", *target.pinged_as(FLOW), "-f", Weir(tmp_path / "ping", sender.documents()).file)
        assert run_weir(*ping).returncode == 0
        proxy.refusing = True
        assert run_weir(*ping).returncode == 1
    assert not sender.arrivals()
