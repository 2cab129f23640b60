"""Counters, and the commands that set counters and values."""

from store.databases import ask, call, queue
from support import message, policy, run_weir
from support.rig import backoff

DRAW = [{"counter": {"name": "invoices", "into": "n"}}, {"setBody": {"text": "${ body } ${ property.n }"}}]


def weir_store(process, *arguments):
    return run_weir("store", *arguments, "-f", process.file, "--state", process.state)


def test_workers_give_out_each_number_once_and_a_retry_keeps_its_own(
    workers, database, rabbitmq, backend, name
):
    backend.answer(lambda request: 500 if request.headers["Attempt"] == "1" else 200)
    steps = [*DRAW, call(backend, headers={"Attempt": "${ attempt }"})]
    documents = (
        policy("brief", backoff=backoff("50ms")),
        database.flow("f", queue(name), steps, retryPolicy="brief"),
    )
    workers(*documents), workers(*documents)
    rabbitmq.send(name, *(message(f"m{n}".encode(), id=str(n)) for n in range(60)))

    drawn = {request.text for request in backend.wait(120)}

    assert sorted(int(text.split()[1]) for text in drawn) == list(range(1, 61))


def test_a_person_reads_and_sets_counters_and_values(workers, database, rabbitmq, backend, name):
    read = [{"store": {"get": "values", "id": "prefix"}}, {"setBody": {"text": "${ response.body }"}}]
    process = workers(database.flow("f", queue(name), [*read, *DRAW, call(backend)]))
    assert "has given no number yet" in weir_store(process, "counters", "invoices").stderr
    assert "--next" in weir_store(process, "counters", "invoices", "--next=-1").stderr

    for arguments in (
        ["set", "values", "prefix", "old"],
        ["set", "values", "prefix", "RE"],
        ["counters", "invoices", "--next=4711"],
    ):
        assert weir_store(process, *arguments).returncode == 0
    rabbitmq.send(name, "x")

    assert backend.wait()[0].text == "RE 4711"
    assert ask(process, "store", "counters") == [{"name": "invoices", "next": 4712}]
    assert [entry["body"] for entry in ask(process, "store", "show", "values", "prefix")] == ["RE"]
