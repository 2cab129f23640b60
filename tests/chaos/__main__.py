"""Sends numbered messages through several workers while faults strike, and accounts for every one."""

import argparse
import json
import multiprocessing
import os
import shutil
import socket
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from support import RabbitMQ

from .effects import EffectFindings
from .hazards import BROKER_CONFIG, QUEUES
from .ledger import Ledger, check
from .routes import Routes
from .stage import Stage
from .ticks import TickFindings, Ticks
from .traffic import DEAD, ORDERED, OUT, SOURCE, collect, produce, serve


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/chaos/run", description=__doc__)
    parser.add_argument("--messages", type=int, default=1_000_000, help="default: %(default)s")
    parser.add_argument("--faults", type=int, default=200, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=1, help="picks the faults and the failing messages")
    parser.add_argument("--queue-type", choices=["quorum", "classic"], default="quorum")
    parser.add_argument(
        "--patience", type=float, default=120, help="seconds without progress that end the run"
    )
    parser.add_argument(
        "--relay", choices=["hasty", "careful"], help="test the checker: run a relay, not Weir"
    )
    return parser.parse_args()


def await_progress(ledger: Ledger, goal: int, patience: float) -> None:
    """Waits until `goal` messages are accounted for, or none has been for `patience` seconds."""
    seen, since = -1, 0.0
    while (accounted := ledger.accounted.value) < goal:
        if accounted != seen:
            seen, since = accounted, time.monotonic()
        elif time.monotonic() - since > patience:
            return
        time.sleep(0.02)


def await_ticks(ticks: Ticks, patience: float) -> TickFindings:
    """Waits until every tick up to now has run and is in a batch, or for `patience` seconds."""
    now = time.time()
    while time.time() < now + patience:
        found = ticks.check(until=now)
        if not (found.ticks_lost or found.ticks_in_no_batch):
            break
        time.sleep(0.2)
    return ticks.check(until=now)


def fork(stack: ExitStack, work: Callable[[], None]) -> None:
    """Runs `work` in a process that ends with the stack, or with this process if that is killed."""
    parent = os.getpid()

    def child() -> None:
        threading.Thread(target=work, daemon=True).start()
        while os.getppid() == parent:
            time.sleep(1)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    stack.callback(process.kill)


def conduct(
    run: argparse.Namespace, ledger: Ledger, folder: Path
) -> tuple[Counter[str], list[TickFindings | EffectFindings]]:
    struck: Counter[str] = Counter()
    with ExitStack() as stack:
        broker = stack.enter_context(RabbitMQ(config=BROKER_CONFIG))
        for queue in (SOURCE, ORDERED, OUT, DEAD, *QUEUES):
            # The collector's queues must not drop what it is offered again after each kill of the broker.
            unlimited = (
                {"x-delivery-limit": -1} if queue in (OUT, DEAD) and run.queue_type == "quorum" else {}
            )
            broker.declare(queue, {"x-queue-type": run.queue_type, **unlimited})
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        fork(stack, partial(produce, broker, ledger))
        fork(stack, partial(collect, broker, ledger))
        fork(stack, partial(serve, listener, ledger))
        routes = None if run.relay else Routes(stack, folder)
        if routes:
            fork(stack, partial(routes.produce, ledger))
            fork(stack, partial(routes.collect, ledger))
        stage = Stage(broker, routes, ledger, run.seed)
        stage.start_workers(stack, folder, listener.getsockname()[1], run.relay)

        # Each fault has its own share of the messages, and strikes while they are on their way.
        share = run.messages // max(run.faults, 1)
        for index, (name, fault) in enumerate(stage.plan(run.faults)):
            await_progress(ledger, (index - 1) * share, patience=2)
            ledger.allowed.value = (index + 1) * share
            goal = ledger.accounted.value + int(stage.random.uniform(0.1, 0.5) * share)
            await_progress(ledger, goal, patience=min(run.patience, 45))
            print(f"{ledger.accounted.value:>9} accounted for: {name}", file=sys.stderr)
            if stage.hazards:
                stage.hazards.feed()
            fault()
            struck[name] += 1
        ledger.allowed.value = run.messages
        await_progress(ledger, run.messages, run.patience)
        if not stage.hazards:
            return struck, []
        return struck, [stage.hazards.finish(run.patience), await_ticks(stage.ticks, run.patience)]


def main() -> int:
    run = options()
    ledger = Ledger(run.messages, run.seed, all_healthy=bool(run.relay), only_queues=bool(run.relay))
    folder = Path(tempfile.mkdtemp(prefix="weir-chaos-"))
    os.environ.setdefault("WEIR_TEST_RUN", str(folder))
    began = time.monotonic()
    struck, others = conduct(run, ledger, folder)
    seconds = round(time.monotonic() - began)
    findings = [check(ledger), *others]

    report = {"seed": run.seed, "seconds": seconds, "sent": ledger.confirmed.value}
    report["sources"] = Counter(ledger.route_of(number) or "amqp" for number in range(ledger.confirmed.value))
    report["faults"] = dict(sorted(struck.items()))
    report["sent_again_by_the_producer"] = ledger.resent.value
    for name, value in [pair for found in findings for pair in vars(found).items()]:
        report[name] = len(value) if isinstance(value, list) else value
        if isinstance(value, list) and value:
            print(f"{name}: {value[:20]}", file=sys.stderr)
    print(json.dumps(report, indent=2))
    if all(found.sound for found in findings):
        shutil.rmtree(folder)
        return 0
    print(f"The workers' logs are in {folder}", file=sys.stderr)
    return 1


sys.exit(main())
