"""Rights that only add a feature. A missing one costs one warning, and is not asked for on every job."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from events.failures import CallFailed, Cause

log = structlog.get_logger()

RECHECK_S = 30.0

FEATURES = {
    "create events": "Kubernetes Events",
    "get pods/log": "the last output of runners that exit 0 without a job",
    "patch pods": "job labels and drain protection on busy pods",
    "manage poddisruptionbudgets": "the PodDisruptionBudget over busy pods",
}


class OptionalRights:
    def __init__(self) -> None:
        self._refused_at: dict[tuple[str, str], float] = {}
        self._warned: set[str] = set()

    @contextmanager
    def using(self, right: str, namespace: str, *, quietly: bool = False) -> Iterator[None]:
        refused_at = self._refused_at.get((right, namespace))
        if refused_at is not None and time.monotonic() - refused_at < RECHECK_S:
            raise CallFailed(Cause.FORBIDDEN, f"the right to {right} is missing in namespace {namespace}")
        try:
            yield
        except CallFailed as error:
            if error.cause == Cause.FORBIDDEN:
                self._remember(right, namespace)
                if not quietly and right not in self._warned:
                    self._warned.add(right)
                    log.warning(
                        "an optional right is missing; jobs still run", right=right, off=FEATURES[right]
                    )
            raise

    def _remember(self, right: str, namespace: str) -> None:
        now = time.monotonic()
        recent = {key: at for key, at in list(self._refused_at.items()) if now - at < RECHECK_S}
        self._refused_at = {**recent, (right, namespace): now}
