"""What happens to topics and groups in production: deletion, retention, limits, and flows that share them."""

import os
from collections import Counter

import pytest
from kafka import TopicPartition

from monitor.helpers import Commands
from support import Reply, consistently, eventually, flow
from topics.flows import bodies, caller, numbered, retries


def values(prefix, count):
    return [{"value": f"{prefix}{n}".encode()} for n in range(count)]


def recreate(kafka, topic):
    with kafka.admin() as admin:
        admin.delete_topics([topic])
        eventually(lambda: topic not in admin.list_topics())
    kafka.declare(topic)


def remove_before(kafka, topic, offset):
    with kafka.admin() as admin:
        admin.delete_records({TopicPartition(topic, 0): offset})


@pytest.mark.parametrize(("stopped", "count"), [(False, 20), (False, 30), (True, 30)])
def test_a_topic_that_is_made_again_is_read_from_its_start(kafka, weir, backend, name, stopped, count):
    kafka.declare(name)
    kafka.send(name, values("old", 20))
    worker = weir(caller(kafka, name, backend))
    eventually(lambda: kafka.committed(f"default.{name}").get((name, 0)) == 20)
    if stopped:
        assert worker.stop() == 0
    recreate(kafka, name)
    kafka.send(name, values("new", count))
    if stopped:
        worker.start()
    eventually(lambda: len(set(bodies(backend))) == 20 + count)


def test_a_group_that_kafka_has_dropped_goes_on_where_it_was(kafka, weir, backend, name):
    kafka.declare(name, partitions=2)
    kafka.send(name, numbered(10, partitions=2))
    backend.answer(500, 200)
    worker = weir(retries(1), caller(kafka, name, backend, retryPolicy="p"))
    backend.wait(11)
    assert worker.stop() == 0
    with kafka.admin() as admin:
        admin.delete_groups([f"default.{name}"])
    assert not kafka.committed(f"default.{name}")
    kafka.send(name, values("new", 1))
    worker.start()
    backend.wait(12)
    consistently(lambda: bodies(backend)[11:] == ["new0"], 1)


def test_records_that_are_removed_unread_show_in_the_status(kafka, weir, backend, name):
    kafka.declare(name)
    kafka.send(name, values("before", 5))
    remove_before(kafka, name, 2)
    worker = weir(caller(kafka, name, backend))
    backend.wait(3)
    assert "degraded" not in worker.status()
    assert worker.stop() == 0
    kafka.send(name, values("later", 10))
    remove_before(kafka, name, 12)
    worker.start()
    backend.wait(6)
    assert f"7 of topic {name}," in worker.status()["degraded"]["message"]


def test_records_that_are_removed_ahead_of_a_slow_flow_show_too(kafka, weir, backend, name):
    kafka.declare(name)
    kafka.send(name, numbered(100))
    backend.answer(500)
    worker = weir(retries(-1), caller(kafka, name, backend, retryPolicy="p", ordering="Queue"))
    backend.wait(3)
    remove_before(kafka, name, 99)
    backend.answer(200)
    eventually(lambda: "99" in bodies(backend))
    missed = 100 - len(set(bodies(backend)))
    assert missed and f"{missed} of topic {name}," in worker.status()["degraded"]["message"]


def test_topics_are_made_within_a_hosted_services_limit_or_the_status_says_why(kafka, weir, backend, name):
    topic = f"hosted-{name}"
    kafka.declare(topic)
    kafka.send(topic, numbered(1))
    backend.answer(500)
    refused = caller(kafka, topic, backend) | {"metadata": {"name": "forbidden"}}
    worker = weir(retries(1), caller(kafka, topic, backend, retryPolicy="p"), refused)
    eventually(lambda: kafka.records(f"DLQ.{topic}"))
    assert worker.status(topic)["notes"] == []
    assert "policy for new topics refuses it" in worker.status("forbidden")["notes"][0]


def test_a_failing_record_just_under_the_size_limit_is_dead_lettered(kafka, weir, backend, name):
    for topic in (name, f"{name}.default.{name}.retry", f"DLQ.{name}"):
        kafka.declare(topic, configs={"max.message.bytes": "10000"})
    kafka.send(name, [{"value": b"x" * 9900}])
    backend.answer(500)
    weir(retries(1), caller(kafka, name, backend, retryPolicy="p"))
    eventually(lambda: kafka.committed(f"default.{name}").get((name, 0)) == 1)
    assert [record.value for record in kafka.records(f"DLQ.{name}")] == [b"x" * 9900]
    assert len(backend.requests) == 2


def test_a_copy_with_no_room_for_the_answer_keeps_the_other_headers(kafka, weir, backend, name):
    retry = f"{name}.default.{name}.retry"
    for topic in (name, retry, f"DLQ.{name}"):
        kafka.declare(topic, configs={"max.message.bytes": "10000"})
    kafka.send(name, [{"value": os.urandom(8000)}])
    backend.answer(Reply(500, os.urandom(2048).hex()))
    cli = Commands(weir(retries(1), caller(kafka, name, backend, retryPolicy="p")))
    (dead,) = eventually(lambda: cli.json("dead-letters", "show", name, "--all"))
    assert (dead["attempts"], dead["step"], dead.get("answer")) == (2, "erp", None)
    assert dict(kafka.records(retry)[0].headers)["weir_step"] == b"erp"


def in_group(kafka, topic, backend, name):
    source = {"kafka": {"cluster": kafka.cluster, "topic": topic, "group": topic}}
    return flow(name, source, [{"http": {"url": backend.url, "headers": {"Flow": name}}}], retryPolicy="p")


def test_a_retry_is_run_only_by_its_own_flow_and_an_old_one_by_any(kafka, weir, backend, name):
    kafka.declare(name)
    kafka.send(name, [{"value": b"order"}])
    backend.answer(500, 200)
    orders = weir(retries(1, "5s"), in_group(kafka, name, backend, "orders"))
    backend.wait()
    assert orders.stop() == 0
    old = [("weir_id", b"1"), ("weir_attempts", b"1"), ("weir_due", b"1")]
    kafka.send(f"{name}.{name}.retry", [{"value": b"old", "headers": old}])

    refunds = weir(retries(1), in_group(kafka, name, backend, "refunds"))
    assert "of flow default.orders" in eventually(lambda: refunds.status().get("degraded"))["message"]
    orders.start()
    seen = Counter((request.headers["Flow"], request.text) for request in backend.wait(3))
    assert seen == {("orders", "order"): 2, ("refunds", "old"): 1}


def test_more_retries_than_a_worker_holds_wait_in_their_topic(kafka, weir, backend, name):
    retry = f"{name}.default.{name}.retry"
    for topic in (name, retry):
        kafka.declare(topic)
    waiting = [("weir_id", b"1"), ("weir_attempts", b"0"), ("weir_due", b"4000000000000")]
    kafka.send(retry, [{"value": b"waits", "headers": waiting}] * 1200)
    worker = weir(caller(kafka, name, backend))
    kafka.send(name, numbered(1))
    backend.wait()
    consistently(lambda: worker.status()["ready"] and bodies(backend) == ["0"], 2)


def test_a_relayed_record_stays_as_it_is_through_a_retry(kafka, weir, backend, name):
    for topic in (name, f"{name}-out"):
        kafka.declare(topic, configs={"retention.ms": "-1"})
    headers = [("Id", b"1"), ("id", b"2"), ("twice", b"a"), ("twice", b"b"), ("weir_id", b"mine")]
    headers += [("content-type", b"text/plain")]
    headers += [(f"kafka_{own}", b"7") for own in ("key", "tombstone", "timestamp", "header_1_x")]
    kafka.send(
        name, [{"key": b"\xff\x00", "value": b"", "headers": headers, "timestamp_ms": 1_600_000_000_000}]
    )
    backend.answer(500, 200)
    relay = caller(kafka, name, backend, retryPolicy="p")
    out = {"cluster": kafka.cluster, "topic": f"{name}-out", "key": "${ header.kafka_key }"}
    relay["spec"]["steps"].append({"kafka": out})
    weir(retries(1), relay)
    (record,) = eventually(lambda: kafka.records(f"{name}-out"))
    assert (record.key, record.value, record.timestamp) == (b"\xff\x00", b"", 1_600_000_000_000)
    assert [each for each in record.headers if each[0] not in ("JMSMessageID", "WeirHops")] == headers


def test_records_that_an_edit_leaves_behind_show_in_the_status(kafka, weir, backend, name):
    for topic in (name, f"{name}-new"):
        kafka.declare(topic)
    kafka.send(name, numbered(2))
    backend.answer(400, 500)
    worker = weir(retries(1, "1h"), caller(kafka, name, backend, retryPolicy="p"))
    eventually(lambda: kafka.committed(f"default.{name}").get((name, 0)) == 2)
    assert worker.stop() == 0
    worker.write(caller(kafka, f"{name}-new", backend) | {"metadata": {"name": name}})
    worker.start()
    left = eventually(lambda: worker.status().get("degraded"))["message"]
    assert f"dead letters in DLQ.{name} (1), retries in {name}.default.{name}.retry (1)" in left
