"""Serves JSON over HTTP on loopback."""

import json
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from api import Json

Answer = Callable[[str, str, Json], tuple[HTTPStatus, Json]]
"""Is given a request's method, path and body."""


class _Server(ThreadingHTTPServer):
    request_queue_size = 512  # A burst launches hundreds of instances at once.

    def handle_error(self, request: object, client_address: object) -> None:
        """Tenon is killed at the end of a run, so a broken connection is no fault."""
        if not isinstance(sys.exception(), ConnectionError):
            traceback.print_exc()


@contextmanager
def serve(answer: Answer) -> Iterator[str]:
    """Yields the server's URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            status, reply = answer(self.command, self.path.partition("?")[0], body)
            text = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text)

        do_GET = do_POST = do_DELETE = respond

        def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
            """Replaces the line for each request that would bury the benchmark's own output."""

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
