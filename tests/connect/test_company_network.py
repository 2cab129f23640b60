"""The CA and the proxy for connections that name none. The names here exist only behind the proxy."""

import pytest

from connect.pki import authority
from connect.proxies import Connect, Socks
from files.places import Folder, Mailbox
from support import Backend, PostgreSQL, Weir, eventually, flow, run_weir, secret
from support.imap import Dovecot
from topics.test_kafka import secured
from web.helpers import Door

TRUSTED = {"WEIR_CA_SECRET": "company"}


def company(proxy, **more):
    return {**TRUSTED, "WEIR_PROXY": proxy.url, **more}


def certificate(name):
    issued = authority("company").issue(name)
    return issued.certificate, issued.key


@pytest.fixture
def start(weir):
    return lambda *documents, **options: weir(authority("company").secret("company"), *documents, **options)


@pytest.mark.parametrize(("kind", "login"), [(Socks, ("me", "word")), (Connect, "Basic bWU6d29yZA==")])
def test_https_uses_both_with_the_proxys_login(start, kind, login):
    door = Door()
    with Backend(authority("company").server("erp.invalid")) as backend, kind(backend.port) as proxy:
        call = door.flow({"http": {"url": "https://erp.invalid/"}})
        start(call, secret("me", username="me", password="word"), env=company(proxy, WEIR_PROXY_SECRET="me"))
        assert (door.call().status, proxy.asked, proxy.logins) == (202, ["erp.invalid:443"], [login])


@pytest.mark.parametrize(("no_proxy", "proxied"), [("", 1), ("a.invalid, 0.0.0.0/32", 0)])
def test_loopback_and_listed_hosts_are_reached_directly(start, backend, no_proxy, proxied):
    # Linux takes 0.0.0.0 for this machine, and Weir for any other address.
    door, urls = Door(), [backend.url, f"http://0.0.0.0:{backend.port}"]
    with Backend() as proxy:
        start(
            door.flow(*({"http": {"url": url}} for url in urls)), env=company(proxy, WEIR_NO_PROXY=no_proxy)
        )
        assert door.call().status == 202
        assert (len(proxy.requests), len(backend.requests)) == (proxied, 2 - proxied)


def test_a_steps_own_ca_and_proxy_win(start):
    door = Door()
    with (
        Backend(authority().server("erp.invalid")) as backend,
        Connect(backend.port) as own,
        Connect(backend.port) as default,
    ):
        step = {"url": "https://erp.invalid/", "tls": {"caSecretName": "ca"}, "proxy": {"url": own.url}}
        start(door.flow({"http": step}), authority().secret(), env=company(default, WEIR_NO_PROXY="invalid"))
        assert (door.call().status, own.asked, default.asked) == (202, ["erp.invalid:443"], [])


def test_a_broker_is_reached_through_it_and_ping_says_so(start, rabbitmq, backend, name):
    with Socks(rabbitmq.port) as proxy:
        relay = flow(name, {"amqp": {"broker": "main", "queue": name}}, [{"http": {"url": backend.url}}])
        broker = rabbitmq.documents(url="amqp://broker.invalid", createQueues=True)
        process = start(broker, relay, env=company(proxy))
        rabbitmq.send(name, "one")
        assert (backend.wait(1)[0].text, set(proxy.asked)) == ("one", {"broker.invalid:5672"})
        assert (
            "reached broker.invalid"
            in run_weir("ping", "main", "-f", process.file, env=company(proxy)).stdout
        )


def test_sftp_is_reached_through_it(start, openssh, backend, tmp_path):
    folder = Folder(openssh, "sftp", tmp_path / "in")
    folder.put("one")
    known = f"files.invalid {openssh.host_keys['ed25519']}"
    source = {"url": f"sftp://files.invalid{folder.path}", "knownHosts": known}
    with Connect(openssh.port) as proxy:
        start(folder.documents(folder.call(backend), source=source), env=company(proxy))
        assert (backend.wait(1)[0].text, set(proxy.asked)) == ("one", {"files.invalid:22"})


def test_a_mailbox_uses_both(start, backend, name):
    with Dovecot(certificate("mail.invalid")) as server, Connect(server.tls_port) as proxy:
        source = {Mailbox.kind: {"url": "imaps://mail.invalid", "secretName": "login"}}
        login = secret("login", username=name, password=server.password)
        start(flow("inbox", source, [{"http": {"url": backend.url}}]), login, env=company(proxy))
        assert set(proxy.asked) == {"mail.invalid:993"}


def test_the_store_uses_both_and_still_checks_the_servers_name(start):
    config = "ssl = on\nssl_cert_file = '{}'\nssl_key_file = '{}'".format(*certificate("db.invalid"))
    with PostgreSQL(config=config) as server, Socks(server.port) as proxy:

        def documents(host):
            uri = f"postgres://{server.username}:{server.password}@{host}/postgres?sslmode=verify-full"
            parked = flow("f", {"store": {"name": "parked"}}, [{"stop": {}}], store={"secretName": "db"})
            return [secret("db", uri=uri), parked]

        start(documents("db.invalid"), env=company(proxy))
        assert set(proxy.asked) == {"db.invalid:5432"}
        impostor = start(documents("other.invalid"), env=company(proxy), ready=False)
        assert "certificate" in impostor.wait_poll("Failed")["poll"]["error"]


def test_kafka_trusts_the_ca(weir, kafka, backend, name):
    kafka.declare(name)
    documents = secured(kafka, name, backend, kafka.mutual_port, clientCertificate={"secretName": "pki"})
    del documents[1]["spec"]["from"]["kafka"]["cluster"]["tls"]
    weir(documents, env={"WEIR_CA_SECRET": "pki"}).wait_poll("Successful")


def test_kafka_does_not_go_round_the_proxy_unasked(start, backend):
    source = {"kafka": {"cluster": {"url": "kafka://0.0.0.0:1"}, "topic": "t"}}
    process = start(flow("f", source, [{"stop": {}}]), env=company(backend), ready=False)
    eventually(lambda: "add 0.0.0.0 to noProxy" in process.wait_poll("Failed")["poll"]["error"])


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"WEIR_PROXY": "proxy.invalid:3128"}, "WEIR_PROXY: must be"),
        ({"WEIR_PROXY": "http://127.0.0.1:1", "WEIR_NO_PROXY": "10.*"}, 'WEIR_NO_PROXY: "10.*" is not'),
    ],
)
def test_a_wrong_setting_is_refused_by_name(weir, env, cause):
    process = weir(Door().flow(), env=env, ready=False)
    assert process.wait() and cause in process.log()


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"workers": {"priorityClassName": "system-node-critical"}}, "workers.priorityClassName: is a class"),
        ({"workers": {"podLabels": {"weir.dev/flow": "other"}}}, "weir.dev/flow=other is Weir's own"),
        ({"workers": {"podLabels": {"app.kubernetes.io/name": "weir-operator"}}}, "is Weir's own"),
        ({"workers": {"podAnnotations": {"weir.dev/handover": "x"}}}, "is Weir's own"),
        ({"workers": {"tls": {"caSecretName": "../other"}}}, "workers.tls.caSecretName: may hold only"),
        ({"workers": {"proxy": {"url": "http://p", "noProxy": ["a:1"]}}}, "workers.proxy.noProxy[0]"),
        ({"expose": {"ingress": {"host": "a.invalid"}}}, "spec.expose: needs a source that listens"),
    ],
)
def test_check_names_a_wrong_setting(tmp_path, spec, cause):
    file = Weir(tmp_path, flow("f", {"timer": {"interval": "1s"}}, [{"stop": {}}], **spec)).file
    done = run_weir("check", file)
    assert done.returncode and cause in done.stdout + done.stderr
