"""What a process shares between all its calls to GitHub: tokens, rate limits and connections."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from weakref import WeakValueDictionary

import httpx

from events.access import Access
from workers.fibers import Places
from workers.github.client import ActionsClient
from workers.github.given import GivenCredentials
from workers.github.rate_limits import MemoryRateLimits, RateLimits, RegistrationCap
from workers.github.secret_reader import ObjectFinder, SecretReader, VaultReader
from workers.github.service import Service
from workers.github.token_cache import TokenCache
from workers.github.transport import ConnectionPool
from workers.github.vault import read_vault_secret

_IDLE_S = 900.0
# How many threads may read for fibers. A vault or a Secret that hangs then holds up only its own sets.
_READERS_OF_CLUSTER = 32
_READERS_OF_VAULT = 16
_READERS_OF_SECRET = 2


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
        self._cluster_readers = Places(_READERS_OF_CLUSTER)
        self._readers: WeakValueDictionary[object, Places] = WeakValueDictionary()
        self._pruned_at = time.monotonic()
        self._lock = threading.Lock()
        self._per_thread = threading.local()

    def client(self, access: Access) -> ActionsClient:
        """For threads, each of which keeps its connections."""
        return self._client(access, self._pool_of_thread)

    @contextmanager
    def briefly(self, access: Access) -> Iterator[ActionsClient]:
        """For a fiber, which is to keep none. A `MessageQueue` has its own, and so can go on using this."""
        with closing(self._new_pool()) as pool:
            yield self._client(access, lambda: pool)

    def proxy_environment(self, access: Access) -> dict[str, str]:
        """The data of the runners' proxy Secret, read afresh. It holds the proxy's password."""
        return self._token_cache(access).reader.proxy_environment()

    def _client(self, access: Access, pool: Callable[[], ConnectionPool]) -> ActionsClient:
        return ActionsClient(
            Service(lambda: self._token_cache(access), pool, self._new_pool, self._timeout_s),
            RegistrationCap(self._limits, access.url),
        )

    def _token_cache(self, access: Access) -> TokenCache:
        now = time.monotonic()
        with self._lock:
            cache = self._caches.get(access)
            if cache is None:
                cache = TokenCache(access.url, self._reader(access), self._limits, *self._threads(access))
                self._caches[access] = cache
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

    def _threads(self, access: Access) -> tuple[Places, ...]:
        if access.vault and access.vault.type:
            return (self._readers.setdefault(access.vault, Places(_READERS_OF_VAULT)),)
        of_secret = self._readers.setdefault((access.namespace, access.secret), Places(_READERS_OF_SECRET))
        return of_secret, self._cluster_readers

    def _pool_of_thread(self) -> ConnectionPool:
        pool: ConnectionPool | None = getattr(self._per_thread, "pool", None)
        if pool is None:
            pool = self._per_thread.pool = self._new_pool()
        return pool

    def _new_pool(self) -> ConnectionPool:
        return ConnectionPool(self._transport)
