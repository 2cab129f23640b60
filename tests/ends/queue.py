"""A queue on any broker."""

import contextlib

from support import Document, Refused, message
from support.rig import Rig

from .end import Aside, End

QUIET = 0.1


class Queue(End):
    """A broker does not show what it has let go, so a flow from here ends by sending to the rig's `out`."""

    def __init__(self, rig: Rig) -> None:
        self.rig, self.broker = rig, rig.broker
        self.port = self.own_port = getattr(rig.broker, "port", 0)
        self._finished: list[bytes] = []
        self._set_aside: list[Aside] = []

    def needs(self) -> list[Document]:
        detour = {} if self.port == self.own_port else {"url": f"amqp://127.0.0.1:{self.port}"}
        return self.broker.documents("main", **detour)

    def pinged_as(self, flow: str) -> list[str]:
        return ["main"]

    def source(self) -> Document:
        return {"amqp": {"broker": "main", "queue": self.rig.source, "prefetch": 0}}

    def flow(self, name: str, steps: list[Document], **spec: object) -> Document:
        return super().flow(name, [*steps, self.rig.forward], **spec)

    def put(self, *contents: bytes) -> None:
        self.rig.send(*map(message, contents))

    def finished(self) -> list[bytes]:
        self._finished += self.take()
        return self._finished

    def set_aside(self) -> list[Aside]:
        # The queue may be made only with its first message.
        with contextlib.suppress(Refused):
            for dead in self.broker.drain(self.rig.dead, QUIET):
                notes = (dead.properties[f"weir_{name}"] for name in ("attempts", "step", "error"))
                self._set_aside.append(Aside(bytes(dead.body), *notes))
        return self._set_aside

    def step(self) -> Document:
        return self.rig.forward

    def take(self) -> list[bytes]:
        return [bytes(each.body) for each in self.broker.drain(self.rig.out, QUIET)]
