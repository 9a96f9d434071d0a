"""The listener process: it holds its share of the sessions that the folds have ordered."""

import asyncio
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import structlog
from redis import RedisError

from events.log.listening import SessionLeases, Survey
from events.log.scripts import SESSIONS_CHANNEL
from specs.listener.poller_state import Timing
from workers.github import Connections
from workers.github.shared_rate_limits import SharedRateLimits
from workers.kube import Cluster
from workers.listener.session import SessionDriver, Shared
from workers.process import health
from workers.process.config import Config
from workers.process.outage import RedisOutage
from workers.process.redis_link import RedisLink
from workers.process.threads import Vitals

log = structlog.get_logger()

_BEAT_S = 0.5
_SURVEY_S = 10.0
_SURVEY_S_A_SET = 0.05
_SURVEY_REST = 4  # times as long as it took
_RESUBSCRIBE_S = 1.0
_ALIVE_S = 2.0
_BETWEEN_WAKINGS_S = 0.002
_CLOSE_SESSIONS_S = 2.4
_STOP_S = 2.8
_GLANCE_S = 0.01


def run(config: Config, cluster: Cluster, stop: threading.Event) -> None:
    link = RedisLink(config)
    store = link.store
    leases, connections = SessionLeases(store, config.lease_s), Connections(cluster, SharedRateLimits(store))
    meter = None
    if config.metrics_addr:
        from workers.metrics.jobs import JobMeter
        from workers.metrics.series import REGISTRY

        REGISTRY.register(meter := JobMeter(store, by_set=config.job_metrics_by_set))
    vitals = Vitals(stop)
    vitals.start("redis", lambda: link.keep(stop))
    Listener(Shared(leases, connections, RedisOutage(store), stop, Timing(), meter), config.lease_s).run()
    vitals.raise_if_failed()


class Listener:
    def __init__(self, shared: Shared, lease_s: float) -> None:
        self._shared = shared
        self._beat_s = min(_BEAT_S, lease_s / 4)
        self._sessions: dict[str, SessionDriver] = {}
        self._loop = asyncio.new_event_loop()
        self._ended: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._wakings: deque[Callable[[], None]] = deque()
        self._shed: set[str] = set()
        self._news = threading.Event()

    def run(self) -> None:
        log.info("this listener process has started")
        vitals = Vitals(self._shared.stop)
        vitals.start("order-news", self._subscribe)
        vitals.start("sessions", self._run_fibers)
        vitals.start("orders", self._follow_orders)
        vitals.wait_for_stop()
        vitals.start("leave", self._leave).join(_STOP_S)  # on a thread, since Redis may hang
        self._loop.call_soon_threadsafe(self._loop.stop)
        vitals.raise_if_failed()

    def _run_fibers(self) -> None:
        def turn() -> None:
            health.turning()
            self._loop.call_later(_ALIVE_S, turn)

        with closing(self._loop):
            turn()
            self._loop.run_forever()

    def _subscribe(self) -> None:
        """Only for speed: the heartbeat notices every change as well."""
        stop = self._shared.stop
        while not stop.is_set():
            news: Any = self._shared.leases.store.redis.pubsub()
            with suppress(RedisError), news:
                news.subscribe(SESSIONS_CHANNEL)
                while not stop.is_set():
                    if news.get_message(timeout=_RESUBSCRIBE_S):
                        self._news.set()
            stop.wait(_RESUBSCRIBE_S)

    def _follow_orders(self) -> None:
        surveyed, survey_due_at = b"", 0.0
        while not self._shared.stop.is_set():
            health.turning()
            self._news.clear()
            began = time.monotonic()
            try:
                revision = self._shared.leases.beat()
                if self._reap() or revision != surveyed or began >= survey_due_at:
                    survey_due_at = 0.0
                    self._converge(self._shared.leases.survey(self._sessions))
                    surveyed = revision
                    survey_due_at = began + max(_SURVEY_S, _SURVEY_S_A_SET * len(self._sessions))
                    # A survey reads every order, so a storm of changes must not keep Redis busy with them.
                    self._shared.stop.wait(min(_SURVEY_REST * (time.monotonic() - began), self._beat_s))
                if self._shared.meter:
                    self._shared.meter.flush_polls()
                self._shared.outage.over()
            except RedisError as error:
                self._shared.outage.failed(error)
            self._news.wait(self._beat_s)

    def _reap(self) -> bool:
        """Only before a survey, whose result could otherwise revive a session that has just ended."""
        ended = [self._ended.get() for _ in range(self._ended.qsize())]
        for key in ended:
            del self._sessions[key]
            self._shed.discard(key)
        return bool(ended)

    def _converge(self, survey: Survey) -> None:
        for key, driver in self._sessions.items():
            if key not in survey.assignments:
                driver.abandon()
        for key, assignment in survey.assignments.items():
            if key in self._sessions:
                self._sessions[key].assign(assignment)
            elif not self._shared.stop.is_set():
                driver = self._sessions[key] = SessionDriver(key, self._shared, self._loop, self._note_end)
                driver.assign(assignment)
                self._loop.call_soon_threadsafe(self._wake_in_turn, driver.nudge)
        self._shed_surplus(survey)

    def _wake_in_turn(self, wake: Callable[[], None]) -> None:
        """On the loop, which takes one in a turn at most, and so fewer the busier it is.

        Thousands of sign-ins or closings at once would all miss their deadlines, and hold up the polls.
        """
        self._wakings.append(wake)
        if len(self._wakings) == 1:
            self._wake_next()

    def _wake_next(self) -> None:
        def go_on() -> None:
            self._wakings.popleft()
            if self._wakings:
                self._wake_next()

        self._wakings[0]()
        self._loop.call_later(_BETWEEN_WAKINGS_S, go_on)

    def _note_end(self, key: str) -> None:
        self._ended.put(key)
        self._news.set()

    def _shed_surplus(self, survey: Survey) -> None:
        kept = [
            key
            for key in self._sessions
            if key not in self._shed and key in survey.assignments and survey.assignments[key].order
        ]
        surplus = len(kept) - survey.share - 1  # one more is tolerated, lest sessions move back and forth
        for key in [key for key in kept if self._sessions[key].is_movable][: max(surplus, 0)]:
            self._shed.add(key)
            self._sessions[key].abandon()

    def _leave(self) -> None:
        """A session that is not closed in time is resumed by the next process."""
        deadline = time.monotonic() + _CLOSE_SESSIONS_S
        sessions = list(self._sessions.values())
        for driver in sessions:
            self._loop.call_soon_threadsafe(self._wake_in_turn, driver.nudge)
        for driver in sessions:
            while not driver.has_ended and time.monotonic() < deadline:
                time.sleep(_GLANCE_S)
        with suppress(RedisError):
            self._shared.leases.leave()
