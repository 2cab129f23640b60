"""Writes link/hot-functions.txt: the functions that flows run, found with callgrind."""

import functools
import re
import signal
import subprocess
from collections import defaultdict
from collections.abc import Iterator

from support import BIN, LOOPBACK, ROOT, eventually, free_port

from .cases import Case
from .lane import Lane
from .peers import Command, weir, weir_worker
from .servers import Servers

# Each adds what the earlier ones did not run, so the commonest flow touches only the first stretch.
FLOWS = [
    *((Case("queue"), program) for program in (weir_worker, weir)),
    *(
        (Case(name), weir)
        for name in ("http", "mapping", "http-in", "tls", "failing", "ordered", "split", "soap", "script")
    ),
    (Case("queue", "artemis"), weir),
    *((Case(name), weir) for name in ("sftp", "ftp", "mail", "kafka")),
]
CALLGRIND = ["valgrind", "--tool=callgrind", "--demangle=no", "--compress-strings=no", "--separate-recs=1"]


@functools.cache
def aliases(executable: str) -> dict[str, list[str]]:
    """Equal functions are merged. The linker may know one by another of its names than callgrind does."""
    at = defaultdict(list)
    for address, name in re.findall(
        r"^(\w+) [tTW] (\S+)$", subprocess.check_output(["nm", executable], text=True), re.M
    ):
        at[address].append(name)
    return {name: names for names in at.values() for name in names}


def run_by(lane: Lane, program: Command) -> Iterator[str]:
    calls, port = lane.folder / "calls", free_port()
    command = [*CALLGRIND, f"--callgrind-out-file={calls}", *program(lane), f"--listen=127.0.0.1:{port}"]
    lane.start_checker()
    process = lane.start("peer", command)
    eventually(lambda: '"ready":true' in LOOPBACK.http(port, "/status"), 120, "the flow to be ready")
    lane.send(lane.case.least)
    lane.collect()
    LOOPBACK.http(port, "/metrics")
    process.signal(signal.SIGTERM)
    eventually(process.succeeded, 120, "the flow to stop")
    executable = ""
    for kind, name in re.findall(r"^(ob|fn)=(.*)", calls.read_text(), re.M):
        if kind == "ob":
            executable = name
        elif executable.startswith(str(BIN)):
            yield from aliases(executable).get(name, [])


def main() -> None:
    names: dict[str, None] = {}
    with Servers() as servers:
        for case, program in FLOWS:
            with Lane(servers, case) as lane:
                names |= dict.fromkeys(sorted(run_by(lane, program)))
            print(f"{case}: {len(names)} so far")
    (ROOT / "link/hot-functions.txt").write_text("".join(f"{name}\n" for name in names))


if __name__ == "__main__":
    main()
