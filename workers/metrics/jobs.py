"""ARC's counters and histograms of jobs, kept by the listener process that receives their messages."""

import bisect
import itertools
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec
import structlog
from prometheus_client import Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString
from redis import RedisError

from events.log import Store, metering
from workers.github.model import JobEntry
from workers.metrics.catalog import KNOWN, MetricSpec, metric_specs
from workers.metrics.series import Identity, identity
from workers.metrics.summary import Summary, read_summary

log = structlog.get_logger()

MOST_SERIES = 250  # of one metric and one set, since strangers choose the names of jobs
_LONGEST_VALUE = 256


class _Series(msgspec.Struct):
    labels: dict[str, str]
    bounds: tuple[float, ...]  # empty for a counter
    counts: list[int]
    total: float = 0.0
    sets: set[str] = set()  # unless a label names the set, several may feed one series
    was_scraped: bool = False


class _Set(msgspec.Struct):
    summary: Summary = Summary()
    recent: dict[str, dict[Identity, None]] = {}  # by metric, the least recently used first


class JobMeter(Collector):
    """Thread-safe."""

    def __init__(self, store: Store, *, by_set: bool = False) -> None:
        self._of_set = MetricSpec(("name", "namespace") if by_set else ())
        self._store = store
        self._sets: dict[str, _Set] = {}
        self._series: dict[Identity, _Series] = {}
        self._polled: set[str] = set()
        self._lock = threading.Lock()

    def received(self, key: str, jobs: Iterable[JobEntry]) -> None:
        counted = [job for job in jobs if job.type in ("JobStarted", "JobCompleted")]
        if not counted:
            return
        summary = self._follow_spec(key)
        wanted = metric_specs(summary.listener_metrics)[0]
        with self._lock:
            for job in counted:
                labels = _labels(job, key, summary.scope.get("enterprise", ""))
                for name, value in _observations(job):
                    if name in wanted:
                        self._add(key, name, wanted[name], labels, value)

    def polled(self, key: str) -> None:
        with self._lock:
            self._polled.add(key)

    def flush_polls(self) -> None:
        with self._lock:
            keys, self._polled = self._polled, set()
        if keys:
            metering.note_polls(self._store, keys)

    def forget(self, key: str) -> None:
        with self._lock:
            for recent in self._sets.pop(key, _Set()).recent.values():
                for series in recent:
                    self._release(key, series)

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        with self._lock:
            copies = [(name, each, *_scraped(each)) for (name, _), each in self._series.items()]
        for name, series, counts, total in copies:
            if name not in families:
                kind = "histogram" if series.bounds else "counter"
                families[name] = Metric(name.removesuffix("_total"), KNOWN[name].help, kind)
            add = families[name].add_sample
            for bound, count in zip(series.bounds, itertools.accumulate(counts), strict=True):
                add(f"{name}_bucket", {**series.labels, "le": _as_go_prints(bound)}, count)
            if series.bounds:
                add(f"{name}_count", series.labels, sum(counts))
            add(f"{name}_sum" if series.bounds else name, series.labels, total)
        yield from families.values()

    def _follow_spec(self, key: str) -> Summary:
        """The newest summary. After a loss of Redis, the one from before stands in for it."""
        known = self._sets[key].summary if key in self._sets else None
        summary = known or Summary()
        with suppress(RedisError):
            summary = read_summary(metering.summary_of(self._store, key)) or summary
        if known is None or summary.listener_metrics != known.listener_metrics:
            self.forget(key)
            for problem in metric_specs(summary.listener_metrics)[1]:
                log.warning("skipped a part of listenerMetrics", set=key, problem=problem)
        with self._lock:
            self._sets.setdefault(key, _Set()).summary = summary
        return summary

    def _add(self, key: str, name: str, spec: MetricSpec, available: dict[str, str], value: float) -> None:
        labels = spec.pick(available) | self._of_set.pick(available)
        which = identity(name, labels)
        if which not in self._series:
            bounds = spec.bounds if KNOWN[name].section == "histograms" else ()
            self._series[which] = _Series(labels, bounds, [0] * len(bounds))
        series = self._series[which]
        series.sets.add(key)
        series.total += value
        if series.bounds:
            series.counts[bisect.bisect_left(series.bounds, value)] += 1
        recent = self._sets[key].recent.setdefault(name, {})
        recent[which] = recent.pop(which, None)
        if len(recent) > MOST_SERIES:
            del recent[oldest := next(iter(recent))]
            self._release(key, oldest)

    def _release(self, key: str, which: Identity) -> None:
        self._series[which].sets.remove(key)
        if not self._series[which].sets:
            del self._series[which]


def _scraped(series: _Series) -> tuple[list[int], float]:
    """Zero at first, since `increase()` does not count the value with which a series begins."""
    is_new, series.was_scraped = not series.was_scraped, True
    return ([0] * len(series.counts), 0.0) if is_new else (list(series.counts), series.total)


def _observations(job: JobEntry) -> Iterator[tuple[str, float]]:
    """Durations are in whole seconds, as ARC's are."""
    if job.type == "JobStarted":
        yield "gha_started_jobs_total", 1
        name, began, ended = "gha_job_startup_duration_seconds", job.assigned_at, job.runner_assigned_at
    elif job.runner_assigned_at or job.runner_name:
        yield "gha_completed_jobs_total", 1
        name, began, ended = "gha_job_execution_duration_seconds", job.runner_assigned_at, job.finished_at
    else:
        return
    if began and ended:
        yield name, max(0, int(ended) - int(began))


def _labels(job: JobEntry, key: str, enterprise: str) -> dict[str, str]:
    path, ref = job.workflow_ref.split("@") if job.workflow_ref.count("@") == 1 else ("", "")
    target = re.match(r"refs/((?:heads|tags)/.+|pull/[^/]+)", ref)
    labels = {
        **dict(zip(("namespace", "name"), key.split("/"), strict=True)),
        "enterprise": enterprise,
        "organization": job.owner,
        "repository": job.repository,
        "job_name": job.display_name,
        "event_name": job.event_name,
        "job_result": job.result,
        "job_workflow_ref": job.workflow_ref,
        "job_workflow_name": re.sub(r"\.ya?ml$", "", path.rpartition("/")[2]),
        "job_workflow_target": target[1] if target else "",
    }
    return {label: value[:_LONGEST_VALUE] for label, value in labels.items()}


def _as_go_prints(bound: float) -> str:
    """Dashboards match `le="5"` as text."""
    return str(floatToGoString(bound)).removesuffix(".0")  # type: ignore[no-untyped-call]
