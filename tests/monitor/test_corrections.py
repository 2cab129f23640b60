"""A message that has failed, waits or blocks its flow is corrected, and runs as a new one."""

import gzip
import re

import pytest
from proton import int32, timestamp

from monitor.helpers import Commands, documents, order
from support import eventually, message

REPLAY = ("dead-letters", "replay", "orders")
LATIN = "text/plain; charset=iso-8859-1"
LONG_WAIT = {"maxRetries": 3, "backoff": {"initial": "1h"}}


def refusing(status):
    return lambda request: status if b"bad" in request.body else 200


def keys(backend):
    return [request.headers["Idempotency-Key"] for request in backend.requests]


def editing(command):
    return {"env": {"VISUAL": "", "EDITOR": command}}


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "body").write_bytes(content)
        return str(tmp_path / "body")

    return write


@pytest.fixture
def failed(weir, rabbitmq, backend, name):
    """A running flow on which these messages have become dead letters. Its back end then takes any."""

    def fail(*messages, steps=None, **spec):
        backend.answer(422)
        given = documents(rabbitmq, name, backend.url, **spec)
        given[-1]["spec"]["steps"] += steps or []
        running = weir(given)
        cli = Commands(running)
        rabbitmq.send(name, *messages)
        eventually(lambda: len(cli.ids("dead-letters", "list", "orders")) == len(messages))
        backend.answer(200)
        return running, cli

    return fail


def test_a_new_body_gets_a_new_key_and_is_logged_without_content(failed, backend, file):
    running, cli = failed(order("a"), order("b"))
    cli(*REPLAY, "a", "--body", file(b"customer 10006"), "--header", "Tenant=s3cr3t", "--yes")
    cli(*REPLAY, "b", "--yes")
    sent = {request.text: request.headers["Idempotency-Key"] for request in backend.wait(4)[2:]}
    assert (sent["customer 10006"] in keys(backend)[:2], sent["b"] in keys(backend)[:2]) == (False, True)
    assert re.search(r"who.*body replaced, header Tenant set", running.log())
    assert "10006" not in running.log() and "s3cr3t" not in running.log()
    eventually(lambda: sorted(cli.ids("messages", "--status", "Completed")) == ["a", "b"])


def test_each_correction_has_its_own_key_and_keeps_it_on_a_replay(failed, backend):
    _, cli = failed(order("a"))
    backend.answer(422)
    for more in (("-H", "Content-Type: text/plain"), ("-H", "Content-Type: text/plain"), ()):
        calls = len(backend.requests)
        eventually(lambda: cli.ids("dead-letters", "list", "orders"))
        cli(*REPLAY, "a", *more, "--yes")
        backend.wait(calls + 1)
    assert len(set(keys(backend))) == 3 and keys(backend)[2] == keys(backend)[3]


def test_headers_keep_their_types(failed, rabbitmq, name):
    typed = {"count": int32(1), "rush": False, "at": timestamp(5), "raw": b"\x01", "code": "007", "old": 1}
    forward = [{"amqp": {"broker": "main", "queue": f"{name}.out"}}]
    _, cli = failed(order("a", properties=typed), steps=forward)
    assert (
        "header count must be a whole number" in cli(*REPLAY, "a", "-H", "count=many", "--yes", code=1).stderr
    )
    changes = ["count=2", "RUSH: true", "at=1970-01-01T00:00:09Z", "code=008", "new:=5"]
    cli(*REPLAY, "--all", *(f"--header={it}" for it in changes), "--remove-header", "old", "--yes")
    [sent] = rabbitmq.receive(f"{name}.out")
    got = {key.lower(): value for key, value in sent.properties.items() if key != "WeirCorrection"}
    assert got == {"count": 2, "rush": True, "at": 9000, "raw": b"\x01", "code": "008", "new": 5}
    assert (type(got["count"]), type(got["at"]), sent.body, sent.id) == (int32, timestamp, b"a", "a")


@pytest.mark.parametrize(
    ("before", "fields", "after"),
    [
        ("bad Müller".encode("latin-1"), {"content_type": LATIN}, "gut Müller".encode("latin-1")),
        ("bad €\r\n".encode("utf-16"), {}, "gut €\r\n".encode("utf-16")),
        (b"\xef\xbb\xbfbad", {}, b"\xef\xbb\xbfgut"),
        (gzip.compress(b"bad"), {"content_encoding": "gzip"}, b"gut"),
        ("bad ü", {"content_type": LATIN}, "gut ü".encode()),
    ],
    ids=["latin-1", "utf-16", "bom", "gzip", "amqp-string"],
)
def test_an_edit_is_written_as_the_message_was(failed, backend, before, fields, after):
    _, cli = failed(message(before, id="a", **fields))
    # Like most editors, it ends the last line.
    cli(*REPLAY, "a", "--edit", "--yes", **editing("sed -i -e s/bad/gut/ -e '$a\\'"))
    sent = backend.wait(2)[1]
    assert (sent.body, sent.headers["Content-Encoding"]) == (after, None)


def test_what_would_garble_a_message_is_refused_and_an_edit_is_not_lost(failed, backend, file, tmp_path):
    latin = message("Müller".encode("latin-1"), id="latin", content_type=LATIN)
    packed = message(gzip.compress(b"x" * 99), id="packed", content_encoding="gzip")
    _, cli = failed(latin, packed, message(b"\x00\xff", id="binary"))

    def refusal(*arguments, **options):
        return cli(*REPLAY, *arguments, "--yes", code=1, **options).stderr

    assert "is UTF-8, but the message declares" in refusal("latin", "--body", file("Möller".encode()))
    assert "is damaged" in refusal("packed", "--body", file(gzip.compress(b"y" * 99)[:-9]))
    assert "more than one dead letter" in refusal("--all", "--body", file(b"x"))
    assert "no such dead letter" in refusal("nobody", "--body", file(b"x"))
    assert "cannot read" in refusal("latin", "--body", str(tmp_path / "missing"))
    assert "not text" in refusal("binary", "--edit", **editing("true"))
    assert "the body is as it was" in refusal("latin", "--edit", **editing("true"))
    assert "ended with" in refusal("latin", "--edit", **editing("false"))
    said = refusal("latin", "--edit", env={"VISUAL": "sed -i s/M/漢/", "TMPDIR": str(tmp_path)})
    [draft] = tmp_path.glob("weir-*/body.txt")
    assert ("lacks" in said, str(draft) in said, draft.read_text()) == (True, True, "漢üller")
    assert (len(cli.ids("dead-letters", "list", "orders")), len(backend.requests)) == (3, 3)


def test_a_large_binary_body_goes_out_and_back_byte_for_byte(failed, backend, tmp_path):
    body, saved = bytes(range(256)) * 20_000, tmp_path / "saved"
    _, cli = failed(message(body, id="a"))
    assert cli("dead-letters", "download", "orders", "a", text=False).stdout == body
    cli("dead-letters", "download", "orders", "a", "--to", str(saved))
    saved.write_bytes(saved.read_bytes()[::-1])
    cli(*REPLAY, "a", "--body", str(saved), "--yes")
    assert backend.wait(2)[1].body == body[::-1]


@pytest.mark.parametrize("kind", ["rabbitmq", "artemis"])
def test_a_waiting_message_starts_at_its_first_part(weir, request, kind, backend, name, file):
    broker = request.getfixturevalue(kind)
    backend.answer(refusing(500))
    given = documents(broker, name, backend.url, LONG_WAIT)
    spec = given[-1]["spec"]
    spec |= {"processes": {"part": spec["steps"]}, "steps": [{"split": {"over": "json", "call": "part"}}]}
    cli = Commands(weir(given))
    broker.send(name, message(b'["one", "bad"]', id="a"))
    eventually(lambda: cli.ids("retries", "list", "orders") == ["a"])
    cli("retries", "now", "orders", "a", "--body", file(b'["one", "two"]'), "--yes")
    assert [call.text.strip('"') for call in backend.wait(4)] == ["one", "bad", "one", "two"]
    assert len(set(keys(backend))) == 4
    eventually(lambda: cli.ids("retries", "list", "orders") == [])


def test_a_blocked_flow_goes_on_in_order(weir, rabbitmq, backend, name, file):
    backend.answer(refusing(422))
    running = weir(documents(rabbitmq, name, backend.url, ordering="Queue"))
    cli = Commands(running)
    rabbitmq.send(name, order("bad"), order("next"))
    for body in (b"still bad", b"good"):
        eventually(lambda: [it["state"] for it in cli.json("retries", "list", "orders")][:1] == ["Blocked"])
        calls = len(backend.requests)
        assert "memory" in cli("retries", "now", "orders", "bad", "--body", file(body), "--yes").stderr
        backend.wait(calls + 1)
    assert [request.text for request in backend.wait(4)] == ["bad", "still bad", "good", "next"]
    assert running.stop() == 0
    assert rabbitmq.drain(name) == []


def test_a_correction_that_a_queue_cannot_keep_is_refused_or_its_loss_is_logged(
    weir, rabbitmq, backend, name, file
):
    backend.answer(refusing(422))
    running = weir(documents(rabbitmq, name, backend.url, ordering="Group"))
    cli, correction = Commands(running), ("--body", file(b"still bad"), "--yes")
    rabbitmq.send(name, order("bad", group_id="g"), order("next", group_id="g"))
    eventually(lambda: len(cli.ids("retries", "list", "orders")) == 2)
    assert "cannot be corrected there" in cli("retries", "now", "orders", "next", *correction, code=1).stderr
    cli("retries", "now", "orders", "bad", *correction)
    backend.wait(2)
    assert running.stop() == 0
    assert running.log().count("correction is lost") == 1


def test_it_is_no_duplicate_but_a_later_copy_of_the_original_is(weir, rabbitmq, backend, name, file):
    backend.answer(refusing(422))
    given = documents(rabbitmq, name, backend.url, concurrency=1)
    given[-1]["spec"]["steps"].insert(0, {"idempotent": {"key": "${ header.JMSMessageID }"}})
    cli = Commands(weir(given))
    rabbitmq.send(name, message(b"bad a", id="a"), message(b"bad b", id="b"), message(b"other a", id="a"))
    backend.wait(3)
    for identifier in "ab":
        eventually(lambda: "b" in cli.ids("dead-letters", "list", "orders"))
        cli(*REPLAY, identifier, "--body", file(b"good"), "--yes")
    backend.wait(5)
    rabbitmq.send(name, message(b"again", id="b"), order("last"))
    assert [request.text for request in backend.wait(6)][3:] == ["good", "good", "last"]
