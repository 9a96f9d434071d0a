"""Logs that something is down, and that it is back, without a flood."""

import math
import threading
import time

import structlog
from redis.exceptions import OutOfMemoryError

from events.log import Store
from events.scrub import scrub
from workers.process import health

log = structlog.get_logger()

_REMINDER_S = 30.0
_RETRIED_WITHIN_S = 2.0


class Outage:
    """Thread-safe, so that all who depend on one server share one voice."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._logged_at = self._failed_at = -math.inf
        self._announced = False
        self._lock = threading.Lock()

    @property
    def goes_on(self) -> bool:
        """Something keeps failing, though other calls may work."""
        return time.monotonic() - self._failed_at < _RETRIED_WITHIN_S

    def failed(self, error: Exception) -> None:
        self._failed_at = time.monotonic()
        with self._lock:
            if time.monotonic() - self._logged_at < _REMINDER_S:
                return
            self._logged_at, self._announced = time.monotonic(), True
        log.warning(f"cannot use {self._what}; will keep trying", error=self._describe(error))

    def over(self) -> None:
        with self._lock:
            announced, self._announced = self._announced, False
        if announced:
            log.info(f"{self._what} answers again")

    def _describe(self, error: Exception) -> str:
        return scrub(str(error) or type(error).__name__)


class RedisOutage(Outage):
    def __init__(self, store: Store) -> None:
        super().__init__("Redis")
        self._server = store.server

    def failed(self, error: Exception, loop: health.Loop | None = None) -> None:
        if not isinstance(error, OutOfMemoryError):  # which no restart cures
            health.redis_failed(loop)
        super().failed(error)

    def over(self) -> None:
        health.redis_answered()
        super().over()

    def _describe(self, error: Exception) -> str:
        return self._server.closed_for or self._server.describe(error)
