"""The servers and the workers of a chaos run, and the faults that can strike them."""

import contextlib
import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from support import Backend, Document, Proxy, RabbitMQ, Reply, Weir, flow, policy
from support.process import spawn

from .hazards import Hazards
from .ledger import ATTEMPTS, WAITS, Ledger
from .routes import Routes, Site
from .ticks import Ticks
from .traffic import DEAD, ORDERED, OUT, RARE_DELAY, SOURCE

# The queue that each worker consumes. RabbitMQ cannot keep a group on one consumer, so that flow has one.
WORKERS = (SOURCE, SOURCE, SOURCE, ORDERED)
# The source of each other worker.
OTHER_WORKERS = ("sftp", "ftp", "imap", "kafka", "kafka", "timer", "timer")
SETTINGS: Document = {"retryPolicy": "brief", "concurrency": 64}
FORWARD: Document = {"amqp": {"broker": "main", "queue": OUT}}


def call(backend_port: int) -> Document:
    return {"name": "erp", "http": {"url": f"http://127.0.0.1:{backend_port}/${{ attempt }}"}}


def brief_policy(dead_letter_queue: str | None = None) -> Document:
    backoff = {"initial": f"{WAITS[0] * 1000:.0f}ms", "multiplier": round(WAITS[1] / WAITS[0])}
    named = {"exhausted": {"deadLetter": {"queue": dead_letter_queue}}} if dead_letter_queue else {}
    return policy(
        "brief", maxRetries=ATTEMPTS - 1, backoff=backoff, outage={"maxProbeInterval": "500ms"}, **named
    )


class Relay(Weir):
    """Runs relay.py in Weir's place."""

    def __init__(self, folder: Path, *arguments: object) -> None:
        super().__init__(folder)
        self.command = [sys.executable, "-m", "chaos.relay", *map(str, arguments)]

    def start(self, *arguments: str) -> Self:
        self.kill()
        self.process = spawn(self.command, self.folder / "log", {})
        return self


class Stage:
    def __init__(self, broker: RabbitMQ, routes: Routes | None, ledger: Ledger, seed: int) -> None:
        self.broker = broker
        self.routes = routes
        self.ledger = ledger
        self.random = random.Random(seed)
        self.workers: list[Weir] = []
        self.proxies: list[Proxy] = []
        self.others: dict[str, list[Weir]] = {}
        self.ticks = Ticks()
        self.hazards: Hazards | None = None

    def start_workers(self, stack: ExitStack, folder: Path, backend_port: int, relay: str | None) -> None:
        for index, queue in enumerate(WORKERS):
            proxy = stack.enter_context(Proxy(self.broker.port))
            home = folder / f"worker-{index}"
            if relay:
                worker: Weir = Relay(home, relay, proxy.port, backend_port, queue)
            else:
                ordering = "Group" if queue == ORDERED else "None"
                source, steps = {"amqp": {"broker": "main", "queue": queue}}, [call(backend_port), FORWARD]
                own = brief_policy(DEAD), flow(queue, source, steps, **SETTINGS, ordering=ordering)
                worker = Weir(home, self.broker.documents(url=proxy.url), own)
            stack.callback(worker.kill)
            self.workers.append(worker.start())
            self.proxies.append(proxy)
        if self.routes:
            seed = self.random.getrandbits(32)
            self.hazards = Hazards(stack, folder, self.broker, self.routes.kafka, brief_policy(), seed)
            self.start_other_workers(stack, folder, backend_port, self.routes)

    def start_other_workers(self, stack: ExitStack, folder: Path, backend_port: int, routes: Routes) -> None:
        clock = stack.enter_context(Backend())
        clock.answer(Reply(delay=RARE_DELAY))
        self.ticks.requests = clock.requests
        warehouse = stack.enter_context(Backend())
        self.ticks.batches = warehouse.requests
        collect = {"aggregate": {"size": 4, "timeout": "700ms", "gather": {"as": "text"}, "call": "deliver"}}
        deliver = {"deliver": [{"http": {"url": warehouse.url}}]}
        count = {"counter": {"name": "ticks", "into": "number"}}
        tell = {"http": {"url": clock.url, "headers": {"Number": "${ property.number }"}}}
        timer = routes.timer.flow("timer", [count, collect, tell], processes=deliver, transaction="Store")
        documents = {"timer": [*routes.timer.needs(), timer]}
        for name, route in routes.by_name.items():
            source, target = route.source, route.target
            needs = [*source.needs(), *(target.needs() if target else self.broker.documents())]
            steps = [call(backend_port), target.step() if target else FORWARD]
            distinct = {(each["kind"], each["metadata"]["name"]): each for each in needs}
            documents[name] = [*distinct.values(), brief_policy(), source.flow(name, steps, **SETTINGS)]
        for index, name in enumerate(OTHER_WORKERS):
            worker = Weir(folder / f"worker-{name}-{index}", documents[name])
            stack.callback(worker.kill)
            self.others.setdefault(name, []).append(worker.start())
        for workers in self.others.values():
            for worker in workers:
                worker.wait_ready()

    def plan(self, count: int) -> list[tuple[str, Callable[[], None]]]:
        """Every kind of fault once, as far as `count` allows, and the rest by weight."""
        if not (self.routes and self.hazards):
            return [("kill_worker", self.kill_worker)] * count
        weights: dict[Callable[[], None], float] = {
            self.kill_worker: 20,
            self.cut_connections: 12,
            self.kill_broker: 4,
            self.silence_connections: 3,
            self.back_end_fails: 6,
            self.back_end_is_down: 6,
            self.back_end_is_slow: 6,
            self.dead_letter_queue_is_full: 4,
            **self.hazards.faults(),
        }
        kinds: list[tuple[str, Callable[[], None], float]] = [
            (it.__name__, it, n) for it, n in weights.items()
        ]
        kinds += [(f"kill_{name}_worker", partial(self.kill_other_worker, name), 4) for name in self.others]
        for name, site in self.routes.sites.items():
            # Kafka takes long to start.
            kinds.append(
                (f"kill_{name}", partial(self.kill_server, name, site), 0.5 if name == "kafka" else 2)
            )
            kinds.append((f"cut_off_{name}", partial(self.cut_off, name, site), 2))
        chosen = [*kinds, *self.random.choices(kinds, [weight for *_, weight in kinds], k=count)][:count]
        self.random.shuffle(chosen)
        return [(name, fault) for name, fault, _ in chosen]

    @contextlib.contextmanager
    def striking(self, name: str) -> Iterator[None]:
        began = time.time()
        yield
        if name in ("timer", "postgres"):
            self.ticks.struck(began)

    def kill_other_worker(self, name: str) -> None:
        with self.striking(name):
            self.random.choice(self.others[name]).start()

    def kill_server(self, name: str, site: Site) -> None:
        with self.striking(name):
            site.server.kill()
            # The processes that serve each connection may outlive the one that listens.
            for proxy in site.proxies:
                proxy.cut()
            site.server.start()

    def cut_off(self, name: str, site: Site) -> None:
        with self.striking(name):
            for proxy in site.proxies:
                proxy.refusing = True
                proxy.cut()
            self.linger()
            for proxy in site.proxies:
                proxy.refusing = False

    def linger(self) -> None:
        time.sleep(self.random.uniform(0.2, 1))

    def kill_worker(self) -> None:
        self.random.choice(self.workers).start()

    def cut_connections(self) -> None:
        self.random.choice(self.proxies).cut()

    def silence_connections(self) -> None:
        self.random.choice(self.proxies).silence()

    def kill_broker(self) -> None:
        self.broker.kill()
        self.broker.start()

    def back_end_fails(self, status: int = 500) -> None:
        self.ledger.forced_status.value = status
        self.linger()
        self.ledger.forced_status.value = 0

    def back_end_is_down(self) -> None:
        self.back_end_fails(503)

    def back_end_is_slow(self) -> None:
        self.ledger.delay.value = self.random.uniform(0.1, 1)
        self.linger()
        self.ledger.delay.value = 0

    def dead_letter_queue_is_full(self) -> None:
        full = {"pattern": f"^{DEAD}$", "definition": {"max-length": 0, "overflow": "reject-publish"}}
        self.ledger.dead_letters_unread.value = True
        self.broker.api("policies/%2F/full", "PUT", full)
        time.sleep(1)
        self.linger()
        self.broker.api("policies/%2F/full", "DELETE")
        self.ledger.dead_letters_unread.value = False
