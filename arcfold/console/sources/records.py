"""The job history, kept in memory and topped up, since a search would otherwise read all of it."""

import math
import sys
import time
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from arcfold.console.sources.logs import LogSource
from arcfold.console.sources.recent import Recent
from arcfold.history.sources import InRedis
from events.history import Hour, Item, JobRecord
from events.log import history
from events.settings import HOUR
from specs.fold.state import State

_REPEATED_TEXTS = ("key", "repository", "workflow", "name", "trigger", "result", "node")


@dataclass
class Records:
    """A `Source` of the history's reports."""

    began: float | None = None
    now: float = field(default_factory=time.time)
    kept: list[Item] = field(default_factory=list)
    added_at: list[float] = field(default_factory=list)  # of each; without it, all are always given
    going: list[JobRecord] = field(default_factory=list)
    totals: list[Hour] = field(default_factory=list)
    name: str = "Redis"
    states: dict[str, State] = field(default_factory=dict)  # none: a job's page takes its set's problems

    def items(self, since: float) -> list[Item]:
        # An item is added after its time, but that may be by GitHub's clock.
        return self.kept[bisect_left(self.added_at, since - HOUR) :]

    def hours(self, since: float, until: float = math.inf) -> Iterable[Hour]:
        return self.totals

    def unfinished(self) -> list[JobRecord]:
        return self.going


class RecordSource:
    def __init__(self, logs: LogSource) -> None:
        self.recent = Recent("the job history", self._read)
        self._logs = logs
        self._last, self._start = Records(), b"-"

    def hours(self, since: float, until: float) -> list[Hour]:
        """Raises `Away`."""
        with self._logs.reading() as store:
            return list(InRedis(store).hours(since, until))

    def _read(self) -> Records:
        with self._logs.reading() as store:
            began, last = history.began(store), self._last
            # What is older has been trimmed, or Redis has lost it.
            first = bisect_left(last.added_at, began) if began else len(last.kept)
            kept, added_at = last.kept[first:], last.added_at[first:]
            start = self._start if kept else b"-"
            for item_id, item in history.with_ids(store, start):
                kept.append(_compact(item))
                added_at.append(int(item_id.partition(b"-")[0]) / 1000)
                start = b"(" + item_id
        self._last, self._start = Records(began, time.time(), kept, added_at), start
        return self._last


def _compact(item: Item) -> Item:
    if not isinstance(item, JobRecord):
        return item
    return replace(item, **{name: sys.intern(getattr(item, name)) for name in _REPEATED_TEXTS})
