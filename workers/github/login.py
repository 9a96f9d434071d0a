"""Keeps one `Access` signed in: the cached admin token, and the single flight that renews it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from events.access import parse_config_url
from events.failures import CallFailed, Cause, Failure
from workers.github.call import Call
from workers.github.chain import Grant, run_chain
from workers.github.holds import Holds
from workers.github.route import Route
from workers.github.sources import Sources

_FAILURE_MEMORY_S = 2.0
_EARLY_RENEWAL_SHARE = 0.25  # of the call's time; the rest is kept for the call itself


class Login:
    """Thread-safe. The lock is held only to renew, and a caller with a valid token never waits for it."""

    def __init__(self, url: str, sources: Sources, holds: Holds) -> None:
        self.sources = sources
        self.used_at = time.monotonic()
        self._url = url
        self._holds = holds
        self._flight = threading.Lock()
        self._grant: Grant | None = None
        self._route: Route | None = None
        self._route_read_at = 0.0
        self._failed: tuple[Failure, float] | None = None

    @property
    def valid_grant(self) -> Grant | None:
        grant = self._grant
        return grant if grant is not None and time.time() < grant.expires_at else None

    @property
    def last_grant(self) -> Grant | None:
        return self._grant

    def grant(self, call: Call) -> Grant:
        grant = self.valid_grant
        if grant is None:
            with self._in_flight(call):
                return self.valid_grant or self._renew(call)
        if time.time() >= grant.renew_at and self._flight.acquire(blocking=False):
            try:
                with suppress(CallFailed):
                    if self._grant is grant:
                        self._renew(call.step(call.what, _EARLY_RENEWAL_SHARE))
            finally:
                self._flight.release()
            return self._grant or grant
        return grant

    def replace(self, call: Call, stale: Grant | None, *, revoked: bool = False) -> Grant:
        """Runs the chain, unless another thread has replaced `stale` meanwhile."""
        with self._in_flight(call):
            current = self.valid_grant
            if current is not None and current is not stale:
                return current
            if revoked:
                self._grant = None
            return self._renew(call)

    def remember(self, failed: CallFailed) -> CallFailed:
        """Until it is forgotten, callers get this failure instead of a new run of the chain."""
        wait_s = failed.failure.retry_after_s
        self._failed = failed.failure, time.monotonic() + min(_FAILURE_MEMORY_S, wait_s or _FAILURE_MEMORY_S)
        return failed

    def route(self, call: Call) -> Route:
        route = self._route
        if route is None:
            with self._in_flight(call):
                return self._route or self._read_route()
        if route.suspect and time.monotonic() >= self._route_read_at + _FAILURE_MEMORY_S:
            with suppress(CallFailed):
                return self._read_route()
        return route

    @contextmanager
    def _in_flight(self, call: Call) -> Iterator[None]:
        if not self._flight.acquire(timeout=call.time_left_s):
            raise call.failure(
                Cause.UNAVAILABLE, f"signing in with {self.sources.name} did not finish in time"
            )
        try:
            yield
        finally:
            self._flight.release()

    def _renew(self, call: Call) -> Grant:
        if self._failed is not None and time.monotonic() < self._failed[1]:
            failure = self._failed[0]
            raise CallFailed(failure.cause, failure.message, failure.status, failure.retry_after_s)
        try:
            self._grant = self._sign_in_twice(call)
        except CallFailed as failed:
            self.remember(failed)
            raise
        return self._grant

    def _sign_in_twice(self, call: Call) -> Grant:
        """The Secret may have been rotated just now, and GitHub at times refuses a token it just issued."""
        try:
            return self._sign_in(call)
        except CallFailed as failed:
            if failed.cause is not Cause.CREDENTIALS_REJECTED or failed.failure.status not in (401, 403):
                raise
        return self._sign_in(call)

    def _sign_in(self, call: Call) -> Grant:
        try:
            config = parse_config_url(self._url)
        except ValueError as error:
            raise CallFailed(Cause.INVALID, str(error)) from None
        credential = self.sources.credential()
        return run_chain(call, self._read_route(), config, credential, self.sources.name, self._holds)

    def _read_route(self) -> Route:
        self._route_read_at = time.monotonic()
        self._route = self.sources.route()
        return self._route
