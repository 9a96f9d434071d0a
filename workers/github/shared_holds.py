"""GitHub's rate limits, shared through Redis so that every process waits them out."""

import time
from contextlib import suppress
from typing import Any

from redis import RedisError

from events.log import Store
from events.log.store import milliseconds
from workers.github import MemoryHolds

_FRESH_S = 1.0


class SharedHolds:
    """Asks Redis about a key at most once a second, and falls back on what this process knows."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known = MemoryHolds()
        self._asked: set[str] = set()
        self._asked_since = time.monotonic()

    def get(self, key: str, /) -> float:
        if time.monotonic() - self._asked_since > _FRESH_S:
            self._asked, self._asked_since = set(), time.monotonic()
        if key not in self._asked:
            self._asked.add(key)
            with suppress(RedisError, ValueError):
                until: Any = self._store.redis.get(_name(key))
                if until:
                    self._known.set(key, float(until))
        return self._known.get(key)

    def set(self, key: str, until_unix: float, /) -> None:
        self._known.set(key, until_unix)
        with suppress(RedisError):
            self._store.run("holding.hold", _name(key), until_unix, milliseconds(until_unix - time.time()))


def _name(key: str) -> str:
    return f"arcfold:hold:{key}"
