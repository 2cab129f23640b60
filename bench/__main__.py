"""Runs Weir, Camel and a C relay side by side, and prints the figures as Markdown.

With no selection it runs the headline cases. Naming any scenario, broker, size or tuning runs every
combination of those named; `all` names them all.
"""

import argparse
import itertools
import signal
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

from support import ROOT

from .cases import BROKERS, HEADLINE, SCENARIOS, SIZES, SOURCES, TUNINGS, Case
from .dead_letters import dead_letters
from .footprint import footprint
from .message_log import message_log
from .on_cluster import on_cluster
from .peers import peers
from .profile import profile
from .race import Effort, race
from .report import Results, chart, machine, markdown
from .servers import Servers
from .timer import timer

AXES: dict[str, tuple[Iterable[str], list[str]]] = {
    "scenario": ([name for name in SCENARIOS if name != "timer"], ["queue"]),
    "broker": (BROKERS, ["rabbitmq"]),
    "size": (SIZES, ["1KiB"]),
    "tuning": (TUNINGS, ["tuned"]),
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    add = parser.add_argument
    add(
        "--suite",
        nargs="+",
        choices=["race", "sources", "timer", "profile", "footprint", "dead-letters", "log", "cluster"],
        default=["race"],
    )
    for axis, (choices, default) in AXES.items():
        add(f"--{axis}", nargs="+", choices=[*choices, "all"], help=f"default: {default[0]}")
    add(
        "--peer",
        nargs="+",
        default=[""],
        help="only peers whose names hold one of these: weir, camel, native, ...",
    )
    add("--rounds", type=int, default=3, help="measured rounds for each peer (%(default)s)")
    add("--seconds", type=float, default=1.5, help="the length of a round (%(default)s)")
    add("--warm-up", type=float, default=25, help="the most seconds that a peer warms up for (%(default)s)")
    add("--camel-consumers", type=int, default=64, help="a tuned Camel's threads (%(default)s)")
    add("--scale", type=float, default=1, help="multiplies the counts of the other suites")
    add("--output", type=Path, default=ROOT / "target/bench", help="where results.md and chart.svg go")
    return parser.parse_args()


def select(options: argparse.Namespace) -> list[Case]:
    named = [getattr(options, axis) for axis in AXES]
    if not any(named):
        return HEADLINE
    axes = [
        choices if "all" in (values or []) else values or default
        for values, (choices, default) in zip(named, AXES.values(), strict=True)
    ]
    cases = itertools.starmap(Case, itertools.product(*axes))
    return [case for case in cases if case.broker in (case.scenario.brokers or BROKERS[:1])]


def run_races(options: argparse.Namespace, cases: list[Case], effort: Effort) -> tuple[Results, list[Case]]:
    """The results, and the cases that failed: one failure does not throw a long run away."""
    results: Results = {}
    failed = []
    with Servers() as servers:
        for case in cases:
            everyone = peers(case, options.camel_consumers)
            chosen = {
                name: it for name, it in everyone.items() if any(p in name.lower() for p in options.peer)
            }
            try:
                if chosen:
                    results[case] = race(servers, case, chosen, effort)
            except Exception:
                traceback.print_exc()
                failed.append(case)
    return results, failed


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = parse()
    options.output.mkdir(parents=True, exist_ok=True)
    effort = Effort(options.rounds, options.seconds, options.warm_up)
    failed: list[Case] = []
    with (options.output / "results.md").open("w") as file:

        def publish(text: str) -> None:
            for stream in (sys.stdout, file):
                print(text, file=stream, flush=True)

        publish(f"{machine()}\n")
        races = {"race": select(options), "sources": SOURCES}
        if cases := [case for suite in options.suite for case in races.get(suite, [])]:
            results, failed = run_races(options, cases, effort)
            publish(markdown(results) + "".join(f"\nFailed: {case}\n" for case in failed))
            (options.output / "chart.svg").write_text(chart(results))
        if "profile" in options.suite:
            with Servers() as servers:
                publish(profile(servers, select(options), effort))
        for suite, measure in {"timer": timer, "footprint": footprint, "dead-letters": dead_letters}.items():
            if suite in options.suite:
                with Servers() as servers:
                    publish(measure(servers, options.scale))
        if "log" in options.suite:
            publish(message_log(options.scale))
        if "cluster" in options.suite:
            publish(on_cluster(options.scale))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
