"""A simulated cloud that speaks the HTTP provider's protocol, which docs/http-provider.md describes."""

import threading
from http import HTTPStatus

from api import NODES, PODS, Api, Json, timestamp
from catalog import Catalog
from keys import CAPACITY_TYPE, HOSTNAME, INSTANCE_TYPE, ZONE
from pods import has_ended, is_owned_by

BOOT_SECONDS = 10


class Cloud:
    """Never runs out of capacity, so it always launches a claim's first candidate."""

    def __init__(self, api: Api, catalog: Catalog) -> None:
        self.pods_killed = 0
        """Pods that still ran on an instance when it was deleted. A proper drain leaves none."""
        self._api = api
        self._catalog = catalog
        self._catalog_json = {"items": [instance_type.to_json() for instance_type in catalog.values()]}
        self._instances: dict[str, Json] = {}
        self._launches = 0
        self._lock = threading.Lock()

    def answer(self, method: str, path: str, body: Json) -> tuple[HTTPStatus, Json]:
        with self._lock:
            match method, path.strip("/").split("/"):
                case "POST", ["v1", "instance-types"]:
                    return HTTPStatus.OK, self._catalog_json
                case "GET", ["v1", "instances"]:
                    return HTTPStatus.OK, {"items": list(self._instances.values())}
                case "POST", ["v1", "instances"]:
                    return HTTPStatus.OK, self._launch(body)
                case "GET", ["v1", "instances", name] if name in self._instances:
                    return HTTPStatus.OK, self._instances[name]
                case "DELETE", ["v1", "instances", name] if name in self._instances:
                    return HTTPStatus.OK, self._delete(name)
                case _:
                    return HTTPStatus.NOT_FOUND, {"code": "NotFound", "message": path}

    def price(self) -> float:
        """What all instances cost, in dollars an hour."""
        with self._lock:
            return sum(self._catalog[instance["instanceType"]].price for instance in self._instances.values())

    def _launch(self, request: Json) -> Json:
        for launched in self._instances.values():
            if launched["token"] == request["token"]:
                return launched
        self._launches += 1
        name = f"i-{self._launches:06d}"
        instance = {"id": name, "providerID": f"benchmark://{name}", "state": "running", "launchedAt": timestamp()}
        instance |= {key: request[key] for key in ("token", "cluster", "claim")}
        instance |= {key: request["candidates"][0][key] for key in ("instanceType", "zone", "capacityType")}
        self._instances[name] = instance
        boot = threading.Timer(BOOT_SECONDS, self._register_node, (instance, request))
        boot.daemon = True
        boot.start()
        return instance

    def _register_node(self, instance: Json, request: Json) -> None:
        name, instance_type = instance["id"], self._catalog[instance["instanceType"]].to_json()
        labels = {
            **request.get("labels", {}),
            **instance_type["labels"],
            HOSTNAME: name,
            INSTANCE_TYPE: instance["instanceType"],
            ZONE: instance["zone"],
            CAPACITY_TYPE: instance["capacityType"],
        }
        node = {
            "metadata": {"name": name, "labels": labels},
            "spec": {"providerID": instance["providerID"], "taints": request.get("taints", [])},
            "status": {key: instance_type[key] for key in ("capacity", "allocatable")},
        }
        with self._lock:
            if name in self._instances:
                self._api.call("POST", NODES, node)

    def _delete(self, name: str) -> Json:
        """Deletes the Node too, as a cloud controller manager would."""
        listed = self._api.call("GET", f"{PODS}?fieldSelector=spec.nodeName={name}") or {}
        self.pods_killed += sum(
            not (has_ended(pod) or "deletionTimestamp" in pod["metadata"] or is_owned_by(pod, "DaemonSet"))
            for pod in listed.get("items", [])
        )
        self._api.call("DELETE", f"{NODES}/{name}")
        return self._instances.pop(name)
