"""What `pause`, `resume` and `retry` share: each sets an annotation, and the machines do the rest."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from arcfold.errors import BadInput, Problem
from arcfold.settings import CLUSTER_SETTINGS
from events.failures import CallFailed, Cause
from events.objects import Kind
from workers.kube import Cluster, ClusterError

CONTROL_SETTINGS = tuple(each for each in CLUSTER_SETTINGS if each.name == "kubeconfig")

_NO_SUCH_SET = (Cause.NOT_FOUND, Cause.INVALID)


def name_cluster(cluster: Cluster) -> None:
    """Before any write or question, and on stderr, since scripts read stdout."""
    click.echo(f"Using {cluster.destination}", err=True)


def problem_at(cluster: Cluster, error: Exception) -> Problem:
    """For a failure before the cluster has been named: a wrong one is a likely cause."""
    return Problem(f"{error} (using {cluster.destination})")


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
            self._look_first()
            name_cluster(self._cluster)
            self._cluster.patch(
                Kind.SET, self.namespace, self.name, {"metadata": {"annotations": {key: value}}}
            )

    def read(self) -> dict[str, Any]:
        with self._asking():
            return self._cluster.get(Kind.SET, self.namespace, self.name)

    def _look_first(self) -> None:
        """A wrong name or a dead cluster is told in one line. Other refusals are left to the write."""
        try:
            self._cluster.get(Kind.SET, self.namespace, self.name)
        except CallFailed as error:
            if error.cause in _NO_SUCH_SET:
                raise
            if error.failure.status in (0, 401):
                raise problem_at(self._cluster, error) from None

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except CallFailed as error:
            if error.cause in _NO_SUCH_SET:
                raise BadInput(
                    f"there is no scale set {self}: `arcfold status` lists them "
                    f"(using {self._cluster.destination})"
                ) from None
            raise Problem(str(error)) from None
