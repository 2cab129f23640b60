"""A flow from a timer, and the check of its calls."""

import time
from datetime import datetime
from itertools import pairwise

from support import eventually, flow
from support.rig import CLOCK_SLACK


def ticking(backend, timer, **spec):
    headers = {"Tick": "${ header.TickTime }", "Id": "${ header.JMSMessageID }", "Attempt": "${ attempt }"}
    return flow("clock", {"timer": timer}, [{"http": {"url": backend.url, "headers": headers}}], **spec)


def tick(request):
    return datetime.fromisoformat(request.headers["Tick"]).timestamp()


def assert_each_once(backend, interval):
    """Up to now. The last few may still be on their way, and in any order."""
    now = time.time()

    def no_gap():
        ticks = sorted(set(map(tick, backend.requests)))
        return ticks[-1] > now and all(round(late - early, 3) == interval for early, late in pairwise(ticks))

    eventually(no_gap)
    requests = list(backend.requests)
    assert len(set(map(tick, requests))) == len(requests)
    assert all(request.time >= tick(request) - CLOCK_SLACK for request in requests)
