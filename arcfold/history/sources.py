"""Where the history comes from: Redis, or exported logs, from which it is derived again."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from redis import RedisError

from arcfold.errors import BadInput, Problem, warn
from arcfold.replay.walk import MISFITS, Log, open_log
from events.codec import UnreadableEntry, in_fold_order
from events.facts import Checkpoint, Decision, Entry
from events.history import Hour, Item, JobRecord, Level, identity
from events.log import history
from events.log.connection import RedisProblem, Server
from events.log.store import Store
from events.settings import HOUR
from specs.fold.engine import Fold
from specs.fold.state import State
from specs.history.ledger import Ledger


class Source(Protocol):
    name: str
    began: float | None  # nothing is known of the time before
    now: float
    states: dict[str, State]  # of the sets that `unfinished` has given jobs of

    def items(self, since: float) -> Iterable[Item]:
        """Oldest first, within a set. Some may be older than `since`."""

    def hours(self, since: float, until: float = math.inf) -> Iterable[Hour]:
        """Redis knows past hours only whole, so it also gives those that reach into the period."""

    def unfinished(self) -> Iterable[JobRecord]:
        """As they would be recorded if they ended now."""


class InRedis:
    def __init__(self, store: Store) -> None:
        self.name, self.began, self.now = "Redis", history.began(store), time.time()
        self.states: dict[str, State] = {}
        self._store = store

    def items(self, since: float) -> Iterator[Item]:
        # An item is added after its time, but that may be by GitHub's clock.
        return history.items(self._store, since - HOUR)

    def hours(self, since: float, until: float = math.inf) -> Iterator[Hour]:
        if since < self.now:
            yield from (each for each in history.hours(self._store, since) if each.at < until)
        for key, (start, level) in history.levels(self._store).items():
            yield from _by_hour(key, level, max(start, since), min(self.now, until))

    def unfinished(self) -> Iterator[JobRecord]:
        for key, (_, level) in history.levels(self._store).items():
            if level.has_jobs:
                try:
                    yield from self._unfinished_of(key)
                except (UnreadableEntry, ValueError) as error:
                    warn(f"going on without the unfinished jobs of {key}: {error}")

    def _unfinished_of(self, key: str) -> list[JobRecord]:
        fold = Fold(*key.split("/"))
        ledger, has_begun = Ledger(fold), False
        for entry in in_fold_order(self._store.read(key, from_last_checkpoint=True)):
            if not (has_begun and isinstance(entry.event, Checkpoint)):
                fold.apply(entry)
                ledger.see(entry)
            has_begun = True
        self.states[key] = fold.state
        return ledger.unfinished(self.now)


class InExports:
    """Exports of one set may overlap. A job and a minute count once all the same."""

    def __init__(self, name: str) -> None:
        self.name, self.now = name, 0.0
        self.began: float | None = None
        self.states: dict[str, State] = {}
        self._items: dict[tuple[str, bytes], Item] = {}
        self._unfinished: dict[tuple[int, str], JobRecord] = {}
        self._levels: dict[str, list[tuple[float, float, Level]]] = defaultdict(list)

    def add(self, log: Log) -> None:
        with self.following(log):
            log.folded()

    @contextmanager
    def following(self, log: Log) -> Iterator[None]:
        """Adds a log that the block reads to its end, since a pipe can be read only once."""
        key, ledger = f"{log.header.namespace}/{log.header.name}", Ledger(log.fold)
        since, level = log.first_at, Level()

        def see(entry: Entry) -> None:
            nonlocal since, level
            try:
                ledger.see(entry)
            except MISFITS as error:
                raise log.misfit(error) from None
            if isinstance(entry.event, Decision) and log.fold.state.complete and ledger.level != level:
                self._levels[key].append((since, log.last_at, level))
                since, level = log.last_at, ledger.level

        log.on_applied = see
        yield
        self._levels[key].append((since, log.last_at, level))
        try:
            ledger.pass_time(log.last_at)
            unfinished = ledger.unfinished(log.last_at)
        except MISFITS as error:
            raise log.misfit(error) from None
        self.states[key] = log.fold.state
        for item in ledger.items:
            self._items.setdefault((key, identity(item)), item)
        self._unfinished |= {(each.run_id, each.id): each for each in unfinished}
        self.began, self.now = min(self.began or log.first_at, log.first_at), max(self.now, log.last_at)

    def items(self, since: float) -> list[Item]:
        return sorted(self._items.values(), key=lambda item: item.at)

    def hours(self, since: float, until: float = math.inf) -> Iterator[Hour]:
        for key, spans in self._levels.items():
            counted_until = since
            for start, end, level in sorted(spans, key=lambda span: span[:2]):
                yield from _by_hour(key, level, max(start, counted_until), min(end, until))
                counted_until = max(counted_until, end)

    def unfinished(self) -> list[JobRecord]:
        ended = {(each.run_id, each.id): each for each in self.items(0) if isinstance(each, JobRecord)}
        return [
            each
            for job, each in self._unfinished.items()
            if job not in ended or not (ended[job].runner or ended[job].at >= each.at)
        ]


def from_exports(paths: Sequence[str]) -> InExports:
    source = InExports(", ".join("standard input" if path == "-" else path for path in paths))
    for path in paths:
        with open_log(path) as log:
            if log.header.source == "record":
                raise BadInput(
                    f"{log.source.name} is a recording of stock ARC, which holds no word from GitHub on "
                    "its jobs; give a log that `arcfold export` wrote"
                )
            source.add(log)
    return source


@contextmanager
def opened_store(url: str) -> Iterator[Store]:
    """Redis's failures, also those within the block, become errors for the user."""
    try:
        server = Server(url)
    except RedisProblem as problem:
        raise BadInput(str(problem)) from None
    try:
        store = Store(server)
    except RedisProblem as problem:
        raise Problem(str(problem)) from None
    try:
        yield store
    except RedisError as error:
        raise Problem(f"Redis failed ({server.describe(error)}): try again") from None
    finally:
        store.close()


@contextmanager
def opened(paths: Sequence[str], redis_url: str | None) -> Iterator[Source]:
    if paths:
        yield from_exports(paths)
        return
    if not redis_url:
        raise BadInput("REDIS_URL is not set: give the controller's, or name an exported log with -f")
    with opened_store(redis_url) as store:
        try:
            yield InRedis(store)
        except UnreadableEntry as error:
            raise Problem(f"cannot read an entry of the job history: {error}") from None


def _by_hour(key: str, level: Level, start: float, end: float) -> Iterator[Hour]:
    while start < end and (level.idle or level.starting):
        hour = int(start - start % HOUR)
        seconds = min(end, hour + HOUR) - start
        yield Hour(key, hour, level.idle * seconds, level.starting * seconds)
        start = hour + HOUR
