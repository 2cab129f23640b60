"""API keys, signed webhooks, SAML assertions and OAuth2's audience."""

import base64
import gzip
import hmac
import json
import subprocess
import time
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import pytest

from connect.pki import openssl
from language.helpers import mistakes, weir_on
from support import Backend, Reply, eventually, secret
from web.helpers import Door, errors

KEY = "k3y/+= &x-0123456789"
KEYS = secret("keys", apiKey=KEY + "\n", secret="new", previousSecret="old")
BODY = '{"name": "Jörg"}\n'.encode()
SAML = "{urn:oasis:names:tc:SAML:2.0:assertion}"


def tag(content, key="new", algorithm="sha256"):
    return hmac.digest(key.encode(), content, algorithm)


def stripe(content, key="new", age=0):
    at = int(time.time()) - age
    return f"t={at},v1={'0' * 64},v1={tag(b'%d.' % at + content, key).hex()},v0=1"


@pytest.mark.parametrize(
    ("settings", "header", "sign"),
    [
        ({"style": "GitHub"}, "X-Hub-Signature-256", lambda *it: "sha256=" + tag(*it).hex()),
        ({"style": "Shopify"}, "X-Shopify-Hmac-Sha256", lambda *it: base64.b64encode(tag(*it)).decode()),
        ({"style": "Stripe"}, "Stripe-Signature", stripe),
        ({"header": "Sig", "algorithm": "sha512"}, "Sig", lambda *it: tag(*it, "sha512").hex().upper()),
    ],
)
def test_only_a_body_with_its_signature_runs(weir, backend, settings, header, sign):
    door = Door(auth={"hmac": {"secretName": "keys", **settings}})
    weir(KEYS, door.flow({"http": {"url": backend.url}}))
    good = sign(BODY, "new")
    for wrong in [
        sign(BODY, "other"),
        sign(BODY + b" ", "new"),
        sign(BODY, ""),
        good[:20],
        "",
        "sha256=",
        "t=",
    ]:
        assert door.call(BODY, {header: wrong}).status == 401, wrong
    assert door.call(BODY).status == 401
    assert not backend.requests

    large, packed = b"x" * 100_000, gzip.compress(BODY)
    assert door.call(BODY, {header: good}).status == 202
    assert door.call(iter([large[:9], large[9:]]), {header: sign(large, "old")}).status == 202
    assert door.call(packed, {header: sign(packed, "new"), "Content-Encoding": "gzip"}).status == 202
    assert [each.body for each in backend.requests] == [BODY, large, packed]


def test_the_example_in_githubs_manual_passes(weir):
    door = Door(auth={"hmac": {"secretName": "hook", "style": "GitHub"}})
    weir(secret("hook", secret="It's a Secret to Everybody"), door.flow({"stop": {}}))
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert door.call("Hello, World!", {"X-Hub-Signature-256": signature}).status == 202


def test_a_signed_time_must_be_near(weir):
    door = Door(auth={"hmac": {"secretName": "keys", "style": "Stripe", "tolerance": "1h"}})
    weir(KEYS, door.flow({"stop": {}}))
    statuses = [
        door.call(BODY, {"Stripe-Signature": stripe(BODY, age=age)}).status for age in (1800, 7200, -7200)
    ]
    assert statuses == [202, 401, 401]
    renewed = f"t={int(time.time())}," + stripe(BODY, age=7200).split(",", 1)[1]
    assert door.call(BODY, {"Stripe-Signature": renewed}).status == 401


def test_an_empty_secret_lets_nobody_in(weir):
    door = Door(auth={"hmac": {"secretName": "hook", "header": "Sig"}})
    process = weir(secret("hook", secret=""), door.flow({"stop": {}}), ready=False)
    eventually(lambda: "secret in Secret hook is empty" in process.log())
    assert door.call(BODY, {"Sig": tag(BODY, "").hex()}).status == 503


def test_a_source_takes_its_api_key_and_keeps_it_from_the_flow(weir):
    shown = {"allowedHeaders": ["X-*"], "respond": {"body": "${ header }"}}
    by_header = Door(auth={"apiKey": {"secretName": "keys"}}, **shown)
    by_query = Door(auth={"apiKey": {"secretName": "keys", "query": "code"}})
    weir(KEYS, by_header.flow({"stop": {}}), by_query.flow({"stop": {}}, name="g"))
    answer = by_header.call("", {"x-api-key": KEY, "X-Other": "seen"})
    assert answer.status == 200 and "seen" in answer.text and "0123456789" not in answer.text
    assert [by_header.call("", it).status for it in ({}, {"X-API-Key": ""}, {"X-API-Key": KEY[:-1]})] == [
        401
    ] * 3
    assert by_query.call(path="/?a=1&code=k3y%2F%2B%3D+%26x-0123456789").status == 202
    assert by_query.call("", {"X-API-Key": KEY}, "/?code=k3y").status == 401


def test_a_call_sends_its_api_key_and_a_kept_answer_hides_it(rig_on, rabbitmq, backend):
    def call(url, **where):
        return {"http": {"url": url, "auth": {"apiKey": {"secretName": "keys", **where}}}}

    rig = rig_on(rabbitmq)
    backend.answer(200, 200, lambda request: Reply(400, f"no {request.path} for {KEY}"))
    steps = [
        call(backend.url, header="APIKey"),
        call(backend.url, query="k"),
        call(f"{backend.url}/a?b=1", query="k"),
    ]
    process = rig.weir(rig.documents(*steps), KEYS)
    rig.send("x")
    (dead,) = rig.dead_letters()
    first, second, third = backend.requests
    assert (first.headers["APIKey"], first.headers["Authorization"]) == (KEY, None)
    assert parse_qs(urlsplit(second.path).query) == {"k": [KEY]}
    assert parse_qs(urlsplit(third.path).query) == {"b": ["1"], "k": [KEY]}
    assert dead.properties["weir_answer"] == "no /a?b=1&k=[hidden] for [hidden]"
    assert "0123456789" not in process.log() + json.dumps(process.status()) + str(dead.properties)


@pytest.fixture
def issuer():
    with Backend() as server:
        server.answer(Reply(200, json.dumps({"access_token": "granted", "expires_in": 3600})))
        yield server


def test_oauth2_asks_for_its_audience(weir, backend, issuer):
    door, client = Door(), {"secretName": "client", "tokenUrl": issuer.url, "audience": "https://api/?a&b"}
    step = {"http": {"url": backend.url, "auth": {"oauth2": client}}}
    weir(secret("client", clientId="a", clientSecret="b"), door.flow(step))
    assert door.call().status == 202
    expected = {"grant_type": ["client_credentials"], "audience": ["https://api/?a&b"]}
    assert parse_qs(issuer.requests[0].text) == expected


def xmlsec_accepts(assertion, certificate):
    command = ["xmlsec1", "--verify", "--id-attr:ID", "Assertion", "--enabled-key-data", "rsa"]
    command += ["--pubkey-cert-pem", certificate, "-"]
    return subprocess.run(command, input=assertion, capture_output=True, check=False).returncode == 0


@pytest.mark.parametrize("company", ["ACME", None])
def test_an_assertion_is_signed_and_gets_a_token(weir, backend, issuer, tmp_path, company):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    openssl(
        "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=a", "-keyout", key, "-out", certificate
    )
    if company:
        keys = {"privateKey": key.read_text(), "certificate": certificate.read_text()}
    else:
        keys = {"privateKey": openssl("rsa", "-traditional", "-in", key).decode().replace("\n", "\r\n")}
    door, user, url = Door(), "Jö <&\"'>", f"{issuer.url}/token?a=1&b=2"
    grant = {"secretName": "sf", "tokenUrl": url, "user": user} | ({"companyId": company} if company else {})
    step = {"http": {"url": backend.url, "auth": {"samlBearer": grant}}}
    weir(secret("sf", clientId="client", **keys), door.flow(step))
    backend.answer(200, 401, 200)
    assert [door.call().status, door.call().status] == [202, 202]
    assert {each.headers["Authorization"] for each in backend.requests} == {"Bearer granted"}

    first, second = ({name: it for name, (it,) in parse_qs(each.text).items()} for each in issuer.requests)
    encoded = first.pop("assertion")
    assert encoded != second["assertion"] and "Authorization" not in issuer.requests[0].headers
    expected = {"grant_type": "urn:ietf:params:oauth:grant-type:saml2-bearer", "client_id": "client"}
    assert first == expected | ({"company_id": company} if company else {})
    assert company or not set(encoded) & set("+/=")
    assertion = (
        base64.b64decode(encoded, validate=True) if company else base64.urlsafe_b64decode(encoded + "==")
    )
    assert xmlsec_accepts(assertion, certificate)
    assert not xmlsec_accepts(assertion.replace("Jö".encode(), b"Al"), certificate)
    root = ElementTree.fromstring(assertion)
    assert root.findtext(f".//{SAML}NameID") == user
    assert root.find(f".//{SAML}SubjectConfirmationData").get("Recipient") == url
    assert root.findtext(f".//{SAML}Audience") == ("www.successfactors.com" if company else url)
    assert root.findtext(f".//{SAML}Attribute[@Name='api_key']/*") == ("client" if company else None)


def test_a_key_that_cannot_sign_is_an_outage(weir, backend, issuer):
    door, grant = Door(), {"secretName": "sf", "tokenUrl": issuer.url, "user": "a"}
    step = {"http": {"url": backend.url, "auth": {"samlBearer": grant}}}
    process = weir(secret("sf", clientId="client", privateKey="nonsense"), door.flow(step))
    assert door.call().status == 503
    eventually(lambda: "privateKey in Secret sf is not an RSA key" in errors(process))
    assert not issuer.requests and not backend.requests


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"auth": {"hmac": {"secretName": "a"}}}, "auth.hmac.header: set this or style"),
        ({"auth": {"hmac": {"secretName": "a", "style": "GitHub", "tolerance": "1m"}}}, "signs a time"),
        ({"auth": {"apiKey": {"secretName": "a", "header": "a b"}}}, "not a name that HTTP allows"),
        ({"auth": {"apiKey": {"secretName": "a"}}, "allowedHeaders": ["x-api-key"]}, "into the message"),
        ({"auth": {"apiKey": {"secretName": "a", "query": "k"}}, "allowedQuery": ["k"]}, "into the message"),
    ],
)
def test_mistakes_in_a_source(settings, cause):
    result = weir_on("check", Door(**settings).flow({"stop": {}}))
    assert result.returncode == 1 and cause in result.stderr


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (
            {"auth": {"apiKey": {"secretName": "a"}}, "headers": {"x-api-key": "b"}},
            "either this or an X-API-Key",
        ),
        ({"auth": {"samlBearer": {"secretName": "a", "tokenUrl": "https://a", "user": "${ body }"}}}, "user"),
    ],
)
def test_mistakes_in_a_call(fields, cause):
    assert cause in mistakes([{"http": {"url": "https://erp.example.com", **fields}}])
