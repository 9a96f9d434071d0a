"""What a process shares between all its calls to GitHub: tokens, rate limits and connections."""

import threading
import time

import httpx

from events.access import Access
from workers.github.client import ActionsClient
from workers.github.given import GivenCredentials
from workers.github.rate_limits import MemoryRateLimits, RateLimits, RegistrationCap
from workers.github.secret_reader import ObjectFinder, SecretReader, VaultReader
from workers.github.service import Service
from workers.github.token_cache import TokenCache
from workers.github.transport import ConnectionPool
from workers.github.vault import read_vault_secret

_IDLE_S = 900.0


class Connections:
    """One per process; thread-safe. `transport` and `read_vault` stand in for the network in tests."""

    def __init__(
        self,
        secrets: ObjectFinder | GivenCredentials,
        limits: RateLimits | None = None,
        *,
        timeout_s: float = 20.0,
        transport: httpx.BaseTransport | None = None,
        read_vault: VaultReader = read_vault_secret,
    ) -> None:
        self._secrets = secrets
        self._limits = MemoryRateLimits() if limits is None else limits
        self._timeout_s = timeout_s
        self._transport = transport
        self._read_vault = read_vault
        self._caches: dict[Access, TokenCache] = {}
        self._pruned_at = time.monotonic()
        self._lock = threading.Lock()
        self._per_thread = threading.local()

    def client(self, access: Access) -> ActionsClient:
        return ActionsClient(
            Service(lambda: self._token_cache(access), self._pool_of_thread, self._new_pool, self._timeout_s),
            RegistrationCap(self._limits, access.url),
        )

    def proxy_environment(self, access: Access) -> dict[str, str]:
        """The data of the runners' proxy Secret, read afresh. It holds the proxy's password."""
        return self._token_cache(access).reader.proxy_environment()

    def _token_cache(self, access: Access) -> TokenCache:
        now = time.monotonic()
        with self._lock:
            cache = self._caches.get(access)
            if cache is None:
                cache = self._caches[access] = TokenCache(access.url, self._reader(access), self._limits)
            cache.used_at = now
            if now - self._pruned_at > _IDLE_S:
                self._pruned_at = now
                # A valid token is kept even when idle: if its Secret is deleted, teardown still needs it.
                self._caches = {
                    key: kept
                    for key, kept in self._caches.items()
                    if now - kept.used_at < _IDLE_S or kept.valid_token
                }
            return cache

    def _reader(self, access: Access) -> SecretReader | GivenCredentials:
        if isinstance(self._secrets, GivenCredentials):
            return self._secrets
        return SecretReader(access, self._secrets, self._read_vault)

    def _pool_of_thread(self) -> ConnectionPool:
        pool: ConnectionPool | None = getattr(self._per_thread, "pool", None)
        if pool is None:
            pool = self._per_thread.pool = self._new_pool()
        return pool

    def _new_pool(self) -> ConnectionPool:
        return ConnectionPool(self._transport)
