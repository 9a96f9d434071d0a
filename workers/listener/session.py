"""One scale set's session, on a thread that converges on the latest order."""

import random
import socket
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
import structlog
from redis import RedisError

from events.commands import DropSession, HoldSession, SessionOrder
from events.facts import SessionOpened
from events.failures import CallFailed, Cause, Failure
from events.log.listening import Assignment, SessionLeases
from workers.github import ActionsClient, Connections, Session
from workers.listener import messages
from workers.listener.polling import Poller, Timing, backoff
from workers.listener.session_log import LONGEST_POLL_ROUND_S, LeaseTaken, SessionLog, Unrecorded
from workers.process import health
from workers.process.outage import Outage

if TYPE_CHECKING:
    from workers.metrics.jobs import JobMeter

log = structlog.get_logger()

_ORDER: msgspec.json.Decoder[SessionOrder] = msgspec.json.Decoder(SessionOrder)


class Shared(msgspec.Struct, frozen=True):
    """What all sessions of a process have in common."""

    leases: SessionLeases
    connections: Connections
    outage: Outage
    stop: threading.Event
    timing: Timing
    meter: "JobMeter | None" = None


class _Order(msgspec.Struct, frozen=True):
    assignment: Assignment
    order: SessionOrder | None  # the last that there was: one that is merely missing closes nothing


class SessionKeeper:
    """`run` is the thread's body. The other public methods are for the thread that reads the orders."""

    def __init__(self, key: str, shared: Shared) -> None:
        self._key = key
        self._shared = shared
        self._log = SessionLog(key, shared.leases, shared.outage, shared.stop, shared.meter)
        self._latest = _Order(Assignment("", b""), None)
        self._nudged = threading.Event()
        self._abandoned = False
        self._poller: Poller | None = None
        self._ended_id = ""
        self._forgotten_id = ""  # given up on a 404, which a proxy in an outage answers too
        self._failures = 0
        self._retry_at = 0.0

    @property
    def is_movable(self) -> bool:
        """Another process could resume the session from the order alone."""
        order, poller = self._latest.order, self._poller
        return isinstance(order, HoldSession) and bool(poller and poller.queue.session.id == order.session_id)

    def assign(self, assignment: Assignment) -> None:
        old = self._latest
        if assignment == old.assignment:
            return
        order = old.order
        if assignment.order:
            try:
                order = _ORDER.decode(assignment.order)
            except msgspec.DecodeError as error:
                log.warning("ignored a session order that is unreadable", set=self._key, error=str(error))
        self._latest = _Order(assignment, order)
        if _log_version(assignment) != _log_version(old.assignment) or _terms(order) != _terms(old.order):
            self.nudge()

    def abandon(self) -> None:
        self._abandoned = True
        self.nudge()

    def nudge(self) -> None:
        self._nudged.set()
        if poller := self._poller:
            poller.queue.interrupt()

    def run(self) -> None:
        fulfilled = b""
        try:
            with suppress(Unrecorded):
                fulfilled = self._converge()
            if self._shared.stop.is_set() and not self._abandoned:
                with suppress(Unrecorded):
                    self._close("the listener process stopped")
        except LeaseTaken:
            log.info("another listener process has taken over the session", set=self._key)
        except Exception:
            log.exception("a session's thread crashed; it will start again", set=self._key)
            self._shared.stop.wait(self._shared.timing.retry[1])
        finally:
            health.resting()
            if self._shared.meter:
                self._shared.meter.forget(self._key)
            self._let_go()
            with suppress(RedisError):
                self._shared.leases.release(self._key, fulfilled)

    def _converge(self) -> bytes:
        """Returns the order, if it has been carried out for good."""
        log_version, target = ("", 0), None
        while True:
            health.resting()
            self._nudged.clear()
            latest, order = self._latest, self._latest.order
            if self._abandoned or self._shared.stop.is_set():
                return b""
            if not latest.assignment.order and self._poller is None:
                return b""  # nothing to keep; a new epoch orders again what it still wants
            if order is None:
                self._nudged.wait()
                continue
            if isinstance(order, DropSession):
                self._drop(order)
                return latest.assignment.order
            if log_version != _log_version(latest.assignment):
                log_version = _log_version(latest.assignment)
                self._log.notice(*log_version)
            if target != (order.access, order.scale_set_id):
                self._close("the scale set or its credentials changed")
                target, self._failures, self._retry_at = (order.access, order.scale_set_id), 0, 0.0
                self._log.failure = None
            if (left_s := self._retry_at - time.monotonic()) > 0:
                health.resting()
                self._nudged.wait(left_s)
            else:
                health.turning(extra_s=LONGEST_POLL_ROUND_S)
                pause_s = self._advance(order)
                self._retry_at = time.monotonic() + pause_s

    def _advance(self, order: HoldSession) -> float:
        """Opens the session or polls it, and returns how long to pause."""
        poller = self._poller
        try:
            if poller is None:
                self._open(order)
                return 0.0
            pause_s = poller.poll(order.capacity)
        except CallFailed as failed:
            return self._pause_after(order, failed.failure)
        if self._log.failure is None:
            self._failures = 0
        return pause_s

    def _pause_after(self, order: HoldSession, failure: Failure) -> float:
        timing, earlier = self._shared.timing, self._failures
        self._failures += 1
        if failure.cause is Cause.SESSION_GONE and self._poller is not None:
            self._let_go()
            self._forgotten_id = self._ended_id
            self._log.closed(order.scale_set_id, "the service forgot the session")
            return backoff(timing.retry, earlier - 1) if earlier else 0.0
        if failure.cause is Cause.SCALE_SET_GONE:
            self._let_go()
        self._log.failed(order.scale_set_id, failure)
        if failure.cause is Cause.SESSION_CONFLICT:
            return random.uniform(*timing.conflict_retry)
        if failure.cause is Cause.RATE_LIMITED:
            return max(failure.retry_after_s, timing.retry[0])
        return backoff(timing.retry, earlier)

    def _open(self, order: HoldSession) -> None:
        client = self._shared.connections.client(order.access)
        session = self._resume(client, order) or self._create(client, order)
        self._forgotten_id = ""
        self._poller = Poller(client, order, session, self._log, self._shared.timing)
        if self._log.failure is not None:
            self._failures = 0
        self._log.opened(
            SessionOpened(order.scale_set_id, session.id, messages.statistics(session.statistics))
        )

    def _create(self, client: ActionsClient, order: HoldSession) -> Session:
        try:
            return client.create_session(order.scale_set_id, socket.gethostname())
        except CallFailed as failed:
            if failed.cause is not Cause.SESSION_CONFLICT or not self._forgotten_id:
                raise
            # The session in the way may be our own, which was never really forgotten.
            ours = msgspec.structs.replace(order, session_id=self._forgotten_id)
            self._ended_id = ""
            session = self._resume(client, ours)
            self._forgotten_id = ""
            if session is None:
                raise
            return session

    def _resume(self, client: ActionsClient, order: HoldSession) -> Session | None:
        if order.session_id in ("", self._ended_id):
            return None
        try:
            session = client.refresh_session(order.scale_set_id, order.session_id)
        except CallFailed as failed:
            if failed.cause not in (Cause.SESSION_GONE, Cause.INVALID):
                raise
        else:
            if session.statistics is not None:
                return session
            client.delete_session(order.scale_set_id, session.id)  # only a new one would tell the demand
        self._ended_id = order.session_id
        return None

    def _drop(self, order: DropSession) -> None:
        why = "it is no longer wanted"
        if self._poller is not None:
            self._close(why)
        elif order.held is not None:
            self._delete(order.held, order.held.session_id)
            self._log.closed(order.held.scale_set_id, why)

    def _close(self, why: str) -> None:
        if poller := self._poller:
            self._let_go()
            if not self._delete(poller.order, poller.queue.session.id):
                self._ended_id = ""  # it is still open, and other credentials may be able to resume it
            self._log.closed(poller.order.scale_set_id, why)

    def _delete(self, order: HoldSession, session_id: str) -> bool:
        try:
            self._shared.connections.client(order.access).delete_session(order.scale_set_id, session_id)
        except CallFailed as failed:
            log.warning("cannot close the session; it will lapse", set=self._key, error=str(failed))
            return False
        return True

    def _let_go(self) -> None:
        poller, self._poller = self._poller, None
        self._log.forget_session()
        if poller is not None:
            self._ended_id = poller.queue.session.id
            poller.queue.close()


def _log_version(assignment: Assignment) -> tuple[str, int]:
    """When this changes, the log no longer shows what this process told it."""
    return assignment.epoch, assignment.reported_unheld


def _terms(order: SessionOrder | None) -> SessionOrder | None:
    """An order that only learns its session's id is no reason to interrupt a poll."""
    return msgspec.structs.replace(order, session_id="") if isinstance(order, HoldSession) else order
