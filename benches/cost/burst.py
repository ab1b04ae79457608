"""The runs that create all their pods at once: scaling up from no nodes, and consolidating after that peak.

The fixed times here are part of the method. Karpenter was measured with the same ones.
"""

import time
from dataclasses import replace
from pathlib import Path

import manifests
from bound import lower_bound
from catalog import catalog_for
from cloud import BOOT_SECONDS
from kubelets import PodDelays
from programs import Programs
from report import Row
from tenon import Steering
from waiting import holds_within, wait_for
from workloads import Workload, count_pods
from world import World, start

NO_DELAYS = PodDelays(start=0, stop=0)
# The time that the controllers get to finish starting, before the clock starts.
WARM_UP_SECONDS = 15
SCALE_UP_LIMIT_SECONDS = 420
SETTLE_LIMIT_SECONDS = 600
# A cluster has settled after this long without a change. It exceeds a boot plus the pause between two consolidations.
QUIET_SECONDS = 75


def scale_up(
    workloads: list[Workload], steering: Steering, programs: Programs, logs: Path, *, pods_first: bool = False
) -> list[Row]:
    """With `pods_first`, the NodePool comes after the last pod, so that the time to create pods is not measured."""
    bound = lower_bound(workloads)
    with start(programs, logs, catalog_for(workloads), steering, NO_DELAYS) as world:
        return [_scale_up(world, workloads, bound, pods_first=pods_first)]


def consolidate(peak: list[Workload], after_peak: list[Workload], programs: Programs, logs: Path) -> list[Row]:
    """Scales up, turns consolidation on, and then shrinks the workloads. The cluster settles after each change."""
    peak_bound, after_peak_bound = lower_bound(peak), lower_bound(after_peak)
    with start(programs, logs, catalog_for(peak), Steering.EXTENDER, NO_DELAYS) as world:
        scaled_up = _scale_up(world, peak, peak_bound, pods_first=False)
        if scaled_up.faults:
            return [replace(scaled_up, phase="scaling up")]
        world.cluster.apply(manifests.node_pool(consolidate=True))
        at_peak = _settle(world, peak, peak_bound)
        world.cluster.apply(*map(manifests.deployment, after_peak))
        shrunk = _settle(world, after_peak, after_peak_bound)
        return [replace(at_peak, phase="at the peak"), replace(shrunk, phase="after the peak")]


def _scale_up(world: World, workloads: list[Workload], bound: float, *, pods_first: bool) -> Row:
    began = _create_pods_then_pool(world, workloads) if pods_first else _create_pool_then_pods(world, workloads)
    holds_within(SCALE_UP_LIMIT_SECONDS, lambda: not world.pods.missing(workloads))
    seconds = time.monotonic() - began
    # An instance that was launched needlessly at the last moment must still show up as a node.
    time.sleep(BOOT_SECONDS + 2)
    replaced = max(0, world.pods.created() - count_pods(workloads))
    first_claim_at = world.claims.first_created_at
    row = _row(world, workloads, bound, evictions=replaced, launches=world.nodes.read().launches)
    return replace(row, first_claim_seconds=first_claim_at and first_claim_at - began, all_running_seconds=seconds)


def _create_pool_then_pods(world: World, workloads: list[Workload]) -> float:
    """Returns when the first pod was created."""
    world.cluster.apply(manifests.node_pool(consolidate=False))
    time.sleep(WARM_UP_SECONDS)
    world.cluster.apply(*map(manifests.deployment, workloads))
    wait_for("the first pod", 60, lambda: world.pods.first_created_at is not None)
    assert world.pods.first_created_at is not None
    return world.pods.first_created_at


def _create_pods_then_pool(world: World, workloads: list[Workload]) -> float:
    """Returns when the NodePool was created, which is once the scheduler has stopped marking pods as unschedulable."""
    pods = world.pods
    world.cluster.apply(*map(manifests.deployment, workloads))
    wait_for("every pod to exist", 600, lambda: pods.created() >= count_pods(workloads))
    wait_for("the scheduler to try every pod", 600, lambda: time.monotonic() - pods.last_change_at > 5)
    began = time.monotonic()
    world.cluster.apply(manifests.node_pool(consolidate=False))
    return began


def _settle(world: World, workloads: list[Workload], bound: float) -> Row:
    before = world.nodes.read()
    world.pods.reset_counts()

    def last_change_at() -> float:
        return max(before.at, world.pods.last_change_at, world.claims.last_change_at)

    settled = holds_within(SETTLE_LIMIT_SECONDS, lambda: time.monotonic() - last_change_at() > QUIET_SECONDS)
    # No workload has grown, so every new pod replaces one that was removed.
    replaced = world.pods.counts.created.copy()
    launches = world.nodes.read().launches - before.launches
    row = _row(world, workloads, bound, evictions=replaced.total(), launches=launches)
    moved_twice = sum(replaced[workload.name] > workload.replicas for workload in workloads)
    return replace(
        row,
        settled_seconds=last_change_at() - before.at if settled else None,
        notes=[f"workloads with more evictions than replicas: {moved_twice}"] if moved_twice else [],
        faults=row.faults + ([] if settled else [f"the cluster did not settle in {SETTLE_LIMIT_SECONDS} s"]),
    )


def _row(world: World, workloads: list[Workload], bound: float, *, evictions: int, launches: int) -> Row:
    nodes = world.nodes.read()
    return Row(
        pods=f"{count_pods(workloads):,}",
        # The cloud also charges for an instance that has no Node.
        times_bound=max(nodes.price, world.cloud.price()) / bound,
        nodes=nodes.size,
        launches=launches,
        evictions=evictions,
        outages=world.pods.counts.outages,
        usage=world.tenon.usage(),
        faults=world.faults(workloads),
    )
