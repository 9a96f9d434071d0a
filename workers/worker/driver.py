"""Drives one set's fold over its log: in Redis for a worker, in memory for `cleanup` and the simulation."""

from collections.abc import Callable, Iterable
from typing import Protocol

import msgspec

from events.codec import in_fold_order
from events.commands import DropSession, HoldSession
from events.facts import Checkpoint, Configured, Decision, Entry, Event, Observed, WatcherBack, WatcherLost
from events.log.folding import Commit
from events.objects import SetObject
from events.pools import PoolMessage
from specs.fold.engine import Dispatch, Fold
from specs.history.ledger import Ledger

_LOOK_FOR_WATCHER_S = 5.0


class Log(Protocol):
    @property
    def now(self) -> float: ...

    @property
    def checkpoint_due(self) -> bool: ...

    def entries(self) -> Iterable[Entry]:
        """Those that it has not given yet."""

    def append(self, event: Event) -> None: ...


class Driver:
    def __init__(
        self, key: str, configured: Configured, has_watcher: Callable[[], bool] = lambda: True
    ) -> None:
        namespace, _, name = key.partition("/")
        self.fold = Fold(namespace, name)
        self.ledger = Ledger(self.fold)
        self.last_seen: SetObject | None = None  # known even if the fold crashes on it
        self._configured, self._has_watcher = configured, has_watcher

    def catch_up(self, log: Log) -> None:
        """Also logs this process's settings, if the log has others, and that the watcher went or came."""
        self._read(log)
        state = self.fold.state
        if (state.settings, state.fingerprint) != msgspec.structs.astuple(self._configured):
            log.append(self._configured)
            self._read(log)
        if state.complete and not self.fold.retired and state.watcher_lost == self._has_watcher():
            log.append(WatcherBack() if state.watcher_lost else WatcherLost())
            self._read(log)

    def decide(self, log: Log) -> tuple[Commit, list[Dispatch]]:
        """What to store, and the commands to carry out once it is stored."""
        self.catch_up(log)
        fold = self.fold
        decision = fold.decide(log.now)
        dispatches = fold.dispatches(decision) if decision else []
        orders = [each.command for each in dispatches if isinstance(each.command, HoldSession | DropSession)]
        ledger, checkpoint = self.ledger, None
        if decision:
            ledger.see_decision(decision)
        ledger.pass_time(log.now)
        history, ledger.items = tuple(ledger.items), []
        if log.checkpoint_due:
            snapshots = map(msgspec.Raw, (fold.snapshot(), ledger.snapshot(log.now)))
            checkpoint = Checkpoint(fold.state.position, *snapshots)
        # The watcher's list may have come just before its loss was logged.
        look_again = log.now + _LOOK_FOR_WATCHER_S if fold.state.watcher_lost else None
        effects = (effect for step in (decision.steps if decision else ()) for effect in step.effects)
        commit = Commit(
            decision=decision,
            calls=tuple(each.call for each in dispatches if each.call),
            order=orders[-1] if orders else None,
            deadline=min(filter(None, (fold.next_deadline, ledger.next_deadline, look_again)), default=None),
            checkpoint=checkpoint,
            retired=fold.retired and ledger.next_deadline is None,
            level=ledger.level if fold.state.complete else None,
            history=history,
            messages=tuple(each for each in effects if isinstance(each, PoolMessage)),
        )
        return commit, dispatches

    def _read(self, log: Log) -> None:
        for entry in in_fold_order(log.entries()):
            if isinstance(entry.event, Observed) and isinstance(entry.event.object, SetObject):
                self.last_seen = entry.event.object
            is_anothers = (
                isinstance(entry.event, Decision) and entry.event.position > self.fold.state.decided_position
            )
            self.fold.apply(entry)
            self.ledger.see(entry)
            if is_anothers:  # what led up to a decision was recorded before it was
                self.ledger.items.clear()
