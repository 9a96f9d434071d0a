"""Caches the admin token and the network settings of one `Access`. One caller at a time renews them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from events.access import ConfigUrl, parse_config_url
from events.failures import CallFailed, Cause, Failure
from workers.fibers import Crowded, Places, aside
from workers.github.call import Call
from workers.github.given import GivenCredentials
from workers.github.network import Network
from workers.github.rate_limits import RateLimits
from workers.github.secret_reader import SecretReader
from workers.github.sign_in import AdminToken, NewTokenRefused, RestApi, sign_in

T = TypeVar("T")

_FAILURE_MEMORY_S = 2.0
_EARLY_RENEWAL_SHARE = 0.25  # of the call's time; the rest is kept for the call itself


class TokenCache:
    """Thread-safe. The lock is held only to renew, and a caller with a valid token never waits for it."""

    def __init__(
        self, url: str, reader: SecretReader | GivenCredentials, limits: RateLimits, *threads: Places
    ) -> None:
        """`threads` limit those on which fibers use the reader."""
        self.reader = reader
        self.used_at = time.monotonic()
        self._url = url
        self._limits = limits
        self._threads = threads
        self._lock = Places(1)
        self.last_token: AdminToken | None = None
        self._network: Network | None = None
        self._network_read_at = 0.0
        self._failed: tuple[Failure, float] | None = None

    @property
    def config(self) -> ConfigUrl:
        try:
            return parse_config_url(self._url)
        except ValueError as error:
            raise CallFailed(Cause.INVALID, str(error)) from None

    @property
    def valid_token(self) -> AdminToken | None:
        token = self.last_token
        return token if token is not None and time.time() < token.expires_at else None

    def token(self, call: Call) -> AdminToken:
        token = self.valid_token
        if token is None:
            with self._locked(call):
                return self.valid_token or self._renew(call)
        if time.time() >= token.renew_at and self._lock.acquire(0.0):
            try:
                with suppress(CallFailed):
                    if self.last_token is token:
                        self._renew(call.step(call.what, _EARLY_RENEWAL_SHARE))
            finally:
                self._lock.release()
            return self.last_token or token
        return token

    def replace(self, call: Call, stale: AdminToken | None, *, revoked: bool = False) -> AdminToken:
        """Signs in, unless another thread has replaced `stale` meanwhile."""
        with self._locked(call):
            current = self.valid_token
            if current is not None and current is not stale:
                return current
            if revoked:
                self.last_token = None
            return self._renew(call)

    def remember(self, failed: CallFailed) -> CallFailed:
        """For a moment, callers get this failure instead of signing in again."""
        wait_s = failed.failure.retry_after_s
        self._failed = failed.failure, time.monotonic() + min(_FAILURE_MEMORY_S, wait_s or _FAILURE_MEMORY_S)
        return failed

    def network(self, call: Call) -> Network:
        network = self._network
        if network is None:
            with self._locked(call):
                return self._network or self._read_network(call)
        if network.may_be_stale and time.monotonic() >= self._network_read_at + _FAILURE_MEMORY_S:
            with suppress(CallFailed):
                return self._read_network(call)
        return network

    def rest_api(self, call: Call) -> RestApi:
        config, credential = self.config, self._read(call, self.reader.credential)
        return RestApi(call, self.network(call), config, credential, self.reader.name, self._limits)

    @contextmanager
    def _locked(self, call: Call) -> Iterator[None]:
        if not self._lock.acquire(call.time_left_s):
            raise call.failure(
                Cause.UNAVAILABLE, f"signing in with {self.reader.name} did not finish in time"
            )
        try:
            yield
        finally:
            self._lock.release()

    def _renew(self, call: Call) -> AdminToken:
        if self._failed is not None and time.monotonic() < self._failed[1]:
            failure = self._failed[0]
            raise CallFailed(failure.cause, failure.message, failure.status, failure.retry_after_s)
        try:
            self.last_token = self._sign_in_with_retry(call)
        except CallFailed as failed:
            self.remember(failed)
            raise
        return self.last_token

    def _sign_in_with_retry(self, call: Call) -> AdminToken:
        """The Secret may have been rotated just now."""
        try:
            return self._sign_in(call)
        except NewTokenRefused:
            raise
        except CallFailed as failed:
            if failed.cause is not Cause.CREDENTIALS_REJECTED or failed.failure.status not in (401, 403):
                raise
        return self._sign_in(call)

    def _sign_in(self, call: Call) -> AdminToken:
        config, credential = self.config, self._read(call, self.reader.credential)
        return sign_in(call, self._read_network(call), config, credential, self.reader.name, self._limits)

    def _read_network(self, call: Call) -> Network:
        self._network_read_at = time.monotonic()
        self._network = self._read(call, self.reader.network)
        return self._network

    def _read(self, call: Call, read: Callable[[], T]) -> T:
        try:
            return aside(read, call.time_left_s, *self._threads)
        except Crowded:
            raise call.failure(Cause.UNAVAILABLE, f"{self.reader.name} could not be read in time") from None
