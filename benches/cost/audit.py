"""Counts the bindings that break a hard rule.

The simulated kubelets run whatever is bound to them. Without this check, an overfull node would pass for a saving.
"""

import string
from collections import defaultdict
from dataclasses import dataclass

from api import NODES, PODS, Api, Json
from keys import GPU, WORKLOAD
from pods import has_ended

RESOURCES = ("cpu", "memory", GPU, "pods")
THOUSANDTHS = {"m": 1, "": 1000, "k": 10**6, "Ki": 1000 << 10, "Mi": 1000 << 20, "Gi": 1000 << 30, "Ti": 1000 << 40}


def _amounts(quantities: Json) -> dict[str, int]:
    """In thousandths, so that a node that is full to its last millicore adds up exactly."""

    def parse(quantity: str) -> int:
        digits = quantity.rstrip(string.ascii_letters)
        return int(digits) * THOUSANDTHS[quantity.removeprefix(digits)]

    return {resource: parse(quantities.get(resource, "0")) for resource in RESOURCES}


@dataclass(frozen=True)
class _BoundPod:
    workload: str
    requests: dict[str, int]


class Audit:
    def __init__(self, api: Api) -> None:
        self.bad_bindings = 0
        """Bindings that overfilled a node, or that broke a pod's anti-affinity."""
        self._api = api
        self._allocatable: dict[str, dict[str, int]] = {}
        self._pods_by_node: defaultdict[str, dict[str, _BoundPod]] = defaultdict(dict)
        api.watch(PODS, self._on_pod)

    def _on_pod(self, pod: Json, deleted: bool) -> None:
        uid, spec = pod["metadata"]["uid"], pod["spec"]
        if not (node := spec.get("nodeName")):
            return
        on_node = self._pods_by_node[node]
        if deleted or has_ended(pod):
            on_node.pop(uid, None)
        elif uid not in on_node:
            workload = pod["metadata"]["labels"][WORKLOAD]
            one_per_node = "podAntiAffinity" in spec.get("affinity", {})
            breaks_anti_affinity = one_per_node and any(other.workload == workload for other in on_node.values())
            on_node[uid] = _BoundPod(workload, _amounts(spec["containers"][0]["resources"]["requests"] | {"pods": "1"}))
            if breaks_anti_affinity or self._is_overfull(node):
                self.bad_bindings += 1

    def _is_overfull(self, node: str) -> bool:
        if node not in self._allocatable:
            if not (found := self._api.call("GET", f"{NODES}/{node}")):
                return False
            self._allocatable[node] = _amounts(found["status"]["allocatable"])
        return any(
            sum(pod.requests[resource] for pod in self._pods_by_node[node].values()) > allocatable
            for resource, allocatable in self._allocatable[node].items()
        )
