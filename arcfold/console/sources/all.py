"""All sources, and one request's use of them."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from arcfold.console.masks import EnvValues
from arcfold.console.sources.cluster import ClusterSource, Look
from arcfold.console.sources.glances import Glance, GlanceSource
from arcfold.console.sources.logs import LogSource, Tail
from arcfold.console.sources.recent import Away, Known
from arcfold.console.sources.records import Records, RecordSource
from arcfold.errors import BadInput
from arcfold.report.words import counted, timestamp
from events.history import Hour
from events.log.browsing import Base

T = TypeVar("T")

# Even with nobody looking, so that the first page of the day is not a night old.
_IDLE_PAUSE_S = 30.0
_NO_REDIS = "REDIS_URL is not set, so waiting jobs, past jobs, usage and replays are not shown."


class Sources:
    def __init__(self, values: Mapping[str, Any]) -> None:
        """Raises `BadInput` if there is nothing that it could ever read."""
        self.env = EnvValues()
        self.cluster = ClusterSource(values, self.env)
        self.logs = LogSource(values["redis_url"], self.env) if values["redis_url"] else None
        self.glances = GlanceSource(self.logs, self.env) if self.logs else None
        self.records = RecordSource(self.logs) if self.logs else None
        try:
            self.cluster.connect()
        except Away as away:
            if not self.logs:
                raise BadInput(str(away)) from None

    def keep_fresh(self) -> None:
        def loop() -> None:
            while True:
                self.cluster.look.refresh()
                if self.glances and self.records:
                    self.glances.recent.refresh()
                    self.records.recent.refresh()
                time.sleep(_IDLE_PAUSE_S)

        threading.Thread(target=loop, name="keep-fresh", daemon=True).start()


class Visit:
    """A source that is away gives nothing, or what it last gave, and leaves a notice for the page."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.as_of = time.time()  # of the oldest part
        self._notices: dict[str, dict[str, Any]] = {}

    @property
    def notices(self) -> list[dict[str, Any]]:
        return list(self._notices.values())

    @property
    def is_partial(self) -> bool:
        return any(each["away"] for each in self.notices)

    @cached_property
    def look(self) -> Look:
        known = self._taken("cluster", "The cluster", self.sources.cluster.look.get())
        return known or Look({}, {})

    @property
    def sees_cluster(self) -> bool:
        return self.look is not None and "cluster" not in self._notices

    @cached_property
    def glances(self) -> dict[str, Glance] | None:
        """None without Redis."""
        if not self.sources.glances:
            self._note("redis", _NO_REDIS, away=False)
            return None
        known = self.sources.glances.recent.get()
        found = self._taken("redis", "Redis", known._replace(value=None) if known.problem else known)
        if found and found.unread:
            self._note(
                "logs", f"The logs of {counted(found.unread, 'set')} are still being read.", away=False
            )
        return found.of_set if found else None

    @cached_property
    def records(self) -> Records:
        """Those that have ended stay in memory while Redis is away."""
        going = [job for glance in (self.glances or {}).values() for job in glance.jobs]
        source = self.sources.records
        ended = self._taken("redis", "The job history", source.recent.get()) if source else None
        return replace(ended or Records(), going=going)

    def tail(self, key: str, size: int = 0) -> Tail | None:
        logs = self.sources.logs
        return self._from_redis(lambda: logs.tail(key, size) if logs else None, f"The log of {key}")

    def bases(self, key: str) -> list[Base]:
        logs = self.sources.logs
        return self._from_redis(lambda: logs and logs.bases(key)) or []

    def glance_now(self, key: str) -> Glance:
        glances = self.sources.glances
        return self._from_redis(lambda: glances.of(key) if glances else None) or Glance()

    def hours(self, since: float, until: float) -> list[Hour]:
        records = self.sources.records
        return self._from_redis(lambda: records and records.hours(since, until)) or []

    def _from_redis(self, read: Callable[[], T], what: str = "Redis") -> T | None:
        """A Redis that is known to be away is not asked, since each attempt could take seconds."""
        if self.glances is None or "redis" in self._notices:
            return None
        try:
            return read()
        except Away as away:
            self._note("redis", f"{what} cannot be read: {away}.")
            return None

    def _taken(self, source: str, what: str, known: Known[T]) -> T | None:
        if known.problem:
            last = f" It was last read at {timestamp(known.at)}." if known.at else ""
            self._note(source, f"{what} cannot be read: {known.problem.rstrip('.')}.{last}")
        elif known.value is None:
            self._note(source, f"{what} is still being read.")
        else:
            self.as_of = min(self.as_of, known.at)
        return known.value

    def _note(self, source: str, message: str, *, away: bool = True) -> None:
        self._notices.setdefault(source, {"source": source, "away": away, "message": message})
