"""Opening a database, and doing without it."""

import subprocess
from pathlib import Path

import pytest

from store.databases import Database, Workers, call, queue
from support import PostgreSQL, Proxy, eventually, flow, message, policy, secret
from web.helpers import Door

PARKED = {"store": {"name": "parked"}}
WRITE = {"store": {"write": "parked"}}
STORE = {"secretName": "db"}


def test_workers_may_race_to_create_the_tables(workers, database):
    racers = [workers(database.flow("f", PARKED, [{"stop": {}}]), ready=False) for _ in range(5)]
    for process in racers:
        assert "Failed" not in process.wait_ready().log()
    assert database.sql("select version from weir_migrations order by 1") == ["1", "2", "3", "4"]


def restore_first_release(database):
    kind = "postgres" if database.server else "sqlite"
    database.sql((Path(__file__).parent / f"first-release.{kind}.sql").read_text())


def test_the_first_releases_default_ttl_removes_nothing_and_its_keys_echo_nothing(workers, database):
    restore_first_release(database)
    day = 86_400_000_000
    database.sql(f"update weir_entries set expires = written + (case id when '1' then 90 else 7 end) * {day}")
    door = Door(respond={})
    workers(database.flow("once", door.source, [{"idempotent": {"key": "${ body }"}}]))
    answer = door.call("seen")
    assert (answer.status, answer.body) == (202, b"")
    eventually(lambda: database.ids() == database.ids("expires is null") == ["1"])


def test_a_store_of_the_first_release_opens(workers, database, rabbitmq, backend, name):
    restore_first_release(database)
    guard = {"idempotent": {"key": "${ body }"}}
    workers(
        secret("keys", key="the key of the first release's store"),
        database.flow(
            "out", PARKED, [call(backend, headers={"order": "${ header.order }"})], encryption="keys"
        ),
        database.flow("once", queue(name), [guard, queue(f"{name}.out")], concurrency=1, ordering="Queue"),
    )
    assert {(request.text, request.headers["order"]) for request in backend.wait(2)} == {
        ("plain", "1"),
        ("encrypted", "2"),
    }
    rabbitmq.send(name, "seen", "new")
    assert rabbitmq.receive(f"{name}.out")[0].body == b"new"


def test_only_a_flow_that_needs_a_store_makes_a_file(weir, rabbitmq, backend, name):
    process = weir(rabbitmq.documents(createQueues=True), flow("f", queue(name), [call(backend)]))
    rabbitmq.send(name, "hello")
    backend.wait()
    assert process.stop() == 0
    assert not list(process.state.glob("store.db*"))


def test_a_database_that_stops_is_an_outage_and_loses_nothing(tmp_path, rabbitmq, backend, name):
    with PostgreSQL() as server, Workers(tmp_path, Database(tmp_path / "state", server), rabbitmq) as workers:
        database = workers.database
        process = workers(
            policy(
                "p",
                maxRetries=20,
                backoff={"initial": "200ms", "max": "1s"},
                outage={"maxProbeInterval": "1s"},
            ),
            database.flow("in", queue(name), [WRITE], retryPolicy="p"),
            database.flow("out", PARKED, [call(backend)]),
        )
        bodies = [str(number) for number in range(60)]
        rabbitmq.send(name, *bodies[:30])
        backend.wait(5)
        server.stop()
        rabbitmq.send(name, *bodies[30:])
        assert f"127.0.0.1:{server.port}" in process.wait_poll("Paused", "in")["poll"]["error"]
        process.wait_poll("Failed", "out")
        server.start()
        eventually(lambda: {request.text for request in backend.requests} == set(bodies))
        process.wait_ready()
        eventually(lambda: database.ids() == [])
        assert rabbitmq.depth(f"DLQ.{name}") == 0


def test_a_silent_database_is_given_up_and_dialled_again(weir, postgres):
    with Proxy(postgres.port) as proxy:
        uri = postgres.new_database().replace(f":{postgres.port}/", f":{proxy.port}/")
        process = weir(secret("db", uri=uri), flow("f", PARKED, [{"stop": {}}], store=STORE))
        proxy.silence()
        eventually(lambda: "no answer within" in process.log())
        process.wait_ready()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda uri: uri.replace("change-me", "hunter2"), "the login is refused"),
        (lambda uri: uri.replace("change-me", "hunter2/x"), "percent-encode"),
        (lambda uri: uri + "x?unknown=hunter2", "the database does not exist"),
        (lambda uri: "host=127.0.0.1 password=hunter2", "does not begin with postgres://"),
    ],
)
def test_a_bad_uri_is_explained_not_quoted_and_can_be_mended_in_place(weir, postgres, spoil, cause):
    uri, reader = postgres.new_database(), flow("f", PARKED, [{"stop": {}}], store=STORE)
    process = weir(secret("db", uri=spoil(uri)), reader, ready=False, env={"WEIR_LOG": "trace"})
    status = process.wait_poll("Failed")
    assert cause in status["poll"]["error"]
    process.write(secret("db", uri=uri + "\r\n"), reader)
    process.wait_ready()
    assert not any(word in process.log() + str(status) for word in ["hunter2", "change-me"])


def test_a_worker_killed_while_writing_loses_nothing_and_doubles_nothing(workers, database, rabbitmq, name):
    ids = [str(number) for number in range(400)]
    rabbitmq.declare(name)
    rabbitmq.send(name, *[message(b"body", id=id) for id in ids])
    process = workers(database.flow("in", queue(name), [WRITE], rateLimit={"perSecond": 300}))
    eventually(database.ids)
    process.start()
    eventually(lambda: sorted(database.ids()) == sorted(ids))


def test_the_sqlite_file_is_private(weir):
    process = weir(flow("f", PARKED, [{"stop": {}}]))
    assert {path.stat().st_mode & 0o777 for path in process.state.glob("store.db*")} == {0o600}


def test_a_ca_in_the_secret_is_the_one_that_must_have_signed(weir, tmp_path):
    for each in ("server", "other"):
        command = (
            f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={each} -keyout {each}.key -out {each}.crt "
            "-addext basicConstraints=critical,CA:FALSE -addext subjectAltName=IP:127.0.0.1"
        )
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    config = f"ssl = on\nssl_cert_file = '{tmp_path}/server.crt'\nssl_key_file = '{tmp_path}/server.key'"
    with PostgreSQL(config=config) as server:

        def documents(ca):
            keys = {"uri": server.uri(), "ca.crt": (tmp_path / f"{ca}.crt").read_text()}
            return [secret("db", **keys), flow("f", PARKED, [{"stop": {}}], store=STORE)]

        process = weir(documents("other"), ready=False)
        assert "certificate" in process.wait_poll("Failed")["poll"]["error"]
        process.write(documents("server"))
        process.wait_ready()
