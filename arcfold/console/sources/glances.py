"""Every set's present state by its log: what waits, what runs, and how it stands if the cluster is away."""

import time
from typing import Any, NamedTuple

from arcfold.console.masks import EnvValues
from arcfold.console.sources.logs import LogSource
from arcfold.console.sources.recent import Recent
from arcfold.explain.diagnose import report_on
from arcfold.report.from_log import has_decided, scene_of
from arcfold.status.views import Status, fields
from events.codec import UnreadableEntry, in_fold_order
from events.facts import Checkpoint
from events.history import JobRecord
from events.log import browsing, history
from events.log.store import Store
from specs.capacity.demand import oldest_wait_began
from specs.fold.engine import Fold
from specs.history.ledger import Ledger
from specs.scale_set.queries import statistics

# What does not fit in a round keeps its last glance, and is first in the next.
ROUND_S = 1.0


class Glance(NamedTuple):
    """Empty if the log cannot be folded. The set's own page then says why."""

    row: dict[str, Any] | None = None  # as `arcfold status` has it; None if the set is gone
    waiting: int | None = None
    waiting_since: float = 0.0
    jobs: tuple[JobRecord, ...] = ()  # that have not ended


class Glances(NamedTuple):
    of_set: dict[str, Glance]
    unread: int  # logs that have not had their first turn


class _Taken(NamedTuple):
    glance: Glance
    last_entry: bytes
    at: float


class GlanceSource:
    def __init__(self, logs: LogSource, env: EnvValues) -> None:
        self.recent = Recent("Redis", self._round)
        self._logs, self._env = logs, env
        self._taken: dict[str, _Taken] = {}

    def of(self, key: str) -> Glance:
        """As of now. Raises `Away`."""
        with self._logs.reading() as store:
            return self._glance(store, key)

    def _round(self) -> Glances:
        """Only a log that has grown is folded again."""
        ends_at = time.monotonic() + ROUND_S
        with self._logs.reading() as store:
            last_entries = browsing.last_entries(store)
            with_jobs = {key for key, (_, level) in history.levels(store).items() if level.has_jobs}
            taken = self._taken = {key: each for key, each in self._taken.items() if key in last_entries}
            grown = [
                key for key, last in last_entries.items() if key not in taken or taken[key].last_entry != last
            ]
            for key in sorted(
                grown, key=lambda key: (taken[key].at if key in taken else 0, key not in with_jobs)
            ):
                taken[key] = _Taken(self._glance(store, key), last_entries[key], time.monotonic())
                if time.monotonic() > ends_at:
                    break
        return Glances({key: each.glance for key, each in taken.items()}, len(last_entries) - len(taken))

    def _glance(self, store: Store, key: str) -> Glance:
        namespace, _, name = key.partition("/")
        fold, now = Fold(namespace, name), time.time()
        ledger = Ledger(fold)
        try:
            for number, entry in enumerate(in_fold_order(store.read(key, from_last_checkpoint=True))):
                if not (number and isinstance(entry.event, Checkpoint)):
                    fold.apply(entry)
                    ledger.see(entry)
        except (UnreadableEntry, LookupError, TypeError, ValueError):
            return Glance()
        state, jobs = fold.state, tuple(ledger.unfinished(now))
        self._env.learn(key, state.templates)
        if not (has_decided(state) and state.set):
            return Glance(jobs=jobs)
        scene = scene_of(state, now, {})
        row = self._env.hide(key, fields(Status(scene, report_on(scene)), with_runners=False))
        if statistics(state):
            picture = fold.picture()
            waiting = picture.load.waiting
            since = oldest_wait_began(state, picture.counts, picture.load) if waiting else 0.0
        else:  # with no session GitHub counts nothing, but the jobs that it had assigned go on waiting
            waits = [each.wait_ms or 0 for each in jobs if not (each.runner or each.result)]
            waiting, since = len(waits), now - max(waits) / 1000 if waits else 0.0
        return Glance(row, waiting, since, jobs)
