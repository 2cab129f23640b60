"""The commands on a flow's retry and dead-letter topics."""

import signal

from monitor.helpers import Commands
from support import consistently, eventually, flow

from .flows import bodies, caller, numbered, retries

LATER = [("weir_attempts", b"1"), ("weir_due", b"4000000000000"), ("weir_error", b"HTTP 500")]


def named(name, kafka, topic, backend):
    source = {"kafka": {"cluster": kafka.cluster, "topic": topic}}
    return flow(name, source, [{"http": {"url": backend.url, "headers": {"Flow": name}}}])


def dead_letters(name, count):
    own = [("weir_owner", f"default.{name}".encode()), ("weir_error", b"HTTP 400")]
    return [{"value": b"%d" % n, "headers": [("weir_id", b"%d" % n), *own]} for n in range(count)]


def live(run, name, figure):
    return run.json("status", name)["live"][figure]


def test_flows_on_one_topic_see_and_replay_only_their_own(kafka, weir, backend, name):
    kafka.declare(name)
    kafka.send(name, [{"key": b"k", "value": b"order", "headers": [("twice", b"a"), ("twice", b"b")]}])
    backend.answer(400, 400, 400, 200)
    run = Commands(weir(named("orders", kafka, name, backend), named("audit", kafka, name, backend)))
    eventually(lambda: len(kafka.records(f"DLQ.{name}")) == 2)
    kafka.send(f"DLQ.{name}", [{"value": b"stray"}])

    assert [live(run, each, "deadLetters") for each in ("orders", "audit")] == [2, 2]
    left = run("dead-letters", "replay", "orders", "--all", "--yes").stderr
    assert "1 from flow audit" in left and "1 from an unknown source" in left
    first, again = eventually(lambda: kafka.records(f"DLQ.{name}")[3:])[0], backend.requests[2]
    assert (first.key, first.headers[:2]) == (b"k", [("twice", b"a"), ("twice", b"b")])
    assert again.headers["Flow"] == "orders" and len(kafka.records(name)) == 1

    run("dead-letters", "delete", "orders", f"DLQ.{name}:0:2", "--yes")
    run("dead-letters", "replay", "orders", "--of-flow", "audit", "--all", "--yes")
    assert backend.wait(4)[3].headers["Flow"] == "orders"
    assert [live(run, each, "deadLetters") for each in ("orders", "audit")] == [1, 0]


def test_a_dead_letter_topic_that_is_made_again_has_nothing_hidden(kafka, backend, name, tmp_path):
    run = Commands.on(tmp_path, caller(kafka, name, backend))
    for topic in (name, f"DLQ.{name}"):
        kafka.declare(topic)
    kafka.send(f"DLQ.{name}", dead_letters(name, 2))
    run("dead-letters", "delete", name, "--all", "--yes")
    assert run.ids("dead-letters", "list", name) == []
    with kafka.admin() as admin:
        admin.delete_topics([f"DLQ.{name}"])
        eventually(lambda: f"DLQ.{name}" not in admin.list_topics())
    kafka.declare(f"DLQ.{name}", 2)
    kafka.send(f"DLQ.{name}", [each | {"partition": n % 2} for n, each in enumerate(dead_letters(name, 3))])
    assert sorted(run.ids("dead-letters", "list", name)) == ["0", "1", "2"]


def test_a_replay_that_is_killed_loses_nothing(kafka, weir, backend, name, tmp_path):
    run, replay = Commands.on(tmp_path, caller(kafka, name, backend)), f"{name}.default.{name}.replay"
    for topic in (name, f"DLQ.{name}"):
        kafka.declare(topic)
    kafka.send(f"DLQ.{name}", dead_letters(name, 1500))
    with run.started("dead-letters", "replay", name, "--all", "--yes", "--rate", "20") as replaying:
        eventually(lambda: len(kafka.records(replay)) > 3)
        replaying.send_signal(signal.SIGKILL)
    run("dead-letters", "replay", name, "--all", "--yes")
    assert (live(run, name, "deadLetters"), run.ids("dead-letters", "list", name)) == (0, [])
    weir(caller(kafka, name, backend))
    eventually(lambda: set(bodies(backend)) == {str(n) for n in range(1500)})


def test_a_retry_behind_more_than_a_worker_holds_is_listed_once_and_can_be_hurried(
    kafka, weir, backend, name
):
    retry = f"{name}.default.{name}.retry"
    for topic in (name, retry):
        kafka.declare(topic)
    kafka.send(retry, [{"value": b"%d" % n, "headers": [("weir_id", b"%d" % n), *LATER]} for n in range(900)])
    run = Commands(weir(caller(kafka, name, backend)))
    eventually(lambda: live(run, name, "waiting") == 900)
    eventually(lambda: sorted(map(int, run.ids("retries", "list", name))) == list(range(900)))

    run("retries", "now", name, "899", "--yes")
    assert [request.text for request in backend.wait()] == ["899"]
    eventually(lambda: not run.json("retries", "delete", name, "--all", "--yes")["changed"])
    eventually(lambda: kafka.committed(f"default.{name}").get((retry, 0), 0) >= 900)
    consistently(lambda: live(run, name, "waiting") == 0 and bodies(backend) == ["899"], 1)


def test_the_lag_is_the_backlog_and_outlasts_the_groups_offsets(kafka, weir, backend, name):
    kafka.declare(name, 3)
    kafka.send(name, numbered(6, 3))
    worker = weir(retries(1), caller(kafka, name, backend, retryPolicy="p"))
    backend.wait(6)
    assert worker.stop() == 0
    kafka.send(name, numbered(40, 3))
    assert live(Commands(worker), name, "backlog") == 40
    with kafka.admin() as admin:
        admin.delete_groups([f"default.{name}"])
    assert live(Commands(worker), name, "backlog") == 40


def test_a_held_record_stays_deleted_if_its_worker_is_killed_at_once(kafka, weir, backend, name):
    kafka.declare(name)
    kafka.send(name, numbered(1))
    backend.answer(400, 200)
    worker = weir(caller(kafka, name, backend, ordering="Queue"))
    eventually(lambda: Commands(worker).ids("retries", "list", name))
    Commands(worker)("retries", "delete", name, "--all", "--yes")
    worker.kill()
    assert kafka.committed(f"default.{name}")[name, 0] == 1


def test_the_retries_of_a_killed_worker_never_count_as_none(kafka, weir, backend, name):
    kafka.declare(name)
    kafka.send(name, numbered(3))
    backend.answer(500, 500, 500, 200)
    worker = weir(retries(1, "1h"), caller(kafka, name, backend, retryPolicy="p"))
    run = Commands(worker)
    eventually(lambda: kafka.committed(f"default.{name}").get((name, 0)) == 3)
    eventually(lambda: (f"{name}.default.{name}.retry", 0) in kafka.committed(f"default.{name}"))
    eventually(lambda: live(run, name, "waiting") == 3)
    worker.kill()
    assert live(run, name, "waiting") in (3, None)
    listed = run("retries", "list", name)
    assert "left out 3" in listed.stderr or "3 waiting messages" in listed.stderr

    worker.start()
    eventually(lambda: live(run, name, "workers"))
    assert live(run, name, "waiting") in (3, None)
    assert run.json("retries", "now", name, "--all", "--yes")["changed"] == 3
    assert sorted(request.text for request in backend.wait(6)[3:]) == ["0", "1", "2"]


def test_an_ordered_flow_gets_its_replays_too(kafka, weir, backend, name):
    kafka.declare(name)
    kafka.send(name, numbered(2))
    backend.answer(400, 200)
    run = Commands(weir(caller(kafka, name, backend, ordering="Queue")))
    eventually(lambda: [each["state"] for each in run.json("retries", "list", name)][:1] == ["Blocked"])
    run("retries", "skip", name, f"{name}:0:0", "--yes")
    eventually(lambda: run.ids("dead-letters", "list", name))
    run("dead-letters", "replay", name, "--all", "--yes")
    assert [request.text for request in backend.wait(3)] == ["0", "1", "0"]
