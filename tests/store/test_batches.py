"""The aggregate step."""

from store.databases import ask, call, queue
from support import eventually, message, policy, run_weir, secret
from support.rig import backoff
from web.helpers import Door

HEADERS = {"Key": "${ header.BatchKey }", "Id": "${ header.JMSMessageID }"}


def batching(database, source, backend, spec=None, **aggregate):
    steps = [{"aggregate": {"call": "deliver", "timeout": "1h", **aggregate}}]
    return database.flow(
        "f", source, steps, processes={"deliver": [call(backend, headers=HEADERS)]}, **(spec or {})
    )


def change(process, *arguments):
    done = run_weir(*arguments, "f", "--all", "--yes", "-f", process.file, "--state", process.state)
    assert done.returncode == 0, done.stderr


def figures(process):
    status = ask(process, "status", "f")["live"]
    return status["backlog"], status["waiting"], status["deadLetters"]


def test_batches_are_kept_apart_by_key_and_a_redelivery_joins_none(
    workers, database, rabbitmq, backend, name
):
    fields = {
        "key": "${ body[0] }",
        "size": 3,
        "when": "body[1] == '!'",
        "gather": {"as": "text", "separator": " "},
    }
    spec = {"ordering": "Queue", "encryption": "keys"}
    process = workers(secret("keys", key="k" * 32), batching(database, queue(name), backend, spec, **fields))
    events = ["a1", "b1", "a1", "a2", "b!", "a3", "a2", "a4", "a!", "c1"]
    rabbitmq.send(name, *(message(it.encode(), id=it) for it in events))

    batches = sorted((it.headers["Key"], it.text) for it in backend.wait(3))

    assert batches == [("a", "a1 a2 a3"), ("a", "a4 a!"), ("b", "b1 b!")]
    eventually(lambda: [it["id"] for it in ask(process, "store", "list", "collecting.f")] == ["c1"])
    eventually(lambda: figures(process) == (1, 0, 0))


def test_a_person_sees_and_moves_a_failed_batch_on_any_source(workers, database, rabbitmq, backend, name):
    door = Door()
    for source, put in [(queue(name), lambda body: rabbitmq.send(name, body)), (door.source, door.call)]:
        backend.requests.clear()
        backend.answer(500)
        flow = batching(database, source, backend, {"retryPolicy": "slow"}, size=2)
        process = workers(policy("slow", backoff=backoff("1h") | {"max": "1h"}), flow)
        put("1"), put("2")
        (first,) = backend.wait()

        eventually(lambda process=process: figures(process) == (0, 1, 0))
        assert [(it["id"], it["step"]) for it in ask(process, "retries", "list", "f")] == [
            (first.headers["Id"], "erp")
        ]
        change(process, "retries", "skip")
        assert figures(process) == (0, 0, 1)
        assert [it["body"] for it in ask(process, "dead-letters", "show", "f", first.headers["Id"])] == [
            first.text
        ]
        where = ("-f", process.file, "--state", process.state)
        exported = run_weir("dead-letters", "export", "f", *where).stdout
        refused = run_weir("dead-letters", "import", "f", "-", "--yes", *where, input=exported)
        assert (refused.returncode, "it is a batch" in refused.stderr) == (1, True)
        backend.answer(200)
        change(process, "dead-letters", "replay")

        again = backend.wait(2)[1]
        assert (sorted(again.json), again.headers["Idempotency-Key"]) == (
            [1, 2],
            first.headers["Idempotency-Key"],
        )
        eventually(lambda process=process: figures(process) == (0, 0, 0))
        assert process.stop() == 0


def test_callers_are_served_while_the_target_of_the_batches_is_down(workers, database, backend):
    backend.answer(503)
    door = Door()
    patient = policy("patient", backoff=backoff("50ms"), maxRetries=100, outage={"maxProbeInterval": "200ms"})
    process = workers(patient, batching(database, door.source, backend, {"retryPolicy": "patient"}, size=1))
    assert all(door.call(str(n)).status < 300 for n in range(8))

    eventually(lambda: "TargetDown" in str(process.status()))
    assert process.status()["ready"] and door.call("8").status < 300
    backend.answer(200)
    eventually(lambda: database.ids() == [])
    assert {it.json[0] for it in backend.requests} == set(range(9))


def test_a_store_can_feed_batches(workers, database, rabbitmq, backend, name):
    fill = database.flow("fill", queue(name), [{"store": {"write": "events"}}])
    workers(fill, batching(database, {"store": {"name": "events"}}, backend, timeout="300ms"))
    rabbitmq.send(name, *map(str, range(20)))
    eventually(lambda: sorted(n for it in backend.requests for n in it.json) == list(range(20)))


def test_an_edit_neither_garbles_nor_hides_an_open_batch(workers, database, rabbitmq, backend, name):
    process = workers(batching(database, queue(name), backend, timeout="5s"))
    rabbitmq.send(name, message(b"1", id="a"))
    eventually(lambda: database.ids() == ["a"])
    assert process.stop() == 0

    process = workers(database.flow("f", queue(name), [{"counter": {"name": "n", "into": "n"}}]))
    eventually(lambda: "collecting.f" in str(process.status()))
    assert process.stop() == 0

    workers(batching(database, queue(name), backend, size=1, gather={"as": "xml"}))
    rabbitmq.send(name, "<b/>")
    assert sorted(it.text for it in backend.wait(2)) == ["<items><b/></items>", "[1]"]
