"""The run that plays a compressed day of small changes, with consolidation on."""

import statistics
import time
from collections import Counter
from pathlib import Path

import manifests
from bound import lower_bound
from catalog import catalog_for
from cluster import Cluster
from kubelets import PodDelays
from programs import Programs
from report import Row
from schedule import STEP_SECONDS, STEPS, Step, demand
from tenon import Steering
from waiting import holds_within, wait_for
from workloads import count_pods
from world import start

# Pods take time to start and to stop, so that a drain or a rollout keeps paying for the old room meanwhile.
POD_DELAYS = PodDelays(start=4, stop=2)


def run(steps: list[Step], steering: Steering, programs: Programs, logs: Path) -> list[Row]:
    """Counts claims instead of nodes, because an instance is paid for while it boots too."""
    bound = mean_lower_bound(steps)
    first, last = steps[0].services, steps[-1].services
    with start(programs, logs, catalog_for(first), steering, POD_DELAYS) as world:
        world.cluster.apply(manifests.node_pool(consolidate=True))
        world.cluster.apply(*(manifests.deployment(service, version=0) for service in first))
        wait_for("the pods that the day starts with", 420, lambda: not world.pods.missing(first))

        world.pods.reset_counts()
        before = world.claims.read()
        _play(steps, world.cluster)
        after = world.claims.read()

        seconds, counts = after.at - before.at, world.pods.counts
        pods = [count_pods(step.services) for step in steps]
        from_jobs = len(counts.evicted_from_jobs)
        row = Row(
            phase="" if len(steps) == STEPS else f"{len(steps)} of {STEPS} steps",
            pods=f"{min(pods):,} to {max(pods):,}",
            times_bound=(after.price_seconds - before.price_seconds) / seconds / bound,
            nodes=round((after.size_seconds - before.size_seconds) / seconds),
            launches=after.launches - before.launches,
            evictions=len(counts.evicted),
            outages=counts.outages,
            mean_wait_seconds=world.pods.mean_wait(),
            usage=world.tenon.usage(),
            notes=[f"evicted pods of Jobs: {from_jobs}"] if from_jobs else [],
        )
        # The last step's pods may still be starting, which is no fault.
        holds_within(120, lambda: not world.pods.missing(last))
        row.faults.extend(world.faults(last))
        return [row]


def mean_lower_bound(steps: list[Step]) -> float:
    """What the day would cost if each step had its cheapest fleet, and changing fleets were instant and free."""
    return statistics.fmean(lower_bound(demand(steps, index)) for index in range(len(steps)))


def _play(steps: list[Step], cluster: Cluster) -> None:
    """Keeps to the clock whether or not the cluster keeps up, as real load does."""
    began = time.monotonic()
    versions: Counter[str] = Counter()
    applied = set(steps[0].services)
    for number, step in enumerate(steps, start=1):
        if step.rollout:
            versions[step.rollout] += 1
        changes = [
            manifests.deployment(service, versions[service.name])
            for service in step.services
            if service not in applied or service.name == step.rollout
        ]
        if step.job:
            changes.append(manifests.job(step.job, seconds=step.job_steps * STEP_SECONDS))
        if changes:
            cluster.apply(*changes)
        applied = set(step.services)
        time.sleep(max(0, began + number * STEP_SECONDS - time.monotonic()))
