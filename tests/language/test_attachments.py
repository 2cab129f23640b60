"""Named parts beside the body."""

import email
import io
import zipfile

import pytest

from language.helpers import SEND, gives, passes, refused, run_case
from language.test_packing import BINARY, given
from language.test_parts import ERP
from support import Reply, eventually, flow, message, policy, secret
from support.rig import backoff

SCAN = given(BINARY, name="Scan ü.pdf", contentType="application/pdf")
NOTE = {"name": "note.txt", "body": "hello"}
ORDER = {"json": {"id": 7}, "attachments": [SCAN, NOTE]}
STORE = {"store": {"secretName": "postgres"}}


def test_expressions_read_them():
    shown = {
        "id": "${ json.id }",
        "names": "${ attachments | list }",
        "note": "${ attachments['note.txt'].content }",
        "size": "${ attachments['Scan ü.pdf'].size }",
        "more": "${ 'a' in attachments }",
    }
    expected = {"id": 7, "names": ["Scan ü.pdf", "note.txt"], "note": "hello", "size": 256, "more": False}
    gives([{"setBody": {"json": shown}}], ORDER, {"json": expected, "attachments": [SCAN, NOTE]})


def test_steps_set_move_and_remove_them():
    added = [
        {"name": "${ json.id }.json"},
        {"name": "copy", "content": "${ attachments['Scan ü.pdf'].content }"},
    ]
    steps = [
        {"setAttachments": added},
        {"removeAttachments": ["*.PDF"]},
        {"setBody": {"attachment": "note.txt"}},
    ]
    left = [
        {"name": "7.json", "body": '{"id":7}', "contentType": "application/json"},
        given(BINARY, name="copy"),
    ]
    gives(steps, ORDER, {"body": "hello", "attachments": left})
    gives([{"setBody": {"attachment": "other"}}], ORDER, refused("there is no attachment"))
    gives([{"setAttachments": [{"name": "${ body }"}]}], {"body": "a\r\nB: c"}, refused("not one line"))


def test_a_test_fails_on_other_attachments():
    for wrong in ([SCAN], [SCAN, NOTE | {"body": "bye"}], [SCAN, NOTE | {"contentType": "a/b"}]):
        result = run_case([SEND], {"messages": [ORDER], "calls": [{"step": "send", "attachments": wrong}]})
        assert result.returncode == 1 and "attachment" in result.stdout


def test_a_split_runs_each_alone():
    headers = {"FileName": "Scan ü.pdf", "Content-Type": "application/pdf"}
    calls = [{"step": "send", "headers": headers, "attachments": []}, {"step": "send", "body": "hello"}]
    steps = [{"split": {"over": "attachments", "call": "file"}}]
    passes(steps, {"messages": [ORDER], "calls": calls}, processes={"file": [SEND]})


def test_a_mail_carries_them_and_a_handler_sees_those_that_arrived():
    mail = {
        "url": "smtp://mail.example.com",
        "from": "a@example.com",
        "to": ["b@example.com"],
        "subject": "s",
    }
    steps = [{"removeAttachments": ["*"]}, {"fail": {"permanent": True}}]
    calls = [{"step": "mail", "json": {"id": 7}, "attachments": [SCAN, NOTE]}]
    case = {"messages": [ORDER | {"expect": {"outcome": "exhausted"}}], "calls": calls}
    passes(steps, case, onExhausted=[{"name": "mail", "mail": mail}])


@pytest.mark.parametrize(
    "step",
    [
        ERP,
        {"soap": {"url": "https://erp.example.com"}},
        {"ftp": {"url": "ftp://files.example.com", "secretName": "a", "fileName": "a"}},
        {"encode": {"as": "pgp", "sign": {"secretName": "a"}}},
        {"aggregate": {"call": "batch"}},
    ],
)
def test_what_cannot_carry_them_says_so(step):
    more = {"processes": {"batch": [SEND]}, **STORE} if "aggregate" in step else {}
    passes(
        [step], {"messages": [ORDER | {"expect": refused("cannot carry attachments")}], "calls": []}, **more
    )


def test_an_entry_of_the_store_gives_them_back():
    steps = [
        {"store": {"write": "s"}},
        {"removeAttachments": ["*"]},
        {"store": {"get": "s"}},
        {"setProperties": {"count": "${ response.attachments | length }", "id": "${ response.json.id }"}},
        {"setBody": {"text": "${ response.body }"}},
    ]
    expect = {"json": {"id": 7}, "attachments": [SCAN, NOTE], "properties": {"count": 2, "id": 7}}
    gives(steps, ORDER, expect, **STORE)


def test_a_damaged_bundle_is_not_taken_for_a_body():
    damaged = {
        "body": "--b\r\n\r\n",
        "headers": {"Content-Type": "multipart/vnd.weir.attachments; boundary=b"},
    }
    gives([SEND], damaged, refused("ends before its last boundary"))


def test_they_survive_queues_retries_dead_letters_and_the_store(rig_on, rabbitmq, postgres, backend, name):
    rig, first = rig_on(rabbitmq), f"{name}.first"
    rabbitmq.declare(first)
    attach = [
        {"setAttachments": [{"name": "a.bin"}]},
        {"setBody": {"json": {"id": 7}}},
        rig.to(queue=rig.source),
    ]
    ask = {
        "http": {"url": f"{backend.url}/ask/${{ json.id }}/${{ attachments['a.bin'].size }}", "method": "GET"}
    }
    deliver = [{"encode": {"as": "zip", "fileName": "order.json"}}, {"http": {"url": f"{backend.url}/zip"}}]
    backend.answer(lambda request: Reply(500 if request.method == "GET" else 200))
    rig.weir(
        rig.documents(ask, onExhausted=[{"store": {"write": name}}], **STORE),
        secret("postgres", uri=postgres.new_database()),
        policy("slow", backoff=backoff("1s")),
        flow("attach", {"amqp": {"broker": "main", "queue": first}}, attach, retryPolicy="slow"),
        flow("reader", {"store": {"name": name}}, deliver, **STORE),
    )
    rabbitmq.send(first, message(BINARY, content_type="image/png"))

    (dead,) = rig.dead_letters()
    assert [each.path for each in backend.requests if each.method == "GET"] == ["/ask/7/256"] * 3
    parts = email.message_from_bytes(f"Content-Type: {dead.content_type}\n\n".encode() + bytes(dead.body))
    assert [(it.get_content_type(), it.get_payload(decode=True)) for it in parts.get_payload()] == [
        ("application/json", b'{"id":7}'),
        ("image/png", BINARY),
    ]
    (posted,) = eventually(lambda: [each for each in backend.requests if each.path == "/zip"])
    with zipfile.ZipFile(io.BytesIO(posted.body)) as archive:
        assert [archive.read(it) for it in ("order.json", "a.bin")] == [b'{"id":7}', BINARY]
