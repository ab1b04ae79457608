"""A small client for the API server.

It shares the machine with what is being measured, so it does as little as it can: objects stay plain JSON, and each
thread keeps its connection.
"""

import json
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Handler = Callable[[Json, bool], None]
"""Is given an object that has changed, and whether it was deleted."""

NODES = "/api/v1/nodes"
PODS = "/api/v1/pods"
NODE_CLAIMS = "/apis/karpenter.sh/v1/nodeclaims"

RECONNECT_SECONDS = 0.2


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


class Api:
    def __init__(self, port: int, ca: Path, token: str) -> None:
        self._port = port
        self._tls = ssl.create_default_context(cafile=ca)
        self._authorization = {"Authorization": f"Bearer {token}"}
        self._thread = threading.local()
        self._watches: list[threading.Thread] = []
        self._closed = threading.Event()

    def close(self) -> None:
        """Stops reconnecting, because the next run's servers may get the same port."""
        self._closed.set()

    def call(self, method: str, path: str, body: Json | None = None) -> Json | None:
        """Returns the answer, or None if the call failed, as it does for a pod or node that has just been deleted."""
        content_type = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        headers = self._authorization | {"Content-Type": content_type}
        for _ in range(2):  # The first try may find that the server has closed the kept connection.
            if self._closed.is_set():
                break
            if not hasattr(self._thread, "connection"):
                self._thread.connection = self._connect()
            try:
                self._thread.connection.request(method, path, json.dumps(body) if body else None, headers)
                response = self._thread.connection.getresponse()
                text = response.read()
            except (OSError, HTTPException):
                del self._thread.connection
                continue
            if response.status >= 300:
                break
            answer: Json = json.loads(text) if text.startswith(b"{") else {}
            return answer
        return None

    def watch(self, path: str, handle: Handler) -> None:
        """Calls `handle` from a thread of its own, for every object at the path and every change."""

        def follow() -> None:
            for event in self._events(path):
                handle(event["object"], event["type"] == "DELETED")

        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        self._watches.append(thread)

    def is_watching(self) -> bool:
        """False once a handler has raised an exception, after which whatever it counts is too low."""
        return all(thread.is_alive() for thread in self._watches)

    def _events(self, path: str) -> Iterator[Json]:
        """Resumes where a connection ends, and starts over if the server no longer has that resource version."""
        version = "0"
        while not self._closed.is_set():
            with suppress(OSError, HTTPException, json.JSONDecodeError), closing(self._connect()) as connection:
                connection.request("GET", f"{path}?watch=1&resourceVersion={version}", headers=self._authorization)
                for event in map(json.loads, connection.getresponse()):
                    if event.get("type") in (None, "ERROR"):
                        version = "0"
                        break
                    version = event["object"]["metadata"]["resourceVersion"]
                    yield event
            self._closed.wait(RECONNECT_SECONDS)

    def _connect(self) -> HTTPSConnection:
        return HTTPSConnection("127.0.0.1", self._port, context=self._tls)
