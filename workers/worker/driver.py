"""Drives one set's fold over its log: in Redis for a worker, in memory for `cleanup` and the simulation."""

from collections.abc import Iterable
from typing import Protocol

import msgspec

from events.codec import in_fold_order
from events.commands import DropSession, HoldSession
from events.facts import Checkpoint, Configured, Entry, Event, Observed
from events.log.folding import Commit
from events.objects import SetObject
from specs.fold.engine import Dispatch, Fold


class Log(Protocol):
    @property
    def now(self) -> float: ...

    @property
    def checkpoint_due(self) -> bool: ...

    def entries(self) -> Iterable[Entry]:
        """Those that it has not given yet."""

    def append(self, event: Event) -> None: ...


class Driver:
    def __init__(self, key: str, configured: Configured) -> None:
        namespace, _, name = key.partition("/")
        self.fold = Fold(namespace, name)
        self.last_seen: SetObject | None = None  # known even if the fold crashes on it
        self._configured = configured

    def catch_up(self, log: Log) -> None:
        """Also logs this process's settings, if the log has others."""
        self._read(log)
        state = self.fold.state
        if (state.settings, state.fingerprint) != msgspec.structs.astuple(self._configured):
            log.append(self._configured)
            self._read(log)

    def decide(self, log: Log) -> tuple[Commit, list[Dispatch]]:
        """What to store, and the commands to carry out once it is stored."""
        self.catch_up(log)
        fold = self.fold
        decision = fold.decide(log.now)
        dispatches = fold.dispatches(decision) if decision else []
        orders = [each.command for each in dispatches if isinstance(each.command, HoldSession | DropSession)]
        checkpoint = (
            Checkpoint(fold.state.position, msgspec.Raw(fold.snapshot())) if log.checkpoint_due else None
        )
        commit = Commit(
            decision=decision,
            calls=tuple(each.call for each in dispatches if each.call),
            order=orders[-1] if orders else None,
            deadline=fold.next_deadline,
            checkpoint=checkpoint,
            retired=fold.retired,
        )
        return commit, dispatches

    def _read(self, log: Log) -> None:
        for entry in in_fold_order(log.entries()):
            if isinstance(entry.event, Observed) and isinstance(entry.event.object, SetObject):
                self.last_seen = entry.event.object
            self.fold.apply(entry)
