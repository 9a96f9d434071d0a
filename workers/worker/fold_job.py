"""The fold job: catch up with a set's log, decide, commit, and hand out the commands."""

import math
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

import msgspec
import structlog
from cachetools import TTLCache
from redis import RedisError

from events.facts import Configured, Step
from events.history import JobRecord, job_fields
from events.log import Store, history, presence
from events.log.folding import Cursor, Lease, LeaseLost, Retention, Superseded
from events.log.working import Membership
from events.objects import SetObject
from events.scrub import scrub
from workers.process import logs
from workers.process.config import Config
from workers.process.outage import Outage
from workers.worker.dispatch import KUBERNETES, Calls
from workers.worker.driver import Driver
from workers.worker.fingerprint import fingerprint
from workers.worker.pool import Task

if TYPE_CHECKING:
    from workers.metrics.work import WorkMeter

log = structlog.get_logger()

_TURN_S = 0.25
# A decision and an RQ job each have a fixed cost, so a set with a backlog of calls lets its entries gather.
_GATHER_S = 0.08
_LONE_TURN_S = 1.0  # while no other set waits
_WATCHER_TRUSTED_S = 0.5
_UNUSED_S = 900.0  # a set may be deleted while other workers fold it, so a cached fold must expire
_MANY_FOLDS, _UNUSED_AMONG_MANY_S = 200, 30.0  # most of so many are idle, and cheap to fold again


class FoldCrashed(Exception):
    """The set has been isolated, and the worker can go on."""


class FoldJob:
    """Used by one thread."""

    def __init__(
        self,
        config: Config,
        store: Store,
        membership: Membership,
        calls: Calls,
        outage: Outage,
        meter: "WorkMeter | None",
        on_timer: Callable[[float], None],
        on_isolated: Callable[[SetObject, str], None],
    ) -> None:
        self._configured = Configured(config.settings, fingerprint())
        self._retention = Retention(config.retention_s, config.retention_bytes)
        self._store = store
        self._membership = membership
        self._calls = calls
        self._outage = outage
        self._meter = meter
        self._on_timer = on_timer
        self._on_isolated = on_isolated
        self._watcher_seen_at = -math.inf
        self._cache: TTLCache[str, tuple[Driver, Cursor]] = TTLCache(math.inf, _UNUSED_S)

    def drain(self, key: str) -> None:
        """Raises `FoldCrashed`."""
        lease = Lease(self._store, key, self._membership.identity, self._retention)
        driver, cursor = self._cache.pop(key, (None, Cursor()))  # put back once its decisions are committed
        try:
            if lease.take(self._configured.fingerprint, cursor):
                self._drain_or_isolate(lease, None if lease.cold else driver)
            elif driver:
                self._cache[key] = driver, cursor
        except LeaseLost:
            log.debug("the lease or the epoch ended during a fold", set=key)
        except Superseded:
            self._membership.active.clear()
        except RedisError as error:
            # The script may have run though its reply was lost. A new identity ends whatever it took.
            self._membership.disown(lease.worker)
            self._outage.failed(error)

    def forget_unused(self) -> None:
        sooner_s = _UNUSED_S - _UNUSED_AMONG_MANY_S if len(self._cache) > _MANY_FOLDS else 0.0
        self._cache.expire(time.monotonic() + sooner_s)

    def _has_watcher(self) -> bool:
        """Its absence is never remembered, since that would be logged after the next one's list."""
        if time.monotonic() - self._watcher_seen_at > _WATCHER_TRUSTED_S:
            if not presence.has_watcher(self._store.redis):
                return False
            self._watcher_seen_at = time.monotonic()
        return True

    def _drain_or_isolate(self, lease: Lease, driver: Driver | None) -> None:
        try:
            driver = driver or Driver(lease.key, self._configured, self._has_watcher)
            began = time.monotonic()
            while self._step(lease, driver, began):
                pass
            if not driver.fold.retired:
                self._cache[lease.key] = driver, lease.cursor
        except (LeaseLost, RedisError):
            raise
        except Exception as error:
            self._isolate(lease, (driver.last_seen or driver.fold.state.set) if driver else None, error)
            raise FoldCrashed(lease.key) from error

    def _step(self, lease: Lease, driver: Driver, began: float) -> bool:
        """True if there is more to read."""
        commit, dispatches = driver.decide(lease)
        steps = commit.decision.steps if commit.decision else ()
        if self._meter:
            commit = msgspec.structs.replace(commit, summary=self._meter.summary(driver.fold))
        for item in history.add(self._store, lease.key, commit.history) if commit.history else ():
            if isinstance(item, JobRecord):
                log.info("job", json_line=True, **job_fields(item))
        decided_at = lease.now
        taken_s = time.monotonic() - began if self._membership.active.is_set() else math.inf
        gathers = taken_s < _LONE_TURN_S and self._may_gather(lease)
        more = lease.commit(commit, go_on=taken_s < _TURN_S, hold=gathers)
        self._calls.submit(lease.key, lease.cursor.epoch, lease.worker, dispatches)
        if commit.deadline is not None:
            self._on_timer(commit.deadline - decided_at)
        if self._meter:
            self._meter.moved(steps)
        _log_moves(lease.key, steps)
        if gathers:
            time.sleep(_GATHER_S)
            self._calls.flush()
            lease.refresh()
        return more

    def _may_gather(self, lease: Lease) -> bool:
        has_backlog = self._calls.has_backlog(lease.key, lease.cursor.epoch, lease.worker)
        return has_backlog and self._store.queue.is_empty()

    def _isolate(self, lease: Lease, set_object: SetObject | None, error: Exception) -> None:
        cause = scrub(f"{type(error).__name__}: {error}", 300)
        log.error("the fold crashed; this set will be listed again", set=lease.key, exc_info=error)
        pause_s = lease.isolate(f"the fold crashed with {type(error).__name__}")
        self._on_timer(pause_s)
        if set_object is not None:
            message = (
                f"arcfold crashed on this scale set's log ({cause}), and starts afresh from the cluster's "
                "objects. If this lasts, report it with the output of `arcfold export`."
            )
            report = partial(self._on_isolated, set_object, message)
            self._calls.pool.submit([Task(KUBERNETES, lease.key, True, report)])


def _log_moves(key: str, steps: Iterable[Step]) -> None:
    of_set = log.bind(set=key)
    with logs.together():
        for step in steps:
            of_set.info(
                f"{step.source} -> {step.target}",
                machine=step.machine,
                subject=step.subject,
                guard=step.guard,
            )
