"""The least that some workloads can cost, which every measured cost is divided by.

The bound is the optimum of a linear program. It may buy a fraction of a node and split a pod between instance types,
and it ignores zone spread. Every real fleet is one of its solutions, so none can be cheaper.

For each instance type, the variables are the pods of each workload that run on that type, and then its number of nodes.
"""

from functools import cache
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.optimize import linprog

from catalog import InstanceType, catalog_for
from workloads import DAEMON_SETS, Workload

Array = NDArray[np.float64]

# A vector of resources holds CPU, memory, GPUs and pods, in that order.
CPU, MEMORY = 0, 1
# A pod counts as large if a node holds no more than this many like it.
LARGE_POD_LIMITS = range(1, 13)


def lower_bound(workloads: list[Workload]) -> float:
    """In dollars an hour. The answer is kept, because several runs have the same workloads."""
    return _solve(tuple(workloads))


@cache
def _solve(demand: tuple[Workload, ...]) -> float:
    workloads = list(demand)
    types = _worth_buying(list(catalog_for(workloads).values()))
    count = len(workloads)
    capacity = sparse.block_diag([_capacity_constraints(each, workloads) for each in types])
    every_pod_runs = np.tile(np.eye(count, count + 1), len(types))
    prices = np.concatenate([np.append(np.zeros(count), each.price) for each in types])
    solution = linprog(
        prices,
        A_ub=capacity,
        b_ub=np.zeros(capacity.shape[0]),
        A_eq=every_pod_runs,
        b_eq=[workload.replicas for workload in workloads],
    )
    if not solution.success or solution.fun is None:
        raise RuntimeError(f"the lower bound was not found: {solution.message}")
    return float(solution.fun)


def _requests(workloads: list[Workload]) -> Array:
    """A row of resources for one pod of each workload."""
    return np.array([[each.cpu_milli, each.memory_mib, each.gpus, 1] for each in workloads], dtype=np.float64)


def _room(of: InstanceType) -> Array:
    """What a node has left beside its DaemonSets' pods."""
    allocatable = np.array([of.allocatable_cpu_milli, of.allocatable_memory_mib, of.gpus, of.max_pods])
    return np.asarray(allocatable - _requests(DAEMON_SETS).sum(axis=0), dtype=np.float64)


def _worth_buying(types: list[InstanceType]) -> list[InstanceType]:
    """Leaves out a type if a cheaper one has as much of everything. The optimum stays the same, and is found sooner."""
    kept: list[InstanceType] = []
    rooms: list[Array] = []
    for candidate in sorted(types, key=lambda each: each.price):
        room = _room(candidate)
        if (room >= 0).all() and not any((cheaper >= room).all() for cheaper in rooms):
            kept.append(candidate)
            rooms.append(room)
    return kept


def _capacity_constraints(instance_type: InstanceType, workloads: list[Workload]) -> sparse.coo_array:
    """Rows that each say: a weighted sum of the pods on this type is at most a limit times its number of nodes."""
    room, requests = _room(instance_type), _requests(workloads)
    # How many pods of each workload an empty node would hold, if only one resource counted.
    fit_by_resource = np.where(requests > 0, room // np.maximum(requests, 1), np.inf)

    # The requests add up to no more than the room. They are scaled to a node, which keeps the solver's numbers small.
    weights: list[ArrayLike] = [requests.T / np.maximum(room, 1)[:, np.newaxis]]
    limits: list[ArrayLike] = [room > 0]

    # Pods that each take over a third of a resource come at most two to a node, whatever their workloads, and so on.
    for resource, limit in product((CPU, MEMORY), LARGE_POD_LIMITS):
        weights.append(fit_by_resource[:, resource] <= limit)
        limits.append(limit)

    # A node holds no more pods of a workload than fit it whole, than exist, or than their anti-affinity allows.
    allowed = [1 if workload.one_per_node else workload.replicas for workload in workloads]
    weights.append(np.eye(len(workloads)))
    limits.append(np.minimum(allowed, fit_by_resource.min(axis=1)))

    return sparse.coo_array(np.column_stack([np.vstack(weights), -np.hstack(limits)]))
