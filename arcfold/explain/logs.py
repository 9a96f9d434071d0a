"""The controller's logs on Redis, which add history to what the cluster shows. `explain` can do without."""

import tempfile
from collections.abc import Callable
from typing import TypeVar

import click
from redis import RedisError

from arcfold.errors import warn
from arcfold.inputs import Input
from arcfold.replay.excerpt import excerpt
from arcfold.replay.walk import Log
from events.codec import UnreadableEntry
from events.log import RedisProblem, Store, connect
from events.logfile import write_log

T = TypeVar("T")


class Logs:
    def __init__(self, url: str | None) -> None:
        self.keys: list[str] = []
        self._store: Store | None = None
        try:
            if url:
                self._store = connect(url)
                self.keys = self._store.sets()
        except RedisProblem as problem:
            warn(f"going on without the logs: {problem}")
        except RedisError as error:
            warn(f"going on without the logs: {self._describe(error)}")

    def read(self, key: str, use: Callable[[Log], T]) -> T | None:
        """None if the set has no log that can be read."""
        if not self._store or key not in self.keys:
            return None
        namespace, _, name = key.partition("/")
        try:
            with tempfile.TemporaryFile() as spool:
                write_log(spool, *excerpt(namespace, name, self._store.read(key)))
                spool.seek(0)
                return use(Log(Input("its export", spool)))
        except (RedisError, UnreadableEntry, click.ClickException) as error:
            warn(f"going on without the log of {key}: {self._describe(error)}")
            return None

    def close(self) -> None:
        if self._store:
            self._store.close()

    def _describe(self, error: Exception) -> str:
        return self._store.server.describe(error) if self._store else type(error).__name__
