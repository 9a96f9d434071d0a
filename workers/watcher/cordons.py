"""Follows which nodes are cordoned, given the right to list and watch nodes."""

import threading
import time

import structlog

from events.failures import CallFailed, Cause
from workers.kube import Cluster, WatchExpired
from workers.watcher.routing import Deliveries, Router

log = structlog.get_logger()

# The server then sends only those, and none of the others' frequent status updates.
_CORDONED = "spec.unschedulable=true"
_RETRY_S = 5.0
_WITHOUT_RIGHT_S = 60.0
_WATCH_S = 120.0


class Cordons:
    """All but `run` is for the thread that owns the router."""

    def __init__(self, cluster: Cluster, router: Router, ended: threading.Event) -> None:
        self._cluster, self._router, self._ended = cluster, router, ended
        self._cordoned = self._told = frozenset[str]()

    def run(self) -> None:
        has_warned = False
        while not self._ended.is_set():
            began, pause_s = time.monotonic(), _RETRY_S
            try:
                self._follow()
            except WatchExpired:
                pass
            except CallFailed as failed:
                if failed.cause is Cause.FORBIDDEN:
                    pause_s = _WITHOUT_RIGHT_S
                    if not has_warned:
                        log.info("without the right to watch nodes, idle runners stay on a cordoned node")
                    has_warned = True
            self._ended.wait(began + pause_s - time.monotonic())

    def begin_again(self) -> None:
        """After everything has been listed, since a new epoch knows of none."""
        self._told = frozenset()

    def take(self) -> Deliveries:
        told, self._told = self._told, self._cordoned
        return self._router.cordoned(self._told - told)

    def _follow(self) -> None:
        nodes, version = self._cluster.list("Node", None, fields=_CORDONED)
        self._cordoned = frozenset(node["metadata"]["name"] for node in nodes)
        for batch in self._cluster.watch("Node", None, version, fields=_CORDONED, timeout_s=_WATCH_S):
            if self._ended.is_set():
                return
            for change, node in batch:
                if change == "ADDED":
                    self._cordoned |= {node["metadata"]["name"]}
                elif change == "DELETED":
                    self._cordoned -= {node["metadata"]["name"]}
