"""One command being carried out: what it may use, and what it has seen so far."""

from collections.abc import Callable
from typing import Any

from events.failures import CallFailed, Cause
from events.objects import AnyObject, Kind, Ref
from events.results import Result
from specs.kube.parse import observe
from workers.github import Connections
from workers.kube import Cluster
from workers.worker.handlers.rights import OptionalRights

Raw = dict[str, Any]


class ClaimLost(Exception):
    """The command is no longer this worker's, so it must cause nothing more."""


class Task:
    def __init__(
        self,
        cluster: Cluster,
        connections: Connections,
        rights: OptionalRights,
        body: Raw,
        fence: Callable[[], None],
    ) -> None:
        self.cluster, self.connections, self.body, self.fence = cluster, connections, body, fence
        self.rights = rights
        self.result: Result | None = None
        self.seen: list[AnyObject] = []
        self.gone: list[Ref] = []

    def saw(self, kind: str, raw: Raw) -> None:
        self.seen.append(observe(Kind(kind), raw)[0])

    def read(self, ref: Ref) -> Raw | None:
        """Without the namespace's manager Role a GET is refused, but the cluster role may still list."""
        try:
            return self.cluster.find(ref.kind, ref.namespace, ref.name)
        except CallFailed as error:
            if error.cause != Cause.FORBIDDEN or ref.kind == "Secret":
                raise
        found, _ = self.cluster.list(ref.kind, ref.namespace, fields=f"metadata.name={ref.name}")
        return found[0] if found else None

    def read_same(self, ref: Ref) -> Raw | None:
        """The object, if it is still the one that `ref` names; otherwise it is noted as gone."""
        raw = self.read(ref)
        if raw and raw["metadata"]["uid"] == ref.uid:
            return raw
        self.gone.append(ref)
        return None

    def delete(self, ref: Ref) -> Raw | None:
        """What is left of the object, which is nothing unless a finalizer or a grace period holds it."""
        self.fence()
        try:
            answer = self.cluster.delete(ref.kind, ref.namespace, ref.name, uid=ref.uid)
        except CallFailed as error:
            if error.cause not in (Cause.NOT_FOUND, Cause.CONFLICT):
                raise
            return None
        return answer if (answer.get("metadata") or {}).get("finalizers") else None
