"""transaction: Broker, on each broker that has transactions."""

import json

import pytest

from support import eventually, flow, message


@pytest.mark.parametrize("kind", ["artemis", "activemq", "broker_j"])
def test_sends_of_any_size_commit_together_or_not_at_all(request, kind, weir, name):
    broker = request.getfixturevalue(kind)
    for queue in (name, f"{name}.a", f"{name}.b", f"{name}.retry", f"DLQ.{name}"):
        broker.declare(queue)
    sends = [{"amqp": {"broker": "main", "queue": f"{name}.{to}"}} for to in ("a", "${ json.to }")]
    source, steps = {"amqp": {"broker": "main", "queue": name}}, [{"split": {"over": "json", "call": "part"}}]
    weir(broker.documents(), flow("f", source, steps, transaction="Broker", processes={"part": sends}))
    refused = [{"to": "b", "text": "refused"}, {"to": "b" * 2000, "text": "refused"}]
    good = [{"to": "b", "text": "x" * size} for size in (0, 500, 70_000, 3_000_000)]

    broker.send(name, *(message(json.dumps(it).encode()) for it in [refused, good, good, good]))

    for queue in (f"{name}.a", f"{name}.b"):
        sizes = sorted(len(json.loads(bytes(it.body))["text"]) for it in broker.receive(queue, 12))
        assert (sizes, broker.drain(queue)) == (sorted(len(it["text"]) for it in good * 3), [])
    assert json.loads(bytes(eventually(lambda: broker.receive(f"DLQ.{name}"))[0].body)) == refused
