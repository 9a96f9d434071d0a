"""Rights that only add a feature. A missing one costs one warning, and is not asked for on every job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog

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
        self._clock = clock
        self._refused_at: dict[tuple[str, str], float] = {}
        self._warned: set[str] = set()

    @contextmanager
    def using(self, right: str, namespace: str, *, quietly: bool = False) -> Iterator[None]:
        refused_at = self._refused_at.get((right, namespace))
        if refused_at is not None and self._clock() - refused_at < RECHECK_S:
            words = f"the right to {right} is missing in namespace {namespace}"
            raise CallFailed(Cause.FORBIDDEN, words, retry_after_s=RECHECK_S)
        try:
            yield
        except CallFailed as error:
            if error.cause != Cause.FORBIDDEN:
                raise
            self._remember(right, namespace)
            if not quietly and right not in self._warned:
                self._warned.add(right)
                log.warning("an optional right is missing; jobs still run", right=right, off=FEATURES[right])
            raise CallFailed(
                Cause.FORBIDDEN, error.failure.message, error.failure.status, RECHECK_S
            ) from None

    def _remember(self, right: str, namespace: str) -> None:
        now = self._clock()
        recent = {key: at for key, at in list(self._refused_at.items()) if now - at < RECHECK_S}
        self._refused_at = {**recent, (right, namespace): now}
