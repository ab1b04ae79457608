"""Counts instances and what they cost, by following either their Nodes or their NodeClaims."""

import threading
import time
from dataclasses import dataclass

from api import Api, Json
from catalog import Catalog
from keys import INSTANCE_TYPE


@dataclass(frozen=True)
class Reading:
    """The fleet at one moment. The totals only grow, so two readings give the means for the time between them."""

    at: float
    size: int
    price: float
    """In dollars an hour."""
    launches: int
    size_seconds: float
    price_seconds: float


class Fleet:
    """Counts an object from when it has an instance type until it is deleted."""

    def __init__(self, api: Api, path: str, catalog: Catalog) -> None:
        self.first_created_at: float | None = None
        self.last_change_at = time.monotonic()
        self._catalog = catalog
        self._prices: dict[str, float] = {}
        self._launches = 0
        self._size_seconds = self._price_seconds = 0.0
        self._lock = threading.RLock()
        api.watch(path, self._on_change)

    def read(self) -> Reading:
        with self._lock:
            now, size, price = time.monotonic(), len(self._prices), sum(self._prices.values())
            unchanged_for = now - self.last_change_at
            return Reading(
                at=now,
                size=size,
                price=price,
                launches=self._launches,
                size_seconds=self._size_seconds + size * unchanged_for,
                price_seconds=self._price_seconds + price * unchanged_for,
            )

    def _on_change(self, changed: Json, deleted: bool) -> None:
        name, instance_type = changed["metadata"]["name"], changed["metadata"].get("labels", {}).get(INSTANCE_TYPE)
        with self._lock:
            before = self.read()
            self._size_seconds, self._price_seconds = before.size_seconds, before.price_seconds
            self.first_created_at = self.first_created_at or before.at
            self.last_change_at = before.at
            if deleted:
                self._prices.pop(name, None)
            elif instance_type and name not in self._prices:
                self._prices[name] = self._catalog[instance_type].price
                self._launches += 1
