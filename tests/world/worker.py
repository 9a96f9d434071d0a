"""A worker process: the production `Driver` and `Executor`, with claims and timers on the virtual clock."""

import math
from contextlib import contextmanager
from typing import NamedTuple

from events.codec import in_fold_order
from events.commands import DropSession, HoldSession, RecordEvent
from events.facts import Checkpoint, Configured, Outcome
from events.log.working import abandoned
from events.pools import addressee
from specs.fold.engine import Fold
from tests.world.github import Connections
from workers.worker.driver import Driver
from workers.worker.handlers import ClaimLost, Executor

FINGERPRINT = "world"


class WorkerDied(BaseException):
    """Unwinds a command without giving its handler a chance to tidy up."""


class Issued(NamedTuple):
    at: float
    key: str
    command: object


class Reader:
    """One driver's place in a stream, as a lease is in Redis."""

    def __init__(self, stream, configured, has_watcher=lambda: True):
        self.stream = stream
        self.driver = Driver(stream.key, configured, has_watcher)
        self.read = _newest_base(stream)
        self.now = 0.0
        self.checkpoint_due = self.committing = False

    def entries(self):
        unread, self.read = self.stream.entries[self.read :], len(self.stream.entries)
        return unread

    def append(self, event):
        self.stream.append(event, wake=False)


class Worker:
    def __init__(self, world):
        self.commands, self.history = [], []
        self.running = True
        self._world = world
        self._woken = set()
        self._deadlines = {}
        self._at_work = None  # the executor whose command is making requests
        self._be_born()

    @property
    def executing(self):
        return self._at_work is self._executor

    @contextmanager
    def suspended(self):
        with self._working_with(None):
            yield

    def fold_of(self, key):
        """A fold that has read the whole log; the working one is not disturbed."""
        fold = Fold(*key.split("/"))
        for entry in in_fold_order(self._world.streams[key].entries):
            fold.apply(entry)
        return fold

    def wake(self, key):
        if key not in self._woken:
            self._woken.add(key)
            self._world.soon("fold", lambda: self._drain(key))

    def stop(self):
        """Like `kill -9`: caches and tokens are lost, and calls in flight get no answer."""
        self.running = False
        self._be_born()

    def start(self):
        """As the worker that takes over does, this answers the calls of the dead one."""
        self.running = True
        for key, stream in self._world.streams.items():
            for call, started in list(stream.claims.items()):
                self._answer(stream, abandoned(call, started))
            self.wake(key)

    def forget(self, key):
        """The next fold starts cold, from the newest checkpoint or else from the epoch's start."""
        self.cache.pop(key, None)
        self.wake(key)

    def checkpoint(self, key):
        """One is written with the next decision."""
        self._checkpoints_due.add(key)
        self.wake(key)

    def forget_tokens(self):
        self._connections.grants.clear()

    @contextmanager
    def _working_with(self, executor):
        before, self._at_work = self._at_work, executor
        try:
            yield
        finally:
            self._at_work = before

    def _be_born(self):
        world = self._world
        self.cache, self._checkpoints_due = {}, set()
        self._connections = Connections(world)
        self._executor = Executor(
            world.account, self._connections, world.controller_settings.namespace, lambda: world.now
        )

    def _drain(self, key):
        self._woken.remove(key)
        if not self.running:
            return
        world = self._world
        stream, reader = world.streams[key], self.cache.get(key)
        if not reader or reader.stream is not stream:
            configured = Configured(world.controller_settings, FINGERPRINT)
            reader = self.cache[key] = Reader(stream, configured, lambda: bool(world.watcher.running))
        if reader.committing:
            return
        reader.now, reader.checkpoint_due = round(world.now, 3), key in self._checkpoints_due
        commit, dispatches = reader.driver.decide(reader)
        if world.compares_cold_fold():
            world.safety.decided(key, reader.driver.fold, reader.now)
        if commit.decision:
            reader.committing = True
            world.soon("commit", lambda: self._commit(reader, commit, dispatches))
        else:
            self._commit(reader, commit, dispatches)

    def _commit(self, reader, commit, dispatches):
        world, stream, key = self._world, reader.stream, reader.stream.key
        if self.cache.get(key) is not reader or world.streams[key] is not stream:
            return
        reader.committing, unread = False, len(stream.entries) > reader.read
        self.history += commit.history
        if commit.checkpoint:
            self._checkpoints_due.remove(key)
            reader.append(commit.checkpoint)
        if commit.decision:
            reader.append(commit.decision)
            world.safety.committed(key, reader.driver.fold.state, commit.decision)
        for message in commit.messages:
            if (other := world.open_stream(addressee(message))).unlisted:
                world.watcher.list_unless_listing()
            other.append(message)
        stream.claims.update(dict.fromkeys(commit.calls, False))
        stream.order = commit.order or stream.order
        for dispatch in dispatches:
            self._hand_out(stream, dispatch)
        self._set_timer(key, commit.deadline)
        stream.retired = commit.retired and not unread and not stream.claims
        if unread:
            self.wake(key)

    def _set_timer(self, key, deadline):
        def fire():
            if self._deadlines.get(key) == deadline:
                del self._deadlines[key]
                self.wake(key)

        if deadline != self._deadlines.get(key):
            self._deadlines[key] = deadline
            if deadline is not None:
                self._world.after(max(0.0, math.ceil(deadline * 1000) / 1000 - self._world.now), fire)

    def _hand_out(self, stream, dispatch):
        world, command, executor = self._world, dispatch.command, self._executor
        self.commands.append(Issued(world.now, stream.key, command))
        if isinstance(command, HoldSession | DropSession):
            world.listener.nudge(stream.key)
        elif isinstance(command, RecordEvent):
            with world.on_behalf_of(stream.key):
                executor.run(dispatch, lambda: None)
        else:
            self._unless_held(stream, dispatch, False, lambda: self._execute(executor, stream, dispatch))

    def _unless_held(self, stream, dispatch, after_effect, action):
        def go_on():
            self._world.soon("answer" if after_effect else "call", action)

        if hold := self._world.faults.hold_for(dispatch.command, stream.key, after_effect):
            hold.commands.append(dispatch.command)
            hold.continuations.append(go_on)
        else:
            go_on()

    def _execute(self, executor, stream, dispatch):
        world = self._world

        def fence():
            if world.streams[stream.key] is not stream or dispatch.call not in stream.claims:
                raise ClaimLost
            if executor is not self._executor or not world.confirms_claim():
                raise ClaimLost
            stream.claims[dispatch.call] = True

        def answer():
            if executor is self._executor:
                self._answer(stream, outcome)

        if executor is not self._executor:
            return
        with world.on_behalf_of(stream.key), self._working_with(executor):
            fault = world.faults.failure_for(type(dispatch.command))
            try:
                outcome = executor.run(dispatch, fence) if not fault or fault.after_effect else None
            except ClaimLost:
                outcome = abandoned(dispatch.call, stream.claims.get(dispatch.call))
            except WorkerDied:
                return
        if outcome:
            world.safety.executed(outcome)
        if fault:
            outcome = Outcome(dispatch.call, fault.failure)
        self._unless_held(stream, dispatch, True, answer)

    def _answer(self, stream, outcome):
        if stream.claims.pop(outcome.call, None) is not None and self._world.streams[stream.key] is stream:
            stream.append(outcome)


def _newest_base(stream):
    checkpoints = (each.event for each in reversed(stream.entries) if isinstance(each.event, Checkpoint))
    return next((checkpoint.position for checkpoint in checkpoints), 0)
