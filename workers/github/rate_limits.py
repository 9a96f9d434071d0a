"""Remembers rate limits, so that every scale set that shares a credential waits them out."""

import math
import threading
import time
from typing import Protocol

from cachetools import TLRUCache

from events.access import parse_config_url
from events.failures import CallFailed, Cause
from workers.github.call import Call
from workers.github.reply import Reply


class RateLimits(Protocol):
    """Keys hold no credential, only its digest. `get` runs before every request; neither may raise."""

    def get(self, key: str, /) -> float:
        """When the limit ends, in unix seconds; 0.0 or any past time if there is none."""

    def set(self, key: str, until_unix: float, /) -> None: ...


class MemoryRateLimits:
    def __init__(self) -> None:
        self._until: TLRUCache[str, float] = TLRUCache(math.inf, lambda key, until, now: until, time.time)
        self._lock = threading.Lock()

    def get(self, key: str, /) -> float:
        with self._lock:
            return self._until.get(key, 0.0)

    def set(self, key: str, until_unix: float, /) -> None:
        with self._lock:
            self._until[key] = max(until_unix, self._until.get(key, 0.0))


class RateLimit:
    """The rate limit of one credential at one of GitHub's two APIs."""

    def __init__(self, limits: RateLimits, key: str, source: str) -> None:
        self._limits = limits
        self._key = key
        self._source = source

    def check(self, call: Call) -> None:
        left_s = self._limits.get(self._key) - time.time()
        if left_s > 0:
            reason = f"GitHub rate-limits the credentials in {self._source} for {math.ceil(left_s)} s more"
            raise call.failure(Cause.RATE_LIMITED, reason, retry_after_s=left_s)

    def observe(self, reply: Reply) -> Reply:
        """If the reply is a rate limit, records it and raises."""
        if not reply.is_rate_limit:
            return reply
        until = time.time() + reply.rate_limit_s
        if until > self._limits.get(self._key):
            self._limits.set(self._key, until)
        advice = f"the credentials in {self._source} are rate-limited for {math.ceil(reply.rate_limit_s)} s"
        raise reply.failure(Cause.RATE_LIMITED, advice)


class RegistrationCap:
    """GitHub's cap on new runners. It covers an organization's repositories too, whoever registers them."""

    def __init__(self, limits: RateLimits, url: str) -> None:
        self._limits = limits
        self._url = url

    def check(self, call: Call) -> None:
        left_s = self._limits.get(self._key) - time.time()
        if left_s > 0:
            reason = "GitHub has capped this organization's registrations"
            raise call.failure(Cause.REGISTRATIONS_CAPPED, reason, retry_after_s=left_s)

    def observe(self, failed: CallFailed) -> CallFailed:
        if failed.cause is Cause.REGISTRATIONS_CAPPED:
            self._limits.set(self._key, time.time() + failed.failure.retry_after_s)
        return failed

    @property
    def _key(self) -> str:
        try:
            config = parse_config_url(self._url)
        except ValueError as error:
            raise CallFailed(Cause.INVALID, str(error)) from None
        return f"registrations:{config.host}/{config.organization}/{config.enterprise}".lower()
