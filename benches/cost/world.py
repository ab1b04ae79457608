"""Puts together what every run needs: a control plane of its own, the cloud, Tenon, and the counters."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import manifests
from api import NODE_CLAIMS, NODES
from audit import Audit
from catalog import Catalog
from cloud import Cloud
from cluster import Cluster
from fleet import Fleet
from kubelets import Kubelets, PodDelays
from pods import Pods
from programs import Programs
from server import serve
from tenon import Steering, Tenon
from workloads import DAEMON_SETS, Workload


@dataclass(frozen=True)
class World:
    cluster: Cluster
    cloud: Cloud
    tenon: Tenon
    pods: Pods
    nodes: Fleet
    claims: Fleet
    audit: Audit

    def faults(self, expected: list[Workload]) -> list[str]:
        """The reasons, if any, why a low cost would prove nothing."""
        counts = {
            "pods that are not ready": self.pods.missing(expected),
            "pods that still ran when their instance was deleted": self.cloud.pods_killed,
            "bindings that overfilled a node or broke anti-affinity": self.audit.bad_bindings,
        }
        faults = [f"{what}: {count}" for what, count in counts.items() if count]
        if not self.cluster.api.is_watching():
            faults.append("one of the benchmark's watches failed, so its counts are incomplete")
        return faults


@contextmanager
def start(programs: Programs, logs: Path, catalog: Catalog, steering: Steering, delays: PodDelays) -> Iterator[World]:
    """Yields a cluster that has its DaemonSets, and no NodePool or node yet."""
    cluster = Cluster(programs.kubernetes, logs)
    api = cluster.api
    cloud = Cloud(api, catalog)
    with serve(cloud.answer) as provider_url, closing(cluster):
        cluster.start()
        tenon = Tenon(programs.tenon, cluster, provider_url, steering)
        Kubelets(api, delays)
        nodes, claims = Fleet(api, NODES, catalog), Fleet(api, NODE_CLAIMS, catalog)
        world = World(cluster, cloud, tenon, Pods(api), nodes, claims, Audit(api))
        cluster.apply(*map(manifests.daemon_set, DAEMON_SETS))
        yield world
