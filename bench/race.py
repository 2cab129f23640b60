"""Runs the peers of one case in turns, so that whatever else the machine does falls on all alike."""

import signal
import statistics
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, field

from .cases import SIZES, Case
from .lane import Lane
from .peers import CAMELS, Command
from .servers import Servers

MOST_BYTES = 512 << 20


@dataclass(frozen=True)
class Effort:
    rounds: int
    seconds: float
    """How long a round should take."""
    warm_up: float
    """The most seconds that a peer gets to warm up."""


@dataclass
class Result:
    start: float
    """Seconds from starting the process to the arrival of its first message."""
    rates: list[float] = field(default_factory=list)
    cpus: list[float] = field(default_factory=list)
    """Microseconds for each message."""
    memory: float = 0
    p50: float = 0
    p99: float = 0
    """Milliseconds, at `paced` messages a second."""
    paced: float = 0

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)

    @property
    def cpu(self) -> float:
        return statistics.median(self.cpus)


class Runner:
    """One peer, running on its lane."""

    def __init__(self, lane: Lane, command: list[object], effort: Effort) -> None:
        self.lane, self.effort = lane, effort
        self.listens = lane.case.scenario.listens
        self.count = lane.case.least
        lane.start_checker()
        if not self.listens:
            lane.send(1)
        self.process = lane.start("peer", command)
        if self.listens:
            lane.send(1)
        self.result = Result(start=min(lane.collect().times) - self.process.started)

    def messages(self, rate: float) -> int:
        """How many fill a round at this rate."""
        most = MOST_BYTES // SIZES[self.lane.case.size]
        return min(max(int(rate * self.effort.seconds), self.lane.case.least), most)

    def round(self) -> tuple[float, float]:
        """Messages a second, and CPU microseconds for each. A backlog is queued while the peer is stopped."""
        if not self.listens:
            self.process.signal(signal.SIGSTOP)
            self.lane.send(self.count)
        start, cpu = time.monotonic(), self.process.cpu()
        if self.listens:
            self.lane.send(self.count)
        else:
            self.process.signal(signal.SIGCONT)
        rate = self.count / (max(self.lane.collect().times) - start)
        cpu = (self.process.cpu() - cpu) * 1e6 / self.count
        self.count = self.messages(rate)
        return rate, cpu

    def warm_up(self, compiles: bool) -> None:
        """Finds the size of a round. With a JIT, goes on until three rounds in a row bring no gain."""
        deadline = time.monotonic() + self.effort.warm_up
        best, idle = self.round()[1], 0
        while idle < (3 if compiles else 1) and time.monotonic() < deadline:
            cpu = self.round()[1]
            idle = 0 if cpu < best * 0.95 else idle + 1
            best = min(best, cpu)

    def measure(self) -> None:
        rate, cpu = self.round()
        self.result.rates.append(rate)
        self.result.cpus.append(cpu)

    def pace(self, rate: float) -> None:
        self.lane.send(self.messages(rate), rate)
        cuts = statistics.quantiles(self.lane.collect().latencies, n=100, method="inclusive")
        self.result.paced, self.result.p50, self.result.p99 = rate, cuts[49] * 1000, cuts[98] * 1000
        self.result.memory = self.process.memory()


def race(servers: Servers, case: Case, peers: dict[str, Command], effort: Effort) -> dict[str, Result]:
    runners: dict[str, Runner] = {}
    with ExitStack() as lanes:
        for name, command in peers.items():
            print(f"{case}: {name}", file=sys.stderr)
            if servers.is_first_meeting(name, case):
                lane = lanes.enter_context(Lane(servers, case))
                Runner(lane, command(lane), effort).process.kill()
            lane = lanes.enter_context(Lane(servers, case))
            runners[name] = Runner(lane, command(lane), effort)
            runners[name].warm_up(compiles=name in CAMELS)
        turns = list(runners.values())
        for _ in range(effort.rounds):
            for runner in turns:
                runner.measure()
            turns.append(turns.pop(0))
        results = {name: runner.result for name, runner in runners.items()}
        camel = [results[name].rate for name in CAMELS if name in results]
        top = max(camel) if camel else min(result.rate for result in results.values())
        for runner in turns:
            runner.pace(top / 2)
    return results
