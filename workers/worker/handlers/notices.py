"""What the controller tells people outside its statuses: log lines and Kubernetes Events, at best effort."""

import hashlib
import threading
from contextlib import suppress
from datetime import UTC, datetime

import structlog
from cachetools import LRUCache

from events.commands import RecordEvent
from events.failures import CallFailed, Cause
from events.objects import SetObject
from specs.kube import names
from specs.status.diagnosis import INTERNAL_ERROR
from workers.kube import Cluster
from workers.worker.handlers.rights import OptionalRights

log = structlog.get_logger()

LONGEST_EVENT_MESSAGE = 1024
REMEMBERED_EVENTS = 2000


class Notices:
    """An Event's name is a digest of what it says, so a repeat counts up instead of making another."""

    def __init__(self, cluster: Cluster, rights: OptionalRights, controller_namespace: str) -> None:
        self._cluster, self._rights, self._home = cluster, rights, controller_namespace
        self._counts = LRUCache[str, int](REMEMBERED_EVENTS)
        self._lock = threading.Lock()

    def record(self, notice: RecordEvent) -> None:
        about, job, message = notice.about, notice.job, notice.message
        if job:
            message += f" The job was {job.name!r} of {job.repository} (run {job.run_id}, id {job.id})."
        level = (
            log.error if notice.reason.endswith("Orphaned") else log.warning if notice.warning else log.info
        )
        level(message, scale_set=f"{about.namespace}/{about.name}", reason=notice.reason)
        # A terminating namespace takes no new object, and its Roles may be gone already.
        for namespace in dict.fromkeys((about.namespace, self._home)):
            try:
                with self._rights.using("create events", namespace, quietly=namespace != self._home):
                    self._write(namespace, notice, message)
                return
            except CallFailed as error:
                if error.cause not in (Cause.FORBIDDEN, Cause.NOT_FOUND):
                    return

    def _write(self, namespace: str, notice: RecordEvent, message: str) -> None:
        now, about = datetime.now(UTC), notice.about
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
            if error.cause != Cause.ALREADY_EXISTS:
                raise
            with suppress(CallFailed):
                self._cluster.patch(
                    "Event", namespace, name, {"count": max(count, 2), "lastTimestamp": second}
                )

    def _count(self, name: str) -> int:
        with self._lock:
            self._counts[name] = self._counts.get(name, 0) + 1
            return self._counts[name]


def report_isolated(cluster: Cluster, scale_set: SetObject, message: str) -> None:
    """Written directly, because the machine that writes the status is what cannot run."""
    condition = {
        "type": "Ready",
        "status": "False",
        "reason": INTERNAL_ERROR,
        "message": message,
        "observedGeneration": scale_set.generation,
        "lastTransitionTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
    patch = {"status": {"conditions": [condition]}}
    with suppress(CallFailed):
        cluster.patch(scale_set.kind, scale_set.namespace, scale_set.name, patch, subresource="status")
