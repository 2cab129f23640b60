"""Which messages a command takes: handles, pages, business keys and groups."""

import json
import os
import pty
import signal
import subprocess

import pytest

from monitor.helpers import Commands, dead_letter, documents, order
from support import Reply, eventually, message

LIST = ("dead-letters", "list", "orders")
SHOW = ("dead-letters", "show", "orders")
DELETE = ("dead-letters", "delete", "orders")


@pytest.fixture(params=["rabbitmq", "artemis"])
def broker(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def filled(tmp_path, name):
    def fill(broker, *letters, **spec):
        for queue in (name, f"DLQ.{name}"):
            broker.declare(queue)
        broker.send(f"DLQ.{name}", *letters)
        return Commands.on(tmp_path, documents(broker, name, **spec))

    return fill


def test_a_handle_names_one_of_the_dead_letters_that_share_an_id(filled, broker, name):
    bodies = [b"first", b"second", b"twin", b"twin"]
    cli = filled(broker, *(dead_letter("same", name, body=body) for body in bodies))
    handles = [it["handle"] for it in cli.json(*LIST)]
    assert len(set(handles)) == 4
    assert handles[1] in cli(*LIST).stdout
    assert "4 messages have the ID same" in cli(*DELETE, "same", "--dry-run").stderr

    assert [it["body"] for it in cli.json(*SHOW, handles[1])] == ["second"]
    assert cli.json(*DELETE, handles[1], handles[3], "--yes")["changed"] == 2
    assert [it["body"] for it in cli.json(*SHOW, "same")] == ["first", "twin"]
    assert f"no dead letter {handles[1]}" in cli(*DELETE, handles[1], "--yes", code=1).stderr


def test_a_handle_names_one_of_the_retries_that_share_an_id(weir, broker, backend, name):
    backend.answer(500)
    cli = Commands(
        weir(documents(broker, name, backend.url, {"maxRetries": 3, "backoff": {"initial": "1h"}}))
    )
    broker.send(name, message(b"first", id="same"))
    eventually(lambda: cli.ids("retries", "list", "orders"))
    (first,) = cli.json("retries", "list", "orders")
    broker.send(name, message(b"second", id="same"))
    eventually(lambda: len(cli.ids("retries", "list", "orders")) == 2)
    (second,) = {it["handle"] for it in cli.json("retries", "list", "orders")} - {first["handle"]}
    eventually(lambda: cli.json("status", "orders")["live"]["waiting"] == 2)
    cli("retries", "skip", "orders", second, "--yes")
    assert [it["body"] for it in cli.json(*SHOW, "same")] == ["second"]
    assert [it["handle"] for it in cli.json("retries", "list", "orders")] == [first["handle"]]


def test_consent_covers_only_the_dead_letters_that_were_counted(filled, rabbitmq, name):
    cli = filled(rabbitmq, *(dead_letter(it, name) for it in ("old", "kept")))
    keyboard, terminal = pty.openpty()
    with cli.started(*DELETE, "--all", stdin=terminal, stderr=subprocess.PIPE) as delete:
        asked = ""
        while "[y/N]" not in asked:
            asked += delete.stderr.read(1) or pytest.fail(asked)
        cli("dead-letters", "replay", "orders", "old", "--yes")
        again = dead_letter("old", name, weir_failed_at="2020-01-01T04:00:00Z")
        rabbitmq.send(f"DLQ.{name}", again, dead_letter("new", name))
        os.write(keyboard, b"y\n")
        out, notes = delete.communicate(timeout=60)
    os.close(keyboard)
    os.close(terminal)
    assert "deleted 1 dead letter" in out
    assert "no longer there: 1 dead letter" in notes
    assert cli.ids(*LIST) == ["old", "new"]


def test_ctrl_c_says_how_far_a_change_got(filled, rabbitmq, name):
    cli = filled(rabbitmq, *(dead_letter(f"m{n}", name) for n in range(300)))
    rabbitmq.declare(f"{name}.retry")
    replay = ("dead-letters", "replay", "orders", "--all", "--yes", "--force", "--rate", "5", "-o", "json")
    with cli.started(*replay) as running:
        eventually(lambda: rabbitmq.depth(f"{name}.retry") >= 2)
        running.send_signal(signal.SIGINT)
        changed = json.loads(running.communicate(timeout=60)[0])["changed"]
    assert running.returncode == 130
    assert 2 <= changed == 300 - len(cli.ids(*LIST)) < 300


def test_pages_and_business_keys(filled, rabbitmq, name):
    ids = [f"m{n}" for n in range(230)]
    letters = (
        dead_letter(it, name, body=json.dumps({"order": n % 200}).encode()) for n, it in enumerate(ids)
    )
    cli = filled(rabbitmq, *letters, messageLog={"keys": {"order": "json.order"}})
    assert [cli.ids(*LIST, "--page", page) for page in "134"] == [ids[:100], ids[200:], []]
    assert cli.ids(*LIST, "--page", "2", "--limit", "3") == ids[3:6]
    assert "--page 3 has the next" in cli(*LIST, "--page", "2").stderr
    assert cli.ids(*LIST, "--key", "order=7") == cli.ids(*LIST, "--key", "7") == ["m7", "m207"]
    assert cli.ids(*LIST, "--key", "customer=7") == []
    assert cli.json(*SHOW, "--key", "199")[0]["keys"] == {"order": "199"}


def refusal(request):
    number = request.text[1:]
    words = f"Customer {number} is blocked" if request.text[0] == "b" else f"order '{number}x' needs approval"
    return Reply(409 if request.text[0] == "c" else 422, json.dumps({"error": words}))


def test_answers_that_differ_only_in_their_values_are_one_group(weir, rabbitmq, backend, name):
    backend.answer(refusal)
    cli = Commands(weir(documents(rabbitmq, name, backend.url)))
    rabbitmq.send(name, *map(order, ["a1", "a22", "a333", "b1", "b10005", "c1"]))
    eventually(lambda: rabbitmq.depth(f"DLQ.{name}") == 6)
    groups = [(it["count"], it["error"][:8], it["answer"]) for it in cli.json(*LIST, "--by-error")]
    assert groups == [
        (3, "HTTP 422", """{"error": "order '…' needs approval"}"""),
        (2, "HTTP 422", """{"error": "Customer N is blocked"}"""),
        (1, "HTTP 409", """{"error": "order '…' needs approval"}"""),
    ]
    assert sorted(cli.ids(*LIST, "--error", "Customer N is blocked")) == ["b1", "b10005"]
    assert cli.ids(*LIST, "--error", "customer 10005") == ["b10005"]


def test_errors_are_grouped_across_thousands_of_messages(filled, rabbitmq, name):
    cli = filled(rabbitmq, *(dead_letter(f"m{n}", name, f"order {n} needs approval") for n in range(1200)))
    assert [(it["count"], it["error"]) for it in cli.json(*LIST, "--by-error")] == [
        (1200, "order N needs approval")
    ]


def test_text_in_a_declared_charset_is_shown_as_text(filled, rabbitmq, name):
    letter = dead_letter("m", name, body="Müller".encode("latin-1"))
    letter.content_type = "text/plain; charset=ISO-8859-1"
    cli = filled(rabbitmq, letter)
    assert "Body:\nMüller" in cli(*SHOW, "m").stdout
    assert cli.json(*SHOW, "m")[0]["bodyBase64"] == "TfxsbGVy"
