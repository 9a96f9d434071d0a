"""The metrics of ARC's listener, and which of them a set's `listenerMetrics` asks for."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

_SET_LABELS = ("name", "namespace", "enterprise", "organization", "repository")
_JOB_LABELS = ("enterprise", "organization", "repository", "job_name", "event_name")
_RESULT_LABELS = (*_JOB_LABELS, "job_result")
_DEFAULT_BUCKETS = (
    *(0.01, 0.05, 0.1, 0.5, *range(1, 11), 12, 15, 18, 20, 25, *range(30, 121, 10)),
    *(150, 180, 210, *range(240, 601, 60), 900, *range(1200, 3601, 600)),
)
_MOST_BUCKETS = 200
_LABEL = re.compile(r"(?!__|le$)[a-zA-Z_][a-zA-Z0-9_]*")


class Known(NamedTuple):
    section: str  # of `listenerMetrics`
    labels: tuple[str, ...]
    help: str


KNOWN = {
    "gha_assigned_jobs": Known("gauges", _SET_LABELS, "Jobs assigned to the scale set, running or not."),
    "gha_running_jobs": Known("gauges", _SET_LABELS, "Jobs that are running."),
    "gha_registered_runners": Known("gauges", _SET_LABELS, "Runners that are registered at GitHub."),
    "gha_busy_runners": Known("gauges", _SET_LABELS, "Registered runners that have a job."),
    "gha_idle_runners": Known("gauges", _SET_LABELS, "Registered runners that have no job."),
    "gha_min_runners": Known("gauges", _SET_LABELS, "The least number of runners."),
    "gha_max_runners": Known("gauges", _SET_LABELS, "The greatest number of runners."),
    "gha_desired_runners": Known("gauges", _SET_LABELS, "The number of runners that the scale set aims at."),
    "gha_started_jobs_total": Known("counters", _JOB_LABELS, "Jobs that started."),
    "gha_completed_jobs_total": Known("counters", _RESULT_LABELS, "Jobs that completed on a runner."),
    "gha_job_startup_duration_seconds": Known("histograms", _JOB_LABELS, "From assignment to a runner."),
    "gha_job_execution_duration_seconds": Known("histograms", _RESULT_LABELS, "From a runner to the end."),
}


class MetricSpec(msgspec.Struct, frozen=True):
    labels: tuple[str, ...] | None = None
    buckets: tuple[float, ...] | None = None

    def pick(self, available: Mapping[str, str]) -> dict[str, str]:
        return {label: available.get(label, "") for label in self.labels or ()}

    @property
    def bounds(self) -> tuple[float, ...]:
        return (*sorted({float(bound) for bound in self.buckets or _DEFAULT_BUCKETS}), math.inf)


_DEFAULTS = {name: MetricSpec(known.labels) for name, known in KNOWN.items()}


def metric_specs(listener_metrics: Any) -> tuple[Mapping[str, MetricSpec], list[str]]:
    """By the metric's name, and what had to be skipped."""
    if listener_metrics is None:
        return _DEFAULTS, []
    try:
        sections = msgspec.convert(listener_metrics, dict[str, dict[str, MetricSpec] | None])
    except msgspec.ValidationError as error:
        return {}, [str(error)]
    found, problems = {}, []
    for section, metrics in sections.items():
        for name, spec in (metrics or {}).items():
            if problem := _problem(section, name, spec):
                problems.append(f"{name[:100]} {problem}")
            else:
                found[name] = spec
    return found, problems


def _problem(section: str, name: str, spec: MetricSpec) -> str:
    if name not in KNOWN:
        return "is no known metric"
    if KNOWN[name].section != section:
        return f"belongs under {KNOWN[name].section}"
    if not all(_LABEL.fullmatch(label) for label in spec.labels or ()):
        return "has a label whose name Prometheus does not allow"
    return f"has more than {_MOST_BUCKETS} buckets" if len(spec.buckets or ()) > _MOST_BUCKETS else ""
