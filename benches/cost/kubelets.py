"""Simulated kubelets. They report what real ones would, and run no container."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from api import NODES, PODS, Api, Json, timestamp
from keys import RUN_SECONDS


@dataclass(frozen=True)
class PodDelays:
    """The seconds that a pod takes to become ready, and to stop."""

    start: float
    stop: float


class Kubelets:
    """Makes nodes ready, starts bound pods, ends those of Jobs, and completes the deletion of pods."""

    def __init__(self, api: Api, delays: PodDelays) -> None:
        self._api = api
        self._delays = delays
        self._workers = ThreadPoolExecutor(8)
        self._done: set[tuple[str, str]] = set()
        api.watch(NODES, self._on_node)
        api.watch(PODS, self._on_pod)

    def _on_node(self, node: Json, deleted: bool) -> None:
        if not deleted and self._is_first("ready", node):
            ready = _condition("Ready") | {"reason": "KubeletReady", "lastHeartbeatTime": timestamp()}
            path = f"{NODES}/{node['metadata']['name']}/status"
            self._call_after(0, "PATCH", path, {"status": {"conditions": [ready]}})

    def _on_pod(self, pod: Json, deleted: bool) -> None:
        if deleted or "nodeName" not in pod["spec"]:
            return
        metadata = pod["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        if "deletionTimestamp" in metadata:
            if self._is_first("stop", pod):
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
                self._call_after(self._delays.stop, "DELETE", path, options)
        elif self._is_first("start", pod):
            conditions = [_condition(kind) for kind in ("Initialized", "ContainersReady", "Ready")]
            running = {"phase": "Running", "startTime": timestamp(), "conditions": conditions}
            self._call_after(self._delays.start, "PATCH", f"{path}/status", {"status": running})
            if seconds := metadata.get("annotations", {}).get(RUN_SECONDS):
                ended = {"phase": "Succeeded", "conditions": [{"type": "Ready", "status": "False"}]}
                self._call_after(self._delays.start + float(seconds), "PATCH", f"{path}/status", {"status": ended})

    def _is_first(self, action: str, target: Json) -> bool:
        """A watch shows an object again at every change, and each action is to be taken only once."""
        key = (action, target["metadata"]["uid"])
        first = key not in self._done
        self._done.add(key)
        return first

    def _call_after(self, seconds: float, method: str, path: str, body: Json) -> None:
        if seconds:
            timer = threading.Timer(seconds, self._call_after, (0, method, path, body))
            timer.daemon = True
            timer.start()
        elif threading.main_thread().is_alive():  # The workers refuse new calls while Python exits.
            self._workers.submit(self._api.call, method, path, body)


def _condition(kind: str) -> Json:
    return {"type": kind, "status": "True", "lastTransitionTime": timestamp()}
