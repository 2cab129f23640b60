"""Where Weir's CPU goes in each case, by `perf`. Inlined code counts for the function that it is in."""

import re
import signal
import subprocess
from collections import Counter

from .cases import Case
from .lane import Lane
from .peers import weir
from .race import Effort, Runner
from .report import figure, table
from .servers import Servers

# The first that matches "[k] symbol" or "[.] symbol".
PARTS = {
    "Kernel": r"\[k\]",
    "Copying": r"mem(move|cpy|set)",
    "Allocator": r"\b_?mi_|^\S+ (malloc|free|realloc|calloc)$|__rust_(de|re)?alloc",
    "Script": r"\b_*(js|JS|json|dtoa)_|rquickjs|_property|_shape|string_buffer|free_object|strto|mpn_",
    "JSON, XML": r"serde_json|uppsala|program::data",
    "Weir": r"weir_|TrackedFuture",
    "Protocols": r"fe2o3|serde_amqp|hyper|http::|httparse|rustls|aws_lc|rd_|rdkafka|russh|imap",
    "Tokio": r"tokio|mio::",
    "Other": r"",
}


def shares(lane: Lane, effort: Effort) -> list[str]:
    runner = Runner(lane, weir(lane), effort)
    runner.warm_up(compiles=False)
    samples = lane.folder / "samples"
    with subprocess.Popen(["perf", "record", "-q", "-o", samples, "-p", str(runner.process.pid)]) as perf:
        try:
            for _ in range(effort.rounds):
                runner.measure()
        finally:
            perf.send_signal(signal.SIGINT)
    report: list[str] = [
        "perf",
        "report",
        "-q",
        "-i",
        str(samples),
        "--sort=symbol",
        "--fields=sample,symbol",
    ]
    counts: Counter[str] = Counter()
    for count, symbol in re.findall(r"^ *(\d+) +(.*?) *$", subprocess.check_output(report, text=True), re.M):
        counts[next(part for part, pattern in PARTS.items() if re.search(pattern, symbol))] += int(count)
    return [figure(runner.result.cpu), *(f"{counts[part] / counts.total():.0%}" for part in PARTS)]


def profile(servers: Servers, cases: list[Case], effort: Effort) -> str:
    rows = []
    for case in cases:
        with Lane(servers, case) as lane:
            rows.append([str(case), *shares(lane, effort)])
    return table(["Profile", "CPU µs each", *PARTS], rows)
