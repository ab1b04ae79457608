"""What happens in each step of the day.

Services follow a daily curve, as they would under a HorizontalPodAutoscaler. Meanwhile some are rolled out, and Jobs
come and go. As with the workloads, the order of the random draws is part of the benchmark.
"""

import math
import random
from dataclasses import dataclass, replace

import workloads
from workloads import Workload

STEPS = 48
STEP_SECONDS = 15
LONGEST_JOB_STEPS = 8
NIGHT_LOAD = 0.35


@dataclass(frozen=True)
class Step:
    services: list[Workload]
    rollout: str | None
    """The name of the service that gets a new version."""
    job: Workload | None
    """The Job that starts. Its pods run for `job_steps` steps."""
    job_steps: int


def day(seed: int) -> list[Step]:
    rng = random.Random(seed)
    peak = workloads.web(seed)
    # Each service has its peak at a slightly different time of day.
    offsets = [rng.uniform(-0.12, 0.12) for _ in peak]
    small = [service.name for service in peak if service.replicas <= 20]
    return [
        Step(
            services=[_scaled(each, index / STEPS + offset) for each, offset in zip(peak, offsets, strict=True)],
            rollout=rng.choice(small) if index % 3 == 1 else None,
            job=_job(f"job{index}", rng) if index % 2 == 1 and index < STEPS - LONGEST_JOB_STEPS else None,
            job_steps=rng.randint(3, LONGEST_JOB_STEPS),
        )
        for index in range(STEPS)
    ]


def demand(steps: list[Step], index: int) -> list[Workload]:
    """What would run during one step if no pod had to wait for a node."""
    jobs = [step.job for start, step in enumerate(steps) if step.job and start <= index < start + step.job_steps]
    return steps[index].services + jobs


def _scaled(peak: Workload, time_of_day: float) -> Workload:
    """A service at a time of day, where 0 and 1 are midnight. The smallest services do not scale."""
    if peak.replicas <= 3:
        return peak
    load = NIGHT_LOAD + (1 - NIGHT_LOAD) * (1 - math.cos(2 * math.pi * time_of_day)) / 2
    return replace(peak, replicas=max(2, round(peak.replicas * load)))


def _job(name: str, rng: random.Random) -> Workload:
    cpu_milli = rng.choice([500, 1000, 2000, 4000, 8000])
    replicas = rng.choice([1, 1, 2, 4, 8])
    return Workload(name, replicas, cpu_milli, memory_mib=cpu_milli * rng.choice([1, 2, 4]))
