"""The controller's own outage. It needs no Redis, and comes from the one process that reports it."""

from collections.abc import Callable, Iterator, Sequence

from prometheus_client import Metric
from prometheus_client.registry import Collector

from specs.status.outage import Part
from workers.metrics.series import REGISTRY

NAME = "arcfold_controller_unavailable"


class OutageGauge(Collector):
    def __init__(self) -> None:
        self.reported: Callable[[], Sequence[str]] = tuple  # the parts that this process calls missing
        self.missing: Callable[[], Sequence[str]] = tuple  # those that any process does

    @property
    def lacks_workers(self) -> bool:
        return Part.WORKER in self.missing()

    def collect(self) -> Iterator[Metric]:
        family = Metric(NAME, "1 for each part whose absence keeps every set from serving.", "gauge")
        for part in self.reported():
            family.add_sample(NAME, {"part": str(part)}, 1)
        if family.samples:
            yield family


OUTAGE = OutageGauge()
REGISTRY.register(OUTAGE)
