"""Drives one scale set's poller on a fiber: it makes the calls and appends, and decides nothing."""

import asyncio
import math
import random
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import msgspec
import structlog
from redis import RedisError

from events import facts
from events.commands import SessionOrder
from events.failures import CallFailed
from events.log.listening import Assignment, SessionLeases
from specs.listener import poller_state as calls
from specs.listener.poller import Append, Done, Poller, Wait
from workers.fibers import Crowded, Fiber, Places, aside
from workers.github import Connections, EmptyPoll, JobEntry, MessageQueue, PollInterrupted
from workers.listener import messages
from workers.process import health
from workers.process.outage import RedisOutage

if TYPE_CHECKING:
    from workers.metrics.jobs import JobMeter

log = structlog.get_logger()

_LONGEST_CALL_S = 540.0  # with logins and a repeated poll that all run into timeouts
_REDIS_THREADS = 8
_REDIS_PATIENCE_S = 10.0
_UNASSIGNED = Assignment("", b"")
_ORDER: msgspec.json.Decoder[SessionOrder] = msgspec.json.Decoder(SessionOrder)


class Shared(msgspec.Struct, frozen=True):
    """What all sessions of a process have in common."""

    leases: SessionLeases
    connections: Connections
    outage: RedisOutage
    stop: threading.Event
    timing: calls.Timing
    meter: "JobMeter | None" = None
    redis_threads: Places = msgspec.field(default_factory=partial(Places, _REDIS_THREADS))


class _LeaseTaken(Exception):
    """Another process holds this session now."""


class SessionDriver:
    """Its public methods are for the thread that reads the orders."""

    def __init__(
        self, key: str, shared: Shared, loop: asyncio.AbstractEventLoop, on_end: Callable[[str], None]
    ) -> None:
        self.name = f"session-{key}"
        self.has_ended = False
        self._fiber = Fiber(loop, self._run)
        self._on_end = on_end
        self._key = key
        self._shared = shared
        self._poller = Poller(shared.timing)
        self._assignment = _UNASSIGNED
        self._lock = threading.Lock()  # an order must not change in the middle of a step
        self._nudged = False
        self._queue: MessageQueue | None = None
        self._jobs: tuple[JobEntry, ...] = ()  # of the last message, with the times that metrics need
        self._is_new_session = False

    @property
    def is_movable(self) -> bool:
        return self._poller.is_movable

    def assign(self, assignment: Assignment) -> None:
        if assignment == self._assignment:
            return
        try:
            order = _ORDER.decode(assignment.order) if assignment.order else None
        except msgspec.DecodeError as error:
            log.warning("ignored a session order that is unreadable", set=self._key, error=str(error))
            order = None
        with self._lock:
            is_first, self._assignment = self._assignment is _UNASSIGNED, assignment
            is_urgent = self._poller.follow(
                order, bool(assignment.order), assignment.epoch, assignment.reported_unheld
            )
        if is_urgent and not is_first:
            self.nudge()

    def abandon(self) -> None:
        with self._lock:
            self._poller.abandon()
        self.nudge()

    def nudge(self) -> None:
        """The first starts it."""
        self._nudged = True
        if queue := self._queue:
            queue.interrupt()
        self._fiber.wake()

    def _run(self) -> None:
        fulfilled = b""
        try:
            fulfilled = self._drive()
        except _LeaseTaken:
            log.info("another listener process has taken over the session", set=self._key)
        except Exception:
            log.exception("a session's driver crashed; it will start again", set=self._key)
            health.resting(self)
            self._rest(time.monotonic() + self._shared.timing.retry[1], self._shared.stop.is_set)
        finally:
            try:
                self._tidy_up(fulfilled)
            finally:
                self.has_ended = True
                self._on_end(self._key)

    def _tidy_up(self, fulfilled: bytes) -> None:
        health.resting(self)
        if self._shared.meter:
            self._shared.meter.forget(self._key)
        self._disconnect()
        with suppress(RedisError, Crowded):
            release = partial(self._shared.leases.release, self._key, fulfilled)
            aside(release, _REDIS_PATIENCE_S, self._shared.redis_threads)

    def _rest(self, until: float, is_over: Callable[[], bool]) -> None:
        while not is_over() and (left_s := until - time.monotonic()) > 0:
            self._fiber.wait(left_s)

    def _drive(self) -> bytes:
        """Returns the order, if it has been carried out for good."""
        poller = self._poller
        while True:
            health.turning(_LONGEST_CALL_S, self)
            self._nudged = False
            with self._lock:
                if self._shared.stop.is_set():
                    poller.stop()
                step = poller.step(time.monotonic(), random.random())
                if isinstance(step, Done):
                    return self._assignment.order if step.is_fulfilled else b""
            if isinstance(step, Wait):
                health.resting(self)
                self._rest(math.inf if step.until is None else step.until, lambda: self._nudged)
            elif isinstance(step, Append):
                self._append(step)
            else:
                try:
                    poller.answer(self._call(step))
                except CallFailed as failed:
                    if isinstance(step, calls.Close):
                        log.warning(
                            "cannot close the session; it will lapse", set=self._key, error=str(failed)
                        )
                    poller.answer(failed.failure)

    def _call(self, call: calls.Call) -> calls.Answer:
        match call, self._queue:
            case calls.Open(order), _:
                with self._shared.connections.briefly(order.access) as client:
                    if order.session_id:
                        session = client.refresh_session(order.scale_set_id, order.session_id)
                    else:
                        session = client.create_session(order.scale_set_id, socket.gethostname())
                self._queue, self._is_new_session = MessageQueue(client, order.scale_set_id, session), True
                return facts.SessionOpened(order.scale_set_id, session.id, session.statistics)
            case calls.Close(order), _:
                with self._shared.connections.briefly(order.access) as client:
                    client.delete_session(order.scale_set_id, order.session_id)
            case calls.Poll() as poll, MessageQueue() as queue:
                return self._poll(queue, poll)
            case calls.ListOffers(), MessageQueue() as queue:
                return calls.Offers(queue.open_offers())
            case calls.Acquire(request_ids), MessageQueue() as queue:
                queue.acquire(request_ids)
            case calls.Acknowledge(message_id), MessageQueue() as queue:
                queue.acknowledge(message_id)
            case calls.Disconnect(), _:
                self._disconnect()
            case calls.CountPoll(), _:
                if self._shared.meter:
                    self._shared.meter.polled(self._key)
            case _:
                raise AssertionError(f"{call} needs an open session")
        return None

    def _poll(self, queue: MessageQueue, poll: calls.Poll) -> calls.Answer:
        after_s = poll.interrupt_after_s
        alarm = None if after_s is None else self._fiber.loop.call_later(after_s, queue.interrupt)
        try:
            message = queue.poll(poll.cursor, poll.capacity, poll.timeout_s)
        except PollInterrupted:
            return calls.Interrupted()
        except EmptyPoll as empty:
            return calls.EmptyBody(str(empty))
        finally:
            if alarm:
                alarm.cancel()
        if message is None:
            return None
        self._jobs = message.jobs
        return messages.received(queue.scale_set_id, message)

    def _disconnect(self) -> None:
        queue, self._queue = self._queue, None
        if queue:
            queue.close()

    def _append(self, append: Append) -> None:
        try:
            epoch = aside(partial(self._report, append), _REDIS_PATIENCE_S, self._shared.redis_threads)
        except (RedisError, Crowded) as error:
            if isinstance(error, RedisError):
                self._shared.outage.failed(error, self)
            self._poller.append_failed(time.monotonic())
            return
        if epoch is None:
            raise _LeaseTaken
        self._poller.appended(epoch)

    def _report(self, append: Append) -> str | None:
        """Off the loop, where the meter too may ask Redis."""
        epoch = self._shared.leases.report(self._key, append.epoch, append.event)
        if epoch == append.epoch:
            self._tell_operator(append.event)
        return epoch

    def _tell_operator(self, event: calls.Report) -> None:
        known = self._poller.state.reported
        match event:
            case facts.MessageReceived() if self._shared.meter:
                self._shared.meter.received(self._key, self._jobs)
            case facts.SessionOpened(scale_set_id) if self._is_new_session:
                self._is_new_session = False
                log.info("the session is open", set=self._key, scale_set_id=scale_set_id)
            case facts.SessionFailed(_, failure) if known is None or known.cause is not failure.cause:
                log.warning(
                    "the session fails", set=self._key, cause=failure.cause.value, error=failure.message
                )
            case facts.SessionRecovered():
                log.info("the session works again", set=self._key)
            case facts.SessionClosed(_, why):
                log.info("the session is closed", set=self._key, why=why)
