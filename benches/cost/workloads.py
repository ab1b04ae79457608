"""The pods that the runs ask for.

Karpenter was measured on exactly these. The order of the random draws is therefore part of the benchmark.
"""

import csv
import random
from dataclasses import dataclass, replace
from pathlib import Path

TRACE = Path(__file__).parent / "data" / "alibaba-2023-pods.csv"


@dataclass(frozen=True)
class Workload:
    """A number of identical pods."""

    name: str
    replicas: int
    cpu_milli: int
    memory_mib: int
    gpus: int = 0
    zone_spread: bool = False
    one_per_node: bool = False


# Every node runs one pod of each, which is what makes many small nodes dearer than a few large ones.
DAEMON_SETS = [Workload("cni", 1, 50, 128), Workload("proxy", 1, 100, 128), Workload("logs", 1, 100, 256)]


def one() -> list[Workload]:
    return [Workload("solo", 1, 1000, 2048)]


def web(seed: int) -> list[Workload]:
    return _services(count=60, scale=1, seed=seed)


def web10(seed: int) -> list[Workload]:
    return _services(count=300, scale=2, seed=seed)


def batch() -> list[Workload]:
    """The pods of the trace that need no GPU."""
    return [workload for workload in _trace() if not workload.gpus]


def gpu() -> list[Workload]:
    """About a twelfth of the trace's GPU pods."""
    reduced = (replace(workload, replicas=workload.replicas // 12) for workload in _trace() if workload.gpus)
    return [workload for workload in reduced if workload.replicas]


def after_peak(peak: list[Workload], seed: int) -> list[Workload]:
    """The same workloads with 20% to 60% of their replicas each, and at least one."""
    rng = random.Random(seed)
    return [replace(each, replicas=max(1, round(each.replicas * rng.uniform(0.2, 0.6)))) for each in peak]


def count_pods(workloads: list[Workload]) -> int:
    return sum(workload.replicas for workload in workloads)


def _services(count: int, scale: int, seed: int) -> list[Workload]:
    """Many small services and a few large ones. Only those with over three replicas grow with `scale`."""
    rng = random.Random(seed)
    services = []
    for index in range(count):
        cpu_milli = rng.choice([100, 100, 250, 250, 500, 500, 1000, 1000, 1500, 2000, 4000])
        mib_per_millicore = rng.choice([1, 2, 2, 4, 4, 8])
        replicas = rng.choice([1, 1, 2, 3, 3, 6, 10, 20, 40, 90])
        rule = rng.random()
        service = Workload(
            name=f"svc{index}",
            replicas=replicas * scale if replicas > 3 else replicas,
            cpu_milli=cpu_milli,
            memory_mib=max(128, round(cpu_milli * mib_per_millicore / 128) * 128),
            zone_spread=replicas > 1 and rule < 0.3,
            one_per_node=1 < replicas <= 6 and 0.2 < rule < 0.6,
        )
        services.append(service)
    return services


def _trace() -> list[Workload]:
    with TRACE.open() as file:
        return [
            Workload(f"job{index}", int(row["pods"]), int(row["cpu_milli"]), int(row["memory_mib"]), int(row["gpus"]))
            for index, row in enumerate(csv.DictReader(file))
        ]
