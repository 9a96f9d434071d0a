"""Takes fold jobs from RQ. Whatever a job in Redis says, it can only have one scale set folded."""

import logging
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
import structlog
from redis import Redis
from rq import Queue, SimpleWorker
from rq.exceptions import DequeueTimeout, InvalidJobOperation, NoSuchJobError
from rq.job import Job
from rq.timeouts import BaseDeathPenalty
from rq.worker_registration import clean_worker_registry

from events.log.scripts import FOLD_FUNCTION, QUEUE

log = structlog.get_logger()

_BLOCK_S = 1
_FoldCall = tuple[str, None, tuple[str], dict[str, None]]  # RQ's function, instance, args and kwargs
_FIXED_FIELDS = {b"origin": QUEUE.encode(), b"status": b"queued", b"result_ttl": b"0", b"failure_ttl": b"0"}


class _Json:
    @staticmethod
    def dumps(value: Any, /) -> bytes:
        return msgspec.json.encode(value)

    @staticmethod
    def loads(data: bytes, /) -> Any:
        return msgspec.json.decode(data)


class _FoldJob(Job):
    drain: Callable[[str], None]

    def restore(self, raw_data: Any) -> None:
        """Leaves out callbacks, webhooks, retries and all else that a stored job could ask for."""
        super().restore({**_FIXED_FIELDS, b"data": raw_data.get(b"data", b"")})
        self.key_to_fold = ""
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            function, _, (key,), _ = msgspec.json.decode(self.data, type=_FoldCall)
            if function == FOLD_FUNCTION and "/" in key:
                self.key_to_fold = key
        self.data = msgspec.json.encode((FOLD_FUNCTION, None, (self.key_to_fold,), {}))

    def _execute(self) -> None:
        if self.key_to_fold:
            self.drain(self.key_to_fold)
        else:
            log.warning("dropped a queued job that is no fold", job=self.id)


class _NoDeathPenalty(BaseDeathPenalty):
    """A fold ends its own turn, and RQ's alarm signal works only in the main thread."""

    def setup_death_penalty(self) -> None:
        return

    def cancel_death_penalty(self) -> None:
        return


class _FoldWorker(SimpleWorker):
    death_penalty_class = _NoDeathPenalty

    def procline(self, message: str) -> None:
        """The process keeps its title."""


class FoldQueue:
    """Used by one thread. RQ's own loop is not, since it quits when Redis fails and cannot stand aside."""

    def __init__(self, connection: Redis, drain: Callable[[str], None]) -> None:
        self._drain = drain
        self._queue = Queue(QUEUE, connection=connection, job_class=_FoldJob, serializer=_Json)
        self._worker: _FoldWorker | None = None
        self._crash: Exception | None = None

    def work_once(self) -> None:
        """Waits up to a second for a job, and runs it. Raises `RedisError`."""
        worker = self._worker or self._register()
        try:
            taken = Queue.dequeue_any(
                [self._queue], _BLOCK_S, self._queue.connection, job_class=_FoldJob, serializer=_Json
            )
        except DequeueTimeout:
            return
        if taken is None or not isinstance(job := taken[0], _FoldJob):
            return
        job.drain = self._run
        try:
            worker.execute_job(job, self._queue)
        except (InvalidJobOperation, NoSuchJobError):
            # Redis lost the job while it ran. RQ has since written a part of it again, with no expiry.
            self._queue.connection.delete(job.key)
        if self._crash is not None:
            raise self._crash

    def close(self) -> None:
        if self._worker is not None:
            self._worker.register_death()  # type: ignore[no-untyped-call]

    def _run(self, key: str) -> None:
        try:
            self._drain(key)
        except Exception as error:  # RQ would swallow it, and the set's lease would never end
            self._crash = error

    def _register(self) -> _FoldWorker:
        connection = self._queue.connection
        options = connection.connection_pool.connection_kwargs
        timeout_s = options["socket_timeout"]
        try:
            worker = _FoldWorker(
                [self._queue],
                connection=connection,
                job_class=_FoldJob,
                serializer=_Json,
                prepare_for_work=False,
            )
        finally:
            options["socket_timeout"] = timeout_s  # RQ raises it to minutes, for waits that we do not make
        worker.log = logging.Logger("rq", logging.CRITICAL)  # two lines a job, and a traceback an outage
        # RQ's own preparation needs CLIENT LIST, which hosted servers often forbid.
        worker.hostname, worker.pid, worker.ip_address = socket.gethostname(), os.getpid(), "unknown"
        clean_worker_registry(self._queue)
        worker.register_birth()  # type: ignore[no-untyped-call]
        self._worker = worker
        return worker
