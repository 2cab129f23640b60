"""A flow from any source to a back end that knows each call's item."""

import threading

from support import Weir, eventually, policy
from support.rig import backoff

FLOW = "orders"


def items(count):
    return [b"order %02d" % number for number in range(count)]


class Trial:
    def __init__(self, source, backend, weir):
        self.source, self.backend, self.weir = source, backend, weir
        self.calls = []
        self.opened = threading.Event()
        self.opened.set()
        self.status = lambda item: 200
        backend.answer(self._answer)

    def _answer(self, request):
        item = self.source.content(request)
        if item is None:
            return 200
        self.calls.append((item, request))
        return self.status(item) if self.opened.wait(120) else 500

    def documents(self, retries=None, **spec):
        headers = {"Attempt": "${ attempt }", "Id": "${ header.JMSMessageID }"}
        call = {"name": "erp", "http": {"url": self.backend.url, "headers": headers}}
        return [
            self.source.needs(),
            policy("brief", **{"maxRetries": 2, "backoff": backoff("200ms"), **(retries or {})}),
            self.source.flow(FLOW, [call], retryPolicy="brief", **spec),
        ]

    def start(self, ready=True, **settings) -> Weir:
        """Each has a disk of its own, as a new pod has."""
        return self.weir(self.documents(**settings), ready=ready)

    def called(self):
        return [item for item, _ in list(self.calls)]

    def attempts(self, item):
        return [request for each, request in list(self.calls) if each == item]

    def wait_calls(self, count):
        eventually(lambda: len(self.calls) >= count, what=f"{count} calls")

    def wait_finished(self, *wanted):
        def finished():
            assert set(self.source.finished()) == set(wanted)
            return True

        eventually(finished, what="the items to be finished")
