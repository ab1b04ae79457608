"""Counts what happens to the workloads' pods, from the API server's events and not from what Tenon says of itself."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, field

from api import PODS, Api, Json
from keys import WORKLOAD
from workloads import Workload


def is_owned_by(pod: Json, kind: str) -> bool:
    return any(owner["kind"] == kind for owner in pod["metadata"].get("ownerReferences", []))


def has_ended(pod: Json) -> bool:
    return pod["status"]["phase"] in ("Succeeded", "Failed")


@dataclass
class PodCounts:
    """What has happened since the counts were last reset."""

    created: Counter[str] = field(default_factory=Counter)
    """By workload. A pod that is created beyond a workload's replicas replaces one that was removed."""
    evicted: set[str] = field(default_factory=set)
    evicted_from_jobs: set[str] = field(default_factory=set)
    outages: int = 0
    """How often a Deployment lost its last ready pod."""
    waits: list[float] = field(default_factory=list)
    """For each pod, the seconds from its creation until it was bound or deleted."""


class Pods:
    """Leaves out the pods of DaemonSets, which come and go with their nodes."""

    def __init__(self, api: Api) -> None:
        self.counts = PodCounts()
        self.first_created_at: float | None = None
        self.last_change_at = time.monotonic()
        self._seen: set[str] = set()
        self._unbound_since: dict[str, float] = {}
        self._ready: set[str] = set()
        self._ready_by_workload: Counter[str] = Counter()
        self._lock = threading.Lock()
        api.watch(PODS, self._on_pod)

    def reset_counts(self) -> None:
        with self._lock:
            self.counts = PodCounts()

    def created(self) -> int:
        """Takes the lock, because the watch may add a workload to the counts while they are summed."""
        with self._lock:
            return self.counts.created.total()

    def missing(self, workloads: list[Workload]) -> int:
        return sum(max(0, each.replicas - self._ready_by_workload[each.name]) for each in workloads)

    def mean_wait(self) -> float | None:
        """Includes the pods that still wait, so that never binding a pod does not improve the figure."""
        with self._lock:
            waits = self.counts.waits + [time.monotonic() - since for since in self._unbound_since.values()]
        return sum(waits) / len(waits) if waits else None

    def _on_pod(self, pod: Json, deleted: bool) -> None:
        if is_owned_by(pod, "DaemonSet"):
            return
        metadata, now = pod["metadata"], time.monotonic()
        uid, workload, of_job = metadata["uid"], metadata["labels"][WORKLOAD], is_owned_by(pod, "Job")
        conditions = {each["type"] for each in pod["status"].get("conditions", []) if each["status"] == "True"}
        ready = "Ready" in conditions and not deleted and "deletionTimestamp" not in metadata
        with self._lock:
            self.first_created_at = self.first_created_at or now
            self.last_change_at = now
            if uid not in self._seen:
                self._seen.add(uid)
                self._unbound_since[uid] = now
                self.counts.created[workload] += 1
            if uid in self._unbound_since and (deleted or "nodeName" in pod["spec"]):
                self.counts.waits.append(now - self._unbound_since.pop(uid))
            if "DisruptionTarget" in conditions:
                self.counts.evicted.add(uid)
                if of_job:
                    self.counts.evicted_from_jobs.add(uid)
            if ready and uid not in self._ready:
                self._ready.add(uid)
                self._ready_by_workload[workload] += 1
            elif not ready and uid in self._ready:
                self._ready.remove(uid)
                self._ready_by_workload[workload] -= 1
                if not self._ready_by_workload[workload] and not of_job:
                    self.counts.outages += 1
