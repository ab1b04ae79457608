"""Serves the five calls of docs/http-provider.md. Each instance is a QEMU guest."""

import json
import subprocess
import threading
from dataclasses import dataclass
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import network
from control_plane import Cluster, Json
from guests import MAX_PODS, RESERVED_MILLICORES, Guests, Machine

PORT = 8090
MEMORY_MIB = 1024
# A plan that counts one millicore too many for the test's pods has to buy the large type, or a second node.
CPUS = {"small": 1, "large": 2}

CATALOG = [
    {
        "name": name,
        "labels": {"kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux"},
        "capacity": {"cpu": str(cpus), "memory": f"{MEMORY_MIB}Mi", "pods": str(MAX_PODS)},
        # The kernel and the kubelet's eviction threshold take less than 200 MiB.
        "allocatable": {
            "cpu": f"{1000 * cpus - RESERVED_MILLICORES}m",
            "memory": f"{MEMORY_MIB - 200}Mi",
            "pods": str(MAX_PODS),
        },
        "offerings": [{"zone": "here", "capacityType": "on-demand", "price": 0.05 * cpus}],
    }
    for name, cpus in CPUS.items()
]


@dataclass
class Instance:
    launch: Json
    description: Json
    guest: subprocess.Popen[bytes]
    # The pods that were bound to its node when Tenon deleted it. None while it exists.
    last_pods: list[Json] | None = None


class Provider:
    def __init__(self, cluster: Cluster, guests: Guests) -> None:
        self._cluster = cluster
        self._guests = guests
        # Every instance that was ever launched, for the test to examine.
        self.instances: list[Instance] = []

    def answer(self, method: str, url: str, body: Json) -> tuple[int, Json]:
        parts = urlsplit(url)
        existing = {each.description["id"]: each for each in self.instances if each.last_pods is None}
        match method, parts.path.split("/")[1:]:
            case "POST", ["v1", "instance-types"]:
                return 200, {"items": CATALOG}
            case "POST", ["v1", "instances"]:
                known = next((each for each in existing.values() if each.launch["token"] == body["token"]), None)
                return 200, (known or self._launch(body)).description
            case "GET", ["v1", "instances"]:
                [cluster] = parse_qs(parts.query)["cluster"]
                return 200, {
                    "items": [one.description for one in existing.values() if one.launch["cluster"] == cluster]
                }
            case "GET", ["v1", "instances", name] if name in existing:
                return 200, existing[name].description
            case "DELETE", ["v1", "instances", name] if name in existing:
                existing[name].last_pods = self._cluster.get("pods", f"--field-selector=spec.nodeName={name}")
                self._guests.stop(name)
                return 200, {}
            case _:
                return 404, {"code": "NotFound", "message": f"there is no {parts.path}"}

    def _launch(self, launch: Json) -> Instance:
        name = f"instance-{len(self.instances) + 1}"
        provider_id, chosen = f"qemu://{name}", launch["candidates"][0]
        machine = Machine(
            name,
            cpus=CPUS[chosen["instanceType"]],
            memory_mib=MEMORY_MIB,
            images=["pause"],
            provider_id=provider_id,
            labels=launch["labels"],
            taints=launch["taints"],
        )
        description = {
            "id": name,
            "providerID": provider_id,
            "state": "running",
            "launchedAt": datetime.now(UTC).isoformat(),
            **{key: launch[key] for key in ("token", "cluster", "claim")},
            **chosen,
        }
        self.instances.append(Instance(launch, description, self._guests.boot(machine)))
        return self.instances[-1]

    def serve(self) -> None:
        """Answers one call at a time, so that a repeated launch cannot overtake the first."""
        answer = self.answer

        class Handler(BaseHTTPRequestHandler):
            def respond(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, reply = answer(self.command, self.path, json.loads(body or "{}"))
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            do_GET = do_POST = do_DELETE = respond

            def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
                """Tenon lists the instances every few seconds, which would drown the test's output."""

        threading.Thread(target=HTTPServer((network.HOST, PORT), Handler).serve_forever, daemon=True).start()
