"""What a process shares between all its calls to GitHub: tokens, rate limits and connections."""

import threading
import time

import httpx

from events.access import Access
from workers.github.client import ActionsClient
from workers.github.holds import Holds, MemoryHolds
from workers.github.line import Line
from workers.github.login import Login
from workers.github.service import Service
from workers.github.sources import ObjectFinder, Sources, VaultReader
from workers.github.vault import read_vault_secret

_IDLE_S = 900.0


class Connections:
    """One per process; thread-safe. `transport` and `read_vault` stand in for the network in tests."""

    def __init__(
        self,
        cluster: ObjectFinder,
        holds: Holds | None = None,
        *,
        timeout_s: float = 20.0,
        transport: httpx.BaseTransport | None = None,
        read_vault: VaultReader = read_vault_secret,
    ) -> None:
        self._cluster = cluster
        self._holds = MemoryHolds() if holds is None else holds
        self._timeout_s = timeout_s
        self._transport = transport
        self._read_vault = read_vault
        self._logins: dict[Access, Login] = {}
        self._pruned_at = time.monotonic()
        self._lock = threading.Lock()
        self._per_thread = threading.local()

    def client(self, access: Access) -> ActionsClient:
        return ActionsClient(
            Service(lambda: self._login(access), self._thread_line, self._new_line, self._timeout_s)
        )

    def forget(self, access: Access) -> None:
        """Drops the cached token, so that the next call reads the credentials again."""
        with self._lock:
            self._logins.pop(access, None)

    def proxy_environment(self, access: Access) -> dict[str, str]:
        """The data of the runners' proxy Secret, read afresh. It holds the proxy's password."""
        return self._login(access).sources.proxy_environment()

    def _login(self, access: Access) -> Login:
        now = time.monotonic()
        with self._lock:
            login = self._logins.get(access)
            if login is None:
                sources = Sources(access, self._cluster, self._read_vault)
                login = self._logins[access] = Login(access.url, sources, self._holds)
            login.used_at = now
            if now - self._pruned_at > _IDLE_S:
                self._pruned_at = now
                # A valid token is kept however idle: it may be all that is left of a deleted Secret.
                self._logins = {
                    key: kept
                    for key, kept in self._logins.items()
                    if now - kept.used_at < _IDLE_S or kept.valid_grant
                }
            return login

    def _thread_line(self) -> Line:
        line: Line | None = getattr(self._per_thread, "line", None)
        if line is None:
            line = self._per_thread.line = self._new_line()
        return line

    def _new_line(self) -> Line:
        return Line(self._transport)
