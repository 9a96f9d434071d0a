"""Fires timers, repairs or reports what dead processes left, and has the logs trimmed."""

import math
import threading
import time

import structlog
from redis import RedisError
from redis.exceptions import OutOfMemoryError

from events.failures import NO_LISTENER
from events.log import Store
from events.log.listening import sessions_revision
from events.log.working import report_unheld, sweep
from workers.process import health
from workers.process.config import Config
from workers.process.outage import Outage
from workers.worker.trimmer import Trimmer

log = structlog.get_logger()

_INTERVAL_S = 0.5
_FULL_REMINDER_S = 30.0
_SESSION_CHECK_S = 1.0
_SESSION_TRUST_S = 120.0
_TRIM_S = 2.0
_UNHELD_LEASES = 2.5  # long enough for a listener process to be replaced


class Sweeper:
    def __init__(self, config: Config, store: Store, outage: Outage, active: threading.Event) -> None:
        self._store = store
        self._outage = outage
        self._active = active
        self._trimmer = Trimmer(config, store)
        self._unheld_s = _UNHELD_LEASES * config.lease_s
        self._check_sessions_at = self._trim_at = self._warn_at = 0.0
        self._all_held = b"", 0.0  # at which revision, and until when that is trusted
        self._due_at = math.inf
        self._changed = threading.Condition()

    def expect_timer(self, in_s: float) -> None:
        due_at = time.monotonic() + in_s
        with self._changed:
            if due_at < self._due_at:
                self._due_at = due_at
                self._changed.notify()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            health.turning()
            try:
                self.expect_timer(min(self._sweep(), _INTERVAL_S))
            except RedisError as error:
                self._outage.failed(error)
                self.expect_timer(_INTERVAL_S)
            with self._changed:
                while (left_s := self._due_at - time.monotonic()) > 0:
                    self._changed.wait(left_s)
                self._due_at = math.inf

    def _sweep(self) -> float:
        try:
            next_timer_s = sweep(self._store)
            if time.monotonic() >= self._check_sessions_at:
                self._check_sessions_at = time.monotonic() + _SESSION_CHECK_S
                self._check_sessions()
            if self._active.is_set() and time.monotonic() >= self._trim_at:
                self._trim_at = time.monotonic() + _TRIM_S
                if self._trimmer.is_due():
                    self._trimmer.trim()
        except OutOfMemoryError:
            self._make_room()
            return math.inf
        return math.inf if next_timer_s is None else next_timer_s

    def _check_sessions(self) -> None:
        """That reads every order, so it is left out while nothing has changed."""
        revision, (settled, until) = sessions_revision(self._store), self._all_held
        if revision != settled or time.monotonic() >= until:
            waits = report_unheld(self._store, self._unheld_s, NO_LISTENER)
            self._all_held = b"" if waits else revision, time.monotonic() + _SESSION_TRUST_S

    def _make_room(self) -> None:
        if self._trimmer.trim():  # a lowered retention may free enough
            return
        self._trimmer.make_room()
        if time.monotonic() >= self._warn_at:
            self._warn_at = time.monotonic() + _FULL_REMINDER_S
            log.warning(
                "Redis is full, so history is dropped: raise its maxmemory, or lower --retention-total"
            )
