"""What one session writes to its set's log."""

import re
import threading
from typing import TYPE_CHECKING

import structlog
from redis import RedisError

from events.facts import Event, SessionClosed, SessionFailed, SessionOpened, SessionRecovered
from events.failures import Cause, Failure
from events.log.listening import SessionLeases
from workers.github import Message
from workers.listener import messages
from workers.process import health
from workers.process.outage import Outage

if TYPE_CHECKING:
    from workers.metrics.jobs import JobMeter

log = structlog.get_logger()

LONGEST_POLL_ROUND_S = 540.0  # with logins, a repeated poll and acknowledgements that all run into timeouts

_RETRY_S = 0.5
_REQUEST_ID = re.compile(r"\(request [^)]*\)")


class LeaseTaken(Exception):
    """Another process holds this session now."""


class Unrecorded(Exception):
    """The process is stopping while Redis is down."""


class SessionLog:
    """Appends wait out an outage of Redis. A new epoch hears of the open session before anything else."""

    def __init__(
        self, key: str, leases: SessionLeases, outage: Outage, stop: threading.Event, meter: "JobMeter | None"
    ) -> None:
        self.failure: Failure | None = None  # the one that the log shows
        self._key = key
        self._leases = leases
        self._outage = outage
        self._stop = stop
        self._meter = meter
        self._epoch = ""
        self._reported_unheld = 0
        self._open: SessionOpened | None = None  # with the latest statistics
        self._is_announced = False

    def opened(self, event: SessionOpened) -> None:
        self._open, self._is_announced, self.failure = event, False, None
        self._append(None)
        log.info("the session is open", set=self._key, scale_set_id=event.scale_set_id)

    def received(self, scale_set_id: int, message: Message) -> None:
        event = messages.received(scale_set_id, message)
        self._append(event)
        if self._meter:
            self._meter.received(self._key, message.jobs)
        if self._open and event.statistics:
            self._open = SessionOpened(self._open.scale_set_id, self._open.session_id, event.statistics)

    def failed(self, scale_set_id: int, failure: Failure) -> None:
        known = self.failure
        is_news = known is None or _gist(known) != _gist(failure)
        if is_news or failure.cause is Cause.SCALE_SET_GONE:
            self._append(SessionFailed(scale_set_id, failure))
            self.failure = failure
        if known is None or known.cause is not failure.cause:
            log.warning("the session fails", set=self._key, cause=failure.cause.value, error=failure.message)

    def polled(self, scale_set_id: int) -> None:
        if self._meter:
            self._meter.polled(self._key)
        if self.failure is not None:
            self._append(SessionRecovered(scale_set_id))
            self.failure = None
            log.info("the session works again", set=self._key)

    def closed(self, scale_set_id: int, why: str) -> None:
        self.forget_session()
        self.failure = None
        self._append(SessionClosed(scale_set_id, why))
        log.info("the session is closed", set=self._key, why=why)

    def forget_session(self) -> None:
        self._open = None

    def notice(self, epoch: str, reported_unheld: int) -> None:
        """`epoch` is what a survey saw, and may be stale; an append finds out for sure."""
        if (epoch, reported_unheld) != (self._epoch, self._reported_unheld):
            self._reported_unheld = reported_unheld
            self._epoch, self._is_announced, self.failure = epoch, False, None
            self._append(None)

    def _append(self, event: Event | None) -> None:
        while True:
            if self._open and not self._is_announced:
                self._is_announced = self._try(self._open)
            elif event is None or self._try(event):
                return

    def _try(self, event: Event) -> bool:
        try:
            epoch = self._leases.report(self._key, self._epoch, event)
        except RedisError as error:
            self._outage.failed(error)
            health.turning(extra_s=LONGEST_POLL_ROUND_S)
            if self._stop.wait(_RETRY_S):
                raise Unrecorded from None
            return False
        if epoch is None:
            raise LeaseTaken
        if epoch == self._epoch:
            return True
        self._epoch, self._is_announced, self.failure = epoch, False, None
        return False


def _gist(failure: Failure) -> tuple[Cause, str]:
    """GitHub's id for the request differs each time, and makes no failure a new one."""
    return failure.cause, _REQUEST_ID.sub("", failure.message)
