"""Rights that only add a feature. A missing one costs one warning, and is not asked for on every job."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog
from cachetools import TTLCache

from events.failures import CallFailed, Cause

log = structlog.get_logger()

RECHECK_S = 30.0

FEATURES = {
    "create events": "Kubernetes Events",
    "list events": "the causes that only a pod's Events name, such as a volume that cannot be mounted",
    "get pods/log": "the last output of runners that exit 0 without a job",
    "patch pods": "job labels and drain protection on busy pods",
    "manage poddisruptionbudgets": "the PodDisruptionBudgets over busy pods",
}


class OptionalRights:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._refused = TTLCache[tuple[str, str], bool](math.inf, RECHECK_S, clock)
        self._lock = threading.Lock()
        self._warned: set[str] = set()

    @contextmanager
    def using(self, right: str, namespace: str, *, quietly: bool = False) -> Iterator[None]:
        with self._lock:
            refused = (right, namespace) in self._refused
        if refused:
            words = f"the right to {right} is missing in namespace {namespace}"
            raise CallFailed(Cause.FORBIDDEN, words, retry_after_s=RECHECK_S)
        try:
            yield
        except CallFailed as error:
            if error.cause != Cause.FORBIDDEN:
                raise
            with self._lock:
                self._refused[right, namespace] = True
            if not quietly and right not in self._warned:
                self._warned.add(right)
                log.warning("an optional right is missing; jobs still run", right=right, off=FEATURES[right])
            raise CallFailed(
                Cause.FORBIDDEN, error.failure.message, error.failure.status, RECHECK_S
            ) from None
