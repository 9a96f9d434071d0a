"""Fires timers, renews lost wake-ups, takes back dead workers' calls, and makes room in a full Redis."""

import math
import threading
import time

from redis import RedisError
from redis.exceptions import OutOfMemoryError

from events.log import Store
from events.log.working import make_room, sweep
from workers.outage import Outage

_INTERVAL_S = 0.5


class Sweeper:
    def __init__(self, store: Store, outage: Outage) -> None:
        self._store = store
        self._outage = outage
        self._due_at = math.inf
        self._changed = threading.Condition()

    def expect_timer(self, in_s: float) -> None:
        due_at = time.monotonic() + in_s
        with self._changed:
            if due_at < self._due_at:
                self._due_at = due_at
                self._changed.notify()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self.expect_timer(min(self._sweep(), _INTERVAL_S))
            except RedisError as error:
                self._outage.failed(error)
                self.expect_timer(_INTERVAL_S)
            with self._changed:
                while (left_s := self._due_at - time.monotonic()) > 0:
                    self._changed.wait(left_s)
                self._due_at = math.inf

    def _sweep(self) -> float:
        try:
            next_timer_s = sweep(self._store)
        except OutOfMemoryError:
            make_room(self._store)
            raise
        return math.inf if next_timer_s is None else next_timer_s
