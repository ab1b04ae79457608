"""The instance types that a run may buy."""

import csv
from dataclasses import dataclass
from pathlib import Path

from api import Json
from keys import GPU
from workloads import Workload

TABLE = Path(__file__).parent / "data" / "ec2-us-east-1.csv"
ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")


@dataclass(frozen=True)
class InstanceType:
    name: str
    vcpus: int
    memory_mib: int
    gpus: int
    allocatable_cpu_milli: int
    allocatable_memory_mib: int
    max_pods: int
    price: float
    """On demand, in dollars an hour. It is the same in every zone."""

    def to_json(self) -> Json:
        """This type as an item of the HTTP provider's catalog."""
        counts = {"pods": str(self.max_pods)} | ({GPU: str(self.gpus)} if self.gpus else {})
        allocatable = {"cpu": f"{self.allocatable_cpu_milli}m", "memory": f"{self.allocatable_memory_mib}Mi"}
        return {
            "name": self.name,
            "labels": {"kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux"},
            "capacity": {"cpu": str(self.vcpus), "memory": f"{self.memory_mib}Mi"} | counts,
            "allocatable": allocatable | counts,
            "offerings": [{"zone": zone, "capacityType": "on-demand", "price": self.price} for zone in ZONES],
        }


Catalog = dict[str, InstanceType]


def catalog_for(workloads: list[Workload]) -> Catalog:
    """The types that Karpenter's getting-started NodePool allows, and those with GPUs if a workload needs one."""
    categories = {"c", "m", "r"} | ({"g", "p"} if any(workload.gpus for workload in workloads) else set())
    with TABLE.open() as file:
        return {
            row["name"]: InstanceType(
                name=row["name"],
                vcpus=int(row["vcpus"]),
                memory_mib=int(row["memory_mib"]),
                gpus=int(row["nvidia_gpus"]),
                allocatable_cpu_milli=int(row["allocatable_cpu_milli"]),
                allocatable_memory_mib=int(row["allocatable_memory_mib"]),
                max_pods=int(row["max_pods"]),
                price=float(row["on_demand_usd_per_hour"]),
            )
            for row in csv.DictReader(file)
            if row["arch"] == "amd64"
            and row["category"] in categories
            and int(row["generation"]) > 2
            and not row["name"].startswith("g6f.")  # These have a fraction of a GPU, which the table lists as one.
        }
