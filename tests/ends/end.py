"""What a test can do with one end of a flow, from outside Weir."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from support import Document, Proxy, Request, flow


@dataclass
class Aside:
    """An exhausted item, and what is noted with it."""

    content: bytes
    attempts: int
    step: str
    error: str


class End:
    """A queue, folder, mailbox, topic, store, service or timer of one test's own. An item is its content."""

    # Where Weir is told to connect.
    port: int
    # Its items may be any bytes, and not only text.
    carries_bytes = True

    def needs(self) -> Sequence[Document]:
        """The Secrets and brokers that its source or step names."""
        return []

    def settings(self) -> Document:
        """The fields that a flow needs besides its source or step."""
        return {}

    @contextlib.contextmanager
    def proxied(self) -> Iterator[Proxy]:
        """Flows that are made meanwhile reach the server through the proxy."""
        with Proxy(self.port) as proxy:
            self.port = proxy.port
            yield proxy

    def pinged_as(self, flow: str) -> list[str]:
        """The arguments of `weir ping`."""
        return [flow]

    # As a source.

    def source(self) -> Document:
        raise NotImplementedError

    def flow(self, name: str, steps: list[Document], **spec: object) -> Document:
        """A flow from here, whose steps have an item's content as the body."""
        return flow(name, self.source(), steps, **self.settings(), **spec)

    def put(self, *contents: bytes) -> None:
        raise NotImplementedError

    def content(self, request: Request) -> bytes | None:
        """The item that a call of the back end is about. None if the test did not put it there."""
        return request.body

    def finished(self) -> list[bytes]:
        """The items that the source counts as done."""
        raise NotImplementedError

    def keeps_a_retry(self) -> bool:
        """It has the count of a failed item, where that does not follow from a later item being finished."""
        return True

    def set_aside(self) -> list[Aside]:
        raise NotImplementedError

    def body_for(self, content: bytes) -> bytes:
        """The body of a message that the flow takes for this item."""
        return content

    def is_shown(self, content: bytes, body: str) -> bool:
        """Whether a body that a command shows is this item's."""
        return body.encode() == content

    # As a target.

    def step(self) -> Document:
        raise NotImplementedError

    def steps(self) -> list[Document]:
        """They deliver the body as an item."""
        return [self.step()]

    def take(self) -> list[bytes]:
        """What has arrived since the last call."""
        raise NotImplementedError
