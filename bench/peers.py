"""The command that runs each peer on a lane."""

import json
from collections.abc import Callable
from functools import partial

from support import BIN, Document, flow, free_port, policy, secret, tool

from .build import camel_classpath, program
from .cases import SIZES, Case
from .lane import Lane
from .servers import TRUST_PASSWORD

Command = Callable[[Lane], list[object]]

WEIR, LOGGED, RELAY = "Weir", "Weir with log", "C relay"
CAMELS = ("Camel, AMQP", "Camel, native")


def documents(lane: Lane, overlay: Document | None = None) -> list[Document]:
    """The lane's scenario as Weir's resources."""
    scenario, servers = lane.case.scenario, lane.servers
    text = json.dumps(scenario.flow).replace("$TO", lane.target).replace("$BACKEND", lane.backend_url)
    spec = json.loads(text) | {"concurrency": lane.case.concurrency} | (overlay or {})
    source: Document = {"amqp": {"broker": "main", "queue": lane.source}}
    broker: Document = {}
    others = []
    if scenario.listens:
        source = {"http": {"port": lane.listen_port, "path": "/in", "auth": {"none": {}}}}
    else:
        spec["retryPolicy"] = "bench"
        others.append(policy("bench", **scenario.policy))
    if lane.pulled:
        source = lane.pulled.source
        others += lane.pulled.secrets
    if scenario.tls:
        broker = {"url": f"amqps://{lane.host}:{servers.tls_port}", "tls": {"caSecretName": "ca"}}
        others.append(secret("ca", **{"ca.crt": servers.certificate.read_text()}))
    if "store" in spec:
        others.append(secret("postgres", uri=servers.postgres.new_database()))
    if scenario.brokers:
        others = [*lane.broker.documents(**broker), *others]
    return [*others, flow("bench", source, **spec)]


def weir_run(lane: Lane, resources: list[Document]) -> list[object]:
    (lane.folder / "flow.yaml").write_text("\n---\n".join(map(json.dumps, resources)))
    return [BIN / "weir", "run", lane.folder / "flow.yaml"]


def weir(lane: Lane, overlay: Document | None = None) -> list[object]:
    return weir_run(lane, documents(lane, overlay))


def weir_worker(lane: Lane) -> list[object]:
    """The program of a pod, with what the operator would mount. It still needs `--listen`."""
    plan: Document = {"namespace": "default", "name": "bench", "policy": {}, "brokers": {}}
    for document in documents(lane):
        kind, name = document["kind"], document["metadata"]["name"]
        if kind == "MessageBroker":
            plan["brokers"][name] = document["spec"]
        elif kind == "Secret":
            (lane.folder / name).mkdir()
            for key, text in document["stringData"].items():
                (lane.folder / name / key).write_text(text)
        else:
            plan["policy" if kind == "RetryPolicy" else "flow"] = document["spec"]
    (lane.folder / "plan.json").write_text(json.dumps(plan))
    folders = [f"--{kind}={lane.folder}" for kind in ("secrets", "config-maps", "state")]
    return [BIN / "weir-worker", "--plan=plan.json", *folders, f"--admin=127.0.0.1:{free_port()}"]


def relay(lane: Lane) -> list[object]:
    addresses = map(lane.broker.address, (lane.source, lane.target))
    # As many unsettled messages as Weir may hold: concurrency and prefetch.
    return [program("relay"), *lane.login, *addresses, lane.case.concurrency * 2]


def camel_queues(lane: Lane, native: bool) -> Document:
    broker, tls = lane.broker, lane.case.scenario.tls
    return {
        "client": lane.case.broker if native else "amqp",
        "port": lane.servers.tls_port if tls else broker.port,
        "tls": tls,
        "user": broker.username,
        "password": broker.password,
        "from": lane.source if native else broker.address(lane.source),
        "to": lane.target if native else broker.address(lane.target),
    }


def camel(lane: Lane, native: bool, most_consumers: int, **own: str) -> list[object]:
    case, scenario = lane.case, lane.case.scenario
    consumers = case.concurrency
    if scenario.groups and case.broker == "rabbitmq":
        consumers = 1  # RabbitMQ cannot keep a group on one consumer
    elif not (scenario.backend or {}).get("delay"):
        consumers = min(consumers, most_consumers)  # threads that do not wait only get in each other's way
    small = SIZES[case.size] <= 1024
    settings = {
        "route": scenario.camel,
        "host": lane.host,
        **(camel_queues(lane, native) if scenario.brokers else {}),
        "backend": lane.backend_url,
        "endpoint": lane.pulled.camel if lane.pulled else "",
        "listen": lane.listen_port,
        "consumers": consumers,
        "prefetch": max(case.window * 4 // consumers, 1),
        **own,
    }
    options = [f"-Dpeer.{name}={value}" for name, value in settings.items()]
    options += ["-Xmx512m" if small else "-Xmx2g", "-XX:+UseParallelGC"]
    options += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    if scenario.tls:
        trust = "-Djavax.net.ssl.trustStore"
        options += [f"{trust}={lane.servers.trust_store}", f"{trust}Password={TRUST_PASSWORD}"]
    return [tool("java"), *options, "-cp", camel_classpath(), "Peer"]


def peers(case: Case, camel_consumers: int) -> dict[str, Command]:
    found: dict[str, Command] = {WEIR: weir}
    if case.scenario.logged:
        found[LOGGED] = partial(weir, overlay=case.scenario.logged)
    if case.scenario.camel:
        for name, native in zip(CAMELS, (False, True), strict=True):
            if native or not case.scenario.pulls:  # there the source's component is what is compared
                found[name] = partial(camel, native=native, most_consumers=camel_consumers)
    if case.scenario.relay:
        found[RELAY] = relay
    return found
