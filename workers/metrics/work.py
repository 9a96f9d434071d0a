"""What a worker counts of its own work. No label names a set, so nothing here grows with them."""

from collections.abc import Iterable

from prometheus_client import Counter, Histogram

from events.codec import encode
from events.facts import Outcome, Step
from specs.fold.engine import Fold
from specs.runner.phases import VERDICT, VerdictPhase
from workers.metrics.series import REGISTRY
from workers.metrics.summary import summarize

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class WorkMeter:
    def __init__(self) -> None:
        self._transitions = Counter(
            "arcfold_transitions", "Moves of the phase machines.", ("machine", "to"), registry=REGISTRY
        )
        self._durations = Histogram(
            "arcfold_command_duration_seconds",
            "How long commands ran, those that failed included.",
            ("command",),
            registry=REGISTRY,
            buckets=_BUCKETS,
        )
        self._errors = Counter(
            "arcfold_command_errors", "Commands that failed.", ("command", "cause"), registry=REGISTRY
        )
        # Without labels it is served from 0, so that Prometheus sees the first one as an increase.
        self._lost_jobs = Counter("arcfold_lost_jobs", "Jobs whose runner died.", registry=REGISTRY)

    def summary(self, fold: Fold) -> bytes:
        """Empty until the picture is complete, so that a new epoch leaves no gap in the series."""
        return encode(summarize(fold.picture())) if fold.state.complete else b""

    def moved(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self._transitions.labels(step.machine, step.target).inc()
            if step.machine == VERDICT and step.source != step.target == VerdictPhase.JOB_LOST:
                self._lost_jobs.inc()

    def ran(self, command: object, seconds: float, outcome: Outcome) -> None:
        name = type(command).__name__
        self._durations.labels(name).observe(seconds)
        if outcome.failure:
            self._errors.labels(name, outcome.failure.cause.value).inc()
