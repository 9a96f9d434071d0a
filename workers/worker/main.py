"""The worker: it folds scale sets' logs in RQ jobs, and runs the commands that it decides on."""

import secrets
import threading
from contextlib import suppress
from functools import partial

import structlog
from redis import RedisError

from events.log.working import Membership
from workers.github import Connections
from workers.github.shared_rate_limits import SharedRateLimits
from workers.kube import Cluster
from workers.process import health
from workers.process.config import Config
from workers.process.outage import RedisOutage
from workers.process.pulse import Pulse
from workers.process.redis_link import RedisLink
from workers.process.threads import Vitals
from workers.worker.dispatch import Calls
from workers.worker.fingerprint import fingerprint, worker_version
from workers.worker.fold_job import FoldJob
from workers.worker.handlers import Executor, report_isolated
from workers.worker.rq_queue import QueueWorker
from workers.worker.sweeper import Sweeper

log = structlog.get_logger()

_BEAT_S = 0.5
_RETRY_S = 0.5
_RESTART_S = 0.1
_FINISH_CALLS_S = 2.0
_STOP_S = 2.8


def run(config: Config, cluster: Cluster, stop: threading.Event) -> None:
    Worker(config, cluster, stop).run()


class Worker:
    def __init__(self, config: Config, cluster: Cluster, stop: threading.Event) -> None:
        self._link = RedisLink(config)
        store = self._link.store
        executor = Executor(cluster, Connections(cluster, SharedRateLimits(store)), config.settings.namespace)
        meter = None
        if config.metrics_addr:
            from workers.metrics.work import WorkMeter

            meter = WorkMeter()
        self._stop = stop
        self._left = threading.Event()
        self._beat_s = min(_BEAT_S, config.lease_s / 4)
        self._outage = RedisOutage(store)
        self._pulse = Pulse(config, store)
        self._membership = Membership(store, worker_version(config.settings), config.lease_s)
        self._calls = Calls(store, executor, self._outage, meter)
        self._sweeper = Sweeper(config, store, self._outage, self._membership.active)
        self._fold_job = FoldJob(
            config,
            store,
            self._membership,
            self._calls,
            self._outage,
            meter,
            on_timer=self._sweeper.expect_timer,
            on_isolated=partial(report_isolated, cluster),
        )
        client = store.server.client()  # its own, so that RQ never waits behind the calls
        self._new_loop = partial(QueueWorker, secrets.token_hex(8), client, self._drain, self._may_fold)

    def run(self) -> None:
        log.info("this worker has started", machines=fingerprint())
        vitals = Vitals(self._stop)
        vitals.start("redis", partial(self._link.keep, self._stop))
        vitals.start("heartbeat", self._beat)
        vitals.start("sweeper", partial(self._sweeper.run, self._stop))
        vitals.start("outcomes", self._calls.write_outcomes)
        vitals.start("folds", self._fold)
        vitals.wait_for_stop()
        vitals.start("leave", self._leave).join(_STOP_S)  # on a thread, since Redis may hang
        vitals.raise_if_failed()

    def _beat(self) -> None:
        while not self._left.is_set():
            health.turning()
            try:
                self._membership.beat()
                self._pulse.publish(self._membership.identity)
                self._outage.over()
            except RedisError as error:
                self._outage.failed(error)
            self._calls.pool.tick()
            self._left.wait(self._beat_s)

    def _fold(self) -> None:
        while not self._stop.is_set():
            try:
                self._membership.active.wait(_RETRY_S)
                if self._may_fold():
                    self._new_loop().work()
                    self._stop.wait(_RESTART_S)
            except RedisError as error:
                if not self._stop.wait(_RETRY_S):
                    self._outage.failed(error)

    def _may_fold(self) -> bool:
        """Called before each wait for a job."""
        health.turning()
        self._pulse.turned()
        self._fold_job.forget_unused()
        return self._membership.active.is_set() and not self._stop.is_set()

    def _drain(self, key: str) -> None:
        if not self._stop.is_set():  # else another worker's sweeper renews the wake-up
            self._fold_job.drain(key)

    def _leave(self) -> None:
        self._calls.close(_FINISH_CALLS_S)
        self._left.set()
        with suppress(RedisError):
            self._membership.leave()
            self._new_loop().register_death()  # type: ignore[no-untyped-call]
