"""GitHub's rate limits, shared through Redis so that every process waits them out."""

import math
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Any

from cachetools import TTLCache
from redis import RedisError

from events.log import Store
from events.log.store import milliseconds
from workers.fibers import Crowded, Places, aside
from workers.github.rate_limits import MemoryRateLimits

_FRESH_S = 1.0
_THREADS = 8
_PATIENCE_S = 0.5


class SharedRateLimits:
    """Asks Redis about a key at most once a second, and falls back on what this process knows."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known = MemoryRateLimits()
        self._fresh: TTLCache[str, bool] = TTLCache(math.inf, _FRESH_S)
        self._lock = threading.Lock()
        self._threads = Places(_THREADS)

    def get(self, key: str, /) -> float:
        with self._lock:  # marked before the read, so that only one thread waits for a Redis that hangs
            is_stale = key not in self._fresh and self._fresh.setdefault(key, True)
        if is_stale:
            self._read(key)
        return self._known.get(key)

    def set(self, key: str, until_unix: float, /) -> None:
        self._known.set(key, until_unix)
        left_ms = milliseconds(until_unix - time.time())
        hold = partial(self._store.run, "holding.hold", _name(key), until_unix, left_ms)
        with suppress(RedisError, Crowded):
            aside(hold, _PATIENCE_S, self._threads)

    def _read(self, key: str) -> None:
        with suppress(RedisError, ValueError, Crowded):
            until: Any = aside(partial(self._store.redis.get, _name(key)), _PATIENCE_S, self._threads)
            if until:
                self._known.set(key, float(until))


def _name(key: str) -> str:
    return f"arcfold:hold:{key}"
