"""A timer that calls a back end. It has no top rate, so its row gives only the costs."""

import time
from contextlib import ExitStack

from support import eventually, flow

from .cases import MARK, Case
from .lane import Lane
from .peers import camel, weir_run
from .report import figure, table
from .servers import Servers

INTERVAL_MS = 100


def timer(servers: Servers, scale: float) -> str:
    with ExitStack() as stack:
        ours, theirs = lanes = [stack.enter_context(Lane(servers, Case("timer"))) for _ in range(2)]
        steps = [{"setBody": {"text": MARK}}, {"http": {"url": ours.backend_url}}]
        ticking = flow("bench", {"timer": {"interval": f"{INTERVAL_MS}ms"}}, steps)
        endpoint = f"timer:bench?period={INTERVAL_MS}&fixedRate=true&delay=0"
        commands = [weir_run(ours, [ticking]), camel(theirs, True, 1, endpoint=endpoint, body=MARK)]
        peers = []
        for lane, command in zip(lanes, commands, strict=True):
            lane.start_checker()
            peers.append(lane.start("peer", command))
            eventually(lane.arrived, what="the first tick")
        time.sleep(10 * scale)
        before = [(lane.arrived(), peer.cpu()) for lane, peer in zip(lanes, peers, strict=True)]
        time.sleep(20 * scale)
        costs = [
            ((peer.cpu() - cpu) * 1e6 / (lane.arrived() - ticks), peer.memory())
            for lane, peer, (ticks, cpu) in zip(lanes, peers, before, strict=True)
        ]
    rows = [
        (what, figure(weir), figure(other), figure(weir / other))
        for what, weir, other in zip(("CPU µs for each tick", "Peak MiB"), *costs, strict=True)
    ]
    return table([f"A timer to HTTP, every {INTERVAL_MS} ms", "Weir", "Camel", "Weir ÷ Camel"], rows)
