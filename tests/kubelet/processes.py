"""Runs commands and servers, and waits for conditions while those servers run."""

import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# Generous, because the guests' processors are emulated.
PATIENCE_SECONDS = 600


class Failure(Exception):
    """The test has failed."""


def expect(what: str, actual: T, expected: T) -> None:
    if actual != expected:
        raise Failure(f"{what}: expected {expected!r}, found {actual!r}")
    print(f"ok: {what}")


def run(*command: str | Path, stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Failure(f"`{' '.join(map(str, command))}` failed: {done.stderr.strip()}")
    return done.stdout


class Processes:
    """The servers and guests of the test. Each writes to NAME.log in the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._lock = threading.Lock()

    def start(self, name: str, *command: str | Path) -> subprocess.Popen[bytes]:
        with self._lock, (self.folder / f"{name}.log").open("wb") as log:
            self._running[name] = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            return self._running[name]

    def stop(self, name: str) -> None:
        with self._lock:
            process = self._running.pop(name)
        process.kill()
        process.wait()

    def wait_for(self, what: str, condition: Callable[[], T | None]) -> T:
        """Returns the condition's first true value. Fails at once if a process has ended that nobody stopped."""
        start = time.monotonic()
        while not (value := condition()):
            with self._lock:
                ended = [name for name, process in self._running.items() if process.poll() is not None]
            if ended:
                raise Failure(f"{', '.join(ended)} ended while the test waited until {what}")
            if time.monotonic() - start > PATIENCE_SECONDS:
                raise Failure(f"gave up waiting until {what}")
            time.sleep(2)
        print(f"ok: {what} ({time.monotonic() - start:.0f} s)")
        return value
