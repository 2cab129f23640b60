"""`weir send` and `weir dead-letters import` put messages into a flow's source."""

import json

from proton import int32

from monitor.helpers import Commands, dead_letter, documents
from support import Reply, eventually, flow, message
from web.helpers import Door, envelope


def test_a_message_waits_in_the_queue_of_a_flow_that_is_not_running(tmp_path, rabbitmq, name):
    rabbitmq.declare(name)
    cli = Commands.on(tmp_path, documents(rabbitmq, name))
    headers = ("-H", "Content-Type: text/csv", "-H", "count:=3", "-H", "note=a=b: c")
    assert "sent message first" in cli("send", "orders", "--text", "é", "--id", "first", *headers).stdout
    piped = json.loads(cli("send", "orders", "-o", "json", stdin=None, input=b"\x00\xff", text=False).stdout)
    first, second = rabbitmq.receive(name, 2)
    assert (first.id, first.body, first.content_type) == ("first", "é".encode(), "text/csv")
    assert (first.properties, first.durable) == ({"count": 3, "note": "a=b: c"}, True)
    assert ([second.id], second.body) == (piped["ids"], b"\x00\xff")
    assert "JMSPriority" in cli("send", "orders", "-H", "JMSPriority=high", code=1).stderr


def test_a_listener_answers_as_it_would_a_caller(weir, backend):
    backend.answer(Reply(200, "booked"), Reply(422, "Customer 10005 is blocked"))
    call = {"name": "erp", "http": {"url": backend.url, "headers": {"Tenant": "${ header.tenant }"}}}
    running = weir(Door().flow(call, name="orders"))
    cli = Commands(running)
    assert "HTTP 20" in cli("send", "orders", "--text", "one", "-H", "tenant=7").stdout
    assert (backend.requests[0].text, backend.requests[0].headers["Tenant"]) == ("one", "7")
    refused = cli("send", "orders", "--text", "two", "-H", "tenant=7", code=1)
    assert "HTTP 422" in refused.stderr and "Customer 10005 is blocked" in refused.stdout
    assert "a person has sent messages" in running.log() and "10005" not in running.log()
    assert running.stop() == 0
    assert "is not running" in cli("send", "orders", "--text", "three", code=1).stderr
    assert len(backend.requests) == 2


def test_a_soap_listener_takes_an_envelope_or_its_content(weir, backend):
    cli = Commands(weir(Door("soap").flow({"http": {"url": backend.url}}, name="orders")))
    for text in ("<order/>", envelope("<order/>")):
        cli("send", "orders", "--text", text)
    assert [request.text.startswith("<order") for request in backend.requests] == [True, True]
    assert "the body" in cli("send", "orders", "--text", "{}", code=1).stderr


def test_a_timer_makes_an_extra_tick_and_takes_no_body(weir, backend):
    call = {"http": {"url": backend.url, "headers": {"At": "${ header.TickTime }"}}}
    cli = Commands(weir(flow("orders", {"timer": {"interval": "1000h"}}, [call])))
    assert "has no body" in cli("send", "orders", "--text", "x", code=1).stderr
    cli("send", "orders")
    assert [bool(request.headers["At"]) for request in backend.wait(1)] == [True]


def test_what_export_wrote_runs_again_whole(weir, rabbitmq, name, tmp_path):
    given = documents(rabbitmq, name)
    given[-1]["spec"]["steps"] = [{"amqp": {"broker": "main", "queue": f"{name}.out"}}]
    cli, saved = Commands(weir(given, ready=True)), tmp_path / "export.jsonl"
    letters = [
        dead_letter(it, name, body=b"\xff" + it.encode(), count=int32(7), weir_answer="no") for it in "ab"
    ]
    rabbitmq.send(f"DLQ.{name}", *letters, dead_letter("c", name), message("text", id="d"))
    lines = [json.loads(line) for line in cli("dead-letters", "export", "orders").stdout.splitlines()]
    lines[2]["body"] = "edited"
    lines.append({"id": "e", "body": "by hand", "headers": {"count": 1}})
    text = "\r\n".join(map(json.dumps, lines))

    saved.write_text(f"{text}\n{{}}\n")
    assert (
        "nothing was sent: line 6" in cli("dead-letters", "import", "orders", str(saved), "-y", code=1).stderr
    )
    saved.write_text(f"\ufeff{text}\n\n")
    assert "add --yes" in cli("dead-letters", "import", "orders", str(saved), code=1).stderr
    assert "would send 5" in cli("dead-letters", "import", "orders", str(saved), "--dry-run").stdout
    assert "sent 5 messages" in cli("dead-letters", "import", "orders", str(saved), "-y").stdout

    got = {it.id: it for it in rabbitmq.receive(f"{name}.out", 5)}
    assert [got[it].body for it in "abcde"] == [b"\xffa", b"\xffb", b"edited", "text", b"by hand"]
    assert (got["a"].properties, type(got["a"].properties["count"])) == ({"count": 7}, int32)
    assert (list(got["c"].properties), got["e"].properties) == (["WeirCorrection"], {"count": 1})
    eventually(lambda: len(cli.ids("dead-letters", "list", "orders")) == 4)
    assert rabbitmq.drain(f"{name}.out") == []
