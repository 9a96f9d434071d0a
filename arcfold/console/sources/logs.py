"""The sets' logs in Redis, read from the nearest checkpoint and never whole."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import click
from redis import RedisError
from redis.exceptions import NoPermissionError

from arcfold.console.masks import EnvValues
from arcfold.console.sources.recent import Away
from arcfold.errors import BadInput
from arcfold.explain.history import History
from arcfold.inputs import Input
from arcfold.replay.excerpt import excerpt
from arcfold.replay.exporting import export
from arcfold.replay.walk import Log
from events.codec import UnreadableEntry
from events.facts import Entry
from events.log import browsing
from events.log.browsing import Base
from events.log.connection import RedisProblem, Server
from events.log.store import Store
from events.logfile import Header, write_log

# A checkpoint is written a moment after the entry that its base names.
_CHECKPOINT_LAG_S = 5.0


class Tail(NamedTuple):
    history: History
    since: float


class LogSource:
    """Methods raise `Away`."""

    def __init__(self, url: str, env: EnvValues) -> None:
        try:
            self._server = Server(url)
            with self._server.explaining():
                self._store = Store(self._server, self._server.client())
        except RedisProblem as problem:
            raise BadInput(str(problem)) from None
        self._env = env

    @contextmanager
    def reading(self) -> Iterator[Store]:
        try:
            yield self._store
        except NoPermissionError as error:
            words = self._server.describe(error)
            raise Away(f"Redis refused this login a right ({words}): see docs/redis.md") from None
        except RedisError as error:
            try:
                with self._server.explaining():
                    raise error
            except RedisProblem as problem:
                raise Away(str(problem)) from None
        except UnreadableEntry as error:
            raise Away(f"an entry cannot be read: {error}") from None

    def bases(self, key: str) -> list[Base]:
        with self.reading() as store:
            return browsing.bases(store, key)

    def tail(self, key: str, size: int = 0) -> Tail | None:
        """Of about `size` bytes at most, or else from the last checkpoint. None if the set has no log."""
        if not (bases := self.bases(key)):
            return None
        base, spool = base_within(bases, size), io.BytesIO()
        try:
            with self.reading() as store:
                write_log(spool, *_excerpt(store, key, base))
            spool.seek(0)
            history = History(Log(Input(f"the log of {key}", spool)))
        except click.ClickException as error:
            raise Away(error.message) from None
        self._env.learn(key, history.fold.state.templates)
        return Tail(history, base.at)

    def redacted(self, key: str, bases: list[Base], since: float, until: float) -> bytes:
        """As `arcfold export --redact` writes it."""
        base = next((each for each in reversed(bases) if each.at + _CHECKPOINT_LAG_S < since), bases[0])
        exact = next((each for each in bases if each.at == since), None)
        out = io.BytesIO()
        with self.reading() as store:
            export(out, *_excerpt(store, key, exact or base, since, until), redact=True)
        return self._env.hide_in_log(key, out.getvalue())


def base_within(bases: list[Base], size: int) -> Base:
    return next((each for each in bases if each.to_end <= size), bases[-1])


def _excerpt(
    store: Store, key: str, base: Base, since: float = 0.0, until: float = float("inf")
) -> tuple[Header, Iterator[Entry]]:
    namespace, _, name = key.partition("/")
    return excerpt(namespace, name, store.read(key, base=base.id), lambda _: since, lambda _: until)
