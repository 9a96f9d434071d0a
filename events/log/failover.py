"""Leaves a server that is no longer the one behind the address.

After a failover behind a proxy or a DNS name, old connections stay open to the demoted server, and refuse
writes or hang. One that does so ends them all, since each would otherwise have to time out by itself.
"""

import threading
from functools import cache
from typing import Any

import redis
from redis.exceptions import MasterDownError, ReadOnlyError

_SIGNS = (ReadOnlyError, MasterDownError, redis.TimeoutError, redis.ConnectionError)


class Era:
    """Shared by the connections that were opened since the last sign of a failover."""

    over = False


class Occupant:
    """Which server is behind an address."""

    def __init__(self) -> None:
        self.run_id = ""  # stays empty where INFO is forbidden
        self._era = Era()
        self._lock = threading.Lock()

    def met(self, run_id: str) -> Era:
        """For a new connection, which has reached this server."""
        with self._lock:
            self._era.over |= run_id != self.run_id
            if self._era.over:
                self._era = Era()
            self.run_id = run_id
            return self._era


@cache
def occupant_of(address: str) -> Occupant:
    """One for the whole process, so that what one client notices moves them all."""
    return Occupant()


class _Mortal(redis.connection.AbstractConnection):
    era: Era | None = None  # none while it is being opened

    def disconnect(self, *arguments: Any, **options: Any) -> None:
        self.era = None
        super().disconnect(*arguments, **options)  # type: ignore[no-untyped-call]

    def can_read(self, timeout: float = 0) -> bool:
        """A pool asks this before it hands a connection out, and a subscriber before each wait."""
        if self.era and self.era.over:
            self.disconnect()
            raise redis.ConnectionError("the address may lead to another server now")
        return super().can_read(timeout)

    def read_response(self, *arguments: Any, **options: Any) -> Any:
        era = self.era
        try:
            return super().read_response(*arguments, **options)
        except _SIGNS:
            if era:
                era.over = True
            raise


def mortal(connection_class: type) -> type:
    """The same kind of connection, which opens anew once its `era` is over."""
    return type(connection_class.__name__, (_Mortal, connection_class), {})
