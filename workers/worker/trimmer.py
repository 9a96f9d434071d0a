"""Keeps every log within the retention, idle sets' too, and all of them together within the total."""

import time
from bisect import bisect_right
from collections.abc import Sequence

from events.log import Store, history
from events.log.trimming import (
    LogSize,
    appended_bytes,
    ask_for_fold,
    cut,
    drop_retired,
    journaled_memory,
    measure,
    rewrite_journal,
)
from workers.process.config import MIB, Config

# A trim measures every log, so it waits until there has been this much time or growth for each.
_PAUSE_S_A_LOG = 0.06
_GROWTH_A_LOG = 512
_HISTORY_TRIM_S = 10.0
_KEPT_WHEN_FULL = 0.75
_REWRITE_BELOW = 0.75  # of the most memory that the append-only file may take to load
_WORTH_A_REWRITE = 8 * MIB


def share(logs: Sequence[LogSize], total: int) -> int:
    """The largest size for each log at which all fit the total, so that the largest are cut first."""

    def kept(size: int) -> int:
        return sum(min(log.size, max(size, log.needed)) for log in logs)

    largest = max((log.size for log in logs), default=0)
    return max(0, bisect_right(range(largest + 1), total, key=kept) - 1)


class Trimmer:
    """Used by one thread. Methods raise `RedisError`."""

    def __init__(self, config: Config, store: Store) -> None:
        self._store = store
        self._keep_s = config.retention_s
        self._size = config.retention_bytes
        self._total = config.retention_total_bytes
        self._history = config.history_s, config.history_size
        self._trim_at = self._trim_history_at = 0.0
        self._little_growth = range(0)
        self._asked: set[str] = set()
        self._journal_peak: int | None = None

    def is_due(self) -> bool:
        return time.monotonic() >= self._trim_at or appended_bytes(self._store) not in self._little_growth

    def trim(self) -> int:
        """Returns the bytes freed."""
        appended, logs = appended_bytes(self._store), measure(self._store)
        freed = self._fit(logs, self._total)
        self._trim_at = time.monotonic() + _PAUSE_S_A_LOG * len(logs)
        self._little_growth = range(appended, appended + _GROWTH_A_LOG * len(logs))
        self._ask_for_checkpoints(logs)
        if time.monotonic() >= self._trim_history_at:
            self._trim_history_at = time.monotonic() + _HISTORY_TRIM_S
            history.trim(self._store, *self._history)
        self._shrink_journal()
        return freed

    def make_room(self) -> None:
        """Gives up a part of the history that the retention would keep."""
        logs = measure(self._store)
        size = sum(log.size for log in logs)
        self._fit(logs, int(_KEPT_WHEN_FULL * size))
        history.give_way(self._store, max(size, MIB), _KEPT_WHEN_FULL)

    def _fit(self, logs: list[LogSize], total: int | None) -> int:
        dropped = self._unwanted(logs, total)
        kept = [log for log in logs if log.key not in dropped]
        size = self._size if total is None else min(self._size, share(kept, total))
        return sum(drop_retired(self._store, key) for key in dropped) + sum(
            cut(self._store, log.key, self._keep_s, size)
            for log in kept
            if log.size > max(size, log.needed) or log.history_s > self._keep_s
        )

    def _unwanted(self, logs: list[LogSize], total: int | None) -> set[str]:
        """Deleted sets past the retention, and then the oldest, while no cut could meet the total."""
        excess = 0 if total is None else sum(log.needed for log in logs) - total
        unwanted = set()
        for log in sorted(logs, key=lambda log: -log.quiet_s):
            if log.retired and (excess > 0 or log.quiet_s > self._keep_s):
                unwanted.add(log.key)
                excess -= log.needed
        return unwanted

    def _ask_for_checkpoints(self, logs: list[LogSize]) -> None:
        """Only a fold writes one. Each set is asked once, since its state alone may exceed the size."""
        too_long = {log.key for log in logs if log.needed > self._size and not log.retired}
        for key in too_long - self._asked:
            ask_for_fold(self._store, key)
        self._asked = too_long

    def _shrink_journal(self) -> None:
        """Redis loads all that its file ever held, and by itself rewrites it only once it has doubled."""
        if memory := journaled_memory(self._store):
            peak = max(self._journal_peak or memory.peak, memory.used)
            shrunk = memory.used < min(_REWRITE_BELOW * peak, peak - _WORTH_A_REWRITE)
            self._journal_peak = memory.used if shrunk and rewrite_journal(self._store) else peak
