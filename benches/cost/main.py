"""Runs Tenon on a real control plane with a simulated cloud, and prints what its nodes cost as Markdown.

docs/benchmarks.md explains the runs and the columns.
"""

import argparse
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import burst
import day
import programs
import report
import schedule
import workloads
from programs import Programs
from report import Row
from tenon import Steering

# Karpenter's figures were measured with this seed, so another would give figures that cannot be compared with them.
SEED = 1

Run = Callable[[Programs, Path], list[Row]]


def runs(day_steps: int) -> dict[str, Run]:
    """Every run by its name, in the order of the tables."""
    web, batch = workloads.web(SEED), workloads.batch()
    named: dict[str, Run] = {"one": partial(burst.scale_up, workloads.one(), Steering.EXTENDER)}
    for name, pending in {"web": web, "batch": batch, "gpu": workloads.gpu()}.items():
        for steering in Steering:
            named[f"{name}-{steering}"] = partial(burst.scale_up, pending, steering)
    for steering in Steering:
        named[f"web10-{steering}"] = partial(burst.scale_up, workloads.web10(SEED), steering, pods_first=True)
    for name, peak in {"web": web, "batch": batch}.items():
        named[f"{name}-consolidation"] = partial(burst.consolidate, peak, workloads.after_peak(peak, SEED))
    for steering in Steering:
        named[f"day-{steering}"] = partial(day.run, schedule.day(SEED)[:day_steps], steering)
    return named


def parse_arguments() -> argparse.Namespace:
    names = list(runs(schedule.STEPS))
    parser = argparse.ArgumentParser(prog="benches/cost/run", description=__doc__)
    parser.add_argument("runs", nargs="*", default=names, metavar="RUN", help=f"{', '.join(names)} (default: all)")
    parser.add_argument("--tenon", type=Path, metavar="PATH", help="measure this program instead of building one")
    parser.add_argument(
        "--day-steps",
        type=int,
        default=schedule.STEPS,
        metavar="N",
        help="end the day after N of its %(default)s steps, for a quick trial",
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.runs if name not in names]:
        parser.error(f"there is no run named {unknown[0]}; choose from {', '.join(names)}")
    if not 1 <= arguments.day_steps <= schedule.STEPS:
        parser.error(f"--day-steps must be from 1 to {schedule.STEPS}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    # Exiting by an exception lets each run end the processes that it started.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    found = programs.find_or_install(arguments.tenon)
    logs = Path(tempfile.mkdtemp(prefix="tenon-cost-"))
    print(f"The logs are in {logs}", file=sys.stderr)

    named = runs(arguments.day_steps)
    results: dict[str, list[Row]] = {}
    try:
        for name in dict.fromkeys(arguments.runs):
            print(f"Running {name}", file=sys.stderr)
            began = time.monotonic()
            (logs / name).mkdir()
            results[name] = named[name](found, logs / name)
            print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    finally:
        # All runs together take most of an hour, so an interruption must not lose those that have finished.
        if results:
            print(report.markdown(results))
    return int(any(row.faults for rows in results.values() for row in rows))


if __name__ == "__main__":
    sys.exit(main())
