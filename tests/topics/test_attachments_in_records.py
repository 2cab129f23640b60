"""Attachments in Kafka's records."""

from support import flow
from topics.flows import retries
from web.helpers import Door


def test_they_survive_a_topic_and_its_retries(weir, kafka, backend, name):
    kafka.declare(name)
    door, topic = Door(), {"kafka": {"cluster": kafka.cluster, "topic": name}}
    steps = [{"setBody": {"attachment": "scan"}}, {"http": {"url": backend.url}}]
    backend.answer(500, 200)
    sender = door.flow({"setAttachments": [{"name": "scan"}]}, {"setBody": {"text": "note"}}, topic)
    weir(retries(2), sender, flow(name, topic, steps, retryPolicy="p"))
    assert door.call(b"\xff\0", {"Content-Type": "image/png"}).status == 202
    assert [(it.body, it.headers["Content-Type"]) for it in backend.wait(2)] == [(b"\xff\0", "image/png")] * 2
