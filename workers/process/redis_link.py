"""A role's way to Redis: closed until the server has passed its checks, and looked after from then on."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from redis import Redis

from events.log import fitness
from events.log.connection import RedisAway, RedisProblem, Server
from events.log.installation import Claim, Installation, Taken
from events.log.store import Store
from events.scrub import scrub
from workers.process import health
from workers.process.config import Config

log = structlog.get_logger()

_RETRY_S = 0.5
_LOOK_S = 5.0
# Inherited by the roles of `arcfold run`, so that they do not each repeat the warning.
_KNOWN_POLICY = "_ARCFOLD_KNOWN_EVICTION_POLICY"
# With a shebang, a full or read-only server refuses this as it refuses the controller's scripts.
_WOULD_WRITE = "#!lua\nreturn 1"


class RedisLink:
    """Until Redis is there, `store` fails as in any outage, so a role runs its loops from the start."""

    def __init__(self, config: Config) -> None:
        """Raises `RedisProblem` if waiting would not help."""
        self._server = server = Server(config.redis_url, writes=True)
        own = Installation(config.settings.namespace, config.watch_namespace, config.landmarks)
        self._claim = Claim(own, server.address)
        self._admit()
        self.store = Store(server, server.client(), self._claim, config.watch_namespace)

    def keep(self, stop: threading.Event) -> None:
        """A thread's body. Raises `RedisProblem` if Redis turns out unfit, or another installation's."""
        look_at = time.monotonic() + _LOOK_S
        while not stop.wait(_RETRY_S):
            if self._server.closed_for:
                self._admit()
            elif health.redis_fails() or time.monotonic() >= look_at:
                look_at = time.monotonic() + _LOOK_S
                health.redis_probed(works=self._look())

    def _admit(self) -> None:
        try:
            with self._fresh() as client:
                self._server.identify(client)
                fitness.check(self._server, client)
                self._claim.assert_on(client)
                _warn_of_eviction(client)
            self._server.closed_for = ""
        except RedisAway as away:
            self._server.closed_for = str(away)

    def _look(self) -> bool:
        """Whether a process that started now could work.

        The new connection also shows if the address has moved away from a server that still answers.
        """
        try:
            with self._fresh() as client:
                self._claim.assert_on(client)
                _warn_of_eviction(client)
                if health.redis_fails():
                    client.eval(_WOULD_WRITE, 0)
                    fitness.check(self._server, client)
        except Taken:
            raise
        except RedisProblem:  # such as a changed password, which may be changed back
            return False
        return True

    @contextmanager
    def _fresh(self) -> Iterator[Redis]:
        with self._server.explaining():
            client = self._server.client(is_probe=True)
            try:
                yield client
            finally:
                client.connection_pool.disconnect()


def _warn_of_eviction(client: Redis) -> None:
    policy = scrub(fitness.eviction_policy(client) or "noeviction", 40)
    if policy not in ("noeviction", os.environ.get(_KNOWN_POLICY)):
        os.environ[_KNOWN_POLICY] = policy
        log.warning(
            f"Redis has maxmemory-policy {policy}, so once it is full it drops leases and scale sets stall: "
            "set it to noeviction"
        )
