"""The back end's own words stay with a failed message, without credentials, and go nowhere else."""

import base64
import gzip
import json

import pytest

from connect.issuer import Issuer
from connect.test_mail_providers import provider  # noqa: F401
from files.places import Folder
from monitor.helpers import Commands, dead_letter, documents, order
from support import Reply, eventually, flow, secret
from web.helpers import Door

BLOCKED = "Customer 10005 is blocked"
SHOW = ("dead-letters", "show", "orders", "--all")


def dead(cli, count=1):
    eventually(lambda: len(cli.json("dead-letters", "list", "orders")) == count)
    return {entry["id"]: entry for entry in cli.json(*SHOW)}


def test_it_is_shown_and_reaches_no_status_log_or_target(weir, rabbitmq, backend, name):
    backend.answer(Reply(422, f"{BLOCKED}\x1b[2J"), 200)
    steps = [
        {"name": "erp", "http": {"url": backend.url}},
        {"amqp": {"broker": "main", "queue": f"{name}.out"}},
    ]
    given = documents(rabbitmq, name)
    given[-1]["spec"]["steps"] = steps
    running = weir(given)
    cli = Commands(running)
    rabbitmq.send(name, order("a"))
    assert dead(cli)["a"]["answer"] == f"{BLOCKED} [2J"
    assert f"Answer:\n  {BLOCKED}" in cli(*SHOW).stdout
    for elsewhere in (("status", "orders"), ("messages",), ("dead-letters", "list", "orders")):
        assert "10005" not in json.dumps(cli.json(*elsewhere))
    assert "10005" not in running.log() + running.metrics()

    cli("dead-letters", "replay", "orders", "a", "--yes")
    [sent] = rabbitmq.receive(f"{name}.out", 1)
    assert not sent.properties
    assert "10005" not in str(backend.requests[-1].headers)


def test_a_flow_that_reads_dead_letters_does_not_pass_it_on(weir, rabbitmq, name):
    source = {"amqp": {"broker": "main", "queue": name}}
    passing = flow("alerts", source, [{"amqp": {"broker": "main", "queue": f"{name}.out"}}])
    weir(rabbitmq.documents(createQueues=True), passing)
    rabbitmq.send(name, dead_letter("a", "elsewhere", weir_answer=BLOCKED))
    [sent] = rabbitmq.receive(f"{name}.out", 1)
    assert sent.properties["weir_error"] == "HTTP 400"
    assert "weir_answer" not in sent.properties


@pytest.mark.parametrize("ordering", ["None", "Queue"])
def test_a_waiting_message_has_it_too(weir, rabbitmq, backend, name, ordering):
    backend.answer(Reply(500, BLOCKED))
    retries = {"maxRetries": 3, "backoff": {"initial": "1h"}}
    cli = Commands(weir(documents(rabbitmq, name, backend.url, retries, ordering=ordering)))
    rabbitmq.send(name, order("a"))
    eventually(
        lambda: [it.get("answer") for it in cli.json("retries", "show", "orders", "--all")] == [BLOCKED]
    )
    cli("retries", "skip", "orders", "a", "--yes")
    assert dead(cli)["a"]["answer"] == BLOCKED


def test_credentials_are_hidden_and_other_words_are_not(weir, rabbitmq, backend, name):
    password = 'p&ss/"wörd 1'
    basic = base64.b64encode(f"rfc-user:{password}".encode()).decode()
    answers = {
        "echo": (f"got {basic} and {password}, key-0123", "got [hidden] and [hidden], [hidden]"),
        "escaped": (json.dumps({"why": password}, ensure_ascii=False), '{"why": "[hidden]"}'),
        "json": (
            '{"access_token": "a\\"b", "token_type": "x"}',
            '{"access_token": "[hidden]", "token_type": "x"}',
        ),
        "xml": (
            '<w:Password Type="t">pw</w:Password><Id>7</Id>',
            '<w:Password Type="t">[hidden]</w:Password><Id>7</Id>',
        ),
        "query": ("GET /x?api_key=abc&order=7", "GET /x?api_key=[hidden]&order=7"),
        "url": ("at amqp://me:pw@host/", "at amqp://[hidden]@host/"),
        "jwt": ("refused eyJhbGciOi.eyJzdWIi.c2ln here", "refused [hidden] here"),
        "header": ("Cookie: a=1; b=2\r\nHost: erp", "Cookie: [hidden]\nHost: erp"),
        "bearer": ("sent Bearer abc123def456", "sent Bearer [hidden]"),
        "prose": ("Basic authentication failed, the password has expired",) * 2,
        "long": ("é" * 5000, "é" * 2048),
        "cut": ("x" * 4090 + f" {password}", "x" * 4090 + " [hidd"),
    }
    backend.answer(lambda request: Reply(422, answers[request.text][0]))
    given = documents(rabbitmq, name, backend.url)
    given[-1]["spec"]["steps"][0]["http"] |= {
        "auth": {"basic": {"secretName": "erp"}},
        "headers": {"X-API-Key": "key-0123"},
    }
    cli = Commands(weir(given, secret("erp", username="rfc-user", password=password)))
    rabbitmq.send(name, *map(order, answers))
    shown = {key: entry["answer"] for key, entry in dead(cli, len(answers)).items()}
    assert shown == {key: kept for key, (_, kept) in answers.items()}


def test_it_is_read_as_its_headers_say(weir, rabbitmq, backend, name):
    latin = {"Content-Type": "text/plain; charset=iso-8859-1", "Content-Encoding": "gzip"}
    replies = {
        "packed": Reply(422, gzip.compress("gesperrt für uns".encode("latin-1")), latin),
        "binary": Reply(422, b"\x00\xff\x01"),
        "silent": Reply(422),
    }
    backend.answer(lambda request: replies[request.text])
    cli = Commands(weir(documents(rabbitmq, name, backend.url)))
    rabbitmq.send(name, *map(order, replies))
    assert {key: entry.get("answer") for key, entry in dead(cli, 3).items()} == {
        "packed": "gesperrt für uns",
        "binary": "(3 bytes that are not text)",
        "silent": None,
    }


def test_a_soap_fault_is_kept(weir, rabbitmq, backend, name):
    fault = f"<s:Fault><faultcode>s:Client</faultcode><faultstring>{BLOCKED}</faultstring></s:Fault>"
    envelope = f'<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body>{fault}</s:Body></s:Envelope>'
    backend.answer(Reply(500, envelope, {"Content-Type": "text/xml"}))
    given = documents(rabbitmq, name)
    given[-1]["spec"]["steps"] = [{"soap": {"url": backend.url}}]
    cli = Commands(weir(given))
    rabbitmq.send(name, order("<a/>"))
    assert BLOCKED in dead(cli)["<a/>"]["answer"]


@pytest.mark.parametrize(
    "step",
    [{"fail": {"permanent": True}}, {"setHeaders": {"n": "${ response.json.number }"}}],
    ids=["fail", "read"],
)
def test_a_step_that_fails_on_an_accepted_answer_keeps_it(weir, rabbitmq, backend, name, step):
    backend.answer(Reply(200, BLOCKED))
    given = documents(rabbitmq, name, backend.url)
    given[-1]["spec"]["steps"].append(step)
    cli = Commands(weir(given))
    rabbitmq.send(name, order("a"))
    assert dead(cli)["a"]["answer"] == BLOCKED


def test_a_store_encrypts_it_with_its_entry(weir, backend):
    backend.answer(Reply(422, BLOCKED))
    door, store = Door(), {"encryption": {"secretName": "keys"}}
    writing = door.flow({"store": {"write": "parked"}}, store=store)
    calling = flow("orders", {"store": {"name": "parked"}}, [{"http": {"url": backend.url}}], store=store)
    running = weir(writing, calling, secret("keys", key="k" * 32))
    door.call("order")
    assert [entry["answer"] for entry in dead(Commands(running)).values()] == [BLOCKED]
    assert not any(b"10005" in file.read_bytes() for file in running.state.glob("store.db*"))


def test_a_stores_entries_are_grouped_and_chosen_by_their_answers(weir, backend):
    backend.answer(lambda request: Reply(422, BLOCKED if "a" in request.text else "No such plant"))
    door = Door()
    calling = flow("orders", {"store": {"name": "parked"}}, [{"http": {"url": backend.url}}])
    cli = Commands(weir(door.flow({"store": {"write": "parked"}}), calling))
    for body in ("a1", "a2", "b"):
        door.call(body)
    dead(cli, 3)
    groups = cli.json("dead-letters", "list", "orders", "--by-error")
    assert {it["answer"]: it["count"] for it in groups} == {"Customer N is blocked": 2, "No such plant": 1}
    assert len(cli.ids("dead-letters", "list", "orders", "--error", "plant")) == 1


def answer_to_a_call(weir, step, *needs):
    cli = Commands(weir(Door().flow(step, name="orders"), *needs))
    [answered] = cli.json("send", "orders", "--text", "x", code=1)["answers"]
    return answered["answer"]


def test_an_issued_token_is_hidden(weir, backend):
    backend.answer(lambda request: Reply(422, f"who is {request.headers['Authorization'].split()[1]}?"))
    with Issuer() as issuer:
        step = {"http": {"url": backend.url, "auth": issuer.login()}}
        assert answer_to_a_call(weir, step, issuer.secret()) == "who is [hidden]?"


def test_a_mail_server_has_words_too(weir, provider):  # noqa: F811
    provider.answer = "550 5.1.1 a@example.org has left the company"
    assert "has left the company" in answer_to_a_call(weir, provider.step())


@pytest.mark.parametrize(
    ("server", "scheme", "words"),
    [("openssh", "sftp", "No such file"), ("vsftpd", "ftp", "Could not create file")],
)
def test_so_has_a_file_server(weir, request, tmp_path, server, scheme, words):
    folder = Folder(request.getfixturevalue(server), scheme, tmp_path / "folder")
    step = {folder.kind: {**folder.address(folder.path / "missing"), "fileName": "a"}}
    assert words in answer_to_a_call(weir, step, folder.secrets())
