"""Looks for leftovers on a thread of its own, so that no watch waits for those lists."""

import math
import queue
import threading
import time
from collections.abc import Callable

import structlog

from events.failures import CallFailed
from workers.watcher.leftovers import SETTLE_S, Leftover, Reports
from workers.watcher.routing import Deliveries, Router

log = structlog.get_logger()

_GLANCE_S = 0.5


class Sweeps:
    """All but `run` is for the thread that owns the router."""

    def __init__(self, find: Callable[[], list[Leftover]], router: Router, ended: threading.Event) -> None:
        self._find, self._router, self._ended = find, router, ended
        self._reports = Reports(router)
        self._wanted = threading.Event()
        self._found: queue.SimpleQueue[list[Leftover] | None] = queue.SimpleQueue()
        self._due_at = math.inf
        self._sets_gone = 0

    def run(self) -> None:
        while not self._ended.is_set():
            if self._wanted.wait(_GLANCE_S):
                self._wanted.clear()
                try:
                    self._found.put(self._find())
                except CallFailed as failed:
                    log.debug("could not look for leftovers", error=str(failed))
                    self._found.put(None)

    def begin_again(self) -> None:
        """After everything has been listed."""
        self._reports.forget()
        self._sweep_within(SETTLE_S)

    def begin_again_for(self, key: str) -> None:
        """After one set has been listed. A sweep reads the whole cluster, and most sets have no leftovers."""
        if self._reports.forget_one(key):
            self._sweep_within(SETTLE_S)

    def take(self) -> Deliveries:
        if self._sets_gone != self._router.sets_gone:
            self._sets_gone = self._router.sets_gone
            self._sweep_within(SETTLE_S)
        if time.monotonic() >= self._due_at:
            self._due_at = math.inf
            self._wanted.set()
        if self._found.empty():
            return {}
        found = self._found.get()
        deliveries = {} if found is None else self._reports.of(found, time.monotonic())
        self._sweep_within(self._reports.pause_s)
        return deliveries

    def _sweep_within(self, seconds: float) -> None:
        self._due_at = min(self._due_at, time.monotonic() + seconds)
