"""Tells the other processes when a role's working loop is stuck, while another thread keeps its lease."""

import math
import threading
import time
from contextlib import suppress

from redis import RedisError

from events.log import Store, presence
from specs.status.lookout import Pace
from workers.process import health
from workers.process.config import Config


class Pulse:
    """Late until the loop's first turn."""

    def __init__(self, config: Config, store: Store) -> None:
        self._store = store
        self._limit_s = max(Pace(config.outage_delay_s).stuck, config.lease_s)
        self._turned_at = -math.inf
        self._said_of = ""
        self._lock = threading.Lock()

    @property
    def is_late(self) -> bool:
        return time.monotonic() - self._turned_at > self._limit_s

    def turned(self) -> None:
        with self._lock, suppress(RedisError):  # what was said expires too
            self._turned_at = time.monotonic()
            if self._said_of and not health.stuck_loops():
                said_of, self._said_of = self._said_of, ""
                presence.say_working(self._store.redis, said_of)

    def publish(self, who: str) -> None:
        """With each renewal of the lease."""
        with self._lock, suppress(RedisError):
            if self.is_late or health.stuck_loops():
                self._said_of = who
                presence.say_stuck(self._store.redis, who, self._limit_s)
