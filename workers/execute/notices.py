"""What the controller tells people outside its statuses: log lines and Kubernetes Events, at best effort."""

import hashlib
import threading
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache

import structlog

from events.commands import RecordEvent
from events.failures import CallFailed, Cause
from events.objects import SetObject
from specs import names
from workers.kube import Cluster

log = structlog.get_logger()

LONGEST_EVENT_MESSAGE = 1024
RIGHT_RECHECK_S = 60.0
REMEMBERED_EVENTS = 2000
ISOLATED_REASON = "InternalError"


@cache
def warn_of_missing_right(right: str, feature: str) -> None:
    log.warning("an optional right is missing; jobs are not affected", right=right, off=feature)


class Notices:
    """An Event's name is a digest of what it says, so a repeat counts up instead of making another."""

    def __init__(self, cluster: Cluster, controller_namespace: str) -> None:
        self._cluster, self._home = cluster, controller_namespace
        self._counts: dict[str, int] = {}
        self._refused_at: dict[str, float] = {}  # by namespace
        self._lock = threading.Lock()

    def record(self, notice: RecordEvent) -> None:
        about, job, message = notice.about, notice.job, notice.message
        if job:
            message += f" The job was {job.name!r} of {job.repository} (run {job.run_id}, id {job.id})."
        level = (
            log.error if notice.reason.endswith("Orphaned") else log.warning if notice.warning else log.info
        )
        level(message, scale_set=f"{about.namespace}/{about.name}", reason=notice.reason)
        with suppress(CallFailed):
            # A terminating namespace takes no new object, and its Roles may be gone already.
            if not self._write(about.namespace, notice, message) and not self._write(
                self._home, notice, message
            ):
                warn_of_missing_right("create events", "Kubernetes Events")

    def _write(self, namespace: str, notice: RecordEvent, message: str) -> bool:
        now, about = datetime.now(UTC), notice.about
        if now.timestamp() - self._refused_at.get(namespace, 0.0) < RIGHT_RECHECK_S:
            return False
        digest = hashlib.blake2s(f"{about.uid}/{notice.reason}/{message}".encode(), digest_size=8).hexdigest()
        name, second = f"{about.name[:200]}.{digest}", now.strftime("%Y-%m-%dT%H:%M:%SZ")
        involved = {"kind": about.kind, "namespace": about.namespace, "name": about.name, "uid": about.uid}
        event = {
            "metadata": {"name": name},
            "involvedObject": {"apiVersion": names.API_VERSION, **involved},
            "type": "Warning" if notice.warning else "Normal",
            "reason": notice.reason,
            "action": notice.reason,
            "message": message.encode()[:LONGEST_EVENT_MESSAGE].decode(errors="ignore"),
            "count": 1,
            "firstTimestamp": second,
            "lastTimestamp": second,
            # With this time set, the Event may be about an object of another namespace.
            "eventTime": now.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            "source": {"component": "arcfold"},
            "reportingComponent": "arcfold",
            "reportingInstance": "arcfold",
        }
        count = self._count(name)
        try:
            self._cluster.create("Event", namespace, event)
        except CallFailed as error:
            if error.cause == Cause.ALREADY_EXISTS:
                self._cluster.patch(
                    "Event", namespace, name, {"count": max(count, 2), "lastTimestamp": second}
                )
            elif error.cause in (Cause.FORBIDDEN, Cause.NOT_FOUND):
                self._refused_at[namespace] = now.timestamp()
                return False
        return True

    def _count(self, name: str) -> int:
        with self._lock:
            if len(self._counts) + len(self._refused_at) > REMEMBERED_EVENTS:
                self._counts.clear()
                self._refused_at.clear()
            self._counts[name] = self._counts.get(name, 0) + 1
            return self._counts[name]


def report_isolated(cluster: Cluster, scale_set: SetObject, message: str) -> None:
    """Written directly, because the machine that writes the status is what cannot run."""
    condition = {
        "type": "Ready",
        "status": "False",
        "reason": ISOLATED_REASON,
        "message": message,
        "observedGeneration": scale_set.generation,
        "lastTransitionTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
    patch = {"status": {"conditions": [condition]}}
    with suppress(CallFailed):
        cluster.patch(scale_set.kind, scale_set.namespace, scale_set.name, patch, subresource="status")
