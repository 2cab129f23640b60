"""A timer, with its ticks in PostgreSQL."""

import threading
from datetime import datetime

from support import Document, PostgreSQL, Request, secret

from .end import Aside, End

INTERVAL_MS = 200


def milliseconds(time: str) -> int:
    return round(datetime.fromisoformat(time).timestamp() * 1000)


class Timer(End):
    """A tick has no content. What is put stands for the next tick that is seen, and those after it."""

    def __init__(self, postgres: PostgreSQL) -> None:
        self.postgres, self.port, self.uri = postgres, postgres.port, postgres.new_database()
        self._unassigned: list[bytes] = []
        self._contents: dict[int, bytes] = {}
        self._seen: set[int] = set()
        self._lock = threading.Lock()

    def needs(self) -> list[Document]:
        return [secret("ticks", uri=self.uri.replace(f":{self.postgres.port}/", f":{self.port}/"))]

    def source(self) -> Document:
        return {"timer": {"interval": f"{INTERVAL_MS}ms"}}

    def flow(self, name: str, steps: list[Document], **spec: object) -> Document:
        stamp = {"setBody": {"text": "${ header.TickTime }"}}
        return super().flow(name, [stamp, *steps], store={"secretName": "ticks"}, **spec)

    def put(self, *contents: bytes) -> None:
        with self._lock:
            self._unassigned += contents

    def content(self, request: Request) -> bytes | None:
        tick = milliseconds(request.text)
        with self._lock:
            if tick > max([*self._seen, *self._contents], default=0):
                self._contents |= {tick + n * INTERVAL_MS: each for n, each in enumerate(self._unassigned)}
                self._unassigned = []
            self._seen.add(tick)
            return self._contents.get(tick)

    def is_shown(self, content: bytes, body: str) -> bool:
        return body == ""

    def entries(self, condition: str = "true") -> dict[int, list[str]]:
        """By tick: its attempts, step and error."""
        query = f"select id, attempts, step, error from weir_entries where {condition}"
        rows = [line.split("|", 3) for line in self.postgres.sql(query, self.uri).splitlines()]
        return {milliseconds(id.partition("@")[2]): rest for id, *rest in rows}

    def finished(self) -> list[bytes]:
        gone = set(self._seen) - self.entries().keys()
        return [content for tick, content in list(self._contents.items()) if tick in gone]

    def set_aside(self) -> list[Aside]:
        entries = self.entries("set_aside is not null").items()
        return [
            Aside(self._contents[tick], int(count), step, error) for tick, (count, step, error) in entries
        ]
