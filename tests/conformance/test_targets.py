"""What holds alike for every target. A data store feeds it, so that only the target's server is needed."""

import random

import pytest

from conformance.trial import FLOW, items
from store.databases import ask
from support import Weir, consistently, eventually, flow, message, policy, run_weir
from support.rig import backoff
from web.helpers import Door


class Sender:
    def __init__(self, target, weir):
        self.target, self.weir, self.door = target, weir, Door()
        self.arrived = []

    def documents(self, **spec):
        outage = {"after": 1, "maxProbeInterval": "200ms"}
        steps = [{**self.target.step(), "name": "send"}]
        return [
            self.target.needs(),
            policy("brief", maxRetries=0, backoff=backoff("200ms"), outage=outage),
            self.door.flow({"store": {"write": "outbox"}}, name="door"),
            flow(FLOW, {"store": {"name": "outbox"}}, steps, retryPolicy="brief", **spec),
        ]

    def start(self, **spec):
        return self.weir(self.documents(**spec))

    def send(self, *contents):
        assert {self.door.call(content).status for content in contents} == {202}

    def arrivals(self):
        self.arrived += self.target.take()
        return sorted(self.arrived)


@pytest.fixture
def sender(target, weir):
    return Sender(target, weir)


def test_a_message_arrives_whole_and_once_across_a_stop(sender):
    contents = [random.Random(8).randbytes(200_000), "Größe\r\n\n".encode(), *items(20)]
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
        assert not ask(worker, "messages", FLOW, "--status", "Completed")
        proxy.refusing = False
        eventually(lambda: set(sender.arrivals()) == set(items(4)))
        eventually(lambda: len(ask(worker, "messages", FLOW, "--status", "Completed")) == 4)


@pytest.mark.local
def test_a_worker_that_is_killed_before_the_server_confirms_loses_nothing(sender, target, rabbitmq, name):
    # A broker hands a dead worker's messages out again at once, where a data store waits for their leases.
    source = {"amqp": {"broker": "feed", "queue": f"{name}.feed"}}
    with target.proxied() as proxy:
        feed = rabbitmq.documents("feed", createQueues=True)
        worker = sender.weir(target.needs(), feed, flow(FLOW, source, [target.step()]))
        rabbitmq.send(f"{name}.feed", message(b"first", id="first"))
        eventually(sender.arrivals)
        proxy.silence()
        rabbitmq.send(f"{name}.feed", *(message(item, id=f"{name}-{item[-1]}") for item in items(4)))
        eventually(lambda: len(ask(worker, "messages", "--status", "Processing")) >= 4)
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
