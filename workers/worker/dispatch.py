"""Runs a worker's claimed calls off the fold's path, and writes their outcomes to the log."""

import threading
import time
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from redis import RedisError

from events.commands import Call, RecordEvent, ServiceCall
from events.facts import Outcome
from events.failures import Cause, Failure
from events.log import Store
from events.log.working import Claim, answer_calls, start_call
from specs.fold.engine import Dispatch
from workers.process import health
from workers.process.outage import Outage
from workers.worker.handlers import ClaimLost, Executor
from workers.worker.pool import Limits, Pool, Task

if TYPE_CHECKING:
    from workers.metrics.work import WorkMeter

SERVICE, KUBERNETES = "service", "kubernetes"
LANES = {
    SERVICE: Limits(per_set=24, overall=96, background=32, hard=1024),
    KUBERNETES: Limits(per_set=8, overall=24, background=8, hard=256),
}

_OUTCOMES_PER_SCRIPT = 200
_RETRY_S = 0.25
_FLUSH_S = 0.4
_NOT_STARTED = Failure(Cause.NOT_STARTED, "the worker could not confirm its claim on this call")
_CUT_SHORT = Failure(Cause.UNKNOWN_OUTCOME, "the worker had to give up this call half way")


class Calls:
    def __init__(self, store: Store, executor: Executor, outage: Outage, meter: "WorkMeter | None") -> None:
        self._meter = meter
        self.pool = Pool(LANES)
        self._store = store
        self._executor = executor
        self._outage = outage
        self._answers: list[tuple[Claim, Outcome]] = []
        self._changed = threading.Condition()
        self._closed = False

    def submit(self, key: str, epoch: str, worker: str, dispatches: Iterable[Dispatch]) -> None:
        tasks = []
        for dispatch in dispatches:
            command = dispatch.command
            if isinstance(command, Call):
                claim = Claim(key, epoch, worker, dispatch.call, command.urgent)
                lane = SERVICE if isinstance(command, ServiceCall) else KUBERNETES
                tasks.append(Task(lane, key, command.urgent, partial(self._call, claim, dispatch)))
            elif isinstance(command, RecordEvent):
                tasks.append(Task(KUBERNETES, key, False, partial(self._record, dispatch)))
        self.pool.submit(tasks)

    def write_outcomes(self) -> None:
        """Runs until `close`. What gathers during one write goes into the next."""
        while True:
            health.resting()
            with self._changed:
                self._changed.wait_for(lambda: self._answers or self._closed)
                if self._closed:
                    return
                batch = self._answers[:_OUTCOMES_PER_SCRIPT]
            health.turning()
            try:
                answer_calls(self._store, batch)
            except RedisError as error:
                self._outage.failed(error)
                time.sleep(_RETRY_S)
                continue
            with self._changed:
                del self._answers[: len(batch)]
                self._changed.notify_all()

    def close(self, patience_s: float) -> None:
        self.pool.close(patience_s)
        with self._changed:
            self._changed.wait_for(lambda: not self._answers, _FLUSH_S)
            self._closed = True
            self._changed.notify_all()

    def _record(self, dispatch: Dispatch) -> None:
        self._executor.run(dispatch, lambda: None)  # nobody waits for an answer, so there is no claim

    def _call(self, claim: Claim, dispatch: Dispatch) -> None:
        started = False

        def fence() -> None:
            nonlocal started
            try:
                valid = start_call(self._store, claim)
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
            with self._changed:
                self._answers.append((claim, answer))
                self._changed.notify_all()
        if self._meter:
            self._meter.ran(dispatch.command, time.monotonic() - began, answer)
