"""Remembers rate limits, so that every scale set that shares a credential waits them out."""

import math
import threading
import time
from typing import Protocol

from cachetools import TLRUCache

from events.failures import Cause
from workers.github.call import Call
from workers.github.reply import Reply


class Holds(Protocol):
    """Keys hold only a digest of the credential. `get` runs before every request; neither may raise."""

    def get(self, key: str, /) -> float:
        """When the hold ends, in unix seconds; 0.0 or any past time if there is none."""

    def set(self, key: str, until_unix: float, /) -> None: ...


class MemoryHolds:
    def __init__(self) -> None:
        self._until: TLRUCache[str, float] = TLRUCache(math.inf, lambda key, until, now: until, time.time)
        self._lock = threading.Lock()

    def get(self, key: str, /) -> float:
        with self._lock:
            return self._until.get(key, 0.0)

    def set(self, key: str, until_unix: float, /) -> None:
        with self._lock:
            self._until[key] = max(until_unix, self._until.get(key, 0.0))


class Limit:
    """The rate limit of one credential at one of GitHub's two APIs."""

    def __init__(self, holds: Holds, key: str, source: str) -> None:
        self._holds = holds
        self._key = key
        self._source = source

    def check(self, call: Call) -> None:
        left_s = self._holds.get(self._key) - time.time()
        if left_s > 0:
            reason = f"GitHub rate-limits the credentials in {self._source} for {math.ceil(left_s)} s more"
            raise call.failure(Cause.RATE_LIMITED, reason, retry_after_s=left_s)

    def observe(self, reply: Reply) -> Reply:
        """Raises, and begins a hold, if the reply is a rate limit."""
        if not reply.is_rate_limit:
            return reply
        until = time.time() + reply.hold_s
        if until > self._holds.get(self._key):
            self._holds.set(self._key, until)
        advice = f"the credentials in {self._source} are rate-limited for {math.ceil(reply.hold_s)} s"
        raise reply.failure(Cause.RATE_LIMITED, advice)
