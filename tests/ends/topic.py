"""A Kafka topic."""

import contextlib
from collections.abc import Iterator
from typing import Any

from support import Document, Proxy
from support.kafka import Kafka, Tail

from .end import Aside, End


class Topic(End):
    """The flow's consumer group has the topic's name."""

    def __init__(self, kafka: Kafka, name: str, partitions: int = 1) -> None:
        self.kafka, self.name, self.port = kafka, name, kafka.port
        self.retry, self.dead = f"{name}.{name}.retry", f"DLQ.{name}"
        kafka.declare(name, partitions)
        self._arrivals, self._dead = Tail(kafka, name), Tail(kafka, self.dead)
        self._set_aside: list[Aside] = []

    def close(self) -> None:
        self._arrivals.close()
        self._dead.close()

    @contextlib.contextmanager
    def proxied(self) -> Iterator[Proxy]:
        with self.kafka.proxy() as proxy:
            self.port = proxy.port
            yield proxy

    def address(self) -> Document:
        return {"cluster": {"url": f"kafka://{self.kafka.host}:{self.port}"}, "topic": self.name}

    def source(self) -> Document:
        return {"kafka": {**self.address(), "group": self.name}}

    def put(self, *contents: bytes) -> None:
        self.kafka.send(self.name, [{"value": content} for content in contents])

    def finished(self) -> list[bytes]:
        """The records before the committed offset, but for those with a copy that waits or is dead."""
        committed = self.kafka.committed(self.name)

        def is_behind(record: Any) -> bool:
            return bool(record.offset < committed.get((record.topic, record.partition), 0))

        waiting = [record.value for record in self.kafka.records(self.retry) if not is_behind(record)]
        elsewhere = waiting + [each.content for each in self.set_aside()]
        passed = [record.value for record in self.kafka.records(self.name) if is_behind(record)]
        return [content for content in passed if content not in elsewhere]

    def set_aside(self) -> list[Aside]:
        for record in self._dead.read():
            notes = {name: value.decode() for name, value in record.headers}
            attempts = int(notes["weir_attempts"])
            self._set_aside.append(Aside(record.value, attempts, notes["weir_step"], notes["weir_error"]))
        return self._set_aside

    def step(self) -> Document:
        return {"kafka": self.address()}

    def take(self) -> list[bytes]:
        return [record.value for record in self._arrivals.read()]
