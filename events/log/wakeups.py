"""Puts in RQ's queue the fold jobs that the scripts ask for."""

from collections.abc import Iterable

from redis import Redis
from rq import Queue
from rq.serializers import JSONSerializer

QUEUE = "arcfold"
FOLD_FUNCTION = "arcfold.fold"


def fold_queue(connection: Redis) -> Queue:
    return Queue(QUEUE, connection=connection, serializer=JSONSerializer)


def enqueue(queue: Queue, wakeups: Iterable[tuple[bytes, bytes, bytes]]) -> None:
    """Each names a set, its job, and a place: `back`, `front`, or `forward` for a job that is queued."""
    with queue.connection.pipeline() as pipeline:
        for wakeup in wakeups:
            key, job, place = (part.decode() for part in wakeup)
            if place != "forward":
                queue.enqueue(FOLD_FUNCTION, key, job_id=job, at_front=place == "front", pipeline=pipeline)
                continue
            pipeline.execute()  # the job may be one of those above
            if queue.remove(job):
                queue.push_job_id(job, pipeline, at_front=True)
        pipeline.execute()
