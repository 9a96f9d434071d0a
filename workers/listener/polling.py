"""The long polls of one open session."""

import threading
import time

import msgspec

from events.commands import HoldSession
from events.failures import CallFailed, Cause, Failure
from workers.github import ActionsClient, EmptyPoll, Message, MessageQueue, PollInterrupted, Session
from workers.listener.session_log import SessionLog


class Timing(msgspec.Struct, frozen=True):
    """In seconds; a pair is a range."""

    poll_timeout: float = 100.0
    proof_of_health: float = 5.0  # a poll that is held this long was not refused
    empty_pause: tuple[float, float] = (1.0, 5.0)
    empty_patience: float = 30.0
    retry: tuple[float, float] = (1.0, 10.0)
    conflict_retry: tuple[float, float] = (5.0, 10.0)


def backoff(span: tuple[float, float], earlier_failures: int) -> float:
    return min(span[0] * 2.0 ** min(earlier_failures, 16), span[1])


class Poller:
    """Used by one thread; only `queue.interrupt` is for others."""

    def __init__(
        self, client: ActionsClient, order: HoldSession, session: Session, log: SessionLog, timing: Timing
    ) -> None:
        self.order = order  # the one that the session was opened for
        self.queue = MessageQueue(client, order.scale_set_id, session)
        self._log = log
        self._timing = timing
        self._cursor = 0
        self._offered: list[int] = []
        self._unacknowledged: list[int] = []
        self._timeouts = 0
        self._empty_polls = 0
        self._empty_since = 0.0

    def poll(self, capacity: int) -> float:
        """Polls once, and returns how long to pause. Raises `CallFailed` for what should be reported."""
        self._acquire_and_acknowledge(capacity)
        began = time.monotonic()
        alarm = self._alarm_for_recovery()
        try:
            message = self.queue.poll(self._cursor, capacity, self._timing.poll_timeout)
        except PollInterrupted:
            if alarm and time.monotonic() - began >= self._timing.proof_of_health:
                self._works()
            return 0.0
        except EmptyPoll as empty:
            return self._pause_after(empty)
        except CallFailed as failed:
            timed_out = time.monotonic() - began >= 0.99 * self._timing.poll_timeout
            self._timeouts = self._timeouts + 1 if timed_out and failed.cause is Cause.UNAVAILABLE else 0
            if self._timeouts == 1:  # a connection that a middlebox dropped is nothing to report
                return 0.0
            raise
        finally:
            if alarm:
                alarm.cancel()
        if message is not None:
            self._handle(message)
        self._acquire_and_acknowledge(capacity)
        self._works()
        # A service that says "nothing" without holding the poll must not be asked in a tight loop.
        return 0.0 if message else max(0.0, began + self._timing.empty_pause[0] / 10 - time.monotonic())

    def _handle(self, message: Message) -> None:
        self._log.received(self.order.scale_set_id, message)
        self._offered += [job.request_id for job in message.jobs if job.type == "JobAvailable"]
        self._cursor = message.id
        self._unacknowledged.append(message.id)

    def _acquire_and_acknowledge(self, capacity: int) -> None:
        self._acquire(capacity)
        while self._unacknowledged:
            self.queue.acknowledge(self._unacknowledged[-1])
            self._unacknowledged.pop()

    def _acquire(self, capacity: int) -> None:
        """A job is offered only once, so an offer that meets no capacity is kept until there is some."""
        if not capacity or not self._offered:
            return
        try:
            self.queue.acquire(self._offered)
        except CallFailed as failed:
            if failed.cause is not Cause.INVALID:  # a lasting refusal must not block all later messages
                raise
        self._offered = []

    def _alarm_for_recovery(self) -> threading.Timer | None:
        if self._log.failure is None or self._timeouts:
            return None
        alarm = threading.Timer(self._timing.proof_of_health, self.queue.interrupt)
        alarm.daemon = True
        alarm.start()
        return alarm

    def _works(self) -> None:
        self._timeouts = self._empty_polls = 0
        self._log.polled(self.order.scale_set_id)

    def _pause_after(self, empty: EmptyPoll) -> float:
        if not self._empty_polls:
            self._empty_since = time.monotonic()
        self._timeouts, self._empty_polls = 0, self._empty_polls + 1
        if time.monotonic() - self._empty_since >= self._timing.empty_patience:
            self._log.failed(self.order.scale_set_id, Failure(Cause.UNAVAILABLE, str(empty), 200))
        return backoff(self._timing.empty_pause, self._empty_polls - 1)
