"""The listener process: it holds its share of the sessions that the folds have ordered."""

import threading
import time
from contextlib import suppress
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
_RESUBSCRIBE_S = 1.0
_CLOSE_SESSIONS_S = 2.4
_STOP_S = 2.8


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
        self._sessions: dict[str, tuple[SessionDriver, threading.Thread]] = {}
        self._shed: set[str] = set()
        self._news = threading.Event()

    def run(self) -> None:
        log.info("this listener process has started")
        vitals = Vitals(self._shared.stop)
        vitals.start("order-news", self._subscribe)
        vitals.start("orders", self._follow_orders)
        vitals.wait_for_stop()
        vitals.start("leave", self._leave).join(_STOP_S)  # on a thread, since Redis may hang
        vitals.raise_if_failed()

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
                    surveyed, survey_due_at = revision, began + _SURVEY_S
                    # A survey reads every order, so a storm of changes must not keep Redis busy with them.
                    self._shared.stop.wait(min(time.monotonic() - began, self._beat_s))
                if self._shared.meter:
                    self._shared.meter.flush_polls()
                self._shared.outage.over()
            except RedisError as error:
                self._shared.outage.failed(error)
            self._news.wait(self._beat_s)

    def _reap(self) -> bool:
        """Only before a survey, whose result could otherwise revive a session that has just ended."""
        ended = [key for key, (_, thread) in self._sessions.items() if not thread.is_alive()]
        for key in ended:
            del self._sessions[key]
            self._shed.discard(key)
        return bool(ended)

    def _converge(self, survey: Survey) -> None:
        for key, (driver, _) in self._sessions.items():
            if key not in survey.assignments:
                driver.abandon()
        for key, assignment in survey.assignments.items():
            if key in self._sessions:
                self._sessions[key][0].assign(assignment)
            elif not self._shared.stop.is_set():
                driver = SessionDriver(key, self._shared)
                driver.assign(assignment)
                thread = threading.Thread(
                    target=self._drive, args=(driver,), name=f"session-{key}", daemon=True
                )
                thread.start()
                self._sessions[key] = driver, thread
        self._shed_surplus(survey)

    def _drive(self, driver: SessionDriver) -> None:
        driver.run()
        self._news.set()

    def _shed_surplus(self, survey: Survey) -> None:
        kept = [
            key
            for key in self._sessions
            if key not in self._shed and key in survey.assignments and survey.assignments[key].order
        ]
        surplus = len(kept) - survey.share - 1  # one more is tolerated, lest sessions move back and forth
        for key in [key for key in kept if self._sessions[key][0].is_movable][: max(surplus, 0)]:
            self._shed.add(key)
            self._sessions[key][0].abandon()

    def _leave(self) -> None:
        deadline = time.monotonic() + _CLOSE_SESSIONS_S
        sessions = list(self._sessions.values())
        for driver, _ in sessions:
            driver.nudge()
        for _, thread in sessions:
            thread.join(max(0.0, deadline - time.monotonic()))
        with suppress(RedisError):
            self._shared.leases.leave()
