"""What a scripted broker's queues do with messages. No I/O."""

import itertools
import secrets
import time
import uuid
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from proton import Condition, int32, symbol, timestamp, uint, ulong

from ..sections import ANNOTATIONS, HEADER, PROPERTIES, content, join, section, split
from .dialects import Dialect

Outcome = Literal["accepted", "released", "rejected", "modified", "undeliverable", "lost", "expired"]
_numbers = itertools.count()


def new_token() -> uuid.UUID:
    """A lock token whose bytes are text, since Proton takes no other delivery tag."""
    return uuid.UUID(bytes=secrets.token_urlsafe(12).encode())


@dataclass(eq=False)
class Entry:
    raw: bytes
    # Delivered byte for byte, since it may not parse.
    verbatim: bool = False
    number: int = field(default_factory=lambda: next(_numbers))
    count: int = 0
    delivered: bool = False
    due: float = 0
    locked_until: float = 0
    # The `info` of the error that it was rejected with.
    rejection: object = None
    withheld_from: set[object] = field(default_factory=set)


@dataclass
class Queue:
    dialect: Dialect
    exclusive: bool = False
    # Stores whatever it is sent, without looking at it.
    verbatim: bool = False
    # Overrides the dialect's.
    delivery_limit: int | None = None
    # How a send is answered. Only `accepted` stores it.
    answer: Literal["accepted", "released", "rejected", "modified", "nothing", "redirect"] = "accepted"
    # What comes with `rejected`.
    error: Condition | None = None
    ready: list[Entry] = field(default_factory=list)
    held: dict[uuid.UUID, Entry] = field(default_factory=dict)
    dead: list[Entry] = field(default_factory=list)
    deferred: list[Entry] = field(default_factory=list)
    seen_ids: set[object] = field(default_factory=set)
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    sends: int = 0
    deliveries: int = 0
    most_held: int = 0
    renewals: int = 0

    def store(self, raw: bytes) -> str | None:
        """Takes a message that a client sent, or says why it is rejected."""
        if self.verbatim:
            self.ready.append(Entry(raw, verbatim=True))
            return None
        dialect, sections = self.dialect, split(raw)
        annotations = content(sections, ANNOTATIONS, {})
        fields = content(sections, PROPERTIES, []) + [None] * 6
        message_id, correlation_id = fields[0], fields[5]
        if 0 < dialect.max_message_size < len(raw):
            return "amqp:link:message-size-exceeded"
        if dialect.plain_messages and (
            annotations or any(isinstance(each, uuid.UUID | ulong) for each in (message_id, correlation_id))
        ):
            return "amqp:not-implemented"
        if dialect.detects_duplicates and message_id is not None:
            if message_id in self.seen_ids:
                return None
            self.seen_ids.add(message_id)
        due = annotations.get(dialect.schedule_annotation)
        self.ready.append(Entry(raw, due=due / 1000 if type(due) is timestamp else 0))
        return None

    def lend(self, consumer: object) -> tuple[uuid.UUID, bytes] | None:
        """The next message for a consumer, with its lock token."""
        now = time.time()
        entry = next((e for e in self.ready if e.due <= now and consumer not in e.withheld_from), None)
        if entry is None:
            return None
        self.ready.remove(entry)
        token = new_token()
        self.held[token] = entry
        self.deliveries += 1
        self.most_held = max(self.most_held, len(self.held))
        if self.dialect.lock_seconds:
            entry.locked_until = now + self.dialect.lock_seconds
        raw = entry.raw if entry.verbatim else self._stamped(entry)
        entry.delivered = True
        return token, raw

    def peek(self, first: int) -> list[bytes]:
        """The messages from this sequence number on: locked, scheduled and deferred ones too."""
        entries = sorted([*self.ready, *self.held.values(), *self.deferred], key=lambda each: each.number)
        return [self._stamped(entry) for entry in entries if entry.number >= first]

    def browse(self, first: int) -> list[tuple[int, bytes]]:
        """The messages that a consumer could take, from this sequence number on."""
        due = [entry for entry in self.ready if entry.number >= first and entry.due <= time.time()]
        return sorted((entry.number, self._stamped(entry)) for entry in due)

    def cancel(self, numbers: list[int]) -> bool:
        """Removes scheduled messages, and says whether they all were that."""
        found = [entry for entry in self.ready if entry.number in numbers and entry.due > time.time()]
        self.ready = [entry for entry in self.ready if entry not in found]
        return len(found) == len(numbers)

    def _stamped(self, entry: Entry) -> bytes:
        sections = split(entry.raw)
        durable, priority, ttl = (content(sections, HEADER, []) + [None] * 3)[:3]
        if self.dialect.fills_in_ttl and ttl is None:
            ttl = uint(0xFFFFFFFF)
        count = uint(entry.count if self.dialect.reports_count else 0)
        sections[HEADER] = section(HEADER, [durable, priority, ttl, not entry.delivered, count])
        if self.dialect.lock_seconds:
            state = 1 if entry in self.deferred else 2 if entry.due > time.time() else 0
            own = {
                symbol("x-opt-message-state"): int32(state),
                symbol("x-opt-enqueued-time"): timestamp(time.time() * 1000),
                symbol("x-opt-sequence-number"): entry.number,
                symbol("x-opt-locked-until"): timestamp(entry.locked_until * 1000),
            }
            sections[ANNOTATIONS] = section(ANNOTATIONS, content(sections, ANNOTATIONS, {}) | own)
        return join(sections)

    def settle(self, token: uuid.UUID, outcome: Outcome, consumer: object = None) -> None:
        """Ends a loan. `lost` is a consumer that went away, and `expired` a lock that ran out."""
        entry = self.held.pop(token, None)
        if entry is None:
            return
        self.outcomes[outcome] += 1
        dialect = self.dialect
        limit = self.delivery_limit or dialect.delivery_limit
        entry.count += outcome != "released" or dialect.counts_released
        if outcome == "accepted":
            return
        if outcome == "undeliverable" and dialect.undeliverable == "defer":
            self.deferred.append(entry)
        elif (outcome == "rejected" and dialect.rejected == "dead-letter") or (
            limit and entry.count >= limit
        ):
            self.dead.append(entry)
        else:
            if outcome == "undeliverable" and dialect.undeliverable == "withhold":
                entry.withheld_from.add(consumer)
            self.ready.append(entry)
            self.ready.sort(key=lambda each: each.number)

    def expire_locks(self) -> None:
        now = time.time()
        for token in [token for token, entry in self.held.items() if 0 < entry.locked_until < now]:
            self.settle(token, "expired")

    def renew(self, tokens: list[uuid.UUID]) -> list[timestamp] | None:
        """The new expiry of each lock, or None if one of them is lost."""
        if not all(token in self.held for token in tokens):
            return None
        until = time.time() + (self.dialect.lock_seconds or 0)
        for token in tokens:
            self.held[token].locked_until = until
        self.renewals += len(tokens)
        return [timestamp(until * 1000)] * len(tokens)
