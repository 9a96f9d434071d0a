"""Runs a worker's claimed calls off the fold's path, and writes their outcomes to the log."""

import threading
import time
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from redis import RedisError

from events.commands import Call, MarkPod, RecordEvent, ServiceCall
from events.facts import Outcome
from events.failures import Cause, Failure
from events.log import Store
from events.log.folding import BACKLOG
from events.log.working import Claim, answer_calls
from specs.fold.engine import Dispatch
from workers.process import health
from workers.process.outage import Outage
from workers.worker.fences import Fences
from workers.worker.handlers import ClaimLost, Executor
from workers.worker.pool import NEGLECT_S, Limits, Pool, Task

if TYPE_CHECKING:
    from workers.metrics.work import WorkMeter

SERVICE, KUBERNETES = "service", "kubernetes"
LANES = {
    SERVICE: Limits(per_set=24, overall=96, background=32, hard=1024),
    KUBERNETES: Limits(per_set=8, overall=24, background=8, hard=256),
}

_GATHER_S = 0.15  # a set's fold writes its outcomes sooner, when it is ready for them
_OUTCOMES_PER_SCRIPT = 200
_RETRY_S = 0.25
_FLUSH_S = 0.4
_NOT_STARTED = Failure(Cause.NOT_STARTED, "the worker could not confirm its claim on this call")
_CUT_SHORT = Failure(Cause.UNKNOWN_OUTCOME, "the worker had to give up this call half way")


def _queued_at(command: Call) -> float:
    """A drain may take a busy pod until it is marked, so a mark starts out as a call that was neglected."""
    return time.monotonic() - (NEGLECT_S[0] if isinstance(command, MarkPod) else 0.0)


class Calls:
    def __init__(self, store: Store, executor: Executor, outage: Outage, meter: "WorkMeter | None") -> None:
        self._meter = meter
        self.pool = Pool(LANES)
        self._store = store
        self._executor = executor
        self._outage = outage
        self._answers: list[tuple[Claim, Outcome]] = []
        self._is_awaited = False  # one of those is of a set without a backlog
        self._fences: dict[tuple[str, str, str], Fences] = {}  # by set, epoch and worker
        self._changed = threading.Condition()
        self._writing = threading.Lock()
        self._written_at = 0.0
        self._closed = False

    def submit(self, key: str, epoch: str, worker: str, dispatches: Iterable[Dispatch]) -> None:
        tasks = []
        for dispatch in dispatches:
            command = dispatch.command
            if isinstance(command, Call):
                claim = Claim(key, epoch, worker, dispatch.call, command.urgent)
                lane = SERVICE if isinstance(command, ServiceCall) else KUBERNETES
                work = partial(self._call, claim, dispatch, self._open(claim, command))
                tasks.append(Task(lane, key, command.urgent, work, _queued_at(command)))
            elif isinstance(command, RecordEvent):
                tasks.append(Task(KUBERNETES, key, False, partial(self._record, dispatch)))
        self.pool.submit(tasks)

    def has_backlog(self, key: str, epoch: str, worker: str) -> bool:
        fences = self._fences.get((key, epoch, worker))
        return fences is not None and fences.open >= BACKLOG

    def write_outcomes(self) -> None:
        """Runs until `close`. What gathers during one write goes into the next."""
        while True:
            health.resting()
            with self._changed:
                self._changed.wait_for(lambda: self._answers or self._closed)
                if not self._is_awaited and not self._closed:
                    self._changed.wait(_GATHER_S)
                if self._closed:
                    return
                is_due = self._is_awaited or time.monotonic() >= self._written_at + _GATHER_S
            health.turning()
            if is_due and not self.flush():
                time.sleep(_RETRY_S)

    def flush(self) -> bool:
        """Writes the oldest outcomes. False if Redis failed."""
        with self._writing:
            with self._changed:
                batch = self._answers[:_OUTCOMES_PER_SCRIPT]
                self._is_awaited, self._written_at = len(self._answers) > len(batch), time.monotonic()
            try:
                if batch:
                    answer_calls(self._store, batch)
            except RedisError as error:
                self._outage.failed(error)
                return False
            with self._changed:
                del self._answers[: len(batch)]
                self._changed.notify_all()
            return True

    def close(self, patience_s: float) -> None:
        self.pool.close(patience_s)
        with self._changed:
            self._is_awaited = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._answers, _FLUSH_S)
            self._closed = True
            self._changed.notify_all()

    def _record(self, dispatch: Dispatch) -> None:
        self._executor.run(dispatch, lambda: None)  # nobody waits for an answer, so there is no claim

    def _open(self, claim: Claim, command: Call) -> Fences:
        group = claim.key, claim.epoch, claim.worker
        with self._changed:
            fences = self._fences[group] = self._fences.get(group) or Fences(self._store)
            fences.add(claim.call, command)
            return fences

    def _answer(self, claim: Claim, fences: Fences, outcome: Outcome) -> None:
        with self._changed:
            fences.remove(claim.call)
            if not fences.open:
                del self._fences[claim.key, claim.epoch, claim.worker]
            self._answers.append((claim, outcome))
            self._is_awaited |= fences.open < BACKLOG
            if self._is_awaited or len(self._answers) == 1:
                self._changed.notify_all()

    def _call(self, claim: Claim, dispatch: Dispatch, fences: Fences) -> None:
        started = False

        def fence() -> None:
            nonlocal started
            try:
                valid = fences.passes(claim, dispatch.command)
            except RedisError as error:
                self._outage.failed(error)
                valid = False
            if not valid:
                raise ClaimLost
            started = True

        outcome, began = None, time.monotonic()
        try:
            outcome = self._executor.run(dispatch, fence)
        except ClaimLost:
            pass
        finally:
            # A claim that merely could not be confirmed is still ours, and nobody else would answer it.
            answer = outcome or Outcome(claim.call, _CUT_SHORT if started else _NOT_STARTED)
            self._answer(claim, fences, answer)
        if self._meter:
            self._meter.ran(dispatch.command, time.monotonic() - began, answer)
