"""The troubles of ordinary production, on flows of their own that the run's faults strike too."""

import itertools
import json
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from proton import Message

from ends import Topic
from support import Backend, Document, RabbitMQ, Reply, Weir, eventually, flow, message, run_weir
from support.kafka import Kafka
from support.rabbitmq_cluster import RabbitMQCluster

from .effects import EffectFindings, Effects

QUEUES = "partners", "batches", "parallel", "gathered", "shared", "limited"
PARTNERS, BATCHES, PARALLEL, GATHERED, SHARED, LIMITED = QUEUES
# On the cluster of three nodes. A flow moves messages from the first queue to the second.
RELAYED, REPLICATED = CLUSTER_QUEUES = "relayed", "replicated"
# The broker must take a message that Weir will not.
BROKER_CONFIG = f"max_message_size = {128 << 20}"
OVERSIZE = (64 << 20) + 1
TIMEOUT = 2
ORDER_KINDS = {"healthy": 14, "flaky": 3, "stubborn": 1}
PART_KINDS = {"healthy": 6, "conflict": 3, "flaky": 1}
LOOKALIKES: list[dict[str, Any]] = [
    {"WEIR_MARKER": "x"},
    {"weir_marker": "x"},
    {"Weir_Attempts": 99, "WEIR_DUE": 2**50},
    {"weir_attempts": 99, "weir_flow": "another", "weir_error": "none"},
]


def call(flow_name: str, port: int | str, effect: str, **more: Any) -> Document:
    headers = {"Effect": effect, "Flow": flow_name, "Attempt": "${ attempt }"}
    return {
        "http": {"url": f"http://127.0.0.1:{port}/", "headers": headers, "timeout": f"{TIMEOUT}s", **more}
    }


def queue(name: str) -> Document:
    return {"amqp": {"broker": "main", "queue": name}}


def split(over: str, **more: Any) -> Document:
    return {"split": {"over": over, "call": "part", **more}}


def gathering(port: int) -> tuple[list[Document], Document]:
    """Of the two branches in each round, one takes effect under the names of the parts that it gathered."""
    processes = {
        "round": [{"multicast": {"calls": ["note", "parts"], "parallel": 2}}],
        "note": [call(GATHERED, port, "${ json[property.loopIndex][0] }-round")],
        "parts": [
            split("json[property.loopIndex]", parallel=3, gather={"as": "text", "separator": "+"}),
            call(GATHERED, port, "healthy/${ body }"),
        ],
        "part": [call(GATHERED, port, "${ body }")],
    }
    return [{"loop": {"while": "property.loopIndex < json | length", "call": "round"}}], {
        "processes": processes
    }


class Hazards:
    def __init__(
        self, stack: ExitStack, folder: Path, broker: RabbitMQ, kafka: Kafka, policy: Document, seed: int
    ) -> None:
        self.broker, self.kafka, self.random = broker, kafka, random.Random(seed)
        self.effects, self.numbers = Effects(), itertools.count()
        self.partners = [stack.enter_context(Backend()) for _ in range(4)]
        for partner in self.partners:
            partner.answer(self.effects.answer)
        self.topic = Topic(kafka, "remade")
        self.cluster = stack.enter_context(RabbitMQCluster())
        for name in CLUSTER_QUEUES:
            self.cluster.declare(name)
        self.workers: dict[str, Weir] = {}
        for name, (source, steps, spec) in self.flows().items():
            own = flow(name, source, steps, retryPolicy=policy["metadata"]["name"], **spec)
            brokers = (self.cluster if name in CLUSTER_QUEUES else broker).documents()
            self.workers[name] = Weir(folder / f"worker-{name}", brokers, policy, own).start()
            stack.callback(self.workers[name].kill)

    def flows(self) -> dict[str, tuple[Document, list[Document], Document]]:
        hosts = [f"127.0.0.1:{partner.port}" for partner in self.partners]
        to_partner = call(
            PARTNERS, "${ header.port }", "${ xml.order.name }${ header.side }", allowedHosts=hosts
        )

        def by_body(name: str) -> list[Document]:
            return [call(name, self.partners[0].port, "${ body }")]

        batch = {
            "processes": {"part": by_body(BATCHES)},
            "onError": [{"when": "error.status == 409", "stop": {}}],
        }
        side_by_side = batch | {"processes": {"part": by_body(PARALLEL)}}
        return {
            PARALLEL: (queue(PARALLEL), [split("json", parallel=4)], side_by_side),
            GATHERED: (queue(GATHERED), *gathering(self.partners[0].port)),
            PARTNERS: (queue(PARTNERS), [to_partner], {}),
            BATCHES: (queue(BATCHES), [split("json")], batch),
            "left": (queue(SHARED), by_body("left"), {}),
            "right": (queue(SHARED), by_body("right"), {}),
            LIMITED: (queue(LIMITED), by_body(LIMITED), {}),
            "remade": (self.topic.source(), by_body("remade"), {}),
            RELAYED: (queue(RELAYED), [queue(REPLICATED)], {}),
            REPLICATED: (queue(REPLICATED), by_body(REPLICATED), {}),
        }

    def faults(self) -> dict[Callable[[], None], float]:
        """With their weights."""
        return {
            self.kill_hazard_workers: 10,
            self.partner_is_down: 3,
            self.partner_hangs: 3,
            self.huge_messages: 0.5,
            self.replay_into_a_limited_queue: 1,
            self.unused_queues_expire: 1,
            self.memory_alarm: 1,
            self.topic_is_made_again: 0.5,
            self.kill_queue_leader: 2,
        }

    def name(self, kinds: dict[str, int] | str) -> str:
        kind = kinds if isinstance(kinds, str) else self.random.choices(list(kinds), list(kinds.values()))[0]
        return f"{kind}/{next(self.numbers)}"

    def expected(self, kinds: dict[str, int] | str, count: int) -> list[str]:
        names = [self.name(kinds) for _ in range(count)]
        for name in names:
            self.effects.expect(name)
        return names

    def order(self, name: str, side: str = "", padding: str = "", port: int = 0, **headers: Any) -> Message:
        headers |= {"side": side, "port": port or self.random.choice(self.partners).port}
        return message(f"<order><name>{name}</name>{padding}</order>".encode(), id=name, properties=headers)

    def doomed(self, kind: str, padding: str = "") -> Message:
        self.effects.doomed.add(name := self.name(kind))
        return self.order(name, padding=padding)

    def twins(self) -> Iterator[Message]:
        """They share an ID and a partner. Each differs from the others only in its body or in a header."""
        names, port = [self.name("healthy") for _ in range(2)], self.partners[1].port
        for name, side in itertools.product(names, ("-debit", "-credit")):
            self.effects.expect(name + side)
            twin = self.order(name, side, port=port)
            twin.id = names[0]
            yield twin

    def send(self, to: str, *messages: Message) -> None:
        """What is sent again after a break is the same message, and must not take effect twice."""

        def sent() -> bool:
            self.broker.send(to, *messages)
            return True

        eventually(sent, 120, f"queue {to} to take messages")

    def send_bodies(self, to: str, bodies: list[str]) -> None:
        self.send(to, *(message(body.encode(), id=body) for body in bodies))

    def feed(self) -> None:
        """A few of every kind, just before a fault."""
        orders = [self.order(name) for name in self.expected(ORDER_KINDS, 12)]
        orders += [self.order(*self.expected("flaky", 1), **headers) for headers in LOOKALIKES]
        self.send(PARTNERS, self.doomed("forbidden"), *orders, *self.twins())
        for to in (BATCHES, PARALLEL):
            batches = [self.expected(PART_KINDS, 10) for _ in range(2)]
            self.send(to, *(message(json.dumps(parts).encode(), id=parts[0]) for parts in batches))
        rounds = [self.expected("healthy", 4) + self.expected(kind, 1) for kind in ("healthy", "flaky")]
        for parts in rounds:
            self.effects.expect(f"{parts[0]}-round")
            self.effects.expect("healthy/" + "+".join(parts))
        self.send(GATHERED, message(json.dumps(rounds).encode(), id=rounds[0][0]))
        self.send_bodies(SHARED, self.expected("shared", 6))

    def command(self, flow_name: str, action: str, *options: str) -> subprocess.CompletedProcess[str]:
        worker = self.workers[flow_name]
        where: list[str | Path] = ["-f", worker.file, "--state", worker.state]
        done: subprocess.CompletedProcess[str] = run_weir("dead-letters", action, flow_name, *options, *where)
        if done.returncode:
            print(f"dead-letters {action} {flow_name}: {done.stderr.strip()}", file=sys.stderr)
        return done

    @contextmanager
    def policy(self, pattern: str, definition: Document) -> Iterator[None]:
        self.broker.api("policies/%2F/hazard", "PUT", {"pattern": pattern, "definition": definition})
        yield
        self.broker.api("policies/%2F/hazard", "DELETE")

    def kill_hazard_workers(self) -> None:
        self.feed()
        for worker in self.random.sample(list(self.workers.values()), 5):
            worker.start()

    def partner_is_down(self) -> None:
        partner = self.random.choice(self.partners)
        partner.stop()
        self.feed()
        time.sleep(self.random.uniform(1, 3))
        partner.start()

    def partner_hangs(self) -> None:
        """It does the work, and answers too late."""
        partner = self.random.choice(self.partners)
        partner.answer(lambda request: Reply(self.effects.answer(request), delay=2 * TIMEOUT))
        self.feed()
        time.sleep(TIMEOUT + 0.5)
        partner.answer(self.effects.answer)

    def huge_messages(self) -> None:
        heavy = [self.order(name, padding="<item>1</item>" * 50_000) for name in self.expected("flaky", 4)]
        self.send(PARTNERS, *heavy, self.doomed("too-heavy", "<a/>" * 4_000_000))
        self.send(PARTNERS, self.doomed("oversize", " " * OVERSIZE))

    def replay_into_a_limited_queue(self) -> None:
        names = self.expected("healthy", 100)
        self.effects.invalid.update(names)
        self.send_bodies(LIMITED, names)
        eventually(lambda: self.broker.depth(f"DLQ.{LIMITED}") >= len(names), 120, "dead letters to replay")
        self.effects.invalid.clear()
        with self.policy(f"^{LIMITED}$", {"max-length": 5}):
            self.command(LIMITED, "replay", "--all", "--yes")

    def unused_queues_expire(self) -> None:
        """The stubborn messages reach the one wait that is long enough for a delay queue."""
        self.workers[PARTNERS].wait_poll("Successful")
        self.send(PARTNERS, *map(self.order, self.expected("stubborn", 8)))
        with self.policy(rf"^(DLQ\.{PARTNERS}|{PARTNERS}\.retry.*)$", {"expires": 1000}):
            time.sleep(4)

    def memory_alarm(self) -> None:
        self.feed()
        self.broker.set_alarm(True)
        time.sleep(self.random.uniform(1, 3))
        self.broker.set_alarm(False)

    def topic_is_made_again(self) -> None:
        before = self.expected("healthy", 20)
        self.topic.put(*map(str.encode, before))
        eventually(lambda: not set(before).intersection(self.effects.missing()), 120, "the topic to be read")
        with self.kafka.admin() as admin:
            admin.delete_topics([self.topic.name])
            eventually(lambda: self.topic.name not in admin.list_topics())
        self.kafka.declare(self.topic.name)
        self.topic.put(*map(str.encode, self.expected("healthy", 30)))

    def kill_queue_leader(self) -> None:
        """The node stays down until its messages have taken effect, so the other two must have had them."""
        names, leader = (
            self.expected({"healthy": 9, "flaky": 1}, 300),
            self.cluster.leader(self.random.choice(CLUSTER_QUEUES)),
        )
        leader.send(RELAYED, *(message(name.encode(), id=name) for name in names))
        leader.kill()

        eventually(lambda: not set(names).intersection(self.effects.missing()), 120, "a new leader")
        leader.launch()

    def finish(self, patience: float) -> EffectFindings:
        """Replays the dead letters that faults caused, and waits for the doomed messages to end."""

        def all_took_effect() -> bool:
            with suppress(AssertionError):
                return eventually(lambda: not self.effects.missing(), 3)
            for name in self.workers.keys() - {"remade"}:
                self.command(name, "replay", "--all", "--yes")
            return False

        def dead_letters() -> set[str]:
            listed = self.command(PARTNERS, "list", "-o", "json", "--limit", "100000").stdout
            return {each["id"] for each in json.loads(listed or "[]")}

        def all_ended() -> bool:
            # A 403 counts as an attempt only while its partner takes other messages.
            for _ in range(5):
                ports = [partner.port for partner in self.partners]
                self.send(PARTNERS, *(self.order(*self.expected("healthy", 1), port=port) for port in ports))
                time.sleep(0.2)
            return self.effects.doomed <= dead_letters()

        for condition in (all_took_effect, all_ended, lambda: not self.effects.missing()):
            with suppress(AssertionError):
                eventually(condition, patience)
        return self.effects.check(dead_letters())
