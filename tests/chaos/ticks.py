"""The record of a chaos run's timer, and its checker."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from ends.timer import INTERVAL_MS, milliseconds
from support import Request

from .ledger import CLOCK_SLACK

# A fault can catch a tick between its call and the record of its end, for this many seconds either way.
REACH = 5


@dataclass
class TickFindings:
    """The lists hold the ticks that broke a promise, in milliseconds since 1970."""

    ticks: int = 0
    ticks_repeated_after_a_fault: int = 0
    ticks_lost: list[int] = field(default_factory=list)
    ticks_early: list[int] = field(default_factory=list)
    ticks_repeated_for_no_reason: list[int] = field(default_factory=list)
    ticks_with_no_number_of_their_own: list[int] = field(default_factory=list)
    batches: int = 0
    ticks_in_no_batch: list[int] = field(default_factory=list)
    ticks_in_several_batches: list[int] = field(default_factory=list)

    @property
    def sound(self) -> bool:
        return self.ticks > 0 and not any(value for value in vars(self).values() if isinstance(value, list))


class Ticks:
    def __init__(self) -> None:
        self.requests: list[Request] = []
        # Each has a line for each of its ticks.
        self.batches: list[Request] = []
        # When each fault that struck the timer's workers or database began and ended.
        self.faults: list[tuple[float, float]] = []

    def struck(self, began: float) -> None:
        self.faults.append((began, time.time()))

    def check(self, until: float) -> TickFindings:
        """Of the ticks from the first that ran, up to `until`."""
        calls, numbers = defaultdict(list), defaultdict(set)
        for request in list(self.requests):
            calls[milliseconds(request.text)].append(request.time)
            numbers[milliseconds(request.text)].add(request.headers["Number"])
        holders = Counter(number for own in numbers.values() for number in own)
        batches = {(request.headers["Idempotency-Key"], request.text) for request in list(self.batches)}
        batched = Counter(milliseconds(line) for _, text in batches for line in text.splitlines())
        found = TickFindings(batches=len(batches))
        for tick in range(min(calls, default=int(until * 1000)), int(until * 1000), INTERVAL_MS):
            times = calls[tick]
            found.ticks += 1
            if not times:
                found.ticks_lost.append(tick)
            elif times[0] < tick / 1000 - CLOCK_SLACK:
                found.ticks_early.append(tick)
            if sum(holders[number] for number in numbers[tick]) > 1:
                found.ticks_with_no_number_of_their_own.append(tick)
            if batched[tick] != 1:
                (found.ticks_in_several_batches if batched[tick] else found.ticks_in_no_batch).append(tick)
            for call in times[:-1]:
                if any(began - REACH <= call <= ended + REACH for began, ended in self.faults):
                    found.ticks_repeated_after_a_fault += 1
                else:
                    found.ticks_repeated_for_no_reason.append(tick)
        return found
