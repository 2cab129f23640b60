"""The http step. Most flows here have an HTTP source, whose status shows how a call was judged."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from support import Backend, Proxy, Reply, flow, message, policy, run_weir
from support.weir import Weir
from web.helpers import AWKWARD, Door, errors


def test_statuses_are_judged_and_a_step_can_reclassify_them(weir, backend, door):
    backend.answer(lambda request: Reply(int(request.text), headers={"Location": f"{backend.url}/moved"}))
    other = Door()
    codes = {"ok": [409], "permanent": [404], "outage": [500], "ordinary": [400]}
    weir(
        door.flow({"http": {"url": backend.url}}),
        other.flow({"http": {"url": backend.url, "statusCodes": codes}}, name="other"),
    )
    usual = {200: 202, 204: 202, 302: 500, 307: 500, 400: 400, 422: 422, 404: 500, 500: 500}
    usual |= dict.fromkeys([401, 403, 429, 502, 503, 504], 503)
    assert {status: door.call(str(status)).status for status in usual} == usual
    chosen = {409: 202, 404: 404, 500: 503, 400: 500, 200: 202}
    assert {status: other.call(str(status)).status for status in chosen} == chosen
    assert {request.path for request in backend.requests} == {"/"}


def test_values_stay_values_in_path_query_and_header(weir, backend, door):
    step = {
        "method": "put",
        "url": backend.url + "/items/${ json.v }/x?own=${ json.v }",
        "query": {"$filter": "Name eq ${ json.v | odata }"},
        "headers": {"X-Value": "${ json.h }"},
    }
    weir(door.flow({"http": step}))
    assert door.call({"v": AWKWARD, "h": "a\r\nX-Other: b"}).status == 202
    (request,) = backend.requests
    url = urlsplit(request.path)
    assert (request.method, [unquote(part) for part in url.path.split("/")]) == (
        "PUT",
        ["", "items", AWKWARD, "x"],
    )
    quoted = AWKWARD.replace("'", "''")
    assert parse_qs(url.query) == {"own": [AWKWARD], "$filter": [f"Name eq '{quoted}'"]}
    assert (unquote(request.headers["X-Value"]), request.headers["X-Other"]) == ("a\r\nX-Other: b", None)
    assert [door.call({"v": value, "h": ""}).status for value in ("..", ".", "")] == [400] * 3
    assert len(backend.requests) == 1


def test_a_header_that_is_not_ascii_is_sent_as_utf8(weir, backend, door):
    weir(door.flow({"http": {"url": backend.url, "headers": {"X-Name": "${ body }", "X-City": "Köln"}}}))
    assert door.call("Müller 株").status == 202
    sent = [backend.requests[0].headers[name].encode("latin-1").decode() for name in ("X-Name", "X-City")]
    assert sent == ["Müller 株", "Köln"]


def test_a_value_chooses_only_among_allowed_hosts(weir, backend, door):
    here = f"127.0.0.1:{backend.port}"
    with Backend() as other:
        weir(door.flow({"http": {"url": "${ body }", "allowedHosts": [here]}}))
        assert door.call(f"{backend.url}/fine").status == 202
        there = f"127.0.0.1:{other.port}"
        refused = [
            other.url,
            f"http://{here}@{there}/",
            f"http://{there}\\@{here}/",
            f"http://{there}#{here}",
        ]
        for url in [*refused, f"{backend.url}/a/../b", f"{backend.url}/%2e%2e/b", f"ftp://{here}/", "words"]:
            assert door.call(url).status == 400, url
        assert ([request.path for request in backend.requests], other.requests) == (["/fine"], [])


def test_only_named_headers_cross_and_the_key_is_the_same_on_a_retry(weir, backend, rabbitmq, name):
    backend.answer(500, 200)
    steps = [{"http": {"url": f"{backend.url}/{path}"}} for path in "ab"]
    source = {"amqp": {"broker": "main", "queue": name}}
    quick = policy("p", backoff={"initial": "10ms"})
    weir(rabbitmq.documents(createQueues=True), quick, flow("f", source, steps, retryPolicy="p"))
    trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    properties = {"Private": "x", "traceparent": trace}
    fields = {"content_type": "text/csv", "content_encoding": "UTF-8", "correlation_id": "c-1"}
    rabbitmq.send(name, message(b"\xff\x00", properties=properties, **fields))
    first, again, second = backend.wait(3)
    assert (
        first.headers["Idempotency-Key"]
        == again.headers["Idempotency-Key"]
        != second.headers["Idempotency-Key"]
    )
    assert (again.body, again.headers["Content-Type"], again.headers["X-Correlation-ID"]) == (
        b"\xff\x00",
        "text/csv",
        "c-1",
    )
    assert again.headers["traceparent"].startswith(trace[:35])
    assert (again.headers["Private"], again.headers["Content-Encoding"]) == (None, None)


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(weir, backend, rabbitmq, name, as_date):
    def busy(_):
        return Reply(
            429, headers={"Retry-After": formatdate(time.time() + 2, usegmt=True) if as_date else "1"}
        )

    backend.answer(busy, 200)
    retried = flow(
        "f", {"amqp": {"broker": "main", "queue": name}}, [{"http": {"url": backend.url}}], retryPolicy="p"
    )
    weir(rabbitmq.documents(createQueues=True), policy("p", backoff={"initial": "10ms"}), retried)
    rabbitmq.send(name, "x")
    first, second = backend.wait(2)
    assert second.time - first.time >= 1


def test_the_answer_is_read_in_its_charset_and_the_message_stays(weir, backend):
    headers = {"Content-Type": "application/json; charset=iso-8859-1", "ETag": "7"}
    backend.answer(Reply(201, '{"name": "Müller", "n": 12345678901234567890.10}'.encode("latin-1"), headers))
    fields = [f"${{ response.{field} }}" for field in ("status", "header.ETag", "json.name", "json.n")]
    door = Door(respond={"body": " ".join([*fields, "${ body }"])})
    weir(door.flow({"http": {"url": backend.url, "method": "GET"}}))
    assert door.call("mine").text == "201 7 Müller 12345678901234567890.10 mine"
    assert backend.requests[0].body == b""


def test_each_way_of_not_answering_is_named(weir, backend, door):
    process = weir(
        door.flow({"http": {"url": backend.url + "/?k=${ body }", "timeout": "3s", "maxResponseBytes": 100}})
    )
    cases = [
        (Reply(200, "x" * 101), 500, "larger than 100 bytes"),
        (Reply(200, "x", {"Content-Length": "50"}), 500, "timed out"),
        (Reply(0), 503, f"127.0.0.1:{backend.port}"),
        (None, 503, "connection refused"),
    ]
    for reply, status, words in cases:
        backend.answer(reply) if reply else backend.stop()
        answer = door.call("confidential")
        assert (answer.status, words in errors(process)) == (status, True), errors(process)
        assert str(backend.port) not in answer.json["detail"]
    assert "confidential" not in process.log() + json.dumps(process.status())


def test_connections_are_kept_and_replaced(weir, backend, door):
    with Proxy(backend.port) as proxy, ThreadPoolExecutor(4) as pool:
        weir(door.flow({"http": {"url": f"http://127.0.0.1:{proxy.port}"}}))
        assert {answer.status for answer in pool.map(door.call, ["x"] * 100)} == {202}
        assert proxy.accepted <= 20
        proxy.cut()
        assert 202 in [door.call("x").status for _ in range(proxy.accepted + 1)]


def test_one_connection_serves_answers_of_any_size_until_the_server_ends_it(weir, backend, door):
    bodies = [b"", b"x", b"x" * 900_000] * 5
    backend.answer(*(Reply(body=body) for body in bodies), Reply(headers={"Connection": "close"}))
    with Proxy(backend.port) as proxy:
        weir(door.flow({"http": {"url": f"http://127.0.0.1:{proxy.port}?a=b"}}))
        assert [door.call("x").status for _ in range(len(bodies) + 3)] == [202] * (len(bodies) + 3)
        assert proxy.accepted == 3
        assert {(it.headers["Host"], it.path) for it in backend.requests} == {
            (f"127.0.0.1:{proxy.port}", "/?a=b")
        }


MAIL = {"url": "smtp://a.test", "from": "a@a.test", "to": ["b@a.test"], "subject": "s"}


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"http": {"url": "erp.example.com/x"}}, "must start with http"),
        ({"http": {"url": "https://me:hunter2@a.test"}}, "may not hold credentials"),
        ({"http": {"url": "https://${ json.h }/x"}}, "allowedHosts must list"),
        ({"http": {"url": "https://a.test${ json.h }"}}, "allowedHosts must list"),
        ({"http": {"url": "https://a.test/${ body }", "allowedHosts": ["b.test"]}}, "does not list"),
        ({"http": {"url": "https://a.test", "method": "FETCH"}}, "must be one of POST"),
        ({"http": {"url": "https://a.test", "headers": {"Content-Length": "1"}}}, "set by Weir alone"),
        ({"http": {"url": "https://a.test", "statusCodes": {"ok": [404], "outage": [404]}}}, "two lists"),
        (
            {"http": {"url": "https://a.test", "proxy": {"url": "socks5://p:1", "locationId": "x"}}},
            "needs oauth2",
        ),
        ({"soap": {"url": "https://a.test", "soapHeader": "<a>"}}, "is not XML"),
        ({"mail": MAIL | {"url": "a.test:25"}}, "must be smtps://host"),
        ({"mail": MAIL | {"to": ["a@a.test, b@a.test"]}}, "must be one address"),
    ],
)
def test_a_mistake_is_found_before_the_flow_starts(tmp_path, step, words):
    checked = run_weir("check", Weir(tmp_path, Door().flow(step)).file)
    said = checked.stdout + checked.stderr
    assert (checked.returncode != 0, words in said) == (True, True), said
