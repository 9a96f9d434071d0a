"""Runs RQ's work loop. Whatever a job in Redis says, it can only have one scale set folded."""

import logging
import os
import socket
import time
from collections.abc import Callable
from typing import Any

import msgspec
from redis import Redis, RedisError
from rq import Queue, SimpleWorker
from rq.exceptions import StopRequested
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.timeouts import BaseDeathPenalty
from rq.worker_registration import clean_worker_registry

from events.log.wakeups import FOLD_FUNCTION, QUEUE
from events.scrub import scrub
from workers.worker.fold_job import FoldCrashed

FAILURES_KEPT = 100
_HEARTBEAT_S = 2.0
_CLEAN_S = 60.0
_LONGEST_TRACEBACK = 10_000
_FoldCall = tuple[str, None, tuple[str], dict[str, None]]  # RQ's function, instance, args and kwargs
_FIXED_FIELDS = {"origin": QUEUE.encode(), "timeout": b"60", "result_ttl": b"0", "failure_ttl": b"86400"}

# RQ logs several lines a job, and a traceback for each failure of Redis. Only its own crashes are news.
_rq_log = logging.getLogger("rq.arcfold")
_rq_log.setLevel(logging.ERROR)
_rq_log.addFilter(lambda record: bool(record.exc_info and not isinstance(record.exc_info[1], RedisError)))


class _Job(Job):
    fold: Callable[[str], None]

    def restore(self, raw_data: Any) -> None:
        """Leaves out callbacks, webhooks, retries and all else that a stored job could ask for."""
        status = b"started" if raw_data.get(b"status") == b"started" else b"queued"
        super().restore({**_FIXED_FIELDS, "status": status, "data": raw_data.get(b"data", b"")})

    def perform(self) -> None:
        """Imports nothing: the function's name is only compared."""
        function, _, (key,), _ = msgspec.json.decode(self.data, type=_FoldCall)
        if function != FOLD_FUNCTION or "/" not in key:
            raise ValueError(f"the queue {QUEUE} takes only {FOLD_FUNCTION}('NAMESPACE/NAME')")
        self.fold(key)


class _NoDeathPenalty(BaseDeathPenalty):
    """A fold limits its own time, and RQ's alarm signal works only in the main thread."""

    def setup_death_penalty(self) -> None:
        return

    def cancel_death_penalty(self) -> None:
        return


class QueueWorker(SimpleWorker):
    """Good for one `work()`, which ends when Redis fails or is flushed, or `may_go_on` says no."""

    death_penalty_class = _NoDeathPenalty
    dequeue_timeout = 1
    connection_timeout = 0  # or RQ would raise the client's timeout
    max_connection_wait_time = 1.0
    should_run_maintenance_tasks = True

    def __init__(
        self, name: str, connection: Redis, fold: Callable[[str], None], may_go_on: Callable[[], bool]
    ) -> None:
        # RQ's own preparation needs the CLIENT commands, which hosted servers often forbid.
        super().__init__(
            QUEUE,
            name,
            connection=connection,
            job_class=_Job,
            serializer=JSONSerializer,
            worker_ttl=1,
            prepare_for_work=False,
        )
        self.hostname, self.pid, self.log = socket.gethostname(), os.getpid(), _rq_log
        self._fold, self._may_go_on = fold, may_go_on
        self._heartbeat_at = self._clean_at = 0.0
        self._error: Exception | None = None  # RQ's loop swallows errors, so `teardown` raises this

    def bootstrap(self, *_: Any, **__: Any) -> None:
        """Unlike RQ's, it leaves logging alone, and takes no commands from Redis."""
        self.register_death()  # type: ignore[no-untyped-call]  # the last loop's may not have reached Redis
        self.register_birth()  # type: ignore[no-untyped-call]
        self.connection.sadd(Queue.redis_queues_keys, *self.queue_keys())  # for `rq info`, before any job

    def run_maintenance_tasks(self) -> None:
        """RQ calls this before each wait for a job."""
        if self._error or not self._may_go_on():
            raise StopRequested
        try:
            self._maintain()
        except RedisError as error:  # RQ would retry a lost connection for ever, and tell nobody
            self._error = error
            raise StopRequested from None

    def _maintain(self) -> None:
        if (now := time.monotonic()) >= self._heartbeat_at:
            self._heartbeat_at = now + _HEARTBEAT_S
            if self.key not in self.all_keys(self.connection):
                raise StopRequested
            super().heartbeat()
        if now >= self._clean_at:
            self._clean_at = now + _CLEAN_S
            self.clean_registries()

    def clean_registries(self) -> None:
        """Only those that folds use, so that no job is read but through `_Job`."""
        [queue] = self.queues
        clean_worker_registry(queue)
        queue.started_job_registry.cleanup()
        for job_id in queue.failed_job_registry.get_job_ids(end=-FAILURES_KEPT - 1):
            queue.failed_job_registry.remove(job_id)
            if job := queue.fetch_job(job_id):
                job.delete()
        queue.intermediate_queue.cleanup(self, queue)

    def dequeue_job_and_maintain_ttl(self, *arguments: Any, **options: Any) -> tuple[Job, Queue] | None:
        try:
            return super().dequeue_job_and_maintain_ttl(*arguments, **options)
        except RedisError as error:
            self._error = error
            raise

    def execute_job(self, job: Job, queue: Queue) -> None:
        assert isinstance(job, _Job)
        job.fold = self._fold_or_stop
        self.perform_job(job, queue, self.prepare_execution(job))

    def handle_job_failure(
        self,
        job: Job,
        queue: Queue,
        started_job_registry: Any = None,
        exc_string: str = "",
        execution: Any = None,
    ) -> None:
        password = self.connection.connection_pool.connection_kwargs.get("password") or ""
        traceback = scrub(exc_string, _LONGEST_TRACEBACK, secrets=[password])
        super().handle_job_failure(job, queue, started_job_registry, traceback, execution)
        self._clean_at = 0.0

    def teardown(self) -> None:
        if self._error:
            raise self._error
        self.register_death()  # type: ignore[no-untyped-call]

    def heartbeat(self, *_: Any, **__: Any) -> None:
        """RQ's would add nine round trips to each job, so `run_maintenance_tasks` sends them by the clock."""

    def check_for_suspension(self, burst: bool) -> None:
        """`rq suspend` is for every queue of a Redis, and must not stop the controller."""

    def procline(self, message: str) -> None:
        """The process keeps its title."""

    def _install_signal_handlers(self) -> None:
        """The one private method of RQ's that is replaced: it fails outside the main thread."""

    def _fold_or_stop(self, key: str) -> None:
        try:
            self._fold(key)
        except Exception as error:
            if not isinstance(error, FoldCrashed):
                self._error = error  # it ends the process, or the set's lease would never end
            raise
