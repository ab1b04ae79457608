"""Waiting for a condition."""

import time
from collections.abc import Callable

POLL_SECONDS = 0.05


def holds_within(seconds: float, condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True


def wait_for(what: str, seconds: float, condition: Callable[[], bool]) -> None:
    if not holds_within(seconds, condition):
        raise TimeoutError(f"gave up after waiting {seconds:.0f} s for {what}")
