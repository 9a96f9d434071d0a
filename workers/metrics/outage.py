"""The controller's own outage. It needs no Redis, and comes from the one process that reports it."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.registry import Collector

from specs.status.outage import Part
from workers.metrics.series import REGISTRY
from workers.process.lookout import Lookout

NAME = "arcfold_controller_unavailable"


class OutageGauge(Collector):
    _lookout: Lookout | None = None

    def follow(self, lookout: Lookout) -> None:
        self._lookout = lookout

    @property
    def lacks_workers(self) -> bool:
        """As whichever process has reported."""
        return self._lookout is not None and Part.WORKER in self._lookout.state.beat.missing

    def collect(self) -> Iterator[Metric]:
        family = Metric(NAME, "1 for each part whose absence keeps every set from serving.", "gauge")
        for part in self._lookout.reported if self._lookout else ():
            family.add_sample(NAME, {"part": str(part)}, 1)
        if family.samples:
            yield family


OUTAGE = OutageGauge()
REGISTRY.register(OUTAGE)
