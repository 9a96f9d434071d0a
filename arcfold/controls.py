"""What `pause`, `resume` and `retry` share: each sets an annotation, and the machines do the rest."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from arcfold.errors import BadInput, Problem
from arcfold.settings import CLUSTER_SETTINGS
from events.failures import CallFailed, Cause
from events.objects import Kind
from workers.kube import Cluster, ClusterError

CONTROL_SETTINGS = tuple(each for each in CLUSTER_SETTINGS if each.name == "kubeconfig")


class ScaleSet:
    def __init__(self, target: str, kubeconfig: str | None) -> None:
        self.namespace, _, self.name = target.strip().partition("/")
        if not self.namespace or not self.name or "/" in self.name:
            raise BadInput(f"{target!r} does not name a scale set: write it as NAMESPACE/NAME")
        try:
            self._cluster = Cluster.connect(kubeconfig=kubeconfig)
        except ClusterError as error:
            raise Problem(str(error)) from None

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def annotate(self, key: str, value: str | None) -> None:
        with self._asking():
            self._cluster.patch(
                Kind.SET, self.namespace, self.name, {"metadata": {"annotations": {key: value}}}
            )

    def read(self) -> dict[str, Any]:
        with self._asking():
            return self._cluster.get(Kind.SET, self.namespace, self.name)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except CallFailed as error:
            if error.cause in (Cause.NOT_FOUND, Cause.INVALID):
                raise BadInput(f"there is no scale set {self}: `arcfold status` lists them") from None
            raise Problem(str(error)) from None
