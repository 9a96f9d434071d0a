"""Every scale set's gauges. Only the active watcher serves them, so each comes from one process."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from prometheus_client import Metric
from prometheus_client.registry import Collector
from redis import RedisError

from events.log.metering import Reading
from events.pools import is_pool
from specs.status.diagnosis import INTERNAL_ERROR, Reason
from workers.metrics.catalog import KNOWN, metric_specs
from workers.metrics.outage import OUTAGE
from workers.metrics.series import Identity, identity
from workers.metrics.summary import Summary, read_summary

_Sample: TypeAlias = tuple[str, dict[str, str], float]

HELP = {
    "arcfold_ready": "1 for the current reason of the Ready condition.",
    "arcfold_at_max_runners": "1 while as many runners have a job as the maximum allows.",
    "arcfold_advertised_capacity": "The capacity that GitHub is told, and why if it is below the maximum.",
    "arcfold_fallback_shape": "The entry of arcfold/fallback that new runners get; 0 is none.",
    "arcfold_pool_places": "The places of a shared pool that the set holds.",
    "arcfold_pool_size": "The size of the set's shared pool.",
    "arcfold_waiting_jobs": "Assigned jobs that have no runner yet.",
    "arcfold_oldest_waiting_job_age_seconds": "Since the oldest waiting job was assigned.",
    "arcfold_seconds_since_last_poll": "Since GitHub last answered a poll of the session.",
    "arcfold_fold_lag_seconds": "The age of the oldest event that no worker has decided on.",
    "gha_controller_pending_ephemeral_runners": "Runners that are not up yet.",
    "gha_controller_running_ephemeral_runners": "Runners that are up.",
    "gha_controller_failed_ephemeral_runners": "Runners that failed, and are being removed.",
    "gha_controller_running_listeners": "1 while the listener's session works.",
    **{name: known.help for name, known in KNOWN.items() if known.section == "gauges"},
}


class SetGauges(Collector):
    def __init__(self, read: Callable[[], list[Reading]], controller_namespace: str) -> None:
        self._read = read
        self._home = controller_namespace

    def collect(self) -> Iterator[Metric]:
        try:
            readings = self._read()
        except RedisError:
            return
        # Sets whose `listenerMetrics` leave out the labels that tell them apart are added up.
        totals: dict[Identity, _Sample] = {}
        for name, labels, value in (each for reading in readings for each in self._samples(reading)):
            series = identity(name, labels)
            totals[series] = (name, labels, value + (totals[series][2] if series in totals else 0))
        families = {name: Metric(name, words, "gauge") for name, words in HELP.items()}
        for name, labels, value in totals.values():
            families[name].add_sample(name, labels, value)
        yield from (family for family in families.values() if family.samples)

    def _samples(self, reading: Reading) -> Iterator[_Sample]:
        summary = read_summary(reading.summary)
        is_gone = summary is not None and not summary.reason and not reading.isolated
        if is_gone or is_pool(reading.key):
            return
        namespace, _, name = reading.key.partition("/")
        own = {"namespace": namespace, "name": name}
        yield "arcfold_fold_lag_seconds", own, reading.age(reading.unfolded_at)
        if reading.polled_at:
            yield "arcfold_seconds_since_last_poll", own, reading.age(reading.polled_at)
        if reading.isolated:
            yield "arcfold_ready", {**own, "reason": INTERNAL_ERROR}, 1
        elif summary is not None:
            reason = str(Reason.CONTROLLER_UNAVAILABLE) if OUTAGE.lacks_workers else summary.reason
            yield "arcfold_ready", {**own, "reason": reason}, 1
            yield "arcfold_at_max_runners", own, summary.at_maximum
            if summary.capacity is not None:
                yield (
                    "arcfold_advertised_capacity",
                    {**own, "reason": summary.capacity_reason},
                    summary.capacity,
                )
            yield "arcfold_fallback_shape", own, summary.shape
            if summary.pool:
                yield "arcfold_pool_places", {**own, "pool": summary.pool}, summary.pool_places
                yield "arcfold_pool_size", {**own, "pool": summary.pool}, summary.pool_size
            yield "arcfold_waiting_jobs", own, summary.waiting
            yield "arcfold_oldest_waiting_job_age_seconds", own, reading.age(summary.oldest_waiting_at)
            yield from self._of_arc(own | summary.scope, summary)

    def _of_arc(self, labels: dict[str, str], summary: Summary) -> Iterator[_Sample]:
        for status in ("pending", "running", "failed"):
            yield f"gha_controller_{status}_ephemeral_runners", labels, summary.runners.get(status, 0)
        for listener, listening in summary.listeners.items():
            where = {"name": listener, "namespace": self._home}
            yield "gha_controller_running_listeners", labels | where, listening
        for name, spec in metric_specs(summary.listener_metrics)[0].items():
            if name in summary.gauges:
                yield name, spec.pick(labels), summary.gauges[name]
