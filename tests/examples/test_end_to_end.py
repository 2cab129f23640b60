"""The flows in examples/, unchanged but for addresses and delays, against real servers."""

import json
from urllib.parse import unquote

import pytest

from connect.issuer import Issuer, basic
from examples.loading import example
from support import Mailpit, Reply, consistently, eventually, flow, message, secret
from web.helpers import AWKWARD, Door, envelope, fault, payload

PARTNER = {"Authorization": basic("partner", "open")}
LOGINS = [
    secret("partners", username="partner", password="open"),
    secret("erp", username="weir", password="erp"),
]


@pytest.fixture(scope="module")
def smtp():
    """Mailpit takes a login only if it is told to."""
    with Mailpit(options=("--smtp-auth-accept-any", "--smtp-auth-allow-insecure")) as server:
        yield server


@pytest.fixture
def start(weir, rabbitmq, postgres):
    def run(*documents):
        stores = [
            secret("postgres", uri=postgres.new_database()),
            secret("smtp", username="weir", password="smtp"),
        ]
        return weir(rabbitmq.documents(createQueues=True), LOGINS, stores, *documents)

    return run


def store_reader(store, url):
    """A flow that shows what a store holds."""
    return flow(
        "reader", {"store": {"name": store}}, [{"http": {"url": url}}], store={"secretName": "postgres"}
    )


def test_decouple(start, rabbitmq, backend, smtp, name):
    door = Door()
    changes = {
        "port: 8080": f"port: {door.port}",
        "queue: invoices": f"queue: {name}",
        '"credit.': f'"{name}.credit.',
        "https://erp.example.com": backend.url,
        "smtps://mail.example.com": f"smtp://127.0.0.1:{smtp.port}",
        "initial: 1m, multiplier: 2, max: 1h": "initial: 10ms, multiplier: 2, max: 50ms",
    }
    backend.answer(lambda request: Reply(500, fault("Server")) if 'id="bad"' in request.text else 200)
    start(example("decouple.yaml", changes), store_reader("parked-invoices", f"{backend.url}/parked"))

    def post(body, **headers):
        return door.call(body, PARTNER | {"X-Partner": "acme"} | headers, "/invoices").status

    assert door.call({"id": 1, "total": 1}, path="/invoices").status == 401
    assert post(f'{{"id": {json.dumps(AWKWARD)}, "total": 12345678901234567890.10}}') == 202
    (request,) = backend.wait()
    assert (payload(request.body).get("id"), payload(request.body).findtext("Total")) == (
        AWKWARD,
        "12345678901234567890.10",
    )
    assert (request.headers["SOAPAction"], request.headers["Authorization"]) == (
        '"Post"',
        basic("weir", "erp"),
    )

    assert post({"id": 2, "total": -5, "region": "eu"}) == 202
    eventually(lambda: rabbitmq.depth(f"{name}.credit.eu") == 1)
    (note,) = rabbitmq.receive(f"{name}.credit.eu")
    assert (json.loads(note.body), note.properties["Partner"]) == ({"invoice": 2, "amount": 5}, "acme")

    assert post({"id": "bad", "total": 1}, **{"Idempotency-Key": "inv-3"}) == 202
    *attempts, parked = backend.wait(12)[1:]
    assert [request.path for request in attempts] == ["/invoices"] * 10
    assert (parked.path, parked.json) == ("/parked", {"id": "bad", "total": 1})
    (mail,) = smtp.messages("operations@example.com")
    assert (mail["Subject"], "HTTP 500" in mail["Text"]) == ("Invoice inv-3 keeps failing", True)
    assert rabbitmq.depth(f"DLQ.{name}") == 0


def test_alternative_receiver(start, rabbitmq, backend, name):
    changes = {
        "queue: shipments": f"queue: {name}",
        "https://carrier.example.com": f"{backend.url}/usual",
        "https://other-carrier.example.com": f"{backend.url}/other",
        "initial: 1m": "initial: 10ms",
    }
    backend.answer(lambda request: 503 if "usual" in request.path else Reply(200, envelope("<Booked/>")))
    start(example("alternative-receiver.yaml", changes))
    rabbitmq.send(
        name, json.dumps({"id": 1, "recipient": AWKWARD, "parcels": [{"grams": 1200}, {"grams": 300}]})
    )
    requests = backend.wait(4)
    assert [request.path for request in requests] == ["/usual/booking"] * 3 + ["/other/booking"]
    assert [each.text for each in payload(requests[-1].body)] == ["1", AWKWARD, "1.5"]

    rabbitmq.send(name, json.dumps({"id": 2, "parcels": []}))
    (dead,) = rabbitmq.receive(f"DLQ.{name}")
    assert (json.loads(dead.body)["id"], dead.properties["weir_step"], len(backend.requests)) == (
        2,
        "weigh",
        4,
    )


def test_park_and_mail(start, rabbitmq, backend, smtp, name):
    changes = {
        "queue: payments": f"queue: {name}",
        "https://bank.example.com": backend.url,
        "smtps://mail.example.com": f"smtp://127.0.0.1:{smtp.port}",
        "initial: 5m": "initial: 50ms",
    }
    backend.answer(500, 500, 200)
    start(example("park-and-mail.yaml", changes))
    rabbitmq.send(name, message(b"pay \xff", id="p-1", content_type="application/x-payment"))
    assert {(it.body, it.headers["Content-Type"]) for it in backend.wait(3)} == {
        (b"pay \xff", "application/x-payment")
    }
    (mail,) = eventually(lambda: smtp.messages("admin@example.com"))
    assert (mail["Subject"], mail["Text"][:14]) == ("Payment p-1 is parked", "bank: HTTP 500")
    consistently(lambda: len(backend.requests) == 3)
    assert [rabbitmq.depth(queue) for queue in (name, f"{name}.retry", f"DLQ.{name}")] == [0, 0, 0]


def test_business_event(start, rabbitmq, backend, name):
    def systems(request):
        if request.path.startswith("/accounts"):
            return 204 if request.headers["Authorization"] == "Bearer crm" else 401
        if request.headers["Authorization"] != "Bearer token-0":
            return 401
        if request.headers["X-CSRF-Token"] == "Fetch":
            return Reply(200, headers={"X-CSRF-Token": "csrf", "Set-Cookie": "session=1"})
        if (request.headers["X-CSRF-Token"], request.headers["Cookie"]) != ("csrf", "session=1"):
            return 403
        key = unquote(request.path).partition("('")[2].removesuffix("')").replace("''", "'")
        return Reply(200, json.dumps({"d": {"BusinessPartner": key, "BusinessPartnerFullName": AWKWARD}}))

    def updates():
        return [(it.path, it.json) for it in backend.requests if it.method == "PUT"]

    backend.answer(systems)
    with Issuer() as issuer:
        changes = {"queue: partner-events": f"queue: {name}", "https://login.example.com": issuer.url}
        changes |= {f"https://{host}.example.com": backend.url for host in ("s4", "crm")}
        client = issuer.secret() | {"metadata": {"name": "s4"}}
        start(example("business-event.yaml", changes), client, secret("crm", token="crm"))
        first, second = (
            json.dumps({"id": key, "data": {"BusinessPartner": key}}) for key in ("O'Neil/1", "2")
        )
        rabbitmq.send(name, first)
        eventually(updates)
        rabbitmq.send(name, first, second)
        eventually(lambda: len(updates()) >= 2)
        consistently(lambda: len(updates()) == 2)
        assert updates()[0] == (
            "/accounts/O%27Neil%2F1",
            {"number": "O'Neil/1", "name": AWKWARD, "blocked": False},
        )
        assert (updates()[1][0], len(issuer.tokens)) == ("/accounts/2", 1)


def test_soap_service(weir, backend):
    door = Door()
    weir(
        example(
            "soap-service.yaml", {"port: 8090": f"port: {door.port}", "https://erp.example.com": backend.url}
        ),
        LOGINS,
    )
    request = envelope('<GetStock xmlns="urn:example:shop"><Article>A&amp;B</Article></GetStock>')
    backend.answer(Reply(200, envelope('<Result xmlns="urn:example:erp"><Quantity>42</Quantity></Result>')))
    answer = door.call(request, PARTNER, "/stock")
    assert (answer.status, payload(answer.body).tag, payload(answer.body).text) == (
        200,
        "{urn:example:shop}Stock",
        "42",
    )
    assert payload(backend.requests[0].body)[0].text == "A&B"

    backend.answer(Reply(500, fault("Client")))
    answer = door.call(request, PARTNER, "/stock")
    found = [
        payload(answer.body).findtext(path) for path in ("faultcode", "faultstring", "detail/{urn:erp}Code")
    ]
    assert (answer.status, found, len(backend.requests)) == (500, ["e:Client", "no such article", "7"], 2)
    assert 'xmlns:e="' in answer.text
