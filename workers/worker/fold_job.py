"""The fold job: catch up with a set's log, decide, commit, and hand out the commands."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import msgspec
import structlog
from redis import RedisError

from events.codec import in_fold_order
from events.commands import DropSession, HoldSession
from events.facts import Checkpoint, Configured, Decision, Observed
from events.log import Store
from events.log.folding import Commit, Cursor, Lease, LeaseLost, Outranked, Retention
from events.log.working import Membership
from events.objects import SetObject
from events.scrub import scrub
from specs.fold.engine import Dispatch, Fold
from workers.process.config import Config
from workers.process.outage import Outage
from workers.worker.dispatch import KUBERNETES, Calls
from workers.worker.fingerprint import fingerprint
from workers.worker.pool import Task

if TYPE_CHECKING:
    from workers.metrics.work import WorkMeter

log = structlog.get_logger()

_TURN_S = 0.25
_UNUSED_S = 900.0  # another worker may have seen the set's end


class _Cached(msgspec.Struct):
    fold: Fold
    cursor: Cursor = Cursor()
    used_at: float = 0.0
    last_seen: SetObject | None = None  # to report on, should the fold crash before it holds the set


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
        self._cache: dict[str, _Cached] = {}  # least recently used first

    def drain(self, key: str) -> None:
        lease = Lease(self._store, key, self._membership.identity, self._retention)
        cached = self._cache.pop(key, None)  # put back only once all that it decided is committed
        try:
            if not lease.take(self._configured.fingerprint, cached.cursor if cached else Cursor()):
                if cached:
                    self._cache[key] = cached
                return
            self._drain_or_isolate(lease, None if lease.cold else cached)
        except LeaseLost:
            log.debug("the lease or the epoch ended during a fold", set=key)
        except Outranked:
            self._membership.ruling.clear()
        except RedisError as error:
            # A lease or a commit may have gone through unheard, and a live worker's are never taken back.
            self._membership.disown(lease.worker)
            self._outage.failed(error)

    def forget_unused(self) -> None:
        oldest_kept = time.monotonic() - _UNUSED_S
        while self._cache and self._cache[key := next(iter(self._cache))].used_at < oldest_kept:
            del self._cache[key]

    def _drain_or_isolate(self, lease: Lease, cached: _Cached | None) -> None:
        namespace, _, name = lease.key.partition("/")
        try:
            cached = cached or _Cached(Fold(namespace, name))
            turn_ends = time.monotonic() + _TURN_S
            while self._step(lease, cached, turn_ends):
                pass
            if not cached.fold.retired:
                cached.cursor, cached.used_at = lease.cursor, time.monotonic()
                self._cache[lease.key] = cached
        except (LeaseLost, RedisError):
            raise
        except Exception as error:
            self._isolate(lease, (cached.last_seen or cached.fold.state.set) if cached else None, error)

    def _step(self, lease: Lease, cached: _Cached, turn_ends: float) -> bool:
        """True if there is more to read."""
        fold = cached.fold
        self._catch_up(lease, cached)
        if (fold.state.settings, fold.state.fingerprint) != msgspec.structs.astuple(self._configured):
            lease.append(self._configured)
            self._catch_up(lease, cached)
        decision = fold.decide(lease.now)
        dispatches = fold.dispatches(decision) if decision else []
        commit = _commit(fold, decision, dispatches, lease.checkpoint_due)
        if self._meter:
            commit = msgspec.structs.replace(commit, summary=self._meter.summary(fold))
        decided_at = lease.now
        more = lease.commit(commit, go_on=time.monotonic() < turn_ends and self._membership.ruling.is_set())
        self._calls.submit(lease.key, lease.cursor.epoch, lease.worker, dispatches)
        if commit.deadline is not None:
            self._on_timer(commit.deadline - decided_at)
        if decision and self._meter:
            self._meter.moved(decision.steps)
        for step in decision.steps if decision else ():
            log.info(
                f"{step.source} -> {step.target}",
                set=lease.key,
                machine=step.machine,
                subject=step.subject,
                guard=step.guard,
            )
        return more

    def _catch_up(self, lease: Lease, cached: _Cached) -> None:
        for entry in in_fold_order(lease.entries()):
            if isinstance(entry.event, Observed) and isinstance(entry.event.object, SetObject):
                cached.last_seen = entry.event.object
            cached.fold.apply(entry)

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


def _commit(
    fold: Fold, decision: Decision | None, dispatches: list[Dispatch], checkpoint_due: bool
) -> Commit:
    orders = [each.command for each in dispatches if isinstance(each.command, HoldSession | DropSession)]
    return Commit(
        decision=decision,
        calls=tuple(each.call for each in dispatches if each.call),
        order=orders[-1] if orders else None,
        deadline=fold.next_deadline,
        checkpoint=Checkpoint(fold.state.position, msgspec.Raw(fold.snapshot())) if checkpoint_due else None,
        retired=fold.retired and fold.state.complete,
    )
